"""Each stream's recent symbols, kept outside the model."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, Self

from river import base, compose

from streamctx import settings
from streamctx.engine.spare import Past
from streamctx.models.base import Model
from streamctx.models.wrappers import refuse_resampling
from streamctx.snapshot import Snapshotted, require
from streamctx.symbols import END, START, Context, Symbol, checked, checked_key, checked_symbol

SHOWN, KEPT = 32, 512  # labels, by default; a model at high effort looks back as far as KEPT
SLACK = 64  # labels that a past may run over before it is cut, which copies it
REFERENCE = 9  # bytes for a place in a growing list
SHARED_PART = 8  # one part in this many of `max_size` may hold labels that all streams share
OVERHEAD = 480  # bytes for a stream, besides its key and its labels


class _Stream:
    __slots__ = ("context", "key", "past", "size")

    def __init__(self, key: Symbol, size: int) -> None:
        self.key = key
        self.past = Past([START])
        self.context: tuple[Symbol, ...] | None = None  # until it is asked for
        self.size = size


class History(Snapshotted, base.Transformer):
    """Adds `x["context"]`, the latest labels of the sample's stream, oldest first.

    It goes in front of river's ensembles and samplers. They repeat or skip samples, so a model
    inside one cannot keep a history of its own.

    Parameters
    ----------
    depth
        How many labels to keep. By default the context shows 32, and a model that looks further
        back gets up to 512.
    by
        The field of `x` that holds the stream's key.
    max_size
        The cap on memory, in MiB. At the cap, the longest idle streams are forgotten.

    Examples
    --------
    >>> history = History(depth=2)
    >>> history.learn_one({}, "a")
    >>> history.transform_one({"hour": 9})
    {'hour': 9, 'context': (<START>, 'a')}
    """

    def __init__(self, depth: int | None = None, by: Any = None, max_size: float = 256) -> None:
        self.depth: int | None = depth if depth is None else settings.whole("depth", depth, 1)
        self.by: Any = by if by is None else checked(by, "field name")[0]
        self.max_size: float = settings.number("max_size", max_size, 0.01)
        self._shown: int = self.depth or SHOWN
        self._kept: int = self.depth or KEPT
        self._streams: OrderedDict[Symbol, _Stream] = OrderedDict()  # longest idle first
        self._room: int = int(self.max_size * 2**20)
        self._shared: dict[Symbol, Symbol] = {}  # one copy of each of the first labels
        self._shared_room: int = self._room // SHARED_PART
        self._is_placed_well: bool = False

    @property
    def _supervised(self) -> bool:
        return True  # so a pipeline passes on the label, and only after `transform_one`

    @property
    def _raw_memory_usage(self) -> int:
        return int(self.max_size * 2**20) - self._room

    def __or__(self, other: Any) -> compose.Pipeline:
        return Pipeline(self, other) if isinstance(other, Model) else super().__or__(other)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        stream = self._streams.get(None if self.by is None else self._key(x))
        if stream is None:
            return {**x, "context": self._context([START])}
        if stream.context is None:
            stream.context = self._context(stream.past)
        return {**x, "context": stream.context}

    def learn_one(self, x: dict[Any, Any], y: Symbol) -> None:
        if not self._is_placed_well:
            refuse_resampling()
            self._is_placed_well = True
        self._move(None if self.by is None else self._key(x), y)

    def close(self, key: Symbol = None) -> None:
        """Forget a stream."""
        if stream := self._streams.pop(key, None):
            self._room += stream.size

    def _key(self, x: dict[Any, Any]) -> Symbol:
        key = None if self.by is None else settings.field(x, self.by, "by")
        return key if type(key) is str or type(key) is int else checked_key(key)[0]

    def _move(self, key: Symbol, label: Symbol) -> None:
        try:
            label, size = self._shared[label], REFERENCE
        except (KeyError, TypeError):
            label, size = self._admit(label)
            if label is END:
                return self.close(key)
        stream = self._streams.get(key) or self._open(key)
        self._streams.move_to_end(key)
        past = stream.past
        past.append(label)
        # Contexts that were handed out keep the old list, so it is replaced and never cut.
        if label is None or len(past) >= self._kept + SLACK:
            n_dropped = len(past) if label is None else SLACK
            size -= self._size(past[:n_dropped])
            stream.past = Past(past[n_dropped:])
        stream.context = None
        stream.size += size
        self._room -= size
        while self._room < 0 and self._streams:
            self.close(next(iter(self._streams)))

    def _open(self, key: Symbol) -> _Stream:
        key, size = checked_key(key)
        stream = self._streams[key] = _Stream(key, size + OVERHEAD + REFERENCE * self._shown)
        self._room -= stream.size
        return stream

    def _context(self, past: list[Symbol]) -> tuple[Symbol, ...]:
        context = Context(past[-self._shown :])
        context.source = (list(context), len(context)) if self.depth else (past, len(past))
        context.is_unkeyed = self.by is None
        return context

    def _admit(self, label: Symbol) -> tuple[Symbol, int]:
        """A label that is not shared yet, and the bytes that each use of it takes."""
        label, size = checked_symbol(label)
        cost = size + 100  # with its place in the dict
        if label is None or label is END or cost > self._shared_room:
            return label, REFERENCE + size
        self._shared[label] = label
        self._shared_room -= cost
        self._room -= cost
        return label, REFERENCE

    def _size(self, labels: list[Symbol]) -> int:
        own = list(itertools.filterfalse(self._shared.__contains__, labels))
        return REFERENCE * (len(labels) - own.count(START)) + sum(checked_key(x)[1] for x in own)

    def _state(self) -> dict[str, Any]:
        pasts = [[key, list(stream.past)] for key, stream in self._streams.items()]
        return {"settings": self._get_params(), "shared": list(self._shared), "pasts": pasts}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(**state["settings"])
        for label in state.get("shared", ()):
            self._admit(label)
        for key, labels in state["pasts"]:
            require(len(labels) < self._kept + SLACK, "a context is too long")
            stream = self._open(key)
            stream.past = Past(map(self._restored, labels))
            stream.size += (size := self._size(stream.past))
            self._room -= size
        return self

    def _restored(self, label: Symbol) -> Symbol:
        if label is not START and label not in self._shared:
            self._admit(label)
        return self._shared.get(label, label)


class Pipeline(compose.Pipeline):
    """What `History() | model` gives. It hands the model a stream's past without copying it.

    It differs from river's own only in speed.
    """

    def __init__(self, *steps: Any) -> None:
        super().__init__(*steps)
        self._history: Any = None
        self._model: Any = None
        self._survey()

    def _survey(self) -> None:
        steps: list[Any] = list(self.steps.values())
        is_pair = len(steps) == 2 and type(steps[0]) is History and not steps[0].depth
        is_plain = is_pair and _reads_only_context(steps[1]) and steps[1].by in (None, steps[0].by)
        self._history, self._model = steps if is_plain else (None, None)

    def __ror__(self, other: Any) -> compose.Pipeline:
        if isinstance(other, compose.Pipeline):
            return NotImplemented  # Python asks a subclass first, but the left one must take this
        super().__ror__(other)
        self._survey()
        return self

    def _stream(self, x: dict[Any, Any]) -> _Stream | None:
        """None where river's own way must be taken: for other steps, and a new or bad key."""
        if (history := self._history) is None:
            return None
        try:
            return history._streams[None if history.by is None else x[history.by]]
        except (KeyError, TypeError):
            return None

    def predict_proba_one(self, x: dict[Any, Any], **params: Any) -> dict[Any, float]:
        if params or (stream := self._stream(x)) is None:
            return super().predict_proba_one(x, **params)
        return self._model.predict_proba_one({"context": stream.past})

    def predict_one(self, x: dict[Any, Any], **params: Any) -> Any:
        if params or (stream := self._stream(x)) is None:
            return super().predict_one(x, **params)
        return self._model.predict_one({"context": stream.past})

    def learn_one(self, x: dict[Any, Any], y: Any = None, **params: Any) -> None:
        history = self._history
        if params or (stream := self._stream(x)) is None or not history._is_placed_well:
            return super().learn_one(x, y, **params)
        try:
            self._model.learn_one({"context": stream.past}, y)
        finally:  # as in river's, the history moves whatever the model makes of the label
            history._move(stream.key, y)


def _reads_only_context(step: Any) -> bool:
    """A subclass of the user's own may read more, or expect a tuple."""
    return (
        isinstance(step, Model) and not step.use and type(step).__module__.startswith("streamctx.")
    )


def with_context(
    pairs: Iterable[tuple[dict[Any, Any], Symbol]],
    depth: int | None = None,
    by: Any = None,
    max_size: float = 256,
) -> Iterator[tuple[dict[Any, Any], Symbol]]:
    """river's `(x, y)` pairs with `History`'s context stamped on, to be learned in any order.

    >>> [x["context"] for x, y in with_context([({}, "a"), ({}, "b"), ({}, "c")], depth=2)]
    [(<START>,), (<START>, 'a'), ('a', 'b')]
    """
    history = History(depth, by, max_size)

    def stamp(x: dict[Any, Any], y: Symbol) -> tuple[dict[Any, Any], Symbol]:
        stamped = history.transform_one(x)
        history._move(history._key(x), y)
        return stamped, y

    return (stamp(x, y) for x, y in pairs)
