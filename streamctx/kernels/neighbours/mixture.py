"""Mix the trie's prediction with guesses from the stream's recent symbols.

A guess is a distribution: the trie's, all on one symbol, or a symbol's list of neighbours. Its
weight is the product of two learned trusts, one for its kind in this situation and one for its kind
at this size of list. The weights are scaled to sum to 1, so the mixture does too.

The mixture is on trial until it has a lead over the trie alone, and only then is it used.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import streams
from streamctx.kernels.codes import END_CODE, TINY, UNKNOWN, State
from streamctx.kernels.jit import (
    Entry,
    Layout,
    bit_length,
    call_float,
    call_void,
    inline,
    outline,
    prefetch,
    view,
)
from streamctx.kernels.neighbours import lists
from streamctx.kernels.neighbours.lists import PAGE_BITS, UNIT

WINDOW = 16  # the events that count as recent
NEAR = 8  # the latest distinct symbols, whose lists are read and added to
FAR = 8  # the last symbol's neighbours whose lists are read too
BACKWARD = 0.5  # what "came before" counts for, beside "came after"
COMMON = 20 * UNIT  # a symbol whose list is heavier than this says less and less as a neighbour

PRIOR = 0.02  # a guess's weight at first, beside the trie's
START_RATE = 0.8
RATE_DECAY = 16.0  # 1 / rate**2 grows by this for each squared gradient, as in AdaGrad
MOST_TRUST = 1e4
YOUTH = 1 << 17  # symbols, after which one in four trains the trusts

MARGIN = 0.1  # bits that the mixture must save on each symbol, to be worth its time
WORST_LEAD = -64.0  # in bits, beyond that margin
BEST_LEAD = 16384.0

# Rows of `m.trusts`. A situation is the stream's length (8) and whether each of its two latest
# symbols is a repeat (4). A size is the number of doublings in a list's total.
SITUATIONS = 32
TRIE_ROWS = 0
END_ROWS = SITUATIONS
FAR_ROWS = 2 * SITUATIONS
NEAR_ROWS = 3 * SITUATIONS  # for each of the NEAR
AGAIN_ROWS = NEAR_ROWS + NEAR * SITUATIONS  # for each of the WINDOW
SIZES = 20
TRIE_SIZES = AGAIN_ROWS + WINDOW * SITUATIONS
END_SIZES = TRIE_SIZES + SIZES
FAR_SIZES = TRIE_SIZES + 2 * SIZES
NEAR_SIZES = TRIE_SIZES + 3 * SIZES
AGAIN_SIZES = TRIE_SIZES + 4 * SIZES  # for 1 to 4 sightings in the window
ROWS = AGAIN_SIZES + 4 * SIZES

MOST_GUESSES = 2 + WINDOW + NEAR + FAR
MOST_FAVOURED = 1 + WINDOW + (NEAR + FAR) * lists.LONGEST
MOST_NEW_PAGES = NEAR + 1  # in one step

RECENT = np.dtype([("code", "i4"), ("sightings", "i4")])
GUESS = np.dtype(
    [
        ("weight", "f8"),
        ("given", "f8"),  # to the code in hand, weight included
        ("code", "i4"),
        ("is_list", "i4"),  # 1 for that code's neighbours, 0 for the code itself
        ("situation_row", "i4"),
        ("size_row", "i4"),
    ]
)
MIXTURE = Layout(
    "Mixture",
    lists.LISTS,
    trusts="f4",
    trust_rates="f4",
    slowest=float,  # no rate falls below this
    lead=float,
    led_at=int,  # n_seen, when the lead was last above 0
    wants_pages=int,  # 1 if Python is to be called when few are left
    # The addresses of the rule's own kernels, and of `mix_in`
    predict_unmixed=int,
    adapt_unmixed=int,
    mix_in_address=int,
    # For the stream in hand
    recent=RECENT,  # distinct, the latest first
    n_recent=int,
    guesses=GUESS,  # the trie's is the first
    n_guesses=int,
    unmixed=float,  # the probability of the code in hand
    mixed=float,
)

# Guessing


@inline
def _is_recent(m: State, code: int) -> bool:
    place = m.lists[code].place
    return place < m.n_recent and m.recent[place].code == code


@inline
def _recall(m: State, slot: int) -> int:
    """Fill `m.recent`. Returns the situation."""
    m.n_recent = 0
    length = 0
    for age in range(1, min(m.held, m.max_depth, WINDOW) + 1):
        code = streams.recall(m, slot, age)
        if code > END_CODE and m.symbols[code].known:
            if not _is_recent(m, code):
                m.lists[code].place = m.n_recent
                m.recent[m.n_recent].code = code
                m.recent[m.n_recent].sightings = 0
                m.n_recent += 1
            m.recent[m.lists[code].place].sightings += 1
            length += 1
    situation = 4 * min(length, bit_length(length) + 2)
    for place in range(min(m.n_recent, 2)):
        situation += (m.recent[place].sightings > 1) << place
    return situation


@inline
def _size(m: State, code: int) -> int:
    return bit_length(m.lists[code].total // (UNIT // 2))


@inline
def _guess(
    m: State, code: int, is_list: int, prior: float, situation_row: int, size_row: int
) -> None:
    guess = m.guesses[m.n_guesses]
    m.n_guesses += 1
    guess.weight = prior * m.trusts[situation_row] * m.trusts[size_row]
    guess.code = code
    guess.is_list = is_list
    guess.situation_row = situation_row
    guess.size_row = size_row


@inline
def _guess_far(m: State, situation: int, size: int) -> None:
    """A rare symbol's own list is short, so its strongest neighbours lend theirs."""
    listed = m.lists[m.recent[0].code]
    enough = m.n_guesses + FAR
    for rank in range(listed.length):
        index = lists.index(listed, rank)
        code = m.neighbours[index]
        if m.lists[code].length and not _is_recent(m, code):
            prefetch(m.neighbours, m.lists[code].pages[0] << PAGE_BITS)
            prior = PRIOR * m.strengths[index] / listed.total
            _guess(m, code, 1, prior, FAR_ROWS + situation, FAR_SIZES + size)
            if m.n_guesses == enough:
                break


@outline
def _weigh(m: State, slot: int) -> None:
    """Fill `m.guesses`, after `streams.stand`."""
    situation = _recall(m, slot)
    size = _size(m, m.recent[0].code) if m.n_recent else 0
    m.n_guesses = 0
    _guess(m, UNKNOWN, 0, 1.0, TRIE_ROWS + situation, TRIE_SIZES + size)
    if m.n_recent:
        if m.symbols[END_CODE].known:  # or the trie would be trusted for foreseeing ends
            _guess(m, END_CODE, 0, PRIOR, END_ROWS + situation, END_SIZES + size)
        _guess_far(m, situation, size)
    for place in range(m.n_recent):
        code = m.recent[place].code
        size = _size(m, code)
        row = place * SITUATIONS + situation
        again_sizes = AGAIN_SIZES + min(m.recent[place].sightings - 1, 3) * SIZES
        _guess(m, code, 0, PRIOR, AGAIN_ROWS + row, again_sizes + size)
        if place < NEAR and m.lists[code].length:
            _guess(m, code, 1, PRIOR, NEAR_ROWS + row, NEAR_SIZES + size)
    total = 0.0
    for i in range(m.n_guesses):
        total += m.guesses[i].weight
    scale = 1 / total
    for i in range(m.n_guesses):
        m.guesses[i].weight *= scale


@outline
def _mix(m: State, slot: int, code: int) -> float:
    _weigh(m, slot)
    total = m.guesses[0].given = m.guesses[0].weight * m.unmixed
    for i in range(1, m.n_guesses):
        guess = m.guesses[i]
        if guess.is_list and code > END_CODE:
            guess.given = guess.weight * lists.share(m, m.lists[guess.code], code)
        else:
            guess.given = guess.weight * (guess.code == code)
        total += guess.given
    m.mixed = total
    return total


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(MIXTURE, address)
    prefetch(m.lists, code)
    m.unmixed = max(call_float(m.predict_unmixed, (address, slot, code)), TINY)
    return _mix(m, slot, code) if m.mix_in else m.unmixed


@inline
def _favour(m: State, code: int, bonus: float) -> None:
    m.favoured[m.n_favoured] = code
    m.n_favoured += m.bonuses[code] == 0
    m.bonuses[code] += bonus


@Entry
def mix_in(address: int, slot: int) -> float:
    """Put what the guesses give to each code in `m.bonuses`. Returns the trie's weight."""
    m = view(MIXTURE, address)
    _weigh(m, slot)
    for i in range(1, m.n_guesses):
        guess = m.guesses[i]
        if guess.is_list:
            listed = m.lists[guess.code]
            scale = guess.weight / lists.mass(listed)
            for rank in range(listed.length):
                index = lists.index(listed, rank)
                _favour(m, m.neighbours[index], scale * (m.strengths[index] - listed.discount))
        else:
            _favour(m, guess.code, guess.weight)
    return m.guesses[0].weight


# Learning


@inline
def _nudge(m: State, row: int, gradient: float) -> None:
    rate = float(m.trust_rates[row])
    rate = max(rate / math.sqrt(1 + RATE_DECAY * (rate * gradient) ** 2), m.slowest)
    m.trust_rates[row] = rate
    step = rate * gradient
    trust = m.trusts[row] * (1 + step * (1 + step / 2))  # nearly exp(step)
    m.trusts[row] = min(max(trust, 1 / MOST_TRUST), MOST_TRUST)


@inline
def _train(m: State) -> None:
    for i in range(m.n_guesses):
        guess = m.guesses[i]
        gradient = guess.given / m.mixed - guess.weight
        _nudge(m, guess.situation_row, gradient)
        _nudge(m, guess.size_row, gradient)


@inline
def _relate(m: State, owner: int, code: int, closeness: float) -> None:
    commonness = math.sqrt(math.sqrt(1 + m.lists[code].total / COMMON))
    lists.add(m, owner, code, int(UNIT * closeness / commonness))


@inline
def _keep_score(m: State) -> None:
    lead = m.lead + math.log2(m.mixed / m.unmixed) - MARGIN
    m.lead = min(max(lead, WORST_LEAD), BEST_LEAD)
    m.mix_in = 0
    if m.lead > 0:
        m.mix_in = m.mix_in_address
        m.led_at = m.n_seen


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(MIXTURE, address)
    call_void(m.adapt_unmixed, (address, slot, code))
    if not m.mix_in:
        _mix(m, slot, code)
    _keep_score(m)
    if m.n_seen < YOUTH or ((m.n_seen * 0x9E3779B1) >> 30) & 3 == 0:  # in step with no period
        _train(m)
    if code > END_CODE and not _is_recent(m, code):
        lists.fade(m, m.lists[code])
        for place in range(min(m.n_recent, NEAR)):
            earlier = m.recent[place].code
            if not m.symbols[earlier].condemned:
                _relate(m, earlier, code, 1 / (place + 1))
                _relate(m, code, earlier, BACKWARD / (place + 1))
    if m.wants_pages and m.n_granted - m.n_filled < MOST_NEW_PAGES:
        m.due = m.n_seen
