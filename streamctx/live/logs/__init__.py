"""One log, followed through its rotations.

`cursor` recognises a file by its content, `names` lists the files that may belong to the log,
`rotation` works out which of them is which, and `log` reads them in order.
"""
