"""Count a code at every level of the path, and add the contexts that it makes."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import END_CODE, UNKNOWN, Record, State
from streamctx.kernels.jit import call_void, inline, outline
from streamctx.kernels.trie import blocks, nodes, paths, slots, tables
from streamctx.kernels.trie.blocks import WIDE_BITS
from streamctx.kernels.trie.records import (
    ABSENT,
    FORWARDED,
    HEAVY,
    INLINE,
    MOST_LEAF_CODE,
    MOST_LEAF_DEPTH,
    ROOT,
    bits_of,
    is_leaf,
    leaf_at,
    node_at,
    pack_leaf,
    rounded,
    set_head,
    set_mark,
    unpack_leaf,
)

MOST_NEW = 4  # nodes in one step, and leaves likewise
MOST_NEW_BYTES = MOST_NEW * (slots.NODE_BYTES + 1)
MOST_REPEATS = 2**16  # in a node, before they are halved

# Room


@inline
def rough_need(m: State) -> int:
    """After `find`: at least `exact_need`, and quick."""
    return (8 * m.n_levels + 10) * (m.widest + 2)


@inline
def _next_size(node: Record) -> int:
    return blocks.size_for(bits_of(node) + 1, HEAVY)


@outline
def exact_need(m: State) -> int:
    """After `settle_edges`: the most entries that counting can take."""
    need = 8
    for i in range(1, m.n_levels):
        if not is_leaf(m.path[i]):
            node = node_at(m, m.path[i])
            if m.places[i] == ABSENT and tables.is_full(m, node):
                need += blocks.size_for(bits_of(node) + 1, node.flags & HEAVY)
            if tables.turns_heavy(m, node, 2 * m.unit):
                need += _next_size(node)
    source = _source_level(m)
    if source >= 0 and not is_leaf(m.edges[source]):
        target = node_at(m, m.edges[source])
        if target.depth > paths.depth(m, source) + 1:
            need += 2 * _next_size(target)  # it is copied, and a sweep may hash it again
    return need


@inline
def has_room(m: State, n_entries: int) -> bool:
    """Whether the arrays can take a step's nodes, and so many entries."""
    has_nodes = m.pools[slots.NODES].top + MOST_NEW <= len(m.nodes)
    has_leaves = m.pools[slots.LEAVES].top + MOST_NEW <= len(m.leaves)
    return has_nodes and has_leaves and m.entries_top + n_entries <= len(m.entries)


# New nodes


@inline
def _take(m: State, kind: int) -> int:
    number = slots.take(m, kind)
    if m.notice:
        m.newborn[m.n_newborn] = number
        m.n_newborn += 1
    return number


@inline
def blank(m: State, node: Record, parent: int, depth: int) -> None:
    node.total = 0.0
    node.parent = parent
    node.link = ROOT
    node.head = 0
    node.stamp = m.n_seen
    node.depth = depth
    node.flags = m.era
    node.few = 0
    node.note = 0


@outline
def new_node(m: State, parent: int, depth: int) -> int:
    number = _take(m, slots.NODES)
    blank(m, node_at(m, number), parent, depth)
    return number


@inline
def _new_leaf(m: State, parent: int, depth: int) -> int:
    if depth > MOST_LEAF_DEPTH:
        return new_node(m, parent, depth)
    number = _take(m, slots.LEAVES)
    leaf = leaf_at(m, number)
    leaf.parent = parent
    leaf.link = ROOT
    leaf.stamp = m.n_seen
    leaf.packed = pack_leaf(UNKNOWN, 0, depth, 0)
    return number


@inline
def _copy_leaf(m: State, number: int, node: Record) -> None:
    """Give a blank node a leaf's successor."""
    leaf = leaf_at(m, number)
    code, mark, _, is_counted = unpack_leaf(leaf)
    node.total = nodes.total(m, number)
    node.link = leaf.link
    node.stamp = leaf.stamp
    node.few = is_counted
    set_head(node, code, 0)
    set_mark(node, mark)


@outline
def promote(m: State, number: int) -> int:
    """Replace a leaf with a full node, and return that. The leaf stays to point the way."""
    leaf = leaf_at(m, number)
    promoted = new_node(m, leaf.parent, nodes.depth(m, number))
    _copy_leaf(m, number, node_at(m, promoted))
    leaf.parent = FORWARDED
    leaf.link = promoted
    for i in range(m.n_levels):
        if m.path[i] == number:
            m.path[i] = promoted
        if m.edges[i] == number:
            m.edges[i] = promoted
    return promoted


@inline
def leaf_can_take(m: State, number: int, code: int, is_counting: bool) -> bool:
    last, _, _, is_counted = unpack_leaf(leaf_at(m, number))
    is_free = (last == UNKNOWN or last == code) and not (is_counted and is_counting)
    return is_free and code <= MOST_LEAF_CODE


@inline
def _top_level(m: State) -> int:
    """The deepest level, unless its oldest symbols are about to leave the window."""
    top = m.n_levels - 1
    return top - (top > 0 and paths.depth(m, max(top - 1, 0)) >= m.max_depth - 1)


@inline
def _source_level(m: State) -> int:
    """The deepest of the levels up to the top that has an edge, or -1."""
    source = min(m.deepest_edge, _top_level(m))
    while source >= 0 and m.edges[source] == ROOT:
        source -= 1
    return source


@inline
def _plan_edges(m: State) -> tuple[int, int]:
    """Point each level's edge at the node of its context + the code.

    Returns the node that must be cut in two and its new parent, or ROOT twice.
    """
    top = _top_level(m)
    source = _source_level(m)
    parent = lower = upper = ROOT
    if source >= 0:
        parent = m.edges[source]
        depth = min(paths.depth(m, source) + 1, m.max_depth)
        above = nodes.parent(m, parent)
        if nodes.depth(m, parent) > depth > node_at(m, above).depth:
            lower = parent
            upper = parent = new_node(m, above, depth)
            i = source
            while i >= 0 and m.edges[i] == lower:
                m.edges[i] = upper
                i -= 1
    if source < top:
        depth = min(paths.depth(m, top) + 1, m.max_depth)
        target = parent
        if depth > nodes.depth(m, parent):
            target = _new_leaf(m, promote(m, parent) if is_leaf(parent) else parent, depth)
        for i in range(source + 1, top + 1):
            m.edges[i] = target
    m.edges[m.n_levels - 1] = m.edges[top]
    return lower, upper


@inline
def _copy_node(m: State, lower: int, upper: int) -> None:
    """Give a blank node another's successors, without their repeats."""
    original = node_at(m, lower)
    copy = node_at(m, upper)
    copy.total = original.total
    copy.link = original.link
    copy.head = original.head
    copy.stamp = original.stamp
    copy.flags = original.flags
    copy.few = original.few
    if bits_of(original):
        blocks.allocate(m, upper, bits_of(original), original.flags & HEAVY)
        for offset in range(blocks.size_of(original)):
            m.entries[copy.link + offset] = m.entries[original.link + offset]
        tables.scale_repeats(m, copy, 0.0)


@outline
def _cut(m: State, lower: int, upper: int) -> None:
    """Give the shorter contexts of `lower` a node of their own, with the same successors."""
    if m.notice:
        call_void(m.notice, (m.address, lower))
    if is_leaf(lower):
        _copy_leaf(m, lower, node_at(m, upper))
        nodes.fetch(m, leaf_at(m, lower).link)
        leaf_at(m, lower).parent = upper
    else:
        _copy_node(m, lower, upper)
        node_at(m, lower).parent = upper
    if m.split:
        m.notes[0].raw = 0
        m.notes[1].raw = nodes.note(m, lower)
        m.marks[0] = m.marks[1] = nodes.mark(m, lower)
        call_void(m.split, (m.address, nodes.depth(m, lower) - nodes.depth(m, upper)))
        for i, number in enumerate((upper, lower)):
            nodes.set_note(m, number, m.notes[i].raw)
            nodes.set_mark(m, number, m.marks[i])


# Counting


@outline
def _halve_repeats(m: State, i: int) -> None:
    m.notes[i].repeats *= 0.5
    if i:
        tables.scale_repeats(m, node_at(m, m.path[i]), 0.5)
    else:
        for code in range(m.n_codes):
            m.roots[code].repeats *= 0.5


@inline
def _count_repeat(m: State) -> None:
    """Levels that see the code for the first time pass that up to the deepest that has seen it."""
    i = m.n_levels - 1
    while m.counts[i] == 0:
        if not i:
            return
        i -= 1
    amount = np.float32(1.0 if m.growth == 1 else rounded(m.unit, 5))
    repeats = m.notes[i].repeats = m.notes[i].repeats + amount
    if i:
        m.entries[max(m.places[i], 0)].repeats += amount
    else:
        m.roots[m.places[0]].repeats += amount
    if repeats > (MOST_REPEATS + 64 * m.distincts[i]) * m.unit:
        _halve_repeats(m, i)


@inline
def _stamp(m: State, i: int, node: Record, code: int) -> None:
    set_head(node, code, bits_of(node))
    node.stamp = m.n_seen
    if m.notes_changed:
        node.note = m.notes[i].raw
        set_mark(node, m.marks[i])


@inline
def _count_root(m: State, code: int, amount: float) -> None:
    m.symbols[code].condemned = 0
    m.roots[code].symbol = code
    m.roots[code].after = m.edges[0]
    if amount:
        _stamp(m, 0, node_at(m, ROOT), code)
        tables.add_to_root(m, code, amount)


@outline
def _count_carefully(m: State, i: int, code: int, amount: float) -> None:
    number = m.path[i]
    if is_leaf(number):
        _count_leaf(m, i, number, code, amount)
        return
    node = node_at(m, number)
    place = m.places[i]
    if place == ABSENT:
        place = tables.insert(m, number, code)
    if place == INLINE:
        node.link = m.edges[i]
    else:
        m.entries[place].after = m.edges[i]
    if amount:
        _stamp(m, i, node, code)
        if tables.turns_heavy(m, node, amount):
            tables.add(m, number, code, amount)
        else:
            tables.add_at(m, node, place, amount)


@inline
def _count_easily(m: State, i: int, node: Record, code: int, amount: float, light: float) -> bool:
    """False if counting takes more than adding."""
    if node.total >= light or node.flags & HEAVY or bits_of(node) >= WIDE_BITS:
        return False
    if m.places[i] == INLINE and node.total > 0:
        node.link = m.edges[i]
    elif m.places[i] >= 0 and m.entries[m.places[i]].count > 0:
        entry = m.entries[m.places[i]]
        entry.count += amount
        entry.after = m.edges[i]
    else:
        return False
    node.total += amount
    _stamp(m, i, node, code)
    return True


@inline
def _count_leaf(m: State, i: int, number: int, code: int, amount: float) -> None:
    leaf = leaf_at(m, number)
    _, mark, depth, is_counted = unpack_leaf(leaf)
    leaf.link = m.edges[i]
    leaf.packed = pack_leaf(code, mark, depth, is_counted | (amount > 0))
    if amount:
        leaf.stamp = m.n_seen


@outline
def _count_levels(m: State, code: int, amount: float) -> None:
    """Those below the root. Their edges, without repeats, become the next path."""
    light = np.float32(m.heavy_units * m.unit / 2 if amount else 0)
    n_levels = m.n_levels
    previous = m.edges[0]
    n_made = int(previous != ROOT)
    i = 1
    while i < n_levels:
        number = m.path[i]
        is_easy = not is_leaf(number)
        if not (
            is_easy and _count_easily(m, i, node_at(m, number), code, np.float32(amount), light)
        ):
            _count_carefully(m, i, code, amount)
        m.path[n_made] = previous  # a level behind, where the old path is done with
        n_made += m.edges[i] != previous
        previous = m.edges[i]
        i += 1
    m.n_levels = min(n_made, m.max_depth) + 1
    m.path[m.n_levels - 1] = previous


@inline
def grow(m: State, code: int, amount: float) -> int:
    """After `settle_edges`, given room: count the code, and return the next context's node.

    An amount of 0 adds the nodes and edges alone.
    """
    deepest = m.path[m.n_levels - 1]
    if is_leaf(deepest) and not leaf_can_take(m, deepest, code, amount > 0):
        promote(m, deepest)
    lower, upper = (ROOT, ROOT) if code == END_CODE else _plan_edges(m)
    if m.repeating and amount:
        _count_repeat(m)
    _count_root(m, code, amount)
    _count_levels(m, code, amount)
    m.notes_changed = 0
    if upper != ROOT:
        _cut(m, lower, upper)
    while m.n_newborn:
        m.n_newborn -= 1
        call_void(m.notice, (m.address, m.newborn[m.n_newborn]))
    return m.path[m.n_levels - 1]
