"""Symbols to codes and back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.index import Index
from streamctx.kernels.codes import GAP, START_CODE, UNKNOWN
from streamctx.symbols import START, Symbol, checked_symbol


class Vocabulary:
    """`symbols` is indexed by code, and has None where a code is free."""

    def __init__(self, is_open: bool) -> None:
        self.is_open = is_open
        self.codes = Index()
        self.symbols: list[Symbol] = []

    def frozen(self) -> Vocabulary:
        """These symbols, whatever is learned later."""
        return self

    def code(self, symbol: Symbol, grow: bool = False) -> int:
        """For a symbol that has none, UNKNOWN; or with `grow`, the next code."""
        if (code := self.codes.get(symbol)) is not None:
            return code
        symbol, size = checked_symbol(symbol, None if self.is_open else self.codes)
        if symbol is None:
            return GAP
        return self._add(symbol, size) if grow else UNKNOWN

    def _add(self, symbol: Symbol, size: int) -> int:
        raise NotImplementedError

    def encode(self, chunk: sequences.Chunk, grow: bool = False) -> np.ndarray:
        return sequences.translate(chunk, self.codes.first, lambda symbol: self.code(symbol, grow))

    def encode_all(self, symbols: Any) -> Iterator[np.ndarray]:
        """A whole sequence, a chunk at a time."""
        items = sequences.sliceable(symbols, "symbols")
        for chunk, _ in sequences.paired_chunks(items, None, 1 << 16):
            try:
                yield self.encode(chunk)
            except sequences.BadItem as bad:
                raise bad.error from None

    def encode_context(self, items: tuple[Symbol, ...], grow: bool = False) -> list[int]:
        """Unlike other sequences, a context may hold START."""
        try:
            return list(map(self.codes.first.__getitem__, items))
        except (KeyError, TypeError):
            return [START_CODE if item is START else self.code(item, grow) for item in items]

    def decode(self, codes: list[int]) -> list[Symbol]:
        return list(map(self.symbols.__getitem__, codes))
