"""Lines to events, for lines from anywhere. A bad line is noted in the batch and skipped."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamctx.events.batch import Batch, Problem
from streamctx.events.files import tidy
from streamctx.events.formats.values import Faults, Numbers, as_symbols
from streamctx.events.recipe import Recipe
from streamctx.events.unsplit import Unsplit
from streamctx.symbols import END


class LineParser:
    """The formats lines, words and sequences, and what tables have in common with them.

    With `quantize` in the recipe the symbols are still numbers: `Reader.staged` bins them.
    """

    errors = "strict"  # how bytes that are not text are decoded

    def __init__(self, recipe: Recipe, name: str) -> None:
        self.recipe, self.name = recipe, name
        self._numbers = Numbers(recipe.decimal)

    def parse(self, lines: Sequence[str], first: int = 1) -> Batch:
        """The events of some lines without their line ends, the first being number `first`."""
        rows: list[list[str]]
        lines = list(lines)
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
        texts = [lines[number - first] for number in numbers]
        return self._without(faults, Batch(symbols, lines=numbers, texts=texts), {})

    def parse_bytes(self, data: bytes, first: int = 1) -> Batch:
        """The same for whole lines as they were written. One that cannot be decoded is bad."""
        encoding, bad = self.recipe.encoding, []
        is_clean = encoding == "utf-8" and data.isascii() and b"\r" not in data
        if is_clean and data.endswith(b"\n"):
            return self.parse(Unsplit(data), first)
        data = data.removesuffix(b"\n")
        lines: Sequence[str]
        try:
            text = tidy(data.decode(encoding, self.errors))
            text = text.replace("\r\n", "\n") if "\r" in text else text
            lines = Unsplit.of(text.removesuffix("\r"))
        except UnicodeError:
            lines = []
            for number, line in enumerate(data.split(b"\n"), first):
                try:
                    lines.append(tidy(line.decode(encoding)).removesuffix("\r"))
                except UnicodeError:
                    lines.append("")
                    bad.append(self.problem(number, f"is not {encoding} text. See --encoding."))
        batch = self.parse(lines, first)
        batch.problems = sorted(batch.problems + bad, key=_doubts_last)
        return batch

    def finish(self) -> Batch:
        """Whatever was held back for lines that never came."""
        return Batch([], lines=[])

    def next_file(self) -> None:
        """After `finish`: the next lines begin another file, whose header may be left out."""

    def state(self) -> dict[str, Any]:
        """What earlier lines have shown, in msgpack's types. `restore` goes on from it."""
        return {"decimal": self._numbers.decimal}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._numbers.decimal = state["decimal"]

    def _symbols(self, cells: list[Any], faults: Faults) -> list[Any]:
        symbols = as_symbols(cells, faults)
        return symbols if self.recipe.quantize is None else self._numbers.column(symbols, faults)

    def problem(self, line: int, reason: str) -> Problem:
        return Problem(line, f"{self.name}, line {line} {reason}")

    def placed(self, batch: Batch, ids: Sequence[Any]) -> Batch:
        """A batch whose lines were numbered from 0, with `ids` as its positions instead."""
        problems = []
        for line, message in batch.problems:
            if line is None:
                problems.append(Problem(None, message))
                continue
            reason = message.removeprefix(self.problem(line, "").message)
            problems.append(Problem(ids[line], f"{self.name}, entry {ids[line]} {reason}"))
        positions = [ids[line] for line in batch.lines]
        return replace(batch, lines=None, positions=positions, problems=problems)

    def _without(self, faults: Faults, batch: Batch, bad: Faults) -> Batch:
        """`faults` go by place in the batch, and `bad` lines, which it lacks, by their numbers."""
        reasons = [*bad.items(), *((batch.lines[at], reason) for at, reason in faults.items())]
        if faults:
            batch = batch.without(faults)
        batch.source = self.name
        batch.problems = [self.problem(line, reason) for line, reason in sorted(reasons)]
        return batch


def _doubts_last(problem: Problem) -> float:
    return math.inf if problem.line is None else problem.line
