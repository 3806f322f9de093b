"""The posterior of the entropy rate, after Papageorgiou and Kontoyiannis (2023)."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln

from streamctx.kernels import entropy
from streamctx.kernels.codes import END_CODE, START_CODE
from streamctx.trees.posterior import Posterior
from streamctx.trees.shapes import UNSEEN, Shape

MOST_DRAWS = 1000
FEWEST_DRAWS = 80
MOST_TRANSITIONS = 20_000_000  # of one tree's chain
_PRIORS = 2 ** np.arange(-6, 8.5, 0.5)  # what a leaf may add to each count
_PARAMETERS = 20_000_000  # drawn in all, unless the fewest draws take more
_WORK = 2_000_000  # transitions followed in settling one draw, unless 200 steps take more


@dataclass(frozen=True, eq=False)
class EntropyRate:
    """In bits a symbol: the posterior mean, the central 95%, and the draws behind them."""

    mean: float
    interval: tuple[float, float]
    draws: np.ndarray = field(repr=False)


def entropy_rate(posterior: Posterior, seed: int | None) -> EntropyRate:
    """Each draw is a tree, then its leaves' probabilities, then the exact rate of that source."""
    if not posterior.counts.n:
        raise ValueError("An entropy rate needs a sample, and no symbols have been learned.")
    rng = np.random.default_rng(seed)
    drawn, n_parameters = [], 0
    for shape, _ in posterior.shapes(MOST_DRAWS, rng):
        drawn.append(shape)
        n_parameters += len(shape.rows) * posterior.counts.n_symbols
        if n_parameters > _PARAMETERS and len(drawn) >= FEWEST_DRAWS:
            break
    drawn.sort(key=_name)
    rates = []
    for _, group in itertools.groupby(drawn, _name):
        same = list(group)
        source = _Source(posterior, same[0])
        rates += [source.draw_rate(rng) for _ in same]
    draws = rng.permutation(rates)
    low, high = np.quantile(draws, [0.025, 0.975], method="weibull").tolist()
    return EntropyRate(float(draws.mean()), (low, high), draws)


def _name(shape: Shape) -> bytes:
    return shape.parents.tobytes()


def _prior_odds(leaves: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
    """The log posterior, less a constant, of each of `_PRIORS`, given the leaves' counts.

    A fixed 1/2 would pull an even source's rate down, and a sparse one's up, by more than the
    width of the interval once the tree has many leaves.
    """
    priors, totals = _PRIORS[:, None], np.bincount(leaves, counts)
    cells = gammaln(counts + priors) - gammaln(priors)
    sums = gammaln(totals + width * priors) - gammaln(width * priors)
    return cells.sum(axis=1) - sums.sum(axis=1) - np.log2(2 * _PRIORS) ** 2 / 8


class _Source:
    """One tree, as a chain. A letter is a known code's place; END's also stands for START."""

    def __init__(self, posterior: Posterior, shape: Shape) -> None:
        counts = posterior.counts
        n_codes, width = counts.n_codes, counts.n_symbols
        letter_of = np.where(counts.known, np.cumsum(counts.known) - 1, -1)
        letter_of[START_CODE] = letter_of[END_CODE]
        seen = np.flatnonzero(shape.rows != UNSEEN)
        keys, values = counts.table(posterior.rows[shape.rows[seen]])
        nodes = seen[keys // n_codes]
        self._counts = np.zeros((len(shape.rows), width))
        self._counts[nodes, letter_of[keys % n_codes]] = values
        in_leaf = ~np.isin(nodes, shape.parents)
        self._odds = _prior_odds(nodes[in_leaf], values[in_leaf], width)
        if shape.depth:
            self._make_chain(shape, letter_of[shape.codes], width)

    def _make_chain(self, shape: Shape, letters: np.ndarray, width: int) -> None:
        reachable = letters >= 0  # a stream's opening is not, unless streams end
        reachable[0] = True
        for _ in range(shape.depth):
            reachable[1:] &= reachable[shape.parents[1:]]
        nodes = np.flatnonzero(reachable)
        parents = np.searchsorted(nodes, shape.parents[nodes])
        most_lines = len(np.unique(parents)) * shape.depth
        inner, emitters = np.zeros((2, most_lines, width), np.int32)
        n_lines = entropy.close(parents, letters[nodes], inner, emitters)
        if n_lines * width * width > MOST_TRANSITIONS:
            raise ValueError(
                f"The entropy rate needs a chain of over {MOST_TRANSITIONS:,} transitions. "
                "Use a smaller max_depth, or fewer symbols."
            )
        self._successors = np.empty((n_lines * width, width), np.int32)
        entropy.link(inner[:n_lines], self._successors)
        self._emitters = nodes[emitters[:n_lines].ravel()]
        visits = (self._counts.sum(axis=1) + 1)[self._emitters] * (inner[:n_lines].ravel() == 0)
        visits /= np.bincount(self._emitters)[self._emitters]
        self._start = visits / visits.sum()

    def draw_rate(self, rng: np.random.Generator) -> float:
        prior = _PRIORS[np.argmax(self._odds + rng.gumbel(size=len(_PRIORS)))]
        chances = np.maximum(rng.standard_gamma(self._counts + prior), 1e-300)
        chances /= chances.sum(axis=1, keepdims=True)
        bits = 0.0 - (chances * np.log2(chances)).sum(axis=1)
        if len(bits) == 1:
            return float(bits[0])
        shares = self._start.copy()
        most_steps = max(math.ceil(_WORK / self._successors.size), 200)
        entropy.settle(self._successors, self._emitters, chances, shares, most_steps)
        return float(shares @ bits[self._emitters])
