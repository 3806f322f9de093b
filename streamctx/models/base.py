"""The public methods of every model."""

from __future__ import annotations

import contextlib
import copy
import operator
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Self, TypeAlias

import numpy as np
from river import base

from streamctx import sequences, settings
from streamctx.engine import (
    Engine,
    Rule,
    asking,
    explaining,
    generating,
    informing,
    listing,
    merging,
    outcomes,
    saving,
)
from streamctx.engine import alphabet as alphabets
from streamctx.engine.engine import MAX_SIZE, Observer, Pass, Piece
from streamctx.engine.spare import Past
from streamctx.kernels.step import LEARN, SCORE
from streamctx.kernels.trie import arrays
from streamctx.models import contexts
from streamctx.models.wrappers import refuse_resampling
from streamctx.snapshot import Snapshotted, require
from streamctx.symbols import END, Context, Symbol, checked

Row: TypeAlias = Mapping[Any, Any]  # one event's fields, by name

_LEARN_AND_SCORE = LEARN | SCORE


class Model(Snapshotted, base.Classifier):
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

    `Predictor` and `ContextTree` also take `use`: the fields of river's `x` to take as `given`.

    `metadata` is a dict of the user's own, which snapshots keep.
    """

    _MUST_MATCH: tuple[str, ...] = ("max_depth",)  # the settings that merging needs to be equal

    def _build(
        self,
        rule: Rule,
        by: Any,
        alphabet: Any,
        max_size: float,
        half_life: float | None,
        use: Iterable[Any] | None = None,
    ) -> None:
        """Check the shared arguments, and start empty."""
        self.by = by if by is None else checked(by, "field name")[0]
        self.use = None if use is None else _names(use)
        self.max_size = settings.number("max_size", max_size, 0, MAX_SIZE)
        self.alphabet = alphabet if alphabet is None else alphabets.listed(alphabet, self.max_size)
        self.half_life = None if half_life is None else settings.number("half_life", half_life, 1)
        self.metadata: dict[str, Any] = {}
        self.attachments: dict[str, Any] = {}  # what a state file holds besides the model
        self._engine = Engine(rule, self.alphabet, self.max_size, self.half_life)
        self._texts = contexts.TextContexts()
        self._has_checked_callers = False

    # Learning

    def update(
        self,
        symbol: Symbol,
        key: Symbol = None,
        learn: bool = True,
        fields: Row | None = None,
        time: Any = None,
        given: Row | None = None,
    ) -> float:
        """The symbol's surprise in bits. The stream moves on, learning unless told not to.

        `fields` and `time` come with the event, and inform the stream's later predictions.
        `given` has fields that were known before it, and informs this one alone.
        """
        options = _LEARN_AND_SCORE if learn else SCORE
        if fields is None and time is None and given is None:
            return self._engine.update(symbol, key, options)
        return informing.update(self._engine, symbol, key, options, fields, time, given)

    def update_many(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        learn: bool = True,
        context: Iterable[Symbol] | None = None,
        fields: Any = None,
        times: Any = None,
        given: Any = None,
    ) -> np.ndarray:
        """`update` for each symbol. `context` is where the default stream stands at first.

        `fields` and `given` are dataframes, or dicts of columns.
        """
        engine = self._engine
        with engine.lock:
            symbols, columns = informing.prepare(engine, symbols, fields, times, given)
            how = Pass(_LEARN_AND_SCORE if learn else SCORE, engine.streams, columns=columns)
            return _joined(engine.feed(symbols, keys, self._checked(context), how), symbols)

    def update_until(
        self,
        limit: float,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        learn: bool = True,
        fields: Any = None,
        times: Any = None,
        given: Any = None,
    ) -> np.ndarray:
        """`update_many`, up to the first symbol whose surprise is over `limit`.

        That symbol's surprise ends the result, but it is not learned and its stream stays put.
        """
        if isinstance(symbols, Iterator):
            raise TypeError("update_until may stop early, so it needs a sequence, not an iterator.")
        engine = self._engine
        with engine.lock:
            symbols, columns = informing.prepare(engine, symbols, fields, times, given)
            how = Pass(
                _LEARN_AND_SCORE if learn else SCORE, engine.streams, float(limit), columns=columns
            )
            return _joined(engine.feed(symbols, keys, None, how), symbols)

    def learn_sequence(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        context: Iterable[Symbol] | None = None,
        end: bool = False,
        fields: Any = None,
        times: Any = None,
        given: Any = None,
    ) -> None:
        """Learn a finished sample, with no scores.

        `end` puts END after each stream's last symbol. Without it the streams stay open, and the
        next call goes on with them. With `times`, a sample that is not oldest first is refused.
        """
        engine = self._engine
        with engine.lock:
            symbols, columns = informing.prepare(engine, symbols, fields, times, given)
            if columns:
                keys = columns.check_order(symbols, keys)
            if end:
                engine.alphabet.code(END)  # a closed alphabet may refuse it
                if keys is not None:
                    symbols, keys, places = sequences.with_ends(symbols, keys)
                    if columns:
                        columns.insert(places)
            how = Pass(LEARN, engine.streams, columns=columns)
            with engine.rule.sampling(engine):
                pieces = engine.feed(symbols, keys, self._checked(context), how)
                n_steps = sum(len(piece.surprises) for piece in pieces)
                if end and keys is None and n_steps and None in engine.streams.slots:
                    list(engine.feed([END], None, None, Pass(LEARN, engine.streams)))

    def close(self, key: Symbol = None) -> None:
        """Drop a stream without learning an end."""
        with self._engine.lock:
            self._engine.streams.close(key)

    def merge(self, other: Self) -> None:
        """Add what another model of the same kind has learned. That one is unchanged.

        Its open streams go on here too, unless this model has their keys open already.
        """
        if type(other) is not type(self):
            kinds = type(other).__name__, type(self).__name__
            raise TypeError("A {} cannot be merged into a {}.".format(*kinds))
        for name in self._MUST_MATCH:
            if getattr(self, name) != getattr(other, name):
                raise ValueError(
                    f"The models cannot be merged: {name} is {getattr(self, name)!r} in one and "
                    f"{getattr(other, name)!r} in the other."
                )
        other = copy.deepcopy(self) if other is self else other
        first, second = sorted((self.locked(), other.locked()), key=id)
        with first, second:
            merging.merge(self._engine, other._engine)

    def pasts(self) -> dict[Symbol, list[Symbol]]:
        """The latest symbols of each open stream, longest idle first."""
        with self._engine.lock:
            return merging.pasts(self._engine)

    def resume(self, key: Symbol, past: Iterable[Symbol]) -> None:
        """Open a stream that goes on from these symbols, which are not learned."""
        with self._engine.lock:
            self._engine.stand(self._checked(past), True, self._engine.streams, key)

    # Asking

    def surprise(
        self,
        symbol: Symbol,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        given: Row | None = None,
    ) -> float:
        """What `update` would return."""
        with self._asking(given):
            return self._engine.peek(symbol, self._slot(key, context))

    def novelty(
        self, key: Symbol = None, context: Iterable[Symbol] | None = None, given: Row | None = None
    ) -> float:
        """The probability that the next symbol is a new one."""
        with self._asking(given):
            return asking.novelty(self._engine, self._slot(key, context))

    def top(
        self,
        k: int = 1,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        among: Iterable[Symbol] | None = None,
        exclude: Iterable[Symbol] | None = None,
        given: Row | None = None,
    ) -> list[tuple[Symbol, float]]:
        """The `k` likeliest symbols with their probabilities, of all or of those `among`.

        `exclude` leaves symbols out. It changes no probability.
        """
        if type(k) is not int or k < 0:
            k = settings.whole("k", k)
        engine = self._engine
        with engine.lock if given is None else self._asking(given):
            slot = engine.slot(key, None) if context is None else self._slot(key, context)
            return asking.top(engine, slot, k, among, exclude)

    def top_many(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        k: int = 5,
        learn: bool = True,
        exclude: Iterable[Symbol] | None = None,
        fields: Any = None,
        times: Any = None,
        given: Any = None,
        *,
        resume: bool = False,
    ) -> listing.Predictions:
        """`top` before each event, and its surprise. It then learns as `update_many` does.

        With `learn=False` the model is frozen, and the streams are new ones, as in `score`; or
        with `resume` its own, which move on.
        """
        k = settings.whole("k", k, 0, listing.MOST_GUESSES)
        with self._engine.lock:
            lister = listing.Lister(self._engine, k, exclude, operator.length_hint(symbols))
            extras = fields, times, given
            return lister.finish(self._observed(symbols, keys, extras, learn, lister, resume)[0])

    def score(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        context: Iterable[Symbol] | None = None,
        fields: Any = None,
        times: Any = None,
        given: Any = None,
    ) -> np.ndarray:
        """Each symbol's surprise, in new streams, with the model frozen."""
        engine = self._engine
        with engine.lock, engine.streams.guests() as (guests, _):
            symbols, columns = informing.prepare(
                engine, symbols, fields, times, given, is_frozen=True
            )
            how = Pass(SCORE, guests, columns=columns)
            pieces = engine.feed(symbols, keys, self._checked(context), how)
            return _joined(pieces, symbols)

    def forecast(
        self,
        horizon: int,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        given: Row | None = None,
    ) -> list[dict[Symbol, float]]:
        """One distribution for each of the next steps. A stream that has ended stays at END.

        This is exact while the stream can be in at most 2,048 contexts (fewer with over 1,000
        symbols). Past that, contexts are thinned by systematic resampling with a fixed seed,
        which has no bias and is typically right to 0.01.
        """
        horizon = settings.whole("horizon", horizon, 0, 1_000_000)
        with self._asking(given):
            slot = self._slot(key, context)
            known = self._engine.alphabet.known()
            if not known:
                return [{} for _ in range(horizon)]
            steps = generating.forecast(self._engine, slot, horizon)
            return [dict(zip(known, chances.tolist())) for chances in steps]

    def sample(
        self,
        n: int,
        seed: int | None = None,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        given: Row | None = None,
    ) -> list[Symbol]:
        """`n` generated symbols, or fewer if the last is END."""
        n = settings.whole("n", n)
        seed = generating.plain_seed(seed)
        with self._asking(given):
            codes = generating.sample(self._engine, self._slot(key, context), n, seed)
            return self._engine.alphabet.decode(codes)

    def complete(
        self,
        key: Symbol = None,
        context: Iterable[Symbol] | None = None,
        limit: int = 200,
        seed: int | None = 0,
        given: Row | None = None,
    ) -> list[Symbol]:
        """A typical rest of the stream: the most central of 32 samples, by edit distance."""
        limit = settings.whole("limit", limit)
        seed = generating.plain_seed(seed)
        context = list(context) if isinstance(context, Iterator) else context
        with self._asking(given):
            samples = [
                generating.sample(self._engine, self._slot(key, context), limit, seed, turn << 40)
                for turn in range(generating.SAMPLES)
            ]
            return self._engine.alphabet.decode(generating.most_central(samples))

    def chance(
        self, symbol: Symbol, key: Symbol = None, context: Iterable[Symbol] | None = None
    ) -> float:
        """The probability that a symbol, or any in a set or list, comes before the stream ends."""
        with self._engine.lock:
            return outcomes.chance(self._engine, self._slot(key, context), symbol)

    def remaining(
        self, key: Symbol = None, context: Iterable[Symbol] | None = None
    ) -> outcomes.Remaining:
        """What is left of a stream: its median `steps` and `seconds`, and their 80% `interval`."""
        with self._engine.lock:
            return outcomes.remaining(self._engine, self._slot(key, context))

    def explain(
        self, key: Symbol = None, context: Iterable[Symbol] | None = None
    ) -> list[explaining.Evidence]:
        """The contexts behind the next prediction, the weightiest first."""
        with self._engine.lock:
            return explaining.explain(self._engine, self._slot(key, context))

    # river

    def learn_one(self, x: dict[Any, Any], y: Symbol) -> None:
        """Learn the next symbol `y`, after `x["context"]` or else the stream's own past."""
        engine = self._engine
        given = self._given(x) if self.use else None
        if "context" in x and (context := x["context"]) is not None:
            with informing.giving(engine, given, y) if given else engine.lock:
                if type(context) is not Past:
                    self._check_given_context(context, y)
                engine.learn_after(context, y)
            return
        if not self._has_checked_callers:
            refuse_resampling()
            self._has_checked_callers = True
        key = None if self.by is None else settings.field(x, self.by, "by")
        if given:
            informing.update(engine, y, key, LEARN, None, None, given)
        else:
            engine.update(y, key, LEARN)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Symbol, float]:
        """The probability of each known symbol. They sum to 1."""
        engine = self._engine
        with self._asking(self._given(x)) if self.use else engine.lock:
            slot = None  # the usual cases come first, in the fewest calls
            if "context" in x:
                if type(context := x["context"]) is Past:
                    slot = engine.slot(None, context)
            elif not engine.is_owing:
                try:
                    slot = engine.slots[None if self.by is None else x[self.by]]
                except (KeyError, TypeError):
                    slot = None
            if slot is None:
                slot = self._slot(*self._whereabouts(x))
            return engine.distributions.at(slot)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Symbol:
        """The likeliest symbol, or None if none is known."""
        engine = self._engine
        with self._asking(self._given(x)) if self.use else engine.lock:
            return asking.likeliest(engine, self._slot(*self._whereabouts(x)))

    def debug_one(self, x: dict[Any, Any]) -> str:
        """The likeliest symbols, the contexts that carried them, and the fields that moved them."""
        key, context = self._whereabouts(x)
        with self._asking(self._given(x)):
            contexts = explaining.describe(self.top(5, key, context), self.explain(key, context))
            return contexts + explaining.influence(self._engine, self._slot(key, context))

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
        return self._engine.store.n_seen

    @property
    def symbols(self) -> list[Symbol]:
        """The alphabet: as it was listed, or else in order of arrival, with END last."""
        if self.alphabet is not None:
            return list(dict.fromkeys(self.alphabet))
        with self._engine.lock:
            known = self._engine.alphabet.known()
            return [*known[1:], END] if known and known[0] is END else known.copy()

    @property
    def open_keys(self) -> list[Symbol]:
        """The keys of the open streams, longest idle first."""
        with self._engine.lock:
            return self._engine.streams.keys(self._engine.streams.open_slots())

    @property
    def field_kinds(self) -> dict[Symbol, type]:
        """The `fields` that it has had: `float` for quantities, and `str` for categories."""
        with self._engine.lock:
            return self._engine.fields.kinds() if self._engine.fields else {}

    @property
    def has_times(self) -> bool:
        """Whether the events that it has learned lately came with times."""
        with self._engine.lock:
            return bool(self._engine.fields and self._engine.fields.has_times())

    @property
    def n_bytes(self) -> int:
        """Memory in use. It never passes `max_size`."""
        with self._engine.lock:
            return self._engine.n_bytes

    @property
    def sizes(self) -> dict[str, int]:
        """What the model holds, and how much it has evicted."""
        engine = self._engine
        with engine.lock:
            held = {
                "bytes": engine.n_bytes,
                "contexts": arrays.n_contexts(engine.store),
                "symbols": engine.store.n_known,
                "streams": len(engine.streams.slots),
            }
            return held | {f"evicted_{name}": n for name, n in engine.budget.evicted.items()}

    def ranked(
        self,
        symbols: Any,
        keys: Any,
        learn: bool,
        k: int,
        exclude: Iterable[Symbol] | None,
        fields: Any = None,
        times: Any = None,
        given: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`update_many` or `score`, and each symbol's place among the likeliest, from 0 to k.

        At a gap or an excluded symbol it is -1.
        """
        ranker = listing.Ranker(self._engine, k, exclude)
        return self._observed(symbols, keys, (fields, times, given), learn, ranker)

    def _observed(
        self,
        symbols: Any,
        keys: Any,
        extras: tuple[Any, Any, Any],
        learn: bool,
        observer: Observer,
        resume: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        engine = self._engine
        with engine.lock, contextlib.ExitStack() as stack:
            own = learn or resume
            streams = engine.streams if own else stack.enter_context(engine.streams.guests())[0]
            symbols, columns = informing.prepare(engine, symbols, *extras, is_frozen=not own)
            how = Pass(
                _LEARN_AND_SCORE if learn else SCORE, streams, observer=observer, columns=columns
            )
            pieces = list(engine.feed(symbols, keys, None, how))
        surprises = np.concatenate([np.zeros(0), *(piece.surprises for piece in pieces)])
        return surprises, np.concatenate([np.zeros(0, int), *(piece.observed for piece in pieces)])

    # Contexts

    def _whereabouts(self, x: dict[Any, Any]) -> tuple[Symbol, Any]:
        context = x.get("context")
        if context is None and self.by is not None:
            return settings.field(x, self.by, "by"), None
        return None, context

    def _given(self, x: dict[Any, Any]) -> Row | None:
        return {name: x.get(name) for name in self.use} if self.use else None

    def _asking(self, given: Row | None) -> Any:
        """What a question holds: the lock, and any fields that are given."""
        return self._engine.lock if given is None else informing.giving(self._engine, given)

    def _checked(self, context: Any) -> Any:
        if isinstance(context, str):
            contexts.check_text(self._engine.alphabet, context)
        return context

    def _check_given_context(self, context: Any, symbol: Symbol) -> None:
        if isinstance(context, str):
            self._texts.check(self._engine.alphabet, context, symbol)
        elif self.by is not None and type(context) is Context and context.is_unkeyed:
            raise ValueError(
                f"This model has by={self.by!r}, but its context comes from a History that takes "
                f"all samples as one stream. Give by={self.by!r} to History or with_context."
            )

    def _slot(self, key: Symbol, context: Any) -> int:
        return self._engine.slot(key, None if context is None else self._checked(context))

    # Snapshots

    def locked(self) -> Any:
        return self._engine.lock

    def _state(self) -> dict[str, Any]:
        own = {"metadata": self.metadata, "attachments": self.attachments}
        return {"settings": self._get_params()} | own | saving.state(self._engine)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["settings"])
        for name in "metadata", "attachments":
            require(isinstance(state[name], dict), f"its {name} must be a map")
            setattr(model, name, state[name])
        saving.restore(model._engine, state)
        return model


def _joined(pieces: Iterator[Piece], symbols: Any) -> np.ndarray:
    """The surprises as one array, without holding them twice where their number is known."""
    if not isinstance(symbols, Sized) or len(symbols) < 1 << 16:
        return np.concatenate([np.zeros(0), *(piece.surprises for piece in pieces)])
    joined = np.empty(len(symbols))
    done = 0
    for piece in pieces:
        joined[done : done + len(piece.surprises)] = piece.surprises
        done += len(piece.surprises)
    return joined[:done]


def _names(names: Iterable[Any]) -> list[Symbol]:
    """A lone `str` is one name."""
    return [
        checked(name, "field name")[0] for name in ([names] if isinstance(names, str) else names)
    ]
