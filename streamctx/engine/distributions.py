"""The next symbol's probabilities as a dict, which river asks for before every event."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from streamctx.engine.alphabet import Alphabet
from streamctx.kernels import calls, queries
from streamctx.symbols import Symbol

MOST_KEPT_TWICE = 1024  # symbols


class Distributions:
    """Each answer is a copy of a kept dict, whose floats are used again once nobody holds them.

    Two dicts take turns, because a caller's loop usually still holds the answer before.
    """

    def __init__(self, address: int, alphabet: Alphabet) -> None:
        self._address = address
        self._alphabet = alphabet
        self._queries: Any = queries
        self._query = 0  # the address of their `distribution`
        self._fill: Callable[..., bool] = _refuse
        self._kept: list[tuple[dict[Symbol, float], list[Symbol], list[float]]] = [({}, [], [])]

    def at(self, slot: int) -> dict[Symbol, float]:
        kept = self._kept
        kept.reverse()
        fill = self._fill
        table, keys, values = kept[0]
        if fill(self._address, self._query, slot, table, keys, values):
            return table.copy()
        self._renew()
        return self.at(slot)

    def forget(self) -> None:
        """Symbols have left the alphabet. The kernel notices only those that join it."""
        self._fill = _refuse
        self._kept = [({}, [], [])]

    def use(self, kernels: Any) -> None:
        """Ask another module of queries from now on."""
        self.forget()
        self._queries = kernels

    def _renew(self) -> None:
        keys = self._alphabet.known()
        n_kept = 2 if len(keys) <= MOST_KEPT_TWICE else 1
        self._kept = [(dict.fromkeys(keys, 0.0), keys, [0.0] * len(keys)) for _ in range(n_kept)]
        self._query = self._queries.distribution.address
        self._fill = calls.fill_dict.call


def _refuse(*arguments: Any) -> bool:
    return False
