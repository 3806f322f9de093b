"""A model's state, and the Python that keeps the compiled step supplied with codes and room."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from streamctx import alphabet as alphabets
from streamctx import sequences, settings
from streamctx.interrupts import uninterrupted
from streamctx.kernels import stepping
from streamctx.kernels.layout import (
    CORE,
    END_CODE,
    NEVER,
    NODE_BYTES,
    SPARE,
    START_CODE,
    UNKNOWN,
)
from streamctx.kernels.memory import MIB
from streamctx.kernels.stepping import DONE, DUE, LEARN, NO_ROOM, TOO_SURPRISING, VISIT
from streamctx.kernels.store import Layout
from streamctx.models import eviction
from streamctx.streams import Streams
from streamctx.symbols import Symbol, checked

MAX_DEPTH = 10_000
MAX_SIZE = 32_768  # MiB; indices have 31 bits
HALF_LIVES = 16  # between two rescalings of the counts
_NO_RANKS = np.zeros(0, np.int8)


class Learner:
    """The private half of `Model`.

    A model names its layout and the module of its rule, and overrides the hooks that it needs.
    """

    _LAYOUT: Layout = CORE
    _RULE: ModuleType

    def _build(
        self,
        depth: int,
        by: Any,
        alphabet: Any,
        max_size: float,
        half_life: float | None,
        memory: int = 1,
        pinned: int = 0,
    ) -> None:
        """Check the shared arguments, and start empty.

        `depth` is the trie's. Streams remember that many codes, or `memory` if it is more.
        `pinned` is the most nodes that there can be of those which are never evicted.
        """
        self.by = by if by is None else checked(by, "field name")[0]
        self.max_size = settings.number("max_size", max_size, 0, MAX_SIZE)
        self.alphabet = alphabet if alphabet is None else alphabets.listed(alphabet, self.max_size)
        self.half_life = (
            half_life if half_life is None else settings.number("half_life", half_life, 1)
        )
        self.metadata: dict[str, Any] = {}
        self.attachments: dict[str, Any] = {}  # what a state file holds besides the model
        self._lock = threading.RLock()
        self._evicted = {"contexts": 0, "symbols": 0, "streams": 0}
        self._strikes = (-1, 0)  # the clock at the last eviction, and how many it has seen
        self._vetted = False
        self._spare: tuple[int, tuple[Symbol, ...]] | None = (
            None  # a clock, and SPARE's context then
        )
        self._store = store = self._LAYOUT.new()
        self._address = store.address
        store.max_depth, store.memory = depth, max(depth, memory)
        store.unit, store.limit, store.scoring = 1.0, math.inf, 1
        store.growth = 2 ** (1 / self.half_life) if self.half_life else 1.0
        self._period = min(math.ceil(HALF_LIVES * (self.half_life or NEVER)), NEVER)
        self._fade_at = self._period
        for name, length in ("levels", depth + 3), ("weights", depth + 3), ("choices", 64):
            store.allot(name, length)
        store.allot("context", store.memory)
        self._plant()
        self._alphabet = alphabets.Alphabet(store, self.alphabet)
        self._streams = Streams(store)
        self._codes, self._slots = self._alphabet.codes, self._streams.slots
        self._fixed_bytes = self._prepare() + 8192 + 80 * store.memory
        store.budget = int(self.max_size * MIB) - self._fixed_bytes
        # There must be room for a stream, and for the root's table to double.
        least = 8192 + 1024 * store.memory + 3 * store.symbol_bytes + 8 * pinned * NODE_BYTES
        if store.budget < least:
            needed = math.ceil((least + self._fixed_bytes) / MIB * 100) / 100
            raise ValueError(f"max_size must be at least {needed} (MiB) with these settings.")
        self._chunk_size = max(64, min(16384, store.budget // 2048, 2**21 // store.memory))
        self._schedule()
        for name in "place", "weigh", "predict", "refine", "adapt", "split":
            if entry := getattr(self._RULE, name, None):
                setattr(store, name, entry.address)
        self._advance = stepping.advance.call

    def _plant(self) -> None:
        """The root, and the node of (START,)."""
        store = self._store
        store.allot("nodes", 128)
        store.allot("entries", 256)
        store.start = min(store.max_depth, 1)
        store.n_nodes = store.start + 1
        if store.start:
            store.nodes["depth"][1], store.nodes["last"][0], store.nodes["link"][0] = (
                1,
                START_CODE,
                1,
            )

    # Hooks

    def _prepare(self) -> int:
        """Set up the rule's own columns. Returns the most bytes that they will take."""
        return 0

    def _due(self) -> int:
        """The `n_seen` at which `_maintain` is to be called."""
        return NEVER

    def _maintain(self) -> None:
        """Periodic work in Python, such as pruning."""

    def _rescale(self, factor: float) -> None:
        """All counts were multiplied: do the same to the rule's own sums of `unit`."""

    def _thin(self, allowance: int) -> None:
        """A rule that has `place` loses no nodes: zero counts until the rest fit in these bytes."""

    def _renumber(self, node_map: np.ndarray, code_map: np.ndarray) -> None:
        """After an eviction. See `kernels.eviction.renumber`; a lost code maps to UNKNOWN."""

    # Stepping. The caller holds the lock.

    def _schedule(self) -> None:
        self._store.due = min(self._fade_at, self._due())

    def _attend(self) -> None:
        """Do what the status asks for. An eviction changes codes and slots."""
        store, self._spare = self._store, None
        try:
            with uninterrupted():
                if store.status == DUE:
                    self._catch_up()
                elif store.status == NO_ROOM:
                    store.reserve("nodes", store.n_nodes + 2)
                    store.reserve("entries", store.n_entries + store.need)
                else:
                    self._evict()
        except BaseException:
            store.status = DONE  # the step will not be tried again
            raise

    def _catch_up(self) -> None:
        if self._store.n_seen >= self._fade_at:
            eviction.fade(self, self._period)
            self._fade_at = min(self._store.n_seen + self._period, NEVER)
        if self._store.n_seen >= self._due():
            self._maintain()
        self._schedule()

    def _evict(self) -> None:
        store = self._store
        strikes = self._strikes[1] + 1 if self._strikes[0] == store.clock else 0
        if store.extra > store.budget // 4 or strikes > 32:
            raise ValueError(f"This symbol or key is too large for max_size={self.max_size}.")
        self._strikes = (store.clock, strikes)
        eviction.shrink(self, int(store.budget * eviction.KEPT_SHARE ** (1 + strikes)))

    def _used_bytes(self) -> int:
        return stepping.used_bytes.py_func(self._store)

    def _counts_at(self, node: int) -> dict[int, float]:
        """A node's counts as stored, by code."""
        record = self._store.nodes[node]
        pairs = [(record["last"].item(), record["total"].item())]
        if record["bits"]:
            entries = self._store.entries[record["link"] :][: 1 << int(record["bits"])]
            pairs = entries[["symbol", "count"]].tolist()
        return {code: count for code, count in pairs if count}

    def _step(self, symbol: Symbol, key: Symbol, mode: int, slot: int | None = None) -> float:
        """One symbol, in the stream of a key or else in `slot`, whatever that takes."""
        alphabet, streams, store = self._alphabet, self._streams, self._store
        while True:
            try:
                code = alphabet.code(symbol, mode == LEARN)
                place = streams.slot(key) if slot is None else slot
            except BaseException:
                alphabet.settle()
                raise
            if not (surprise := self._advance(self._address, place, code, mode)) < 0:
                return surprise
            if self._finish(place):
                return store.surprise

    def _finish(self, slot: int) -> bool:
        """Follow up a step that asked for it. False if it must be tried again."""
        status = self._store.status
        self._alphabet.settle()
        self._streams.settle(slot)
        if status != DONE:
            self._attend()
        return status <= DUE

    def _stand(
        self, context: Any, mode: int = VISIT, streams: Streams | None = None, key: Symbol = None
    ) -> int:
        """Put a key's stream in `streams`, or else SPARE, at a context. Returns the slot."""
        store = self._store
        context = sequences.tail(context, store.memory)
        # river asks, learns and asks again, each time after the context that SPARE is left at.
        spare, self._spare = self._spare, None
        if streams is None and spare and spare[0] == store.clock and _same(spare[1], context):
            self._spare = spare
            return SPARE
        while True:
            try:
                codes = self._alphabet.encode_context(context, mode == LEARN)
            except BaseException:
                self._alphabet.settle()
                raise
            store.context[: len(codes)] = codes
            slot = SPARE if streams is None else streams.slot(key)
            if stepping.stand.call(self._address, slot, len(codes), mode):
                self._spare = None if streams or UNKNOWN in codes else (store.clock, context)
                return slot
            self._finish(slot)

    def _learn_after(self, context: Any, symbol: Symbol) -> None:
        code = self._alphabet.code(symbol)  # a bad symbol is refused before the context is kept
        self._stand(context, LEARN)
        self._step(symbol, None, LEARN, SPARE)
        if self._spare and code > END_CODE:
            self._spare = self._store.clock, (*self._spare[1], symbol)[-self._store.memory :]

    def _slot(self, key: Symbol, context: Any) -> int:
        """Where to read a question's context from."""
        return self._streams.find(key) if context is None else self._stand(context)

    def _feed(
        self, symbols: Any, keys: Any, context: Any, mode: int, streams: Streams
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Step through sequences, yielding the surprises and ranks of a piece at a time."""
        symbols = sequences.sliceable(symbols, "symbols")
        keys = None if keys is None else sequences.sliceable(keys, "keys")
        chunks, done = sequences.paired_chunks(symbols, keys, self._chunk_size), 0
        if context is not None:
            self._stand(context, mode, streams)
        try:
            for chunk, key_chunk in chunks:
                start, stop, refusal = 0, len(chunk), None
                while start < stop:
                    part = chunk[start:stop], None if key_chunk is None else key_chunk[start:stop]
                    try:
                        surprises, ranks = self._run(*part, mode, streams)
                    except sequences.BadItem as bad:
                        stop, refusal = start + bad.index, bad.error
                        continue
                    start += len(surprises)
                    done += len(surprises)
                    yield surprises, ranks
                    if self._store.status == TOO_SURPRISING:
                        return
                if refusal:
                    raise refusal
        except (TypeError, ValueError) as error:
            if type(error) in (TypeError, ValueError):
                fate = "learned" if mode == LEARN else "scored"
                error.args = (f"{error} At position {done:,}: the {done:,} before it were {fate}.",)
            raise
        finally:
            self._store.status = DONE  # after Ctrl-C, no step is waiting to be tried again

    def _run(
        self, symbols: sequences.Chunk, keys: sequences.Chunk | None, mode: int, streams: Streams
    ) -> tuple[np.ndarray, np.ndarray]:
        """Step through a chunk, or as much of it as comes before an eviction or the limit."""
        store, done, slots = self._store, 0, None
        surprises = np.empty(len(symbols))
        ranks = np.empty(len(symbols), np.int8) if store.rank else _NO_RANKS
        try:
            codes = self._alphabet.encode(symbols, mode == LEARN)
            slots = streams.encode(keys, len(codes))
            while done < len(codes):
                rest = codes[done:], slots[done:], mode, surprises[done:], ranks[done:]
                done += stepping.run(self._address, stepping.advance.address, *rest)
                if store.status not in (DUE, NO_ROOM):
                    break
                self._attend()  # neither of those changes a code or a slot
        finally:
            self._alphabet.settle()
            streams.settle_all(np.fromiter(streams.slots.values(), int) if slots is None else slots)
        if store.status == stepping.OVER_BUDGET:
            self._attend()
        done += store.status == TOO_SURPRISING
        return surprises[:done], ranks[:done]


def _same(context: tuple[Symbol, ...], other: tuple[Any, ...]) -> bool:
    """Whether they are one dict key."""
    try:
        return context is other or (context == other and hash(context) == hash(other))
    except (TypeError, ValueError):  # an item such as pandas' NA has no truth value
        return False
