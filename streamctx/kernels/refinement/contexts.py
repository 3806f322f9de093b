"""Contexts that a suffix trie cannot hold: their period, their buckets and their counters.

A counter is 12 bits of probability over 4 of experience, or 0 while unused.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import streams
from streamctx.kernels.codes import State
from streamctx.kernels.jit import bit_length, inline, outline, prefetch
from streamctx.kernels.jit.gathering import as_bits
from streamctx.kernels.jit.lanes import Lanes, float_bits, floats, ints, load, smaller, store, where
from streamctx.kernels.jit.scattered import gather, scatter
from streamctx.kernels.refinement.classes import HALF_BITS
from streamctx.kernels.refinement.layout import BUCKET, N_CONTEXTS

f32 = np.float32

SHORTEST_PERIOD = 3
LONGEST_PERIOD = 255
MEMORY = 2 * LONGEST_PERIOD + 2

# A context is the symbols at up to three lags, each given as so many periods and so many more.
_NONE = (0, 0)
_LAGS = np.array(
    [
        [_NONE, _NONE, _NONE],
        [(0, 2), _NONE, _NONE],
        [(0, 2), (0, 3), _NONE],
        [(0, 1), (0, 3), _NONE],
        [(0, 3), (0, 4), _NONE],
        [(1, 0), _NONE, _NONE],
        [(1, 0), (2, 0), _NONE],
        [(1, 0), (1, -1), (0, 1)],
    ]
)
_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)  # so that products wrap round uncompiled too
_WHOLE = f32(1 << 23)  # added to a float, this leaves it rounded in the low bits

# Buckets


@inline
def hash_all(m: State, slot: int) -> None:
    for i in range(N_CONTEXTS):
        value = i + 1
        for j in range(3):
            lag = _LAGS[i, j, 0] * m.period + _LAGS[i, j, 1]
            if 0 < lag <= m.held:
                value = (value + streams.recall(m, slot, lag)) * _MULTIPLIER
                value ^= value >> 29
        m.hashes[i] = value


@inline
def locate(m: State, half: int, top: int) -> None:
    """Start loading each context's bucket for the forks from node `top` down."""
    for i in range(N_CONTEXTS):
        value = (np.int64(m.hashes[i]) * 32 + top) * _MULTIPLIER
        bucket = ((value >> 32) * BUCKET) & (len(m.counters) - 1)
        m.buckets[half * N_CONTEXTS + i] = bucket
        m.tags[half * N_CONTEXTS + i] = (value >> 16) & 0xFFFF
        prefetch(m.counters, bucket)


@inline
def check_tags(m: State, half: int) -> None:
    """A while after `locate`."""
    first = half * N_CONTEXTS
    is_found = gather(m.counters, load(m.buckets, first), 0) == load(m.tags, first)
    store(m.found, first, is_found * -1)


@inline
def _claim(m: State, first: int) -> None:
    """Empty the buckets that other contexts have."""
    missing = as_bits(load(m.found, first) == 0)
    while missing:
        index = first + bit_length(missing & -missing) - 1
        missing &= missing - 1
        bucket = m.buckets[index]
        for offset in range(BUCKET):
            m.counters[bucket + offset] = 0
        m.counters[bucket] = m.tags[index]
    store(m.found, first, ints(-1))


# Counters


@inline
def _place(node: int, depth: int) -> tuple[int, int]:
    """Where a fork's half starts in `m.buckets`, and the fork's place in a bucket."""
    low = depth & (HALF_BITS - 1)
    return (depth // HALF_BITS) * N_CONTEXTS, (node & ((1 << low) - 1)) | (1 << low)


@inline
def read(m: State, node: int, depth: int) -> Lanes:
    first, place = _place(node, depth)
    return gather(m.counters, load(m.buckets, first), place) & load(m.found, first)


@inline
def count(m: State, node: int, depth: int, counters: Lanes, bit: int) -> None:
    """Move the counters that were `read` toward the way that was taken."""
    first, place = _place(node, depth)
    _claim(m, first)
    experience = counters & 15
    chances = floats(where(experience > 0, counters >> 4, 2048))
    chances = chances + (floats(4095 * bit) - chances) / (floats(experience) + 1.5)
    rounded = float_bits(chances + _WHOLE) & 4095
    scatter(m.counters, load(m.buckets, first), place, (rounded << 4) | smaller(experience + 1, 15))


# The period


@outline
def vote(m: State, slot: int, code: int) -> None:
    """Credit each lag at which this code stands. The ring holds them in at most two runs."""
    votes = m.votes
    rings = m.rings
    lag = min(m.held, LONGEST_PERIOD)
    while lag >= SHORTEST_PERIOD:
        position = streams.ring_position(m, slot, lag)
        first = LONGEST_PERIOD - lag
        run = min(lag - SHORTEST_PERIOD + 1, (slot + 1) * m.memory - position)
        for offset in range(run):
            votes[first + offset] += f32(rings[position + offset] == code)
        lag -= run


@outline
def elect(m: State) -> None:
    """A lag takes over as the period only with a clear lead, so its multiples do not."""
    for lag in range(SHORTEST_PERIOD, LONGEST_PERIOD + 1):
        if m.votes[LONGEST_PERIOD - lag] > f32(1.1) * m.votes[LONGEST_PERIOD - m.period]:
            m.period = lag
    for index in range(len(m.votes)):
        m.votes[index] = m.votes[index] * f32(0.98) + f32(1e-6)
