"""Which node numbers are in use. Nothing is ever renumbered in bulk.

`occupied` and `flagged` have a bit for each number. While a sweep is choosing, a flag means that
the node stays. Afterwards it means a victim, which counts as absent until its number is freed.
"""

from __future__ import annotations

from typing import Any

from streamctx.kernels.codes import State
from streamctx.kernels.jit import bit_length, inline
from streamctx.kernels.trie.records import (
    ENTRY,
    FORWARDED,
    LEAF,
    NODE,
    ROOT,
    is_leaf,
    leaf_at,
    node_at,
)

NODES = 0  # the pools, by a number's lowest bit
LEAVES = 1
EVEN_BITS = 0x5555555555555555
NODE_BYTES = NODE.itemsize
LEAF_BYTES = LEAF.itemsize
ENTRY_BYTES = ENTRY.itemsize


@inline
def has_bit(bits: Any, number: int) -> int:
    return (bits[number >> 6] >> (number & 63)) & 1


@inline
def set_bit(bits: Any, number: int) -> None:
    bits[number >> 6] |= 1 << (number & 63)


@inline
def n_numbers(m: State) -> int:
    """Every node's number is below this."""
    return 2 * max(m.pools[NODES].top, m.pools[LEAVES].top)


@inline
def bytes_of(n_nodes: int, n_leaves: int, n_entries: int) -> int:
    bitmaps = (n_nodes + n_leaves) >> 1
    return n_nodes * NODE_BYTES + n_leaves * LEAF_BYTES + n_entries * ENTRY_BYTES + bitmaps


@inline
def used_bytes(m: State) -> int:
    return bytes_of(m.pools[NODES].count, m.pools[LEAVES].count, m.n_entries)


@inline
def lowest_free(m: State, kind: int) -> int:
    """Always the lowest, so that a snapshot need not say which comes next."""
    pool = m.pools[kind]
    while True:
        free = (~m.occupied[pool.cursor] >> kind) & EVEN_BITS
        if free:
            return (pool.cursor << 6) + bit_length(free & -free) - 1 + kind
        pool.cursor += 1


@inline
def occupy(m: State, number: int) -> None:
    pool = m.pools[is_leaf(number)]
    set_bit(m.occupied, number)
    pool.count += 1
    pool.top = max(pool.top, (number >> 1) + 1)


@inline
def take(m: State, kind: int) -> int:
    number = lowest_free(m, kind)
    occupy(m, number)
    return number


@inline
def parent_and_link(m: State, number: int) -> tuple[int, int]:
    """As they are written."""
    if is_leaf(number):
        leaf = leaf_at(m, number)
        return leaf.parent, leaf.link
    node = node_at(m, number)
    return node.parent, node.link


@inline
def is_victim(m: State, number: int) -> bool:
    return m.has_victims != 0 and has_bit(m.flagged, number) != 0


@inline
def resolve(m: State, number: int) -> int:
    """The number that a node has now; ROOT if it is gone."""
    while True:
        parent, link = parent_and_link(m, number)
        if parent != FORWARDED:
            return ROOT if is_victim(m, number) else number
        number = link


@inline
def is_live(m: State, number: int) -> bool:
    """For any number below `n_numbers`."""
    if not has_bit(m.occupied, number) or is_victim(m, number):
        return False
    return parent_and_link(m, number)[0] != FORWARDED
