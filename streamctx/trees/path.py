"""Every champion tree of a sample."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx import settings
from streamctx.symbols import Symbol
from streamctx.trees import criteria, smc, survey
from streamctx.trees.champions import Champions, Cost
from streamctx.trees.survey import Counts
from streamctx.trees.tree import Tree

if TYPE_CHECKING:
    from streamctx.plotting import Picture


class ChampionPath(Sequence[Tree]):
    """The trees that minimise log-loss + alpha * cost * ln n for some alpha, smallest first.

    They are nested. A tree is made only when asked for, but these arrays describe them all:

    sizes
        Their numbers of leaves.
    log_likelihoods
        In nats.
    alphas
        The least alpha at which each is the champion.
    """

    def __init__(self, counts: Counts, cost: Cost, alpha_in_use: float | None = None) -> None:
        self._champions = Champions(counts.frozen(), cost)
        self._alpha_in_use = alpha_in_use
        self.sizes = self._champions.sizes()
        self.log_likelihoods = self._champions.log_likelihoods()
        self.alphas = self._champions.bounds[1:]
        for array in self.sizes, self.log_likelihoods, self.alphas:
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self._champions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no champion {index}: the path has {len(self):,}.")
        champions, index = self._champions, index % len(self)
        rows = survey.subtree(champions.rows, champions.ranks <= index)
        return Tree(champions.counts, rows, champions.alpha_range(index))

    def at(self, alpha: float) -> Tree:
        """The champion for that alpha; at a tie, the smaller."""
        alpha = alpha if alpha == math.inf else settings.number("alpha", alpha)
        return self[self._champions.index_at(alpha)]

    def with_size(self, n: int) -> Tree:
        """The largest champion that has at most `n` leaves."""
        return self[np.searchsorted(self.sizes, settings.whole("n", n, self.sizes[0]), "right") - 1]

    def best(self) -> Tree:
        """The tree that a `ContextTree` picks by default: the best by leave-one-out."""
        return self[criteria.best_held_out(self._champions)]

    def smc(self, sample: Iterable[Symbol], seed: int | None = None) -> Tree:
        """The champion that the smallest maximizer criterion picks, by resampling the sample."""
        counts = self._champions.counts
        codes = np.concatenate([np.zeros(0, np.int32), *counts.vocabulary.encode_all(sample)])
        return self[smc.choose(self._champions, counts.trace(codes), codes, seed)]

    def plot(self, sample: Iterable[Symbol] | None = None, seed: int | None = 0) -> Picture:
        """Log-loss against size, marking what each criterion picks. `smc` needs the sample."""
        from streamctx.trees.drawing import plot_path

        counts = self._champions.counts
        to_bits = -1 / (max(counts.n, 1) * math.log(2))
        picks = {}
        for name in "loo", "bic", "aic", "mdl", "kt", "context", "psa":
            rows = survey.subtree(*getattr(criteria, name)(counts))
            likelihood = counts.root_likelihood(rows) + rows["gain"].sum()
            picks[name] = int(survey.are_leaves(rows).sum()), likelihood * to_bits
        trees = {} if sample is None else {"smc": self.smc(sample, seed)}
        if self._alpha_in_use is not None:
            trees["prequential"] = self.at(self._alpha_in_use)
        picks |= {name: (len(tree), tree.log_likelihood * to_bits) for name, tree in trees.items()}
        return plot_path(self.sizes, self.log_likelihoods * to_bits, picks)

    def __repr__(self) -> str:
        return f"<ChampionPath of {len(self):,} trees, up to {self.sizes[-1]:,} leaves>"
