"""Where a live source's streams begin and end."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from streamctx import settings
from streamctx.events import Batch
from streamctx.live.events import Timeout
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
        self.ends = dict.fromkeys(checked(symbol)[0] for symbol in ends if symbol is not END)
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

    def cut(self, events: Batch, n_before: int) -> Iterator[Run | Timeout]:
        """The events, with timeouts in their places. The source has given `n_before` others."""
        if self.idle_time and events.times is None and events.symbols:
            raise ValueError("Idleness in event time needs the events' times: see --time.")
        times_out, n_midway = self.idle or self.idle_time, self.midway - n_before
        n_events = len(events.symbols)
        steps: Iterable[Run | Timeout] = [Run(events.symbols, events.keys, range(n_events))]
        if times_out or n_midway > 0:
            steps = self._tracked(events, n_midway)
        for step in steps:
            yield self._ended(step) if self.ends and isinstance(step, Run) else step
        self.n_events += n_events
        if not times_out and n_midway <= n_events:
            self._open.clear()

    def _ended(self, run: Run) -> Run:
        ends = self.ends
        symbols, keys, origins = list(run.symbols), list(run.keys or ()), list(run.origins)
        for index in reversed([index for index, symbol in enumerate(symbols) if symbol in ends]):
            symbols.insert(index + 1, END)
            origins.insert(index, origins[index])
            keys[index:index] = keys[index : index + 1]
        return Run(symbols, keys or None, origins)

    def _tracked(self, events: Batch, n_midway: float) -> Iterator[Run | Timeout]:
        symbols, keys, start = events.symbols, events.keys, 0
        for stop, step in self._interruptions(events, n_midway):
            if start < stop:
                yield Run(symbols[start:stop], keys and keys[start:stop], range(start, stop))
            yield step
            start = stop
        yield Run(symbols[start:], keys and keys[start:], range(start, len(symbols)))

    def _interruptions(self, events: Batch, n_midway: float) -> Iterator[tuple[int, Run | Timeout]]:
        """Timeouts and gaps, each with the index of the event that it goes before."""
        table, ends, times_out = self._open, {END, *self.ends}, self.idle or self.idle_time
        times = events.times if self.idle_time else None
        due = due_time = -math.inf  # nothing times out sooner, but the real deadlines may be later
        for index, (symbol, key) in enumerate(zip(events.symbols, events.keys or _NO_KEYS)):
            count = self.n_events + index
            if times:
                self._tick(times[index])
            while count >= due or self._time > due_time or table.excess > 0:
                due, due_time = self._deadlines(count)
                if count >= due or self._time > due_time or table.excess > 0:
                    table.pop(oldest := next(iter(table.entries)))  # at the cap, before its time
                    if times_out:
                        yield index, Timeout(events.positions[index], oldest)
            if index < n_midway and key not in table.entries:
                yield index, Run([None], [key], [index])
            if symbol in ends:
                table.pop(key)
            else:
                table.use(key, None).value = count + 1, self._time

    def _deadlines(self, count: int) -> tuple[float, float]:
        """Those of the longest idle stream, or else of one that opens now."""
        oldest = next(iter(self._open.entries.values()), None)
        count, time = oldest.value if oldest else (count, self._time)
        return count + (
            self.idle or math.inf
        ), time + self.idle_time if self.idle_time else math.inf

    def _tick(self, time: float) -> None:
        if self._time == -math.inf:  # streams from before the first time count from it
            for entry in self._open.entries.values():
                entry.value = entry.value[0], time
        self._time = max(self._time, time)

    def state(self) -> dict[str, Any]:
        return {"clocks": [self.n_events, self._time], "open": self._open.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.n_events, self._time = state["clocks"]
        for key, (count, time) in state["open"]:
            self._open.use(key, (count, time))
