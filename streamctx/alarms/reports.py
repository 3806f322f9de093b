"""What a detector tells its user."""

from __future__ import annotations

from typing import Any, NamedTuple

from streamctx.symbols import Symbol


class Alarm(NamedTuple):
    """An event that was out of the ordinary."""

    position: Any  # its index in the call, or its position in a watcher's source
    key: Symbol
    symbol: Symbol
    bits: float
    threshold: float
    context: tuple[Symbol, ...]  # the one that weighed most in the prediction
    expected: list[tuple[Symbol, float]]  # the three likeliest symbols
    new: bool  # whether the model had never learned the symbol
    event: int  # how many events the detector had taken before it
    line: int | None = None  # in the file that a watcher was reading
    incident: int | None = None
    cause: str = "surprise"  # or "new", "surge", "slow" or "counts"
    time: float | None = None
    text: str | None = None  # the line that a watcher read
    delay: float | None = None  # seconds since the stream's previous event
    counted: tuple[Symbol, int] | None = None  # for "counts": the oddest symbol, and its count


class Timeout(NamedTuple):
    """A stream has been idle for too long. `position` is that of the event that showed it."""

    position: Any
    key: Symbol
    symbol: Symbol = None  # its last
    age: float | None = None  # seconds since then
    expected: list[tuple[Symbol, float]] | None = None  # the three likeliest next symbols
    time: float | None = None
    incident: int | None = None


class Incident(NamedTuple):
    """Alarms of one cause, as they stood at one moment."""

    id: int
    symbol: Symbol  # of its first alarm
    count: int  # type: ignore[assignment]  # of its alarms and timeouts
    state: str  # "open", "resolved" or "accepted"
    cause: str  # as an alarm's, or "timeout", or "many" for alarms with no one cause
    previous: Symbol  # the symbol before `symbol`
    kept: bool  # whether the operator has said that it is a fault for good
    position: Any = None  # in a report of a change of state: the event at which it changed
    time: float | None = None  # of that event, or else of the first alarm
    text: str | None = None  # the line of the alarm that last opened it


class WildTime(NamedTuple):
    """A time that later events did not bear out. `position` is that of the first of those."""

    position: Any
    time: float
