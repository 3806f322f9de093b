"""Read the path from the root to a context into the levels, and move along the trie.

The edges of one path are the next path. So its nodes are all known before any is read, and their
cache misses overlap.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codes import UNKNOWN, State
from streamctx.kernels.jit import bit_length, call_int, inline, lanes, outline, pick
from streamctx.kernels.jit.gathering import as_bits, prefetch_all, quads, transposed
from streamctx.kernels.jit.lanes import WIDTH, Lanes, float_bits, floats, ints, load, store, where
from streamctx.kernels.trie import nodes, slots, tables
from streamctx.kernels.trie.blocks import WIDE_BITS
from streamctx.kernels.trie.records import (
    ABSENT,
    FORWARDED,
    INLINE,
    MANY,
    ROOT,
    amount_at,
    is_leaf,
    leaf_at,
    node_at,
    unpack_heads,
    unpack_leaf,
    unpack_shapes,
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
def _indices(numbers: Lanes, are_wanted: Lanes) -> Lanes:
    """Into `m.nodes`. The root stands in for leaves, and for the lanes that are not wanted."""
    return where(are_wanted & ((numbers & 1) == 0), numbers >> 1, ROOT)


@inline
def _probe(m: State, links: Lanes, bits: Lanes, code: int) -> tuple[Lanes, tuple[Lanes, ...]]:
    """`tables.probe` in each lane that has a block, and the words of the entries found."""
    firsts = where(bits > 0, links, 0)
    masks = (ints(1) << bits) - 1
    offsets = masks & code
    tries = 0
    while True:
        words = transposed(quads(m.entries, firsts + offsets, 0))
        symbols = float_bits(words[0])
        must_go_on = (masks > tries) & (symbols > UNKNOWN) & (symbols < code)
        if not as_bits(must_go_on):
            return firsts + offsets, words
        offsets = where(must_go_on, (offsets + ints(tables.stride(code))) & masks, offsets)
        tries += 1


@inline
def _with(values: Lanes, is_there: Lanes, value: float) -> Lanes:
    """The lanes, with a number in place of those that are flagged."""
    return where(is_there == 0, values, value)


@inline
def _read_lanes(m: State, i: int, n_nodes: int, code: int) -> int:
    """Fill the levels from i on. Returns a bit for each that is not the child of the one before.

    Lanes past the nodes are left empty. The root keeps its successors apart.
    """
    levels = lanes.lane_numbers() + i
    is_root = levels == 0
    numbers = load(m.path, i)
    indices = _indices(numbers, levels < n_nodes)
    totals, parents, links, heads = transposed(quads(m.nodes, indices, 0))
    stamps, shapes, first_notes, second_notes = transposed(quads(m.nodes, indices, 1))
    first_notes = where(levels < n_nodes, first_notes, 0)
    second_notes = where(levels < n_nodes, second_notes, 0)
    lasts, bits = unpack_heads(heads)
    depths, heavy, marks, distincts = unpack_shapes(shapes)
    store(m.depths, i, depths)
    store(m.totals, i, _with(totals, is_root, m.root_total))
    store(m.distincts, i, _with(distincts, is_root, m.root_distinct))
    store(m.lasts, i, where(levels < n_nodes, lasts, UNKNOWN))
    store(m.stamps, i, float_bits(stamps))
    store(m.marks, i, marks)
    lanes.store_pairs(m.notes, i, first_notes, second_notes)

    has_block = bits > 0
    places, (symbols, edges, counts, repeats) = _probe(m, float_bits(links), bits, code)
    is_found = (where(has_block, float_bits(symbols), lasts) == code) & (indices != ROOT)
    places = where(is_found, where(has_block, places, INLINE), ABSENT)
    root = m.roots[code]
    counts = _with(where(is_found, where(has_block, counts, totals), 0), is_root, root.count)
    repeats = where(is_found, where(has_block, repeats, first_notes), 0)
    edges = where(is_found, float_bits(where(has_block, edges, links)), ROOT)
    edges = _with(edges, is_root, root.after)
    store(m.places, i, _with(places, is_root, code))
    store(m.counts, i, counts)
    store(m.repeats, i, _with(repeats, is_root, root.repeats))
    store(m.edges, i, edges)
    prefetch_all(m.nodes, _indices(edges, is_found))

    is_light = totals < f32(m.heavy_units * m.unit / 2)
    is_easy = is_light & (heavy == 0) & (bits < WIDE_BITS) & (counts > 0)
    store(m.easy_places, i, where(is_easy, places, ABSENT))
    m.crowded += int(lanes.summed(floats(_with(ints(1) << bits, is_found & is_light, 0))))
    _summarise(m, i, as_bits(counts > 0), as_bits(edges), as_bits(edges & 1))
    if as_bits(distincts == MANY):
        _count_many(m, i, n_nodes)
    above = lanes.shifted(numbers, 1, m.path[i - 1] if i else ROOT)
    return as_bits((float_bits(parents) != above) & (levels < n_nodes))


@inline
def _summarise(m: State, i: int, counted: int, edged: int, leafy: int) -> None:
    """Each has a bit for the levels from i on: that have counted the code, and so on."""
    m.deepest_counted = pick(counted != 0, i + bit_length(counted) - 1, m.deepest_counted)
    m.deepest_edge = pick(edged != 0, i + bit_length(edged) - 1, m.deepest_edge)
    first = pick(leafy != 0, i + bit_length(leafy & -leafy) - 1, m.n_levels)
    m.first_leaf_edge = min(m.first_leaf_edge, first)


@outline
def _count_many(m: State, first: int, n_nodes: int) -> None:
    for i in range(max(first, 1), min(first + WIDTH, n_nodes)):
        if m.distincts[i] == MANY:
            m.distincts[i] = tables.distinct_of(m, node_at(m, m.path[i]))


@inline
def _put(column: Any, i: int, value: float) -> None:
    """`column[i] = value`, a whole vector at a time, so that reading the vector need not wait."""
    first = i & -WIDTH
    store(column, first, _with(load(column, first), lanes.lane_numbers() == i - first, value))


@inline
def _read_leaf(m: State, i: int, code: int) -> None:
    """Its lane has been left empty."""
    leaf = leaf_at(m, m.path[i])
    last, mark, depth, is_counted = unpack_leaf(leaf)
    _put(m.depths, i, depth)
    _put(m.marks, i, mark)
    if last == UNKNOWN:  # as is usual while learning
        return
    total = m.totals[i] = amount_at(m, leaf.stamp) if is_counted else 0.0
    m.distincts[i] = is_counted
    m.lasts[i] = last
    m.stamps[i] = leaf.stamp
    if last == code:
        m.places[i] = INLINE
        m.counts[i] = total
        m.edges[i] = leaf.link
        _summarise(m, i, is_counted, leaf.link != ROOT, is_leaf(leaf.link))


@inline
def _read_levels(m: State, code: int) -> bool:
    """False if the path turns out not to be a chain of parents."""
    n_levels = m.n_levels
    n_nodes = n_levels - is_leaf(m.path[n_levels - 1])
    m.deepest_counted = m.deepest_edge = -1
    m.first_leaf_edge = n_levels
    m.crowded = 0
    stray = 0
    for i in range(0, n_levels, WIDTH):
        stray |= _read_lanes(m, i, n_nodes, code)
    if n_nodes < n_levels:
        stray |= leaf_at(m, m.path[n_nodes]).parent ^ m.path[n_nodes - 1]
        _read_leaf(m, n_nodes, code)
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
    for i in range(0, m.deepest_edge + 1, WIDTH):
        indices = _indices(load(m.edges, i), lanes.lane_numbers() < m.deepest_edge + 1 - i)
        _, _, links, heads = transposed(quads(m.nodes, indices, 0))
        _, bits = unpack_heads(heads)
        places = float_bits(links) + (((ints(1) << bits) - 1) & code)
        prefetch_all(m.entries, where(bits > 0, places, 0))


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
