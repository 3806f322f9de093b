"""A context tree that prunes itself again as symbols arrive."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine import MAX_DEPTH
from streamctx.models.pruning import ALPHAS, Criterion, Pruned
from streamctx.models.trie_model import TrieModel, counts_of
from streamctx.symbols import Symbol
from streamctx.trees import survey
from streamctx.trees.champions import COSTS, Champions
from streamctx.trees.survey import Counts
from streamctx.trees.tree import Tree

CRITERIA = ("loo", "bic", "aic", "mdl", "kt", "smc", "prequential", "context", "psa")


class ContextTree(TrieModel):
    """Counts every context up to `max_depth`, and predicts with one pruned tree of them.

    criterion
        What picks the tree: "loo", "bic", "aic", "mdl", "kt", "smc", "prequential", "context" or
        "psa". The default is "loo", leave-one-out; or "bic" if `cost` is "df".
    alpha, n_contexts
        Either picks a champion directly: that of a penalty, or the largest within a size.
    cost
        Of a leaf: "leaves" or "df".
    cutoff
        For "context" and "psa".
    reprune_every
        In symbols. By default it prunes whenever the stream has grown by half, and at least once
        in each half-life. Between prunings the tree keeps its shape, and its counts go on.
    seed
        For "smc".

    See `Model` for the other arguments.

    >>> model = ContextTree()
    >>> model.learn_sequence("aab" * 100)
    >>> len(model.tree), model.predict_one({"context": "baa"})
    (3, 'b')
    """

    def __init__(
        self,
        max_depth: int = 16,
        criterion: str | None = None,
        alpha: float | None = None,
        n_contexts: int | None = None,
        cost: str = "leaves",
        cutoff: float | None = None,
        reprune_every: int | None = None,
        seed: int | None = None,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
        use: Iterable[Any] | None = None,
    ) -> None:
        self.max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
        if criterion is None:
            criterion = "loo" if cost == "leaves" else "bic"
        self.criterion = settings.one_of("criterion", criterion, CRITERIA)
        self.alpha = None if alpha is None else settings.number("alpha", alpha)
        self.n_contexts = (
            None if n_contexts is None else settings.whole("n_contexts", n_contexts, 1)
        )
        self.cost = settings.one_of("cost", cost, COSTS)
        self.cutoff = None if cutoff is None else settings.number("cutoff", cutoff)
        every = reprune_every
        self.reprune_every = None if every is None else settings.whole("reprune_every", every, 1)
        self.seed = None if seed is None else settings.whole("seed", seed)
        self._refuse_contradictions()
        self._shown: tuple[tuple[int, int], Tree] | None = None  # a moment, and the tree then
        picks = Criterion(criterion, self.alpha, self.n_contexts, cost, self.cutoff, self.seed)
        self._rule = Pruned(self.max_depth, picks, self.reprune_every)
        self._build(self._rule, by, alphabet, max_size, half_life, use)

    def __setattr__(self, name: str, value: Any) -> None:
        """A new `alpha`, `cutoff` or the like holds from the next pruning on."""
        super().__setattr__(name, value)
        if name in Criterion._fields and hasattr(self, "_rule"):
            self._rule.criterion = self._rule.criterion._replace(**{name: value})

    def _refuse_contradictions(self) -> None:
        chosen = [name for name in ("alpha", "n_contexts") if getattr(self, name) is not None]
        chosen += [f"criterion={self.criterion!r}"] * (self.criterion not in ("loo", "bic"))
        if len(chosen) > 1:
            raise ValueError(f"{chosen[0]} and {chosen[1]} each pick the tree. Give only one.")
        if self.cutoff is not None and self.criterion not in ("context", "psa"):
            raise ValueError("cutoff is only for criterion='context' or criterion='psa'.")
        if self.cost != "leaves" and self.criterion in ("kt", "context", "psa"):
            raise ValueError(f"criterion={self.criterion!r} has no use for cost={self.cost!r}.")

    @property
    def tree(self) -> Tree:
        """The tree that predicts now, with its counts as they stand."""
        engine = self._engine
        with engine.lock:
            engine.pay()
            moment = engine.store.clock, self._rule.n_prunings
            if self._shown is None or self._shown[0] != moment:
                counts = counts_of(engine)
                rows = counts.marked_rows(engine.store.chosen)
                self._shown = moment, Tree(counts, rows, self._alpha_range(counts, rows))
            return self._shown[1]

    def reprune(self) -> Tree:
        """Prune now."""
        with self._engine.lock:
            self._engine.maintain()
            return self.tree

    def _alpha_range(self, counts: Counts, rows: np.ndarray) -> tuple[float, float] | None:
        """Where a tree is the champion of the counts, if it is one."""
        champions = Champions.reaching(counts, self.cost, int(survey.are_leaves(rows).sum()))
        n_rows = np.cumsum(np.bincount(champions.ranks, minlength=len(champions)))
        index = int(np.searchsorted(n_rows[: len(champions)], len(rows)))
        nodes = champions.rows["node"][champions.ranks <= index]
        if index < len(champions) and np.array_equal(np.sort(nodes), np.sort(rows["node"])):
            return champions.alpha_range(index)
        return None

    def _learned_alpha(self) -> float | None:
        return float(ALPHAS[self._engine.store.chosen]) if self.criterion == "prequential" else None
