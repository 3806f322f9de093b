"""Read any node by its number, be it the root, a leaf or neither. Counts are exact."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codes import UNKNOWN, State
from streamctx.kernels.jit import inline, pick, prefetch
from streamctx.kernels.trie import blocks, records, slots, tables
from streamctx.kernels.trie.records import (
    ROOT,
    amount_at,
    bits_of,
    is_leaf,
    leaf_at,
    node_at,
    unpack_leaf,
)

Table = tuple[Any, int, int]  # a column, the table's first place in it, and its width
NO_REPEATS: Any = np.float32(0)


@inline
def numbered(index: int) -> int:
    """The number of the node that was made that many after the root, where none is a leaf."""
    return index << 1


@inline
def fetch(m: State, number: int) -> None:
    """Start loading a node into the cache."""
    prefetch(m.nodes, pick(is_leaf(number) == 0, number >> 1, 0))
    prefetch(m.leaves, pick(is_leaf(number) == 0, 0, number >> 1))


@inline
def fetch_entry(m: State, number: int, code: int) -> None:
    """The same for the first place where it may have a code, once the node is there."""
    node = node_at(m, pick(is_leaf(number) == 0, number, ROOT))
    place = node.link + (code & ((1 << bits_of(node)) - 1))
    prefetch(m.entries, pick(bits_of(node) > 0, place, 0))


@inline
def parent(m: State, number: int) -> int:
    above = slots.parent_and_link(m, number)[0]
    return slots.resolve(m, above) if slots.is_victim(m, above) else above


@inline
def depth(m: State, number: int) -> int:
    return unpack_leaf(leaf_at(m, number))[2] if is_leaf(number) else node_at(m, number).depth


@inline
def stamp(m: State, number: int) -> int:
    return leaf_at(m, number).stamp if is_leaf(number) else node_at(m, number).stamp


@inline
def last(m: State, number: int) -> int:
    if is_leaf(number):
        return unpack_leaf(leaf_at(m, number))[0]
    return records.last_of(node_at(m, number))


@inline
def mark(m: State, number: int) -> int:
    if is_leaf(number):
        return unpack_leaf(leaf_at(m, number))[1]
    return records.mark_of(node_at(m, number))


@inline
def set_mark(m: State, number: int, value: int) -> None:
    if is_leaf(number):
        leaf = leaf_at(m, number)
        code, _, length, is_counted = unpack_leaf(leaf)
        leaf.packed = records.pack_leaf(code, value, length, is_counted)
    else:
        records.set_mark(node_at(m, number), value)


@inline
def note(m: State, number: int) -> int:
    """The bytes of the rule's record. A leaf's are zeros."""
    return 0 if is_leaf(number) else node_at(m, number).note


@inline
def set_note(m: State, number: int, raw: int) -> None:
    if not is_leaf(number):
        node_at(m, number).note = raw


@inline
def total(m: State, number: int) -> float:
    if is_leaf(number):
        leaf = leaf_at(m, number)
        return amount_at(m, leaf.stamp) if unpack_leaf(leaf)[3] else 0.0
    return m.root_total if number == ROOT else tables.total_of(m, node_at(m, number))


@inline
def distinct(m: State, number: int) -> int:
    if is_leaf(number):
        return unpack_leaf(leaf_at(m, number))[3]
    return m.root_distinct if number == ROOT else tables.distinct_of(m, node_at(m, number))


@inline
def table(m: State, number: int) -> Table:
    """Its width is 0 where the node has only its `last`."""
    if number == ROOT:
        return m.roots, 0, m.n_codes
    if is_leaf(number) or not bits_of(node_at(m, number)):
        return m.entries, 0, 0
    node = node_at(m, number)
    return m.entries, node.link + 0, 1 << bits_of(node)


@inline
def read(table: Table, offset: int) -> tuple[int, float, float]:
    """A code, and its count and repeats as float32. An empty place has UNKNOWN and zeros."""
    entry = table[0][table[1] + offset]
    return entry.symbol, entry.count, entry.repeats


@inline
def peaks(m: State, number: int) -> Table:
    """To be `read` from position 1 on. Its width is that of the lowest row; 0 if it has none."""
    if number == ROOT:
        return m.root_peaks, 0, len(m.root_peaks) >> 1
    if is_leaf(number) or bits_of(node_at(m, number)) < blocks.WIDE_BITS:
        return m.entries, 0, 0
    node = node_at(m, number)
    return m.entries, blocks.first_peak(node), (1 << bits_of(node)) >> blocks.GROUP_BITS


@inline
def width(m: State, number: int) -> int:
    """The range of offsets for `successor` and `edge`."""
    return max(table(m, number)[2], 1)


@inline
def successor(m: State, number: int, offset: int) -> tuple[int, float]:
    """A code and its count. An empty place has UNKNOWN and 0."""
    if number == ROOT:
        return m.roots[offset].symbol, m.symbols[offset].count
    if is_leaf(number) or not bits_of(node_at(m, number)):
        return last(m, number), total(m, number)
    node = node_at(m, number)
    return m.entries[node.link + offset].symbol, tables.count_at(m, node, node.link + offset)


@inline
def edge(m: State, number: int, offset: int) -> int:
    """As it is written: `slots.resolve` has the last word."""
    column, first, n_places = table(m, number)
    return column[first + offset].after if n_places else slots.parent_and_link(m, number)[1]


@inline
def repeats(m: State, number: int, offset: int) -> float:
    column, first, n_places = table(m, number)
    if n_places:
        return column[first + offset].repeats
    return node_at(m, number).repeats if m.repeating and not is_leaf(number) else NO_REPEATS


@inline
def offset_of(m: State, number: int, code: int) -> int:
    """Where the node has a code; -1 if nowhere."""
    if number == ROOT:
        return code
    if is_leaf(number) or not bits_of(node_at(m, number)):
        return 0 if last(m, number) == code != UNKNOWN else -1
    node = node_at(m, number)
    place = tables.place_of(m, node, code)
    return -1 if place == records.ABSENT else place - node.link


@inline
def count(m: State, number: int, code: int) -> float:
    offset = offset_of(m, number, code)
    return successor(m, number, offset)[1] if offset >= 0 else 0.0


@inline
def after(m: State, number: int, code: int) -> int:
    """The node of context + code; ROOT if there is none."""
    offset = offset_of(m, number, code)
    return slots.resolve(m, edge(m, number, offset)) if offset >= 0 else ROOT
