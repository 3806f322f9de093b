"""The public methods of every model."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Self

import numpy as np
from river import base

from streamctx import sequences, settings
from streamctx.kernels import answers, mixture
from streamctx.kernels.layout import FRESH
from streamctx.kernels.stepping import LEARN, MOVE, PEEK, VISIT
from streamctx.models import explaining, generating, merging, persistence
from streamctx.models.learner import Learner
from streamctx.models.wrappers import refuse_resampling
from streamctx.snapshot import Snapshotted, require
from streamctx.symbols import END, Symbol

_INSERTION_SORTED = 64  # beyond this k, `top` sorts the whole distribution


class Model(Snapshotted, Learner, base.Classifier):
    """Learns streams of symbols, and says what comes next. Safe to share between threads.

    Every model takes these arguments:

    by
        The field of river's `x` that holds the stream's key.
    alphabet
        All the symbols that may arrive. By default any may.
    max_size
        The cap on memory, in MiB. At the cap, what is rare and old is evicted.
    half_life
        Evidence loses half its weight each time this many symbols are learned.

    `metadata` is a dict of the user's own, which snapshots keep.
    """

    _MUST_MATCH: tuple[str, ...] = ("max_depth",)  # the settings that merging needs to be equal

    # Learning

    def update(self, symbol: Symbol, key: Symbol = None, learn: bool = True) -> float:
        """The symbol's surprise in bits. The stream moves on, learning unless told not to."""
        with self._lock:
            try:
                code, slot = self._codes.get(symbol), self._slots.get(key)
            except TypeError:
                code = slot = None
            if code is not None and slot is not None:
                if not (bits := self._advance(self._address, slot, code, 1 if learn else 0)) < 0.0:
                    return bits
                if self._finish(slot):
                    return self._store.surprise
            return self._step(symbol, key, LEARN if learn else MOVE)

    def update_many(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        learn: bool = True,
        context: Iterable[Symbol] | None = None,
    ) -> np.ndarray:
        """`update` for each symbol. `context` is where the default stream stands at first."""
        with self._lock:
            pieces = self._feed(symbols, keys, context, LEARN if learn else MOVE, self._streams)
            return _joined(pieces, symbols)

    def update_until(
        self,
        limit: float,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        learn: bool = True,
    ) -> np.ndarray:
        """`update_many`, up to the first symbol whose surprise is over `limit`.

        That symbol's surprise ends the result, but it is not learned and its stream stays put.
        """
        if isinstance(symbols, Iterator):
            raise TypeError("update_until may stop early, so it needs a sequence, not an iterator.")
        with self._lock:
            try:
                self._store.limit = limit
                return self.update_many(symbols, keys, learn)
            finally:
                self._store.limit = math.inf

    def learn_sequence(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        context: Iterable[Symbol] | None = None,
        end: bool = False,
    ) -> None:
        """Learn a finished sample, with no scores.

        `end` puts END after each stream's last symbol. Without it the streams stay open, and the
        next call goes on with them.
        """
        with self._lock:
            if end:
                self._alphabet.code(END)  # a closed alphabet may refuse it
                if keys is not None:
                    symbols, keys = sequences.with_ends(symbols, keys)
            try:
                self._store.scoring = 0
                with self._sample_mode():
                    pieces = self._feed(symbols, keys, context, LEARN, self._streams)
                    n_steps = sum(len(surprises) for surprises, _ in pieces)
                    if end and keys is None and n_steps and None in self._slots:
                        list(self._feed([END], None, None, LEARN, self._streams))
            finally:
                self._store.scoring = 1

    def close(self, key: Symbol = None) -> None:
        """Drop a stream without learning an end."""
        with self._lock:
            self._streams.close(key)

    def merge(self, other: Self) -> None:
        """Add what another model of the same kind has learned. That one is unchanged.

        Its open streams go on here too, unless this model has their keys open already.
        """
        merging.check(self, other)
        other = copy.deepcopy(self) if other is self else other
        first, second = sorted((self._lock, other._lock), key=id)
        with first, second:
            merging.merge(self, other)

    # Asking

    def surprise(
        self, symbol: Symbol, key: Symbol = None, context: Iterable[Symbol] | None = None
    ) -> float:
        """What `update` would return."""
        with self._lock:
            code = self._alphabet.code(symbol)
            return self._advance(self._address, self._slot(key, context), code, PEEK)

    def novelty(self, key: Symbol = None, context: Iterable[Symbol] | None = None) -> float:
        """The probability that the next symbol is a new one."""
        with self._lock:
            return mixture.weigh.call(self._address, self._slot(key, context))

    def top(
        self,
        k: int = 1,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        among: Iterable[Symbol] | None = None,
    ) -> list[tuple[Symbol, float]]:
        """The `k` likeliest symbols with their probabilities, of all or of those `among`."""
        if type(k) is not int or k < 0:
            k = settings.whole("k", k)
        with self._lock:
            slot, store, symbols = self._slot(key, context), self._store, self._alphabet.symbols
            if among is None and k <= _INSERTION_SORTED:
                k = mixture.top.call(self._address, slot, k)
                best = map(symbols.__getitem__, store.choices[:k].tolist())
                return list(zip(best, store.chances[:k].tolist()))
            if among is None:
                chances = self._distribution(slot)
            else:
                codes = sorted(code for code in set(map(self._alphabet.code, among)) if code > 0)
                mixture.weigh.call(self._address, slot)
                pairs = ((code, mixture.chance_of.call(self._address, code)) for code in codes)
                chances = {symbols[code]: chance for code, chance in pairs if chance}
            return sorted(chances.items(), key=lambda item: -item[1])[:k]

    def score(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        context: Iterable[Symbol] | None = None,
    ) -> np.ndarray:
        """Each symbol's surprise, in new streams, with the model frozen."""
        with self._lock, generating.visiting(self) as streams:
            return _joined(self._feed(symbols, keys, context, VISIT, streams), symbols)

    def forecast(
        self, horizon: int, key: Symbol = None, context: Iterable[Symbol] | None = None
    ) -> list[dict[Symbol, float]]:
        """One distribution for each of the next steps. A stream that has ended stays at END.

        This is exact while the stream can be in at most 2,048 contexts (fewer with over 1,000
        symbols). Past that, contexts are thinned by systematic resampling with a fixed seed,
        which has no bias and is typically right to 0.01.
        """
        horizon = settings.whole("horizon", horizon, 0, 1_000_000)
        with self._lock:
            slot, known = self._slot(key, context), self._alphabet.known()
            if not known:
                return [{} for _ in range(horizon)]
            return [dict(zip(known, p.tolist())) for p in generating.forecast(self, slot, horizon)]

    def sample(
        self,
        n: int,
        seed: int | None = None,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
    ) -> list[Symbol]:
        """`n` generated symbols, or fewer if the last is END."""
        n, rng = settings.whole("n", n), np.random.default_rng(seed)
        with self._lock:
            return self._decoded(generating.sample(self, self._slot(key, context), n, rng))

    def complete(
        self,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        limit: int = 200,
        seed: int | None = 0,
    ) -> list[Symbol]:
        """A typical rest of the stream: the most central of 32 samples, by edit distance."""
        limit, rng = settings.whole("limit", limit), np.random.default_rng(seed)
        context = list(context) if isinstance(context, Iterator) else context
        with self._lock:
            samples = [
                generating.sample(self, self._slot(key, context), limit, rng)
                for _ in range(generating.SAMPLES)
            ]
            return self._decoded(generating.most_central(samples))

    def explain(
        self, key: Symbol = None, context: Iterable[Symbol] | None = None
    ) -> list[explaining.Evidence]:
        """The contexts behind the next prediction, the weightiest first."""
        with self._lock:
            return explaining.explain(self, self._slot(key, context))

    # river

    def learn_one(self, x: dict[Any, Any], y: Symbol) -> None:
        """Learn the next symbol `y`, after `x["context"]` or else the stream's own past."""
        if "context" in x and x["context"] is not None:
            with self._lock:
                self._learn_after(x["context"], y)
            return
        if not self._vetted:
            refuse_resampling()
            self._vetted = True
        self.update(y, None if self.by is None else settings.field(x, self.by, "by"))

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Symbol, float]:
        """The probability of each known symbol. They sum to 1."""
        with self._lock:
            if self.by is None and "context" not in x:
                return self._distribution(self._slots.get(None, FRESH))
            return self._distribution(self._slot(*self._whereabouts(x)))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Symbol:
        """The likeliest symbol, or None if none is known."""
        with self._lock:
            if mixture.top.call(self._address, self._slot(*self._whereabouts(x)), 1):
                return self._alphabet.symbols[self._store.choices.item(0)]
            return None

    def debug_one(self, x: dict[Any, Any]) -> str:
        """The likeliest symbols, and the contexts that carried them, with their counts."""
        key, context = self._whereabouts(x)
        with self._lock:
            return explaining.describe(self.top(5, key, context), self.explain(key, context))

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        return self.n_bytes

    # Looking inside

    @property
    def n_seen(self) -> int:
        """How many symbols have been learned."""
        return self._store.n_seen

    @property
    def symbols(self) -> list[Symbol]:
        """The alphabet: as it was listed, or else in order of arrival, with END last."""
        if self.alphabet is not None:
            return list(dict.fromkeys(self.alphabet))
        with self._lock:
            known = self._alphabet.known()
            return [*known[1:], END] if known and known[0] is END else known.copy()

    @property
    def open_keys(self) -> list[Symbol]:
        """The keys of the open streams, longest idle first."""
        with self._lock:
            return self._streams.keys(self._streams.open_slots())

    @property
    def n_bytes(self) -> int:
        """Memory in use. It never passes `max_size`."""
        with self._lock:
            return self._fixed_bytes - self._unfilled_bytes() + self._used_bytes()

    @property
    def sizes(self) -> dict[str, int]:
        """What the model holds, and how much it has evicted."""
        with self._lock:
            held = {
                "bytes": self.n_bytes,
                "contexts": self._store.n_nodes,
                "symbols": self._store.n_known,
                "streams": len(self._slots),
            }
            return held | {f"evicted_{name}": count for name, count in self._evicted.items()}

    # Hooks, besides those of `Learner`

    def _sample_mode(self) -> Any:
        """A context manager around `learn_sequence`."""
        return contextlib.nullcontext()

    def _unfilled_bytes(self) -> int:
        """How much of what `_prepare` set aside is not yet needed, and takes no memory."""
        return 0

    def _name(self, node: int, past: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
        """The context that a node on a stream's path stands for: the shortest of them."""
        nodes = self._store.nodes
        return past[-1 - int(nodes["depth"][nodes["parent"][node]]) :] if node else ()

    def _absorb(self, other: Self, code_map: np.ndarray) -> None:
        """Add the other's counts and its rule's state. `code_map` gives its codes' values here."""
        merging.add_trie(self, other, code_map)

    def _merged(self) -> None:
        """Called once a merge is complete and within the cap."""

    def _rule_state(self) -> dict[str, Any]:
        """What a snapshot must keep besides the trie, the alphabet and the streams."""
        return {}

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        """The reverse. It must also check the nodes' fields that belong to the rule."""

    # Private

    def _whereabouts(self, x: dict[Any, Any]) -> tuple[Symbol, Any]:
        context = x.get("context")
        if context is None and self.by is not None:
            return settings.field(x, self.by, "by"), None
        return None, context

    def _distribution(self, slot: int) -> dict[Symbol, float]:
        known, blank = self._alphabet.blank
        chances = blank.copy()
        if answers.fill.call(self._address, slot, id(chances), id(known), len(known)):
            return chances
        self._alphabet.renew_blank()
        return self._distribution(slot)

    def pasts(self) -> dict[Symbol, list[Symbol]]:
        """The latest symbols of each open stream, longest idle first."""
        streams, slots = self._streams, self._streams.open_slots()
        pasts = (self._decoded(streams.past(slot)) for slot in slots.tolist())
        return dict(zip(streams.keys(slots), pasts))

    def resume(self, key: Symbol, past: list[Symbol]) -> None:
        """Open a stream that goes on from another model's `pasts`."""
        self._stand(past, LEARN, self._streams, key)

    def _decoded(self, codes: list[int]) -> list[Symbol]:
        return list(map(self._alphabet.symbols.__getitem__, codes))

    def _ranked(self, symbols: Any, keys: Any, learn: bool) -> tuple[np.ndarray, np.ndarray]:
        """`update_many` or `score`, and each symbol's place among the likeliest three."""
        table = contextlib.nullcontext(self._streams) if learn else generating.visiting(self)
        with self._lock, table as streams:
            try:
                self._store.rank, self._store.top = mixture.rank.address, mixture.top.address
                pieces = list(self._feed(symbols, keys, None, LEARN if learn else VISIT, streams))
            finally:
                self._store.rank = 0
        surprises, ranks = zip((np.zeros(0), np.zeros(0, np.int8)), *pieces)
        return np.concatenate(surprises), np.concatenate(ranks)

    def locked(self) -> Any:
        return self._lock

    def _state(self) -> dict[str, Any]:
        own = {"settings": self._get_params(), "metadata": self.metadata}
        own["attachments"] = self.attachments
        return own | persistence.state(self) | {"rule": self._rule_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["settings"])
        require(isinstance(state["metadata"], dict), "its metadata is malformed")
        model.metadata = state["metadata"]
        require(isinstance(state["attachments"], dict), "its attachments are malformed")
        model.attachments = state["attachments"]
        persistence.restore(model, state)
        model._restore_rule(state["rule"])
        model._schedule()
        return model


def _joined(pieces: Iterator[tuple[np.ndarray, np.ndarray]], symbols: Any) -> np.ndarray:
    """The surprises as one array, without holding them twice where their number is known."""
    if not isinstance(symbols, Sized) or len(symbols) < 1 << 16:
        return np.concatenate([np.zeros(0), *(surprises for surprises, _ in pieces)])
    joined, done = np.empty(len(symbols)), 0
    for surprises, _ in pieces:
        joined[done : done + len(surprises)] = surprises
        done += len(surprises)
    return joined[:done]
