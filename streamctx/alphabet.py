"""Symbols to codes and back."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.interrupts import uninterrupted
from streamctx.kernels.layout import END_CODE, FIRST_CODE, GAP, START_CODE, SYMBOL, UNKNOWN, State
from streamctx.snapshot import require
from streamctx.symbols import END, START, Symbol, checked, is_gap

BYTES_LISTED = 1024  # of the cap for each listed symbol, whose counts must always fit
OVERHEAD = 224  # bytes for a symbol's places in the dict, the lists and the columns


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


class Vocabulary:
    """Symbols and their codes. `symbols` is indexed by code."""

    def __init__(self, is_open: bool) -> None:
        self.is_open = is_open
        self.codes: dict[Symbol, int] = {}
        self.symbols: list[Symbol] = []

    def frozen(self) -> Vocabulary:
        """These symbols, whatever is learned later."""
        return self

    def code(self, symbol: Symbol, grow: bool = False) -> int:
        """For a symbol that has none, UNKNOWN; or with `grow`, the next code."""
        try:
            code = self.codes.get(symbol)
        except TypeError:
            code = None
        if code is not None:
            return code
        if type(symbol) not in (str, int):
            if is_gap(symbol):
                return GAP
            if symbol is START:
                raise ValueError("START is not a symbol to learn or score: streams begin there.")
        symbol, size = checked(symbol)
        if not self.is_open:
            raise ValueError(
                f"{reprlib.repr(symbol)} is not in the alphabet. List it in alphabet=, or leave "
                "that out to accept any symbol."
            )
        return self._add(symbol, size) if grow else UNKNOWN

    def _add(self, symbol: Symbol, size: int) -> int:
        raise NotImplementedError

    def encode(self, chunk: sequences.Chunk, grow: bool = False) -> np.ndarray:
        return sequences.translate(chunk, self.codes, lambda symbol: self.code(symbol, grow))

    def encode_all(self, symbols: Any) -> Iterator[np.ndarray]:
        """A whole sequence, a chunk at a time."""
        for chunk, _ in sequences.paired_chunks(
            sequences.sliceable(symbols, "symbols"), None, 1 << 16
        ):
            try:
                yield self.encode(chunk)
            except sequences.BadItem as bad:
                raise bad.error from None

    def encode_context(self, items: tuple[Symbol, ...], grow: bool = False) -> list[int]:
        """Unlike other sequences, a context may hold START."""
        try:
            return list(map(self.codes.__getitem__, items))
        except (KeyError, TypeError):
            return [START_CODE if item is START else self.code(item, grow) for item in items]


class Alphabet(Vocabulary):
    """Codes are handed out in order of arrival, ahead of the kernel that admits them.

    `settle` takes back those that it did not admit, so how input is cut up changes nothing.
    """

    def __init__(self, store: State, closed: Iterable[Symbol] | None) -> None:
        super().__init__(closed is None)
        self._store = store
        store.is_open = closed is None
        self.refill([] if closed is None else [s for s in dict.fromkeys(closed) if s is not END])
        if closed is not None:
            has_end = any(symbol is END for symbol in closed)
            store.symbols["known"][FIRST_CODE - has_end : store.n_codes] = 1
            store.n_known = store.n_codes - FIRST_CODE + has_end
            if not has_end:
                del self.codes[END]

    def refill(self, symbols: list[Symbol], records: np.ndarray | None = None) -> None:
        """Hold these symbols alone. `records` has a row for each code."""
        store = self._store
        self.symbols[:] = [None, START, END, *symbols]
        self.codes.clear()
        self.codes.update(zip(self.symbols, range(len(self.symbols))))
        self.codes[None] = GAP
        del self.codes[START]
        if records is None:
            records = np.zeros(len(self.symbols), SYMBOL)
            records["size"][FIRST_CODE:] = [checked(symbol)[1] + OVERHEAD for symbol in symbols]
        store.put("symbols", records)
        store.allot("chances", len(records))
        store.n_codes, store.n_known = len(records), np.count_nonzero(records["known"])
        store.symbol_bytes = int(records["size"].sum())
        self._sizes = records["size"]
        self._known: list[Symbol] = []
        # The known symbols, and a dict of them: copying it is faster than building one.
        self.blank: tuple[list[Symbol], dict[Symbol, float]] = [], {}

    def frozen(self) -> Vocabulary:
        copy = Vocabulary(self.is_open)
        copy.codes, copy.symbols = self.codes.copy(), self.symbols.copy()
        return copy

    def _add(self, symbol: Symbol, size: int) -> int:
        store, code = self._store, len(self.symbols)
        if code >= len(self._sizes):
            with uninterrupted():
                store.reserve("symbols", code + 1)
                store.allot("chances", len(store.symbols))
                self._sizes = store.symbols["size"]
        self._sizes[code] = size + OVERHEAD
        self.symbols.append(symbol)
        self.codes[symbol] = code
        return code

    def settle(self) -> None:
        while len(self.symbols) > self._store.n_codes:
            self.codes.pop(self.symbols[-1], None)
            self.symbols.pop()

    def known_codes(self) -> np.ndarray:
        return np.flatnonzero(self._store.symbols["known"][: self._store.n_codes])

    def known(self) -> list[Symbol]:
        """The symbols that have a probability, by code. Others have only been in a context."""
        if len(self._known) != (n_known := self._store.n_known):
            first = END_CODE if self._store.symbols["known"][END_CODE] else FIRST_CODE
            if first + n_known == self._store.n_codes:
                self._known = self.symbols[first : first + n_known]
            else:
                self._known = [self.symbols[code] for code in self.known_codes().tolist()]
        return self._known

    def renew_blank(self) -> None:
        self.blank = self.known(), dict.fromkeys(self.known(), 0.0)

    def state(self) -> dict[str, Any]:
        store = self._store
        records = store.symbols[: store.n_codes]
        symbols = self.symbols[FIRST_CODE : store.n_codes] if store.is_open else None
        return {"symbols": symbols, "stamps": records["stamp"], "known": records["known"] != 0}

    def restore(self, state: dict[str, Any]) -> None:
        store = self._store
        if store.is_open:
            self.refill(list(state["symbols"]))
            require(len(self.codes) == store.n_codes - 1, "a symbol is listed twice")
            require(self.codes[END] == END_CODE, "END is out of place")
            store.symbols["known"][END_CODE:] = state["known"][END_CODE:] != 0
            store.n_known = np.count_nonzero(store.symbols["known"])
        store.symbols["stamp"] = state["stamps"]
