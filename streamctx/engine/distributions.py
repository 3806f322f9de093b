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
        self._kept: list[dict[Symbol, float]] = [{}]

    def at(self, slot: int) -> dict[Symbol, float]:
        kept = self._kept
        kept.reverse()
        fill = self._fill
        if fill(self._address, self._query, slot, kept[0]):
            return kept[0].copy()
        self._renew()
        return self.at(slot)

    def forget(self) -> None:
        """Symbols have left the alphabet. The kernel notices only those that join it."""
        self._fill = _refuse
        self._kept = [{}]

    def use(self, kernels: Any) -> None:
        """Ask another module of queries from now on."""
        self.forget()
        self._queries = kernels

    def _renew(self) -> None:
        blank = dict.fromkeys(self._alphabet.known(), 0.0)
        self._kept = [blank, blank.copy()] if len(blank) <= MOST_KEPT_TWICE else [blank]
        self._query = self._queries.distribution.address
        self._fill = calls.fill_dict.call


def _refuse(*arguments: Any) -> bool:
    return False
