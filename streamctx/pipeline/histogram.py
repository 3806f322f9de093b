"""The upper quantiles of recent surprises."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.snapshot import require

STEPS = 64  # bins in a bit
BINS = 128 * STEPS
GULF = 3.0  # bits


class Histogram:
    """Surprises fade over `memory` later ones; sooner at first, while a model improves fastest."""

    def __init__(self, memory: float) -> None:
        self.memory = memory
        self.n = 0
        self._counts = np.zeros(BINS)

    def add(self, surprises: np.ndarray) -> None:
        self.n += len(surprises)
        self._counts *= math.exp(-len(surprises) / min(self.memory, self.n))
        self._counts[self._counts < 1e-9] = 0  # or they end as slow, subnormal floats
        bins = np.minimum(surprises * STEPS, BINS - 1).astype(np.intp)
        self._counts += np.bincount(bins, minlength=BINS)

    def levels(self, *shares: float) -> list[float]:
        """For each share, the level that about so many surprises exceed.

        Surprises that tie all lie under it. But it is never set by a few outliers beyond a gulf,
        which would hide the next of their kind.
        """
        tail, levels = np.cumsum(self._counts[::-1]), []

        def edge(above: float) -> float:
            return (BINS - int(np.searchsorted(tail, above, "right"))) / STEPS

        for share in shares:
            due = share * float(tail[-1])
            level = min(edge(max(due - 0.5, due / 2)), edge(1.4 * due + 2) + GULF)
            # If less than one is due, the level lies beyond the data. A bit halves a probability.
            levels.append(level + max(-math.log2(due), 0))
        return levels

    def state(self) -> list[Any]:
        return [self.n, np.trim_zeros(self._counts, "b").copy()]

    def restore(self, state: list[Any]) -> None:
        self.n, counts = settings.whole("n", state[0]), state[1]
        require(np.all((counts >= 0) & (counts <= self.n)), "its surprises are miscounted")
        require(bool(self.n) == counts.any(), "its surprises are missing")
        self._counts[: len(counts)] = counts
