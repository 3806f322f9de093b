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

    def __init__(self, engine: Engine, k: int, exclude: Iterable[Symbol] | None) -> None:
        super().__init__(engine, k, exclude)
        self._symbols = [np.zeros(0, object)]
        self._chances = [np.zeros(0)]

    def ready(self, n_steps: int) -> None:
        super().ready(n_steps)
        store = self._engine.store
        store.n_listed = 0
        store.put("listed_codes", np.empty(n_steps * self._k, np.int32))
        store.put("listed_chances", np.empty(n_steps * self._k))

    def collect(self) -> None:
        store = self._engine.store
        codes = store.listed_codes[: store.n_listed * self._k]
        symbols = self._engine.alphabet.symbols
        if len(codes) < len(symbols):
            self._symbols.append(np.fromiter(map(symbols.__getitem__, codes.tolist()), object))
        else:
            self._symbols.append(np.fromiter(symbols, object, len(symbols))[codes])
        self._chances.append(store.listed_chances[: len(codes)].copy())
        store.n_listed = 0

    def finish(self, bits: np.ndarray) -> Predictions:
        for name in "listed_codes", "listed_chances":
            self._engine.store.allot(name, 0)
        shape = len(bits), self._k
        symbols = np.concatenate(self._symbols).reshape(shape)
        return Predictions(symbols, np.concatenate(self._chances).reshape(shape), bits)
