"""Read the path from the root to a context into the levels, and move along the trie.

The edges of one path are the next path. So its nodes are all known before any is read, and their
cache misses overlap.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import State
from streamctx.kernels.jit import call_int, inline, outline, pick, prefetch
from streamctx.kernels.trie import nodes, slots, tables
from streamctx.kernels.trie.records import (
    ABSENT,
    FORWARDED,
    INLINE,
    ROOT,
    amount_at,
    bits_of,
    is_leaf,
    last_of,
    leaf_at,
    mark_of,
    node_at,
    unpack_leaf,
)

f32 = np.float32


@outline
def _climb(m: State, number: int) -> None:
    """Make the path that ends at a node."""
    n_levels = 1
    above = number
    while above != ROOT:
        above = nodes.parent(m, above)
        n_levels += 1
    m.n_levels = n_levels
    for i in range(n_levels - 1, -1, -1):
        m.path[i] = number
        number = nodes.parent(m, number)


@inline
def _copy_node(m: State, i: int, number: int) -> None:
    node = node_at(m, number)
    m.depths[i] = node.depth
    m.totals[i] = node.total
    m.distincts[i] = tables.distinct_of(m, node)
    m.lasts[i] = last_of(node)
    m.stamps[i] = node.stamp
    m.marks[i] = mark_of(node)
    m.notes[i].raw = node.note


@inline
def _copy_successor(
    m: State, i: int, is_there: bool, place: int, count: float, repeats: float, edge: int
) -> None:
    m.places[i] = pick(is_there, place, ABSENT)
    m.counts[i] = pick(is_there, f32(count), f32(0))
    m.repeats[i] = pick(is_there, f32(repeats), f32(0))
    m.edges[i] = pick(is_there, edge, ROOT)


@inline
def _read_root(m: State, code: int) -> None:
    _copy_node(m, 0, ROOT)
    m.totals[0] = m.root_total
    m.distincts[0] = m.root_distinct
    entry = m.roots[code]
    _copy_successor(m, 0, True, code, entry.count, entry.repeats, entry.after)


@inline
def _read_node(m: State, i: int, number: int, code: int) -> None:
    _copy_node(m, i, number)
    node = node_at(m, number)
    if bits_of(node):
        place = tables.probe(m, node, code)
        entry = m.entries[place]
        _copy_successor(m, i, entry.symbol == code, place, entry.count, entry.repeats, entry.after)
    else:
        _copy_successor(m, i, last_of(node) == code, INLINE, node.total, node.repeats, node.link)


@inline
def _read_leaf(m: State, i: int, code: int) -> None:
    leaf = leaf_at(m, m.path[i])
    last, mark, depth, is_counted = unpack_leaf(leaf)
    total = amount_at(m, leaf.stamp) if is_counted else 0.0
    m.depths[i] = depth
    m.totals[i] = total
    m.distincts[i] = is_counted
    m.lasts[i] = last
    m.stamps[i] = leaf.stamp
    m.marks[i] = mark
    m.notes[i].raw = 0
    _copy_successor(m, i, last == code, INLINE, total, 0.0, leaf.link)


@inline
def _summarise(m: State, i: int, summary: tuple[int, int, int]) -> tuple[int, int, int]:
    """`deepest_counted`, `deepest_edge` and `first_leaf_edge`, with level i taken in."""
    counted, edged, leafy = summary
    edge = m.edges[i]
    return (
        pick(m.counts[i] > 0, i, counted),
        pick(edge != ROOT, i, edged),
        min(leafy, pick(is_leaf(edge) == 0, leafy, i)),
    )


@inline
def _read_levels(m: State, code: int) -> bool:
    """False if the path turns out not to be a chain of parents."""
    n_levels = m.n_levels
    n_nodes = n_levels - is_leaf(m.path[n_levels - 1])
    nearly_heavy = f32(m.heavy_units * m.unit / 2)
    _read_root(m, code)
    summary = _summarise(m, 0, (-1, -1, n_levels))
    above = ROOT
    stray = 0
    crowded = 0
    for i in range(1, n_nodes):
        number = pick(is_leaf(m.path[i]) == 0, m.path[i] + 0, ROOT)
        node = node_at(m, number)
        stray |= (node.parent ^ above) | (number == ROOT)
        above = number
        _read_node(m, i, number, code)
        summary = _summarise(m, i, summary)
        prefetch(m.nodes, pick(is_leaf(m.edges[i]) == 0, m.edges[i] >> 1, 0))
        stays = (m.places[i] != ABSENT) & (node.total < nearly_heavy)
        crowded += pick(stays, 0, 1 << bits_of(node))
    if n_nodes < n_levels:
        stray |= leaf_at(m, m.path[n_nodes]).parent ^ above
        _read_leaf(m, n_nodes, code)
        summary = _summarise(m, n_nodes, summary)
    m.deepest_counted, m.deepest_edge, m.first_leaf_edge = summary
    m.crowded = crowded
    nodes.fetch(m, m.edges[max(m.deepest_edge, 0)])
    return not stray


@outline
def look_up(m: State, number: int, code: int) -> None:
    """Fill the levels with the path to a node, and with what each knows of a code."""
    is_guess = m.n_levels > 0 and m.path[m.n_levels - 1] == number
    while True:
        if not is_guess:
            _climb(m, number)
        is_chain = _read_levels(m, code) or not is_guess
        if is_chain and not (m.rescale_path and call_int(m.rescale_path, (m.address,))):
            return
        is_guess = False


@inline
def n_counting(m: State) -> int:
    """How many levels have seen any symbol. Those that have not are the deepest."""
    n_levels = m.n_levels
    while n_levels and m.totals[n_levels - 1] == 0:
        n_levels -= 1
    return n_levels


@inline
def prefetch_next(m: State, code: int) -> None:
    """A while after `look_up`, the next path's nodes are here: start loading a code's entries."""
    for i in range(2, m.deepest_edge + 1):
        node = node_at(m, pick(is_leaf(m.edges[i]) == 0, m.edges[i] + 0, ROOT))
        place = node.link + (code & ((1 << bits_of(node)) - 1))
        prefetch(m.entries, pick(bits_of(node) > 0, place, 0))


@outline
def _resolve_edges(m: State) -> None:
    m.deepest_edge = -1
    for i in range(m.n_levels):
        m.edges[i] = slots.resolve(m, m.edges[i])
        if m.edges[i] != ROOT:
            m.deepest_edge = i


@inline
def settle_edges(m: State) -> None:
    """After `look_up`: make each edge lead to a node that is there, by the number it has now."""
    is_stale = m.has_victims != 0
    if m.first_leaf_edge < m.n_levels:
        leaf = m.edges[m.first_leaf_edge]
        is_stale |= leaf != m.edges[m.deepest_edge] or leaf_at(m, leaf).parent == FORWARDED
    if is_stale:
        _resolve_edges(m)


@inline
def extend_path(m: State, n_made: int, edge: int) -> int:
    """The next path is the edges without their repeats. It is written a level behind this one."""
    is_new = edge != m.path[n_made - 1]
    m.path[n_made] = edge
    return n_made + is_new


@outline
def follow(m: State, length: int) -> tuple[int, int]:
    """After `settle_edges`: the node and length of the longest context that exists next."""
    n_made = 1
    longest = 0
    for i in range(m.n_levels):
        if m.edges[i] == ROOT:
            break
        n_made = extend_path(m, n_made, m.edges[i])
        longest = min(m.depths[i], length) + 1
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
