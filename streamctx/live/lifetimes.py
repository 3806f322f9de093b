"""Where a live source's streams begin and end."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamctx import settings
from streamctx.live.events import Events, Timeout
from streamctx.pipeline.keys import KeyTable
from streamctx.symbols import END, Symbol, checked

_NO_KEYS = itertools.repeat(None)


class Run(NamedTuple):
    """What the detector is to take. `origins` holds the index of the event behind each symbol."""

    symbols: Sequence[Symbol]
    keys: Sequence[Symbol] | None
    origins: Sequence[int]


class Lifetimes:
    """Puts END after an end symbol and a gap before a stream joined midway, and finds timeouts."""

    def __init__(
        self,
        max_size: float,
        end: Any = None,
        idle: int = 0,
        idle_time: float = 0,
        midway: float = 0,
    ) -> None:
        ends = [] if end is None else end if isinstance(end, list | set | frozenset) else [end]
        self.ends = dict.fromkeys(checked(symbol)[0] for symbol in ends)
        self.idle = settings.whole("idle", idle)
        self.idle_time = settings.number("idle_time", idle_time)
        self.midway = midway if midway == math.inf else settings.whole("midway", midway)
        self.n_events = 0
        self._time = -math.inf  # the latest so far; a late event does not turn it back
        self._open = KeyTable(max_size)  # for each stream, both clocks at its last event

    def settings(self) -> dict[str, Any]:
        names = "idle", "idle_time", "midway"
        return {"end": list(self.ends)} | {name: getattr(self, name) for name in names}

    def adopt(self, keys: list[Symbol], n_before: int) -> None:
        """Keep track of the model's open streams too, as if each had just had an event."""
        if self.idle or self.idle_time or n_before < self.midway:
            for key in keys:
                if key not in self._open.entries and self._open.excess < 0:
                    self._open.use(key, (self.n_events, self._time))

    def cut(self, events: Events, n_before: int) -> Iterator[Run | Timeout]:
        """The events, with timeouts in their places. The source has given `n_before` others."""
        if self.idle_time and events.times is None and events.symbols:
            raise ValueError("Idleness in event time needs the events' times: see --time.")
        times_out, n_midway = self.idle or self.idle_time, self.midway - n_before
        if not (times_out or n_midway > 0 or self.ends):
            yield Run(events.symbols, events.keys, range(len(events.symbols)))
        else:
            yield from self._runs(events, n_midway)
        self.n_events += len(events.symbols)
        if not times_out and n_midway <= len(events.symbols):
            self._open.clear()

    def _runs(self, events: Events, n_midway: float) -> Iterator[Run | Timeout]:
        table, ends, times_out = self._open, {END, *self.ends}, self.idle or self.idle_time
        steps: list[Any] = []  # a symbol, its key and its origin, and so on
        for index, (symbol, key) in enumerate(zip(events.symbols, events.keys or _NO_KEYS)):
            if times_out or index < n_midway:
                if self.idle_time and events.times:
                    self._tick(events.times[index])
                while self._oldest_is_overdue(self.n_events + index):
                    table.pop(oldest := next(iter(table.entries)))
                    if times_out:
                        yield Run(steps[0::3], steps[1::3], steps[2::3])
                        yield Timeout(events.positions[index], oldest)
                        steps = []
                if index < n_midway and key not in table.entries:
                    steps += None, key, index
                if symbol in ends:
                    table.pop(key)
                else:
                    table.use(key, None).value = self.n_events + index + 1, self._time
            steps += symbol, key, index
            if symbol in ends and symbol is not END:
                steps += END, key, index
        yield Run(steps[0::3], steps[1::3], steps[2::3])

    def _tick(self, time: float) -> None:
        if self._time == -math.inf:  # streams from before the first time count from it
            for entry in self._open.entries.values():
                entry.value = entry.value[0], time
        self._time = max(self._time, time)

    def _oldest_is_overdue(self, n_events: int) -> bool:
        """At the cap on memory, it is overdue early."""
        for entry in self._open.entries.values():
            count, time = entry.value
            is_idle = 0 < self.idle <= n_events - count or 0 < self.idle_time < self._time - time
            return is_idle or self._open.excess > 0
        return False

    def state(self) -> dict[str, Any]:
        return {"clocks": [self.n_events, self._time], "open": self._open.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.n_events, self._time = state["clocks"]
        for key, (count, time) in state["open"]:
            self._open.use(key, (count, time))
