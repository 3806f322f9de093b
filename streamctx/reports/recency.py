"""The most-recently-used baseline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable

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
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        learn: bool = True,
        k: int = 3,
        exclude: Collection[Symbol] = (),
    ) -> Report:
        """As `streamctx.evaluate`."""
        lists = self._lists if learn else {}
        surprises, ranks, is_left_out = [], [], []
        for symbol, key in zip(symbols, itertools.repeat(None) if keys is None else keys):
            recent = lists.setdefault(key, [])
            rank = max(k, 3)
            if symbol is None:
                chance = math.nan
            elif symbol in recent:
                place = recent.index(symbol)
                chance = self._chance(len(recent), place, learn)
                rank = place - sum(map(exclude.__contains__, recent[:place]))
                recent.insert(0, recent.pop(place))
            else:
                unlisted = self._n_symbols - len(recent)
                chance = self._chance(len(recent), len(recent), learn) / unlisted
                recent.insert(0, symbol)
                del recent[KEPT:]
            if symbol is None or symbol is END:
                del lists[key]
            surprises.append(-math.log2(chance))
            ranks.append(rank)
            is_left_out.append(symbol is None or symbol in exclude)
        return Report.of(np.array(surprises), np.array(ranks, int), np.array(is_left_out), k)

    def _chance(self, length: int, place: int, learn: bool) -> float:
        counts = self._counts[length]
        chance = counts[place] / sum(counts)
        counts[place] += learn
        return chance
