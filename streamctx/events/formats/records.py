"""JSON Lines, or any mappings, to the values of the wanted fields."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamctx.events.formats.delimited import Cells, listing
from streamctx.events.formats.values import quoted
from streamctx.events.recipe import folded

_decode = msgspec.json.Decoder(dict).decode


def json_cells(lines: list[str], first: int, wanted: Sequence[str]) -> Cells:
    try:
        cells = record_cells(list(map(_decode, lines)), range(first, first + len(lines)), wanted)
    except (msgspec.MsgspecError, RecursionError):
        cells = _careful_cells(lines, first, wanted)
    is_whole = len(cells.lines) == len(lines)
    return cells._replace(texts=lines if is_whole else [lines[n - first] for n in cells.lines])


def _careful_cells(lines: list[str], first: int, wanted: Sequence[str]) -> Cells:
    records, numbers, bad = [], [], {}
    for number, line in enumerate(lines, first):
        if line.strip():
            try:
                records.append(_record(line))
                numbers.append(number)
            except ValueError as error:
                bad[number] = str(error)
    cells = record_cells(records, numbers, wanted)
    return cells._replace(bad=bad | cells.bad)


def _record(line: str) -> dict[str, Any]:
    try:
        return _decode(line)
    except (msgspec.MsgspecError, RecursionError):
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
    records: Sequence[Mapping[str, Any]], numbers: Sequence[int], wanted: Sequence[str]
) -> Cells:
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
            rows.append([_field(record, name) for name in wanted])
            kept.append(number)
        except KeyError as error:
            found = listing(list(record)) or "none"
            bad[number] = f"has no field {quoted(error.args[0])}. Its fields are: {found}."
    return Cells([[row[at] for row in rows] for at in range(len(wanted))], kept, bad)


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
