"""Lines to events, for lines from anywhere. A bad line is noted in the batch and skipped."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from streamctx.readers.batch import BadLine, Batch
from streamctx.readers.recipe import Recipe
from streamctx.readers.sources import tidy
from streamctx.readers.values import Faults, Numbers, as_symbols
from streamctx.symbols import END


class LineParser:
    """The formats lines, words and sequences, and what tables have in common with them.

    With `quantize` in the recipe the symbols are still numbers: `Reader.quantized` bins them.
    """

    def __init__(self, recipe: Recipe, name: str) -> None:
        self.recipe, self.name = recipe, name
        self._numbers = Numbers(recipe.decimal)

    def parse(self, lines: list[str], first: int = 1) -> Batch:
        """The events of some lines without their line ends, the first being number `first`."""
        rows: list[list[str]]
        if self.recipe.format == "lines":
            rows = [[line] if line.strip() else [] for line in lines]
        else:
            rows = list(map(str.split, lines))
        closed = self.recipe.format == "sequences"
        cells: list[str] = []
        numbers: list[int] = []
        ends = []
        for number, row in enumerate(rows, first):
            if row:
                cells += row
                if closed:
                    ends.append(len(cells))
                    cells.append("end")
                numbers += itertools.repeat(number, len(row) + closed)
        faults: Faults = {}
        symbols = self._symbols(cells, faults)
        for index in ends:
            symbols[index] = END
        return self._without(faults, Batch(symbols, None, numbers))

    def parse_bytes(self, data: bytes, first: int = 1) -> Batch:
        """The same for whole lines as they were written. One that cannot be decoded is bad."""
        encoding, bad = self.recipe.encoding, []
        data = data.removesuffix(b"\n")
        try:
            lines = tidy(data.decode(encoding)).replace("\r\n", "\n").split("\n")
        except UnicodeError:
            lines = []
            for number, line in enumerate(data.split(b"\n"), first):
                try:
                    lines.append(tidy(line.decode(encoding)).removesuffix("\r"))
                except UnicodeError:
                    lines.append("")
                    bad.append(BadLine(number, f"is not {encoding} text. See --encoding."))
        lines[-1] = lines[-1].removesuffix("\r")
        batch = self.parse(lines, first)
        batch.bad = sorted(batch.bad + bad)
        return batch

    def finish(self) -> Batch:
        """Whatever was held back for lines that never came."""
        return Batch([], None, [])

    def state(self) -> dict[str, Any]:
        """What earlier lines have shown, in msgpack's types. `restore` goes on from it."""
        return {"decimal": self._numbers.decimal}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._numbers.decimal = state["decimal"]

    def _symbols(self, cells: list[Any], faults: Faults) -> list[Any]:
        symbols = as_symbols(cells, faults)
        return symbols if self.recipe.quantize is None else self._numbers.column(symbols, faults)

    def _without(self, faults: Faults, batch: Batch, bad: Sequence[BadLine] = ()) -> Batch:
        bad = [*bad, *(BadLine(batch.lines[index], reason) for index, reason in faults.items())]
        if faults:
            batch = batch.take([index for index in range(len(batch)) if index not in faults])
        batch.source, batch.bad = self.name, sorted(bad)
        return batch
