"""Keys to slots: the rows that their streams have in some table."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.coded import Coded
from streamctx.index import Index
from streamctx.kernels.factorize import distinct
from streamctx.symbols import Symbol, checked_key, plain_sizes

_NO_CODE = -1
_MANY = 32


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

    def _slots_of_plain(self, keys: list[Any]) -> np.ndarray | None:
        """`slot` for many keys, of which some may be equal; or None, unless all are plain."""
        if (sizes := plain_sizes(keys)) is None:
            return None
        if len(once := list(dict.fromkeys(keys))) == len(keys):
            return self._slots_of(keys, sizes)
        self._slots_of_plain(once)
        return _numbers(map(self.slots.quickest().get, keys), keys)

    def _slots_of(self, keys: list[Symbol], sizes: np.ndarray) -> np.ndarray:
        """`slot` for many checked keys. Each is offered a slot, and takes it if it has none."""
        n_keys = len(keys)
        if n_keys > len(self._free):
            self._add_slots(n_keys - len(self._free))
        offers = self._free[-n_keys:][::-1]
        del self._free[-n_keys:]
        offered = _numbers(offers, keys)
        self._charge(offered, sizes)
        held, first = self._keys, self._first
        for key, slot in zip(keys, offers):
            held[slot - first] = key
        index = self.slots.quickest(n_keys)
        slots = _numbers(map(index.setdefault, keys, offers), keys)
        for slot in offered[offered != slots].tolist():
            held[slot - first] = None
            self._free.append(slot)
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
            codes = keys.codes.take(unknown)
            once = codes.take(distinct(codes)[0])
            values = keys.pool.values.take(once).tolist()
            found = self._by_code[once] = self._slots_of(values, keys.pool.n_bytes.take(once))
            self._cover_slots()
            self._codes[found] = once
            slots[unknown] = self._by_code.take(codes)
        return slots

    def _cover_slots(self) -> None:
        if len(self._codes) < (n_slots := self._first + len(self._keys)):
            self._codes = np.append(self._codes, np.full(n_slots, _NO_CODE, np.int32))

    def free(self, slot: int) -> None:
        """Forget its key, if it has one."""
        if slot < len(self._codes):
            self._codes[slot] = _NO_CODE
        if self.slots.get(key := self.key(slot)) == slot:
            self.slots.discard(key)
            self._keys[slot - self._first] = None
            self._free.append(slot)

    def free_all(self, slots: np.ndarray) -> None:
        """`free` for each. In passes of their own, the keys' cache misses overlap."""
        if len(slots) < _MANY:
            for slot in slots.tolist():
                self.free(slot)
            return
        slots = slots.take(distinct(slots.astype(np.int64))[0])
        self._codes[slots[slots < len(self._codes)]] = _NO_CODE
        index, held, first = self.slots.quickest(), self._keys, self._first
        slots = slots[slots == np.array(list(map(index.get, self.keys(slots))))]
        for place in (slots - first).tolist():
            del index[held[place]]
            held[place] = None
        self._free += slots.tolist()


def _numbers(items: Iterable[Any], like: Sized) -> np.ndarray:
    return np.fromiter(items, np.int32, len(like))
