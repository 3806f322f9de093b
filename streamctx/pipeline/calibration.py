"""Where the threshold stands, and what becomes of an alarm.

Two aims pull apart. The threshold must follow ordinary surprises, to keep the alarm rate. But if
it followed abnormal ones, or the model learned them, the detector would go blind. They are told
apart by number: alarms that keep within an allowance are ordinary, and an excess is an incident.

Everything is counted in units: events, or finished streams.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.pipeline.histogram import Histogram
from streamctx.snapshot import require
from streamctx.symbols import Symbol

LEAST = 1.0  # bits; a symbol that was likelier than not is never an alarm
MATURE = 20  # the threshold is rough until this many alarms have been due
DOUBT = 4.0  # bits; an alarm this close over a rough threshold is ordinary, and learned
NEAR = 1.0  # bits; an alarm this close over a mature one is ordinary, but not learned
LIFT, MOST_LIFT = 0.1, 2.0  # bits for each alarm too many (less on a narrow tail), and in all
INCIDENT = 1.5  # alarms beyond the allowance
FEW = 8  # a run of more alarms than this never counts towards the threshold
SUSPECT = 4  # times the rate: the share that is too surprising to learn during an incident
FLOOD = 0.1  # the share of units beyond which alarms are a flood
TRICKLE = 10  # times the patience for a flood


class Calibration:
    """Surprises wait in `pending`, and the threshold stands still, until `move`."""

    def __init__(self, rate: float, warm_up: int, patience: int) -> None:
        self._rate, self._warm_up, self._patience = rate, warm_up, patience
        self.histogram = Histogram(MATURE / rate)
        self.threshold = self._suspect = math.inf
        self.pending: list[float] = []
        self._held: list[float] = []  # alarms that may yet prove ordinary
        self._culprits: dict[Symbol, None] = {}  # the symbols of such alarms, in order
        self._age = 0  # surprises counted since the start, or since a lasting change
        self._lift = 0.0
        self._excess = self._flood = 0.0  # alarms beyond each allowance, as of `_now`
        self._now = self._last_alarm = 0
        self._is_lasting = False

    @property
    def is_mature(self) -> bool:
        return self._age >= MATURE / self._rate and self.threshold < math.inf

    @property
    def limit(self) -> float:
        """The highest surprise that is learned without question.

        In an incident it is under the threshold. Otherwise a fault that slipped under just once
        would be learned, and never be seen again.
        """
        return min(self._suspect, self.threshold) if self._excess > INCIDENT else self.threshold

    def alarm(self, bits: float, symbol: Symbol, unit: int) -> None:
        """Note an alarm, before asking about its event."""
        self._pass_time(unit)
        self._last_alarm = unit
        if self._is_lasting:
            return
        self._flood += 1
        if not self.is_ordinary(bits):
            self._excess += 1
            self._culprits[symbol] = None
            if len(self._held) <= FEW:
                self._held.append(bits)
        if max(self._flood, len(self._culprits), self._excess / TRICKLE) > self._patience:
            self._is_lasting, self._held = True, []
            self._excess = self._flood = 0.0

    def is_ordinary(self, bits: float) -> bool:
        """Whether a surprise counts towards the threshold at once."""
        return self._is_lasting or bits <= self.threshold + (NEAR if self.is_mature else DOUBT)

    def is_harmless(self, bits: float, symbol: Symbol) -> bool:
        """Whether a surprise over the limit may be learned."""
        if bits <= self.threshold:
            return symbol not in self._culprits
        is_unsure = not self.is_mature and self._excess <= INCIDENT
        return self._is_lasting or (is_unsure and self.is_ordinary(bits))

    def move(self, unit: int) -> None:
        self._pass_time(unit)
        surprises = np.array(self.pending)
        surprises = surprises[surprises == surprises]
        self.pending.clear()
        if not len(surprises):
            return
        self.histogram.add(surprises)
        self._age = 0 if self._is_lasting else self._age + len(surprises)
        # As a model grows, rare things grow more surprising, and any quantile of the past lags.
        too_many = np.count_nonzero(surprises > self.threshold) - 1.25 * self._rate * len(surprises)
        if self.threshold < math.inf:
            step = LIFT * min(max(self.threshold - self._lift - self._suspect, 0.1), 1.0)
            self._lift = min(max(self._lift + step * float(too_many), 0.0), MOST_LIFT)
        # While alarms are held back the histogram lacks its tail, so the threshold may not fall.
        self._place(self.threshold if self._held else LEAST)

    def stay(self, unit: int) -> None:
        """What a frozen detector does in place of `move`."""
        self._pass_time(unit)
        self.pending.clear()

    def _place(self, least: float) -> None:
        if self.histogram.n >= self._warm_up:
            level, suspect = self.histogram.levels(self._rate, min(SUSPECT * self._rate, 0.5))
            self.threshold, self._suspect = max(level + self._lift, least), max(suspect, LEAST)

    def _pass_time(self, unit: int) -> None:
        # The allowance is twice the rate, and more while the threshold is rough.
        rough = min(2 * MATURE / max(self._age, 1), FLOOD)
        allowance = max(2 * self._rate, rough)
        self._excess = max(self._excess - allowance * (unit - self._now), 0.0)
        self._flood = max(self._flood - max(allowance, FLOOD) * (unit - self._now), 0.0)
        self._now = unit
        self._is_lasting &= unit - self._last_alarm <= 1 / self._rate
        if not self._excess:
            self.pending += self._held if len(self._held) <= FEW else []
            self._held, self._culprits = [], {}

    def state(self) -> dict[str, Any]:
        return {
            "rate": self._rate,
            "histogram": self.histogram.state(),
            "levels": [self.threshold, self._suspect],
            "pending": np.array(self.pending, float),
            "held": self._held.copy(),
            "culprits": list(self._culprits),
            "sums": [self._lift, self._excess, self._flood],
            "units": [self._now, self._last_alarm, self._age],
            "lasting": self._is_lasting,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.histogram.restore(state["histogram"])
        self.threshold, self._suspect = map(float, state["levels"])
        require(self.threshold >= LEAST and self._suspect >= LEAST, "its threshold is amiss")
        self.pending = list(map(float, state["pending"]))
        require(not any(bits < 0 for bits in self.pending), "a surprise is negative")
        self._held = [settings.number("surprise", bits) for bits in state["held"]]
        self._culprits = dict.fromkeys(state["culprits"])
        self._lift, self._excess, self._flood = (settings.number("sum", x) for x in state["sums"])
        self._now, self._last_alarm, self._age = (settings.whole("n", n) for n in state["units"])
        self._is_lasting = bool(state["lasting"])
        if state["rate"] != self._rate:
            self._place(LEAST)
