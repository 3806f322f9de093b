"""Questions about the next symbol, answered from the weights that a model's rule gives a path."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import streams, tables, trie
from streamctx.kernels.compiling import Entry, inline, kernel, outline
from streamctx.kernels.layout import CORE, END_CODE, FRESH, GAP, SPARE, TINY, UNKNOWN, Record, State
from streamctx.kernels.machine import call_int, call_void
from streamctx.kernels.stepping import is_known, level_mass, level_share
from streamctx.kernels.store import view

SCAN_LIMIT = 1 << tables.WIDE_BITS  # up to this many codes, scoring all of them is the fastest


@outline
def _weigh(m: State, address: int, slot: int) -> None:
    slot = slot if m.streams[slot].used else FRESH
    trie.locate(m, streams.predicting_node(m, address, slot))
    call_void(m.weigh, (address, slot))
    if m.refine:  # then the weights alone do not say enough, and everything is read from `chances`
        _add_levels(m)
        call_void(m.refine, (address, slot))


@inline
def _is_dense(m: State) -> bool:
    """Whether questions are answered by scoring every code."""
    return m.n_codes <= SCAN_LIMIT or m.refine != 0


@Entry
def weigh(address: int, slot: int) -> float:
    """Fill in the path and its weights. Returns the probability of a new symbol."""
    m = view(CORE, address)
    _weigh(m, address, slot)
    m.known_mass = _score_all(m) if _is_dense(m) else _known_mass(m)
    return min(max(m.novel, TINY), 1.0) if m.is_open else 0.0


@inline
def _known_mass(m: State) -> float:
    mass = m.spread * m.n_known
    for i in range(m.n_levels):
        mass += level_mass(m, i)
    return max(mass, TINY)


@Entry
def masses(address: int) -> None:
    """After `weigh`: each level's probability, in place of its weight for counts."""
    m = view(CORE, address)
    for i in range(m.n_levels):
        m.weights[i].count = level_mass(m, i)


@outline
def _add_levels(m: State) -> None:
    chances = m.chances
    for code in range(m.n_codes):
        chances[code] = m.spread
    for i in range(m.n_levels):
        node, weight = m.nodes[m.levels[i].node], m.weights[i]
        by_count, by_repeat, by_seen = weight.count, weight.repeat, weight.seen
        if not node.bits:
            chances[node.last] += level_mass(m, i)
        elif by_count or by_seen:
            for index in range(node.link, node.link + tables.width(node)):
                entry = m.entries[index]
                share = by_count * entry.count + by_repeat * entry.repeats
                chances[entry.symbol] += share + by_seen * (entry.count > 0)
            chances[node.last] += weight.last


@outline
def _score_all(m: State) -> float:
    """Put each known code's probability in `m.chances`. Returns their sum."""
    if not m.refine:
        _add_levels(m)
    chances, total = m.chances, 0.0
    for code in range(END_CODE, m.n_codes):
        chances[code] = max(TINY, chances[code]) * is_known(m, code)
        total += chances[code]
    return total


@outline
def list_chances(m: State, address: int, slot: int) -> int:
    """The known codes' probabilities, in order, at the front of `m.chances`; and how many."""
    _weigh(m, address, slot)
    chances, total, n_known = m.chances, _score_all(m), 0
    for code in range(END_CODE, m.n_codes):
        if chances[code]:
            chances[n_known] = chances[code] / total
            n_known += 1
    return n_known


@Entry
def distribution(address: int, slot: int) -> int:
    return list_chances(view(CORE, address), address, slot)


@inline
def _chance(m: State, code: int) -> float:
    chance = m.spread
    for i in range(m.n_levels):
        count, repeats, _ = tables.find(m, m.nodes[m.levels[i].node], code)
        chance += level_share(m, i, code, count, repeats)
    return chance


@inline
def _insert(m: State, k: int, code: int, chance: float) -> None:
    """Put a code among the best k, which `m.choices` and `m.chances` hold in order."""
    place = k - 1
    while place and m.chances[place - 1] < chance:
        m.chances[place], m.choices[place] = m.chances[place - 1], m.choices[place - 1]
        place -= 1
    m.chances[place], m.choices[place] = chance, code


@outline
def _offer(m: State, k: int, code: int) -> None:
    for place in range(k):
        if m.choices[place] == code:
            return
    chance = _chance(m, code)
    if is_known(m, code) and chance > m.chances[k - 1]:
        _insert(m, k, code, chance)


@inline
def _share(m: State, i: int, entry: Record) -> float:
    """What level i gives an entry, "last" aside. For a peak, the most under it."""
    return level_share(m, i, GAP, entry.count, entry.repeats)


@outline
def _search_wide(m: State, k: int, i: int, reserved: float, part: float) -> float:
    """Offer each code that gets more from level i than a part of (k-th best - reserved).

    Returns the most that the level can give to a code that was not offered.
    """
    node = m.nodes[m.levels[i].node]
    peaks, groups = node.link + tables.width(node), tables.width(node) >> tables.GROUP_BITS
    position, most = 1, 0.0
    while position:  # through the tree of peaks, depth first
        allowed = part * (m.chances[k - 1] - reserved) * (1 + 1e-12)  # ties need not be offered
        share = _share(m, i, m.entries[peaks + position])
        if share <= allowed:
            most = max(most, share)
        elif position < groups:
            position *= 2
            continue
        else:
            first = node.link + (position - groups << tables.GROUP_BITS)
            for index in range(first, first + (1 << tables.GROUP_BITS)):
                share = _share(m, i, m.entries[index])
                if share > allowed:
                    _offer(m, k, m.entries[index].symbol)
                else:
                    most = max(most, share)
        while position & 1:
            position >>= 1
        position += position > 0
    return most


@outline
def _search(m: State, k: int) -> None:
    """Find the best k without scoring every code.

    Narrow levels offer all their codes. The wide ones divide the k-th best probability among them,
    so a code that none of them offers cannot pass it.
    """
    for place in range(k):
        m.chances[place], m.choices[place] = -1.0, UNKNOWN
    shallowest = m.n_levels
    for i in range(m.n_levels - 1, -1, -1):
        node = m.nodes[m.levels[i].node]
        if level_mass(m, i):
            _offer(m, k, node.last)
            if node.bits >= tables.WIDE_BITS:
                shallowest = i
            elif node.bits:
                for index in range(node.link, node.link + tables.width(node)):
                    if m.entries[index].count:
                        _offer(m, k, m.entries[index].symbol)
    for code in range(END_CODE, min(END_CODE + 2 * k, m.n_codes)):  # early codes tend to be common
        _offer(m, k, code)
    for code in range(END_CODE + 2 * k, m.n_codes):
        if m.chances[k - 1] >= 0:
            break
        _offer(m, k, code)
    reserved = m.spread
    for i in range(m.n_levels - 1, shallowest - 1, -1):
        if m.nodes[m.levels[i].node].bits >= tables.WIDE_BITS:
            reserved += _search_wide(m, k, i, reserved, 1.0 if i == shallowest else 0.6)


@outline
def _scan(m: State, k: int) -> None:
    n_best = 0
    for code in range(END_CODE, m.n_codes):  # the best so far never reach the code being read
        chance = m.chances[code]
        if chance and (n_best < k or chance > m.chances[k - 1]):
            n_best = min(n_best + 1, k)
            _insert(m, n_best, code, chance)


@Entry
def top(address: int, slot: int, k: int) -> int:
    """The k likeliest codes in `m.choices`, and their probabilities in `m.chances`; how many."""
    m = view(CORE, address)
    k = min(k, m.n_known)
    if k:
        _weigh(m, address, slot)
        if _is_dense(m):
            mass = _score_all(m)
            _scan(m, k)
        else:
            mass = _known_mass(m)
            _search(m, k)
        for place in range(k):
            m.chances[place] = min(max(TINY, m.chances[place]) / mass, 1.0)
    return k


@Entry
def chance_of(address: int, code: int) -> float:
    """After `weigh`: a code's probability among the known ones, or 0 if it is not one."""
    m = view(CORE, address)
    if not is_known(m, code):
        return 0.0
    return min(max(TINY, m.chances[code] if _is_dense(m) else _chance(m, code)) / m.known_mass, 1.0)


RANKS = 3


@Entry
def rank(address: int, slot: int, code: int) -> int:
    """A code's place among the likeliest, from 0; RANKS if it is not among the first RANKS."""
    m = view(CORE, address)
    n_best = call_int(m.top, (address, slot, RANKS))
    for place in range(n_best):
        if m.choices[place] == code:
            return place
    return RANKS


@outline
def _draw(m: State, uniform: float) -> int:
    """A known code, given a random number in [0, 1)."""
    left = uniform * _known_mass(m)
    for code in range(END_CODE, m.n_codes if m.refine else 0):
        left -= m.chances[code] * is_known(m, code)
        if left < 0:
            return code
    for i in range(m.n_levels - 1, -1, -1):
        mass = level_mass(m, i)
        if left < mass:
            node = m.nodes[m.levels[i].node]
            if node.bits:
                for index in range(node.link, node.link + tables.width(node)):
                    entry = m.entries[index]
                    if entry.count:
                        left -= level_share(m, i, entry.symbol, entry.count, entry.repeats)
                        if left < 0:
                            return entry.symbol
            return node.last
        left -= mass
    place = min(int(left / m.spread), m.n_known - 1) if m.spread > 0 else 0
    first = END_CODE + (not is_known(m, END_CODE))
    if first + m.n_known == m.n_codes:
        return first + max(place, 0)
    for code in range(first, m.n_codes):
        place -= is_known(m, code)
        if place < 0:
            return code
    return first


@kernel
def sample(address: int, slot: int, uniforms: np.ndarray, codes: np.ndarray) -> int:
    """Generate from a copy of a stream, left in SPARE. Returns how many: fewer after an END."""
    m = view(CORE, address)
    streams.copy(m, slot, SPARE)
    for i in range(len(uniforms)):
        _weigh(m, address, SPARE)
        codes[i] = _draw(m, uniforms[i])
        if codes[i] == END_CODE:
            return i + 1
        streams.move(m, SPARE, codes[i])
    return len(uniforms)


@kernel
def branch(address: int, sources: np.ndarray, codes: np.ndarray, first: int) -> None:
    """Put each source stream, moved on by its code, in the slots from `first` on."""
    m = view(CORE, address)
    for i in range(len(codes)):
        streams.copy(m, sources[i], first + i)
        streams.move(m, first + i, codes[i])


@Entry
def commonest(address: int, index: int, k: int) -> int:
    """A node's k commonest codes in `m.choices`, and their counts in `m.chances`; how many."""
    m = view(CORE, address)
    node, n_best = m.nodes[index], 0
    k = min(k, m.n_codes)
    for place in range(tables.width(node)):
        code, count, _ = tables.successor(m, node, place)
        if count and (n_best < k or count > m.chances[k - 1]):
            n_best = min(n_best + 1, k)
            _insert(m, n_best, code, count)
    return n_best
