"""A model's symbols: which it holds, which are known, and which codes are free."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.interrupts import uninterrupted
from streamctx.kernels.codes import END_CODE, FIRST_CODE, GAP, START_CODE, State
from streamctx.kernels.trie import arrays, sweeping
from streamctx.snapshot import columns, require
from streamctx.symbols import END, START, Symbol, checked
from streamctx.vocabulary import Vocabulary

BYTES_LISTED = 1024  # of the cap for each listed symbol, whose counts must always fit
OVERHEAD = 224  # bytes for a symbol's places in the dict, the lists and the columns
FEWEST_RESERVED = 32  # codes, once one has arrived: growing costs more than learning 100 symbols

_SAVED = {"retired": "i8", "stamp": "i4", "waiting": "i4", "known": "i1", "condemned": "i1"}


def listed(alphabet: Any, max_size: float) -> str | tuple[Symbol, ...]:
    """The `alphabet=` argument in a form that a snapshot gives back."""
    if isinstance(alphabet, set | frozenset):
        alphabet = sorted(alphabet, key=repr)  # a set's order changes from run to run
    most = int(max_size * 2**20) // BYTES_LISTED
    chunks = sequences.paired_chunks(sequences.sliceable(alphabet, "alphabet"), None, most + 1)
    items = next(chunks, ((), None))[0]
    if not 0 < len(items) <= most:
        raise ValueError(
            f"alphabet must list at least 1 symbol, and with max_size={max_size} at most {most:,}."
        )
    symbols = tuple(checked(symbol)[0] for symbol in sequences.as_list(items))
    if any(symbol is START for symbol in symbols):
        raise ValueError("alphabet cannot list START, which never arrives as a symbol.")
    return alphabet if type(alphabet) is str else symbols


class Alphabet(Vocabulary):
    """Codes are offered in order of arrival, ahead of the step that admits them.

    `settle` takes back those that were not admitted, so how input is cut up changes nothing.
    """

    def __init__(
        self, store: State, closed: Iterable[Symbol] | None, by_code: tuple[str, ...]
    ) -> None:
        """`by_code` names the rule's own columns that have an item for each code."""
        super().__init__(closed is None)
        self._store = store
        self._columns = (*by_code, "chances")
        self._overhead = OVERHEAD + sum(store.columns[name].itemsize for name in by_code)
        self._sizes: Any = None  # a view of that field
        self._free: list[int] = []  # retired codes, in the order in which they are given out
        self._n_reused = 0  # of those, for good
        self._offered: list[int] = []
        self.on_offer: Callable[[int, Symbol], None] | None = None
        self._known: list[Symbol] = []
        store.is_open = closed is None
        self.codes.add(None, GAP)
        self.symbols += None, START, END
        has_end = closed is not None and any(symbol is END for symbol in closed)
        if closed is None or has_end:
            self.codes.add(END, END_CODE)
        self._hold([symbol for symbol in dict.fromkeys(closed or ()) if symbol is not END])
        store.symbols["held"][START_CODE:FIRST_CODE] = 1
        if closed is not None:
            self.make_known(np.arange(FIRST_CODE - has_end, store.n_codes))

    def _hold(self, symbols: list[Symbol]) -> None:
        """Give the first codes to these symbols. None leaves one free."""
        store = self._store
        store.n_codes = FIRST_CODE + len(symbols)
        self._reserve(store.n_codes)
        self.symbols += symbols
        for code, symbol in enumerate(symbols, FIRST_CODE):
            if symbol is not None:
                size = checked(symbol)[1]
                require(
                    symbol not in self.codes and symbol is not START, "a symbol is listed twice"
                )
                self.codes.add(symbol, code)
                self._sizes[code] = size + self._overhead
        store.symbols["held"][np.flatnonzero(self._sizes)] = 1
        store.symbol_bytes = int(self._sizes.sum())

    def _reserve(self, n_codes: int) -> None:
        store = self._store
        with uninterrupted():
            self._sizes = None  # or its memory could not be moved
            try:
                arrays.reserve_codes(store, n_codes)
                for name in self._columns:
                    store.reserve(name, len(store.symbols))
            finally:
                lengths = (len(getattr(store, name)) for name in self._columns)
                self._sizes = store.symbols["size"][: min(arrays.room_for_codes(store), *lengths)]

    def frozen(self) -> Vocabulary:
        copy = Vocabulary(self.is_open)
        copy.codes = self.codes.copy()
        copy.symbols = self.symbols.copy()
        return copy

    # Arriving

    def _add(self, symbol: Symbol, size: int) -> int:
        place = self._n_reused + len(self._offered)
        code = self._free[place] if place < len(self._free) else len(self.symbols)
        if code >= len(self._sizes):
            self._reserve(max(code + 1, FEWEST_RESERVED))
        if self.on_offer:
            self.on_offer(code, symbol)
        self._offered.append(code)
        self._sizes[code] = size + self._overhead
        self.symbols[code : code + 1] = (symbol,)
        self.codes.add(symbol, code)
        return code

    def settle(self) -> None:
        """Offers are admitted in order, so those that were not are the last."""
        if not (offered := self._offered):
            return
        held = self._store.symbols["held"]
        while offered and not held.item(offered[-1]):
            if offered[-1] < len(self.symbols) and self.symbols[offered[-1]] is not None:
                self.codes.discard(self.symbols[offered[-1]])
                self.symbols[offered[-1]] = None
            offered.pop()
        del self.symbols[self._store.n_codes :]
        if self._free:
            with uninterrupted():
                self._count_reused()
        offered.clear()

    def _count_reused(self) -> None:
        for code in self._offered:
            if self._n_reused < len(self._free) and self._free[self._n_reused] == code:
                self._n_reused += 1
        self._offered.clear()
        if 2 * self._n_reused > len(self._free):
            del self._free[: self._n_reused]
            self._n_reused = 0

    def adopt(self, symbols: list[Symbol]) -> np.ndarray:
        """Hold these symbols, which are another model's, and return their codes."""
        store = self._store
        codes = np.maximum(self.encode(symbols, grow=True), 0)
        store.symbols["held"][self._offered] = 1
        store.symbol_bytes += int(self._sizes[self._offered].sum())
        store.n_codes = len(self.symbols)
        self.settle()
        return codes

    def make_known(self, codes: np.ndarray) -> None:
        self._store.symbols["known"][codes] = 1
        self._store.n_known = np.count_nonzero(self._store.symbols["known"])

    # Leaving

    def retire(self, codes: np.ndarray) -> None:
        """Free the codes of symbols that only the root still has."""
        store = self._store
        sweeping.retire(store.address, codes)
        store.n_known -= int(store.symbols["known"][codes].sum())
        store.symbol_bytes -= int(self._sizes[codes].sum())
        store.symbols[codes] = 0
        store.symbols["retired"][codes] = store.clock
        for code in codes.tolist():
            self.codes.discard(self.symbols[code])
            self.symbols[code] = None
        self._free += codes.tolist()
        self._known = []

    # The known ones

    def known_codes(self) -> np.ndarray:
        return np.flatnonzero(self._store.symbols["known"][: self._store.n_codes])

    def known(self) -> list[Symbol]:
        """The symbols that have a probability, by code. Others have only been in a context."""
        if len(self._known) != (n_known := self._store.n_known):
            first = END_CODE if self._store.symbols["known"][END_CODE] else FIRST_CODE
            if first + n_known == self._store.n_codes:
                self._known = self.symbols[first : first + n_known]
            else:
                self._known = self.decode(self.known_codes().tolist())
        return self._known

    def is_known(self, symbol: Symbol) -> bool:
        code = self.codes.get(symbol)
        return code is not None and bool(self._store.symbols["known"][code])

    # Snapshots

    def state(self) -> dict[str, Any]:
        records = self._store.symbols[: self._store.n_codes]
        saved = {name: records[name] for name in _SAVED}
        saved["free"] = np.array(self._free[self._n_reused :], np.int32)
        symbols = self.symbols[FIRST_CODE : len(records)] if self.is_open else None
        return {"symbols": symbols, "columns": columns.pack(saved)}

    def restore(self, state: dict[str, Any]) -> None:
        store = self._store
        if self.is_open:
            self._hold(list(state["symbols"]))
        records = store.symbols[: store.n_codes]
        saved = columns.unpack(state["columns"], _SAVED | {"free": "i4"}, store.n_codes)
        for name in "retired", "stamp", "waiting":
            records[name] = saved[name]
        if self.is_open:
            is_held = records["held"] != 0
            records["condemned"][FIRST_CODE:] = ((saved["condemned"] != 0) & is_held)[FIRST_CODE:]
            self.make_known(END_CODE + np.flatnonzero(((saved["known"] != 0) & is_held)[END_CODE:]))
            free = np.flatnonzero(~is_held)[1:]
            require(np.array_equal(np.sort(saved["free"]), free), "its free codes are amiss")
            self._free = saved["free"].tolist()
