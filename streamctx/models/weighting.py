"""Context tree weighting."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine import MAX_DEPTH, Engine, Rule
from streamctx.kernels.rules import weighting
from streamctx.kernels.trie import arrays
from streamctx.models.trie_model import TrieModel, counts_of
from streamctx.symbols import Symbol
from streamctx.trees import entropy
from streamctx.trees.posterior import Posterior
from streamctx.trees.tree import Tree


class Weighting(Rule):
    layout = weighting.WEIGHTING
    note_ranges = {"odds": (-1e30, 1e30)}  # noqa: RUF012

    def __init__(self, depth: int, beta: float | None) -> None:
        super().__init__(depth, weigh=weighting.weigh, adapt=weighting.adapt)
        self.entries.update(split=weighting.split, fade=weighting.fade)
        self._beta = beta

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        store = self.store
        store.beta = self._beta or 0.0
        store.allot("priors", len(store.path))
        store.allot("stops", len(store.path))
        return store.priors.nbytes + store.stops.nbytes

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        """The odds follow from the counts."""
        posterior = Posterior(counts_of(engine), self.depth, self._beta)
        arrays.write_notes(self.store, posterior.rows["node"], posterior.odds * self.store.unit)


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
        self._build(Weighting(self.max_depth, self.beta), by, alphabet, max_size, half_life)

    def map_tree(self) -> Tree:
        """The most probable tree, with its `posterior`. Unseen leaves are included."""
        return self.map_trees(1)[0]

    def map_trees(self, k: int) -> list[Tree]:
        """The `k` most probable trees, likeliest first, or all of them if there are fewer."""
        with self._engine.lock:
            return self._posterior().top(k)

    def sample_trees(self, n: int, seed: int | None = None) -> list[Tree]:
        """`n` trees drawn independently from the posterior, each with its `posterior`."""
        with self._engine.lock:
            return self._posterior().sample(n, seed)

    def entropy_rate(self, seed: int | None = None) -> entropy.EntropyRate:
        """The source's bits a symbol: the posterior's `mean`, and its central 95% `interval`."""
        with self._engine.lock:
            return entropy.entropy_rate(self._posterior(), seed)

    def _posterior(self) -> Posterior:
        return Posterior(counts_of(self._engine), self.max_depth, self.beta)
