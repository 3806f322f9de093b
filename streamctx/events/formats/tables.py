"""The columns of a table, of whatever format, as symbols, keys, fields and times."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamctx.coded import Coded, occurring
from streamctx.events.batch import Batch, Problem
from streamctx.events.formats import records
from streamctx.events.formats.cells import Cells, converted
from streamctx.events.formats.delimited import Delimited
from streamctx.events.formats.fields import Field
from streamctx.events.formats.parsers import LineParser
from streamctx.events.formats.spans import Interner, Spans
from streamctx.events.formats.times import Times
from streamctx.events.formats.values import Faults, as_symbols, quoted, trimmed
from streamctx.events.recipe import Recipe, folded
from streamctx.events.unsplit import Unsplit
from streamctx.kernels.templates import templates_in
from streamctx.kernels.text import as_lines


class TableParser(LineParser):
    """A missing CSV column is a `ValueError`, since no later line can mend it.

    `order_by` only fills `Batch.order` here: sorting is the `Reader`'s job.
    """

    def __init__(self, recipe: Recipe, name: str, format: str | None = None) -> None:
        super().__init__(recipe, name)
        self._wanted = recipe.columns if recipe.symbol else []
        self._format = format or recipe.format
        self._csv = Delimited(name, self._wanted)
        self._fields = [Field(spelling, self._numbers) for spelling in recipe.fields]
        self._optional = {field.name for field in self._fields} - {*recipe.symbol, *recipe.by}
        self._said: set[str] = set()
        self.interner = Interner()
        self.times = Times(recipe.decimal, dates=recipe.dates)
        self.order = Times(recipe.decimal, dates=recipe.dates, for_sorting=True)

    def share_times(self, earlier: TableParser) -> None:
        """The times of all files must be comparable."""
        self.times = earlier.times
        self.order = earlier.order

    def parse(self, lines: Sequence[str], first: int = 1) -> Batch:
        """The columns of `Unsplit` lines may be `Coded` or arrays. Otherwise they are lists."""
        if self._format == "table" and (start := next(filter(str.strip, lines), "")):
            self._format = records.format_of(start) or "csv"
        if self._format == "csv":
            cells = self._csv.cells(lines, first, self._coded)
        elif self._format == "logfmt":
            cells = records.logfmt_cells(list(lines), first, self._wanted, self._optional)
        else:
            cells = records.json_cells(lines, first, self._wanted, self._optional, self._coded)
        batch = self.events(cells)
        return batch if isinstance(lines, Unsplit) else batch.listed()

    def _coded(self, columns: list[Spans]) -> list[Any] | None:
        """All but the times, which seldom come twice."""
        n_times = bool(self.recipe.time) + bool(self.recipe.order_by)
        return self.interner.columns(columns, len(columns) - n_times)

    def parse_records(self, rows: Sequence[Mapping[str, Any]], ids: Sequence[Any]) -> Batch:
        """The events of records that are already split into fields. `ids` are their positions."""
        cells = records.record_cells(rows, range(len(rows)), self._wanted, self._optional)
        return self.placed(self.events(cells), ids)

    def finish(self) -> Batch:
        return self.events(
            self._csv.cells([], self._csv.next_line, self._coded, final=True)
        ).listed()

    def next_file(self) -> None:
        self._csv.may_restart = True

    @property
    def ends_in_totals(self) -> bool:
        return folded(self._csv.last_label).rstrip(":") in ("total", "totals", "grand total")

    def state(self) -> dict[str, Any]:
        csv = vars(self._csv).copy()  # its lists are replaced, never changed
        del csv["name"], csv["wanted"]
        return super().state() | {"format": self._format, "csv": csv, "times": self.times.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._format = state["format"]
        self._csv = Delimited(self.name, self._wanted, **state["csv"])
        decimal, kind, *dates = state["times"]
        self.times = Times(decimal, kind, self.recipe.dates or next(iter(dates), None))

    def events(self, cells: Cells) -> Batch:
        """The events of the recipe's columns."""
        recipe = self.recipe
        faults: Faults = {}
        columns = iter(cells.columns if cells.lines else [[] for _ in recipe.columns])

        def take(convert: Any, are_fit: Callable[[Coded], bool] = lambda column: False) -> Any:
            column = next(columns)
            if isinstance(column, Coded) and are_fit(column):
                return column
            return converted(column, convert, faults)

        are_as_written = not recipe.templates and recipe.quantize is None
        symbols = [take(self._table_symbols, lambda _: are_as_written) for _ in recipe.symbol]
        batch = Batch(_joined(symbols), lines=cells.lines, texts=cells.texts)
        if recipe.by:
            keys = [take(functools.partial(_keys, name), _has_no_gap) for name in recipe.by]
            batch.keys = _joined(keys)
        if recipe.fields:
            batch.fields = {field.name: take(field.column) for field in self._fields}
        if recipe.time:
            times = take(self.times.column)
            is_timed = not len(times) or any(time is not None for time in times)
            batch.times = times if is_timed else None
        if recipe.order_by:
            batch.order = take(self.order.column)
        batch = self._without(faults, batch, cells.bad)
        if cells.doubt:
            batch.problems.append(Problem(None, cells.doubt))
        for doubt in self.times.doubt, *(field.doubt for field in self._fields):
            if doubt and doubt not in self._said:
                self._said.add(doubt)
                batch.problems.append(Problem(None, f"{self.name} {doubt}"))
        return batch

    def _table_symbols(self, cells: list[Any], faults: Faults) -> list[Any]:
        if self.recipe.templates:
            texts = as_lines([trimmed(cell) if type(cell) is str else "" for cell in cells])
            cells = [template or cell for template, cell in zip(templates_in(texts), cells)]
        return self._symbols(cells, faults)


def _keys(name: str, cells: list[Any], faults: Faults) -> list[Any]:
    keys = as_symbols(cells, faults)
    if not all(keys):
        reason = f"has an empty {quoted(name)}, so it belongs to no stream."
        for index, key in enumerate(keys):
            if key is None:
                faults.setdefault(index, reason)
    return keys


def _has_no_gap(column: Coded) -> bool:
    return not column.pool.has_gaps or None not in occurring(column)


def _joined(columns: list[Sequence[Any]]) -> Sequence[Any]:
    """Several columns make tuples. An empty part is "", and a tuple of nothing else is a gap."""
    if len(columns) == 1:
        return columns[0]
    if all(map(all, columns)):
        return list(zip(*columns))
    return [
        None if row.count(None) == len(row) else tuple("" if part is None else part for part in row)
        for row in zip(*columns)
    ]
