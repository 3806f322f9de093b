"""The default predictor's rule: blend every context length, with weights learned from the stream.

From the root down, each level mixes four guesses: its repeats (Kneser-Ney counts beyond the
first), "seen here at all", "seen here last", and the level above. A guess's mass is its evidence
times a factor from each of three small tables, whose rows say what kind of level this is.

Over that, each node has a Bayesian gate for "stop here and trust the plain counts", as in context
tree switching. The blend wins on text, and the gate on noisy sources.

There are two sets of factors. The live set serves a stream whose latest symbol was learned. To any
other, "last" and a context's age tell only the order in which the model was trained. So the
settled set does without them, and looks at the counts alone.

Levels are mixed WIDTH at a time, one in each lane. `tests/twin.py` has the same rule, plainly.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import levels, streams
from streamctx.kernels.codes import START_CODE, TINY, UNKNOWN, Record, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Entry, Layout, call_void, inline, lanes, outline, view
from streamctx.kernels.jit.gathering import quads, transposed
from streamctx.kernels.jit.lanes import (
    WIDTH,
    Lanes,
    floats,
    larger,
    load,
    load_quad,
    quad,
    shifted,
    smaller,
    store,
    where,
)
from streamctx.kernels.neighbours.mixture import MIXTURE
from streamctx.kernels.trie import climbers, nodes, paths, slots
from streamctx.kernels.trie.sweeping import EVENT

f32 = np.float32

START_FACTORS = (1.0, 0.35, 0.25, 0.9)
START_RATE = 0.2
SETTLED_START_RATE = 0.1
SLOWEST_RATE = 0.004
RATE_DECAY = 4.0  # 1 / rate**2 grows by twice this for each squared gradient, as in AdaGrad
LAST_SLOPE = 0.2  # the evidence for "seen last", for each sighting
NEGLIGIBLE = f32(0.02)  # of the probability: levels that carry less are not trained
YOUTH = 1 << 17  # symbols, after which one in four trains the factors and the doubts

STOP_PRIOR = f32(0.05)
ROOT_STOP_PRIOR = 0.5
STOP_RETURN = f32(0.0003)  # the share by which a gate goes back to its prior at each visit
DISPROVED = f32(0.001)  # a gate that was this low is shut in the settled set, until it is
DOUBTS = 3  # found higher so many times,
FORGIVING = 16  # on one visit in so many. Else the last few symbols trained would throw it open.
STOP_STRENGTH = f32(2)  # observations' worth of the level above in a stopped estimate

# The tables, one after another. Their rows are chosen by
#   the context's length (16), its successors (4), and whether it is the deepest (2);
#   its count (16), its successors (8), and whether it is the deepest (2);
#   its age (16), whether "last" was right the last three times (8), and whether the level above
#   has the same last (2). The settled set lacks this one.
LENGTH_ROWS = 128
COUNT_ROWS = 256
RECENT_ROWS = 256
SETTLED = LENGTH_ROWS + COUNT_ROWS + RECENT_ROWS  # the first row of that set
ROWS = SETTLED + LENGTH_ROWS + COUNT_ROWS

# A node's note. Its mark is 8 times the doubts, plus whether "last" was right the last three times.
STREAK = 7
GATE = np.dtype([("repeats", "f4"), ("stop", "f4")])  # `stop` is the gate less STOP_PRIOR

# For each level that has counts, what one part of the step leaves for the next.
STAGES = {
    "length_rows": "i4",
    "count_rows": "i4",
    "recent_rows": "i4",
    "per_repeat": "f4",  # shares of the level: for each repeat,
    "per_seen": "f4",  # for each successor,
    "to_last": "f4",  # for the last one,
    "passed": "f4",  # and for the level above
    "own": "f4",  # what the first three give the symbol
    "going": "f4",  # the chance of passing its gate
    "per_count": "f4",  # the chance of stopping, over the counts that it then trusts
    "by_count": "f4",  # what that gives the symbol for its own count
    "above": "f4",  # its blended probability at the level above
    "stopped": "f4",  # its probability by way of stopping here, once the level is reached
}
BLEND = Layout(
    "Blend",
    MIXTURE,
    notes=GATE,
    factors="f4",
    rates="f4",
    n_stages=int,
    blended=float,
    plain_share=float,  # see `_use_plain_counts`; 0 if they are not used
    own_repeats=float,  # of that level
    events=EVENT,
    n_events=int,
    horizon=int,
    **STAGES,
)

# Choosing the factors


@inline
def _doublings(values: Lanes, fraction_bits: int) -> Lanes:
    """About the binary logarithm, in steps of 2**-fraction_bits."""
    return (lanes.float_bits(values) >> (23 - fraction_bits)) - (127 << fraction_bits)


@inline
def _clipped(values: Lanes, most: int) -> Lanes:
    return smaller(larger(values, 0), most)


@inline
def _length_row(shortest: Lanes, distinct: Lanes) -> Lanes:
    beyond_eight = larger(_doublings(floats(shortest), 1) - 5, 0)
    length = _clipped(smaller(shortest, 8) + beyond_eight, 15)
    return length * 8 + (smaller(distinct, 4) - 1) * 2


@inline
def _count_row(total: Lanes, distinct: Lanes) -> Lanes:
    doublings = _clipped(_doublings(total * 2.83, 0), 15)
    beyond_four = larger(_doublings(floats(distinct - 1), 0) - 1, 0)
    many = smaller(smaller(distinct, 4) + beyond_four, 8)
    return doublings * 16 + (many - 1) * 2 + LENGTH_ROWS


@inline
def _recent_row(m: State, i: int) -> Lanes:
    age = (lanes.ints(m.n_seen) - load(m.stamps, i)) & 0x7FFFFFFF
    doublings = _clipped((_doublings(floats(age) * 2, 0) * 3) >> 2, 15)
    lasts = load(m.lasts, i)
    agrees = shifted(lasts, 1, m.lasts[i - 1] if i else UNKNOWN) == lasts
    return doublings * 16 + (load(m.marks, i) & STREAK) * 2 + agrees + (LENGTH_ROWS + COUNT_ROWS)


@inline
def _multiplied(a: Lanes, b: Lanes) -> Lanes:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]


@inline
def _factors(m: State, i: int, total: Lanes, distinct: Lanes, is_live: bool) -> Lanes:
    """For the levels from i on."""
    first = 0 if is_live else SETTLED
    shortest = shifted(load(m.depths, i), 1, m.depths[i - 1] if i else -1) + 1
    is_deepest = lanes.lane_numbers() == m.n_stages - 1 - i
    length_rows = _length_row(shortest, distinct) + is_deepest + first
    count_rows = _count_row(total, distinct) + is_deepest + first
    store(m.length_rows, i, length_rows)
    store(m.count_rows, i, count_rows)
    product = _multiplied(quads(m.factors, length_rows * 4, 0), quads(m.factors, count_rows * 4, 0))
    if is_live:
        recent_rows = _recent_row(m, i)
        store(m.recent_rows, i, recent_rows)
        product = _multiplied(product, quads(m.factors, recent_rows * 4, 0))
    return transposed(product)


# Predicting


@outline
def _mix_lanes(m: State, i: int, code: int, is_live: bool) -> None:
    fade = f32(1 / m.unit)
    total = load(m.totals, i) * fade
    distinct = larger(load(m.distincts, i), 1)
    seen = floats(distinct)
    repeats, stop = lanes.load_pairs(m.notes, i)
    per_repeat, per_seen, to_last, passed = _factors(m, i, total, distinct, is_live)
    per_repeat = per_repeat * fade
    to_last = to_last * ((repeats * fade + seen) * LAST_SLOPE + 1) * is_live
    passed = passed * (seen + 1)
    scale = floats(1) / (per_repeat * repeats + per_seen * seen + (to_last + passed))
    store(m.per_repeat, i, per_repeat * scale)
    store(m.per_seen, i, per_seen * scale)
    store(m.to_last, i, to_last * scale)
    store(m.passed, i, passed * scale)

    counts = load(m.counts, i)
    own = per_repeat * load(m.repeats, i) + where(counts > 0, per_seen, 0)
    own = own + where(load(m.lasts, i) == code, to_last, 0)
    store(m.own, i, own * scale + TINY)  # an underflow would spread as NaN

    stop = stop + STOP_PRIOR
    if not is_live:
        stop = where(load(m.marks, i) > STREAK, smaller(stop, STOP_RETURN * STOP_PRIOR), stop)
    per_count = stop / (total + STOP_STRENGTH)
    store(m.going, i, floats(1) - stop)
    store(m.per_count, i, per_count)
    store(m.by_count, i, per_count * (counts * fade))


@inline
def _use_plain_counts(m: State, slot: int) -> None:
    """Repeats leave out what longer contexts have seen, as is right once those have failed.

    Where the context is short only because the past is unknown, they have not. Its repeats are
    then a share of its plain counts. They are changed in the levels alone.
    """
    i = m.n_stages - 1
    m.plain_share = 0.0
    is_short = m.length == m.reach < m.max_depth and m.n_stages == m.n_levels
    if is_short and not (m.reach and streams.recall(m, slot, m.reach) == START_CODE):
        m.own_repeats = m.notes[i].repeats
        plain = m.totals[i] - m.distincts[i] * m.unit
        if plain > m.own_repeats + m.unit / 2:
            m.plain_share = plain / m.totals[i]
            m.notes[i].repeats = plain
            m.repeats[i] = m.plain_share * m.counts[i]


@inline
def _mix_levels(m: State, code: int, is_live: bool) -> None:
    for i in range(0, m.n_stages, WIDTH):
        _mix_lanes(m, i, code, is_live)


@inline
def mix(m: State, slot: int, code: int) -> None:
    """Work out each level's shares, and what they give to the code that was looked up."""
    m.n_stages = paths.n_counting(m)
    _use_plain_counts(m, slot)
    _mix_levels(m, code, m.streams[slot].is_live != 0)


@outline
def probability(m: State, base: float) -> float:
    """After `mix`. `base` is the code's probability above the root."""
    blended = f32(base)
    by_stopping = f32(0)
    going = f32(1)  # past all the gates so far
    i = 0
    while i < m.n_stages:
        m.above[i] = blended
        stopped = m.stopped[i] = m.by_count[i] + m.per_count[i] * STOP_STRENGTH * blended
        by_stopping += going * stopped
        going *= m.going[i]
        blended = m.own[i] + m.passed[i] * blended
        i += 1
    m.blended = blended
    return np.float64(by_stopping + going * blended)


@inline
def fill_weights(m: State) -> None:
    """After `mix`: the same blend, as weights that serve for every symbol at once."""
    fade = 1 / m.unit
    going = 1.0
    for i in range(m.n_stages):
        m.weights[i].count = going * m.per_count[i]
        going *= m.going[i]
    for i in range(m.n_stages - 1, -1, -1):  # `going` is now the weight of level i's blend
        weight = m.weights[i]
        weight.repeat = going * m.per_repeat[i]
        weight.seen = going * m.per_seen[i]
        weight.last = going * m.to_last[i]
        going = going * m.passed[i] + (weight.count * STOP_STRENGTH + TINY)
        weight.count *= fade
    if m.plain_share:
        weight = m.weights[m.n_stages - 1]
        weight.count += weight.repeat * m.plain_share
        weight.repeat = 0.0
    levels.leave_to_base(m, going)


# Learning


@inline
def _descend(m: State, row: int, gradient: Lanes) -> None:
    """A step on the factors' logarithms. The rates have a floor, so that they keep adapting."""
    rate = load_quad(m.rates, 4 * row)
    step = gradient * rate
    factors = load_quad(m.factors, 4 * row) * (step * step * 0.5 + step + 1)
    store(m.factors, 4 * row, smaller(larger(factors, 1e-4), 1e4))
    store(m.rates, 4 * row, larger(rate - rate * (step * step) * RATE_DECAY, m.slowest))


@outline
def _train_factors(m: State, code: int, is_live: bool) -> None:
    influence = f32(1) / f32(m.blended)
    for i in range(m.n_stages - 1, -1, -1):
        whole = m.own[i] + m.passed[i] * m.above[i]
        if influence * whole < NEGLIGIBLE:
            break
        guesses = quad(m.repeats[i], m.counts[i] > 0, m.lasts[i] == code, m.above[i])
        surplus = guesses - quad(m.notes[i].repeats, m.distincts[i], 1, 1) * whole
        shares = quad(m.per_repeat[i], m.per_seen[i], m.to_last[i], m.passed[i])
        gradient = shares * surplus * influence
        _descend(m, m.length_rows[i], gradient)
        _descend(m, m.count_rows[i], gradient)
        if is_live:
            _descend(m, m.recent_rows[i], gradient)
        influence *= m.passed[i]


@inline
def _move_gates(m: State) -> None:
    gated = f32(m.blended)  # the probability by way of stopping here or further down
    i = m.n_stages
    while i:
        i -= 1
        gated = m.stopped[i] + m.going[i] * gated
        m.notes[i].stop = (m.stopped[i] / gated - STOP_PRIOR) * (f32(1) - STOP_RETURN)


@inline
def _move_marks(m: State, code: int, is_lesson: bool, is_forgiving: bool) -> None:
    i = 0
    while i < m.n_stages:
        marks = load(m.marks, i)
        doubts = marks & ~STREAK
        if is_lesson:
            is_disproved = lanes.load_pairs(m.notes, i)[1] < DISPROVED - STOP_PRIOR
            doubts = larger(doubts - 8 * is_forgiving, 0)
            doubts = where(is_disproved, lanes.ints(8 * DOUBTS), doubts)
        streaks = (marks * 2 + (load(m.lasts, i) == code)) & STREAK
        store(m.marks, i, where(lanes.lane_numbers() < m.n_stages - i, doubts + streaks, marks))
        i += WIDTH


@inline
def _luck(turn: int) -> int:
    """From 0 to 2**32, by the golden ratio, so as to match no period."""
    return (turn * 0x9E3779B1) & 0xFFFFFFFF


@inline
def _keep_event(m: State, code: int, luck: int) -> None:
    """`events` is an even sample of all that was learned, or of about the last `horizon`."""
    place = (luck * min(m.n_seen + 1, m.horizon)) >> 32
    if m.n_events < len(m.events):
        place = m.n_events
        m.n_events += 1
    if place < len(m.events):
        m.events[place].node = m.node
        m.events[place].code = code


@inline
def learn(m: State, slot: int, code: int) -> None:
    """After `probability`."""
    luck = _luck(m.n_seen)
    is_lesson = m.n_seen < YOUTH or luck < 1 << 30
    if not m.streams[slot].is_live:
        _mix_levels(m, code, True)
        probability(m, levels.base(m, code))
    _move_gates(m)
    if is_lesson:
        _train_factors(m, code, True)
    _move_marks(m, code, is_lesson, luck < (1 << 32) // FORGIVING)
    _keep_event(m, code, luck)
    if m.plain_share:
        m.notes[m.n_stages - 1].repeats = m.own_repeats
    m.notes_changed = 1


@inline
def _leave_out(m: State) -> None:
    """Take one observation of the code out of the levels."""
    unit = f32(m.unit)
    repeated = -1
    m.n_stages = 0
    for i in range(m.n_levels):
        if m.counts[i] > 1.5 * unit:
            repeated = i
            m.counts[i] -= unit
            m.totals[i] -= unit
        elif m.counts[i]:
            m.distincts[i] -= 1
            m.totals[i] = max(m.totals[i] - m.counts[i], 0) * (m.distincts[i] > 0)
            m.counts[i] = m.repeats[i] = 0
        m.n_stages = i + 1 if m.totals[i] else m.n_stages
    if repeated >= 0:
        taken = min(unit, m.repeats[repeated], m.notes[repeated].repeats)
        m.repeats[repeated] -= taken
        m.notes[repeated].repeats -= taken


@inline
def _event_at(m: State, turn: int) -> Record:
    return m.events[(_luck(turn) * m.n_events) >> 32]


@Entry
def rehearse(address: int, n_times: int) -> None:
    """Train the settled factors to predict kept events from the counts of all the others.

    Trained as symbols arrive, they would learn the order of the training file too.
    """
    m = view(BLEND, address)
    m.plain_share = 0.0
    for turn in range(m.n_seen, m.n_seen + n_times * (m.n_events > 0)):
        if m.climbers:
            nodes.fetch(m, _event_at(m, turn + climbers.LEAD + 2).node)
            coming = _event_at(m, turn + climbers.LEAD)
            call_void(m.send_climber, (address, coming.node, coming.code))
        event = _event_at(m, turn)
        paths.look_up(view(CORE, address), slots.resolve(m, event.node), event.code)
        if m.counts[0]:
            _leave_out(m)
            _mix_levels(m, event.code, False)
            is_new = m.is_open != 0 and m.counts[0] == 0
            probability(m, 1.0 if is_new else levels.base(m, event.code))
            _train_factors(m, event.code, False)


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(BLEND, address)
    mix(m, slot, code)
    return probability(m, levels.base(m, code))


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(BLEND, address)
    mix(m, slot, UNKNOWN)
    fill_weights(m)
    m.n_levels = m.n_stages


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    learn(view(BLEND, address), slot, code)
