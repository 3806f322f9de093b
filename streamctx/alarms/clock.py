"""A source's time, which no one wild timestamp can move.

The clock is the latest time that is believed. A time far from it is doubted until several in a
row agree. Then the clock jumps, forwards or back.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.alarms import records
from streamctx.alarms.block import REFUTES
from streamctx.kernels.jit import inline, kernel

LEAP, LEAST_LEAP = 64, 60.0  # a time is doubted beyond this many usual gaps, and seconds
ABSURD = 1000  # leaps, beyond which a time is not even used for its own stream
AGREEING, AGREEING_IF_ABSURD = 8, 64  # events

CLOCK = records.record(
    now="f8",
    last="f8",  # the latest event's time, which may be before `now`
    pace="f8",  # the usual gap between events
    grain="f8",  # the least gap that is not zero: how finely times are written
    doubted="f8",  # of the times in doubt, the nearest
    n_times="i8",
    n_agreeing="i8",
    n_waiting="i8",  # events since the first doubt, with times or without
)


class Clock:
    def __init__(self) -> None:
        self._cell = np.zeros(1, CLOCK)
        self._cell["now"] = math.nan
        self._cell["grain"] = math.inf

    @property
    def now(self) -> float:
        """NaN before the first time."""
        return self._cell["now"].item()

    @property
    def grain(self) -> float:
        return self._cell["grain"].item()

    def stamp(self, events: np.ndarray) -> None:
        """Fill in each event's clock, and take away its time if that is absurd."""
        _stamp(self._cell, events)

    def catch_up(self, now: float) -> None:
        self._cell["now"] = np.fmax(self.now, now)

    def state(self) -> list[Any]:
        return list(self._cell.item())

    def restore(self, state: list[Any]) -> None:
        self._cell[0] = tuple(state)


@kernel
def _stamp(cell: np.ndarray, events: np.ndarray) -> None:
    clock = cell[0]
    for event in events:
        if clock.n_agreeing:
            clock.n_waiting += 1
        if math.isfinite(event.time):
            _take(clock, event)
        else:
            event.time = math.nan
        event.clock = clock.now


@inline
def _take(clock: Any, event: Any) -> None:
    time = event.time
    if math.isnan(clock.now):
        clock.now = time
        clock.last = time
    leap = max(LEAP * clock.pace, LEAST_LEAP)
    clock.n_times += 1
    # Until the pace is known, only an absurd time is doubted.
    if abs(time - clock.now) > (leap if clock.n_times > LEAP else ABSURD * LEAST_LEAP + leap):
        _doubt(clock, event, ABSURD * leap)
        return
    # A time that is merely late is nothing to report.
    if clock.n_agreeing and not -ABSURD * leap <= clock.doubted - clock.now <= 0:
        event.signs |= REFUTES
        event.jump = clock.doubted
    clock.n_agreeing = 0
    gap = abs(time - clock.last)
    if gap > 0:
        clock.grain = min(clock.grain, gap)
    clock.pace += (gap - clock.pace) / LEAP
    clock.last = time
    clock.now = max(clock.now, time)


@inline
def _doubt(clock: Any, event: Any, absurd: float) -> None:
    time = event.time
    if not clock.n_agreeing or (time > clock.now) != (clock.doubted > clock.now):
        clock.n_agreeing = 0
        clock.n_waiting = 0
        clock.doubted = time
    elif abs(time - clock.now) < abs(clock.doubted - clock.now):
        clock.doubted = time
    clock.n_agreeing += 1
    if abs(time - clock.now) > absurd:
        event.time = math.nan
    jump = clock.doubted - clock.now
    if clock.n_agreeing >= (AGREEING if abs(jump) <= absurd else AGREEING_IF_ABSURD):
        event.jump = jump
        event.n_doubted = clock.n_waiting
        clock.pace += (min(abs(jump), absurd) - clock.pace) / LEAP
        clock.now = clock.doubted
        clock.last = clock.doubted
        clock.n_agreeing = 0
