"""Context tree weighting."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from streamctx import settings
from streamctx.kernels import weighting
from streamctx.models.learner import MAX_DEPTH
from streamctx.models.trie_model import TrieModel
from streamctx.snapshot import require
from streamctx.symbols import Symbol
from streamctx.trees import criteria, survey
from streamctx.trees.survey import Counts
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
        if self.beta is not None and self.beta < 0.5:
            raise ValueError(
                "map_tree needs a beta of at least 0.5. Below that, the most probable tree goes on "
                "splitting contexts that never occurred."
            )
        with self._lock:
            counts = self._counts()
            rows, terms, _, log_evidence = self._mix(counts)
            own, left = terms
            log_go, n_branches = self._store.log_go, len(counts.branch_codes)
            log_stop = math.log1p(-math.exp(log_go))  # not charged at full depth
            shortest, depth = survey.above(rows) + 1, rows["depth"].astype(np.int64)
            regular = ~rows["optional"]
            n_children = np.bincount(rows["parent"][1:], regular[1:], len(rows))
            unseen = (depth - shortest) * (n_branches - 1)
            unseen = unseen + (n_branches - n_children) * (depth + 1 < self.max_depth)
            as_inner = left + (depth - shortest + 1) * log_go + unseen * log_stop
            as_leaf = own + log_stop * (regular & (shortest < self.max_depth))
            inside, best = criteria.most_probable(rows, as_leaf, as_inner)
            posterior = math.exp(min(best - log_evidence, 0))
            return Tree(counts, survey.subtree(rows, inside), posterior=posterior)

    def _mix(self, counts: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        rows = counts.rows(survey.EVERYTHING)
        terms, odds = (
            counts.kt_terms(rows, counts.n_symbols + self._store.is_open),
            np.empty(len(rows)),
        )
        return rows, terms, odds, weighting.mix(self._address, rows, terms, odds)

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
        rows, _, odds, _ = self._mix(self._counts())
        self._store.nodes["odds"][rows["node"]] = odds * self._store.unit

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        odds = self._store.nodes["odds"][: self._store.n_nodes]
        require(odds.min() > -1e30 and odds.max() < 1e30, "a context's odds are out of range")
