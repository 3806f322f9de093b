"""Raw log lines as events: a template, a time and a key for each, and one for a stack trace."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamctx.events.batch import Batch
from streamctx.events.formats.parsers import LineParser
from streamctx.events.recipe import Recipe
from streamctx.kernels import stamps, templates
from streamctx.kernels.text import as_lines

MAX_KEY = 1000  # characters kept

_LOOKED_AT = 300  # characters of a line that show whether it is part of a trace
_HALF_YEAR = 182 * 86_400

# The first line of a trace, in Python, Java, JavaScript, .NET and Go.
_HEAD = re.compile(
    r"Traceback \(most recent|Exception in thread |Unhandled exception|panic: |goroutine \d+ \["
    r"|([\w$]+\.)+[\w$]*(Exception|Error|Throwable)(:|$)|\w*(Exception|Error): "
)
_FRAME = re.compile(r'\s+(at \S|File "|\.\.\. \d+ )')
_TAIL = re.compile(
    r"Caused by: |During handling of the above|The above exception was|created by |exit status \d"
    r"|\[signal |[\w./*()\[\]-]+\(.*\)$|[}\]]$"
)
_RAISED = re.compile(r"[A-Za-z_][\w.]*(: |$)")  # what ends a Python trace
_TROUBLE = re.compile(r"err|exception|fail|fatal|warn|critical|severe|panic", re.IGNORECASE)
_HINT = re.compile(
    r"\n(\s|Traceback |Unhandled |panic: |goroutine |[\w$.]*(Exception|Error|Throwable))"
)


class LogParser(LineParser):
    """A trace belongs to the line before it if that tells of trouble, and else is its own event.

    Nothing is held back: an event is given at its first line, and its further lines are dropped.
    A line without a time has that of the line before.
    """

    errors = "replace"

    def __init__(self, recipe: Recipe, name: str) -> None:
        super().__init__(recipe, name)
        self._pattern = re.compile(recipe.by_pattern) if recipe.by_pattern else None
        self._time: float | None = None  # the latest line's
        self._previous = ""  # the start of the last line that was not blank
        self._in_trace = False

    def parse(self, lines: Sequence[str], first: int = 1) -> Batch:
        lines = list(lines)
        data = as_lines(lines)
        times = np.empty(len(lines))
        # A date without a year is taken to lie in the last twelve months, at first.
        near = time.time() - _HALF_YEAR + 86_400 if self._time is None else self._time
        stamps.read_lines(data, near, times)
        batch = Batch(templates.templates_in(data), texts=lines, source=self.name)
        batch.lines = range(first, first + len(lines))
        dropped = self._further_lines(lines, batch, times)
        batch.times = self._carried(times)
        if dropped:
            batch = batch.without(dropped)
        if self._pattern:
            batch.keys = list(map(_key, map(self._pattern.search, batch.texts or ())))
        return batch

    def _further_lines(self, lines: list[str], batch: Batch, times: np.ndarray) -> list[int]:
        """The places of the lines that are blank or go on with an earlier one."""
        untimed = np.flatnonzero(np.isnan(times)).tolist()
        starts = "".join(f"\n{lines[index][:_LOOKED_AT]}" for index in untimed)
        if not (self._in_trace or _HINT.search(starts)) and all(batch.symbols):
            untimed = []
        first_timed = -1 if self._time is not None else int(np.append(np.isnan(times), 0).argmin())
        dropped = []
        done = 0
        for index in [*untimed, len(lines)]:
            if index > done:
                self._previous = lines[index - 1][:_LOOKED_AT]
                self._in_trace = False
            done = index + 1
            if index == len(lines):
                break
            line = lines[index][:_LOOKED_AT]
            if batch.symbols[index] is None or self._goes_on(line, index > first_timed):
                dropped.append(index)
        return dropped

    def _goes_on(self, line: str, has_times: bool) -> bool:
        previous, self._previous = self._previous, line
        if line[0].isspace():
            is_frame = bool(previous and _FRAME.match(line))
            self._in_trace |= is_frame
            return self._in_trace or has_times
        is_head = bool(_HEAD.match(line))
        if self._in_trace and _continues_trace(line, previous, is_head):
            return True
        was_in_trace, self._in_trace = self._in_trace, is_head
        is_announced = not was_in_trace and bool(_TROUBLE.search(previous))
        return is_head and is_announced

    def _carried(self, times: np.ndarray) -> list[Any] | None:
        carried = times.tolist()
        missing = np.flatnonzero(np.isnan(times)).tolist()
        if self._time is None and len(missing) == len(carried):
            return None
        for index in missing:
            carried[index] = carried[index - 1] if index else self._time
        self._time = carried[-1] if carried else self._time
        return carried

    def state(self) -> dict[str, Any]:
        return super().state() | {"log": [self._time, self._previous, self._in_trace]}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._time, self._previous, self._in_trace = state.get("log", (None, "", False))


def _continues_trace(line: str, previous: str, is_head: bool) -> bool:
    if _TAIL.match(line):
        return True
    if line.startswith("Traceback"):
        return previous.startswith(("During handling", "The above exception"))
    if line.startswith("goroutine"):
        return is_head
    is_after_python = previous[0].isspace() and not previous.lstrip().startswith(("at ", "... "))
    return is_after_python and bool(_RAISED.match(line))


def _key(match: re.Match[str] | None) -> str | None:
    """The first group that took part, or else the whole match. None is the default stream."""
    if match is None:
        return None
    return next(filter(None, match.groups()), match[0])[:MAX_KEY] or None
