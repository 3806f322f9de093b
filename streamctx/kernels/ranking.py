"""The likeliest codes, in `m.choices` with their probabilities in `m.chances`."""

from __future__ import annotations

from streamctx.kernels import levels
from streamctx.kernels.codes import END_CODE, FIRST_CODE, GAP, UNKNOWN, State
from streamctx.kernels.jit import call_float, inline, outline
from streamctx.kernels.refinement.classes import CLASSES, END_OF_CLASSES, TO_LEAF
from streamctx.kernels.trie import nodes
from streamctx.kernels.trie.blocks import GROUP_BITS

TIE = 1 + 1e-13  # a code need not be offered if it could pass the k-th best by rounding alone


@outline
def chance(m: State, code: int) -> float:
    """From the weights."""
    total = m.bonuses[code] if m.n_favoured else 0.0
    if m.refine and FIRST_CODE <= code < END_OF_CLASSES:
        return total + call_float(m.refine, (m.address, code + TO_LEAF))
    total += m.spread
    for i in range(m.n_levels):
        table = nodes.table(m, m.path[i])
        if table[2]:
            offset = nodes.offset_of(m, m.path[i], code)
            if offset >= 0:
                _, count, repeats = nodes.read(table, offset)
                total += levels.share(m, i, code, count, repeats)
        elif m.lasts[i] == code:
            total += levels.mass(m, i)
    return total


@inline
def insert(m: State, k: int, code: int, probability: float) -> None:
    """Put a code among the best k, in place of the last."""
    place = k - 1
    while place and m.chances[place - 1] < probability:
        m.chances[place] = m.chances[place - 1]
        m.choices[place] = m.choices[place - 1]
        place -= 1
    m.chances[place] = probability
    m.choices[place] = code


@inline
def is_excluded(m: State, code: int) -> bool:
    low = 0
    high = m.n_excluded
    while low < high:
        middle = (low + high) >> 1
        if m.excluded[middle] == code:
            return True
        if m.excluded[middle] < code:
            low = middle + 1
        else:
            high = middle
    return False


@outline
def _offer(m: State, k: int, code: int) -> None:
    for place in range(k):
        if m.choices[place] == code:
            return
    probability = chance(m, code)
    if probability > m.chances[k - 1] and m.symbols[code].known and not is_excluded(m, code):
        insert(m, k, code, probability)


@inline
def share_at(m: State, i: int, table: nodes.Table, offset: int) -> float:
    """What level i gives a successor, "last" aside. For a peak, the most under it."""
    _, count, repeats = nodes.read(table, offset)
    return levels.share(m, i, GAP, count, repeats)


@inline
def passed(position: int) -> int:
    """The next position of a heap, depth first, that is not under this one; or 0."""
    while position & 1:
        position >>= 1
    return position + (position > 0)


@outline
def _search_wide(m: State, k: int, i: int, reserved: float, part: float) -> float:
    """Offer each code that gets more from level i than a part of (k-th best - reserved).

    Returns the most that the level can give to a code that was not offered.
    """
    table = nodes.table(m, m.path[i])
    peaks = nodes.peaks(m, m.path[i])
    n_groups = peaks[2]
    position = 1
    most = 0.0
    while position:  # through the tree of peaks, depth first
        allowed = part * (m.chances[k - 1] * TIE - reserved)
        share = share_at(m, i, peaks, position)
        if share <= allowed:
            most = max(most, share)
        elif position < n_groups:
            position *= 2
            continue
        else:
            first = (position - n_groups) << GROUP_BITS
            for offset in range(first, first + (1 << GROUP_BITS)):
                share = share_at(m, i, table, offset)
                if share > allowed:
                    _offer(m, k, nodes.read(table, offset)[0])
                else:
                    most = max(most, share)
        position = passed(position)
    return most


@inline
def _search_classes(m: State, k: int) -> float:
    """The same for the codes that are refined, which get nothing from the levels."""
    node = 1
    most = 0.0
    while node:
        mass = call_float(m.refine, (m.address, node))
        if mass <= max(m.chances[k - 1], 0.0) * (0.6 if m.n_favoured else 1.0):
            most = max(most, mass)
        elif node < CLASSES:
            node *= 2
            continue
        else:
            _offer(m, k, node - TO_LEAF)
        node = passed(node)
    return most


@inline
def _is_wide(m: State, i: int) -> bool:
    return nodes.peaks(m, m.path[i])[2] > 0


@inline
def _start_with_favoured(m: State, k: int) -> None:
    """Those with the largest bonuses, which set a high bar for the rest."""
    for i in range(m.n_favoured):
        code = m.favoured[i]
        if m.bonuses[code] > m.chances[k - 1] and not is_excluded(m, code):
            insert(m, k, code, m.bonuses[code])
    for place in range(min(k, m.n_favoured)):
        if m.choices[place] != UNKNOWN:
            insert(m, place + 1, m.choices[place], chance(m, m.choices[place]))


@inline
def _search_narrow(m: State, k: int, i: int, allowed: float) -> float:
    """Offer each code that gets more than is allowed from level i. Returns the most of the rest."""
    table = nodes.table(m, m.path[i])
    most = 0.0
    for offset in range(table[2]):
        code, count, _ = nodes.read(table, offset)
        share = share_at(m, i, table, offset)
        if share <= allowed:
            most = max(most, share)
        elif count:
            _offer(m, k, code)
    return most


@outline
def search(m: State, k: int) -> int:
    """Find the best k from the weights, without scoring every code. Returns how many there are.

    The levels divide the k-th best probability among them, and each offers the codes that get more
    from it than its part. So a code that none of them offers cannot pass the k-th best, unless its
    bonus makes up the difference.
    """
    for place in range(k):
        m.chances[place] = -1.0
        m.choices[place] = UNKNOWN
    _start_with_favoured(m, k)
    for i in range(m.n_levels - 1, -1, -1):
        if levels.mass(m, i):
            _offer(m, k, m.lasts[i])
    if m.chances[k - 1] < 0:
        for code in range(END_CODE, m.n_codes):  # early codes tend to be common
            _offer(m, k, code)
            if m.chances[k - 1] >= 0:
                break
    reserved = m.spread
    for i in range(m.n_levels - 1, -1, -1):
        if _is_wide(m, i):
            reserved += _search_wide(m, k, i, reserved, 0.6 if i else 1.0)
        else:
            reserved += _search_narrow(m, k, i, 0.3 * (m.chances[k - 1] * TIE - reserved))
    if m.refine:
        reserved = max(reserved, _search_classes(m, k))
    for i in range(m.n_favoured):
        if m.bonuses[m.favoured[i]] + reserved > m.chances[k - 1]:
            _offer(m, k, m.favoured[i])
    while k and m.choices[k - 1] == UNKNOWN:
        k -= 1
    return k


@outline
def scan(m: State, k: int) -> int:
    """The same, when `m.chances` has every code's probability."""
    n_best = 0
    for code in range(END_CODE, m.n_codes):  # the best so far never reach the code being read
        probability = m.chances[code]
        is_better = probability and (n_best < k or probability > m.chances[k - 1])
        if is_better and not is_excluded(m, code):
            n_best = min(n_best + 1, k)
            insert(m, n_best, code, probability)
    return n_best
