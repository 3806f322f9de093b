"""Draw a known code at random, by the weights that a rule has given the levels."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import levels, ranking
from streamctx.kernels.codes import END_CODE, FIRST_CODE, UNKNOWN, State
from streamctx.kernels.jit import call_float, inline, outline
from streamctx.kernels.refinement.classes import CLASSES, END_OF_CLASSES, TO_LEAF
from streamctx.kernels.trie import nodes
from streamctx.kernels.trie.blocks import GROUP_BITS

HEAD = 256  # places of a table, which hold the early codes. Those tend to be the common ones.
DART_COST = 8  # places that could be scanned in the time of one random try


@inline
def _scrambled(seed: int) -> tuple[int, float]:
    """Another seed, and a random number in [0, 1)."""
    seed = int((np.int64(seed ^ (seed >> 31)) + 1) * np.int64(0x2545F4914F6CDD1D))
    return seed, ((seed >> 32) & 0xFFFFFFFF) / (1 << 32)


@inline
def _scan(m: State, i: int, start: int, stop: int, left: float) -> tuple[int, float]:
    """The code at which so much probability is used up, or UNKNOWN and what is left of it."""
    table = nodes.table(m, m.path[i])
    for offset in range(start, stop):
        left -= ranking.share_at(m, i, table, offset)
        if left < 0:
            return nodes.read(table, offset)[0], left
    return UNKNOWN, left


@inline
def _largest_share(m: State, i: int, start: int) -> float:
    """In a wide table, from a power of 2 on.

    Peaks only guide the search. One may stay high after an eviction, and a reload would lower it.
    """
    table = nodes.table(m, m.path[i])
    peaks = nodes.peaks(m, m.path[i])
    most = 0.0
    position = peaks[2] // (start >> GROUP_BITS) + 1
    while position:
        is_higher = ranking.share_at(m, i, peaks, position) > most
        if is_higher and position < peaks[2]:
            position *= 2
            continue
        first = (position - peaks[2]) << GROUP_BITS
        for offset in range(first, first + (int(is_higher) << GROUP_BITS)):
            most = max(most, ranking.share_at(m, i, table, offset))
        position = ranking.passed(position)
    return most


@inline
def _throw_darts(m: State, i: int, start: int, seed: int) -> int:
    """Rejection sampling of the places from `start` on. UNKNOWN if a scan seems quicker."""
    table = nodes.table(m, m.path[i])
    most = _largest_share(m, i, start)
    for _ in range(start // DART_COST):
        seed, across = _scrambled(seed)
        seed, height = _scrambled(seed)
        offset = start + int(across * (table[2] - start))
        if height * most < ranking.share_at(m, i, table, offset):
            return nodes.read(table, offset)[0]
    return UNKNOWN


@inline
def _from_level(m: State, i: int, left: float, seed: int) -> int:
    """Scans and darts take turns, for twice as long each time. Darts suit the flat tail."""
    width = nodes.table(m, m.path[i])[2]
    left -= m.weights[i].last
    start = 0
    while left >= 0 and start < width:
        stop = max(2 * start, HEAD)
        code, left = _scan(m, i, start, min(stop, width), left)
        if code == UNKNOWN and stop < width:
            code = _throw_darts(m, i, stop, seed + stop)
        if code != UNKNOWN:
            return code
        start = stop
    return m.lasts[i]


@inline
def _from_spread(m: State, left: float) -> int:
    place = min(int(left / m.spread), m.n_known - 1) if m.spread > 0 else 0
    first = END_CODE + 1 - m.symbols[END_CODE].known
    if first + m.n_known == m.n_codes:
        return first + max(place, 0)
    for code in range(first, m.n_codes):
        place -= m.symbols[code].known
        if place < 0:
            return code
    return first


@inline
def _from_weights(m: State, left: float, seed: int) -> int:
    for i in range(m.n_levels - 1, -1, -1):
        mass = levels.mass(m, i)
        if left < mass:
            return _from_level(m, i, left, seed)
        left -= mass
    return _from_spread(m, left)


@inline
def _from_classes(m: State, uniform: float) -> int:
    left = uniform * call_float(m.refine, (m.address, 1))
    node = 1
    while node < CLASSES:
        node *= 2
        mass = call_float(m.refine, (m.address, node))
        if left >= mass and call_float(m.refine, (m.address, node + 1)) > 0:
            left -= mass
            node += 1
    return node - TO_LEAF


@outline
def draw(m: State, uniform: float, known_mass: float) -> int:
    """Given a random number in [0, 1)."""
    left = uniform * known_mass
    for i in range(m.n_favoured):
        left -= m.bonuses[m.favoured[i]]
        if left < 0:
            return m.favoured[i]
    seed, again = _scrambled(int(uniform * (1 << 53)))
    code = _from_weights(m, left, seed)
    if m.refine and FIRST_CODE <= code < END_OF_CLASSES:  # it keeps the classes' total as it was
        return _from_classes(m, again)
    return code
