"""A column of times: numbers, or dates as people export them."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from streamctx.events.formats.spans import Spans
from streamctx.events.formats.values import Faults, Numbers, as_symbols, quoted
from streamctx.kernels import stamps
from streamctx.kernels.text import as_lines

_NUMBER = "a number"
_DATES = "a date without a time zone", "a date with a time zone"
_ORDERS = {"dmy": stamps.DAY_FIRST, "mdy": stamps.MONTH_FIRST}
_BILLION = 10**9
_EMPTY = "has an empty cell where its time should be."


class Times:
    """Reads one column, whose times must all be of one kind to be compared.

    Dates become seconds since 1970, and an empty cell None. If they are `for_sorting`, dates become
    whole nanoseconds, which a float would round, and none may be missing. The first date that can
    be read in one way only settles `dates`, the order of day and month, for all.
    """

    def __init__(
        self,
        decimal: str | None,
        kind: str | None = None,
        dates: str | None = None,
        for_sorting: bool = False,
    ) -> None:
        self._numbers = Numbers(decimal)
        self._kind = kind
        self._dates = dates
        self._for_sorting = for_sorting
        self.doubt: str | None = None

    def state(self) -> list[Any]:
        """The constructor's arguments."""
        return [self._numbers.decimal, self._kind, self._dates]

    def column(self, cells: Any, faults: Faults) -> Any:
        """A list, or an array where the cells are `Spans` and none needs care."""
        if isinstance(cells, np.ndarray):
            return self._typed(cells, faults)
        if isinstance(cells, Spans):
            if not self._for_sorting and (plain := self._plain_seconds(cells)) is not None:
                return plain
            cells = cells.values()
        if self._kind == _NUMBER and (numbers := self._plain_numbers(cells)):
            return numbers
        cells = as_symbols(cells, faults)
        texts = [cell if type(cell) is str else "" for cell in cells]
        flags, seconds, nanos = self._read(texts, faults).T
        times = self._from_parts(seconds, nanos)
        if self._are_of_its_kind(flags):
            return times
        is_first = self._kind is None
        if self._kind in (None, _NUMBER):
            self._numbers.settle([cell for cell, flag in zip(cells, flags) if not flag])
        for index, (cell, flag) in enumerate(zip(cells, flags.tolist())):
            try:
                times[index] = self._checked(cell, flag, times[index])
            except ValueError as error:
                faults.setdefault(index, str(error))
        if is_first and self._kind == _NUMBER and all(map(_may_be_serial, times)):
            self.doubt = (
                f"has times such as {times[0]}, which are read as seconds, but look like a "
                "spreadsheet's numbers for days. If they are, format that column as dates."
            )
        return times

    def _are_of_its_kind(self, flags: np.ndarray) -> bool:
        if self._kind not in _DATES or not flags.all():
            return False
        return bool((((flags & stamps.ZONED) > 0) == _DATES.index(self._kind)).all())

    def _is_order_clear(self, flags: np.ndarray) -> bool:
        return bool(self._dates or (flags.all() and not (flags & stamps.EITHER_WAY).any()))

    def _plain_seconds(self, cells: Spans) -> np.ndarray | None:
        """The usual case at full speed: each time is like those before it."""
        n_cells = len(cells.spans)
        if self._kind in _DATES:
            flags, seconds, nanos = _dates_in(cells.unquoted().joined(), n_cells, self._dates).T
            if self._are_of_its_kind(flags) and self._is_order_clear(flags):
                return seconds + nanos / _BILLION
        elif self._kind == _NUMBER:
            times = np.empty(n_cells)
            has_point = cells.is_json or self._numbers.decimal == "."
            if stamps.read_numbers(cells.data, cells.spans, has_point, times):
                return times
        return None

    def _from_parts(self, seconds: np.ndarray, nanos: np.ndarray) -> list[Any]:
        if self._for_sorting:
            return (seconds.astype(object) * _BILLION + nanos.astype(object)).tolist()
        return (seconds + nanos / _BILLION).tolist()

    def _typed(self, dates: np.ndarray, faults: Faults) -> list[Any]:
        seconds = dates.astype("M8[s]")
        nanos = (dates - seconds).astype("m8[ns]")
        times = self._from_parts(seconds.astype(np.int64), nanos.astype(np.int64))
        for index in np.flatnonzero(np.isnat(dates)).tolist():
            times[index] = None
            if self._for_sorting:
                faults.setdefault(index, _EMPTY)
        return times

    def _plain_numbers(self, cells: list[Any]) -> list[Any] | None:
        kinds = set(map(type, cells))
        with contextlib.suppress(ValueError):
            if kinds == {str}:
                return list(map(int, cells))
        with contextlib.suppress(ValueError, OverflowError):
            if kinds == {str} and self._numbers.decimal == ".":
                cells = list(map(float, cells))
            elif not kinds <= {int, float}:
                return None
            return cells if math.isfinite(sum(cells)) else None
        return None

    def _read(self, texts: list[str], faults: Faults) -> np.ndarray:
        """`_dates_in` the texts, in the order that they or earlier ones show."""
        data = as_lines(texts)
        found = _dates_in(data, len(texts), self._dates)
        flags = found[:, 0]
        if self._is_order_clear(flags):
            return found
        other = _dates_in(data, len(texts), "mdy")
        is_month_first = (other[:, 0] > 0) & (flags == 0)
        is_day_first = (other[:, 0] == 0) & (flags > 0) & (flags & stamps.SHORT_YEAR == 0)
        if len(telling := np.flatnonzero(is_month_first | is_day_first)):
            self._dates = "mdy" if is_month_first[telling[0]] else "dmy"
            return other if self._dates == "mdy" else found
        for index in np.flatnonzero((flags > 0) & (found[:, 1] != other[:, 1])).tolist():
            faults.setdefault(
                index,
                f"has {quoted(texts[index])}, in which the day and the month cannot be told "
                "apart. Give their order: --dates dmy or --dates mdy.",
            )
        return found

    def _checked(self, cell: Any, flags: int, date: Any) -> Any:
        if cell is None:
            if self._for_sorting:
                raise ValueError(_EMPTY)
            return None
        kind = _DATES[bool(flags & stamps.ZONED)] if flags else _NUMBER
        time = date if flags else self._number(cell)
        self._kind = self._kind or kind
        if kind != self._kind:
            raise ValueError(f"has {quoted(cell)}, {kind}, where earlier lines have {self._kind}.")
        return time

    def _number(self, cell: Any) -> float:
        if type(cell) is int or (type(cell) is str and cell.isdecimal()):
            return int(cell)  # nanoseconds since 1970 do not fit a float
        with contextlib.suppress(ValueError):
            if math.isfinite(number := self._numbers.one(cell)):
                return number
        order = f", or one in the order {self._dates} (see --dates)" if self._dates else ""
        raise ValueError(
            f"has {quoted(cell)}, which is neither a clear number (see --decimal) "
            f"nor a date such as 2024-01-31 09:30{order}."
        )


def _dates_in(data: np.ndarray, n_lines: int, order: str | None) -> np.ndarray:
    """A row of flags, seconds and nanoseconds for each line."""
    found = np.empty((n_lines, 3), np.int64)
    stamps.read_cells(data, _ORDERS[order or "dmy"], found)
    return found


def _may_be_serial(time: float | None) -> bool:
    """From 1995 to 2050, in days since 1900."""
    return time is not None and 35_000 < time < 55_000
