"""Log-loss as a river metric. Importing this module imports `river.metrics`, which is slow."""

from __future__ import annotations

import math
from typing import Any

from river import metrics

from streamctx import settings
from streamctx.symbols import Symbol, is_gap


class LogLoss(metrics.base.MeanMetric, metrics.base.MultiClassMetric):
    """Mean surprise in bits, with a charge for a label that is missing from the prediction.

    river's `CrossEntropy` charges nothing for such a label. Gaps are left out.

    Parameters
    ----------
    floor
        The least probability that a label is taken to have had. The default costs 49.8 bits.

    Examples
    --------
    >>> metric = LogLoss(floor=2**-10)
    >>> metric.update("a", {"a": 0.25, "b": 0.75})
    >>> metric.update("c", {"a": 0.25, "b": 0.75})
    >>> metric.get()
    6.0
    """

    _fmt = ".4f"

    def __init__(self, floor: float = 1e-15) -> None:
        super().__init__()
        self.floor = settings.number("floor", floor, 1e-300, 1)

    @property
    def bigger_is_better(self) -> bool:
        return False

    @property
    def requires_labels(self) -> bool:
        return False

    def update(self, y_true: Symbol, y_pred: Any, w: float = 1.0) -> None:
        if not is_gap(y_true):
            super().update(y_true, y_pred, w)

    def revert(self, y_true: Symbol, y_pred: Any, w: float = 1.0) -> None:
        if not is_gap(y_true):
            super().revert(y_true, y_pred, w)

    def _eval(self, y_true: Symbol, y_pred: dict[Symbol, float]) -> float:
        return 0.0 - math.log2(min(max(self.floor, y_pred.get(y_true, 0.0)), 1.0))
