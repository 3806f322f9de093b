"""Put SPARE after a context that was passed in, with as little work as can be.

river asks, learns and asks again, each time after the context that SPARE was left at. With several
streams, it comes back to one that SPARE was at earlier.
"""

from __future__ import annotations

from typing import Any

from streamctx import sequences
from streamctx.kernels import calls, step
from streamctx.kernels.codes import State
from streamctx.symbols import START, Context, Symbol

MOST_PARKED = 32  # codes of a ring. `History` charges each stream for as many.
_LEFT = -1  # no clock's reading
_NOT_PARKED = None, 0, None, None


class Past(list[Symbol]):
    """A stream's symbols, which are only ever added to. So its length says what it holds."""

    __slots__ = ("parked",)

    def __init__(self, symbols: Any) -> None:
        super().__init__(symbols)
        # A model's era, a length, the symbol that it learned as the last, and where SPARE then was
        self.parked: tuple[object, int, Symbol, Any] = _NOT_PARKED


class Spare:
    def __init__(self, store: State, codes: dict[Symbol, int]) -> None:
        self._store = store
        self._address: int = store.address
        self._memory: int = store.memory
        self._codes = codes
        self._era = object()  # within one, no node or code is taken away
        self._clock = _LEFT  # while the store's reads this, SPARE stands after
        self._items: Any = None  # this tuple or `Past`,
        self._stop = 0  # up to here,
        self._learned: Symbol = None  # whose last is this symbol, if that was learned here
        self._is_lent = False  # the `Past` came bare, and so serves no other model

    def vacate(self) -> None:
        """SPARE is about to be put to another use."""
        self._clock = _LEFT

    def expire(self) -> None:
        """Nodes or codes may be about to go, so no place that has been kept can be trusted."""
        self._clock = _LEFT
        self._era = object()

    def stand(self, context: Any) -> Any:
        """None once it is done. If a symbol is new or bad, the context is handed back instead."""
        kind = type(context)
        if kind is Context:
            items, stop = context.source
        else:
            items = context if kind is Past else sequences.tail(context, self._memory)
            stop = len(items)
        kept_at = self._clock
        is_sound = kept_at == self._store.clock
        is_there = is_sound and items is self._items and stop == self._stop
        if is_there and (self._learned is None or self._learned == items[stop - 1]):
            return None
        self._clock = _LEFT
        if is_sound and self._is_lent and self._learned is not None:
            self._park()
        era, parked_stop, learned, words = items.parked if kind is Past else _NOT_PARKED
        if era is self._era and parked_stop == stop and learned == items[-1]:
            clock = calls.unpark.call(self._address, words)
        else:
            entry = step.set_context.address
            try:
                clock = calls.stand_after.call(
                    self._address, entry, kept_at, items, stop, self._codes, START
                )
            except (KeyError, TypeError):
                return items[max(stop - self._memory, 0) : stop]
        self._items = items
        self._stop = stop
        self._learned = None
        self._is_lent = kind is Past and self._memory <= MOST_PARKED
        self._clock = clock
        return None

    def _park(self) -> None:
        era, _, _, words = self._items.parked
        if era is not self._era:
            words = bytearray(4 * (calls.RECORD_WORDS + MOST_PARKED))
        calls.park.call(self._address, words)
        self._items.parked = self._era, self._stop, self._learned, words

    def move_on(self, symbol: Symbol) -> None:
        """After `stand`, it has learned a symbol, which made the clock tick once."""
        self._stop += 1
        self._learned = symbol
        self._clock += 1
