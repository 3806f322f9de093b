"""The records and counters that every model has."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from streamctx.kernels.store import Layout

State: TypeAlias = Any  # a store, on either side of the compiler
Record: TypeAlias = Any  # one item of a column, by reference

# Codes. UNKNOWN also marks an empty entry. Users' symbols count up from FIRST_CODE.
GAP, UNKNOWN, START_CODE, END_CODE, FIRST_CODE = -1, 0, 1, 2, 3

ROOT = 0  # no edge leads to the root, so as an edge it means "none"

INLINE, ABSENT = -1, -2  # in place of the index of a successor's entry

# Stream slots. SPARE holds a context that was passed in; FRESH always stands at START.
SPARE, FRESH, FIRST_SLOT = 0, 1, 2

TINY = 1e-30  # no probability is smaller, so no surprise is infinite
NEVER = 1 << 62

_NODE: Any = {
    # A node stands for the contexts of lengths (parent.depth, depth] that occurred at the very
    # same positions. With one successor it holds that inline, in `last`, `link` and `total`.
    "total": ("f8", 0),  # sum of the successors' counts
    "parent": ("i4", 16),
    "link": ("i4", 20),  # inline: the edge; otherwise where its block of entries begins
    "last": ("i4", 24),  # the successor counted last
    "distinct": ("i4", 28),  # successors whose count is not 0
    "stamp": ("i4", 32),  # n_seen when it last counted, modulo 2**32
    "depth": ("i2", 36),
    "bits": ("i1", 38),  # its block has 2**bits entries; 0 means inline
    # The rest belongs to the model's rule. Bytes 8 to 16 have one of three meanings.
    "streak": ("i1", 39),
    "repeats": ("f4", 8),  # Predictor
    "stop": ("f4", 12),
    "enters": ("f4", 8),  # ContextTree
    "splits": ("f4", 12),
    "odds": ("f8", 8),  # ContextTreeWeighting
}
NODE = np.dtype(_NODE)

# `after` is the node of context + symbol. Counts are float64: exact to 2**53, and able to fade.
ENTRY = np.dtype([("symbol", "i4"), ("after", "i4"), ("count", "f8"), ("repeats", "f4")])

NODE_BYTES, ENTRY_BYTES = NODE.itemsize, ENTRY.itemsize

SYMBOL = np.dtype([("size", "i4"), ("stamp", "i4"), ("known", "i4")])

STREAM = np.dtype(
    [
        ("used", "i8"),  # the clock at its latest event; 0 while the slot is closed
        ("node", "i4"),  # holds the longest suffix of its past that the trie has
        ("length", "i4"),  # of that suffix
        ("reach", "i4"),  # the length that the suffix must have before the stream may learn
        ("held", "i4"),  # symbols in its ring
        ("head", "i4"),  # where the ring takes the next one
        ("size", "i4"),  # bytes charged for it
    ]
)

# One node on the path from the root to the current context, and what it knows of one symbol.
LEVEL = np.dtype(
    [("count", "f8"), ("node", "i4"), ("entry", "i4"), ("after", "i4"), ("repeats", "f4")]
)

# What one level adds to a symbol's probability: so much for each count and each repeat, so much
# if it was seen there at all, and so much if it was seen there last.
WEIGHT = np.dtype([(name, "f8") for name in ("count", "repeat", "seen", "last")])

CORE = Layout(
    "Core",
    # The trie
    nodes=NODE,
    entries=ENTRY,
    n_nodes=int,
    n_entries=int,
    widest=int,  # entries in the largest block but the root's
    max_depth=int,
    repeating=int,  # 1 if the rule keeps `repeats`
    start=int,  # the node of the context (START,)
    # The alphabet
    symbols=SYMBOL,
    n_codes=int,
    n_known=int,
    is_open=int,  # 1 if there is room for "a new symbol"
    # Streams. Each has a ring of its latest `memory` codes.
    streams=STREAM,
    rings="i4",
    memory=int,
    clock=int,  # events so far, learned or not
    # Learning
    n_seen=int,
    unit=float,  # what an observation counts for; it grows, so that older ones fade
    growth=float,  # of `unit`, for each symbol
    due=int,  # the n_seen at which Python has work to do
    # Sizes, in bytes
    budget=int,
    symbol_bytes=int,
    stream_bytes=int,
    # The model's rule: addresses of `Entry` kernels, or 0 where it has no need of one
    place=int,  # (address, slot) -> the node that predicts, if not the stream's own
    weigh=int,  # (address, slot): fill `weights`, `spread` and `novel` for the path
    predict=int,  # (address, slot, code) -> probability, by a faster way than `weigh`
    refine=int,  # (address, slot): move probability among the known codes in `chances`
    adapt=int,  # (address, slot, code): learn from that prediction, before it is counted
    split=int,  # (address, upper, lower): a node was cut in two, and `upper` is its copy
    # The step in progress
    levels=LEVEL,
    n_levels=int,
    n_counted=int,  # levels that have counted the code: the shallowest ones
    upcoming=int,  # the same stream's next code, to prefetch for; or 0
    weights=WEIGHT,
    spread=float,  # the probability that every known symbol has besides its weights
    novel=float,  # the probability of a new symbol
    need=int,  # entries that learning may take
    extra=int,  # bytes that the step may add to the alphabet and the streams
    status=int,
    surprise=float,
    limit=float,  # stop before a symbol whose surprise passes this
    scoring=int,  # 0 if nobody will read the surprises
    rank=int,  # (address, slot, code) -> its place among the likeliest; 0 unless evaluating
    top=int,  # the address of `mixture.top`, for `rank` to call
    # Questions and answers
    context="i4",
    known_mass=float,  # the probability of all the known symbols
    chances="f8",
    choices="i4",
)
