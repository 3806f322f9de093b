"""The rule of context tree weighting: an exact Bayesian mixture of all trees.

Each node keeps `odds`, the logarithm of its own Krichevsky-Trofimov probability over the product
of its children's mixtures, times `unit` so that it fades as counts do. The prior is applied when
predicting, because it depends on how many lengths the node stands for.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.codes import TINY, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Entry, Layout, inline, outline, view
from streamctx.kernels.rules import markov

ODDS = np.dtype([("odds", "f8")])

WEIGHTING = Layout(
    "Weighting",
    CORE,
    notes=ODDS,
    beta=float,  # 0 for the default, which depends on the alphabet
    log_go=float,  # log(1 - beta)
    priors="f8",  # the log odds of stopping within so many lengths
    priors_for=int,  # the n_known, plus 1, that those two were worked out for
    stops="f8",  # each level's chance of stopping, given that it is reached
)


@inline
def _refresh_priors(m: State) -> None:
    if m.priors_for != m.n_known + 1:
        m.priors_for = m.n_known + 1
        m.log_go = math.log1p(-m.beta) if m.beta else (1 - max(m.n_known, 2)) * math.log(2)
        for lengths in range(1, len(m.priors)):
            m.priors[lengths] = math.log(-math.expm1(lengths * m.log_go)) - lengths * m.log_go


@outline
def _odds_above(m: State, odds: float, lengths: int) -> float:
    """The odds of a context whose only child has these odds over so many lengths."""
    going = lengths * m.log_go - odds
    stopping = m.priors[lengths] + lengths * m.log_go
    return -max(going, stopping) - math.log1p(math.exp(-abs(going - stopping)))


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(WEIGHTING, address)
    _refresh_priors(m)
    going = 1.0
    above = -1
    m.spread = 0.0
    for i in range(m.n_levels):
        odds = m.notes[i].odds / m.unit
        depth = min(m.depths[i], m.length)
        if depth < m.depths[i]:  # the context parts from this node's midway
            odds = _odds_above(m, odds, m.depths[i] - depth)
        logit = odds + m.priors[max(depth - above, 1)]
        stop = 1 / (1 + math.exp(-max(logit, -700))) if depth < m.reach and logit < 40 else 1.0
        m.stops[i] = stop
        markov.add_half(m, i, going * stop)
        going *= 1 - stop
        above = depth
    markov.finish(m, going)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(WEIGHTING, address)
    half = markov.n_outcomes(m) / 2
    m.notes_changed = 1
    below = 0.0
    for i in range(m.n_levels - 1, -1, -1):
        own = (m.counts[i] / m.unit + 0.5) / (m.totals[i] / m.unit + half)
        if below:
            m.notes[i].odds += m.unit * math.log(own / below)
            below = max(below + m.stops[i] * (own - below), TINY)
        else:
            below = own


@Entry
def split(address: int, lengths: int) -> None:
    m = view(WEIGHTING, address)
    _refresh_priors(m)
    m.notes[0].odds = m.unit * _odds_above(m, m.notes[1].odds / m.unit, lengths)


@Entry
def fade(address: int, factor: float) -> None:
    view(WEIGHTING, address).notes[0].odds *= factor
