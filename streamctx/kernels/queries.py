"""Questions about the next symbol, answered from the weights that a model's rule gives a path."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import drawing, levels, ranking, streams
from streamctx.kernels.codes import END_CODE, FIRST_CODE, GAP, TINY, UNKNOWN, State
from streamctx.kernels.core import CORE, FRESH, SPARE
from streamctx.kernels.jit import (
    Entry,
    call_float,
    call_int,
    call_void,
    inline,
    kernel,
    outline,
    view,
)
from streamctx.kernels.refinement.classes import END_OF_CLASSES, TO_LEAF
from streamctx.kernels.trie import nodes
from streamctx.kernels.trie.blocks import WIDE_BITS

SCAN_LIMIT = 1 << WIDE_BITS  # up to this many codes, scoring all of them is the fastest
LEFT_OUT = -1  # in place of the rank of a gap, or of an excluded code


@outline
def _add_levels(m: State) -> None:
    chances = m.chances
    for code in range(m.n_codes):
        chances[code] = m.spread
    for i in range(m.n_levels):
        table = nodes.table(m, m.path[i])
        weight = m.weights[i]
        by_count = weight.count
        by_repeat = weight.repeat
        by_seen = weight.seen
        if not table[2]:
            chances[m.lasts[i]] += levels.mass(m, i)
        elif by_count or by_seen:
            is_direct = table[2] >= m.n_codes  # no two codes collide, so each is at its own offset
            for offset in range(min(table[2], m.n_codes)):
                code, count, repeats = nodes.read(table, offset)
                share = by_count * count + by_repeat * repeats + by_seen * (count > 0)
                chances[offset if is_direct else code] += share
            chances[m.lasts[i]] += weight.last


@inline
def _mix_in(m: State, slot: int) -> None:
    """Scale down what the rule has given, to make way for the bonuses."""
    kept = call_float(m.mix_in, (m.address, slot))
    m.bonus_mass = 1 - kept
    m.spread *= kept
    m.novel *= kept
    for i in range(m.n_levels):
        weight = m.weights[i]
        weight.count *= kept
        weight.repeat *= kept
        weight.seen *= kept
        weight.last *= kept


@outline
def _weigh(m: State, slot: int) -> None:
    slot = slot if m.streams[slot].used else FRESH
    streams.stand(m, slot)
    levels.fill(m, slot, UNKNOWN)
    call_void(m.weigh, (m.address, slot))
    for i in range(m.n_favoured):
        m.bonuses[m.favoured[i]] = 0.0
    m.n_favoured = 0
    m.bonus_mass = 0.0
    if m.mix_in:
        _mix_in(m, slot)


@inline
def _is_dense(m: State) -> bool:
    """Whether questions are answered by scoring every code."""
    return m.n_codes <= SCAN_LIMIT


@inline
def _known_mass(m: State) -> float:
    mass = m.spread * m.n_known + m.bonus_mass
    for i in range(m.n_levels):
        mass += levels.mass(m, i)
    return max(mass, TINY)


@outline
def _score_all(m: State) -> float:
    """Put each known code's probability in `m.chances`. Returns their sum."""
    _add_levels(m)
    for code in range(FIRST_CODE, min(m.n_codes, END_OF_CLASSES) if m.refine else 0):
        m.chances[code] = call_float(m.refine, (m.address, code + TO_LEAF))
    for i in range(m.n_favoured):
        m.chances[m.favoured[i]] += m.bonuses[m.favoured[i]]
    total = 0.0
    for code in range(END_CODE, m.n_codes):
        m.chances[code] = max(TINY, m.chances[code]) * m.symbols[code].known
        total += m.chances[code]
    return total


@Entry
def weigh(address: int, slot: int) -> float:
    """Fill in the levels and their weights. Returns the probability of a new symbol."""
    m = view(CORE, address)
    _weigh(m, slot)
    m.known_mass = _score_all(m) if _is_dense(m) else _known_mass(m)
    return min(max(m.novel, TINY), 1.0) if m.is_open else 0.0


@Entry
def level_mass(address: int, i: int) -> float:
    """After `weigh`."""
    return levels.mass(view(CORE, address), i)


@Entry
def chance_of(address: int, code: int) -> float:
    """After `weigh`: a code's probability among the known ones, or 0 if it is not one."""
    m = view(CORE, address)
    if not m.symbols[code].known:
        return 0.0
    chance = m.chances[code] if _is_dense(m) else ranking.chance(m, code)
    return min(max(TINY, chance) / m.known_mass, 1.0)


@outline
def _list_chances(m: State, slot: int) -> int:
    _weigh(m, slot)
    scale = 1 / _score_all(m)
    n_known = 0
    for code in range(END_CODE, m.n_codes):
        if m.chances[code]:
            m.chances[n_known] = min(m.chances[code] * scale, 1.0)
            n_known += 1
    return n_known


@Entry
def distribution(address: int, slot: int) -> int:
    """The known codes' probabilities, in order, at the front of `m.chances`; and how many."""
    return _list_chances(view(CORE, address), slot)


@Entry
def top(address: int, slot: int, k: int, n_excluded: int) -> int:
    """The k likeliest codes in `m.choices`, and their probabilities in `m.chances`; how many.

    The first `n_excluded` codes of `m.excluded` are passed over.
    """
    m = view(CORE, address)
    m.n_excluded = n_excluded
    k = min(k, m.n_known)
    if k:
        _weigh(m, slot)
        if _is_dense(m):
            mass = _score_all(m)
            k = ranking.scan(m, k)
        else:
            mass = _known_mass(m)
            k = ranking.search(m, k)
        for place in range(k):
            m.chances[place] = min(max(TINY, m.chances[place]) / mass, 1.0)
    return k


@Entry
def rank(address: int, slot: int, code: int) -> int:
    """A code's place among the likeliest, from 0; `m.n_wanted` for any later."""
    m = view(CORE, address)
    for place in range(call_int(m.top, (address, slot, m.n_wanted, m.n_excluded))):
        if m.choices[place] == code:
            return place
    return LEFT_OUT if code == GAP or ranking.is_excluded(m, code) else m.n_wanted


@Entry
def list_top(address: int, slot: int, code: int) -> int:
    """Add a row of the likeliest codes to `m.listed_codes`, filled up with UNKNOWN."""
    m = view(CORE, address)
    n_best = call_int(m.top, (address, slot, m.n_wanted, m.n_excluded))
    first = m.n_listed * m.n_wanted
    for place in range(m.n_wanted):
        m.listed_codes[first + place] = m.choices[place] if place < n_best else UNKNOWN
        m.listed_chances[first + place] = m.chances[place] if place < n_best else 0.0
    m.n_listed += 1
    return n_best


@kernel
def sample(address: int, slot: int, uniforms: np.ndarray, codes: np.ndarray) -> int:
    """Generate from a copy of a stream, left in SPARE. Returns how many: fewer after an END."""
    m = view(CORE, address)
    streams.copy(m, slot, SPARE)
    for i in range(len(uniforms)):
        _weigh(m, SPARE)
        codes[i] = drawing.draw(m, uniforms[i], _known_mass(m))
        if codes[i] == END_CODE:
            return i + 1
        streams.move(m, SPARE, codes[i])
    return len(uniforms)


@kernel
def branch(address: int, sources: np.ndarray, codes: np.ndarray, first: int) -> None:
    """Put each source stream, moved on by its code, in the guests' slots from `first` on."""
    m = view(CORE, address)
    for i in range(len(codes)):
        streams.copy(m, sources[i], first + i)
        streams.move(m, first + i, codes[i])


@Entry
def commonest(address: int, node: int, k: int) -> int:
    """A node's k commonest codes in `m.choices`, and their counts in `m.chances`; how many."""
    m = view(CORE, address)
    n_best = 0
    k = min(k, m.n_codes)
    for offset in range(nodes.width(m, node)):
        code, count = nodes.successor(m, node, offset)
        if count and (n_best < k or count > m.chances[k - 1]):
            n_best = min(n_best + 1, k)
            ranking.insert(m, n_best, code, count)
    return n_best
