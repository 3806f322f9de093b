"""Columns as they lie in their lines' bytes, and the pool that their distinct cells go into."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamctx.coded import Coded, Pool
from streamctx.events.formats.values import Faults, as_symbols
from streamctx.kernels.cells import join_cells, number_cells
from streamctx.kernels.jit.words import PADDING

POOLED = 1 << 15  # distinct cells in the first pool. When one is full, another begins
MOST_POOLED = 1 << 18
POOLED_A_MIB = 256  # of a model's cap
CELL_BYTES = 64  # of a pool's room for texts, for each cell

_decode_list = msgspec.json.Decoder(list).decode


class Spans(NamedTuple):
    """A cell is text, or else the JSON of a value. `data` and `spans` are as in `kernels.cells`."""

    data: np.ndarray
    spans: np.ndarray
    is_json: bool

    @classmethod
    def of_lines(cls, data: np.ndarray) -> Spans:
        """Each line is the JSON of a cell."""
        stops = (data == ord("\n")).nonzero()[0]
        spans = np.zeros((len(stops), 2), np.int64)
        spans[1:, 0] = stops[:-1] + 1
        spans[:, 1] = stops
        return cls(data, spans, True)

    def joined(self, ending: str = "\n") -> np.ndarray:
        out = np.empty(len(self.data), np.uint8)
        return out[: join_cells(self.data, self.spans, ord(ending), out)]

    def unquoted(self) -> Spans:
        """JSON's strings as text, with any escapes left in."""
        if not self.is_json or (self.data.take(self.spans[:, 0]) != ord('"')).any():
            return self
        return Spans(self.data, self.spans + np.array([1, -1]), False)

    def values(self) -> list[Any]:
        if not self.is_json:
            return str(self.joined().data, "utf-8", "surrogatepass").split("\n")[:-1]
        return _decode_list(b"[%b]" % self.joined(",")[:-1].tobytes())


Coder: TypeAlias = Callable[[list[Spans]], list[Any] | None]  # as `Interner.columns`


class Interner:
    """Gives equal cells one code, from batch to batch, so that Python reads each only once."""

    def __init__(self) -> None:
        self._pool: Pool | None = None
        self._is_json = False
        self._next_size = self._most = POOLED

    def suit(self, max_size: float) -> None:
        """Beside a model with such a cap, let the pools grow to hold more keys."""
        self._most = min(max(int(max_size * POOLED_A_MIB), POOLED), MOST_POOLED)

    def columns(self, columns: list[Spans], n_coded: int) -> list[Any] | None:
        """Make the first so many `Coded`. None if one has a cell that is unfit to be a symbol."""
        coded = [self._coded(column) for column in columns[:n_coded]]
        return [*coded, *columns[n_coded:]] if all(coded) else None

    def _coded(self, column: Spans) -> Coded | None:
        pool, self._pool = self._pool, None  # it is kept only if it keeps up with the table
        codes, firsts = np.empty((2, len(column.spans)), np.int64)
        while True:
            if pool is not None and column.is_json == self._is_json:
                room = firsts[: len(pool.values) - pool.size]
                known = self._table, self._texts, self._seed, pool.size
                if (n_new := number_cells(column.data, column.spans, *known, codes, room)) >= 0:
                    break
                self._next_size = self._most
            pool = self._start_over(column)
        if n_new:
            faults: Faults = {}
            new = column._replace(spans=column.spans.take(firsts[:n_new], axis=0))
            pool.extend(as_symbols(new.values(), faults))
            if faults:
                return None
        self._pool = pool
        return Coded(pool, codes)

    def _start_over(self, column: Spans) -> Pool:
        """With room for that column at least."""
        n_cells = max(self._next_size, len(column.spans) + 1)
        n_bytes = max(CELL_BYTES * n_cells, len(column.data) + 16 * len(column.spans) + PADDING)
        self._table = np.zeros(2 << (n_cells - 1).bit_length(), np.int32)
        self._texts = np.empty(n_bytes // 8, np.int64)
        self._texts[0] = 0
        self._seed = secrets.randbits(62)  # so that nobody can choose keys that collide
        self._is_json = column.is_json
        return Pool(n_cells)
