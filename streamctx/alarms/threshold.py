"""The level that a chosen share of ordinary surprises pass.

Everything is counted in units: events, or finished streams.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.alarms import records
from streamctx.kernels.jit import kernel

STEPS = 64  # bins in a bit
BINS = 64 * STEPS
LEAST = 1.0  # bits; a symbol that was likelier than not is never an alarm
MEMORY = 20  # surprises fade over as many units as raise this many alarms
GULF = 3.0  # bits; a few outliers this far above the rest do not set the threshold
LIFT, MOST_LIFT = 0.1, 2.0  # bits for each alarm too many (less on a narrow tail), and in all
SPARE = 3  # alarms beyond the allowance that are still taken as ordinary
MOST_WAITING = 32


class Threshold:
    """Surprises are counted into `fresh`, and `level` stands still, until `move`.

    If it followed every surprise, enough faults would raise it above themselves. So an alarm
    counts only once alarms have proved to keep within an allowance of twice the rate.
    """

    def __init__(
        self, rate: float, warm_up: int, margin: float = 0.0, leeway: int = 2 * MEMORY
    ) -> None:
        """`margin` is in bits, and is added to the level that `rate` pass.

        `leeway` is how many more alarms it is allowed while young, each time its age grows e-fold.
        """
        self._leeway = leeway
        self._margin = margin
        self.rate = rate
        self.level = math.inf
        self.fresh = np.zeros(BINS)
        self.n = 0  # surprises counted
        self.excess = 0.0  # alarms beyond the allowance
        self.warm_up = warm_up
        self._counts = np.zeros(BINS)
        self._age = 0  # surprises counted since the start, or since `start_over`
        self._waiting: list[float] = []  # alarms that count once the excess has gone
        self._n_drained = 0  # of the fresh surprises, those whose allowance has been taken
        self._lift = 0.0
        self._tail_width = 0.0  # bits between the levels of the rate and of four times the rate

    @property
    def is_mature(self) -> bool:
        return self._age >= MEMORY / self.rate and self.level < math.inf

    def count(self, bits: float) -> None:
        self.fresh[min(int(bits * STEPS), BINS - 1)] += 1

    def allows(self, bits: float, most_excess: float) -> bool:
        """Note an alarm, and say whether alarms are within their allowance."""
        self._drain(int(self.fresh.sum()))
        self.excess = min(self.excess + 1, most_excess)
        self._waiting = [*self._waiting, bits][-MOST_WAITING:] if self.excess <= SPARE else []
        return self.excess <= SPARE

    def _drain(self, n_fresh: int) -> None:
        # A young threshold is rough, so its allowance is larger.
        allowance = max(2 * self.rate, min(self._leeway / max(self._age, 1), 0.1))
        self.excess = max(self.excess - allowance * (n_fresh - self._n_drained), 0.0)
        self._n_drained = n_fresh
        if not self.excess:
            for bits in self._waiting:
                self.count(bits)
            self._waiting = []

    def start_over(self) -> None:
        """The source has changed for good."""
        self.excess = 0.0
        self._age = 0
        self._counts *= self.warm_up / max(self._counts.sum(), self.warm_up)

    def move(self, is_frozen: bool) -> None:
        if not (n_fresh := int(self.fresh.sum())):
            return
        n_waiting = len(self._waiting)
        self._drain(n_fresh)
        if not is_frozen:
            self._absorb(n_fresh + n_waiting - len(self._waiting))
            # While alarms are held back the counts lack their tail, so the level may not fall.
            self.place(self.level if self.excess else LEAST)
        self.fresh[:] = 0
        self._n_drained = 0

    def _absorb(self, n_fresh: int) -> None:
        self.n += n_fresh
        self._age += n_fresh
        if self.is_mature and SPARE < self.excess < MOST_WAITING:
            # A mild excess may be the level's own doing, and would then hold it down for ever.
            # So the allowance's worth of the held alarms count, as if they had only just passed.
            self.fresh[min(math.ceil(self.level * STEPS), BINS - 1)] += 2 * self.rate * n_fresh
        _fade_and_add(
            self._counts, math.exp(-n_fresh / min(MEMORY / self.rate, self._age)), self.fresh
        )
        if self.level < math.inf:
            # As a model grows, rare things grow more surprising, so any quantile of the past lags.
            n_over = float(self.fresh[math.ceil(self.level * STEPS) :].sum())
            step = LIFT * min(max(self._tail_width, 0.1), 1.0)
            lift = self._lift + step * (n_over - 1.25 * self.rate * n_fresh)
            self._lift = min(max(lift, 0.0), MOST_LIFT)

    def place(self, least: float = LEAST) -> None:
        if self.n < self.warm_up:
            return
        tail = np.empty(BINS)
        _sum_from_top(self._counts, tail)
        level = _quantile(tail, self.rate, self._margin)
        self._tail_width = level - _quantile(tail, min(4 * self.rate, 0.5))
        self.level = max(level + self._lift, least)

    def state(self) -> dict[str, Any]:
        return {
            "rate": self.rate,
            "counts": records.sparse(self._counts),
            "fresh": records.sparse(self.fresh),
            "level": self.level,
            "waiting": self._waiting,
            "sums": [self.excess, self._lift, self._tail_width],
            "units": [self.n, self._age, self._n_drained],
        }

    def restore(self, state: dict[str, Any]) -> None:
        records.fill_sparse(self._counts, state["counts"])
        records.fill_sparse(self.fresh, state["fresh"])
        self.level = max(LEAST, float(state["level"]))
        self._waiting = [settings.number("surprise", bits) for bits in state["waiting"]]
        self.excess, self._lift, self._tail_width = (
            settings.number("sum", each, -BINS) for each in state["sums"]
        )
        self.n, self._age, self._n_drained = (settings.whole("n", each) for each in state["units"])
        if state["rate"] != self.rate:
            self.place()


@kernel
def _fade_and_add(counts: np.ndarray, fading: float, fresh: np.ndarray) -> None:
    for step in range(BINS):
        faded = counts[step] * fading
        counts[step] = (faded if faded >= 1e-9 else 0.0) + fresh[step]  # subnormal floats are slow


@kernel
def _sum_from_top(counts: np.ndarray, tail: np.ndarray) -> None:
    """`counts[::-1].cumsum()`, in a third of the time."""
    total = 0.0
    for step in range(BINS):
        total += counts[BINS - 1 - step]
        tail[step] = total


def _quantile(tail: np.ndarray, share: float, margin: float = 0.0) -> float:
    """The level that about this share pass. Surprises that tie all lie under it."""

    def edge(above: float) -> float:
        return (BINS - int(tail.searchsorted(above, "right"))) / STEPS

    due = max(share * float(tail[-1]), 1e-30)
    level = min(edge(max(due - 0.5, due / 2)) + margin, edge(1.4 * due + 2) + GULF)
    # If less than one is due, the level lies beyond the data. A bit halves a probability.
    return level + max(-math.log2(due), 0)
