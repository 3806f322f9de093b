"""What commands print: results on standard output, and all else on standard error."""

from __future__ import annotations

import contextlib
import csv
import itertools
import json
import math
import mmap
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from streamctx.text import printable, show, table

Row = Mapping[str, Any]

BAR_DELAY = 0.3  # seconds; quicker work shows no bar

_TABLE_ROWS = 2000  # lined up at a time
_FORMULA_STARTS = ("=", "+", "-", "@")


def note(message: str) -> None:
    line = f"streamctx: {printable(message)}"
    if "tqdm" in sys.modules:  # which keeps a progress bar in one piece
        sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
    else:
        print(line, file=sys.stderr)


def jsonable(value: Any) -> Any:
    """Strict JSON's form of a value: NaN is null, a tuple a list, and END the text "<END>"."""
    if isinstance(value, Mapping):
        return {name: jsonable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    return show(value) if isinstance(value, bytes) else value


def print_json(value: Any) -> None:
    print(json.dumps(jsonable(value)))


def print_facts(facts: Row, as_json: bool) -> None:
    """One JSON object, or a name and a value on each line."""
    if as_json:
        print_json(facts)
        return
    print(table([[_title(name), _cell(name, value)] for name, value in facts.items()], "<<"))


def bin_facts(ranges: Mapping[int, str], as_json: bool) -> dict[str, Any]:
    if as_json:
        return {"bins": list(ranges.values())} if ranges else {}
    return {f"bin_{symbol}": text for symbol, text in ranges.items()}


def print_table(rows: Iterable[Row]) -> None:
    """Rows as they come, under their names."""
    rows, is_first = iter(rows), True
    while part := list(itertools.islice(rows, _TABLE_ROWS)):
        align = "".join(">" if _is_figure(*each) else "<" for each in part[0].items())
        cells = [[_cell(*each) for each in row.items()] for row in part]
        text = table([[_title(name) for name in part[0]], *cells], align)
        print(text if is_first else text.partition("\n")[2])
        is_first = False


def print_csv(rows: Iterable[Row]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for index, row in enumerate(rows):
        if not index:
            writer.writerow(row)
        writer.writerow([_csv_cell(value) for value in row.values()])


def _csv_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value if value == value else None
    text = show(value)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _title(name: str) -> str:
    return name.replace("_", " ")


def _is_figure(name: str, value: Any) -> bool:
    """A number that we worked out, unlike one that is a user's symbol or key."""
    is_users = name in ("symbol", "stream", "worst_symbol") or name.startswith("guess_")
    return type(value) in (int, float) and not is_users


def _cell(name: str, value: Any) -> str:
    if value is None or value != value:
        return "-"
    if not _is_figure(name, value):
        return show(value)
    if isinstance(value, float):
        return f"{value:,.3f}"
    return str(value) if name.endswith("line") else f"{value:,}"


@contextlib.contextmanager
def progress(total: int | None, unit: str, label: str = "") -> Iterator[Callable[[int], Any]]:
    """A function that moves a bar on by so many units. There is a bar only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda n: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label, total=total, unit=unit, unit_scale=True, leave=False, delay=BAR_DELAY
    ) as bar:
        yield bar.update


def total_size(paths: Sequence[str]) -> int | None:
    """The files' bytes; None where a pipe is among them. A missing file is an error now."""
    sizes = [0 if path == "-" else os.stat(path).st_size for path in paths]
    return sum(sizes) if all(sizes) else None


@contextlib.contextmanager
def compile_notice() -> Iterator[None]:
    """Say so, once, if numba finds nothing in its cache."""
    from streamctx.kernels.jit.compiling import on_compiling

    said = mmap.mmap(-1, 1)  # one byte, which forked workers share

    def say() -> None:
        if not said[0]:
            said[0] = 1
            note("Compiling for this machine. That takes some seconds, once for each feature.")

    with on_compiling(say):
        yield
