"""The path-compressed suffix-count trie. Nothing outside this package knows a record's layout.

A node stands for the contexts of lengths (parent's depth, depth] that occurred at the very same
positions. Its parent is its context less the oldest symbols, and each successor has an edge to the
node of context + symbol, which makes the trie a suffix automaton of bounded depth.

Every change keeps `parent's depth < depth <= max_depth`, whatever the edges say. That alone bounds
each walk, so a snapshot with false edges can mispredict but never crash.
"""
