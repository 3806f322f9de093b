"""Blocks of entries: their parts, and the memory that they come from.

A block has 2**bits places for successors. A large or HEAVY one goes on with a header, which has its
`size`, its `distinct` and its `exact` total. A wide one then has its peaks, and a HEAVY one each
place's `exact` count.

Where a block lies changes no result, so freed ones are used again, and the rest may be slid
together at any time.
"""

from __future__ import annotations

from streamctx.kernels.codes import UNKNOWN, Record, State
from streamctx.kernels.jit import Entry, inline, outline, view
from streamctx.kernels.trie import slots
from streamctx.kernels.trie.records import (
    FORWARDED,
    HEAVY,
    ROOT,
    TRIE,
    bits_of,
    last_of,
    node_at,
    set_head,
)

LARGE_BITS = 4
WIDE_BITS = 7
GROUP_BITS = 4  # so many places share the lowest peak
ENTRIES_IN_LINE = 4  # of the processor's cache
HEADER = 2  # entries, so that every block begins at an even place
N_SHAPES = 64


@inline
def has_header(bits: int, heavy: int) -> bool:
    return bits >= LARGE_BITS or heavy != 0


@inline
def _n_peaks(bits: int) -> int:
    return (2 << bits) >> GROUP_BITS if bits >= WIDE_BITS else 0


@inline
def size_for(bits: int, heavy: int) -> int:
    return ((1 + heavy) << bits) + HEADER * has_header(bits, heavy) + _n_peaks(bits)


@inline
def size_of(node: Record) -> int:
    return size_for(bits_of(node), node.flags & HEAVY) if bits_of(node) else 0


@inline
def header(m: State, node: Record) -> Record:
    return m.entries[node.link + (1 << bits_of(node))]


@inline
def first_peak(node: Record) -> int:
    return node.link + (1 << bits_of(node)) + HEADER


@inline
def exact_offset(bits: int) -> int:
    """From a place in a HEAVY block to its exact count."""
    return (1 << bits) + HEADER + _n_peaks(bits)


@inline
def clear(entry: Record) -> None:
    entry.symbol = UNKNOWN
    entry.after = ROOT
    entry.exact = 0.0


@inline
def register(m: State, number: int) -> None:
    """While blocks are being slid together, note whose one is, if it lies in the window."""
    place = (node_at(m, number).link - m.owners_from) >> 1
    if 0 <= place < len(m.owners) and bits_of(node_at(m, number)):
        m.owners[place] = number


@outline
def allocate(m: State, number: int, bits: int, heavy: int) -> None:
    """Give a node an empty block, in place of whatever it had."""
    size = size_for(bits, heavy)
    shape = 2 * bits + heavy
    link = m.free_blocks[shape] - 1
    if link >= 0:
        m.free_blocks[shape] = m.entries[link].after
    else:
        link = m.entries_top
        m.entries_top += size
    for place in range(link, link + size):
        clear(m.entries[place])
    m.n_entries += size
    m.widest = max(m.widest, size)
    node = node_at(m, number)
    node.link = link
    node.flags = (node.flags & ~HEAVY) | heavy
    set_head(node, last_of(node), bits)
    register(m, number)


@inline
def release(m: State, link: int, bits: int, heavy: int) -> None:
    m.n_entries -= size_for(bits, heavy)
    if not len(m.owners):
        shape = 2 * bits + heavy
        m.entries[link].after = m.free_blocks[shape]
        m.free_blocks[shape] = link + 1


@inline
def _has_block(m: State, number: int) -> bool:
    if not slots.has_bit(m.occupied, number):
        return False
    node = node_at(m, number)
    return node.parent != FORWARDED and bits_of(node) > 0


@Entry
def compact(address: int, work: int) -> bool:
    """Go on sliding the blocks together. True once done.

    Their owners are found for one window of the entries at a time, which saves memory.
    """
    m = view(TRIE, address)
    while work > 0 and m.census < 2 * m.pools[slots.NODES].top:
        if _has_block(m, m.census):
            register(m, m.census)
        m.census += 2
        work -= 1
    while work > 0 and m.slid_from < m.entries_top:
        place = (m.slid_from - m.owners_from) >> 1
        if place >= len(m.owners):
            m.owners_from = m.slid_from
            m.census = 0
            break
        owner = m.owners[place]
        size = 2
        if _has_block(m, owner) and node_at(m, owner).link == m.slid_from:
            size = size_of(node_at(m, owner))
            for offset in range(size):
                m.entries[m.slid_to + offset] = m.entries[m.slid_from + offset]
            node_at(m, owner).link = m.slid_to
            m.slid_to += size
        m.slid_from += size
        work -= 4 + size // 4
    return m.slid_from >= m.entries_top
