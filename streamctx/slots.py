"""Keys to slots: the rows that their streams have in some table."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.coded import Coded
from streamctx.index import Index
from streamctx.symbols import Symbol, checked_key, plain_sizes

_NO_CODE = -1


class Slots:
    """A freed slot is used again. Which slot a key has depends on how input was cut up."""

    def __init__(self, first: int) -> None:
        """`first` is the lowest slot, and is not 0."""
        self.slots = Index()
        self._first = first
        self._keys: list[Symbol] = []  # by slot, from the first on
        self._free: list[int] = []
        # For the pool of the latest coded keys. A slot and a code hold while each names the other.
        self._token: object = None
        self._by_code = np.zeros(0, np.int32)
        self._codes = np.zeros(0, np.int32)  # by slot

    def _reserve(self, n_slots: int) -> None:
        """Make the table at least so long."""
        raise NotImplementedError

    def _charge(self, slots: Any, key_sizes: Any) -> None:
        """One slot, or an array of them, is going to a key of so many bytes."""
        raise NotImplementedError

    def key(self, slot: int) -> Symbol:
        return self._keys[slot - self._first]

    def keys(self, slots: np.ndarray) -> list[Symbol]:
        return list(map(self._keys.__getitem__, (slots - self._first).tolist()))

    def slot(self, key: Symbol) -> int:
        """A key's own slot, which is new if it had none."""
        if (slot := self.slots.get(key)) is not None:
            return slot
        key, size = checked_key(key)
        if not self._free:
            self._add_slots(1)
        slot = self._free.pop()
        self._keys[slot - self._first] = key
        self._charge(slot, size)
        self.slots.add(key, slot)
        return slot

    def _add_slots(self, n_more: int) -> None:
        start = self._first + len(self._keys)
        self._reserve(start + n_more)
        self._keys += [None] * n_more
        self._free += range(start + n_more - 1, start - 1, -1)

    def encode(self, keys: sequences.Chunk | None, length: int) -> np.ndarray:
        """Each key's own slot. Without `keys`, all are the default stream's."""
        if keys is None:
            return np.full(length, self.slot(None), np.int32)
        if isinstance(keys, Coded):
            return self._recall(keys)
        return sequences.translate(keys, self.slots.first, self.slot, self._slots_of_plain)

    def _slots_of_plain(self, keys: list[Any]) -> Any:
        """`slot` for many keys that `slots.first` lacks; or None, unless they are all plain."""
        if (sizes := plain_sizes(keys)) is None:
            return None
        new = self.slots.lacking(keys)
        if len(new) == len(keys):
            return self._admit(keys, sizes)
        if new:
            self._admit(new, plain_sizes(new))
        return list(map(self.slots.quickest().get, keys))

    def _admit(self, keys: list[Symbol], sizes: Any) -> np.ndarray:
        if len(keys) > len(self._free):
            self._add_slots(len(keys) - len(self._free))
        taken = self._free[-len(keys) :][::-1]
        del self._free[-len(keys) :]
        slots = np.fromiter(taken, np.int32, len(taken))
        self._charge(slots, sizes)
        index, held, first = self.slots.quickest(len(keys)), self._keys, self._first
        for key, slot in zip(keys, taken):
            held[slot - first] = key
            index[key] = slot
        return slots

    def _recall(self, keys: Coded) -> np.ndarray:
        """Python looks a code up only once in the life of its stream."""
        if keys.pool.token is not self._token:
            self._codes = np.zeros(0, np.int32)
            self._by_code = np.zeros(len(keys.pool.values), np.int32)
            self._token = keys.pool.token
        self._cover_slots()
        slots = self._by_code.take(keys.codes)
        unknown = (self._codes.take(slots) != keys.codes).nonzero()[0]
        if len(unknown):
            some = keys[unknown]
            found = sequences.translate(some, self.slots.first, self.slot, self._slots_of_plain)
            self._cover_slots()
            slots[unknown] = self._by_code[some.codes] = found
            self._codes[found] = some.codes
        return slots

    def _cover_slots(self) -> None:
        if len(self._codes) < (n_slots := self._first + len(self._keys)):
            self._codes = np.append(self._codes, np.full(n_slots, _NO_CODE, np.int32))

    def free(self, slots: list[int]) -> None:
        """Forget their keys. A slot that is free already, or is listed twice, does no harm."""
        if self._token is not None:
            self._cover_slots()
            self._codes[slots] = _NO_CODE
        index, held, first = self.slots.quickest(), self._keys, self._first
        for slot in slots:
            key = held[slot - first]
            if index.get(key) == slot:
                del index[key]
                held[slot - first] = None
                self._free.append(slot)
