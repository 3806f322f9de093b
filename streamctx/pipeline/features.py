"""A model's prediction as features for another learner."""

from __future__ import annotations

import heapq
from typing import Any, Self

from river import base

from streamctx import settings
from streamctx.models.base import Model
from streamctx.pipeline.inner import model_or_default, restored_model
from streamctx.snapshot import Snapshotted, contents_of
from streamctx.symbols import Symbol


class ProbabilityFeatures(Snapshotted, base.Transformer):
    """Gives a model's next-symbol probabilities as features, and teaches it each label.

    Join it to other fields with `+`, so that the next learner can weigh them against the past.

    Parameters
    ----------
    model
        Any streamctx model; by default a `Predictor`. Its `by` says which field holds the key.
    k
        Only this many of the likeliest symbols become features.
    prefix
        What the features' names begin with.

    Examples
    --------
    >>> features = ProbabilityFeatures()
    >>> for symbol in "ababababa":
    ...     features.learn_one({}, symbol)
    >>> list(features.transform_one({}))
    ["next='b'", "next='a'"]
    """

    def __init__(self, model: Model | None = None, k: int = 32, prefix: str = "next") -> None:
        self.model: Model = model_or_default(model)
        self.k: int = settings.whole("k", k, 1)
        self.prefix: str = str(prefix)

    @property
    def _supervised(self) -> bool:
        return True

    def transform_one(self, x: dict[Any, Any]) -> dict[str, float]:
        chances = self.model.predict_proba_one(x)
        best = heapq.nlargest(self.k, chances, key=chances.__getitem__)
        return {f"{self.prefix}={symbol!r}": chances[symbol] for symbol in best}

    def learn_one(self, x: dict[Any, Any], y: Symbol) -> None:
        self.model.learn_one(x, y)

    @property
    def _raw_memory_usage(self) -> int:
        return self.model.n_bytes

    def locked(self) -> Any:
        return self.model.locked()

    def _state(self) -> dict[str, Any]:
        return {"model": contents_of(self.model), "k": self.k, "prefix": self.prefix}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(restored_model(state["model"]), state["k"], state["prefix"])
