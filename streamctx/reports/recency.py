"""The most-recently-used baseline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

from streamctx.evaluation import Report
from streamctx.symbols import END, Symbol

KEPT = 16  # symbols in a stream's list


class Recency:
    """Guesses that a stream repeats its latest symbols, the most recent first.

    A symbol's probability is the add-1/2 frequency of its place in the list, among lists of that
    length. "Not listed" is one more place, which the rest of the alphabet shares equally.
    """

    def __init__(self, n_symbols: int) -> None:
        self._n_symbols = n_symbols
        self._counts = [[0.5] * (length + (length < n_symbols)) for length in range(KEPT + 1)]
        self._lists: dict[Symbol, list[Symbol]] = {}

    @property
    def n_bytes(self) -> int:
        return 8 * sum(map(len, [*self._counts, *self._lists.values()]))

    def close(self) -> None:
        self._lists.pop(None, None)

    def evaluate(
        self, symbols: Iterable[Symbol], keys: Iterable[Symbol] | None, learn: bool = True
    ) -> Report:
        """As `streamctx.evaluate`."""
        lists = self._lists if learn else {}
        surprises, ranks = [], []
        for symbol, key in zip(symbols, itertools.repeat(None) if keys is None else keys):
            recent = lists.setdefault(key, [])
            if symbol is None:
                chance, rank = math.nan, 3
            elif symbol in recent:
                rank = recent.index(symbol)
                chance = self._chance(len(recent), rank, learn)
                recent.insert(0, recent.pop(rank))
            else:
                rank, unlisted = 3, self._n_symbols - len(recent)
                chance = self._chance(len(recent), len(recent), learn) / unlisted
                recent.insert(0, symbol)
                del recent[KEPT:]
            if symbol is None or symbol is END:
                del lists[key]
            surprises.append(-math.log2(chance))
            ranks.append(rank)
        return Report(np.array(surprises), np.array(ranks, np.int8).clip(max=3))

    def _chance(self, length: int, place: int, learn: bool) -> float:
        counts = self._counts[length]
        chance = counts[place] / sum(counts)
        counts[place] += learn
        return chance
