"""The rule of context tree weighting: an exact Bayesian mixture of all trees.

Each node keeps `odds`, the logarithm of its own Krichevsky-Trofimov probability over the product
of its children's mixtures, times `unit` so that it fades as counts do. The prior is applied when
predicting, because it depends on how many lengths the node stands for.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import markov, tables
from streamctx.kernels.compiling import Entry, inline, kernel, outline
from streamctx.kernels.layout import CORE, TINY, Record, State
from streamctx.kernels.store import Layout, view

WEIGHTING = Layout(
    "Weighting",
    CORE,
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
    stream, going, above = m.streams[slot], 1.0, -1
    m.spread = 0.0
    for i in range(m.n_levels):
        node = m.nodes[m.levels[i].node]
        odds, depth = node.odds / m.unit, min(node.depth, stream.length)
        if depth < node.depth:  # the context parts from this node's midway
            odds = _odds_above(m, odds, node.depth - depth)
        if depth == stream.reach:
            stop = 1.0
        else:
            logit = odds + m.priors[max(depth - above, 1)]
            stop = 1 / (1 + math.exp(-logit)) if logit < 40 else 1.0
        m.stops[i], above = stop, depth
        markov.add_half(m, i, going * stop)
        going *= 1 - stop
    markov.finish(m, going)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(WEIGHTING, address)
    below, half = 0.0, markov.n_outcomes(m) / 2
    for i in range(m.n_levels - 1, -1, -1):
        node = m.nodes[m.levels[i].node]
        own = (m.levels[i].count / m.unit + 0.5) / (node.total / m.unit + half)
        if below:
            node.odds += m.unit * math.log(own / below)
            below = max(below + m.stops[i] * (own - below), TINY)
        else:
            below = own


@Entry
def split(address: int, upper: int, lower: int) -> None:
    m = view(WEIGHTING, address)
    _refresh_priors(m)
    lengths = m.nodes[lower].depth - m.nodes[upper].depth
    m.nodes[upper].odds = m.unit * _odds_above(m, m.nodes[lower].odds / m.unit, lengths)


@inline
def _log_kt(m: State, node: Record, taken: np.ndarray, half: float) -> float:
    """The log KT probability of a node's counts less those `taken`, which it clears."""
    total = log_p = 0.0
    for place in range(tables.width(node)):
        code, count, _ = tables.successor(m, node, place)
        count = (count - taken[code]) / m.unit
        taken[code] = 0.0
        if count > 1e-9:
            log_p += math.lgamma(count + 0.5) - math.lgamma(0.5)
            total += count
    return log_p + math.lgamma(half) - math.lgamma(total + half) if total else 0.0


@kernel
def kt_terms(address: int, rows: np.ndarray, half: float, terms: np.ndarray) -> None:
    """For each row, the log KT probabilities of its counts and of those its children leave."""
    m = view(CORE, address)
    taken, child = np.zeros(m.n_codes), 1
    for index in range(len(rows)):
        node = m.nodes[rows[index].node]
        terms[0, index] = terms[1, index] = _log_kt(m, node, taken, half)
        first = child
        while child < len(rows) and rows[child].parent == index:
            below = m.nodes[rows[child].node]
            for place in range(tables.width(below)):
                code, count, _ = tables.successor(m, below, place)
                taken[code] += count
            child += 1
        if child > first:
            terms[1, index] = _log_kt(m, node, taken, half)


@kernel
def mix(address: int, rows: np.ndarray, terms: np.ndarray, odds: np.ndarray) -> float:
    """Work out every row's odds from the counts alone. Returns the sample's log probability."""
    m = view(WEIGHTING, address)
    _refresh_priors(m)
    below, mixture = terms[1].copy(), 0.0
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        odds[index] = terms[0, index] - below[index]
        lengths = row.depth - rows[row.parent].depth if index else 1
        mixture = terms[0, index] - _odds_above(m, odds[index], lengths)
        below[row.parent] += mixture
    return mixture
