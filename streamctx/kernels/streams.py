"""Where a stream stands: its node in the trie, and a ring of its latest codes."""

from __future__ import annotations

from streamctx.kernels import trie
from streamctx.kernels.compiling import inline, outline
from streamctx.kernels.layout import END_CODE, ROOT, START_CODE, UNKNOWN, State
from streamctx.kernels.machine import call_int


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
    """The code `age` places back, from 1 to the stream's `held`."""
    return m.rings[ring_position(m, slot, age)]


@inline
def empty(m: State, slot: int) -> None:
    stream = m.streams[slot]
    stream.node, stream.length, stream.reach, stream.held, stream.head = ROOT, 0, 0, 0, 0


@outline
def restart(m: State, slot: int) -> None:
    empty(m, slot)
    remember(m, slot, START_CODE)
    stream = m.streams[slot]
    stream.node, stream.length = m.start, stream.reach


@outline
def move(m: State, slot: int, code: int) -> None:
    """Go on by one code of a context."""
    if code <= UNKNOWN or code >= m.n_codes:
        empty(m, slot)
    elif code <= END_CODE:
        restart(m, slot)
    else:
        trie.walk(m, m.streams[slot], code)
        remember(m, slot, code)


@inline
def copy(m: State, source: int, slot: int) -> None:
    m.streams[slot] = m.streams[source]
    for offset in range(m.memory):
        m.rings[slot * m.memory + offset] = m.rings[source * m.memory + offset]


@inline
def predicting_node(m: State, address: int, slot: int) -> int:
    if m.place:
        return call_int(m.place, (address, slot))
    return trie.holder(m, m.streams[slot])
