"""The part of a snapshot that all models share, and its checks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine.engine import Engine
from streamctx.kernels.codes import END_CODE, NEVER, State
from streamctx.kernels.trie import arrays, rows
from streamctx.kernels.trie.records import ROOT
from streamctx.kernels.trie.rows import ROW_TYPES, SUCCESSOR_TYPES, Rows, Successors
from streamctx.snapshot import Deferred, columns, require

SLAB = 1 << 15  # rows that are packed together
TABLES = ("contexts", "singles")  # of the nodes with even numbers, and with odd


def state(engine: Engine) -> dict[str, Any]:
    """It is valid until the engine changes."""
    store = engine.store
    engine.pay()
    arrays.finish_rescaling(store)
    forwarded = arrays.forwarded_leaves(store)
    root = arrays.root_columns(store)
    rows.resolve_all(store.address, root["edge"], forwarded)
    tables = {
        name: [
            Deferred(functools.partial(_slab, engine, *span, forwarded))
            for start in range(0, top, SLAB)
            for span in _spans(engine, 2 * start + kind, min(top - start, SLAB))
        ]
        for kind, (name, top) in enumerate(zip(TABLES, arrays.tops(store)))
    }
    return {
        "n_seen": store.n_seen,
        "clock": store.clock,
        "unit": store.unit,
        "budget": engine.budget.state(),
        "alphabet": engine.alphabet.state(),
        "root": columns.pack(root),
        **tables,
        "streams": engine.streams.state(),
        "rule": engine.rule.state(),
        "fields": engine.fields and engine.fields.state(),
    }


def _spans(engine: Engine, first: int, n_rows: int) -> list[tuple[int, int]]:
    """Those rows in slabs. The oldest contexts can hold most of the successors."""
    if n_rows == 1 or first & 1 or rows.count_places(engine.address, first, n_rows) <= 4 * SLAB:
        return [(first, n_rows)]
    half = n_rows // 2
    return _spans(engine, first, half) + _spans(engine, first + 2 * half, n_rows - half)


def _slab(engine: Engine, first: int, n_rows: int, forwarded: np.ndarray) -> np.ndarray:
    n_places = rows.count_places(engine.address, first, n_rows)
    table = Rows(*(np.zeros(n_rows, kind) for kind in ROW_TYPES))
    successors = Successors(*(np.empty(n_places, kind) for kind in SUCCESSOR_TYPES))
    n_filled = rows.export(engine.address, first, table, successors)
    successors = Successors(*(column[:n_filled] for column in successors))
    rows.resolve_all(engine.address, successors.edge, forwarded)
    saved = table._asdict() | successors._asdict()
    notes = saved.pop("note").view(engine.store.columns["notes"])
    return columns.pack(saved | {f"note {name}": notes[name] for name in engine.rule.note_ranges})


def restore(engine: Engine, saved: dict[str, Any]) -> None:
    store = engine.store
    if fields := saved.get("fields"):
        names = [(name, bool(is_given)) for name, is_given in fields["names"]]
        require(len(set(names)) == len(names), "a field is listed twice")
        engine.add_fields(names)
    store.n_seen = settings.whole("n_seen", saved["n_seen"], 0, NEVER // 2)
    store.clock = settings.whole("clock", saved["clock"], 0, NEVER // 2)
    store.unit = settings.number("unit", saved["unit"], 1, 2**24 if store.growth != 1 else 1)
    engine.alphabet.restore(saved["alphabet"])
    arrays.clear(store)
    for kind, name in enumerate(TABLES):
        first = kind
        for slab in saved[name]:
            first += 2 * _load_slab(engine, first, slab)
            require(engine.budget.used <= 2 * store.budget, "its contexts exceed its cap")
    require(arrays.has_root(store), "its trie has no root")
    _load_root(store, saved["root"])
    engine.budget.restore(saved["budget"])
    fault = rows.check_references(store.address, np.empty(arrays.tops(store)[0], np.int16))
    require(not fault, rows.FAULTS[fault])
    require(rows.begins_at_start(store.address), "START is out of place")
    engine.budget.check()
    engine.streams.restore(saved["streams"])
    engine.rule.restore(saved["rule"])
    if engine.fields:
        engine.fields.restore(saved["fields"])
    engine.budget.schedule()


def _load_slab(engine: Engine, first: int, slab: Any) -> int:
    """Returns its number of rows."""
    store = engine.store
    kinds = ROW_TYPES._asdict() | SUCCESSOR_TYPES._asdict()
    del kinds["note"]
    note_type = store.columns["notes"]
    kinds |= {f"note {name}": note_type[name] for name in engine.rule.note_ranges}
    saved = columns.unpack(slab, kinds, max(SLAB, store.budget // 8))
    notes = np.zeros(len(saved["status"]), note_type)
    for name, (least, most) in engine.rule.note_ranges.items():
        notes[name] = values = saved[f"note {name}"]
        require(np.all((values >= least) & (values <= most)), f"a context's {name} is out of range")
    saved["note"] = notes.view(np.int64)
    table = Rows(*(saved[name] for name in Rows._fields))
    successors = Successors(*(saved[name] for name in Successors._fields))
    are_even = len(set(map(len, table))) == len(set(map(len, successors))) == 1
    require(are_even and len(notes) <= SLAB, "its columns differ in length")
    n_more = first // 2 + len(notes) - arrays.tops(store)[first & 1]
    arrays.reserve(store, 7 * len(successors.code) + 6 * len(notes), n_more)
    fault = rows.load(store.address, first, table, successors)
    require(not fault, rows.FAULTS[fault])
    return len(notes)


def _load_root(store: State, saved: Any) -> None:
    root = columns.unpack(saved, {"count": "f8", "repeats": "f4", "edge": "i4"}, store.n_codes)
    counts = root["count"]
    for values in counts, root["repeats"]:
        require(np.all((values >= 0) & (values < rows.LARGEST_COUNT)), "a count is out of range")
    is_known = store.symbols["known"][: store.n_codes] != 0
    is_placed = (
        np.all(is_known | (counts == 0)) and root["edge"][0] == root["edge"][END_CODE] == ROOT
    )
    require(is_placed and not np.any((counts > 0) & (counts < 1e-30)), "a count is out of place")
    require(abs(counts.sum() - store.root_total) <= 1e-3 * counts.sum(), rows.FAULTS[-1])
    arrays.set_root_columns(store, root)


def refill(column: np.ndarray, saved: np.ndarray, least: float, most: float) -> None:
    """Copy a saved array over one of a rule's own, if it has the same shape and fits the range."""
    require(saved.shape == column.shape and saved.dtype == column.dtype, "a table is malformed")
    require(np.all((saved >= least) & (saved <= most)), "a table's values are out of range")
    column[...] = saved
