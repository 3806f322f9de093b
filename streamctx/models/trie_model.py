"""What the models that count every context have in common."""

from __future__ import annotations

from streamctx.engine import Engine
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
        with self._engine.lock:
            return ChampionPath(counts_of(self._engine), cost, self._learned_alpha())

    def counts(self) -> Counts:
        """A copy of every context's counts, for `streamctx.trees` to work on."""
        with self._engine.lock:
            return counts_of(self._engine).frozen()

    def _learned_alpha(self) -> float | None:
        return None


def counts_of(engine: Engine) -> Counts:
    evicted = engine.budget.evicted
    is_whole = not (engine.budget.has_swept or evicted["contexts"] or evicted["symbols"])
    return Counts(engine.store, engine.alphabet, is_whole)
