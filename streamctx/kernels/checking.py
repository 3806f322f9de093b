"""The checks that a loaded trie must pass before any other kernel reads it."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import tables
from streamctx.kernels.compiling import inline, kernel
from streamctx.kernels.layout import CORE, END_CODE, ROOT, UNKNOWN, Record, State
from streamctx.kernels.machine import prefetch
from streamctx.kernels.store import view

LARGEST_COUNT = 1e30
FAULTS = (
    "",
    "a context is not longer than its parent",
    "a table lies outside the entries or overlaps another",
    "a successor is out of range",
    "a context's counts do not add up",
)


@inline
def _valid(m: State, code: int, count: float, repeats: float, after: int) -> bool:
    in_range = (code >= 0) & (code < m.n_codes) & (after >= 0) & (after < m.n_nodes)
    finite = (count >= 0) & (count < LARGEST_COUNT) & (repeats >= 0) & (repeats < LARGEST_COUNT)
    placed = ((count == 0) | (code >= END_CODE)) & ((after == ROOT) | (code != UNKNOWN))
    return in_range & finite & placed


@inline
def _block_fault(m: State, node: Record, taken: np.ndarray) -> int:
    if not 0 < node.bits < 31 or node.link < 0 or node.link & 1:
        return 2
    size = tables.block_size(node.bits)
    if node.link + size > m.n_entries or (node.depth and size > m.widest):
        return 2
    for pair in range(node.link // 2, (node.link + size) // 2):
        if taken[pair]:
            return 2
        taken[pair] = True
    total, distinct = 0.0, 0
    for index in range(node.link, node.link + tables.width(node)):
        entry = m.entries[index]
        if not _valid(m, entry.symbol, entry.count, entry.repeats, entry.after):
            return 3
        total += entry.count
        distinct += entry.count > 0
    return 0 if distinct == node.distinct and abs(total - node.total) <= 1e-6 * total else 4


@kernel
def find_fault(address: int) -> int:
    """An index into FAULTS; 0 if the trie is sound."""
    m = view(CORE, address)
    depths, taken = np.empty(m.n_nodes, np.int16), np.zeros(m.n_entries // 2, np.bool_)
    for index in range(m.n_nodes):
        depths[index] = m.nodes[index].depth
    if m.nodes[ROOT].parent != ROOT or depths[ROOT] != 0:
        return 1
    for index in range(m.n_nodes):
        ahead = m.nodes[min(index + 16, m.n_nodes - 1)]
        prefetch(m.entries, ahead.link * (ahead.bits > 0))
        node = m.nodes[index]
        if index and not (
            0 <= node.parent < m.n_nodes and depths[node.parent] < node.depth <= max(m.max_depth, 1)
        ):
            return 1
        repeats = node.repeats if m.repeating else 0.0
        if not _valid(m, node.last, node.total, repeats, ROOT if node.bits else node.link):
            return 3
        if node.bits:
            fault = _block_fault(m, node, taken)
            if fault:
                return fault
        elif node.distinct != (node.total > 0):
            return 4
    return 0
