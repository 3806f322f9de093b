"""One softmax over the candidates, learned by AdaGrad.

A candidate's score is the sum, over the inputs, of a gain times the input's value for it. One
input is the logarithm of its probability so far, and each of the others is a feature's weight.
The gains are learned too. Those of a useless field fall to 0, so that it costs nothing. The result
is averaged with the prediction so far, by the odds that it is the better of the two.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.codes import State
from streamctx.kernels.fields.layout import (
    GAIN_BLOCK,
    GUESTS,
    PANEL,
    ROW,
    SCOUTS,
    SEATS,
    TRUST,
    mixed,
)
from streamctx.kernels.jit import inline, outline
from streamctx.kernels.jit.lanes import (
    Lanes,
    bits_as_floats,
    floor,
    from_bits,
    larger,
    largest,
    load_wide,
    root,
    smaller,
    store,
    summed,
    where,
    wide,
)

RATE = 0.15  # of the weights
PRIOR = 0.3  # the evidence that a weight starts with
DECAY = 0.998  # of a weight's evidence at each use, so that it never stops learning
START_GAIN, MOST_GAIN = 0.2, 4.0
COMMON_RATE, SET_RATE = 0.05, 0.07  # of the two parts of a gain
LEAST_ODDS, MOST_ODDS = 1e-2, 1e4
LEAST_ERROR = 1e-3  # that a guest's weights are trained on
SLIGHT = 1e-12  # keeps what is multiplied again and again from becoming subnormal, and slow
MOST_UNIT = 2.0**40
EMPTY = -1e6  # the score of a lane with no candidate
LN_2 = math.log(2)


@inline
def _log(values: Lanes) -> Lanes:
    """Natural logarithms, to within 0.006."""
    rough = bits_as_floats(values) * 2.0**-23 - 127.0
    fraction = rough - floor(rough)
    return (rough + (fraction - fraction * fraction) * 0.346) * LN_2


@inline
def _exp(values: Lanes) -> Lanes:
    """Exponentials of numbers up to 0, to within 0.3%, and no smaller than 2**-60."""
    powers = larger(values * (1 / LN_2), -60.0)
    fraction = powers - floor(powers)
    return from_bits((powers - (fraction - fraction * fraction) * 0.34 + 127.0) * 2.0**23)


@inline
def _set_strengths(f: State) -> None:
    for block in range(len(f.strengths) // PANEL):
        common = load_wide(f.gains, block * GAIN_BLOCK)
        own = load_wide(f.gains, block * GAIN_BLOCK + f.gain_set * ROW)
        store(f.strengths, block * PANEL, larger(common + own, 0.0))


@inline
def _trusted_logs(f: State, panel: int) -> Lanes:
    before = f.before
    logs = f.logs
    scale = 1 / f.floor
    for lane in range(panel, panel + PANEL):
        logs[lane] = before[lane] * scale
    ratios = load_wide(logs, panel)
    values = where(ratios > 0.0, _log(larger(ratios, 1e-30)), 0.0)
    store(logs, panel, values)
    return where(ratios > 0.0, values * f.strengths[TRUST], EMPTY)


@inline
def _seat_scores(f: State) -> Lanes:
    total = wide(0.0)
    for index in range(f.n_features):
        feature = f.features[index]
        total = total + load_wide(f.weights, feature.row) * f.strengths[feature.input]
    return _trusted_logs(f, SEATS) + total * (1 / f.unit)


@inline
def _cell(f: State, index: int, guest: int) -> int:
    return (2 * mixed(f.features[index].hash, f.guest_marks[guest])) & (len(f.cells) - 1)


@inline
def _guest_scores(f: State) -> Lanes:
    for index in range(f.n_features):
        store(f.guest_weights, index * PANEL, wide(0.0))
        for guest in range(f.n_guests):
            f.guest_weights[index * PANEL + guest] = f.cells[_cell(f, index, guest)]
    total = wide(0.0)
    for index in range(f.n_features):
        gain = f.strengths[f.features[index].input]
        total = total + load_wide(f.guest_weights, index * PANEL) * gain
    total = total * (1 / f.unit)
    for scout in range(SCOUTS):
        gain = f.scouts[f.features[f.chosen[scout]].input].gain
        total = total + load_wide(f.raises, scout * PANEL) * gain
    return _trusted_logs(f, GUESTS) + total


@outline
def correct(f: State) -> None:
    """From `before` and `rest` to `after` and `rest_factor`. The sum stays the same."""
    _set_strengths(f)
    seats = _seat_scores(f)
    guests = _guest_scores(f) if f.n_guests else wide(EMPTY)
    peak = float(largest(larger(seats, guests)))
    rest_share = 0.0
    if f.rest:  # those codes are scaled as one at the floor would be, whose score is 0
        peak = max(peak, 0.0)
        rest_share = f.rest / f.floor * math.exp(-min(peak, 40.0))
    before = f.before
    shares = f.shares
    after = f.after
    store(shares, SEATS, where(seats > EMPTY / 2, _exp(seats - peak), 0.0))
    store(shares, GUESTS, where(guests > EMPTY / 2, _exp(guests - peak), 0.0))
    mass = f.rest
    total = rest_share
    for lane in range(PANEL + f.n_guests):
        mass += before[lane]
        total += shares[lane]
    kept = 1 / (1 + f.odds[f.has_fields])
    scale = (1 - kept) * mass / total
    for lane in range(PANEL + f.n_guests):
        after[lane] = kept * before[lane] + scale * shares[lane]
    f.rest_factor = kept + (scale * rest_share / f.rest if f.rest else 0.0)
    f.share_total = total


@inline
def _train_seats(f: State, errors: Lanes) -> None:
    squares = (errors * errors + SLIGHT) * f.unit
    steps = errors * (RATE * f.unit * math.sqrt(f.unit))
    prior = wide(PRIOR * f.unit)
    shrunk = errors * (1 / f.unit)
    for index in range(f.n_features):
        row = f.features[index].row
        weights = load_wide(f.weights, row)
        evidence = load_wide(f.weights, row + PANEL) * DECAY + squares
        f.slopes[f.features[index].input] = summed(weights * shrunk)
        store(f.weights, row, weights + steps / root(evidence + prior))
        store(f.weights, row + PANEL, evidence)


@outline
def _train_guests(f: State) -> None:
    cells = f.cells
    unit = f.unit
    errors = load_wide(f.shares, GUESTS)
    f.slopes[TRUST] += summed(errors * load_wide(f.logs, GUESTS))
    for index in range(f.n_features):
        weights = load_wide(f.guest_weights, index * PANEL)
        f.slopes[f.features[index].input] += summed(weights * errors) / unit
    for guest in range(f.n_guests):
        error = f.shares[GUESTS + guest]
        for index in range(f.n_features if abs(error) > LEAST_ERROR else 0):
            cell = _cell(f, index, guest)
            cells[cell + 1] = cells[cell + 1] * DECAY + error * error * unit
            cells[cell] += RATE * error * unit / math.sqrt(cells[cell + 1] / unit + PRIOR)
    for place in range(SCOUTS):
        scout = f.scouts[f.features[f.chosen[place]].input]
        slope = summed(load_wide(f.raises, place * PANEL) * errors)
        scout.evidence = scout.evidence * DECAY + slope * slope + SLIGHT
        step = RATE * slope / math.sqrt(scout.evidence + 1)
        scout.gain = min(max(scout.gain + step, 0.0), MOST_GAIN)


@inline
def _stepped_gains(f: State, place: int, slopes: Lanes, rate: float) -> Lanes:
    evidence = load_wide(f.gains, place + PANEL) * f.fading + slopes * slopes + SLIGHT
    store(f.gains, place + PANEL, evidence)
    return smaller(load_wide(f.gains, place) + slopes * rate / root(evidence + 1.0), MOST_GAIN)


@inline
def _train_gains(f: State) -> None:
    """A gain has a common part and a part for the last symbol. Their sum is never below 0."""
    for block in range(len(f.strengths) // PANEL):
        slopes = load_wide(f.slopes, block * PANEL)
        store(f.slopes, block * PANEL, wide(0.0))
        first = block * GAIN_BLOCK
        common = larger(_stepped_gains(f, first, slopes, COMMON_RATE), 0.0)
        own = _stepped_gains(f, first + f.gain_set * ROW, slopes, SET_RATE)
        store(f.gains, first, common)
        store(f.gains, first + f.gain_set * ROW, larger(own, common * -1.0))


@outline
def train(f: State, lane: int, factor: float) -> None:
    """The candidate in this lane arrived, or for -1 another code, which had got that factor."""
    odds = factor * (1 + f.odds[f.has_fields]) - 1  # Bayes' rule
    f.odds[f.has_fields] = min(max(odds, LEAST_ODDS), MOST_ODDS)
    for panel in SEATS, GUESTS:  # the shares become the errors
        errors = load_wide(f.shares, panel) * (-1 / f.share_total)
        store(f.shares, panel, where(errors < -1e-9, errors, 0.0))
    if lane >= 0:
        f.shares[lane] += 1
    errors = load_wide(f.shares, SEATS)
    f.slopes[TRUST] = summed(errors * load_wide(f.logs, SEATS))
    _train_seats(f, errors)
    if f.n_guests:
        _train_guests(f)
    _train_gains(f)


@outline
def _shrink(table: np.ndarray, scale: float) -> None:
    for index in range(0, len(table), PANEL):
        values = load_wide(table, index) * scale
        store(table, index, where(larger(values, values * -1.0) > SLIGHT, values, 0.0))


@inline
def fade(f: State) -> None:
    """A symbol was learned. The tables are small enough to be rescaled at one stroke."""
    f.unit *= f.growth
    if f.unit > MOST_UNIT:
        _shrink(f.weights, 1 / f.unit)
        _shrink(f.cells, 1 / f.unit)
        f.unit = 1.0
