"""Symbols or keys to numbers, in a table that never pauses long to grow."""

from __future__ import annotations

from typing import Any

from streamctx.symbols import Symbol

MOST_IN_FIRST = 170_000  # a dict of this size is rebuilt in a few milliseconds
_N_OTHERS = 127


class Index:
    """`first` holds all but the overflow, so a hot path may look there and then call `get`."""

    def __init__(self) -> None:
        self.first: dict[Symbol, int] = {}
        self._others: list[dict[Symbol, int]] = []

    def __len__(self) -> int:
        return len(self.first) + sum(map(len, self._others))

    def get(self, item: Symbol) -> int | None:
        """None also for what cannot be hashed."""
        try:
            number = self.first.get(item)
        except TypeError:
            return None
        if number is None and self._others:
            return self._others[hash(item) % _N_OTHERS].get(item)
        return number

    def __contains__(self, item: Symbol) -> bool:
        return self.get(item) is not None

    def add(self, item: Symbol, number: int) -> None:
        """For an item that is not there."""
        if len(self.first) < MOST_IN_FIRST:
            self.first[item] = number
        else:
            self._others = self._others or [{} for _ in range(_N_OTHERS)]
            self._others[hash(item) % _N_OTHERS][item] = number

    def setdefault(self, item: Symbol, number: int) -> int:
        if (known := self.get(item)) is not None:
            return known
        self.add(item, number)
        return number

    def discard(self, item: Symbol) -> None:
        if self.first.pop(item, None) is None and self._others:
            self._others[hash(item) % _N_OTHERS].pop(item, None)

    __delitem__ = discard

    def quickest(self, n_more: int = 0) -> Any:
        """A dict, or else this, to get, set and delete in, while so many more are added."""
        return self if self._others or len(self.first) + n_more > MOST_IN_FIRST else self.first

    def copy(self) -> Index:
        """One that is fit to be pickled."""
        twin = Index()
        for table in self.first, *self._others:
            twin.first.update(table)
        return twin
