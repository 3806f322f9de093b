"""Excel workbooks, through openpyxl. A sheet is read as the CSV that Excel would save."""

from __future__ import annotations

import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from streamctx.events import files
from streamctx.events.formats.cells import listing
from streamctx.events.formats.delimited import MAX_TITLE_LINES
from streamctx.events.formats.values import as_exported, quoted
from streamctx.events.notes import Notes
from streamctx.events.recipe import Recipe, Source, folded

ROWS = 5000  # at a time
MAX_INFLATION = 200  # times its size that a workbook may unpack to; real ones reach about 20


def sheet_lines(path: Source, recipe: Recipe, notes: Notes) -> Iterator[tuple[list[str], int]]:
    """Lines of CSV, one for each row, and the first one's number."""
    name = files.name_of(path)
    openpyxl = files.library("openpyxl", "xlsx", name)
    with files.seekable(path) as file:
        try:
            _refuse_bomb(file, name)
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            lines = _as_csv(_rows(_sheet(book, recipe, name, notes)))
            for first in itertools.count(1, ROWS):
                if not (part := list(itertools.islice(lines, ROWS))):
                    return
                yield part, first
        except (zipfile.BadZipFile, zlib.error, SyntaxError, KeyError, OSError) as error:
            raise ValueError(
                f"{name} is cut short, damaged, locked or not an xlsx workbook ({error}). "
                "Save it again, as xlsx or CSV."
            ) from error


def _refuse_bomb(file: Any, name: str) -> None:
    parts = zipfile.ZipFile(file).infolist()
    size = sum(part.file_size for part in parts)
    if size > files.MAX_LINE and size > MAX_INFLATION * sum(part.compress_size for part in parts):
        raise ValueError(f"{name} unpacks to over {MAX_INFLATION} times its size. Save it as CSV.")


def _sheet(book: Any, recipe: Recipe, name: str, notes: Notes) -> Any:
    """The sheet that was asked for, or else the first with the wanted columns."""
    sheets = book.worksheets
    if recipe.sheet:
        for sheet in sheets:
            if folded(sheet.title) == folded(recipe.sheet):
                return sheet
        titles = listing(book.sheetnames)
        raise ValueError(f"{name} has no sheet {quoted(recipe.sheet)}. Its sheets are: {titles}.")
    wanted = set(map(folded, recipe.columns))
    fitting = [sheet for sheet in sheets if wanted and _has_header(sheet, wanted)]
    if len(fitting) > 1:
        notes.doubt(
            f"{name} has those columns in the sheets {listing([each.title for each in fitting])}. "
            "Only the first is read; --sheet names another."
        )
    return (fitting or sheets)[0]


def _has_header(sheet: Any, wanted: set[str]) -> bool:
    rows = itertools.islice(_rows(sheet), MAX_TITLE_LINES + 1)
    return any(wanted <= {folded(str(cell)) for cell in row} for row in rows)


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # which many writers get wrong
    return sheet.iter_rows(values_only=True)


def _as_csv(rows: Iterable[tuple[Any, ...]]) -> Iterator[str]:
    """Rows are padded to the widest so far, since a workbook leaves empty cells out."""
    width = 0
    for row in rows:
        width = max(width, len(row))
        cells = [_quoted(as_exported(cell) or "") for cell in row]
        yield ",".join(cells) + "," * (width - max(len(row), 1))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""').replace("\n", " ").replace("\r", "") + '"'
