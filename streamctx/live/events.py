"""What a source gives a watcher, and what a watcher reports besides alarms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from streamctx.symbols import Symbol


class Event(NamedTuple):
    """One event. After a restart, its source is asked for what follows `position`."""

    position: Any
    symbol: Symbol
    key: Symbol = None
    time: float | None = None


class Timeout(NamedTuple):
    """A stream was closed for being idle. `position` is that of the event that showed it."""

    position: Any
    key: Symbol


class Problem(NamedTuple):
    """Something was skipped at `position`; or, if that is None, the source has had trouble."""

    position: Any
    message: str


@dataclass
class Events:
    """Events in order, as parallel sequences. After a restart the source is given `resume`."""

    resume: Any
    positions: Sequence[Any]
    symbols: Sequence[Symbol]
    keys: Sequence[Symbol] | None = None
    times: Sequence[Any] | None = None
    lines: Sequence[int] | None = None
    problems: list[Problem] = field(default_factory=list)

    @classmethod
    def of(cls, event: Event) -> Events:
        times = None if event.time is None else [event.time]
        return cls(event.position, [event.position], [event.symbol], [event.key], times)

    def without(self, indices: Iterable[int]) -> Events:
        kept = sorted(set(range(len(self.symbols))).difference(indices))
        columns: dict[str, Any] = {
            name: [column[index] for index in kept]
            for name in ("positions", "symbols", "keys", "times", "lines")
            if (column := getattr(self, name)) is not None
        }
        return replace(self, **columns)


# A source is called with where to resume, or None at first. While it waits it yields None now and
# then, so that the watcher can save and stop. Its `name`, if it has one, tells it from others.
Source: TypeAlias = Callable[[Any], Iterable[Event | Events | Problem | None]]
