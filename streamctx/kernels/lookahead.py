"""Follow a model's own predictions to the end of a stream.

A few weighted copies of the stream go forward together. What ends, or meets a target, is counted
exactly at each step. Of the ways to go on, the heavy ones are kept and the light ones sampled.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import streams
from streamctx.kernels.codes import State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import call_int, inline, kernel, outline, view

MOST_COPIES, FEWEST_COPIES = 32, 4
MOST_WAYS = 64 * MOST_COPIES
NEGLIGIBLE = 1e-3  # of the probability, left unfollowed
MOST_WORK = 30_000_000  # in codes scored, with STEP_WORK more for each copy's step
STEP_WORK = 64
GOLDEN = 0.6180339887498949  # its multiples stand in for random numbers

WAY = np.dtype([("weight", "f8"), ("source", "i4"), ("code", "i4")])
COPY = np.dtype([("weight", "f8"), ("state", "i8")])


@outline
def _thin(ways: np.ndarray, n_ways: int, most: int, luck: float) -> int:
    """Keep at most so many, in place, so that every expectation stays as it was."""
    bar = 0.0
    for _ in range(4 if n_ways > most else 0):
        light = 0.0
        n_heavy = 0
        for i in range(n_ways):
            is_heavy = bar > 0 and ways[i].weight >= bar
            light += 0.0 if is_heavy else ways[i].weight
            n_heavy += is_heavy
        bar = light / max(most - n_heavy, 1)
    n_kept = 0
    carried = luck * bar
    for i in range(n_ways):
        if ways[i].weight < bar:
            carried += ways[i].weight
            if carried < bar:
                continue
            carried -= bar
            ways[i].weight = bar
        if n_kept < most:
            ways[n_kept] = ways[i]
            n_kept += 1
    return n_kept


@inline
def _state(m: State, slot: int, reads_ring: bool) -> int:
    """The same for streams that will predict alike."""
    stream = m.streams[slot]
    state = (int(stream.node) << 16) + stream.length
    for age in range(1, stream.held + 1 if reads_ring else 0):
        state = (state % 1_000_000_000_039) * 1_000_003 + streams.recall(m, slot, age)
    return state


@outline
def _branch(
    m: State, ways: np.ndarray, n_ways: int, copies: np.ndarray, first: int, reads_ring: bool
) -> int:
    """Take the ways, into the slots from `first` on. Returns how many copies differ."""
    n_copies = 0
    for i in range(n_ways):
        streams.copy(m, ways[i].source, first + n_copies)
        streams.move(m, first + n_copies, ways[i].code)
        copies[n_copies].state = _state(m, first + n_copies, reads_ring)
        copies[n_copies].weight = 0.0
        twin = 0
        while copies[twin].state != copies[n_copies].state:
            twin += 1
        copies[twin].weight += ways[i].weight
        n_copies += twin == n_copies
    return n_copies


@kernel
def follow(
    address: int,
    distribution: int,
    slots: tuple[int, int],
    codes: np.ndarray,
    is_target: np.ndarray,
    reads_ring: bool,
    until: float,
    ways: np.ndarray,
    copies: np.ndarray,
) -> tuple[float, int]:
    """The chance of a target before END; and the steps by which only `until` is still going.

    `slots` are the stream's, and the first of 2 * MOST_COPIES guests'. `codes` are the known ones,
    END first. If the work runs out, the rest is taken to go on as it has so far.
    """
    m = view(CORE, address)
    first, first_guest = slots
    copies[0].weight = going = 1.0
    n_copies = 1
    met = 0.0
    step = work = 0
    while True:
        luck = (0.5 + step * GOLDEN) % 1
        bar = going / (MOST_WAYS - 2)
        carried = luck * bar
        going = 0.0
        n_ways = 0
        for copy in range(n_copies):
            for i in range(call_int(distribution, (address, first + copy))):
                weight = copies[copy].weight * m.chances[i]
                if is_target[i]:
                    met += weight
                elif i:
                    going += weight
                    carried += weight if weight < bar else 0.0
                    if (weight >= bar or carried >= bar) and n_ways < MOST_WAYS:
                        carried -= bar if weight < bar else 0.0
                        ways[n_ways].weight = max(weight, bar)
                        ways[n_ways].source = first + copy
                        ways[n_ways].code = codes[i]
                        n_ways += 1
        work += n_copies * (len(codes) + STEP_WORK)
        if going <= until or work > MOST_WORK:
            break
        most = max(int(MOST_COPIES * math.sqrt(min(going, 1.0))), FEWEST_COPIES)
        n_ways = _thin(ways, n_ways, most, luck)
        first = first_guest + step % 2 * MOST_COPIES
        n_copies = _branch(m, ways, n_ways, copies, first, reads_ring)
        total = 0.0
        for copy in range(n_copies):
            total += copies[copy].weight
        for copy in range(n_copies):
            copies[copy].weight *= going / total
        step += 1
    if going > until:
        step = int((step + 1) * math.log(until) / math.log(min(going, 1 - 1e-9)))
    return min(met / max(1 - going, 1e-9), 1.0), step
