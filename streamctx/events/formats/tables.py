"""The columns of a table, CSV or JSON Lines, as symbols, keys, fields and times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from streamctx.events.batch import Batch
from streamctx.events.formats.delimited import Cells, Delimited
from streamctx.events.formats.parsers import LineParser
from streamctx.events.formats.records import json_cells, record_cells
from streamctx.events.formats.values import Faults, Times, as_symbols, quoted
from streamctx.events.recipe import Recipe, folded


class TableParser(LineParser):
    """A missing CSV column is a `ValueError`, since no later line can mend it.

    `order_by` only fills `Batch.order` here: sorting is the `Reader`'s job.
    """

    def __init__(self, recipe: Recipe, name: str) -> None:
        super().__init__(recipe, name)
        self._wanted = recipe.columns if recipe.symbol else []
        self._format = recipe.format
        self._csv = Delimited(name, self._wanted)
        self.times = Times(recipe.decimal)
        self.order = Times(recipe.decimal)

    def parse(self, lines: list[str], first: int = 1) -> Batch:
        if self._format == "table" and (start := next(filter(str.strip, lines), "")):
            self._format = "jsonl" if start.lstrip().startswith(("{", "[")) else "csv"
        if self._format == "csv":
            return self._events(self._csv.cells(lines, first))
        return self._events(json_cells(lines, first, self._wanted))

    def parse_records(self, records: Sequence[Mapping[str, Any]], ids: Sequence[Any]) -> Batch:
        """The events of records that are already split into fields. `ids` are their positions."""
        cells = record_cells(records, range(len(records)), self._wanted)
        return self.placed(self._events(cells), ids)

    def finish(self) -> Batch:
        return self._events(self._csv.cells([], self._csv.next_line, final=True))

    @property
    def ends_in_totals(self) -> bool:
        return folded(self._csv.last_label).rstrip(":") in ("total", "totals", "grand total")

    def state(self) -> dict[str, Any]:
        csv = asdict(self._csv)
        del csv["name"], csv["wanted"]
        times = [self.times.numbers.decimal, self.times.kind]
        return super().state() | {"format": self._format, "csv": csv, "times": times}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._format = state["format"]
        self._csv = Delimited(self.name, self._wanted, **state["csv"])
        self.times = Times(*state["times"])

    def _events(self, cells: Cells) -> Batch:
        recipe = self.recipe
        faults: Faults = {}
        if not cells.lines:
            empty = Batch([], [] if recipe.by else None, [], [] if recipe.time else None)
            return self._without(faults, empty, cells.bad)
        columns = iter(cells.columns)
        symbols = _joined([self._symbols(next(columns), faults) for _ in recipe.symbol])
        batch = Batch(symbols, lines=cells.lines, texts=cells.texts)
        if recipe.by:
            batch.keys = _joined([self._keys(name, next(columns), faults) for name in recipe.by])
        if recipe.fields:
            batch.fields = {name: as_symbols(next(columns), faults) for name in recipe.fields}
        if recipe.time:
            batch.times = self.times.column(as_symbols(next(columns), faults), faults)
        if recipe.order_by:
            batch.order = self.order.column(as_symbols(next(columns), faults), faults)
        return self._without(faults, batch, cells.bad)

    @staticmethod
    def _keys(name: str, cells: list[Any], faults: Faults) -> list[Any]:
        keys = as_symbols(cells, faults)
        if not all(keys):
            reason = f"has an empty {quoted(name)}, so it belongs to no stream."
            for index, key in enumerate(keys):
                if key is None:
                    faults.setdefault(index, reason)
        return keys


def _joined(columns: list[list[Any]]) -> list[Any]:
    """Several columns make tuples. An empty part is "", and a tuple of nothing else is a gap."""
    if len(columns) == 1:
        return columns[0]
    if all(map(all, columns)):
        return list(zip(*columns))
    return [
        None if row.count(None) == len(row) else tuple("" if part is None else part for part in row)
        for row in zip(*columns)
    ]
