"""Where a live source's streams begin and end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamctx import settings
from streamctx.events import Batch
from streamctx.symbols import END, Symbol, checked
from streamctx.times import seconds_of_each


class Run(NamedTuple):
    """What the detector is to take. `origins` holds the index of the event behind each symbol."""

    symbols: Sequence[Symbol]
    keys: Sequence[Symbol] | None
    times: np.ndarray | None
    origins: np.ndarray


class Lifetimes:
    """The settings that `Watcher` describes."""

    def __init__(
        self, end: Any = None, idle: int = 0, idle_time: float = 0, midway: float = 0
    ) -> None:
        ends = [] if end is None else end if isinstance(end, list | set | frozenset) else [end]
        self.ends = dict.fromkeys(checked(symbol)[0] for symbol in ends if symbol is not END)
        self.idle = settings.whole("idle", idle, 0, 2**62)
        self.idle_time = settings.number("idle_time", idle_time)
        self.midway = midway if midway == math.inf else settings.whole("midway", midway)

    def settings(self) -> dict[str, Any]:
        names = "idle", "idle_time", "midway"
        return {"end": list(self.ends)} | {name: getattr(self, name) for name in names}

    def ended(self, batch: Batch) -> Run:
        """The events, with END after each end symbol. An END has no time."""
        times = None if batch.times is None else seconds_of_each(batch.times)
        origins = np.arange(len(batch))
        if self.ends.keys().isdisjoint(batch.symbols if self.ends else ()):
            return Run(batch.symbols, batch.keys, times, origins)
        is_end = np.fromiter(map(self.ends.__contains__, batch.symbols), bool, len(batch))
        origins = origins.repeat(is_end + 1)
        places = np.flatnonzero(is_end) + np.arange(1, is_end.sum() + 1)
        symbols = _objects(batch.symbols)[origins]
        symbols[places] = _objects([END])
        keys = None if batch.keys is None else _objects(batch.keys)[origins].tolist()
        if times is not None:
            times = times[origins]
            times[places] = math.nan
        return Run(symbols.tolist(), keys, times, origins)


def _objects(items: Sequence[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))
