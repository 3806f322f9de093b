"""Two baselines from session-based recommendation. Their memory grows with what they learn."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from streamctx.evaluation import Report
from streamctx.kernels import baselines
from streamctx.symbols import END, Symbol

_INDEX_BYTES = 24  # for each pair in a numba dict


class Recommender:
    """Keeps a numbered log of the events, which a subclass's kernel reads."""

    def __init__(self, alphabet: Sequence[Symbol]) -> None:
        self._codes = {symbol: code for code, symbol in enumerate(alphabet, 1)}
        self._events = np.zeros(1, baselines.EVENT)  # event 0 stands for none
        self._n_events, self._n_streams = 1, 0
        self._open: dict[Symbol, tuple[int, int]] = {}  # each stream's number and last event
        self._outcomes = np.full(2, 0.5)
        self._index = baselines.new_index()
        self._heads = np.zeros(len(alphabet) + 1, np.int32)  # where each symbol's list starts

    def close(self) -> None:
        self._open.pop(None, None)

    def evaluate(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        learn: bool = True,
        k: int = 3,
        exclude: Collection[Symbol] = (),
    ) -> Report:
        """As `streamctx.evaluate`."""
        first, n_streams, size = self._n_events, self._n_streams, len(self._heads)
        codes = self._log(symbols, keys, self._open if learn else {})
        is_excluded = np.array([True, *(symbol in exclude for symbol in self._codes)])
        tally = baselines.Tally(np.zeros(size), np.zeros(size, "i4"), is_excluded, self._outcomes)
        surprises, ranks = np.full(len(codes), np.nan), np.zeros(len(codes), np.int32)
        chances, ranks[codes > 0] = self._run(self._events[: self._n_events], first, tally, learn)
        surprises[codes > 0] = -np.log2(chances)
        if not learn:
            self._n_events, self._n_streams = first, n_streams
        return Report.of(surprises, ranks, is_excluded[codes], k)

    def _log(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None,
        streams: dict[Symbol, tuple[int, int]],
    ) -> np.ndarray:
        """Append the events. Returns their codes, with 0 for a gap, which ends its stream."""
        codes: list[int] = []
        events: list[tuple[int, int, int]] = []
        for symbol, key in zip(symbols, itertools.repeat(None) if keys is None else keys):
            stream, previous = streams.pop(key, (self._n_streams + 1, 0))
            codes.append(0 if symbol is None else self._codes[symbol])
            if symbol is None:
                continue
            self._n_streams = max(self._n_streams, stream)
            if symbol is not END:
                streams[key] = stream, self._n_events + len(events)
            events.append((codes[-1], stream, previous))
        first, self._n_events = self._n_events, self._n_events + len(events)
        self._events = _with_room(self._events, self._n_events)
        self._events[first : self._n_events] = events
        return np.array(codes, np.int32)

    def _run(
        self, events: np.ndarray, first: int, tally: baselines.Tally, learn: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class SequentialRules(Recommender):
    """Scores what has followed the stream's last symbol within ten steps, by 1 / distance."""

    def __init__(self, alphabet: Sequence[Symbol]) -> None:
        super().__init__(alphabet)
        self._rules = np.zeros(1, baselines.RULE)

    @property
    def n_bytes(self) -> int:
        return len(self._index) * (self._rules.itemsize + _INDEX_BYTES) + self._heads.nbytes

    def _run(
        self, events: np.ndarray, first: int, tally: baselines.Tally, learn: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        n_new = baselines.REACH * (len(events) - first) * learn
        self._rules = _with_room(self._rules, len(self._index) + n_new + 1)
        tables = self._rules, self._heads, self._index
        return baselines.sequential_rules(events, first, tally, *tables, learn)


class SessionKNN(Recommender):
    """Scores the symbols of the 100 streams most like this one, by their cosine with it.

    They are found among the latest 500 streams that have one of this one's last 20 symbols.
    """

    def __init__(self, alphabet: Sequence[Symbol]) -> None:
        super().__init__(alphabet)
        self._visits = np.zeros(1, baselines.VISIT)
        self._streams = np.zeros(1, baselines.STREAM)

    @property
    def n_bytes(self) -> int:
        lists = self._heads.nbytes + self._n_streams * self._streams.itemsize
        return len(self._index) * (self._visits.itemsize + _INDEX_BYTES) + lists

    def _run(
        self, events: np.ndarray, first: int, tally: baselines.Tally, learn: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        self._visits = _with_room(self._visits, len(events))
        self._streams = _with_room(self._streams, self._n_streams + 1)
        tables = self._visits, self._heads, self._streams, self._index
        return baselines.session_knn(events, first, tally, *tables, self._codes.get(END, 0), learn)


def _with_room(table: np.ndarray, size: int) -> np.ndarray:
    if size <= len(table):
        return table
    larger = np.zeros(max(size, 2 * len(table)), table.dtype)
    larger[: len(table)] = table
    return larger
