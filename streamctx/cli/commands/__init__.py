"""One module for each command, under the command's name.

Its docstring is its help: a summary line, and then examples. It has `add_arguments(parser)` and
`run(args)`, and reports trouble by raising `ValueError` or `OSError`. So that `--help` is quick,
it imports numpy and the models inside functions.
"""
