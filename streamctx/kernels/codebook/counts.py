"""Move counts between cells, as cells are split and joined."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import stepping, tables
from streamctx.kernels.compiling import inline, kernel, outline
from streamctx.kernels.layout import CORE, UNKNOWN, Record, State
from streamctx.kernels.store import view

# The target node gains `given` times the source's counts. The source keeps `kept` times them.
TRANSFER = np.dtype([("source", "i4"), ("target", "i4"), ("given", "f8"), ("kept", "f8")])


@inline
def can_hold(m: State, node: Record, code: int) -> bool:
    """Whether there is room for `tables.insert`. If not, the status says why."""
    if node.bits:
        index, tries = tables.probe(m, node, code)
        symbol = m.entries[index].symbol
    else:
        symbol, tries = node.last, 0
    if symbol == code or tables.has_room(node, symbol, tries):
        return True
    m.need, m.extra = tables.block_size(node.bits + 1), 0
    return not stepping.lacks_room(m)


@outline
def _scale(m: State, node: Record, factor: float, least: float) -> None:
    """Multiply a node's counts, and forget those that are then at most `least`."""
    if node.bits:
        node.total, node.distinct = 0.0, 0
        for index in range(node.link, node.link + tables.block_size(node.bits)):
            if not factor or index >= node.link + tables.width(node):
                tables.clear(m.entries[index])
        for index in range(node.link, node.link + tables.width(node)):
            count, m.entries[index].count = m.entries[index].count * factor, 0.0
            if count > least:
                tables.add(m, node, index, count)
    elif node.total * factor > least:
        node.total *= factor
    else:
        node.total, node.distinct, node.last = 0.0, 0, UNKNOWN


@kernel
def transfer(
    address: int,
    origin: int,
    code_map: np.ndarray,
    transfers: np.ndarray,
    least: float,
    first: int,
    stop: int,
) -> int:
    """Carry out a range of transfers from the store at `origin`, dropping counts up to `least`.

    Returns how far it got, which is short of `stop` if it ran out of room.
    """
    m, other = view(CORE, address), view(CORE, origin)
    for i in range(first, stop):
        order = transfers[i]
        source, target = other.nodes[order.source], m.nodes[order.target]
        for adding in range(2):  # places first, since that can fail and be repeated
            for place in range(tables.width(source)):
                code, count, _ = tables.successor(other, source, place)
                if count * order.given > least:
                    if not adding and not can_hold(m, target, code_map[code]):
                        return i
                    index = tables.probe(m, target, code_map[code])[0] if target.bits else -1
                    if adding:
                        tables.add(m, target, index, count * order.given)
                    else:
                        tables.insert(m, target, code_map[code])
        if order.kept != 1:
            _scale(other, source, order.kept, least)
    return stop


@kernel
def thin(address: int, least: float) -> int:
    """Forget the cells' counts of at most `least`. Returns how many are left."""
    m, n_left = view(CORE, address), 0
    for index in range(1, m.n_nodes):
        _scale(m, m.nodes[index], 1.0, least)
        n_left += m.nodes[index].distinct
    return n_left
