"""JSON Lines, logfmt, or any mappings, to the values of the wanted fields."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streamctx.events.formats.cells import Cells, listing
from streamctx.events.formats.spans import Coder, Spans
from streamctx.events.formats.values import quoted
from streamctx.events.recipe import folded
from streamctx.events.unsplit import Unsplit, data_of
from streamctx.kernels.json_lines import find_fields

_decode = msgspec.json.Decoder(dict).decode
_UNDECODED = msgspec.MsgspecError, RecursionError, UnicodeError
_PAIR = re.compile(r'(?<!\S)([^\s="]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')
_ESCAPED = re.compile(r'\\(["\\])')


def format_of(line: str) -> str | None:
    """The format that a source's first line is plainly in, if it is one of these."""
    if line.lstrip().startswith(("{", "[")):
        return "jsonl"
    return "logfmt" if len(_PAIR.findall(line)) > 1 or re.fullmatch(r"\w+=[^,;]*", line) else None


def logfmt_cells(
    lines: list[str], first: int, wanted: Sequence[str], optional: Container[str] = ()
) -> Cells:
    numbers = [number for number, line in enumerate(lines, first) if line.strip()]
    return _with_texts(
        record_cells([_pairs(lines[n - first]) for n in numbers], numbers, wanted, optional),
        lines,
        first,
    )


def _pairs(line: str) -> dict[str, str]:
    record = {name: inside or bare for name, inside, bare in _PAIR.findall(line)}
    if "\\" in line:
        return {name: _ESCAPED.sub(r"\1", value) for name, value in record.items()}
    return record


def json_cells(
    lines: Sequence[str], first: int, wanted: Sequence[str], optional: Container[str], code: Coder
) -> Cells:
    data = data_of(lines) if wanted else None
    found = None if data is None else _plain_fields(data, len(lines), wanted)
    if found and (columns := code(found)):
        return Cells(columns, range(first, first + len(lines)), {}, lines)
    lines = list(lines)
    try:
        cells = record_cells(
            list(map(_decode, lines)), range(first, first + len(lines)), wanted, optional
        )
    except _UNDECODED:
        cells = _careful_cells(lines, first, wanted, optional)
    return _with_texts(cells, lines, first)


def _plain_fields(data: np.ndarray, n_lines: int, wanted: Sequence[str]) -> list[Spans] | None:
    """The usual case at full speed: each line is strict JSON, and has every name or path."""
    names, spelled, places = _sought(tuple(wanted))
    spans = np.zeros((len(names), n_lines, 2), np.int64)
    if not find_fields(data, spelled, places, spans):
        return None
    fields = {name: Spans(data, each, True) for name, each in zip(names, spans)}
    counts = {name: np.count_nonzero(each[:, 0]) for name, each in zip(names, spans)}
    columns = []
    for name in wanted:
        outer, _, inner = name.partition(".")
        if counts[name] == n_lines:
            columns.append(fields[name])
        elif not inner or counts[name] or counts[outer] < n_lines:
            return None
        elif within := _plain_fields(fields[outer].as_data(), n_lines, [inner]):
            columns += within
        else:
            return None
    return columns


@functools.lru_cache(16)
def _sought(wanted: tuple[str, ...]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The names, and those that paths begin with; and all as `find_fields` takes them."""
    names = list(dict.fromkeys([*wanted, *(name.partition(".")[0] for name in wanted)]))
    spelled = Unsplit.of("\n".join(json.dumps(name, ensure_ascii=False) for name in names)).data
    stops = np.flatnonzero(spelled == ord("\n"))
    return names, spelled, np.column_stack([np.append(0, stops[:-1] + 1), stops])


def _with_texts(cells: Cells, lines: list[str], first: int) -> Cells:
    is_whole = len(cells.lines) == len(lines)
    return cells._replace(texts=lines if is_whole else [lines[n - first] for n in cells.lines])


def _careful_cells(
    lines: list[str], first: int, wanted: Sequence[str], optional: Container[str]
) -> Cells:
    records, numbers, bad = [], [], {}
    for number, line in enumerate(lines, first):
        if line.strip():
            try:
                records.append(_record(line))
                numbers.append(number)
            except ValueError as error:
                bad[number] = str(error)
    cells = record_cells(records, numbers, wanted, optional)
    return cells._replace(bad=bad | cells.bad)


def _record(line: str) -> dict[str, Any]:
    try:
        return _decode(line)
    except _UNDECODED:
        pass
    try:
        record = json.loads(line)  # Python's own logs may hold NaN, which strict JSON forbids
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict):
        return record
    hint = " For an array, jq -c '.[]' writes one a line." if line.lstrip()[0] == "[" else ""
    raise ValueError(f"is not one whole JSON object: {quoted(line)}.{hint}")


def record_cells(
    records: Sequence[Mapping[str, Any]],
    numbers: Sequence[int],
    wanted: Sequence[str],
    optional: Container[str] = (),
) -> Cells:
    """A record may lack the `optional` fields."""
    if records and not wanted:
        raise ValueError(
            f"Name the field to learn, with --symbol. The fields are: {listing(list(records[0]))}."
        )
    try:
        return Cells([[record[name] for record in records] for name in wanted], numbers, {})
    except KeyError:
        pass
    rows, kept, bad = [], [], {}
    for number, record in zip(numbers, records):
        try:
            rows.append(
                [
                    _field_or_none(record, name) if name in optional else _field(record, name)
                    for name in wanted
                ]
            )
            kept.append(number)
        except KeyError as error:
            found = listing(list(record)) or "none"
            bad[number] = f"has no field {quoted(error.args[0])}. Its fields are: {found}."
    return Cells([[row[at] for row in rows] for at in range(len(wanted))], kept, bad)


def _field_or_none(record: Any, name: str) -> Any:
    try:
        return _field(record, name)
    except KeyError:
        return None


def _field(record: Any, name: str) -> Any:
    """A field by its name, in any letter case, or by a path such as `request.id`."""
    if name in record:
        return record[name]
    outer, _, inner = name.partition(".")
    if inner and isinstance(record.get(outer), dict):
        try:
            return _field(record[outer], inner)
        except KeyError:
            raise KeyError(name) from None
    for each, value in record.items():
        if folded(each) == folded(name):
            return value
    raise KeyError(name)
