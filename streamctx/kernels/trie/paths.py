"""Read the path from the root to a context into the levels, and move along the trie.

The edges of one path are the next path. So its nodes are all known before any is read, and their
cache misses overlap.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codes import GAP, UNKNOWN, Record, State
from streamctx.kernels.jit import call_int, inline, lanes, outline, pick, prefetch
from streamctx.kernels.jit.gathering import quads, transposed
from streamctx.kernels.jit.lanes import WIDTH, float_bits, store, where
from streamctx.kernels.trie import nodes, slots, tables
from streamctx.kernels.trie.records import (
    ABSENT,
    FORWARDED,
    INLINE,
    MANY,
    ROOT,
    amount_at,
    bits_of,
    is_leaf,
    last_of,
    leaf_at,
    node_at,
    set_head,
    set_mark,
    unpack_heads,
    unpack_leaf,
    unpack_shapes,
)

NONE: Any = np.float32(0)
FIRST_COLD = 3  # the levels before this are used so often that they stay in the cache


@outline
def _climb(m: State, number: int, code: int) -> None:
    """Make the path that ends at a node, and start loading its entries for a code."""
    n_levels = 1
    above = number
    while above != ROOT:
        nodes.fetch_entry(m, above, code)
        above = nodes.parent(m, above)
        n_levels += 1
    m.n_levels = n_levels
    for i in range(n_levels - 1, -1, -1):
        m.path[i] = number
        number = nodes.parent(m, number)


@inline
def _give_entry(m: State, i: int, place: int, edge: int, count: float, repeats: float) -> None:
    """For a level that has no entry to copy."""
    m.edges[i] = edge
    m.places[i] = place
    copy = m.entry_copies[i]
    copy.count = count
    copy.repeats = repeats


@inline
def _fetch_next_node(m: State, edge: int) -> None:
    """Quicker than `nodes.fetch`, and of no use for a leaf. `find` sees to that one."""
    prefetch(m.nodes, edge >> 1)


@inline
def _copy_root(m: State, code: int) -> None:
    m.node_copies[0] = node_at(m, ROOT)
    copy = m.node_copies[0]
    copy.total = m.root_total
    copy.parent = m.root_distinct
    copy.few = MANY
    m.entry_copies[0] = m.roots[code]
    m.places[0] = code
    m.edges[0] = m.roots[code].after


@inline
def _copy_node(m: State, i: int, node: Record, code: int) -> None:
    m.node_copies[i] = node
    if bits_of(node):
        if node.few == MANY:
            m.node_copies[i].parent = tables.distinct_of(m, node)
        place = tables.place_of(m, node, code)
        if place != ABSENT:
            m.edges[i] = m.entries[place].after
            _fetch_next_node(m, m.edges[i])
            m.entry_copies[i] = m.entries[place]
            m.places[i] = place
            return
    elif last_of(node) == code:
        _fetch_next_node(m, node.link)
        _give_entry(m, i, INLINE, node.link, node.total, node.repeats)
        return
    _give_entry(m, i, ABSENT, ROOT, NONE, NONE)


@inline
def _copy_leaf(m: State, i: int, leaf: Record, code: int) -> None:
    last, mark, length, is_counted = unpack_leaf(leaf)
    copy = m.node_copies[i]
    copy.total = amount_at(m, leaf.stamp) if is_counted else 0.0
    copy.stamp = leaf.stamp
    copy.depth = length
    copy.few = is_counted
    copy.note = 0
    set_head(copy, last, 0)
    set_mark(copy, mark)
    if last == code:
        _give_entry(m, i, INLINE, leaf.link, copy.total, NONE)
    else:
        _give_entry(m, i, ABSENT, ROOT, NONE, NONE)


@outline
def _copy_path(m: State, code: int) -> bool:
    """False if the path turns out not to be a chain of parents."""
    n_levels = m.n_levels
    _copy_root(m, code)
    code = pick(code == UNKNOWN, GAP, code)  # which no empty place has
    n_leaf_edges = is_leaf(m.edges[0])
    stray = 0
    above = ROOT
    i = 1
    while i < n_levels:
        number = m.path[i]
        if is_leaf(number):
            stray |= (leaf_at(m, number).parent ^ above) | (n_levels - 1 - i)
            _copy_leaf(m, i, leaf_at(m, number), code)
            n_leaf_edges += is_leaf(m.edges[i])
            break
        stray |= node_at(m, number).parent ^ above
        _copy_node(m, i, node_at(m, number), code)
        n_leaf_edges += is_leaf(m.edges[i])
        above = number
        i += 1
    m.n_leaf_edges = n_leaf_edges
    return not stray


@inline
def find(m: State, number: int, code: int) -> None:
    """Make the path to a node, and copy its records and theirs for a code."""
    is_guess = m.n_levels > 0 and m.path[m.n_levels - 1] == number
    while True:
        if not is_guess:
            _climb(m, number, code)
        is_chain = _copy_path(m, code) or not is_guess
        if is_chain and not (m.rescale_path and call_int(m.rescale_path, (m.address,))):
            break
        is_guess = False
    i = m.n_levels - 1
    while i >= 0 and m.edges[i] == ROOT:
        i -= 1
    m.deepest_edge = i
    nodes.fetch(m, m.edges[max(i, 0)])


@outline
def unpack(m: State) -> None:
    """Fill the levels from the copies."""
    for i in range(0, m.n_levels, WIDTH):
        totals, many, _, heads = transposed(quads(m.node_copies, i, 0))
        stamps, shapes, first_notes, second_notes = transposed(quads(m.node_copies, i, 1))
        _, _, counts, repeats = transposed(quads(m.entry_copies, i, 0))
        lasts, _ = unpack_heads(heads)
        depths, marks, few = unpack_shapes(shapes)
        store(m.depths, i, depths)
        store(m.totals, i, totals)
        store(m.distincts, i, where(few == MANY, float_bits(many), few))
        store(m.lasts, i, lasts)
        store(m.stamps, i, float_bits(stamps))
        store(m.marks, i, marks)
        lanes.store_pairs(m.notes, i, first_notes, second_notes)
        store(m.counts, i, counts)
        store(m.repeats, i, repeats)


@inline
def fetch_next_entries(m: State, code: int) -> None:
    """A while after `find`, the next path's nodes are here: start loading a code's entries."""
    i = FIRST_COLD - 1
    while i <= m.deepest_edge:
        nodes.fetch_entry(m, m.edges[i], code)
        i += 1


@inline
def look_up(m: State, number: int, code: int) -> None:
    """Fill the levels with the path to a node, and with what each knows of a code."""
    find(m, number, code)
    unpack(m)


@inline
def depth(m: State, i: int) -> int:
    """After `find`: that of a level."""
    return m.node_copies[i].depth


@inline
def n_counting(m: State) -> int:
    """After `find`: how many levels have seen any symbol. Those that have not are the deepest."""
    n_levels = m.n_levels
    while n_levels and m.node_copies[n_levels - 1].total == 0:
        n_levels -= 1
    return n_levels


@outline
def _resolve_edges(m: State) -> None:
    m.deepest_edge = -1
    for i in range(m.n_levels):
        m.edges[i] = slots.resolve(m, m.edges[i])
        if m.edges[i] != ROOT:
            m.deepest_edge = i


@inline
def settle_edges(m: State) -> None:
    """After `find`: make each edge lead to a node that is there, by the number it has now."""
    is_stale = m.has_victims != 0
    if m.n_leaf_edges:  # as a rule they are the deepest, and all to one leaf
        leaf = m.edges[m.deepest_edge]
        is_stale |= not is_leaf(leaf) or leaf_at(m, leaf).parent == FORWARDED
        i = m.deepest_edge + 1 - m.n_leaf_edges
        while i < m.deepest_edge and not is_stale:
            is_stale = m.edges[i] != leaf
            i += 1
    if is_stale:
        _resolve_edges(m)


@outline
def follow(m: State, length: int) -> tuple[int, int]:
    """After `settle_edges`: the node and length of the longest context that exists next."""
    n_made = 1
    longest = 0
    for i in range(m.n_levels):
        if m.edges[i] == ROOT:
            break
        m.path[n_made] = m.edges[i]
        n_made += m.edges[i] != m.path[n_made - 1]
        longest = min(depth(m, i), length) + 1
    m.n_levels = min(n_made, m.max_depth + 1)
    return m.path[m.n_levels - 1] + 0, min(longest, m.max_depth)


@outline
def walk(m: State, number: int, length: int, code: int) -> tuple[int, int]:
    """The same move as `follow`, touching only the nodes that it must."""
    while True:
        after = nodes.after(m, number, code)
        if after != ROOT:
            return after, min(length + 1, m.max_depth)
        if number == ROOT:
            return ROOT, 0
        number = nodes.parent(m, number)
        length = nodes.depth(m, number)


@inline
def holder(m: State, number: int, length: int) -> int:
    """The node that now holds a context that was in this one, which may have been cut since."""
    number = slots.resolve(m, number)
    if nodes.depth(m, number) != length:
        while number != ROOT and nodes.depth(m, nodes.parent(m, number)) >= length:
            number = nodes.parent(m, number)
    return number
