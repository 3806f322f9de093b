"""Where a live source's streams begin and end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamctx import settings
from streamctx.coded import POOLED_END, Coded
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
        if not self.ends or not (is_end := self._are_ends(batch.symbols)).any():
            return Run(batch.symbols, batch.keys, times, origins)
        origins = origins.repeat(is_end + 1)
        places = np.flatnonzero(is_end) + np.arange(1, is_end.sum() + 1)
        symbols = _taken(batch.symbols, origins, places)
        keys = None if batch.keys is None else _taken(batch.keys, origins, places[:0])
        if times is not None:
            times = times[origins]
            times[places] = math.nan
        return Run(symbols, keys, times, origins)

    def _are_ends(self, symbols: Sequence[Symbol]) -> np.ndarray:
        if isinstance(symbols, Coded):
            values, picks = symbols.compacted()
            return self._are_ends(values).take(picks)
        return np.fromiter(map(self.ends.__contains__, symbols), bool, len(symbols))


def _taken(items: Sequence[Any], origins: np.ndarray, ends: np.ndarray) -> Sequence[Any]:
    """The items at `origins`, but END at the places `ends`."""
    if isinstance(items, Coded):
        taken = items[origins]
        taken.codes[ends] = POOLED_END
        return taken
    objects = np.fromiter(items, object, len(items))[origins]
    objects[ends] = np.fromiter([END], object)
    return objects.tolist()
