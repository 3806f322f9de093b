"""What every kind of table is first read into: the cells of the wanted columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamctx.coded import Coded
from streamctx.events.formats.values import Faults, quoted
from streamctx.events.recipe import folded
from streamctx.text import printable


class Cells(NamedTuple):
    columns: list[Any]  # each a list, a `Coded`, or for times `Spans` or an array of dates
    lines: Sequence[int]
    bad: Faults  # by line
    texts: Sequence[str] | None = None  # each row's first line
    doubt: str | None = None


def converted(column: Any, convert: Callable[[Any, Faults], Any], faults: Faults) -> list[Any]:
    """`convert` of a column's cells, with its faults noted by row."""
    if not isinstance(column, Coded):
        return convert(column, faults)
    reasons: Faults = {}
    cells, picks = column.compacted()
    values = convert(cells, reasons)
    for row in np.flatnonzero(np.isin(picks, list(reasons))).tolist() if reasons else ():
        faults.setdefault(row, reasons[picks[row]])
    return np.fromiter(values, object, len(values)).take(picks).tolist()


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
