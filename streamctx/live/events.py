"""What a source gives a watcher."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from streamctx.events import Batch, Problem
from streamctx.symbols import Symbol


class Event(NamedTuple):
    """One event. After a restart, its source is asked for what follows `position`."""

    position: Any
    symbol: Symbol
    key: Symbol = None
    time: float | None = None


def Events(  # named as a class, since it makes one
    resume: Any,
    positions: Sequence[Any],
    symbols: Sequence[Symbol],
    keys: Sequence[Symbol] | None = None,
    times: Sequence[Any] | None = None,
    lines: Sequence[int] | None = None,
    problems: Iterable[Problem] = (),
    **columns: Any,
) -> Batch:
    """Many events of a live source, as a `Batch`. After a restart the source is given `resume`."""
    return Batch(
        symbols,
        keys,
        lines,
        times,
        problems=list(problems),
        positions=positions,
        resume=resume,
        **columns,
    )


def batch_of(event: Event) -> Batch:
    times = None if event.time is None else [event.time]
    return Events(event.position, [event.position], [event.symbol], [event.key], times)


# A source is called with where to resume, or None at first. While it waits it yields None now and
# then, so that the watcher can save and stop. Its `name`, if it has one, tells it from others.
Source: TypeAlias = Callable[[Any], Iterable[Event | Batch | Problem | None]]
