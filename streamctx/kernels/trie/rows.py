"""Nodes as rows of plain values, for snapshots, and the checks that loaded rows must pass.

Rows say nothing of blocks, hashing or packing. They do keep their numbers, since those decide
the order of a sweep.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamctx.kernels.codes import END_CODE, UNKNOWN, State
from streamctx.kernels.jit import inline, kernel, view
from streamctx.kernels.trie import blocks, growing, nodes, records, slots, sweeping, tables
from streamctx.kernels.trie.records import (
    FORWARDED,
    HEAVY,
    ROOT,
    TRIE,
    is_leaf,
    leaf_at,
    node_at,
)

# A row's status is the sum of these.
TAKEN = 1  # its number is not free
FILLED = 2  # it holds a node
FLAGGED = 4  # see `slots`
EXACT = 8  # its counts are float64

LARGEST_COUNT = 1e30
FAULTS = (
    "",
    "a context is not longer than its parent",
    "a context is malformed",
    "a successor is out of range",
    "a context's counts do not add up",
)
_NOT_LONGER, _MALFORMED, _OUT_OF_RANGE, _UNSUMMED = range(1, len(FAULTS))


class Rows(NamedTuple):
    status: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    stamp: np.ndarray
    last: np.ndarray
    mark: np.ndarray
    size: np.ndarray  # how many successors it has
    total: np.ndarray
    note: np.ndarray


class Successors(NamedTuple):
    """Those of each row in turn. The root's are with the alphabet."""

    code: np.ndarray
    edge: np.ndarray
    counted: np.ndarray
    repeats: np.ndarray


ROW_TYPES = Rows(*[np.int32] * 7, np.float64, np.int64)  # type: ignore[arg-type, call-arg]
SUCCESSOR_TYPES = Successors(np.int32, np.int32, np.float64, np.float32)  # type: ignore[arg-type]


@kernel
def count_places(address: int, first: int, n_rows: int) -> int:
    """At least the successors of the nodes numbered `first`, `first + 2` and so on."""
    m = view(TRIE, address)
    n_places = 0
    for number in range(first, first + 2 * n_rows, 2):
        if number != ROOT and slots.has_bit(m.occupied, number):
            is_filled = slots.parent_and_link(m, number)[0] != FORWARDED
            n_places += nodes.width(m, number) if is_filled else 0
    return n_places


@inline
def _export_row(m: State, number: int, rows: Rows, i: int) -> None:
    is_exact = not is_leaf(number) and (node_at(m, number).flags & HEAVY) != 0
    rows.status[i] |= FILLED | (EXACT * is_exact)
    rows.parent[i] = ROOT if slots.is_victim(m, number) else nodes.parent(m, number)
    rows.depth[i] = nodes.depth(m, number)
    rows.stamp[i] = nodes.stamp(m, number)
    rows.last[i] = nodes.last(m, number)
    rows.mark[i] = nodes.mark(m, number)
    rows.total[i] = nodes.distinct(m, number) if is_leaf(number) else nodes.total(m, number)
    rows.note[i] = nodes.note(m, number)


@kernel
def export(address: int, first: int, rows: Rows, successors: Successors) -> int:
    """Fill rows of zeros from every other number. Returns how many successors they have."""
    m = view(TRIE, address)
    n_filled = 0
    for i in range(len(rows.status)):
        number = first + 2 * i
        if not slots.has_bit(m.occupied, number):
            continue
        rows.status[i] = TAKEN | (FLAGGED * slots.has_bit(m.flagged, number))
        if slots.parent_and_link(m, number)[0] == FORWARDED:
            continue
        _export_row(m, number, rows, i)
        for offset in range(nodes.width(m, number) if number != ROOT else 0):
            code, count = nodes.successor(m, number, offset)
            if code != UNKNOWN:
                successors.code[n_filled] = code
                successors.edge[n_filled] = nodes.edge(m, number, offset)
                successors.counted[n_filled] = rows.total[i] if is_leaf(number) else count
                successors.repeats[n_filled] = nodes.repeats(m, number, offset)
                rows.size[i] += 1
                n_filled += 1
    return n_filled


@kernel
def resolve_all(address: int, numbers: np.ndarray, may_be_stale: np.ndarray) -> None:
    """`slots.resolve`, without reading a node unless it is a victim or has that bit set."""
    m = view(TRIE, address)
    for i, number in enumerate(numbers):
        if slots.has_bit(may_be_stale, number) or slots.is_victim(m, number):
            numbers[i] = slots.resolve(m, number)


@kernel
def find_forwarded_leaves(address: int, bits: np.ndarray) -> None:
    m = view(TRIE, address)
    for number in range(1, 2 * m.pools[slots.LEAVES].top, 2):
        if leaf_at(m, number).parent == FORWARDED:
            slots.set_bit(bits, number)


@inline
def _is_count(value: float) -> bool:
    return 0 <= value < LARGEST_COUNT


@inline
def _check_row(m: State, rows: Rows, i: int, successors: Successors, start: int) -> int:
    deepest = max(m.max_depth, 1)
    if not (0 <= rows.depth[i] <= deepest and 0 <= rows.mark[i] <= records.MOST_MARK):
        return _MALFORMED
    if not (0 <= rows.size[i] <= len(successors.code) - start and _is_count(rows.total[i])):
        return _MALFORMED
    if not (0 <= rows.last[i] < m.n_codes and rows.parent[i] >= 0):
        return _MALFORMED
    total = 0.0
    has_last = rows.size[i] == 0 and rows.last[i] == UNKNOWN
    for j in range(start, start + rows.size[i]):
        code = successors.code[j]
        count = successors.counted[j]
        if not (_is_count(count) and _is_count(successors.repeats[j])):
            return _OUT_OF_RANGE
        if not (END_CODE if count else UNKNOWN + 1) <= code < m.n_codes or 0 < count < 1e-30:
            return _OUT_OF_RANGE
        total += count
        has_last |= code == rows.last[i]
    return 0 if has_last and abs(total - rows.total[i]) <= 1e-3 * total else _UNSUMMED


@inline
def _load_leaf(m: State, number: int, rows: Rows, i: int, edge: int) -> int:
    fits = rows.depth[i] <= records.MOST_LEAF_DEPTH and rows.last[i] <= records.MOST_LEAF_CODE
    leaf = leaf_at(m, number)
    leaf.parent = rows.parent[i]
    leaf.link = edge
    leaf.stamp = rows.stamp[i]
    leaf.packed = records.pack_leaf(rows.last[i], rows.mark[i], rows.depth[i], rows.total[i] > 0)
    return 0 if fits and rows.size[i] <= 1 else _MALFORMED


@inline
def _load_fields(m: State, number: int, rows: Rows, i: int, edge: int) -> None:
    node = node_at(m, number)
    growing.blank(m, node, rows.parent[i], rows.depth[i])
    node.link = edge
    node.total = rows.total[i]
    node.few = rows.total[i] > 0
    node.stamp = rows.stamp[i]
    node.note = rows.note[i]
    records.set_head(node, rows.last[i], 0)
    records.set_mark(node, rows.mark[i])


@inline
def _load_block(
    m: State, number: int, rows: Rows, i: int, successors: Successors, start: int
) -> int:
    node = node_at(m, number)
    heavy = HEAVY if rows.status[i] & EXACT else 0
    bits = tables.bits_for(rows.size[i], heavy)
    if bits:
        blocks.allocate(m, number, bits, heavy)
        tables.set_total(m, node, rows.total[i])
        for j in range(start, start + rows.size[i]):
            code = successors.code[j]
            if tables.has(m, node, code):
                return _OUT_OF_RANGE
            count = successors.counted[j]
            tables.put(m, node, code, successors.edge[j], count, successors.repeats[j])
        tables.recount(m, node)
    return 0


@kernel
def load(address: int, first: int, rows: Rows, successors: Successors) -> int:
    """The reverse of `export`, into arrays that have room. Returns an index into FAULTS."""
    m = view(TRIE, address)
    start = 0
    for i in range(len(rows.status)):
        number = first + 2 * i
        if not rows.status[i] & TAKEN:
            continue
        slots.occupy(m, number)
        if rows.status[i] & FLAGGED:
            slots.set_bit(m.flagged, number)
        if not rows.status[i] & FILLED:
            if is_leaf(number):
                leaf_at(m, number).parent = FORWARDED
            else:
                node_at(m, number).parent = FORWARDED
        elif number == ROOT:
            if not 0 <= rows.last[i] < m.n_codes:
                return _MALFORMED
            _load_fields(m, number, rows, i, ROOT)
            node_at(m, ROOT).total = node_at(m, ROOT).few = 0  # they are kept apart
            m.root_total = rows.total[i]
        else:
            fault = _check_row(m, rows, i, successors, start)
            edge = successors.edge[start] if not fault and rows.size[i] else ROOT
            if not fault and is_leaf(number):
                fault = _load_leaf(m, number, rows, i, edge)
            elif not fault:
                _load_fields(m, number, rows, i, edge)
                fault = _load_block(m, number, rows, i, successors, start)
            if fault:
                return fault
            start += rows.size[i]
    return 0


@inline
def _is_there(m: State, number: int) -> bool:
    in_range = 0 <= number < slots.n_numbers(m)
    return in_range and slots.has_bit(m.occupied, number) != 0 and not slots.is_victim(m, number)


@kernel
def are_there(address: int, numbers: np.ndarray) -> bool:
    m = view(TRIE, address)
    n_there = 0
    for number in numbers:
        n_there += _is_there(m, number) and slots.is_live(m, number)
    return n_there == len(numbers)


@kernel
def check_references(address: int, depths: np.ndarray) -> int:
    """Once every row is loaded. `depths` has room for each node that is no leaf."""
    m = view(TRIE, address)
    for index in range(len(depths)):
        depths[index] = m.nodes[index].depth if slots.is_live(m, 2 * index) else 1 << 14
    if depths[ROOT] != 0 or node_at(m, ROOT).parent != ROOT:
        return _NOT_LONGER
    for number in range(slots.n_numbers(m)):
        if not slots.has_bit(m.occupied, number):
            continue
        parent = slots.parent_and_link(m, number)[0]
        if parent == FORWARDED:
            continue
        if is_leaf(parent) or parent >> 1 >= len(depths):
            return _NOT_LONGER
        if number != ROOT and depths[parent >> 1] >= nodes.depth(m, number):
            return _NOT_LONGER
        if m.repeating and not is_leaf(number) and not _is_count(node_at(m, number).repeats):
            return _OUT_OF_RANGE
        for offset in range(nodes.width(m, number)):
            edge = nodes.edge(m, number, offset)
            if not _is_there(m, edge) or (not is_leaf(edge) and depths[edge >> 1] == 1 << 14):
                return _OUT_OF_RANGE
    return 0


@kernel
def begins_at_start(address: int) -> bool:
    m = view(TRIE, address)
    is_there = _is_there(m, m.start) and slots.is_live(m, m.start)
    return is_there and nodes.depth(m, m.start) == min(m.max_depth, 1)


@kernel
def keep_ancestors(address: int) -> None:
    """While a sweep is choosing, whatever is flagged must have its ancestors flagged too."""
    m = view(TRIE, address)
    for number in range(slots.n_numbers(m)):
        if slots.has_bit(m.flagged, number) and slots.is_live(m, number):
            sweeping.keep(m, nodes.parent(m, number))


@kernel
def read_notes(address: int, numbers: np.ndarray, notes: np.ndarray, totals: np.ndarray) -> None:
    m = view(TRIE, address)
    for i, number in enumerate(numbers):
        notes[i] = nodes.note(m, slots.resolve(m, number))
        totals[i] = nodes.total(m, slots.resolve(m, number))


@kernel
def write_notes(address: int, numbers: np.ndarray, notes: np.ndarray) -> None:
    m = view(TRIE, address)
    for i, number in enumerate(numbers):
        nodes.set_note(m, slots.resolve(m, number), notes[i])
