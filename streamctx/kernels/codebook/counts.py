"""Move counts between cells, as cells are split and joined."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import step
from streamctx.kernels.codebook.layout import node_of
from streamctx.kernels.codes import State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import inline, kernel, view
from streamctx.kernels.trie import growing, merging, nodes
from streamctx.kernels.trie.records import TRIE

# The target cell gains `given` times the source's counts. The source keeps `kept` times them.
# Cell -1 is the root.
TRANSFER = np.dtype([("source", "i4"), ("target", "i4"), ("given", "f8"), ("kept", "f8")])


@inline
def is_staying(m: State, code: int) -> bool:
    """A cell that a sweep has passed must not be given a symbol that it is removing."""
    return m.symbols[code].held != 0 and not m.symbols[code].condemned


@kernel
def transfer(
    address: int, origin: int, code_map: np.ndarray, transfers: np.ndarray, least: float, first: int
) -> tuple[int, int]:
    """Carry out transfers from the trie at `origin`, dropping counts up to `least`.

    Counts that would pass the cap are dropped too. Returns how far it got, and the entries that
    the arrays then lacked room for.
    """
    m = view(CORE, address)
    other = view(TRIE, origin)
    for i in range(first, len(transfers)):
        order = transfers[i]
        source = node_of(order.source)
        target = node_of(order.target)
        need = merging.room_to_add(m, target, 2 * nodes.width(other, source))
        if not growing.has_room(m, need):
            return i, need
        for offset in range(nodes.width(other, source)):
            code, count = nodes.successor(other, source, offset)
            code = code_map[code]
            amount = merging.fraction(count, order.given)
            if amount > least and is_staying(m, code):
                need = merging.room_for(m, target, code, amount) * (order.target >= 0)
                if step.room_status(m, need, 0) != step.OVER_CAP:
                    merging.add(m, target, code, amount)
        if order.kept != 1:
            merging.scale(other, source, order.kept, least)
    return len(transfers), 0


@kernel
def thin(address: int, n_cells: int, least: float) -> None:
    """Forget the cells' counts of at most `least`. It may take as many entries as are in use."""
    m = view(TRIE, address)
    for cell in range(n_cells):
        merging.scale(m, node_of(cell), 1.0, least)
