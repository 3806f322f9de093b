"""What every model's store has besides the trie."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import Layout
from streamctx.kernels.trie.records import TRIE

# Stream slots. SPARE holds a context that was passed in; FRESH always stands at START.
SPARE = 0
FRESH = 1
FIRST_SLOT = 2
LOST = -1  # as a stream's node: it must be found again from the ring

STREAM = np.dtype(
    [
        ("used", "i8"),  # the clock at its latest event; 0 while the slot is closed
        ("node", "i4"),  # holds the longest suffix of its past that the trie has
        ("length", "i4"),  # of that suffix
        ("reach", "i4"),  # the length that the suffix must have before the stream may learn
        ("held", "i4"),  # codes in its ring
        ("head", "i4"),  # where the ring takes the next one
        ("is_live", "i4"),  # 1 if its latest symbol was learned
        ("size", "i4"),  # bytes charged for it; 0 for a guest, which is not the model's own
        ("older", "i4"),  # the model's open streams form a circle through FRESH, by last use
        ("newer", "i4"),
    ],
    align=True,
)

# What one level adds to a symbol's probability: so much for each count and each repeat, so much
# if it was seen there at all, and so much if it was seen there last.
WEIGHT = np.dtype([(name, "f8") for name in ("count", "repeat", "seen", "last")])

CORE = Layout(
    "Core",
    TRIE,
    # The alphabet
    n_known=int,
    is_open=int,  # 1 if there is room for "a new symbol"
    # Streams. Each has a ring of its latest `memory` codes.
    streams=STREAM,
    rings="i4",
    memory=int,
    clock=int,  # it ticks for each event, and whenever a sweep may have left streams behind
    freed_at=int,  # a stream last used before this may stand at a number that has been freed,
    retired_at=int,  # or remember a code that has been retired
    mend_before=int,  # the later of those two; NEVER while there are victims
    mend=int,  # the address of `streams.mend`, once it may be needed
    # The budget, in bytes
    budget=int,
    symbol_bytes=int,
    stream_bytes=int,
    rule_bytes=int,  # what the rule has grown by. A sweep takes none of it.
    moved_bytes=int,  # of nodes that a sweep has copied into holes, which took no more memory
    ceiling=int,  # Python has work to do once more than this is in use,
    due=int,  # or once n_seen reaches this
    # The model's rule: addresses of `Entry` kernels, or 0 where it has no need of one
    place=int,  # (address, slot) -> the node that predicts, if not the stream's own
    weigh=int,  # (address, slot): fill `weights`, `spread` and `novel` from the levels
    predict=int,  # (address, slot, code) -> probability, by a faster way than `weigh`
    refine=int,  # (address, node) -> after `weigh`, the probability under a node of the class tree
    mix_in=int,  # (address, slot) -> the weight of all that; the rest goes to `bonuses`
    adapt=int,  # (address, slot, code): learn from that prediction, before it is counted
    fields=int,  # the address of the fields stage's store, once there is one
    # Where the stream in hand stands: its record's fields, brought up to date by `streams.stand`
    node=int,
    length=int,
    reach=int,
    held=int,
    # What a rule gives
    weights=WEIGHT,
    spread=float,  # the probability that every known symbol has besides its weights
    novel=float,  # the probability of a new symbol
    bonuses="f8",  # by code: what it has besides. All are 0 but those of the `favoured`.
    favoured="i4",
    n_favoured=int,
    bonus_mass=float,  # their sum
    # What a step gives, besides its status
    surprise=float,
    need=int,  # entries that it lacked room for
    extra=int,  # bytes that it would have added to the alphabet and the streams
    # Questions and answers
    context="i4",
    top=int,  # the address of `queries.top`, once another kernel has to call it
    known_mass=float,  # the probability of all the known symbols
    chances="f8",
    choices="i4",
    excluded="i4",  # codes in rising order, which are never chosen
    # For the questions that are put before each step of a run
    n_excluded=int,
    n_wanted=int,
    listed_codes="i4",  # a row of `n_wanted` for each step
    listed_chances="f8",
    n_listed=int,  # rows
)
