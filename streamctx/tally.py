"""Running totals of a pass over files, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash

from streamctx.coded import Sieve
from streamctx.events import Batch
from streamctx.symbols import END, Symbol

EXACT_KEYS = 200_000


def stable_hash(key: Symbol) -> int:
    """The same on every machine and in every run, and the same for keys that a dict equates."""
    text = key if isinstance(key, str) else repr(_canonical(key))
    return xxhash.xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def _canonical(key: Symbol) -> Symbol:
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(_canonical, key))
    is_whole = isinstance(key, int) or (isinstance(key, float) and key.is_integer())
    return hex(int(key)) if is_whole else key


def _brief(key: Symbol) -> Symbol:
    """What stands for a key in a count, so that long ones take no more room."""
    is_long = type(key) is tuple or (type(key) is str and len(key) > 64)
    return stable_hash(key) if is_long else key


class Tally:
    """Symbols, gaps, bits and streams. Past EXACT_KEYS, keys are counted from a sample."""

    def __init__(self) -> None:
        self.n = self.gaps = 0
        self.bits = 0.0
        self._counted = 0
        self._after_end = False
        self._keys: set[Symbol] = set()  # those whose hash is a multiple of the stride
        self._stride = 1
        self._sieve = Sieve()

    @property
    def mean_bits(self) -> float:
        return self.bits / self.n if self.n else math.nan

    @property
    def streams(self) -> int:
        return self._counted + len(self._keys) * self._stride

    def add(self, surprises: Any) -> None:
        gaps = int(np.isnan(surprises).sum())
        self.n += len(surprises) - gaps
        self.gaps += gaps
        self.bits += float(np.nansum(surprises) if gaps else surprises.sum())

    def absorb(self, other: Tally) -> None:
        """Add the totals of other symbols and other streams."""
        self.n, self.gaps, self.bits = (
            self.n + other.n,
            self.gaps + other.gaps,
            self.bits + other.bits,
        )
        self._counted += other.streams

    def counting_streams(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self._count_streams(batch)
            yield batch

    def _count_streams(self, batch: Batch) -> None:
        if batch.keys is not None:
            keys = map(_brief, set(self._sieve(batch.keys)))
            self._keys.update(keys if self._stride == 1 else self._sampled(keys))
            while len(self._keys) > EXACT_KEYS:
                self._stride *= 2
                self._keys = self._sampled(self._keys)
            return
        self._counted += batch.opens is not None or self._after_end
        self._after_end = batch.symbols[-1] is END
        if self._after_end:
            self._counted += batch.symbols.count(END) - 1

    def _sampled(self, keys: Iterable[Symbol]) -> set[Symbol]:
        return {key for key in set(keys) if not stable_hash(key) % self._stride}
