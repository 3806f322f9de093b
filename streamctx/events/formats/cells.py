"""What every kind of table is first read into: the cells of the wanted columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamctx.events.formats.values import Faults, quoted
from streamctx.events.recipe import folded
from streamctx.kernels.cells import find_cells, number_cells
from streamctx.kernels.text import as_lines
from streamctx.text import printable


class Coded(NamedTuple):
    """A column as its distinct values and each row's index among them, so each is read once."""

    values: list[Any]
    codes: np.ndarray


class Cells(NamedTuple):
    columns: list[Any]  # each a list, a `Coded` or an array of dates
    lines: Sequence[int]
    bad: Faults  # by line
    texts: Sequence[str] | None = None  # each row's first line
    doubt: str | None = None


def converted(column: Any, convert: Callable[[Any, Faults], Any], faults: Faults) -> list[Any]:
    """`convert` of a column's cells, with its faults noted by row."""
    if not isinstance(column, Coded):
        return convert(column, faults)
    reasons: Faults = {}
    values = convert(column.values, reasons)
    for row in np.flatnonzero(np.isin(column.codes, list(reasons))).tolist() if reasons else ():
        faults.setdefault(row, reasons[column.codes[row]])
    return np.fromiter(values, object, len(values)).take(column.codes).tolist()


def plain_columns(
    lines: Sequence[str], delimiter: str, width: int, places: Sequence[int]
) -> list[Coded] | None:
    """The columns at those places, if each line is one row of `width` cells."""
    data = as_lines(lines)
    distinct = sorted(set(places))
    slots = np.full(width, -1)
    slots[distinct] = range(len(distinct))
    spans = np.empty((len(distinct), len(lines), 2), np.int64)
    if not find_cells(data, ord(delimiter), slots, spans):
        return None
    return [_coded(data, spans[slots[place]]) for place in places]


def _coded(data: np.ndarray, spans: np.ndarray) -> Coded:
    table = np.zeros(2 << len(spans).bit_length(), np.int32)
    codes = np.empty(len(spans), np.int64)
    out = np.empty(len(data), np.uint8)
    size = number_cells(data, spans, table, codes, out)
    return Coded(str(out[:size].data, "utf-8").split("\n")[:-1], codes)


def place_of(name: str, header: Sequence[str], source: str) -> int | None:
    """The column of that name, or else of that name in another letter case."""
    places = [at for at, each in enumerate(header) if each.strip() == name] or [
        at for at, each in enumerate(header) if folded(each) == folded(name)
    ]
    if len(places) > 1:
        raise ValueError(f"{source} has {len(places)} columns {quoted(name)}. Rename one.")
    return places[0] if places else None


def listing(names: Sequence[str], most: int = 40) -> str:
    shown = [printable(name.strip()[:60]) for name in names if name.strip()]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
