"""The successors of a node that is neither the root nor a leaf: one inline, or a hash table.

A code's first probe is the code modulo the table's size, so the place can be prefetched before the
block is read. Of two codes that want a place the lower has it (Amble and Knuth's ordered hashing).
So early, common symbols are found at once, a miss ends soon, and a table depends on its contents
alone and not on their order of arrival.

Peaks are a binary tree of the largest count and repeats under each group of places. With them,
`top` skips most of a wide table.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codes import UNKNOWN, Record, State
from streamctx.kernels.jit import bit_length, inline, outline
from streamctx.kernels.trie import blocks
from streamctx.kernels.trie.blocks import GROUP_BITS, LARGE_BITS, WIDE_BITS
from streamctx.kernels.trie.records import (
    ABSENT,
    HEAVY,
    INLINE,
    MANY,
    ROOT,
    bits_of,
    last_of,
    node_at,
    set_head,
)


@inline
def bits_for(size: int, heavy: int) -> int:
    """Small tables fill up, and large ones to three quarters."""
    if size <= 1 << (LARGE_BITS - 1):
        return max(bit_length(max(size - 1, 0)), heavy)
    return bit_length((4 * size - 1) // 3)


@inline
def stride(code: int) -> int:
    """An odd stride visits every place."""
    return ((code * 0x1E3779B1) >> 16) | 1


@inline
def place_of(m: State, node: Record, code: int) -> int:
    """Where a node's block holds the code, or ABSENT."""
    mask = (1 << bits_of(node)) - 1
    offset = code & mask
    tries = mask
    while m.entries[node.link + offset].symbol != code:
        if not (UNKNOWN < m.entries[node.link + offset].symbol < code and tries):
            return ABSENT
        offset = (offset + stride(code)) & mask
        tries -= 1
    return node.link + offset


@inline
def count_at(m: State, node: Record, place: int) -> float:
    """The exact count at a place in the node's block."""
    if node.flags & HEAVY:
        return m.entries[place + blocks.exact_offset(bits_of(node))].exact
    return np.float64(m.entries[place].count)


@inline
def total_of(m: State, node: Record) -> float:
    return blocks.header(m, node).exact if node.flags & HEAVY else np.float64(node.total)


@inline
def distinct_of(m: State, node: Record) -> int:
    return node.few + 0 if node.few < MANY else blocks.header(m, node).distinct


@inline
def set_total(m: State, node: Record, total: float) -> None:
    node.total = total
    if node.flags & HEAVY:
        blocks.header(m, node).exact = total


@outline
def raise_peaks(peaks: Any, first: int, position: int, entry: Record) -> None:
    """Note an entry, whose position is its table's width plus its offset."""
    position >>= GROUP_BITS
    while position:
        peak = peaks[first + position]
        if peak.count >= entry.count and peak.repeats >= entry.repeats:
            break
        peak.count = max(peak.count, entry.count)
        peak.repeats = max(peak.repeats, entry.repeats)
        position >>= 1


@inline
def set_count(m: State, node: Record, place: int, count: float) -> None:
    """It leaves the node's total and `distinct` as they are."""
    bits = bits_of(node)
    entry = m.entries[place]
    entry.count = count
    if node.flags & HEAVY:
        m.entries[place + blocks.exact_offset(bits)].exact = count
    if bits >= WIDE_BITS:
        raise_peaks(m.entries, blocks.first_peak(node), (1 << bits) + place - node.link, entry)


@outline
def put(m: State, node: Record, code: int, after: int, count: float, repeats: float) -> None:
    """Add a successor to a block that has an empty place, and lacks this code."""
    mask = (1 << bits_of(node)) - 1
    offset = code & mask
    while True:
        place = node.link + offset
        entry = m.entries[place]
        if entry.symbol == UNKNOWN or entry.symbol > code:
            displaced = entry.symbol, entry.after, count_at(m, node, place), entry.repeats
            entry.symbol = code
            entry.after = after
            entry.repeats = repeats
            set_count(m, node, place, count)
            code, after, count, repeats = displaced
            if code == UNKNOWN:
                return
        offset = (offset + stride(code)) & mask


@outline
def recount(m: State, node: Record) -> int:
    """Work out a block's `size` and `distinct` again. Returns the size."""
    size = 0
    distinct = 0
    for place in range(node.link, node.link + (1 << bits_of(node))):
        size += m.entries[place].symbol != UNKNOWN
        distinct += m.entries[place].count > 0
    node.few = min(distinct, MANY)
    if blocks.has_header(bits_of(node), node.flags & HEAVY):
        blocks.header(m, node).size = size
        blocks.header(m, node).distinct = distinct
    return size


@outline
def reshape(m: State, number: int, bits: int, heavy: int) -> None:
    """Move a node's successors into a new table that has room for them. Some bits are needed."""
    node = node_at(m, number)
    link = node.link
    old_bits = bits_of(node)
    was_heavy = node.flags & HEAVY
    total = total_of(m, node)
    blocks.allocate(m, number, bits, heavy)
    set_total(m, node, total)
    if old_bits:
        for place in range(link, link + (1 << old_bits)):
            entry = m.entries[place]
            count = np.float64(entry.count)
            if was_heavy:
                count = m.entries[place + blocks.exact_offset(old_bits)].exact
            if entry.symbol != UNKNOWN:
                put(m, node, entry.symbol, entry.after, count, entry.repeats)
        blocks.release(m, link, old_bits, was_heavy)
    elif last_of(node) != UNKNOWN:
        put(m, node, last_of(node), link, total, node.repeats if m.repeating else np.float32(0))
    recount(m, node)


@inline
def is_full(m: State, node: Record) -> bool:
    """Whether one more successor needs a larger table."""
    bits = bits_of(node)
    if bits >= LARGE_BITS:
        return 4 * blocks.header(m, node).size >= 3 << bits
    if not bits:
        return last_of(node) != UNKNOWN
    n_empty = 0
    for place in range(node.link, node.link + (1 << bits) * (node.few < 1 << bits)):
        n_empty += m.entries[place].symbol == UNKNOWN
    return n_empty == 0


@inline
def _pair(m: State, number: int, code: int) -> int:
    """`insert` for a node with one successor, which is the commonest case by far."""
    node = node_at(m, number)
    edge = node.link
    last = last_of(node)
    blocks.allocate(m, number, 1, 0)
    offset = (code & 1) if code < last else 1 - (last & 1)
    other = m.entries[node.link + 1 - offset]
    other.symbol = last
    other.after = edge
    other.count = node.total
    other.repeats = node.repeats if m.repeating else np.float32(0)
    m.entries[node.link + offset].symbol = code
    return node.link + offset


@outline
def insert(m: State, number: int, code: int) -> int:
    """Give a node a successor that it lacks, with no count. Returns its place, or INLINE."""
    node = node_at(m, number)
    if not bits_of(node) and last_of(node) != UNKNOWN:
        return _pair(m, number, code)
    if is_full(m, node):
        reshape(m, number, bits_of(node) + 1, node.flags & HEAVY)
    if not bits_of(node):
        set_head(node, code, 0)
        return INLINE
    put(m, node, code, ROOT, 0.0, np.float32(0))
    if blocks.has_header(bits_of(node), node.flags & HEAVY):
        blocks.header(m, node).size += 1
    return place_of(m, node, code)


@inline
def has(m: State, node: Record, code: int) -> bool:
    if bits_of(node):
        return place_of(m, node, code) != ABSENT
    return last_of(node) == code


@inline
def turns_heavy(m: State, node: Record, amount: float) -> bool:
    return not node.flags & HEAVY and node.total + amount >= m.heavy_units * m.unit


@inline
def add_at(m: State, node: Record, place: int, amount: float) -> None:
    """Count a successor, unless the node `turns_heavy`."""
    if place == INLINE:
        node.few = 1
    else:
        count = count_at(m, node, place)
        set_count(m, node, place, count + amount)
        node.few = min(node.few + (count == 0), MANY)
        if bits_of(node) >= WIDE_BITS:
            blocks.header(m, node).distinct += count == 0
    set_total(m, node, total_of(m, node) + amount)


@outline
def add(m: State, number: int, code: int, amount: float) -> None:
    """Count a successor that the node has, whatever its table is like."""
    node = node_at(m, number)
    if turns_heavy(m, node, amount):
        reshape(m, number, max(bits_of(node), 1), HEAVY)
    add_at(m, node, place_of(m, node, code) if bits_of(node) else INLINE, amount)


@inline
def add_to_root(m: State, code: int, amount: float) -> None:
    symbol = m.symbols[code]
    entry = m.roots[code]
    m.root_distinct += symbol.count == 0
    symbol.count += amount
    entry.count = symbol.count
    m.root_total += amount
    if len(m.root_peaks):
        raise_peaks(m.root_peaks, 0, len(m.roots) + code, entry)


@outline
def tidy(m: State, number: int) -> None:
    """After places of a block were emptied or their counts changed: sum it and hash it again."""
    node = node_at(m, number)
    heavy = node.flags & HEAVY
    bits = bits_for(recount(m, node), heavy)
    total = 0.0
    repeats = 0.0
    last = UNKNOWN
    edge = ROOT
    best = -1
    for place in range(node.link, node.link + (1 << bits_of(node))):
        entry = m.entries[place]
        total += count_at(m, node, place)
        repeats += entry.repeats
        claim = (entry.count > 0) * (1 + (entry.symbol == last_of(node)))
        if entry.symbol != UNKNOWN and claim > best:
            best = claim
            last = entry.symbol
            edge = entry.after
    set_total(m, node, total)
    if m.repeating:
        node.repeats = repeats
    if bits:
        set_head(node, last, bits_of(node))
        reshape(m, number, bits, heavy)
    else:
        blocks.release(m, node.link, bits_of(node), heavy)
        set_head(node, last, 0)
        node.link = edge


@outline
def scale_repeats(m: State, node: Record, factor: float) -> None:
    bits = bits_of(node)
    node.repeats *= factor
    for place in range(node.link, node.link + (1 << bits) * (bits > 0)):
        m.entries[place].repeats *= factor
