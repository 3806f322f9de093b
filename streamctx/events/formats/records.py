"""JSON Lines, logfmt, or any mappings, to the values of the wanted fields."""

from __future__ import annotations

import functools
import itertools
import json
import operator
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streamctx.events.formats.cells import Cells, listing
from streamctx.events.formats.spans import Coder, Spans
from streamctx.events.formats.values import quoted
from streamctx.events.recipe import folded
from streamctx.events.unsplit import data_of, padded

_decode = msgspec.json.Decoder(dict).decode
_encode_lines = msgspec.json.Encoder().encode_lines
_LINES_AT_A_TIME = 512  # so that their objects do not push the model out of the cache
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
    found = None if data is None else _plain_fields(data, wanted)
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


def _plain_fields(data: np.ndarray, wanted: Sequence[str]) -> list[Spans] | None:
    """The usual case at full speed: each line is strict JSON, and has every name or path."""
    starts, stops = Spans.of_lines(data).spans.T
    # A value cannot go on from "}" to "{", so each line then holds one or more whole objects.
    if (data.take(starts) != ord("{")).any() or (data.take(stops - 1) != ord("}")).any():
        return None
    cuts = itertools.pairwise([*starts[::_LINES_AT_A_TIME].tolist(), stops[-1]])
    try:
        parts = [[*map(_encode_lines, _columns(data[a:b].data, wanted))] for a, b in cuts]
    except (*_UNDECODED, TypeError, OverflowError, ValueError):
        return None  # UNSET cannot be encoded, and a struct's field cannot have every name
    found = [Spans.of_lines(padded(*column)) for column in zip(*parts)]
    return found if len(found[0].spans) == len(stops) else None


def _columns(lines: Any, wanted: Sequence[str]) -> list[list[Any]]:
    """A missing value is UNSET. The line's other fields are not built."""
    names = tuple(dict.fromkeys([*wanted, *(name.partition(".")[0] for name in wanted)]))
    rows = _decoder(names)(lines)
    found = {
        name: list(map(operator.attrgetter(f"f{place}"), rows)) for place, name in enumerate(names)
    }
    columns = [found[name] for name in wanted]
    for place, (outer, _, inner) in enumerate(name.partition(".") for name in wanted):
        if inner and columns[place].count(msgspec.UNSET) == len(rows):
            [columns[place]] = _columns(_encode_lines(found[outer]), [inner])
    return columns


@functools.lru_cache(16)
def _decoder(names: tuple[str, ...]) -> Callable[[Any], list[Any]]:
    """It gives objects whose attributes f0, f1 and so on are those fields."""
    renamed = {f"f{place}": name for place, name in enumerate(names)}
    fields = [(each, Any, msgspec.UNSET) for each in renamed]
    row = msgspec.defstruct("Row", fields, rename=renamed, gc=False)
    return msgspec.json.Decoder(row).decode_lines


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
