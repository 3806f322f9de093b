"""CSV lines to the cells of the wanted columns."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamctx.events.files import MAX_LINE
from streamctx.events.formats.values import Faults, quoted
from streamctx.events.recipe import folded
from streamctx.text import printable

MAX_TITLE_LINES = 50  # above the header
MAX_ROW_LINES = 1000  # in one row with quoted line breaks

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a table of one column, whose cells may hold any of the above

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class Cells(NamedTuple):
    columns: list[list[Any]]
    lines: Sequence[int]
    bad: Faults  # by line
    texts: Sequence[str] | None = None  # each row's first line


class _Candidate(NamedTuple):
    """A row that may be the header."""

    names: list[str]
    delimiter: str
    n_lines: int  # up to its end


def listing(names: Sequence[str], most: int = 40) -> str:
    shown = [printable(name.strip()[:60]) for name in names if name.strip()]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


@dataclass
class Delimited:
    """The header is the row that holds the wanted names, and shows the delimiter by doing so."""

    name: str
    wanted: Sequence[str]
    header: list[str] = field(default_factory=list)
    delimiter: str = ","
    held: list[str] = field(default_factory=list)  # lines above the header, or of an open row
    next_line: int = 1
    last_label: str = ""  # the last row's first cell

    def cells(self, lines: list[str], first: int, final: bool = False) -> Cells:
        self.next_line = first + len(lines)
        lines, first, self.held = self.held + lines, first - len(self.held), []
        if not self.header:
            skipped = self._find_header(lines, final)
            lines, first = lines[skipped:], first + skipped
        if not self.header:
            self.held = lines
            return Cells([[] for _ in self.wanted], [], {})
        places = [self._place(name) for name in self.wanted]
        if plain := self._plain_cells(lines, places[0]):
            width = len(self.header)
            columns, label = [plain[at::width] for at in places], plain[-width]
            cells = Cells(columns, range(first, first + len(lines)), {}, lines)
        else:
            bad: Faults = {}
            rows = {
                n: row for n, row in self._rows(lines, first, final, bad) if self._fits(n, row, bad)
            }
            columns = [[row[at] for row in rows.values()] for at in places]
            cells = Cells(columns, list(rows), bad, [lines[n - first] for n in rows])
            label = rows.popitem()[1][0] if rows else self.last_label
        if 0 not in places:
            self.last_label = label[:20]
        return cells

    def _reader(self, lines: Any) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)

    def _plain_cells(self, lines: list[str], at: int) -> list[str] | None:
        """The usual case at full speed: all cells in one list, if each line is one full row.

        A blank row or a repeated header would show in column `at`.
        """
        width, text = len(self.header), self.delimiter.join(lines)
        if '"' in text:
            try:
                rows = list(self._reader(lines))
            except csv.Error:
                return None
            if len(rows) != len(lines) or set(map(len, rows)) != {width}:
                return None
            cells = list(itertools.chain.from_iterable(rows))
        elif set(map(str.count, lines, itertools.repeat(self.delimiter))) == {width - 1}:
            cells = text.split(self.delimiter)
        else:
            return None
        values = set(map(str.strip, set(cells[at::width])))
        return cells if values.isdisjoint(["", self.header[at].strip()]) else None

    def _rows(
        self, lines: list[str], first: int, final: bool, bad: Faults
    ) -> Iterator[tuple[int, list[str]]]:
        """Rows with their first lines. After a broken row, reading starts again a line below."""
        done = 0
        while done < len(lines):
            start = done
            reader = self._reader(lines[at] + "\n" for at in range(start, len(lines)))
            try:
                for row in reader:
                    if start + reader.line_num - done > MAX_ROW_LINES:
                        raise csv.Error
                    if lines[done].strip():
                        yield first + done, row
                    done = start + reader.line_num
            except csv.Error as error:
                rest = lines[done : done + MAX_ROW_LINES + 1]
                is_open = "end of data" in str(error) and not final
                if is_open and len(rest) <= MAX_ROW_LINES and sum(map(len, rest)) <= MAX_LINE:
                    self.held = rest
                    return
                reason = (
                    'has a quotation mark that is stray or not closed. Write " as "" in quotes.'
                )
                bad[first + done] = reason
                done += 1

    def _fits(self, number: int, row: list[str], bad: Faults) -> bool:
        width = len(self.header)
        if row == self.header or (width > 1 and not "".join(row).strip()):
            return False
        if len(row) == width:
            return True
        named = _width(self.header)
        if len(row) >= named and not "".join(row[width:]).strip():
            return True
        reason = f"has {len(row)} cell{'s' * (len(row) != 1)}, but the header has {named}."
        if len(row) > named:
            reason += f" Put quotes round any value that holds {quoted(self.delimiter)}."
        bad[number] = reason
        return False

    def _place(self, name: str) -> int:
        places = [at for at, each in enumerate(self.header) if each.strip() == name] or [
            at for at, each in enumerate(self.header) if folded(each) == folded(name)
        ]
        if len(places) > 1:
            raise ValueError(f"{self.name} has {len(places)} columns {quoted(name)}. Rename one.")
        return places[0]

    def _find_header(self, lines: list[str], final: bool) -> int:
        """Look for the header, and return the number of lines used up."""
        candidates = list(_candidates(lines[: MAX_TITLE_LINES + 1]))
        wanted = {folded(name) for name in self.wanted}

        def merit(candidate: _Candidate) -> tuple[int, int, int]:
            names = {folded(name) for name in candidate.names} - {""}
            return len(wanted & names), _width(candidate.names), -candidate.n_lines

        best = max(candidates, key=merit, default=None)
        if best and wanted and merit(best)[0] == len(wanted):
            self.header = best.names
            self.delimiter = best.delimiter if len(best.names) > 1 else _NO_DELIMITER
            return best.n_lines
        if len(lines) > MAX_TITLE_LINES or (best and final):
            if best and not merit(best)[0]:
                best = _likeliest(candidates)
            raise self._missing(best.names if best else [])
        return 0

    def _missing(self, names: list[str]) -> ValueError:
        if not names:
            return ValueError(f"{self.name} has no header in its first {MAX_TITLE_LINES} lines.")
        found = f"Its columns are: {listing(names)}."
        if not self.wanted:
            return ValueError(f"Name the column of {self.name} to learn, with --symbol. {found}")
        name = next(name for name in self.wanted if folded(name) not in map(folded, names))
        return ValueError(f"{self.name} has no column {quoted(name)}. {found}")


def _width(row: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0)


def _candidates(lines: list[str]) -> Iterator[_Candidate]:
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True
        )
        with contextlib.suppress(csv.Error):
            for row in reader:
                if _width(row):
                    yield _Candidate(row, delimiter, reader.line_num)


def _likeliest(candidates: list[_Candidate]) -> _Candidate:
    """For an error's sake: the first row of the table's usual shape, rather than a title."""
    shapes = [(each.delimiter, _width(each.names)) for each in candidates]
    wide = [shape for shape in shapes if shape[1] > 1] or shapes
    delimiter, width = max(wide, key=lambda shape: wide.count(shape) * shape[1])
    return next(
        each for each in candidates if each.delimiter == delimiter and _width(each.names) >= width
    )
