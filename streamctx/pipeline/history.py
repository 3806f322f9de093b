"""Each stream's recent symbols, kept outside the model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Self

from river import base

from streamctx import settings
from streamctx.models.wrappers import refuse_resampling
from streamctx.pipeline.keys import KeyTable
from streamctx.snapshot import Snapshotted, require
from streamctx.symbols import END, START, Symbol, checked, is_gap


class History(Snapshotted, base.Transformer):
    """Adds `x["context"]`, the latest labels of the sample's stream, oldest first.

    It goes in front of river's ensembles and samplers. They repeat or skip samples, so a model
    inside one cannot keep a history of its own.

    Parameters
    ----------
    depth
        How many labels to keep.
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

    def __init__(self, depth: int = 32, by: Any = None, max_size: float = 256) -> None:
        self.depth: int = settings.whole("depth", depth, 1)
        self.by: Any = by if by is None else checked(by, "field name")[0]
        self.max_size: float = settings.number("max_size", max_size, 0.01)
        self._pasts: KeyTable = KeyTable(self.max_size)
        self._vetted: bool = False

    @property
    def _supervised(self) -> bool:
        return True  # so a pipeline passes on the label, and only after `transform_one`

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        entry = self._pasts.entries.get(self._key(x))
        return {**x, "context": (START,) if entry is None else entry.value}

    def learn_one(self, x: dict[Any, Any], y: Symbol) -> None:
        if not self._vetted:
            refuse_resampling()
            self._vetted = True
        self._move(self._key(x), y)

    def close(self, key: Symbol = None) -> None:
        """Forget a stream."""
        self._pasts.pop(key)

    def _key(self, x: dict[Any, Any]) -> Symbol:
        key = None if self.by is None else settings.field(x, self.by, "by")
        return key if key is None or type(key) in (str, int) else checked(key, "key")[0]

    def _move(self, key: Symbol, symbol: Symbol) -> None:
        if symbol is START:
            raise ValueError("START is not a label to learn: streams begin there.")
        if symbol is END:
            self.close(key)
            return
        if is_gap(symbol):
            entry = self._pasts.use(key, (START,))
            change, entry.value = -_size(entry.value), ()
        else:
            symbol, size = checked(symbol)
            entry, change = self._pasts.use(key, (START,)), 8 + size
            past = entry.value
            if len(past) == self.depth:
                change, past = change - _size(past[:1]), past[1:]
            entry.value = (*past, symbol)
        self._pasts.charge(entry, change)
        if self._pasts.excess > 0:
            list(self._pasts.evict())

    def _state(self) -> dict[str, Any]:
        return {"settings": self._get_params(), "pasts": self._pasts.state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(**state["settings"])
        for key, past in state["pasts"]:
            require(type(past) is tuple and len(past) <= self.depth, "a context is malformed")
            self._pasts.charge(self._pasts.use(key, past), _size(past))
        return self


def _size(symbols: tuple[Symbol, ...]) -> int:
    return sum([8 + checked(symbol)[1] for symbol in symbols if symbol is not START])


def with_context(
    pairs: Iterable[tuple[dict[Any, Any], Symbol]],
    depth: int = 32,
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
