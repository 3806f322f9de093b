"""A model's state, and the Python that keeps the compiled step supplied with codes and room."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamctx import interrupts, sequences
from streamctx.engine.alphabet import Alphabet
from streamctx.engine.budget import Budget
from streamctx.engine.distributions import Distributions
from streamctx.engine.fields import tables
from streamctx.engine.fields.stage import Field, Stage
from streamctx.engine.lock import Lock
from streamctx.engine.rule import Rule
from streamctx.engine.spare import Spare
from streamctx.engine.streams import Keys, Streams
from streamctx.interrupts import uninterrupted
from streamctx.kernels import bulk, calls, queries, step
from streamctx.kernels import streams as stream_kernels
from streamctx.kernels.codes import END_CODE, GAP
from streamctx.kernels.core import FRESH, SPARE
from streamctx.kernels.fields import queries as fields_queries
from streamctx.kernels.fields import step as fields_step
from streamctx.kernels.fields.layout import MAX_FIELDS
from streamctx.kernels.memory import MIB
from streamctx.kernels.step import (
    ADRIFT,
    DONE,
    DUE,
    ENDED,
    LEARN,
    NO_ROOM,
    SCORE,
    TOO_SURPRISING,
)
from streamctx.kernels.trie import arrays, climbers, slots
from streamctx.symbols import Context, Symbol, checked

MAX_DEPTH = 10_000
MAX_SIZE = 32_768  # MiB; indices have 31 bits
MOST_ATTEMPTS = 48  # at making room for one step
INF = math.inf

_ENGINES: weakref.WeakSet[Engine] = weakref.WeakSet()
_NOTHING = np.zeros(0, np.int32)


class Observer(Protocol):
    """Puts a question before each step of a bulk call."""

    address: int  # of its kernel: see `bulk.run`

    def ready(self, n_steps: int) -> None:
        """A chunk has been given its codes."""

    def collect(self) -> None:
        """Steps have been taken, and codes may be retired next."""


class Columns(Protocol):
    """The fields and times of a bulk call."""

    def hold(self, start: int, n_events: int) -> int:
        """Get ready for the events from `start` on, and say for how many of them."""


class Pass(NamedTuple):
    """How a bulk call takes its steps."""

    options: int
    keys: Keys  # the model's own streams, or guests
    limit: float = INF  # it stops before a symbol whose surprise is over this
    observer: Observer | None = None
    columns: Columns | None = None


class Piece(NamedTuple):
    """What a run of steps gave."""

    surprises: np.ndarray
    observed: np.ndarray
    is_last: bool = False  # its last symbol was over the limit, and was not taken
    error: Exception | None = None  # why the next could not be taken


class Engine:
    """Callers hold `lock`, except for `update`, which takes it."""

    def __init__(
        self, rule: Rule, closed: Iterable[Symbol] | None, max_size: float, half_life: float | None
    ) -> None:
        self.rule = rule
        self.max_size = max_size
        self.half_life = half_life
        self.fields: Stage | None = None
        self.queries: Any = queries  # or the fields stage's kernels of the same names
        self.lock = Lock()
        self.is_owing = False  # the rule has put off its `maintain` until it is needed
        self.store = rule.store = store = rule.layout.new()
        self.address: int = store.address
        store.max_depth = rule.depth
        store.memory = max(rule.depth, rule.memory)
        store.repeating = rule.counts_repeats
        store.growth = 2 ** (1 / half_life) if half_life else 1.0
        self._fixed_bytes = arrays.plant(store) + 2048 + 40 * store.memory
        store.allot("weights", len(store.path))
        store.allot("choices", 64)
        store.allot("context", store.memory)
        self.alphabet = Alphabet(store, closed, rule.code_columns)
        self.streams = Streams(store)
        self.distributions = Distributions(self.address, self.alphabet)
        self.budget = Budget(
            store, self.alphabet, self.distributions, self.streams, rule, half_life
        )
        self._fixed_bytes += rule.prepare(int(max_size * MIB), half_life)
        self._check_room(0, "settings")
        store.budget = int(max_size * MIB) - self._fixed_bytes
        self.chunk_size = max(64, min(65536, store.budget // 2048, 2**21 // store.memory))
        # Of a chunk at a time. It is less while symbols are new, and while chunks are cut short.
        self._stride = min(self.chunk_size, 1024)
        self.spare = Spare(store, self.alphabet.codes.first)
        self._latest_context: Context | None = None  # that was learned after,
        self._n_copies = 0  # and how many more times
        self._regrow = 0  # its address, once it has been needed
        for name, entry in rule.entries.items():
            setattr(store, name, entry.address)
        self._step_address = step.step.address
        self._step = step.step.call
        self._codes = self.alphabet.codes.first
        self.slots = self.streams.slots.first  # of most open streams, for a quick look
        self.budget.schedule()
        _ENGINES.add(self)

    def _check_room(self, n_more: int, what: str) -> None:
        """There must be room for a stream, and for a closed alphabet's tables."""
        store = self.store
        least = 4096 + 512 * store.memory + 3 * store.symbol_bytes * (not store.is_open)
        least += 8 * self.rule.n_pinned * slots.NODE_BYTES + self._fixed_bytes + n_more
        if int(self.max_size * MIB) < least:
            needed = math.ceil(least / MIB * 100) / 100
            raise ValueError(f"max_size must be at least {needed} (MiB) with these {what}.")

    @property
    def n_bytes(self) -> int:
        return self._fixed_bytes - self.rule.unfilled_bytes() + self.budget.used

    @property
    def reads_ring(self) -> bool:
        """Whether predictions depend on a stream's ring, and not only on its place in the trie."""
        return bool(self.rule.memory > 1 or self.rule.n_pinned or self.store.mix_in)

    def fit(self) -> None:
        """Evict at once whatever is over the budget."""
        attempt = 0
        while self.budget.used > self.store.budget:
            self.budget.make_room(attempt)
            attempt += 1
        self.streams.settle_evicted()

    # Fields

    def check_fields(self, fields: Iterable[Field]) -> tuple[list[Field], int]:
        """Those that are new, and the bytes that adding them takes; or an error."""
        held = self.fields.numbers if self.fields else {}
        n_bytes = 0 if self.fields else tables.fixed_bytes(int(self.max_size * MIB), self.half_life)
        new = []
        for name, is_given in fields:
            if (name, is_given) not in held:
                name, size = checked(name, "field name")
                new.append((name, is_given))
                n_bytes += tables.FIELD_BYTES + size
        if len(held) + len(new) > MAX_FIELDS:
            extra = new[MAX_FIELDS - len(held)][0]
            raise ValueError(
                f"A model takes at most {MAX_FIELDS} fields, and {extra!r} would be one more."
            )
        self._check_room(n_bytes, "fields")
        return new, n_bytes

    def add_fields(self, fields: Iterable[Field]) -> Stage:
        """Switch the fields stage on, if it is not, and give it those fields."""
        new, n_bytes = self.check_fields(fields)
        if self.fields and not new:
            return self.fields
        call = fields_step.step.call  # compiling may be interrupted
        entries = Stage.addresses()
        with uninterrupted():
            if self.fields is None:
                parts = self.store, self.alphabet, self.streams
                self.fields = Stage(*parts, entries, int(self.max_size * MIB), self.half_life)
                self.queries = fields_queries
                self.distributions.use(fields_queries)
                self._step_address = fields_step.step.address
                self._step = call
                self.spare.expire()
            for field in new:
                self.fields.add(field)
            self._fixed_bytes += n_bytes
            self.store.budget -= n_bytes
            self.fit()
            self.budget.schedule()
        return self.fields

    # One symbol

    def update(self, symbol: Symbol, key: Symbol, options: int) -> float:
        with self.lock:
            try:
                code = self._codes[symbol]
                slot = self.slots[key]
            except (KeyError, TypeError):
                pass
            else:
                if not self.is_owing:
                    bits = calls.take.call(self.address, self._step_address, slot, code, options)
                    return self._finish(int(-bits), slot, code, options) if bits < 0.0 else bits
            return self._take(symbol, key, options)

    def _take(self, symbol: Symbol, key: Symbol, options: int, slot: int | None = None) -> float:
        """In the stream of a key, or else in `slot`."""
        self.pay()
        try:
            code = self.alphabet.code(symbol, bool(options & LEARN))
            slot = self.streams.slot(key) if slot is None else slot
            status = self._step(self.address, slot, code, options, INF)
            return self._finish(status, slot, code, options) if status else self.store.surprise
        finally:
            self.alphabet.settle()

    def _finish(self, status: int, slot: int, code: int, options: int) -> float:
        surprise = self.store.surprise
        try:
            self._follow_up(status, slot, code, options)
        finally:
            self.streams.settle(slot)
            self.streams.settle_evicted()
        return surprise

    def _follow_up(self, status: int, slot: int, code: int, options: int) -> None:
        """See a step through. Its first surprise stands, whatever making room may change."""
        if status == ENDED:
            return
        self.spare.vacate()
        attempt = 0
        while status > DUE:
            if status == ADRIFT:
                self._regrow = step.regrow.address
                status = step.regrow.call(self.address, slot)
            else:
                attempt = self.make_room(status, attempt, slot, code if options & LEARN else GAP)
                status = DONE
            if status == DONE:
                status = self._step(self.address, slot, code, options & LEARN, INF)
        if status == DUE:
            with uninterrupted():
                if self.budget.attend():
                    self.spare.expire()
                if self.store.n_seen >= self.rule.due():
                    self.rule.maintain(self)
                self.budget.schedule()

    def _protect(self, slot: int, code: int) -> None:
        """The stream and the symbol in hand must outlast the making of room."""
        stream_kernels.refresh.call(self.address, slot)
        if code > END_CODE and self.store.symbols["held"][code]:
            self.store.symbols["stamp"][code] = np.int64(self.store.n_seen).astype(np.int32)
            self.store.symbols["condemned"][code] = 0

    def make_room(self, status: int, attempt: int = 0, slot: int = FRESH, code: int = GAP) -> int:
        """Answer NO_ROOM or OVER_CAP, for a step on those. Returns the next attempt's number."""
        store = self.store
        with uninterrupted():
            if status == NO_ROOM:
                arrays.reserve(store, store.need)
                return attempt
            if store.extra > store.budget // 4 or attempt >= MOST_ATTEMPTS:
                raise ValueError(f"This symbol or key is too large for max_size={self.max_size}.")
            self.spare.expire()
            self._protect(slot, code)
            self.budget.make_room(attempt)
            self.budget.schedule()
        return attempt + 1

    def pay(self) -> None:
        """Have the rule do the work that it has put off."""
        if self.is_owing:
            self.maintain()

    def maintain(self) -> None:
        with uninterrupted():
            self.rule.maintain(self)
            self.is_owing = False
            self.budget.schedule()

    def peek(self, symbol: Symbol, slot: int) -> float:
        """What `update` would return."""
        if (code := self.alphabet.code(symbol)) == GAP:
            return math.nan
        self._step(self.address, slot, code, SCORE, -1.0)
        return self.store.surprise

    # Contexts

    def slot(self, key: Symbol, context: Any) -> int:
        """Where to read a question's context from."""
        if self.is_owing:
            self.maintain()
        if context is not None:
            rest = context if self.fields else self.spare.stand(context)
            return SPARE if rest is None else self.stand(rest)
        try:
            slot = self.slots[key]
        except (KeyError, TypeError):
            return self.streams.find(key)
        return slot if self.streams.table.used.item(slot) else FRESH

    def stand(
        self, context: Any, is_kept: bool = False, keys: Keys | None = None, key: Symbol = None
    ) -> int:
        """Put a key's stream, or else SPARE, after a context. Returns the slot.

        The context's new symbols join the alphabet if they are to be kept.
        """
        store = self.store
        context = sequences.tail(context, store.memory)
        self.spare.vacate()
        slot = SPARE
        attempt = 0
        while True:
            try:
                codes = self.alphabet.encode_context(context, is_kept)
                slot = SPARE if keys is None else keys.slot(key)
                store.context[: len(codes)] = codes
                status = step.set_context.call(self.address, slot, len(codes), is_kept)
            finally:
                self.alphabet.settle()
                if keys is not None:
                    keys.settle(slot)
            if status == DONE:
                if self.fields:
                    fields_step.set_context.call(self.address, slot, len(codes))
                return slot
            attempt = self.make_room(status, attempt)
            self.streams.settle_evicted()

    def learn_after(self, context: Any, symbol: Symbol) -> None:
        """Learn a symbol after a context, in no stream."""
        try:
            code = self._codes[symbol]
        except (KeyError, TypeError):
            code = self.alphabet.code(symbol)  # a bad symbol is refused before the context is kept
        if self.is_owing:
            self.maintain()
        if type(context) is Context:  # each belongs to one event, which bagging may repeat
            self._n_copies = self._n_copies + 1 if context is self._latest_context else 0
            self._latest_context = context
            if self._n_copies:
                self.rule.note_copy(self._n_copies)
        rest = context if self.fields else self.spare.stand(context)
        if rest is not None:
            self.stand(rest, True)
        if rest is not None or code <= END_CODE:
            self.spare.vacate()
            self._take(symbol, None, LEARN, SPARE)
        elif (bits := calls.take.call(self.address, self._step_address, SPARE, code, LEARN)) < 0.0:
            self._finish(int(-bits), SPARE, code, LEARN)
        else:
            self.spare.move_on(self.alphabet.symbols[code])

    # In bulk

    def feed(self, symbols: Any, keys: Any, context: Any, how: Pass) -> Iterator[Piece]:
        """Step through sequences, a piece at a time."""
        symbols = sequences.sliceable(symbols, "symbols")
        keys = None if keys is None else sequences.sliceable(keys, "keys")
        chunks = sequences.paired_chunks(symbols, keys, self.chunk_size)
        if context is not None:
            self.stand(context, bool(how.options & LEARN), how.keys)
        done = 0
        try:
            for chunk, key_chunk in chunks:
                for piece in self._pieces(chunk, key_chunk, how, done):
                    done += len(piece.surprises)
                    yield piece
                    if piece.error:
                        raise piece.error
                    if piece.is_last:
                        return
        except (TypeError, ValueError) as error:
            if type(error) in (TypeError, ValueError):
                fate = "learned" if how.options & LEARN else "scored"
                error.args = (f"{error} At position {done:,}: the {done:,} before it were {fate}.",)
            raise
        finally:
            if self.fields:
                self.fields.release()

    def _pieces(
        self, symbols: sequences.Chunk, keys: sequences.Chunk | None, how: Pass, offset: int
    ) -> Iterator[Piece]:
        start = 0
        stop = len(symbols)
        refusal = None
        while start < stop:
            length = min(stop - start, self._stride)
            if how.columns:
                length = how.columns.hold(offset + start, length)
            span = slice(start, start + length)
            try:
                piece = self._run(symbols[span], None if keys is None else keys[span], how)
            except sequences.BadItem as bad:
                stop = start + bad.index
                refusal = bad.error
                continue
            start += len(piece.surprises)
            longer = 2 * self._stride if start == span.stop else 2 * len(piece.surprises) + 64
            self._stride = min(longer, self.chunk_size)
            yield piece
        if refusal:
            yield Piece(np.zeros(0), _NOTHING, error=refusal)

    def _run(self, symbols: sequences.Chunk, keys: sequences.Chunk | None, how: Pass) -> Piece:
        """Step through a chunk, or as much of it as comes before the limit or a code's retiring."""
        self.rule.expect(self, len(symbols))
        climbers.enlist(self.store, len(symbols))
        surprises = np.empty(len(symbols))
        observed = np.empty(len(symbols), np.int32) if how.observer else _NOTHING
        n_retired = self.budget.evicted["symbols"]
        slots = None
        done = 0
        status = DONE
        try:
            codes = self.alphabet.encode(symbols, bool(how.options & LEARN))
            slots = how.keys.encode(keys, len(codes))
            if how.observer:
                how.observer.ready(len(codes))
            while done < len(codes) and n_retired == self.budget.evicted["symbols"]:
                entries = (
                    self._step_address,
                    self._regrow,
                    how.observer.address if how.observer else 0,
                )
                rest = codes[done:], slots[done:], how.options, how.limit
                last, status = bulk.run(
                    self.address, entries, *rest, surprises[done:], observed[done:]
                )
                done += last
                if how.observer:
                    how.observer.collect()
                if status == TOO_SURPRISING:
                    return Piece(surprises[: done + 1], observed[: done + 1], is_last=True)
                try:
                    self._follow_up(
                        status or ENDED, slots.item(done), codes.item(done), how.options
                    )
                except ValueError as error:
                    return Piece(surprises[:done], observed[:done], error=error)
                done += 1
        finally:
            self.alphabet.settle()
            how.keys.settle_all(slots)
            self.streams.settle_evicted()
        return Piece(surprises[:done], observed[:done])

    # Forks

    def recover(self) -> None:
        """In a child process: undo what another thread had offered, if it was using the model."""
        if self.lock.acquire(blocking=False):
            self.lock.release()
            return
        self.lock = Lock()
        self.spare.expire()
        self.alphabet.settle()
        self.streams.settle_all()
        self.streams.dismiss_guests()
        if self.fields:
            self.fields.release()
        self.rule.recover(self)


def _recover_all() -> None:
    for engine in list(_ENGINES):
        engine.recover()


interrupts.after_forking(_recover_all)
