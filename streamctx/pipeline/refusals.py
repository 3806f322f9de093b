"""Find, before any is taken, the events that a model would refuse."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

from streamctx.symbols import MAX_SYMBOL_BYTES, START, Symbol, checked, is_gap


def refusals(
    symbols: Sequence[Symbol], keys: Sequence[Symbol] | None, alphabet: Collection[Symbol] | None
) -> dict[int, Exception]:
    """The error of each such event, by its index. `alphabet` is None if it is open."""

    def check_symbol(symbol: Symbol) -> None:
        if symbol is START:
            raise ValueError("START is not a symbol: streams begin there.")
        if not is_gap(symbol):
            checked(symbol)
            if alphabet is not None and symbol not in alphabet:
                raise ValueError(f"{reprlib.repr(symbol)} is not in the model's alphabet.")

    found = _errors(symbols, check_symbol)
    if keys is not None and not _is_plain(keys):
        found |= _errors(keys, lambda key: key is None or checked(key, "key"))
    return found


def _is_plain(values: Sequence[Any]) -> bool:
    """A quick yes for the usual keys, of which too many differ to check them one by one."""
    kinds = set(map(type, values))
    if kinds == {str}:
        return max(map(len, values)) < MAX_SYMBOL_BYTES // 8
    return kinds == {int} and min(values) > -(2**64) and max(values) < 2**64


def _errors(values: Sequence[Any], check: Callable[[Any], Any]) -> dict[int, Exception]:
    with contextlib.suppress(TypeError, ValueError):
        for value in set(values):
            check(value)
        return {}
    found: dict[int, Exception] = {}
    for index, value in enumerate(values):
        try:
            check(value)
        except (TypeError, ValueError) as error:
            found[index] = error
    return found
