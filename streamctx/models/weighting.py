"""Context tree weighting."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from streamctx import settings
from streamctx.kernels import weighting
from streamctx.models.learner import MAX_DEPTH
from streamctx.models.trie_model import TrieModel
from streamctx.snapshot import require
from streamctx.symbols import Symbol
from streamctx.trees import entropy, survey
from streamctx.trees.posterior import Posterior
from streamctx.trees.tree import Tree


class ContextTreeWeighting(TrieModel):
    """The exact Bayesian mixture of all context trees up to `max_depth`, with add-1/2 leaves.

    `beta` is the prior probability that a context is a leaf. The default, 1 - 2**(1 - A) for A
    symbols, is that of Kontoyiannis and others (2022); 1/2 is that of Willems, Shtarkov and
    Tjalkens (1995). See `Model` for the other arguments.

    >>> model = ContextTreeWeighting(max_depth=4, alphabet="ab")
    >>> model.learn_sequence("aab" * 50, context="baab")
    >>> sorted(model.map_tree().leaves)
    [('a', 'a'), ('b',), ('b', 'a')]
    """

    _LAYOUT, _RULE = weighting.WEIGHTING, weighting

    def __init__(
        self,
        max_depth: int = 16,
        beta: float | None = None,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
    ) -> None:
        self.max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
        self.beta = beta if beta is None else settings.number("beta", beta, 0, 1)
        if beta in (0, 1):
            raise ValueError(f"beta must lie strictly between 0 and 1, not at {beta}.")
        self._build(self.max_depth, by, alphabet, max_size, half_life)

    def map_tree(self) -> Tree:
        """The most probable tree, with its `posterior`. Unseen leaves are included."""
        return self.map_trees(1)[0]

    def map_trees(self, k: int) -> list[Tree]:
        """The `k` most probable trees, likeliest first, or all of them if there are fewer."""
        with self._lock:
            return self._posterior().top(k)

    def sample_trees(self, n: int, seed: int | None = None) -> list[Tree]:
        """`n` trees drawn independently from the posterior, each with its `posterior`."""
        with self._lock:
            return self._posterior().sample(n, seed)

    def entropy_rate(self, seed: int | None = None) -> entropy.EntropyRate:
        """The source's bits a symbol: the posterior's `mean`, and its central 95% `interval`."""
        with self._lock:
            return entropy.entropy_rate(self._posterior(), seed)

    def _posterior(self) -> Posterior:
        return Posterior(self._counts(), self.max_depth, self.beta)

    def _prepare(self) -> int:
        store = self._store
        store.beta = self.beta or 0.0
        store.allot("priors", len(store.levels))
        store.allot("stops", len(store.levels))
        return store.priors.nbytes + store.stops.nbytes

    def _rescale(self, factor: float) -> None:
        self._store.nodes["odds"][: self._store.n_nodes] *= factor

    def _absorb(self, other: Self, code_map: np.ndarray) -> None:
        super()._absorb(other, code_map)
        counts = self._counts()
        rows = counts.rows(survey.EVERYTHING)
        terms = counts.kt_terms(rows, counts.n_symbols + self._store.is_open)
        odds = np.empty(len(rows))
        weighting.mix(self._address, rows, terms, odds)
        self._store.nodes["odds"][rows["node"]] = odds * self._store.unit

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        odds = self._store.nodes["odds"][: self._store.n_nodes]
        require(odds.min() > -1e30 and odds.max() < 1e30, "a context's odds are out of range")
