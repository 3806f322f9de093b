"""Bring a call's fields and times to the step. They are all checked before anything is learned."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamctx import fields as values
from streamctx import sequences
from streamctx.engine.engine import Engine
from streamctx.engine.fields.stage import Field
from streamctx.kernels.codes import GAP
from streamctx.kernels.fields.layout import MISSING
from streamctx.symbols import END, Symbol, checked_key
from streamctx.times import Order, seconds, seconds_of_each

_CHECKED = 5000  # events of a sample, for their order


def _refuse_fields(engine: Engine, argument: str) -> None:
    if not engine.rule.takes_fields:
        raise ValueError(f"This model has no use for {argument}. Use a Predictor or ContextTree.")


def _row(engine: Engine, row: Any, argument: str) -> list[tuple[Field, int, float]]:
    if row is None:
        return []
    if present := values.row(row, argument):
        _refuse_fields(engine, argument)
    is_given = argument == "given"
    return [((name, is_given), mark, quantity) for name, mark, quantity in present]


def update(
    engine: Engine, symbol: Symbol, key: Symbol, options: int, fields: Any, time: Any, given: Any
) -> float:
    row = _row(engine, fields, "fields") + _row(engine, given, "given")
    time = math.nan if time is None else seconds(time)
    with engine.lock:
        if not (row or (time == time and engine.rule.takes_fields)):
            return engine.update(symbol, key, options)
        stage = engine.fields
        if stage is None or any(field not in stage.numbers for field, _, _ in row):
            engine.alphabet.code(symbol)  # a bad event must not leave its fields behind
            checked_key(key)
            stage = engine.add_fields(field for field, _, _ in row)
        try:
            stage.hold_event(row, time)
            return engine.update(symbol, key, options)
        finally:
            stage.release()


@contextlib.contextmanager
def giving(engine: Engine, given: Any, learned: Symbol = None) -> Iterator[None]:
    """Hold the lock, and the fields that are known before the next event.

    New ones join the model only if a symbol is about to be `learned`.
    """
    row = _row(engine, given, "given")
    with engine.lock:
        if row and engine.alphabet.code(learned) != GAP:
            engine.add_fields(field for field, _, _ in row)
        stage = engine.fields
        if stage is None:
            yield
            return
        try:
            stage.hold_event(row, math.nan)
            yield
        finally:
            stage.release()


def prepare(
    engine: Engine, symbols: Any, fields: Any, times: Any, given: Any, is_frozen: bool = False
) -> tuple[Any, Columns | None]:
    """A bulk call's symbols, held whole if columns go with them; and those columns."""
    if fields is None and times is None and given is None:
        return symbols, None
    symbols = sequences.sliceable(symbols, "symbols")
    symbols = list(symbols) if isinstance(symbols, Iterator) else symbols
    return symbols, Columns(engine, len(symbols), fields, times, given, is_frozen)


def _first_keys(keys: Any) -> tuple[Iterable[Symbol], Any]:
    """Those whose order is checked, and all the keys again."""
    if keys is None:
        return itertools.repeat(None), None
    keys = sequences.sliceable(keys, "keys")
    if isinstance(keys, Iterator):
        first = list(itertools.islice(keys, _CHECKED))
        return first, itertools.chain(first, keys)
    return sequences.as_list(keys[:_CHECKED]), keys


class Columns:
    """A bulk call's fields and times.

    A field joins the model at its first value, as it would one event at a time. It never does if
    the call is to change nothing.
    """

    def __init__(
        self, engine: Engine, n_events: int, fields: Any, times: Any, given: Any, is_frozen: bool
    ) -> None:
        self._engine = engine
        self._is_frozen = is_frozen
        self._table: dict[Field, values.Column] = {}
        for argument, table in {"fields": fields, "given": given}.items():
            for name, column in (
                {} if table is None else values.columns(table, n_events, argument)
            ).items():
                _refuse_fields(engine, argument)
                self._table[name, argument == "given"] = column
        self._times = None if times is None else seconds_of_each(times)
        if self._times is not None:
            values.check_length(len(self._times), n_events, "times")
        self._arrivals = self._find_arrivals()

    def check_order(self, symbols: Any, keys: Any) -> Any:
        """Refuse a sample whose first events are not oldest first. Returns the keys, unspent."""
        if self._times is None:
            return keys
        order = Order()
        first_keys, keys = _first_keys(keys)
        events = zip(
            sequences.as_list(symbols[:_CHECKED]), first_keys, self._times[:_CHECKED].tolist()
        )
        with contextlib.suppress(TypeError):  # a bad key is named when its turn comes
            for symbol, key, time in events:
                order.goes_back(key, time)
                if symbol is END:
                    order.latest.pop(key, None)
        if fault := order.fault():
            raise ValueError(f"{fault}. Sort them oldest first, or leave out the times.")
        return keys

    def insert(self, places: list[int]) -> None:
        """Events with no fields or times have been put in, and now stand at those places."""
        before = np.array(places, int) - np.arange(len(places))

        def moved(column: Any, missing: float) -> Any:
            return None if column is None else np.insert(column, before, missing)

        for field, (marks, quantities) in self._table.items():
            self._table[field] = values.Column(moved(marks, MISSING), moved(quantities, 0))
        self._times = moved(self._times, math.nan)
        self._arrivals = self._find_arrivals()

    def _find_arrivals(self) -> dict[int, list[Field]]:
        """The fields that are new at each event, and an empty list at the first time."""
        engine = self._engine
        arrivals: dict[int, list[Field]] = {}
        if self._is_frozen or not engine.rule.takes_fields:
            return arrivals
        if engine.fields is None and self._times is not None:
            arrivals = {event: [] for event in _first(~np.isnan(self._times))}
        for field, column in self._table.items():
            if engine.fields is None or field not in engine.fields.numbers:
                for event in _first(column.marks != MISSING):
                    arrivals.setdefault(event, []).append(field)
        if arrivals:
            engine.check_fields(field for some in arrivals.values() for field in some)
        return arrivals

    def hold(self, start: int, n_events: int) -> int:
        """Get ready for so many events, or fewer if a field is new among them. Returns how many."""
        if start in self._arrivals:
            self._engine.add_fields(self._arrivals.pop(start))
        stop = min([start + n_events, *self._arrivals])
        if self._engine.fields:
            self._engine.fields.hold_columns(self._table, self._times, slice(start, stop))
        return stop - start


def _first(flags: np.ndarray) -> Iterable[int]:
    return [int(flags.argmax())] if flags.any() else []
