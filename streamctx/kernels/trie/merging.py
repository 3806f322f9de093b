"""Add one trie to another: grow its contexts without counts, and then add its counts.

A kernel that takes `first` returns how far it got, and the entries that it then lacked room for.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import State
from streamctx.kernels.jit import inline, kernel, outline, view
from streamctx.kernels.trie import blocks, growing, nodes, paths, records, slots, tables
from streamctx.kernels.trie.records import HEAVY, ROOT, TRIE, bits_of, is_leaf, leaf_at, node_at

UNMAPPED = -1
_UNREACHABLE = -2


@kernel
def graft(
    address: int, sources: np.ndarray, codes: np.ndarray, node_map: np.ndarray, first: int
) -> tuple[int, int]:
    """Find or grow the node here for each node of the other trie."""
    m = view(TRIE, address)
    stack = np.empty(len(sources) + 1, np.int32)
    for number in range(first, len(sources)):
        if number + 8 < len(sources):
            nodes.fetch(m, node_map[max(sources[number + 8], 0)])
        stack[0] = number
        height = 1
        while node_map[stack[height - 1]] == UNMAPPED:  # back to a source that has its node
            node_map[stack[height - 1]] = _UNREACHABLE  # and stays so, if this comes full circle
            if sources[stack[height - 1]] >= 0:
                stack[height] = sources[stack[height - 1]]
                height += 1
        node = node_map[stack[height - 1]]
        for place in range(height - 2 if node >= 0 else -1, -1, -1):
            paths.find(m, slots.resolve(m, node), codes[stack[place]])
            paths.settle_edges(m)
            if not growing.has_room(m, growing.exact_need(m)):
                for waiting in range(place + 1):
                    node_map[stack[waiting]] = UNMAPPED
                return number, growing.exact_need(m)
            node = node_map[stack[place]] = growing.grow(m, codes[stack[place]], 0.0)
    return len(sources), 0


@inline
def room_to_add(m: State, number: int, n_codes: int) -> int:
    """The most entries that `add` takes, for so many codes."""
    return 0 if number == ROOT else 24 * (nodes.width(m, number) + n_codes) + 32


@inline
def room_for(m: State, number: int, code: int, amount: float) -> int:
    """The same for one code, exactly."""
    node = node_at(m, number)
    widens = not tables.has(m, node, code) and tables.is_full(m, node)
    need = blocks.size_for(bits_of(node) + 1, node.flags & HEAVY) * widens
    return need + blocks.size_for(bits_of(node) + 1, HEAVY) * tables.turns_heavy(m, node, amount)


@outline
def add(m: State, number: int, code: int, amount: float) -> None:
    """Count a code in a node that is no leaf."""
    if number == ROOT:
        m.roots[code].symbol = code
        tables.add_to_root(m, code, amount)
    else:
        if not tables.has(m, node_at(m, number), code):
            tables.insert(m, number, code)
        tables.add(m, number, code, amount)
    records.set_head(node_at(m, number), code, bits_of(node_at(m, number)))


@inline
def _add_node(
    m: State, number: int, other: State, theirs: int, code_map: np.ndarray, scale: float
) -> None:
    last = code_map[nodes.last(other, theirs)]
    stamp = nodes.stamp(other, theirs) - other.n_seen + m.n_seen
    if is_leaf(number):
        is_one = nodes.total(other, theirs) * scale == records.amount_at(m, stamp)
        is_one &= nodes.distinct(other, theirs) == 1
        if is_one and growing.leaf_can_take(m, number, last, True):
            leaf = leaf_at(m, number)
            leaf.packed = records.pack_leaf(last, 0, nodes.depth(m, number), 1)
            leaf.stamp = stamp
            return
        number = growing.promote(m, number)
    for offset in range(nodes.width(other, theirs)):
        code, count = nodes.successor(other, theirs, offset)
        if count:
            add(m, number, code_map[code], count * scale)
    node = node_at(m, number)
    node.stamp = stamp
    records.set_head(node, last, bits_of(node))
    records.set_mark(node, nodes.mark(other, theirs))


@kernel
def add_counts(
    address: int, source: int, node_map: np.ndarray, code_map: np.ndarray, first: int
) -> tuple[int, int]:
    """Add each of the other trie's nodes to all the nodes here that share its range of lengths."""
    m = view(TRIE, address)
    other = view(TRIE, source)
    m.n_levels = 0
    for theirs in range(first, len(node_map)):
        if theirs + 16 < len(node_map) and node_map[theirs + 16] >= 0:
            nodes.fetch(m, node_map[theirs + 16])
            nodes.fetch(other, nodes.parent(other, theirs + 16))
        if node_map[theirs] < 0 or not nodes.total(other, theirs):
            continue
        shortest = nodes.depth(other, nodes.parent(other, theirs)) + 1 if theirs != ROOT else 0
        need = 0
        for is_adding in range(2):
            number = slots.resolve(m, node_map[theirs])
            while number >= 0 and nodes.depth(m, number) >= shortest:
                parent = nodes.parent(m, number) if number != ROOT else -1
                if is_adding:
                    _add_node(m, number, other, theirs, code_map, m.unit / other.unit)
                else:
                    need += room_to_add(m, number, nodes.distinct(other, theirs))
                number = parent
            if not is_adding and not growing.has_room(m, need):
                return theirs, need
    return len(node_map), 0


@inline
def _cell(m: State, number: int, offset: int) -> int:
    """A place for each successor: those in blocks, then those inline, then the root's."""
    if number == ROOT:
        return m.entries_top + m.pools[slots.NODES].top + offset
    node = node_at(m, number)
    return node.link + offset if bits_of(node) else m.entries_top + (number >> 1)


@inline
def _write_repeats(m: State, number: int, repeats: np.ndarray) -> None:
    node = node_at(m, number)
    column, first, n_places = nodes.table(m, number)
    peaks = nodes.peaks(m, number)
    total = 0.0
    for offset in range(nodes.width(m, number)):
        is_counted = nodes.successor(m, number, offset)[1] > 0
        value = max(repeats[_cell(m, number, offset)], 0.0) * is_counted
        total += value
        if n_places:
            column[first + offset].repeats = value
        if peaks[2]:
            position = (peaks[2] << blocks.GROUP_BITS) + offset
            tables.raise_peaks(peaks[0], peaks[1], position, column[first + offset])
    node.repeats = total


@kernel
def derive_repeats(address: int) -> None:
    """Work out Kneser-Ney counts from the counts alone.

    A child passes only its first sight of a symbol up to its parent, so a node's repeats are its
    own sights beyond the first, less those of its children.
    """
    m = view(TRIE, address)
    repeats = np.zeros(_cell(m, ROOT, m.n_codes))  # in float64, since large counts nearly cancel
    stop = 2 * m.pools[slots.NODES].top
    for number in range(0, stop, 2):
        if not slots.is_live(m, number):
            continue
        parent = nodes.parent(m, number)
        for offset in range(nodes.width(m, number)):
            code, count = nodes.successor(m, number, offset)
            if count > m.unit:
                repeats[_cell(m, number, offset)] += count - m.unit
                above = nodes.offset_of(m, parent, code) if number != ROOT else -1
                if above >= 0:
                    repeats[_cell(m, parent, above)] -= count - m.unit
    for number in range(0, stop, 2):
        if slots.is_live(m, number):
            _write_repeats(m, number, repeats)


@inline
def fraction(count: float, factor: float) -> float:
    """Their product, in whole 256ths, so that float32 sums of such stay exact."""
    return np.rint(np.float64(count) * factor * 256) / 256


@outline
def scale(m: State, number: int, factor: float, least: float) -> None:
    """Multiply the counts of a node that has no edges. Those at most `least` are forgotten.

    It takes up to `room_to_add` entries.
    """
    node = node_at(m, number)
    if bits_of(node):
        for place in range(node.link, node.link + (1 << bits_of(node))):
            count = fraction(tables.count_at(m, node, place), factor)
            tables.set_count(m, node, place, count if count > least else 0.0)
            if count <= least:
                blocks.clear(m.entries[place])
        tables.tidy(m, number)
    elif fraction(node.total, factor) > least:
        node.total = fraction(node.total, factor)
    else:
        growing.blank(m, node, node.parent, node.depth)
