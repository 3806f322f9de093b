"""A run of events, with what each stage finds out about each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamctx.alarms.records import record
from streamctx.symbols import Symbol

LONGEST = 2048  # events

# The numbers of symbols. UNTRACKED is a gap, an unknown past, or a symbol that has no room.
UNTRACKED, START_ID, END_ID, FIRST_ID = 0, 1, 2, 3

# Flags. Those in NEEDS_JUDGING make an event wait for the judge, whatever its surprise.
OPENS = 1  # it is its stream's first
IS_FIRST = 2  # its signature is new, after a symbol whose successors seldom are
JOINS = 4  # its stream began unseen, or was closed for being idle
FOLLOWS_TIMEOUTS = 8
REFUTES = 16  # it shows that an earlier time was wild
SURGES = 32
IS_SLOW = 64
IS_FAR_TOO_SLOW = 128
SLOWNESS_SURGES = 256
IS_WATCHED = 512  # its signature is being taught, having been accepted
NEEDS_JUDGING = JOINS | FOLLOWS_TIMEOUTS | REFUTES | SURGES | IS_SLOW | IS_WATCHED

EVENT = record(
    slot="i4",
    symbol="i4",
    previous="i4",
    signature="i4",  # its row, or 0 if it has none
    signs="i4",  # the flags above
    n_doubted="i4",  # if the clock jumps here: the events that were waiting for that
    time="f8",  # NaN if it has none, or a wild one
    clock="f8",
    jump="f8",  # if the clock jumps here, how far; or with REFUTES, the wild time
    delay="f8",
    bits="f8",  # as the threshold is to count it: NaN for not at all
)


class Block(NamedTuple):
    symbols: Sequence[Symbol]
    keys: Sequence[Symbol] | None
    events: np.ndarray  # of EVENT
    first: int  # how many events the detector had taken before it
    offset: int  # its place in the caller's events
