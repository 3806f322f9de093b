"""Cells as symbols or numbers. Each function takes a column and notes its bad cells."""

from __future__ import annotations

import contextlib
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable
from typing import Any

from streamctx.events.files import tidy
from streamctx.symbols import MAX_SYMBOL_BYTES, Symbol
from streamctx.text import printable

MAX_CELL = MAX_SYMBOL_BYTES // 8  # characters; a model can hold any text of this length

Faults = dict[int, str]  # a row's place, and its fault, which completes "Line 7 ..."

_NO_NUMBER = {"na", "n/a", "#n/a", "null", "none", "nan"}
_NUMBER = {
    point: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} '\u2019\u202f]\d{{3}})+)"
        rf"([{point}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for point, group in (".,", ",.")
}


def quoted(value: object) -> str:
    """A value, short and safe enough for a message."""
    if not isinstance(value, str):
        return printable(reprlib.repr(value))
    return f'"{printable(value[:60])}{"..." if len(value) > 60 else ""}"'


def trimmed(text: str) -> str:
    """A cell without its invisible differences: outer and no-break spaces, and split accents."""
    return tidy(text).replace("\xa0", " ").strip()


def as_symbols(cells: list[Any], faults: Faults) -> list[Symbol]:
    """Text loses its outer spaces, and is a gap if that leaves nothing. JSON's numbers stay."""
    try:
        joined = "".join(cells)
    except TypeError:
        return cells if set(map(type, cells)) == {int} else each(_symbol, cells, faults)
    if len(joined) > MAX_CELL and max(map(len, cells)) > MAX_CELL:
        return each(_symbol, cells, faults)
    texts = list(map(str.strip if joined.isascii() else trimmed, cells))
    return texts if all(texts) else [text or None for text in texts]


def _symbol(cell: Any) -> Symbol:
    if isinstance(cell, str):
        if len(cell) > MAX_CELL:
            raise ValueError(f"has a value longer than the limit of {MAX_CELL:,} characters.")
        return trimmed(cell) or None
    if isinstance(cell, dict | list):
        raise ValueError(
            f"has {quoted(cell)} where one value should be. Name an inner field as outer.inner."
        )
    return cell if cell == cell else None


def each(convert: Callable[[Any], Any], cells: list[Any], faults: Faults) -> list[Any]:
    values = []
    for index, cell in enumerate(cells):
        try:
            values.append(convert(cell))
        except ValueError as error:
            faults.setdefault(index, str(error))
            values.append(None)
    return values


def as_exported(value: Any) -> Any:
    """A typed value as the text that a CSV file would hold, so that formats agree."""
    if value is None or value != value:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    return value if isinstance(value, dict | list) else str(value)


def is_number(text: str) -> bool:
    """With either decimal mark."""
    has_digit = any(map(str.isdecimal, text.lower().partition("e")[0]))
    text = _in_ascii(text)
    return has_digit and any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def _in_ascii(text: str) -> str:
    """Full-width digits and the typographer's minus as the plain ones."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def is_missing(text: str) -> bool:
    """Whether it is how some program writes that there is no number."""
    return text.lower() in _NO_NUMBER


class Numbers:
    """Reads one column of numbers. The first that shows its decimal mark settles it for all."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal = decimal

    def column(self, cells: list[Symbol], faults: Faults) -> list[float]:
        if self.decimal == ".":
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                return list(map(float, cells))
        self.settle(cells)
        return each(self.one, cells, faults)

    def settle(self, cells: list[Symbol]) -> None:
        if self.decimal:
            return
        marked = [cell for cell in cells if type(cell) is str and ("." in cell or "," in cell)]
        for cell in marked:
            fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(fits) == 1:
                self.decimal = fits[0]
                return
        if any(_NUMBER["."].fullmatch(cell) and "," not in cell for cell in marked):
            self.decimal = "."  # 1.234 with nothing to say otherwise

    def one(self, cell: Symbol) -> float:
        if cell is None:
            return math.nan
        if type(cell) is not str:
            return float(str(int(cell))) if isinstance(cell, int) else cell  # a huge int is inf
        text = _in_ascii(cell)
        if is_missing(text):
            return math.nan
        if self.decimal is None and "," in text and _NUMBER[","].fullmatch(text):
            raise ValueError(
                f"has {quoted(cell)}, whose comma may mark decimals or thousands. "
                "Give the decimal mark: --decimal , or --decimal ."
            )
        point = self.decimal or "."
        with contextlib.suppress(ValueError):
            if _NUMBER[point].fullmatch(text):
                return float(re.sub(rf"[^-+\deE{point}]", "", text).replace(",", "."))
            if "." not in text:
                return float(text)  # inf or nan
        mark = f' with the decimal mark "{point}" (see --decimal)' if self.decimal else ""
        raise ValueError(f"has {quoted(cell)}, which is not a number{mark}.")
