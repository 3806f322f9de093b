"""What the models that count every context have in common."""

from __future__ import annotations

from streamctx.models.base import Model
from streamctx.trees.champions import Cost
from streamctx.trees.path import ChampionPath
from streamctx.trees.survey import Counts


class TrieModel(Model):
    """A model whose counts can also be pruned into context trees."""

    def champions(self, cost: Cost = "leaves") -> ChampionPath:
        """Every champion tree of the counts so far. The path keeps its own copy of them.

        A leaf's `cost` is 1 for "leaves"; its distinct successors less one, and at least 1, for
        "df"; or any positive function of its context.
        """
        with self._lock:
            return ChampionPath(self._counts(), cost, self._learned_alpha())

    def _learned_alpha(self) -> float | None:
        return None

    def _counts(self) -> Counts:
        exact = self.half_life is None and not (
            self._evicted["contexts"] + self._evicted["symbols"]
        )
        return Counts(self._store, self._alphabet, exact)
