"""Users' fields, checked and turned into arrays before anything is learned."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import xxhash

from streamctx import sequences
from streamctx.kernels.fields.layout import MARK_MASK, MISSING, QUANTITY
from streamctx.symbols import Symbol, checked, is_gap

_FLOATS = (float, np.floating)
_PLAIN_QUANTITIES = {float, np.float64, type(None)}
_TRUTHS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}


class Column(NamedTuple):
    """One field's values at a run of events."""

    marks: np.ndarray  # see `mark_of_value`
    quantities: np.ndarray | None  # where a mark has the bit of QUANTITY; None if none has


def mark(symbol: Symbol) -> int:
    """A hash of a plain symbol, the same in every process, and neither MISSING nor QUANTITY."""
    text = symbol if type(symbol) is str else f"\0{_canonical(symbol)!r}"
    return xxhash.xxh32_intdigest(text.encode("utf-8", "surrogatepass")) & MARK_MASK | 8


def _canonical(symbol: Symbol) -> Symbol:
    """Symbols that are equal, as 1, 1.0 and True are, get one spelling."""
    if type(symbol) is tuple:
        return tuple(map(_canonical, symbol))
    if isinstance(symbol, int) or (isinstance(symbol, float) and symbol.is_integer()):
        return hex(int(symbol)).encode(), None  # no symbol holds a None
    return symbol


def mark_of_value(value: Any) -> int:
    """MISSING, QUANTITY, or a category's mark. An integer's has the bit of QUANTITY too.

    A category is the same whether a file spells it or pandas has parsed it, as 112 or True.
    """
    if type(value) is str:
        return mark(_TRUTHS.get(value, value)) & ~QUANTITY
    if is_gap(value):
        return MISSING
    if isinstance(value, _FLOATS):
        return QUANTITY
    plain = checked(value, "field's value")[0]
    if isinstance(plain, int) and plain.bit_length() <= 64:
        return mark(str(plain)) | QUANTITY
    return mark_of_value(plain) if type(plain) is str else mark(plain) & ~QUANTITY


def row(values: Any, argument: str) -> list[tuple[Symbol, int, float]]:
    """The name, mark and quantity of each of one event's fields that is not missing."""
    if not hasattr(values, "items"):
        raise TypeError(f"{argument} must be a dict of values, not {type(values).__name__}.")
    present = []
    for name, value in values.items():
        try:
            if found := mark_of_value(value):
                present.append((name, found, value if found & QUANTITY else 0.0))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{argument}[{name!r}]: {error}") from None
    return present


def columns(table: Any, n_events: int, argument: str) -> dict[Symbol, Column]:
    """Each column of a dataframe or a dict of columns."""
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        raise TypeError(
            f"{argument} must be a dataframe or a dict of columns, not {type(table).__name__}."
        )
    names = table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns)
    return {name: _column(table[name], n_events, f"{argument}[{name!r}]") for name in names}


def check_length(length: int, n_events: int, place: str) -> None:
    if length != n_events:
        raise ValueError(
            f"{place} must have the same length as symbols: there are {n_events:,} symbols "
            f"and {length:,} values."
        )


def _column(values: Any, n_events: int, place: str) -> Column:
    if isinstance(values, str | bytes | Set | Mapping) or not hasattr(values, "__iter__"):
        raise TypeError(
            f"{place} must be a column with a value for each event, not {type(values).__name__}."
        )
    if hasattr(values, "factorize") and not isinstance(values.dtype, np.dtype):
        picks, distinct = values.factorize(use_na_sentinel=False)  # pandas' text and categories
        return _picked(distinct.tolist(), picks, n_events, place)
    items = sequences.sliceable(values, place)
    if isinstance(items, np.ndarray) and items.dtype.kind == "f":
        return _quantities(items, n_events, place)
    if isinstance(items, np.ndarray) and items.dtype.kind != "O":
        distinct, picks = np.unique(items, return_inverse=True)
        return _picked(sequences.as_list(distinct), picks, n_events, place)
    items = sequences.listed(items, place)
    if str not in map(type, items[:64]):  # text needs no look at every type
        kinds = set(map(type, items))
        if kinds <= _PLAIN_QUANTITIES:
            return _quantities(items, n_events, place)
    numbers: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    try:
        picks = np.fromiter(map(numbers.__getitem__, items), np.intp, len(items))
    except TypeError:  # one is unhashable, and will be named
        return _picked(items, np.arange(len(items)), n_events, place)
    if any(type(value) is not str and not is_gap(value) for value in numbers):
        kinds = set(map(type, items))
        if len(kinds - {type(None), str}) > 1:  # a dict takes 1 and 1.0 for the same
            return _picked(items, np.arange(len(items)), n_events, place)
    return _picked(list(numbers), picks, n_events, place)


def _quantities(items: Any, n_events: int, place: str) -> Column:
    check_length(len(items), n_events, place)
    quantities = np.asarray(items, float)
    return Column(np.where(np.isnan(quantities), MISSING, QUANTITY).astype(np.int32), quantities)


def _picked(distinct: Any, picks: np.ndarray, n_events: int, place: str) -> Column:
    """The column whose values are `distinct[pick]`."""
    check_length(len(picks), n_events, place)
    found: list[int] = []
    try:
        found.extend(map(mark_of_value, distinct))
    except (TypeError, ValueError) as error:
        raise type(error)(f"{place}[{np.argmax(picks == len(found))}]: {error}") from None
    marks = np.array(found, np.int32)
    if not (marks & QUANTITY).any():
        return Column(marks[picks], None)
    quantities = [value if each & QUANTITY else 0.0 for value, each in zip(distinct, found)]
    return Column(marks[picks], np.array(quantities, float)[picks])
