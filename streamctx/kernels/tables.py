"""A node's successors: one inline, or a hash table in a block of entries.

A symbol's first probe is its code modulo the block's size. Codes are given in order of arrival,
so common symbols mostly sit there, and the place can be prefetched before the block is read.

A wide block is followed by its peaks: a binary tree of the largest count and repeats under each
group of entries, with which `top` skips most of it.
"""

from __future__ import annotations

from streamctx.kernels.compiling import inline, outline
from streamctx.kernels.layout import INLINE, ROOT, UNKNOWN, Record, State

WIDE_BITS = 7
GROUP_BITS = 4


@inline
def block_size(bits: int) -> int:
    """Entries that a block takes, peaks included."""
    size = 1 << bits
    return size + (2 * size >> GROUP_BITS) if bits >= WIDE_BITS else size


@inline
def probe(m: State, node: Record, code: int) -> tuple[int, int]:
    """The entry that holds the code, or else an empty one if any; and the probes it took."""
    mask = (1 << node.bits) - 1
    offset, tries = code & mask, 0
    while tries < mask:
        symbol = m.entries[node.link + offset].symbol
        if symbol == code or symbol == UNKNOWN:
            break
        offset = (offset + (code * 0x9E3779B1 >> 16 | 1)) & mask  # an odd stride visits them all
        tries += 1
    return node.link + offset, tries


@inline
def has_room(node: Record, symbol: int, tries: int) -> bool:
    """Whether a probe that ended on this symbol found a place, and soon enough."""
    return symbol == UNKNOWN and tries <= 2 * node.bits


@inline
def find(m: State, node: Record, code: int) -> tuple[float, float, int]:
    """A successor's count, repeats and edge; zeros if the node does not have it."""
    if node.bits:
        entry = m.entries[probe(m, node, code)[0]]
        if entry.symbol == code:
            return entry.count, float(entry.repeats), int(entry.after)
    elif node.last == code:
        return node.total, float(node.repeats), int(node.link)
    return 0.0, 0.0, ROOT


@inline
def width(node: Record) -> int:
    """The range of indices for `successor`."""
    return 1 << node.bits


@inline
def successor(m: State, node: Record, index: int) -> tuple[int, float, int]:
    """A code, its count and its edge. The code is UNKNOWN where the place is empty."""
    if node.bits:
        entry = m.entries[node.link + index]
        return int(entry.symbol), entry.count, int(entry.after)
    return int(node.last), node.total, int(node.link)


@inline
def clear(entry: Record) -> None:
    entry.symbol, entry.after, entry.count, entry.repeats = UNKNOWN, ROOT, 0.0, 0.0


@outline
def new_block(m: State, node: Record, bits: int) -> None:
    """Give the node an empty block. Its old one is garbage until the next eviction."""
    size = block_size(bits)
    node.link, node.bits = m.n_entries, bits
    for index in range(m.n_entries, m.n_entries + size):
        clear(m.entries[index])
    m.n_entries += size
    if node.depth:
        m.widest = max(m.widest, size)


@outline
def raise_peaks(m: State, node: Record, index: int) -> None:
    """Note the count and repeats of an entry of a wide block."""
    entry, peaks = m.entries[index], node.link + width(node)
    position = (width(node) + index - node.link) >> GROUP_BITS
    while position:
        peak = m.entries[peaks + position]
        if peak.count >= entry.count and peak.repeats >= entry.repeats:
            break
        peak.count, peak.repeats = max(peak.count, entry.count), max(peak.repeats, entry.repeats)
        position >>= 1


@inline
def put(m: State, node: Record, entry: Record) -> None:
    """Copy an entry into a block that has room for it."""
    index = probe(m, node, entry.symbol)[0]
    m.entries[index] = entry
    if node.bits >= WIDE_BITS:
        raise_peaks(m, node, index)


@outline
def _widen(m: State, node: Record) -> None:
    link, bits = node.link, node.bits
    new_block(m, node, bits + 1)
    if bits:
        for index in range(link, link + (1 << bits)):
            if m.entries[index].symbol != UNKNOWN:
                put(m, node, m.entries[index])
    else:
        entry = m.entries[node.link + (node.last & 1)]
        entry.symbol, entry.after, entry.count = node.last, link, node.total
        entry.repeats = node.repeats if m.repeating else 0.0


@outline
def insert(m: State, node: Record, code: int) -> int:
    """Make sure that the node has the successor. Returns its entry, or INLINE.

    This takes at most `block_size(node.bits + 1)` new entries.
    """
    if node.bits:
        index, tries = probe(m, node, code)
        symbol = m.entries[index].symbol
        if symbol == code:
            return index
        if has_room(node, symbol, tries):
            m.entries[index].symbol = code
            return index
    elif node.last == code or node.last == UNKNOWN:
        node.last = code
        return INLINE
    _widen(m, node)
    index = probe(m, node, code)[0]
    m.entries[index].symbol = code
    return index


@inline
def add_again(m: State, node: Record, index: int, amount: float) -> None:
    """`add`, for a successor that is already among the node's `distinct`."""
    if index >= 0:
        m.entries[index].count += amount
        if node.bits >= WIDE_BITS:
            raise_peaks(m, node, index)
    node.total += amount


@inline
def add(m: State, node: Record, index: int, amount: float) -> None:
    """Count a successor, given what `insert` returned for it."""
    node.distinct += (node.total if index == INLINE else m.entries[index].count) == 0
    add_again(m, node, index, amount)
