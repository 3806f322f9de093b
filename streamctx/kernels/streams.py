"""Where a stream stands: its node in the trie, and a ring of its latest codes."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import END_CODE, GAP, START_CODE, UNKNOWN, Record, State
from streamctx.kernels.core import CORE, FRESH, LOST
from streamctx.kernels.jit import Entry, call_void, inline, kernel, outline, view
from streamctx.kernels.trie import paths, slots
from streamctx.kernels.trie.records import ROOT

# The ring


@inline
def remember(m: State, slot: int, code: int) -> None:
    stream = m.streams[slot]
    m.rings[slot * m.memory + stream.head] = code
    stream.head = stream.head + 1 if stream.head + 1 < m.memory else 0
    stream.held = min(stream.held + 1, m.memory)
    stream.reach = min(stream.reach + 1, m.max_depth)


@inline
def ring_position(m: State, slot: int, age: int) -> int:
    position = m.streams[slot].head - age
    return slot * m.memory + (position + m.memory if position < 0 else position)


@inline
def recall(m: State, slot: int, age: int) -> int:
    """The code `age` places back, from 1 to `m.held`."""
    return m.rings[ring_position(m, slot, age)]


@inline
def empty(m: State, slot: int) -> None:
    stream = m.streams[slot]
    stream.node = ROOT
    stream.length = stream.reach = stream.held = stream.head = stream.is_live = 0


@inline
def interrupt(m: State, slot: int, code: int) -> None:
    """A gap or an unknown symbol ends every context. But neighbours need no unbroken past."""
    stream = m.streams[slot]
    if code == GAP or not m.mix_in:
        empty(m, slot)
    else:
        stream.node = ROOT
        stream.length = stream.reach = stream.is_live = 0


@inline
def restart(m: State, slot: int) -> None:
    empty(m, slot)
    remember(m, slot, START_CODE)
    stream = m.streams[slot]
    stream.node = m.start
    stream.length = stream.reach


# Standing


@inline
def _node_now(m: State, stream: Record) -> int:
    """LOST if a sweep has taken it, or may have."""
    if stream.node == LOST or stream.used < m.freed_at:
        return LOST
    node = slots.resolve(m, stream.node)
    return LOST if node == ROOT and stream.node != ROOT else node


@Entry
def mend(address: int, slot: int) -> None:
    """Forget the codes that have been retired, and find a node that was lost from the rest."""
    m = view(CORE, address)
    stream = m.streams[slot]
    for age in range(1, stream.held + 1 if stream.used < m.retired_at else 0):
        if m.symbols[recall(m, slot, age)].retired > stream.used:
            m.held = age - 1
            break
    m.reach = min(m.reach, m.held)
    m.node = _node_now(m, stream)
    if m.node == LOST or m.length > m.reach:
        m.node = ROOT
        m.length = 0
        for age in range(m.reach, 0, -1):
            m.node, m.length = paths.walk(m, m.node, m.length, recall(m, slot, age))


@inline
def stand(m: State, slot: int) -> None:
    """Set `m.node`, `m.length`, `m.reach` and `m.held`. The stream's record is left as it is."""
    stream = m.streams[slot]
    m.node = stream.node
    m.length = stream.length
    m.reach = stream.reach
    m.held = stream.held
    if slot != FRESH and (0 < stream.used < m.mend_before or stream.node == LOST):
        call_void(m.mend, (m.address, slot))
    m.node = paths.holder(m, m.node, m.length)


@inline
def keep_standing(m: State, slot: int) -> None:
    """The reverse of `stand`."""
    stream = m.streams[slot]
    stream.node = m.node
    stream.length = m.length
    stream.reach = m.reach
    stream.held = m.held


@Entry
def n_held(address: int, slot: int) -> int:
    m = view(CORE, address)
    stand(m, slot)
    return m.held


@kernel
def name_nodes(address: int, records: np.ndarray) -> None:
    """Give copies of streams' records the numbers that their nodes have now."""
    m = view(CORE, address)
    for record in records:
        record.node = _node_now(m, record)


# Guests


@inline
def welcome(m: State, slot: int) -> None:
    """Open a guest's slot, whose record is up to date."""
    m.streams[slot].used = max(m.clock, 1)


@outline
def copy(m: State, source: int, guest: int) -> None:
    stand(m, source)
    keep_standing(m, guest)
    welcome(m, guest)
    m.streams[guest].head = m.streams[source].head
    m.streams[guest].is_live = m.streams[source].is_live
    for offset in range(m.memory):
        m.rings[guest * m.memory + offset] = m.rings[source * m.memory + offset]


@outline
def move(m: State, slot: int, code: int) -> None:
    """Go on by one code of a context, from a record that is up to date."""
    stream = m.streams[slot]
    if code <= UNKNOWN or not m.symbols[code].held:
        interrupt(m, slot, code)
    elif code <= END_CODE:
        restart(m, slot)
    else:
        stream.node, stream.length = paths.walk(m, stream.node, stream.length, code)
        stream.is_live = 0
        remember(m, slot, code)


# The model's own


@inline
def _unlink(m: State, stream: Record) -> None:
    m.streams[stream.older].newer = stream.newer
    m.streams[stream.newer].older = stream.older


@inline
def touch(m: State, slot: int) -> None:
    """Open a stream if it is closed, and make it the latest."""
    stream = m.streams[slot]
    if stream.size:
        newest = m.streams[FRESH].older
        if newest != slot:
            if stream.used:
                _unlink(m, stream)
            else:
                m.stream_bytes += stream.size
            stream.older = newest
            stream.newer = FRESH
            m.streams[newest].newer = slot
            m.streams[FRESH].older = slot
        m.clock += 1
    stream.used = max(m.clock, 1)


@Entry
def refresh(address: int, slot: int) -> None:
    """Make one of the model's open streams the latest, without moving it on."""
    m = view(CORE, address)
    if m.streams[slot].used and m.streams[slot].size:
        stand(m, slot)
        keep_standing(m, slot)
        touch(m, slot)


@inline
def shut(m: State, slot: int) -> None:
    stream = m.streams[slot]
    stream.used = 0
    if stream.size:
        _unlink(m, stream)
        m.stream_bytes -= stream.size


@kernel
def close_idlest(address: int, n_bytes: int, closed: np.ndarray) -> int:
    """Close streams until they have freed so much. Returns how many, whose slots are listed."""
    m = view(CORE, address)
    target = max(m.stream_bytes - n_bytes, 0)
    n_closed = 0
    while m.stream_bytes > target:
        closed[n_closed] = m.streams[FRESH].newer
        shut(m, closed[n_closed])
        n_closed += 1
    return n_closed


@Entry
def close(address: int, slot: int) -> None:
    """For a stream that is open."""
    shut(view(CORE, address), slot)
