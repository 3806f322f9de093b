"""The likeliest symbols before each step of a bulk call. The caller holds the lock."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamctx.engine import asking
from streamctx.engine.engine import Engine
from streamctx.kernels import queries
from streamctx.symbols import Symbol

MOST_GUESSES = 10_000  # for each event


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each event: the likeliest symbols before it came, and then its own surprise.

    Where too few symbols were known, a row is filled up with None and 0.
    """

    symbols: np.ndarray  # n by k, of objects
    probabilities: np.ndarray  # n by k
    bits: np.ndarray  # NaN at a gap

    def __len__(self) -> int:
        return len(self.bits)

    def columns(self) -> dict[str, np.ndarray]:
        """`guess_1`, `probability_1`, `guess_2` and so on."""
        tables = {"guess": self.symbols, "probability": self.probabilities}
        return {
            f"{name}_{place + 1}": table[:, place]
            for place in range(self.symbols.shape[1])
            for name, table in tables.items()
        }

    def to_pandas(self) -> Any:
        """A dataframe of those columns, and `bits`."""
        import pandas

        return pandas.DataFrame(self.columns() | {"bits": self.bits})


class Ranker:
    """Observes each symbol's place among the k likeliest."""

    entry = queries.rank

    def __init__(self, engine: Engine, k: int, exclude: Iterable[Symbol] | None) -> None:
        self.address = self.entry.address
        self._engine = engine
        self._k = k
        self._exclude = asking.exclusions(engine, exclude)

    def ready(self, n_steps: int) -> None:
        store = self._engine.store
        store.top = self._engine.queries.top.address
        store.reserve("choices", self._k)
        store.n_wanted = self._k
        store.n_excluded = asking.set_excluded(self._engine, self._exclude)

    def collect(self) -> None:
        pass


class Lister(Ranker):
    """Keeps the k likeliest themselves."""

    entry = queries.list_top

    def __init__(
        self, engine: Engine, k: int, exclude: Iterable[Symbol] | None, n_expected: int
    ) -> None:
        super().__init__(engine, k, exclude)
        self._symbols = np.empty(n_expected * k, object)
        self._chances = np.empty(n_expected * k)
        self._n_filled = 0

    def ready(self, n_steps: int) -> None:
        super().ready(n_steps)
        store = self._engine.store
        size = n_steps * self._k
        store.reserve("listed_codes", size)
        store.reserve("listed_chances", size)
        store.n_listed = 0
        if self._n_filled + size > len(self._chances):
            self._symbols = np.resize(self._symbols, 2 * self._n_filled + size)
            self._chances = np.resize(self._chances, len(self._symbols))

    def collect(self) -> None:
        store = self._engine.store
        codes = store.listed_codes[: store.n_listed * self._k]
        places = slice(self._n_filled, self._n_filled + len(codes))
        self._chances[places] = store.listed_chances[: len(codes)]
        symbols = self._engine.alphabet.symbols
        if len(codes) < len(symbols):
            self._symbols[places] = np.fromiter(map(symbols.__getitem__, codes.tolist()), object)
        else:
            np.fromiter(symbols, object).take(codes, out=self._symbols[places], mode="clip")
        self._n_filled = places.stop
        store.n_listed = 0

    def finish(self, bits: np.ndarray) -> Predictions:
        for name in "listed_codes", "listed_chances":
            self._engine.store.allot(name, 0)
        shape = len(bits), self._k
        symbols = self._symbols[: self._n_filled].reshape(shape)
        return Predictions(symbols, self._chances[: self._n_filled].reshape(shape), bits)
