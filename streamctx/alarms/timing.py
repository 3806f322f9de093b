"""All that depends on times: a clock for each part of the source, the delays, and the timeouts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.alarms.clock import Clock
from streamctx.alarms.delays import Delays

MOST_PARTS = 1024
UNCLAIMED = ""  # the name of a clock that the next new part takes over


class Timing:
    """A part is a file or a partition, whose clock may be ahead of the others or behind."""

    def __init__(self, n_rows: int, n_symbols: int) -> None:
        self.timeouts = np.full(n_symbols, math.inf)  # by last symbol
        self.delays: Delays | None = None  # until the first time
        self._n_rows = n_rows
        self._clocks: dict[str, Clock] = {}

    @property
    def now(self) -> float:
        """The latest time that is believed, or NaN."""
        return max(self._times(), default=math.nan)

    def _times(self, besides: Clock | None = None) -> list[float]:
        times = (clock.now for clock in self._clocks.values() if clock is not besides)
        return [time for time in times if time == time]

    def start(self, part: str) -> None:
        """Give a part a clock, if it has none."""
        if part not in self._clocks:
            if len(self._clocks) >= MOST_PARTS:
                del self._clocks[next(iter(self._clocks))]
            self._clocks[part] = self._clocks.pop(UNCLAIMED, Clock())
            self.delays = self.delays or Delays(self._n_rows)

    def forget_parts(self, are_gone: bool) -> None:
        """A source starts. Its first part takes over the clock, unless several parts go on."""
        if self._clocks and (are_gone or len(self._clocks) == 1):
            self._clocks = {UNCLAIMED: max(self._clocks.values(), key=lambda clock: clock.now)}

    def stamp(self, events: np.ndarray, part: str) -> float:
        """Fill in the events' clock. Returns the time that every other part has reached."""
        if clock := self._clocks.get(part) or self._clocks.get(UNCLAIMED):
            clock.stamp(events)
        else:
            events["clock"] = math.nan
        return min(self._times(clock), default=math.inf) if len(self._clocks) > 1 else math.inf

    def catch_up(self) -> None:
        """No part has anything more, so none is behind."""
        now = self.now
        for clock in self._clocks.values():
            clock.catch_up(now)

    def renew(self, slow_share: float, finds_hangs: bool) -> bool:
        """Bring the limits up to date. Returns whether a symbol has gained a timeout."""
        if not self.delays:
            return False
        self.delays.grain = min(clock.grain for clock in self._clocks.values())
        self.delays.share = slow_share
        return finds_hangs and self.delays.renew(self.timeouts)

    def state(self) -> dict[str, Any]:
        known = np.flatnonzero(np.isfinite(self.timeouts))
        return {
            "clocks": {part: clock.state() for part, clock in self._clocks.items()},
            "delays": self.delays and self.delays.state(),
            "timeouts": [known, self.timeouts[known]],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for part, saved in state["clocks"].items():
            self._clocks[part] = Clock()
            self._clocks[part].restore(saved)
        self.delays = Delays(self._n_rows) if self._clocks else None
        if self.delays and state["delays"]:
            self.delays.restore(state["delays"])
        known, timeouts = state["timeouts"]
        self.timeouts[known] = timeouts
