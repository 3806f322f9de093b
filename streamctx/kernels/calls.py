"""Shortcuts for the calls that take one symbol, where Python costs as much as the step."""

from __future__ import annotations

import math
from typing import Any

from streamctx.kernels import streams
from streamctx.kernels.codes import START_CODE, State
from streamctx.kernels.core import CORE, FRESH, SPARE
from streamctx.kernels.jit import call_int, inline, lanes, objects, view
from streamctx.kernels.jit.gathering import prefetch_all
from streamctx.kernels.jit.objects import ObjectEntry
from streamctx.kernels.trie import climbers, nodes, paths, slots
from streamctx.kernels.trie.blocks import ENTRIES_IN_LINE

RECORD_WORDS = 4  # of a parked stream, before its ring


@inline
def _has_path(m: State, slot: int) -> bool:
    """Whether the latest call left this stream's path, or all of it but the deepest level.

    A question leaves that out if it has no counts. It is put back, or the step would climb.
    """
    stream = m.streams[slot]
    if stream.used < m.mend_before or not m.n_levels:
        return False
    if m.path[m.n_levels - 1] == stream.node:
        return True
    is_cut = m.n_levels <= m.max_depth and m.path[m.n_levels] == stream.node
    m.n_levels += is_cut
    return is_cut


@inline
def _fetch_tables(m: State) -> None:
    for i in range(paths.FIRST_COLD, m.n_levels):
        column, first, width = nodes.table(m, m.path[i])
        prefetch_all(column, lanes.smaller(lanes.lane_numbers() * ENTRIES_IN_LINE, width) + first)


@ObjectEntry
def take(address: int, step: int, slot: int, code: int, options: int) -> float:
    """Call the step at that address. Returns the surprise if it is DONE, or else minus its status.

    It also starts loading what the next call will read. The next path's nodes arrive during the
    step, and their tables while Python is at work.
    """
    m = view(CORE, address)
    is_worth_it = _has_path(m, slot) and slots.used_bytes(m) > climbers.CACHED_BYTES
    status = call_int(step, (address, slot, code, options, math.inf))
    if is_worth_it:
        _fetch_tables(m)
    return -float(status) if status else m.surprise


@ObjectEntry
def fill_dict(
    address: int, distribution: int, slot: int, table: Any, keys: Any, values: Any
) -> bool:
    """Give a dict of the known symbols their probabilities; or say False, if it lacks some.

    `distribution` is the address of that query.
    """
    m = view(CORE, address)
    if m.n_known != objects.size(keys):
        return False
    if m.n_known:
        call_int(distribution, (address, slot if m.streams[slot].used else FRESH))
        objects.overwrite(table, keys, values, m.chances)
    return True


@ObjectEntry
def stand_after(
    address: int, set_context: int, kept_at: int, context: Any, stop: int, codes: Any, start: Any
) -> int:
    """Put SPARE after `context[:stop]`, and return the clock. Each symbol must be in `codes`.

    If its ring has them already, and the clock still reads `kept_at`, it need not move.
    """
    m = view(CORE, address)
    length = min(stop, m.memory)
    is_there = m.clock == kept_at and m.streams[SPARE].held == length
    for i in range(length):
        m.context[i] = objects.look_up(codes, context, stop - length + i, start, START_CODE)
        is_there = is_there and m.context[i] == streams.recall(m, SPARE, length - i)
    if not is_there:
        call_int(set_context, (address, SPARE, length, 0))
    return m.clock


@ObjectEntry
def park(address: int, buffer: Any) -> None:
    """Copy SPARE, which has just learned, into a bytearray."""
    m = view(CORE, address)
    words = objects.words(buffer)
    stream = m.streams[SPARE]
    words[0] = stream.node
    words[1] = stream.length
    words[2] = stream.held
    words[3] = stream.head
    for offset in range(m.memory):
        words[RECORD_WORDS + offset] = m.rings[SPARE * m.memory + offset]


@ObjectEntry
def unpark(address: int, buffer: Any) -> int:
    """The reverse, which leaves SPARE as `step.set_context` would. Returns the clock."""
    m = view(CORE, address)
    words = objects.words(buffer)
    stream = m.streams[SPARE]
    streams.welcome(m, SPARE)
    stream.node = words[0]
    stream.length = stream.reach = words[1]
    stream.held = words[2]
    stream.head = words[3]
    for offset in range(m.memory):
        m.rings[SPARE * m.memory + offset] = words[RECORD_WORDS + offset]
    stream.is_live = m.symbols[streams.recall(m, SPARE, 1)].waiting > 0
    return m.clock
