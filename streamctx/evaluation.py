"""How well a model predicts a sample."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from streamctx.models.base import Model
from streamctx.symbols import Symbol


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Means over the symbols, gaps left out. A new symbol counts as a wrong guess."""

    surprises: np.ndarray  # in bits; NaN at a gap
    ranks: np.ndarray  # each symbol's place among the guesses: 0, 1, 2, or 3 for any later

    @property
    def n(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.surprises)))

    @property
    def bits(self) -> float:
        return self._mean(np.nansum(self.surprises))

    @property
    def accuracy(self) -> float:
        return self._mean(np.count_nonzero(self.ranks < 1))

    @property
    def top3(self) -> float:
        return self._mean(np.count_nonzero(self.ranks < 3))

    def _mean(self, total: float | np.integer) -> float:
        return float(total) / n if (n := self.n) else math.nan

    def __repr__(self) -> str:
        return (
            f"{self.n:,} symbols: {self.bits:.3f} bits a symbol, "
            f"accuracy {self.accuracy:.1%}, top3 {self.top3:.1%}"
        )


def evaluate(
    model: Model,
    symbols: Iterable[Symbol],
    keys: Iterable[Symbol] | None = None,
    learn: bool = True,
) -> Report:
    """Predict each symbol and then learn it, as `update_many` does.

    With `learn=False` the model is left unchanged and the streams are new ones, as in `score`.

    >>> import streamctx as sc
    >>> evaluate(sc.Predictor(), "abc" * 100).accuracy > 0.95
    True
    """
    if not isinstance(model, Model):
        raise TypeError(f"evaluate needs a streamctx model, not a {type(model).__name__}.")
    return Report(*model.ranked(symbols, keys, learn))
