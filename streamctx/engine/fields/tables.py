"""What the fields stage learns: the tables' sizes, their sum with another's, and their snapshot."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import settings
from streamctx.kernels.codes import END_CODE, NEVER, State
from streamctx.kernels.fields import correction, layout
from streamctx.kernels.fields.layout import (
    CASE,
    FIELD_INPUTS,
    FIRST_FIELD_INPUT,
    FIRST_UNSEATED,
    GAIN_BLOCK,
    MAX_FIELDS,
    PANEL,
    RANKS,
    ROW,
)
from streamctx.kernels.memory import MIB
from streamctx.snapshot import columns, require

SHARE = 32  # each of the three large tables takes at most the cap over this
MOST_BYTES = 8 * MIB
MOST_CASES = 1 << 15
CASE_BYTES = CASE.itemsize + 4 + MAX_FIELDS
FIELD_BYTES = 4096  # for a field's sample, its gains, its part of a step, and its name's place
OTHER_BYTES = 16_384  # for the inputs that every model has, and a step's
# With a half-life, more than this for each of its symbols would only hold what has faded.
BYTES_A_SYMBOL, CASES_A_SYMBOL = 8192, 8

_HASHED = {"weights": -1e30, "cells": -1e30, "nominees": 0}  # and the least that each may hold
_COUNTS = ("n_cases", "n_events_offered", "n_streams_offered")


def _lengths(max_bytes: int, half_life: float | None) -> dict[str, int]:
    memory = half_life or NEVER
    n_floats = _power_of_two(min(max_bytes / SHARE, MOST_BYTES, memory * BYTES_A_SYMBOL) / 4)
    n_cases = _power_of_two(
        min(max_bytes / SHARE / CASE_BYTES, MOST_CASES, memory * CASES_A_SYMBOL)
    )
    hashed = {"weights": n_floats, "cells": n_floats, "nominees": n_floats // 8}
    return (
        hashed
        | dict.fromkeys(["cases", "case_marks"], n_cases + 1)
        | {"briefs": (n_cases + 1) * MAX_FIELDS}
    )


def _power_of_two(most: float) -> int:
    return 1 << (max(int(most), 4 * ROW).bit_length() - 1)


def fixed_bytes(max_bytes: int, half_life: float | None) -> int:
    lengths = _lengths(max_bytes, half_life).items()
    return OTHER_BYTES + sum(n * layout.FIELDS.new.columns[name].itemsize for name, n in lengths)


def allot(store: State, max_bytes: int, half_life: float | None) -> None:
    for name, length in _lengths(max_bytes, half_life).items():
        store.allot(name, length)
    for name in "guests", "guest_marks", "chosen", "raises", "before", "after", "logs", "shares":
        store.allot(name, 2 * PANEL)
    store.cases["to_end"][0] = -1  # there is no event 0
    store.put("odds", np.array([correction.LEAST_ODDS, 1.0]))
    store.unit = 1.0
    store.growth = 2 ** (1 / half_life) if half_life else 1.0
    store.fading = max(1 / store.growth, correction.DECAY)
    widen(store, 0)
    store.gains[layout.TRUST] = 1


def widen(store: State, n_fields: int) -> None:
    """Make room for so many fields, and their inputs."""
    n_blocks = -(-(FIRST_FIELD_INPUT + FIELD_INPUTS * n_fields) // PANEL)
    n_before = len(store.gains) // GAIN_BLOCK
    store.resize("fields", n_fields)
    store.resize("samples", n_fields * RANKS)
    store.resize("gains", n_blocks * GAIN_BLOCK)
    store.gains.reshape(n_blocks, -1)[n_before:, :PANEL] = correction.START_GAIN
    for name in "scouts", "features", "strengths", "slopes":
        store.resize(name, n_blocks * PANEL)
    store.resize("guest_weights", n_blocks * PANEL * PANEL)


# Merging


def absorb(store: State, theirs: State, code_map: np.ndarray, field_map: np.ndarray) -> None:
    """Each weight becomes the mean of the two, by the evidence behind them."""
    rows = theirs.weights.reshape(-1, 2, PANEL) * (store.unit / theirs.unit)
    seats = code_map[END_CODE:FIRST_UNSEATED] - END_CODE
    kept = np.flatnonzero((seats >= 0) & (seats < PANEL))
    reseated = np.zeros_like(rows)
    reseated[..., seats[kept]] = rows[..., kept]
    _average(store.weights.reshape(-1, 2, PANEL), reseated)
    _average(store.cells.reshape(-1, 2), theirs.cells.reshape(-1, 2) * (store.unit / theirs.unit))
    nominees = code_map[np.resize(theirs.nominees, len(store.nominees))]
    np.copyto(store.nominees, nominees, where=store.nominees == 0)
    _absorb_inputs(store, theirs, field_map)
    _absorb_fields(store, theirs, field_map)
    _absorb_cases(store, theirs, field_map)
    np.maximum(store.odds, theirs.odds, out=store.odds)


def _average(ours: np.ndarray, theirs: np.ndarray) -> None:
    """Along their second axis are a value and its evidence. Lengths may differ by doublings."""
    if len(theirs) > len(ours):
        for part in theirs.reshape(-1, *ours.shape):
            _average(ours, part)
        return
    for part in ours.reshape(-1, *theirs.shape):
        part[:, 1] += theirs[:, 1]
        part[:, 0] += (theirs[:, 0] - part[:, 0]) * (theirs[:, 1] / np.maximum(part[:, 1], 1e-30))


def _absorb_inputs(store: State, theirs: State, field_map: np.ndarray) -> None:
    of_fields = FIRST_FIELD_INPUT + FIELD_INPUTS * field_map[:, None] + np.arange(FIELD_INPUTS)
    for source, target in enumerate([*range(FIRST_FIELD_INPUT), *of_fields.ravel().tolist()]):
        _average(_gains_of(store, target), _gains_of(theirs, source))
        if theirs.scouts["merit"][source] > store.scouts["merit"][target]:
            store.scouts[target] = theirs.scouts[source]


def _gains_of(store: State, number: int) -> np.ndarray:
    """An input's gain and evidence in each set."""
    return store.gains.reshape(-1, GAIN_BLOCK // ROW, 2, PANEL)[
        number // PANEL, ..., number % PANEL
    ]


def _absorb_fields(store: State, theirs: State, field_map: np.ndarray) -> None:
    """A field's sample is that of the model which saw more of it."""
    is_larger = theirs.fields["n_quantities"] > store.fields["n_quantities"][field_map]
    samples = store.samples.reshape(-1, RANKS)
    samples[field_map[is_larger]] = theirs.samples.reshape(-1, RANKS)[is_larger]
    store.fields["n_quantities"][field_map[is_larger]] = theirs.fields["n_quantities"][is_larger]
    store.fields["n_changes"][field_map] += theirs.fields["n_changes"]


def _absorb_cases(store: State, theirs: State, field_map: np.ndarray) -> None:
    """Their latest cases come after ours, and take at most half the room if ours need the rest."""
    size = len(store.cases) - 1
    their_size = len(theirs.cases) - 1
    n_taken = min(theirs.n_cases, their_size, max(size - store.n_cases, size // 2))
    sources = (theirs.n_cases - np.arange(n_taken)) % their_size
    store.n_cases += n_taken
    targets = (store.n_cases - np.arange(n_taken)) % size
    store.cases[targets] = theirs.cases[sources]
    store.case_marks[targets] = theirs.case_marks[sources]
    briefs = np.zeros((n_taken, MAX_FIELDS), np.uint8)
    briefs[:, field_map] = theirs.briefs.reshape(-1, MAX_FIELDS)[sources, : len(field_map)]
    store.briefs.reshape(-1, MAX_FIELDS)[targets] = briefs
    store.n_events_offered += theirs.n_events_offered
    store.n_streams_offered += theirs.n_streams_offered


# Snapshots


def _whole_tables(store: State) -> dict[str, np.ndarray]:
    """Views of the columns that are saved whole."""
    n_cases = min(store.n_cases + 1, len(store.cases) - 1)
    records = {"field": store.fields, "scout": store.scouts, "case": store.cases[:n_cases]}
    named = {
        f"{kind} {name}": table[name]
        for kind, table in records.items()
        for name in table.dtype.names
    }
    briefs = store.briefs.reshape(-1, MAX_FIELDS)[:n_cases]
    named |= {f"brief {field}": briefs[:, field] for field in range(store.width)}
    return named | {
        "marks": store.case_marks[:n_cases],
        "samples": store.samples,
        "gains": store.gains,
        "odds": store.odds,
    }


def state(store: State) -> dict[str, Any]:
    saved = {name: getattr(store, name) for name in (*_COUNTS, "unit")}
    for name in _HASHED:  # only the rows that have been used
        rows = getattr(store, name).reshape(-1, PANEL)
        is_used = rows.any(axis=1)
        saved[name] = {"used": np.packbits(is_used), "rows": rows[is_used].ravel()}
    return saved | {"tables": columns.pack(_whole_tables(store))}


def restore(store: State, saved: dict[str, Any], n_codes: int) -> None:
    for name in _COUNTS:
        setattr(store, name, settings.whole(name, saved[name], 0, NEVER // 2))
    store.unit = settings.number("unit", saved["unit"], 1, correction.MOST_UNIT)
    for name, least in _HASHED.items():
        rows = getattr(store, name).reshape(-1, PANEL)
        values = saved[name]["rows"]
        require(values.dtype == rows.dtype, "a table of its fields is malformed")
        require(
            _is_within(values, least, 1e30 if least else n_codes - 1), "a weight is out of range"
        )
        rows[np.unpackbits(saved[name]["used"], count=len(rows)) != 0] = values.reshape(-1, PANEL)
    tables = _whole_tables(store)
    kinds = {name: table.dtype for name, table in tables.items()}
    for name, values in columns.unpack(
        saved["tables"], kinds, max(map(len, tables.values()))
    ).items():
        require(len(values) == len(tables[name]), "a table of its fields is malformed")
        tables[name][:] = values
    _check(store, tables)


def _check(store: State, tables: dict[str, np.ndarray]) -> None:
    gains = store.gains.reshape(-1, 2, PANEL)
    size = len(store.cases) - 1
    amounts = [store.weights.reshape(-1, 2, PANEL)[:, 1], store.cells[1::2], gains[:, 1]]
    amounts += [store.scouts[name] for name in store.scouts.dtype.names]
    amounts += [store.fields["n_quantities"], tables["case steps"], tables["case since_start"]]
    is_sound = (
        all(_is_within(values, 0, 1e30) for values in amounts)
        and _is_within(gains[:, 0], -2 * correction.MOST_GAIN, 2 * correction.MOST_GAIN)
        and _is_within(store.odds, correction.LEAST_ODDS, correction.MOST_ODDS)
        and _is_within(tables["case back"], 0, size)
        and _is_within(tables["case to_end"], -1, size)
    )
    require(is_sound, "a table of its fields is out of range")


def _is_within(values: np.ndarray, least: float, most: float) -> bool:
    return bool(np.all((values >= least) & (values <= most)))
