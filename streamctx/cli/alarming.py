"""Alarms, timeouts and incidents, as people and programs read them."""

from __future__ import annotations

import datetime
import sys
import time
from collections.abc import Callable
from typing import Any

from streamctx.cli import output
from streamctx.text import printable, show, show_context

CONTEXT_SHOWN, CONTEXT_WIDTH = 8, 80  # symbols, and characters unless one symbol takes more
LEAST_EXPECTED = 0.001
LINE_SHOWN = 300  # characters
REMINDER = 60.0  # seconds between counts of an incident that goes on
DATES = (1e8, 1e11)  # times in this range are taken to be seconds since 1970


def record(item: Any) -> dict[str, Any]:
    return {"kind": type(item).__name__.lower()} | item._asdict()


def row(incident: Any) -> dict[str, Any]:
    return {
        "id": incident.id,
        "state": incident.state + ", kept" * incident.kept,
        "count": incident.count,
        "since": "" if incident.time is None else _moment(incident.time),
        "cause": _cause(incident),
    }


class Printer:
    """JSON gives every report. Text gives an incident's first alarm, and then counts."""

    def __init__(self, as_json: bool, notify: Callable[[Any, str], None]) -> None:
        self._as_json = as_json
        self._notify = notify
        self._repeats: dict[int, tuple[int, float]] = {}  # by incident: how many, and when told

    def incident(self, incident: Any) -> None:
        change = "opened" if incident.state == "open" else incident.state
        text = f"incident {incident.id} {change}: {_cause(incident)}"
        if incident.count > 1 or incident.state != "open":
            text += f" ({incident.count:,} in all)"
        if incident.state != "open":
            self._repeats.pop(incident.id, None)
        self._print(incident, f"{_place(incident)}{text}")
        self._notify(record(incident), f"{text}{_quoted(incident)}")

    def report(self, item: Any) -> None:
        kind = type(item).__name__
        if kind == "Problem":
            output.note(item.message)
        elif self._as_json:
            self._print(item, "")
        elif item.incident in self._repeats:
            self._repeat(item)
        else:
            if item.incident is not None:
                self._repeats[item.incident] = 1, time.monotonic()
            stream = "" if item.key is None else f" in {show(item.key)}"
            reason = _alarm(item) if kind == "Alarm" else _timeout(item)
            self._print(item, f"{_place(item)}{kind.lower()}{stream}{reason}{_quoted(item)}")

    def _repeat(self, item: Any) -> None:
        count, told = self._repeats[item.incident]
        count += 1
        if str(count).rstrip("0") == "1" or time.monotonic() > told + REMINDER:
            told = time.monotonic()
            self._print(item, f"{_place(item)}incident {item.incident} goes on: {count:,} so far")
        self._repeats[item.incident] = count, told

    def _print(self, item: Any, text: str) -> None:
        if self._as_json:
            output.print_json(record(item))
        else:
            print(text)
        sys.stdout.flush()  # before any snapshot takes it as delivered


def _place(item: Any) -> str:
    parts = [] if item.position is None else [printable(str(item.position))]
    line = getattr(item, "line", None)
    if line and line != item.position:
        parts.append(f"(line {line})")
    if item.time is not None and (parts or type(item).__name__ != "Incident"):
        parts.append(f"at {_moment(item.time)}")
    return " ".join(parts) + ": " * bool(parts)


def _quoted(item: Any) -> str:
    text = getattr(item, "text", None)
    return f"\n    {printable(text[:LINE_SHOWN])}{'...' * (len(text) > LINE_SHOWN)}" if text else ""


def _cause(incident: Any) -> str:
    symbol = show(incident.symbol)
    step = symbol if incident.previous is None else f"{symbol} after {show(incident.previous)}"
    return {
        "new": f"new {step}",
        "surprise": f"unexpected {step}",
        "surge": f"a surge of {step}",
        "slow": f"slow {step}",
        "counts": f"streams have an odd number of {symbol}",
        "timeout": "streams stop" + f" after {symbol}" * (incident.symbol is not None),
        "many": "many alarms with no one cause",
    }.get(incident.cause, step)


def _alarm(alarm: Any) -> str:
    if alarm.counted:
        symbol, count = alarm.counted
        return f": {show(symbol)} came {count} time{'s' * (count != 1)}, {alarm.bits:.1f} bits"
    shown = alarm.context[-CONTEXT_SHOWN:]
    while len(shown) > 1 and len(show_context(shown)) > CONTEXT_WIDTH:
        shown = shown[1:]
    context = "... " * (len(shown) < len(alarm.context)) + show_context(shown)
    if alarm.cause == "slow":
        return f": {show(alarm.symbol)} was slow, {_span(alarm.delay)} after {context}"
    remark = " (new)" if alarm.new else " (surging)" * (alarm.cause == "surge")
    return (
        f": {show(alarm.symbol)}{remark}, {alarm.bits:.1f} bits after {context}{_expected(alarm)}"
    )


def _timeout(timeout: Any) -> str:
    age = "" if timeout.age is None else f" for {_span(timeout.age)}"
    last = "" if timeout.symbol is None else f" after {show(timeout.symbol)}"
    return f": nothing{age}{last}{_expected(timeout)}"


def _expected(item: Any) -> str:
    likely = [pair for pair in item.expected or () if pair[1] >= LEAST_EXPECTED]
    listed = ", ".join(f"{show(symbol)} {chance:.1%}" for symbol, chance in likely)
    return listed and f"; expected {listed}"


def _moment(seconds: float) -> str:
    if not DATES[0] < seconds < DATES[1]:
        return f"{seconds:.10g}"
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M:%S}"


def _span(seconds: float) -> str:
    for unit, length in ("d", 86_400), ("h", 3600), ("m", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f}{unit}"
    return f"{seconds:.3g}s"
