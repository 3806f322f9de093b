"""A column that holds each distinct value once, so that Python need not touch every event."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamctx.kernels.factorize import distinct
from streamctx.symbols import END, Symbol, checked_key, plain_sizes

POOLED_END = 0  # the code of END in every pool


class Pool:
    """Values by code, for any number of columns. Each is a gap, END, or a valid symbol and key.

    A code keeps its value for good, so what is found out about it holds for later columns. Two
    codes may have equal values.
    """

    def __init__(self, capacity: int) -> None:
        self.values = np.empty(capacity, object)
        self.values[POOLED_END] = END
        self.n_bytes = np.zeros(capacity, np.int32)  # of each, as `checked` gives them
        self.size = POOLED_END + 1
        self.has_gaps = False
        self.token = object()  # tells pools apart without keeping them alive

    def extend(self, values: list[Symbol]) -> None:
        codes = slice(self.size, self.size + len(values))
        sizes = plain_sizes(values)
        self.values[codes] = values
        self.n_bytes[codes] = [checked_key(each)[1] for each in values] if sizes is None else sizes
        self.size += len(values)
        self.has_gaps = self.has_gaps or (not all(values) and None in values)


class Coded(Sequence[Symbol]):
    """Reads like the list of the codes' values, and is pickled as that list."""

    def __init__(self, pool: Pool, codes: np.ndarray) -> None:
        self.pool = pool
        self.codes = codes

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Any:
        """A slice, or an array that picks places, gives another `Coded`."""
        codes = self.codes[index]
        return Coded(self.pool, codes) if codes.ndim else self.pool.values[codes]

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self.tolist())

    def __eq__(self, other: object) -> bool:
        return self.tolist() == other

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.tolist(),)

    def tolist(self) -> list[Symbol]:
        return self.pool.values.take(self.codes).tolist()

    def compacted(self) -> tuple[list[Symbol], np.ndarray]:
        """The values of the codes that occur, by arrival, and each item's place among them."""
        firsts, picks = distinct(self.codes)
        return self[firsts].tolist(), picks


class Sieve:
    """Passes on the values of columns, less most of those that it has passed on before."""

    def __init__(self) -> None:
        self._token: object = None
        self._is_fresh = np.zeros(0, bool)  # by code

    def __call__(self, items: Sequence[Symbol]) -> Sequence[Symbol]:
        if not isinstance(items, Coded):
            return items
        if items.pool.token is not self._token:
            self._token = items.pool.token
            self._is_fresh = np.ones(len(items.pool.values), bool)
        fresh = items[self._is_fresh.take(items.codes)]
        self._is_fresh[fresh.codes] = False
        return occurring(fresh)


def occurring(items: Sequence[Symbol]) -> Sequence[Symbol]:
    """The items in order of arrival, with as few repeats as is cheap."""
    return items.compacted()[0] if isinstance(items, Coded) else items
