"""A run of steps. It knows what is coming, so it starts loading what they will read."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import surprise
from streamctx.kernels.codes import UNKNOWN, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import call_int, call_void, inline, kernel, prefetch, view
from streamctx.kernels.step import ADRIFT, DONE, ENDED, LEARN, RAW, SCORE
from streamctx.kernels.trie import nodes
from streamctx.kernels.trie.climbers import LEAD

WAIT = 4  # steps, in which a record arrives


@inline
def _changes_stream(slots: np.ndarray, i: int) -> bool:
    return i < len(slots) and slots[i] != slots[i - 1]


@inline
def _fetch_streams(m: State, slots: np.ndarray, i: int) -> None:
    """Their records, and then their nodes and rings, in time for the climbers."""
    near = i + LEAD + WAIT
    if _changes_stream(slots, near + WAIT):
        prefetch(m.streams, slots[near + WAIT])
    if _changes_stream(slots, near):
        stream = m.streams[slots[near]]
        nodes.fetch(m, stream.node)
        prefetch(m.rings, slots[near] * m.memory + stream.head)


@inline
def _fetch_trie(m: State, codes: np.ndarray, slots: np.ndarray, i: int) -> None:
    goes_on = i + 1 < len(slots) and slots[i + 1] == slots[i]
    m.upcoming = codes[i + 1] if goes_on else UNKNOWN
    soon = i + LEAD
    if _changes_stream(slots, soon):
        call_void(m.send_climber, (m.address, m.streams[slots[soon]].node, codes[soon]))


@kernel
def run(
    address: int,
    entries: tuple[int, int, int],
    codes: np.ndarray,
    slots: np.ndarray,
    options: int,
    limit: float,
    surprises: np.ndarray,
    observed: np.ndarray,
) -> tuple[int, int]:
    """Step until Python is needed. Returns the index of the last step tried, and its status.

    `entries` are the addresses of `step`; of `regrow`, or 0; and of a kernel (address, slot, code)
    that is called before each step to fill `observed`, or 0.
    """
    m = view(CORE, address)
    take_step, regrow_stream, observe = entries
    if options & SCORE and limit == np.inf and not m.fields:
        options += RAW  # or each step would wait for its logarithm
    status = DONE
    i = 0
    for i in range(len(codes)):
        slot = slots[i]
        _fetch_streams(m, slots, i)
        if m.climbers:
            _fetch_trie(m, codes, slots, i)
        if observe:
            observed[i] = call_int(observe, (address, slot, codes[i]))
        status = call_int(take_step, (address, slot, codes[i], options, limit))
        surprises[i] = m.surprise
        if status == ADRIFT and regrow_stream:
            status = call_int(regrow_stream, (address, slot))
            if status == DONE:
                status = call_int(take_step, (address, slot, codes[i], LEARN, limit))
        if status > ENDED:
            break
    m.upcoming = UNKNOWN
    if options & RAW:
        surprise.all_bits(surprises[: i + 1])
    return i, status
