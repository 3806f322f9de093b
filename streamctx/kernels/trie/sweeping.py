"""Drop nodes and symbols a slice at a time, while the trie goes on being used.

1. `choose` flags the nodes that are worth keeping, and their ancestors.
2. `condemn_rest` makes victims of all the others at one stroke. They count as absent from then on.
3. `lower` moves nodes down into free numbers, if a pool has many, so that its memory can go back.
4. `scrub` takes out the edges to victims, the condemned symbols, and the counts that have faded.
5. `free_victims` gives up their numbers.

Each slice takes a cursor and some work, and returns where it stopped. Counts in a kept node stay.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import UNKNOWN, Record, State
from streamctx.kernels.jit import Entry, bit_length, call_void, inline, kernel, outline, view
from streamctx.kernels.trie import blocks, growing, nodes, slots, tables
from streamctx.kernels.trie.records import (
    ERA,
    FORWARDED,
    HEAVY,
    ROOT,
    TRIE,
    bits_of,
    is_leaf,
    last_of,
    leaf_at,
    node_at,
    pack_leaf,
    set_head,
    unpack_leaf,
)

FADED = 2.0**-12  # of one observation

# Something that was counted, as a rule may keep it. See `find_survivors`.
EVENT = np.dtype([("node", "i4"), ("code", "i4")])

# Rescaling. The factor is a power of two, so it changes no result, whenever it is applied.


@inline
def _rescale_note(m: State, node: Record) -> None:
    node.flags ^= ERA
    node.total *= m.rescaling
    if m.repeating:
        node.repeats *= m.rescaling
    if m.fade:
        m.notes[0].raw = node.note
        call_void(m.fade, (m.address, m.rescaling))
        node.note = m.notes[0].raw


@inline
def _scale_entries(column: np.ndarray, start: int, stop: int, factor: float) -> None:
    for place in range(start, stop):
        column[place].count *= factor
        column[place].repeats *= factor


@outline
def _rescale(m: State, number: int) -> bool:
    """Whether the node was of the era before."""
    if is_leaf(number) or (node_at(m, number).flags & ERA) == m.era:
        return False
    node = node_at(m, number)
    bits = bits_of(node)
    _rescale_note(m, node)
    if bits:
        _scale_entries(m.entries, node.link, node.link + (1 << bits), m.rescaling)
        first_exact = node.link + blocks.exact_offset(bits)
        _scale_entries(m.entries, blocks.first_peak(node), first_exact, m.rescaling)
        if node.flags & HEAVY:
            blocks.header(m, node).exact *= m.rescaling
            for place in range(first_exact, first_exact + (1 << bits)):
                m.entries[place].exact *= m.rescaling
    return True


@Entry
def begin_era(address: int, factor: float) -> None:
    """Multiply `unit` and the root's counts, none of which may fade away. Other nodes follow."""
    m = view(TRIE, address)
    m.era ^= ERA
    m.rescaling = factor
    m.unit *= factor
    _rescale_note(m, node_at(m, ROOT))
    m.root_total = 0.0
    repeats = 0.0
    for code in range(m.n_codes):
        symbol = m.symbols[code]
        entry = m.roots[code]
        lasts = symbol.count * factor >= FADED * m.unit
        symbol.count = symbol.count * factor if lasts else FADED * m.unit * (symbol.count > 0)
        entry.count = symbol.count
        entry.repeats *= factor * lasts
        m.root_total += symbol.count
        repeats += entry.repeats
    if m.repeating:
        node_at(m, ROOT).repeats = repeats
    for position in range(len(m.root_peaks)):
        peak = m.root_peaks[position]
        peak.count = max(peak.count * factor, 2 * FADED * m.unit * (peak.count > 0))
        peak.repeats *= factor


@Entry
def rescale_path(address: int) -> int:
    m = view(TRIE, address)
    n_rescaled = 0
    for i in range(m.n_levels):
        n_rescaled += _rescale(m, m.path[i])
    return n_rescaled


@Entry
def rescale_all(address: int) -> None:
    m = view(TRIE, address)
    for number in range(0, 2 * m.pools[slots.NODES].top, 2):
        if slots.is_live(m, number):
            _rescale(m, number)


# Choosing


@inline
def _worth(m: State, number: int, horizon: float, youth: int) -> float:
    """How often a node is expected back: its count over its age. -1 if it has faded."""
    age = (m.n_seen - nodes.stamp(m, number)) & 0xFFFFFFFF
    count = nodes.total(m, number) / m.unit
    if count < FADED and age >= youth:
        return -1.0
    jitter = 1 + ((number * 0x9E3779B1) & 0xFFFF) * 2.0**-26  # so that no two tie
    return (count if count else 1.0) * jitter / (age + horizon)


@kernel
def appraise(
    address: int,
    numbers: np.ndarray,
    horizon: float,
    youth: int,
    worths: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """The worth and the bytes of what has those numbers. Both arrays start as zeros."""
    m = view(TRIE, address)
    for i, number in enumerate(numbers):
        if slots.has_bit(m.occupied, number):
            sizes[i] = slots.LEAF_BYTES if is_leaf(number) else slots.NODE_BYTES
            worths[i] = -1.0
        if slots.is_live(m, number):
            worths[i] = _worth(m, number, horizon, youth)
            if not is_leaf(number):
                sizes[i] += blocks.size_of(node_at(m, number)) * slots.ENTRY_BYTES


@inline
def keep(m: State, number: int) -> None:
    while not slots.has_bit(m.flagged, number):
        slots.set_bit(m.flagged, number)
        number = slots.parent_and_link(m, number)[0]


@Entry
def notice_choosing(address: int, number: int) -> None:
    m = view(TRIE, address)
    _rescale(m, number)
    keep(m, number)
    keep(m, slots.parent_and_link(m, number)[0])


@Entry
def choose(address: int, cursor: int, work: int, least: float, horizon: float, youth: int) -> int:
    """Keep the nodes that are worth more than `least`."""
    m = view(TRIE, address)
    stop = min(cursor + work, slots.n_numbers(m))
    keep(m, m.start)
    for number in range(cursor, stop):
        if slots.is_live(m, number):
            _rescale(m, number)
            if _worth(m, number, horizon, youth) > least or least < -1:
                keep(m, number)
    return stop


@Entry
def condemn_rest(address: int) -> None:
    m = view(TRIE, address)
    keep(m, m.start)
    for word in range(len(m.occupied)):
        m.flagged[word] = m.occupied[word] & ~m.flagged[word]
    m.has_victims = 1


@kernel
def find_survivors(address: int, numbers: np.ndarray) -> None:
    """Replace each number with the one that the node, or else its nearest ancestor, has now."""
    m = view(TRIE, address)
    for i in range(len(numbers)):
        while True:
            parent, link = slots.parent_and_link(m, numbers[i])
            if parent != FORWARDED and not slots.is_victim(m, numbers[i]):
                break
            numbers[i] = link if parent == FORWARDED else parent


# Lowering


@inline
def _move(m: State, number: int, target: int) -> None:
    slots.occupy(m, target)
    slots.set_bit(m.flagged, number)
    if is_leaf(number):
        m.leaves[target >> 1] = leaf_at(m, number)
        leaf_at(m, number).parent = FORWARDED
        leaf_at(m, number).link = target
    else:
        m.nodes[target >> 1] = node_at(m, number)
        blocks.register(m, target)
        node_at(m, number).parent = FORWARDED
        node_at(m, number).link = target


@Entry
def lower(address: int, cursor: int, work: int, kinds: int) -> int:
    """The cursor goes down to 0. `kinds` has a bit for each pool that is to shrink."""
    m = view(TRIE, address)
    stop = max(cursor - work // 2, 0)
    for number in range(cursor - 1, stop - 1, -1):
        kind = is_leaf(number)
        if (kinds >> kind) & 1 and number != m.start:
            target = slots.lowest_free(m, kind)
            if target > number:
                kinds &= ~(1 << kind)
            elif slots.is_live(m, number):
                _move(m, number, target)
    return stop if kinds else 0


# Scrubbing


@inline
def _scrubbed(m: State, code: int, count: float, edge: int) -> tuple[int, float, int]:
    """What is left of a successor."""
    if count < FADED * m.unit:
        count = 0.0
    if slots.is_victim(m, edge) or not count:
        edge = slots.resolve(m, edge)
    if m.symbols[code].condemned or not (count or edge):
        return UNKNOWN, 0.0, ROOT
    return code, count, edge


@inline
def _scrub_leaf(m: State, number: int) -> None:
    leaf = leaf_at(m, number)
    code, mark, depth, _ = unpack_leaf(leaf)
    code, count, leaf.link = _scrubbed(m, code, nodes.total(m, number), leaf.link)
    leaf.packed = pack_leaf(code, mark, depth, count > 0)
    leaf.parent = nodes.parent(m, number)


@inline
def _scrub_inline(m: State, node: Record) -> None:
    code, node.total, node.link = _scrubbed(m, last_of(node), node.total + 0.0, node.link)
    set_head(node, code, 0)
    node.few = node.total > 0
    if m.repeating and not node.total:
        node.repeats = 0.0


@inline
def _scrub_block(m: State, number: int) -> None:
    node = node_at(m, number)
    has_changed = False
    for place in range(node.link, node.link + (1 << bits_of(node))):
        entry = m.entries[place]
        old_count = tables.count_at(m, node, place)
        code, count, entry.after = _scrubbed(m, entry.symbol, old_count, entry.after)
        if code != entry.symbol or count != old_count:
            entry.symbol = code
            entry.repeats = 0.0
            tables.set_count(m, node, place, 0.0)
            has_changed = True
    if has_changed:
        tables.tidy(m, number)


@inline
def _scrub(m: State, number: int) -> None:
    if is_leaf(number):
        _scrub_leaf(m, number)
    else:
        node = node_at(m, number)
        node.parent = nodes.parent(m, number)
        if bits_of(node):
            _scrub_block(m, number)
        else:
            _scrub_inline(m, node)


@Entry
def notice_scrubbing(address: int, number: int) -> None:
    _scrub(view(TRIE, address), number)


@Entry
def scrub(address: int, cursor: int, stop: int) -> int:
    """The root is left to `scrub_root`. A number takes 1 from `m.work_left`, as does an entry.

    It stops short once that has run out, or if `m.entries` has no room for a block.
    """
    m = view(TRIE, address)
    for number in range(max(cursor, ROOT + 1), stop):
        if m.work_left <= 0 or m.entries_top + m.widest > len(m.entries):
            return number
        m.work_left -= 1
        if number + 32 < stop and slots.has_bit(m.occupied, number + 32):
            nodes.fetch_entry(m, number + 32, UNKNOWN)
        if not slots.has_bit(m.occupied, number):
            continue
        parent, link = slots.parent_and_link(m, number)
        if parent == FORWARDED:
            if is_leaf(number):
                leaf_at(m, number).link = slots.resolve(m, link)
            continue
        size = 0 if is_leaf(number) else blocks.size_of(node_at(m, number))
        m.work_left -= size
        if not slots.is_victim(m, number):
            _scrub(m, number)
        elif size:
            node = node_at(m, number)
            blocks.release(m, link, bits_of(node), node.flags & HEAVY)
            growing.blank(m, node, parent, node.depth)
    return stop


@Entry
def scrub_root(address: int, cursor: int, stop: int) -> None:
    """A range of its edges. Its symbols go only with `retire`."""
    m = view(TRIE, address)
    for code in range(cursor, stop):
        entry = m.roots[code]
        if slots.is_victim(m, entry.after):
            entry.after = slots.resolve(m, entry.after)


@inline
def _count_bits(word: int) -> int:
    n_bits = 0
    while word:
        word &= word - 1
        n_bits += 1
    return n_bits


@Entry
def free_victims(address: int) -> int:
    """Returns how many there were."""
    m = view(TRIE, address)
    n_freed = 0
    for kind in range(2):
        pool = m.pools[kind]
        pool.cursor = 0
        pool.top = 0
        for word in range(len(m.occupied)):
            ours = (m.occupied[word] >> kind) & slots.EVEN_BITS
            victims = ours & (m.flagged[word] >> kind)
            pool.count -= _count_bits(victims)
            n_freed += _count_bits(victims)
            if ours != victims:
                pool.top = 32 * word + (bit_length(ours ^ victims) + 1) // 2
    for word in range(len(m.occupied)):
        m.occupied[word] &= ~m.flagged[word]
        m.flagged[word] = 0
    m.has_victims = 0
    return n_freed


@kernel
def retire(address: int, codes: np.ndarray) -> None:
    """Take codes that no other node has out of the root."""
    m = view(TRIE, address)
    root = node_at(m, ROOT)
    for code in codes:
        symbol = m.symbols[code]
        m.root_total -= symbol.count
        m.root_distinct -= symbol.count > 0
        if m.repeating:
            root.repeats = max(root.repeats - m.roots[code].repeats, 0.0)
        symbol.count = 0.0
        blocks.clear(m.roots[code])
