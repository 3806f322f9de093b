"""How well a model predicts a sample."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine.listing import MOST_GUESSES
from streamctx.kernels.queries import LEFT_OUT
from streamctx.models.base import Model
from streamctx.symbols import Symbol


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Means over the symbols, gaps left out. A new symbol counts as a wrong guess.

    An event whose symbol was excluded counts towards `n` and `bits` only.
    """

    surprises: np.ndarray  # in bits; NaN at a gap
    ranks: np.ndarray  # each symbol's place among the guesses, from 0 up to max(k, 3) for any later
    k: int = 3

    @classmethod
    def of(
        cls, surprises: np.ndarray, ranks: np.ndarray, is_left_out: np.ndarray, k: int
    ) -> Report:
        return cls(surprises, np.where(is_left_out, LEFT_OUT, np.minimum(ranks, max(k, 3))), k)

    @property
    def n(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.surprises)))

    @property
    def n_ranked(self) -> int:
        return int(np.count_nonzero(self.ranks != LEFT_OUT))

    @property
    def bits(self) -> float:
        return _mean(np.nansum(self.surprises), self.n)

    @property
    def accuracy(self) -> float:
        return _mean(len(self._ranks_below(1)), self.n_ranked)

    @property
    def top3(self) -> float:
        return _mean(len(self._ranks_below(3)), self.n_ranked)

    @property
    def recall(self) -> float:
        """How often the symbol was among the first `k` guesses."""
        return _mean(len(self._ranks_below(self.k)), self.n_ranked)

    @property
    def mrr(self) -> float:
        """The mean reciprocal rank: 1 for the first guess, 1/2 for the second, 0 past `k`."""
        return _mean(np.sum(1 / (self._ranks_below(self.k) + 1)), self.n_ranked)

    def _ranks_below(self, limit: int) -> np.ndarray:
        return self.ranks[(self.ranks != LEFT_OUT) & (self.ranks < limit)]

    def __repr__(self) -> str:
        at_k = f"recall@{self.k} {self.recall:.1%}, MRR@{self.k} {self.mrr:.1%}"
        return (
            f"{self.n:,} symbols: {self.bits:.3f} bits a symbol, accuracy {self.accuracy:.1%}, "
            + (f"top3 {self.top3:.1%}" if self.k == 3 else at_k)
        )


def _mean(total: float, n: int) -> float:
    return float(total) / n if n else math.nan


def evaluate(
    model: Model,
    symbols: Iterable[Symbol],
    keys: Iterable[Symbol] | None = None,
    learn: bool = True,
    k: int = 3,
    exclude: Iterable[Symbol] | None = None,
    fields: Any = None,
    times: Any = None,
    given: Any = None,
) -> Report:
    """Predict each symbol and then learn it, as `update_many` does.

    With `learn=False` the model is left unchanged and the streams are new ones, as in `score`.
    Recall and MRR count the first `k` guesses. Symbols in `exclude` are never guessed.

    >>> import streamctx as sc
    >>> evaluate(sc.Predictor(), "abc" * 100).accuracy > 0.95
    True
    """
    if not isinstance(model, Model):
        raise TypeError(f"evaluate needs a streamctx model, not a {type(model).__name__}.")
    k = settings.whole("k", k, 1, MOST_GUESSES)
    return Report(*model.ranked(symbols, keys, learn, max(k, 3), exclude, fields, times, given), k)
