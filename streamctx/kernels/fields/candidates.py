"""Which codes are corrected, and what the stages before gave them.

On a large alphabet, fields can point to a symbol that the trie ranks nowhere. So each feature lists
the codes that lately followed it. The two features whose lists have held the most surprising
arrivals are the scouts, and their nominees become guests beside the likeliest codes.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import END_CODE, State
from streamctx.kernels.fields.layout import (
    FAVOURITES,
    FIRST_UNSEATED,
    GUESTS,
    NOMINEES,
    PANEL,
    SCOUTS,
)
from streamctx.kernels.jit import call_float, call_int, inline, outline

MERIT_RATE = 0.005
RAISES = np.array([4.0, 3.0, 2.5, 2.0])  # a nominee's input, by its place in the list
LOWEST_FLOOR = 1e-6  # `rest` is a difference, whose rounding must not be scaled up


@inline
def code_in(f: State, lane: int) -> int:
    return END_CODE + lane if lane < GUESTS else f.guests[lane - GUESTS]


@inline
def lane_of(f: State, code: int) -> int:
    """-1 for a code that is no candidate."""
    if code < FIRST_UNSEATED:
        return code - END_CODE
    for guest in range(f.n_guests):
        if f.guests[guest] == code:
            return GUESTS + guest
    return -1


@outline
def _invite(m: State, f: State, code: int) -> int:
    """Its lane; or -1 if it has a seat, or is not known."""
    if not (FIRST_UNSEATED <= code < m.n_codes and m.symbols[code].known):
        return -1
    lane = lane_of(f, code)
    if lane < 0:
        lane = GUESTS + f.n_guests
        f.guests[f.n_guests] = code
        f.guest_marks[f.n_guests] = f.code_marks[code]
        f.n_guests += 1
    return lane


@inline
def _list_of(f: State, index: int) -> int:
    """Where a feature's nominees start."""
    return (int(f.features[index].hash) * NOMINEES) & (len(f.nominees) - 1)


@inline
def _choose_scout(f: State, scout: int) -> None:
    most = -1.0
    for index in range(f.n_features):
        merit = f.scouts[f.features[index].input].merit
        if merit > most and not (scout and index == f.chosen[0]):
            most = merit
            f.chosen[scout] = index


@outline
def _invite_likely(m: State, f: State, slot: int) -> None:
    n_excluded = m.n_excluded  # a bulk call's question goes on using it
    n_best = call_int(f.plain_top, (m.address, slot, FAVOURITES, 0))
    m.n_excluded = n_excluded
    f.floor = max(m.chances[n_best - 1], LOWEST_FLOOR)
    for place in range(n_best):
        _invite(m, f, m.choices[place])
    for scout in range(SCOUTS):
        _choose_scout(f, scout)
        first = _list_of(f, f.chosen[scout])
        for place in range(NOMINEES):
            lane = _invite(m, f, f.nominees[first + place])
            if lane >= 0:
                f.raises[scout * PANEL + lane - GUESTS] = RAISES[place]


@inline
def has_too_many(m: State) -> bool:
    """Whether there are more codes than lanes."""
    return m.n_codes > FIRST_UNSEATED + PANEL


@outline
def gather(m: State, f: State, slot: int) -> None:
    """Fill in the guests, `before`, `rest` and `floor`, as shares of the known codes'."""
    f.n_guests = 0
    f.rest = 0.0
    f.floor = 1.0
    for lane in range(2 * PANEL):
        f.before[lane] = 0.0
        f.raises[lane] = 0.0
    if has_too_many(m):
        _invite_likely(m, f, slot)
        f.novelty = call_float(f.plain_weigh, (m.address, slot))
        rest = 1.0
        for lane in range(GUESTS + f.n_guests):
            f.before[lane] = call_float(f.plain_chance_of, (m.address, code_in(f, lane)))
            rest -= f.before[lane]
        f.rest = max(rest, 1e-15)
    else:  # then `weigh` scores every code
        f.novelty = call_float(f.plain_weigh, (m.address, slot))
        f.chosen[0] = f.chosen[1] = 0
        scale = 1 / m.known_mass
        for code in range(END_CODE, min(m.n_codes, FIRST_UNSEATED)):
            f.before[code - END_CODE] = m.chances[code] * scale
        for code in range(FIRST_UNSEATED, m.n_codes):
            lane = _invite(m, f, code)
            if lane >= 0:
                f.before[lane] = m.chances[code] * scale


@outline
def nominate(f: State, code: int, bits: float) -> None:
    """A code without a seat has arrived, with this surprise. It goes to the front of each list."""
    for index in range(f.n_features):
        first = _list_of(f, index)
        moving = code
        credit = 0.0
        for place in range(NOMINEES):
            f.nominees[first + place], moving = moving, f.nominees[first + place]
            if moving == code:
                credit = bits * RAISES[place]
                break
        scout = f.scouts[f.features[index].input]
        scout.merit += MERIT_RATE * (credit + 1e-6 - scout.merit)
