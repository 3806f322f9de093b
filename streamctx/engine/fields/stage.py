"""The Python side of the fields stage: the fields' names, and what each stream remembers."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

from streamctx import fields
from streamctx.engine.alphabet import Alphabet
from streamctx.engine.fields import tables
from streamctx.engine.streams import Streams
from streamctx.kernels import queries, step
from streamctx.kernels.codes import State
from streamctx.kernels.fields import step as fields_step
from streamctx.kernels.fields.layout import FIELDS, MARK_MASK, MAX_FIELDS, TRACE
from streamctx.snapshot import columns, require
from streamctx.symbols import Symbol

Field: TypeAlias = tuple[Symbol, bool]  # a name, and whether it is given

MOST_HASHED = 1 << 14  # symbols, when the stage is switched on


class Stage:
    """A model has one from its first field or time on."""

    def __init__(
        self,
        core: State,
        alphabet: Alphabet,
        streams: Streams,
        addresses: dict[str, int],
        max_bytes: int,
        half_life: float | None,
    ) -> None:
        self.store = store = FIELDS.new()
        self.numbers: dict[Field, int] = {}
        self._core = core
        self._streams = streams
        tables.allot(store, max_bytes, half_life)
        for name, address in addresses.items():
            setattr(store, name, address)
        self._own = {
            name: np.zeros(MAX_FIELDS, store.columns[name])
            for name in ("column_fields", "marks", "quantities", "times")
        }
        self.release()
        alphabet.on_offer = functools.partial(_mark, core, store)
        self._mark_all(alphabet.symbols)
        streams.table.attach(store, "traces", 1)
        streams.charge_more(TRACE.itemsize)
        core.fields = store.address

    @staticmethod
    def addresses() -> dict[str, int]:
        """Of the kernels that it calls. The first call may have to compile them."""
        wrapped = ("weigh", "chance_of", "distribution", "top")
        entries = {f"plain_{name}": getattr(queries, name) for name in wrapped}
        entries |= {"plain_step": step.step, "prepare": fields_step.prepare}
        return {name: entry.address for name, entry in entries.items()}

    def add(self, field: Field) -> None:
        store = self.store
        is_given = field[1]
        number = self.numbers[field] = len(self.numbers)
        tables.widen(store, number + 1)
        store.fields["mark"][number] = fields.mark(field)
        store.fields["is_given"][number] = is_given
        tokens = np.pad(self._tokens(), [(0, 0), (0, 1)])
        store.put("tokens", tokens.ravel())
        store.width = number + 1
        self._streams.table.attach(store, "tokens", store.width)
        self._streams.charge_more(tokens.itemsize)

    def _mark_all(self, symbols: list[Symbol]) -> None:
        """Hashing a vast alphabet would be a pause, so its later symbols are marked by code."""
        _reserve(self._core, self.store, len(symbols))
        marks = np.arange(len(symbols)) * 0x9E3779B1 & MARK_MASK
        marks[:MOST_HASHED] = list(map(fields.mark, symbols[:MOST_HASHED]))
        self.store.code_marks[: len(symbols)] = marks

    def _tokens(self) -> np.ndarray:
        return self.store.tokens.reshape(len(self.store.traces), self.store.width)

    def kinds(self) -> dict[Symbol, type]:
        """Of the fields that come with events: `float` for quantities, and else `str`."""
        counts = self.store.fields["n_quantities"]
        own = {name: counts[n] for (name, is_given), n in self.numbers.items() if not is_given}
        return {name: float if count else str for name, count in own.items()}

    def has_times(self) -> bool:
        times = self.store.cases["time"][: min(self.store.n_cases, len(self.store.cases) - 1)]
        return bool(np.nan_to_num(times).any())

    # What comes with the events of a call

    def hold_event(self, values: list[tuple[Field, int, float]], time: float) -> None:
        """Each value is a field, a mark and a quantity. Unknown fields are left out."""
        store = self.store
        n_columns = 0
        for field, mark, quantity in values:
            if (number := self.numbers.get(field)) is not None:
                store.column_fields[n_columns] = number
                store.marks[n_columns] = mark
                store.quantities[n_columns] = quantity
                n_columns += 1
        store.times[0] = time
        store.event = 0
        store.n_events = store.has_times = 1
        store.n_columns = n_columns

    def hold_columns(
        self, table: dict[Field, fields.Column], times: np.ndarray | None, span: slice
    ) -> None:
        """Those of the events in a span."""
        store = self.store
        held = {
            self.numbers[field]: column for field, column in table.items() if field in self.numbers
        }
        store.n_events = span.stop - span.start
        marks = np.empty((len(held), store.n_events), np.int32)
        quantities = np.empty(marks.shape)
        for row, column in enumerate(held.values()):
            marks[row] = column.marks[span]
            if column.quantities is not None:
                quantities[row] = column.quantities[span]
        store.put("column_fields", np.array(list(held), np.int32))
        store.put("marks", marks.ravel())
        store.put("quantities", quantities.ravel())
        if times is not None:
            store.put("times", times[span])
        store.event = 0
        store.has_times = times is not None
        store.n_columns = len(held)

    def release(self) -> None:
        store = self.store
        store.n_columns = store.has_times = 0
        if store.marks is not self._own["marks"]:
            for name, array in self._own.items():
                store.put(name, array)

    # Merging

    def absorb(self, other: Stage, code_map: np.ndarray, slots: dict[int, int]) -> None:
        """It has the other's fields by now. `slots` maps the other's streams that go on here."""
        field_map = np.array([self.numbers[field] for field in other.numbers], int)
        tables.absorb(self.store, other.store, code_map, field_map)
        sources = np.array(list(slots), int)
        targets = np.array(list(slots.values()), int)
        self.store.traces[targets] = other.store.traces[sources]
        self.store.traces["case"][targets] = -1
        self._tokens()[np.ix_(targets, field_map)] = other._tokens()[sources]

    # Snapshots

    def state(self) -> dict[str, Any]:
        slots = self._streams.open_slots()
        traces = self.store.traces[slots]
        own = {name: traces[name] for name in TRACE.names or ()}
        own["tokens"] = self._tokens()[slots].ravel()
        is_held = self._core.symbols["held"][: self._core.n_codes]
        own["marks"] = self.store.code_marks[: len(is_held)] * is_held
        names = [list(field) for field in self.numbers]
        return {"names": names, "columns": columns.pack(own)} | tables.state(self.store)

    def restore(self, saved: dict[str, Any]) -> None:
        """Once it has its fields, and the model its symbols and streams."""
        store = self.store
        n_codes = self._core.n_codes
        tables.restore(store, saved, n_codes)
        slots = self._streams.open_slots()
        kinds = {name: TRACE[name] for name in TRACE.names or ()}
        kinds["tokens"] = kinds["marks"] = np.dtype(np.int32)
        own = columns.unpack(saved["columns"], kinds, max(len(slots) * MAX_FIELDS, n_codes))
        _reserve(self._core, store, n_codes)
        store.code_marks[:n_codes] = own.pop("marks") & MARK_MASK
        self._tokens()[slots] = own.pop("tokens").reshape(len(slots), store.width) & MARK_MASK
        for name, values in own.items():
            require(np.isfinite(values).all(), "a stream's time is not finite")
            store.traces[name][slots] = values
        require(np.all(own["case"] <= store.n_cases), "a stream's case is astray")


def _reserve(core: State, store: State, n_codes: int) -> None:
    store.reserve("code_marks", n_codes)
    core.reserve("choices", len(store.code_marks))  # `top` asks for more than it was asked


def _mark(core: State, store: State, code: int, symbol: Symbol) -> None:
    if code >= len(store.code_marks):
        _reserve(core, store, code + 1)
    store.code_marks[code] = fields.mark(symbol)
