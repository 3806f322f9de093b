"""CSV lines to the cells of the wanted columns."""

from __future__ import annotations

import contextlib
import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamctx.coded import occurring
from streamctx.events.files import MAX_LINE
from streamctx.events.formats.cells import Cells, listing, place_of
from streamctx.events.formats.spans import Coder, Spans
from streamctx.events.formats.values import Faults, quoted, trimmed
from streamctx.events.recipe import folded
from streamctx.events.unsplit import data_of
from streamctx.kernels.cells import find_cells

MAX_TITLE_LINES = 50  # above the header
MAX_ROW_LINES = 1000  # in one row with quoted line breaks

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a table of one column, whose cells may hold any of the above
_STRAY_QUOTE = 'has a quotation mark that is stray or not closed. Write " as "" in quotes.'

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class _Candidate(NamedTuple):
    """A row that may be the header."""

    names: list[str]
    delimiter: str
    n_lines: int  # up to its end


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
    may_restart: bool = False  # another file begins, with or without a header of its own

    def cells(self, lines: Sequence[str], first: int, code: Coder, final: bool = False) -> Cells:
        self.next_line = first + len(lines)
        first -= len(self.held)
        lines = [*self.held, *lines] if self.held else lines
        self.held = []
        if not self.header or (self.may_restart and any(lines)):
            skipped = self._find_header(list(lines), final)
            lines = lines[skipped:]
            first += skipped
        if not (self.header and lines):
            self.held = list(lines)
            return Cells([], [], {})
        places = [place_of(name, self.header, self.name) or 0 for name in self.wanted]
        if columns := self._plain_columns(lines, places, code):
            cells = Cells(columns, range(first, first + len(lines)), {}, lines)
        else:
            cells = self._careful_cells(list(lines), first, final, places)
        if cells.texts and places[0] != 0:
            self.last_label = cells.texts[-1].partition(self.delimiter)[0].strip('"')[:20]
        return cells

    def _plain_columns(self, lines: Sequence[str], places: list[int], code: Coder) -> Any:
        """The usual case at full speed. A blank row or a repeated header would show in a column."""
        distinct = sorted(set(places))
        slots = np.full(len(self.header), -1)
        slots[distinct] = range(len(distinct))
        spans = np.empty((len(distinct), len(lines), 2), np.int64)
        data = data_of(lines)
        if data is None or not find_cells(data, ord(self.delimiter), slots, spans):
            return None
        columns = code([Spans(data, spans[slots[place]], False) for place in places])
        for place, column in zip(places, columns or ()):
            signs = {None, trimmed(self.header[place])}
            if not isinstance(column, Spans) and signs.isdisjoint(occurring(column)):
                return columns
        return None

    def _careful_cells(self, lines: list[str], first: int, final: bool, places: list[int]) -> Cells:
        bad: Faults = {}
        rows = {}
        doubt = None
        for start, stop, row in self._rows(lines, final):
            if row is None:
                bad[first + start] = _STRAY_QUOTE
            elif self._fits(first + start, row, bad):
                rows[start] = row
                if self._are_rows(lines[start:stop]):
                    doubt = (
                        f"{self.name}, line {first + start} has a quotation mark that closes on "
                        f"line {first + stop - 1}, so these lines are one event, though each "
                        'looks like a row. If they are rows, write " as "" in quotes.'
                    )
        columns = [[row[at] for row in rows.values()] for at in places]
        return Cells(columns, [first + at for at in rows], bad, [lines[at] for at in rows], doubt)

    def _rows(self, lines: list[str], final: bool) -> Iterator[tuple[int, int, list[str] | None]]:
        """Each row's lines and its cells, or None if it is broken; then the next line is tried.

        Between tabs, many programs write a quote as it is. So there a line with all its cells is
        a row, unless its quotes make better sense.
        """
        has_tabs = self.delimiter == "\t"
        done = 0
        while done < len(lines):
            start = done
            ended = (lines[at] + "\n" for at in range(start, len(lines)))
            reader = csv.reader(ended, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    stop = start + reader.line_num
                    if stop - done > MAX_ROW_LINES or (
                        has_tabs and self._are_rows(lines[done:stop])
                    ):
                        raise csv.Error
                    if lines[done].strip():
                        yield done, stop, row
                    done = stop
            except csv.Error as error:
                is_open = "end of data" in str(error) and not final
                if is_open and not (has_tabs and self._are_rows(lines[done : done + 2])):
                    rest = lines[done : done + MAX_ROW_LINES + 1]
                    if len(rest) <= MAX_ROW_LINES and sum(map(len, rest)) <= MAX_LINE:
                        self.held = rest
                        return
                row = lines[done].split("\t")
                yield done, done + 1, row if has_tabs and len(row) == len(self.header) else None
                done += 1

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether there are several lines, and each has as many delimiters as the header."""
        n_delimiters = len(self.header) - 1
        return len(lines) > 1 and all(line.count(self.delimiter) == n_delimiters for line in lines)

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

    def _find_header(self, lines: list[str], final: bool) -> int:
        """Look for the header, and return the number of lines used up."""
        candidates = list(_candidates(lines[: MAX_TITLE_LINES + 1]))
        wanted = {folded(name) for name in self.wanted}

        def merit(candidate: _Candidate) -> tuple[int, int, int]:
            names = {folded(name) for name in candidate.names} - {""}
            return len(wanted & names), _width(candidate.names), -candidate.n_lines

        self.may_restart = False
        best = max(candidates, key=merit, default=None)
        if best and wanted and merit(best)[0] == len(wanted):
            self.header = best.names
            self.delimiter = best.delimiter if len(best.names) > 1 else _NO_DELIMITER
            return best.n_lines
        if not self.header and (len(lines) > MAX_TITLE_LINES or (best and final)):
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
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _candidates(lines: list[str]) -> Iterator[_Candidate]:
    text = "".join(lines)
    absent = [delimiter for delimiter in _DELIMITERS if delimiter not in text]
    for delimiter in (each for each in _DELIMITERS if each not in absent[1:]):  # those read alike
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
