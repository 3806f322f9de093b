"""The classifier's default memory: one table of every class's short runs of symbols."""

from __future__ import annotations

from typing import Any

import numpy as np
import xxhash

from streamctx import sequences
from streamctx.kernels import grams
from streamctx.snapshot import require
from streamctx.symbols import END, Symbol, checked_symbol

_FULLEST = 0.7
_CHUNK = 1024
_CACHED = 256  # codes for each MiB of the cap
_START, _END = 1, 2  # as codes; 0 is a gap
_NOTHING = np.zeros(1, grams.SLOT)


class Runs:
    """Scores by a Markov chain of order 8 for each class, smoothed through every shorter order.

    A symbol's code is its hash, so all classes share one alphabet that takes no room.
    """

    SMOOTHINGS = np.array([16.0, 1.0, 4.0, 64.0, 256.0])  # the first serves until one is chosen

    def __init__(self, max_size: float) -> None:
        self._most_slots = int(0.4 * max_size * 2**20) // grams.SLOT.itemsize  # two while it grows
        self._most_cached = min(int(_CACHED * max_size), 100_000)
        self._table = np.zeros(min(4096, self._most_slots), grams.SLOT)
        self._n_used = 0
        self._codes: dict[Symbol, int] = {}

    @property
    def n_bytes(self) -> int:
        return self._table.nbytes

    def encode(self, symbols: Any) -> np.ndarray:
        """The sequence between its START and END."""
        if len(self._codes) > self._most_cached:
            self._codes.clear()
        codes = np.empty(len(symbols) + 2, np.int32)
        codes[0] = _START
        codes[1:-1] = sequences.translate(symbols, self._codes, self._code)
        codes[-1] = _END
        return codes[:-1] if codes[-2] == _END else codes

    def _code(self, symbol: Symbol) -> int:
        plain, size = checked_symbol(symbol)
        if plain is None or plain is END:
            return 0 if plain is None else _END
        if isinstance(plain, bool | float) and plain % 1 == 0:
            plain = int(plain)  # as in a dict, where 1, 1.0 and True are one key
        code = max(xxhash.xxh32_intdigest(repr(plain).encode()) >> 1, _END + 1)
        if size < 200:
            self._codes[plain] = code
        return code

    def learn(self, codes: np.ndarray, label: int) -> None:
        done = 0
        while done < len(codes):
            room = int(_FULLEST * len(self._table)) - self._n_used
            if n := min(room // grams.KEYS_A_SYMBOL, len(codes) - done, _CHUNK):
                n_used = self._n_used
                self._n_used += n * grams.KEYS_A_SYMBOL  # so that Ctrl-C cannot leave it too low
                self._n_used = n_used + grams.count(self._table, codes, done, done + n, label)
                done += n
            else:
                self._make_room()

    def _make_room(self) -> None:
        """Grow, or at the cap drop the rarer half of the runs."""
        old = self._table
        least = 0.0
        if len(old) == self._most_slots:
            rank = len(old) - self._n_used // 2
            least = float(np.partition(old["count"], rank)[rank])
        table = np.zeros(min(4 * len(old), self._most_slots), grams.SLOT)
        self._table, self._n_used = table, grams.pour(old, least, table)

    def nats(self, codes: np.ndarray, n_labels: int, block: int, smoothing: int) -> np.ndarray:
        """For each class, the log probability of each block of the codes after START."""
        weights = self.SMOOTHINGS[smoothing : smoothing + 1]
        return self._score(codes, _NOTHING, weights, n_labels, block)[0]

    def example(self, codes: np.ndarray, n_labels: int, length: int, n_parts: int) -> np.ndarray:
        """What `held_out` will need of a sequence that is about to be learned."""
        return codes[: length + 1].copy()

    def held_out(self, example: np.ndarray, label: int, n_labels: int, n_parts: int) -> np.ndarray:
        """`nats` of its parts under every smoothing, as though it had not been learned."""
        own = np.zeros(2 * grams.KEYS_A_SYMBOL * len(example), grams.SLOT)
        grams.count(own, example, 0, len(example), label)
        block = -(-(len(example) - 1) // n_parts)
        return self._score(example, own, self.SMOOTHINGS, n_labels, block)

    def _score(
        self,
        codes: np.ndarray,
        held_out: np.ndarray,
        weights: np.ndarray,
        n_labels: int,
        block: int,
    ) -> np.ndarray:
        nats = np.zeros((len(weights), n_labels, -(-(len(codes) - 1) // block)))
        grams.score(self._table, held_out, codes, weights, block, nats)
        return nats

    def state(self) -> dict[str, Any]:
        used = self._table["key"] != 0
        keys = self._table["key"][used]
        order = np.argsort(keys)
        counts = self._table["count"][used]
        return {"slots": len(self._table), "keys": keys[order], "counts": counts[order]}

    def restore(self, state: dict[str, Any], examples: list[np.ndarray]) -> None:
        slots = np.empty(len(state["keys"]), grams.SLOT)
        slots["key"] = state["keys"]
        slots["count"] = state["counts"]
        require(
            len(self._table) <= state["slots"] <= self._most_slots, "its table has a wrong size"
        )
        require(len(slots) <= _FULLEST * state["slots"], "its table is too full")
        require(np.all(slots["count"] >= 1), "a count is out of range")
        for example in examples:
            is_codes = example.dtype == np.int32 and example.ndim == 1 and len(example) > 1
            require(is_codes, "an example is malformed")
        self._table = np.zeros(state["slots"], grams.SLOT)
        self._n_used = grams.pour(slots, 0.0, self._table)
