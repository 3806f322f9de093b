"""Keys to slots: the rows that their streams have in some table."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.coded import Coded
from streamctx.index import Index
from streamctx.kernels import memo
from streamctx.kernels.factorize import distinct
from streamctx.symbols import Symbol, checked_key, plain_sizes

_NO_CODE = -(2**63)
_MANY = 32  # keys; fewer are quicker one by one


class _Memo:
    """A cache of the slots of some kind of codes. An entry holds while its slot names its code."""

    def __init__(self, kind: object) -> None:
        self.kind = kind
        self.codes = np.full(1, _NO_CODE)  # by slot
        self._slots = np.zeros(0, np.int32)

    def reserve(self, n_places: int) -> None:
        if n_places > len(self._slots):
            self._slots = np.zeros(1 << (n_places - 1).bit_length(), np.int32)
            slots = np.flatnonzero(self.codes != _NO_CODE).astype(np.int32)
            memo.note(self._slots, self.codes, self.codes[slots], slots)

    def recall(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their slots, and the indices at which those are wrong."""
        slots = np.empty(len(codes), np.int32)
        unknown = np.empty(len(codes), np.int64)
        return slots, unknown[: memo.recall(self._slots, self.codes, codes, slots, unknown)]

    def note(self, codes: np.ndarray, slots: np.ndarray, n_slots: int) -> None:
        if len(self.codes) < n_slots:
            n_more = n_slots + n_slots // 8 - len(self.codes)
            self.codes = np.append(self.codes, np.full(n_more, _NO_CODE))
        memo.note(self._slots, self.codes, codes, slots)


class Slots:
    """A freed slot is used again. Which slot a key has depends on how input was cut up."""

    def __init__(self, first: int) -> None:
        """`first` is the lowest slot, and is not 0."""
        self.slots = Index()
        self._first = first
        self._keys: list[Symbol] = []  # by slot, from the first on
        self._free: list[int] = []
        self._memo: _Memo | None = None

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
            self._add_slots(1 + min(len(self._keys) // 8, _MANY))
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
            return self._recall(keys, keys.codes, keys.pool.token, len(keys.pool.values))
        if isinstance(keys, np.ndarray) and keys.dtype.kind in "iu" and length >= _MANY:
            codes = keys.astype(np.int64)
            if codes.min() > _NO_CODE:
                return self._recall(keys, codes, keys.dtype.kind, 0)
        return sequences.translate(keys, self.slots.first, self.slot, self._slots_of_plain)

    def _slots_of_plain(self, keys: list[Any]) -> np.ndarray | None:
        """`slot` for many keys, of which some may be equal; or None, unless all are plain."""
        if (sizes := plain_sizes(keys)) is None:
            return None
        if len(once := list(dict.fromkeys(keys))) == len(keys):
            return self._slots_of(keys, sizes)
        self._slots_of_plain(once)
        return _numbers(map(self.slots.quickest().get, keys), keys)

    def _slots_of(self, keys: list[Symbol], sizes: Any) -> np.ndarray:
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

    def _recall(self, keys: Any, codes: np.ndarray, kind: object, n_dense: int) -> np.ndarray:
        """For keys that have numbers. Python sees one about once in the life of its stream."""
        if self._memo is None or self._memo.kind != kind:
            self._memo = _Memo(kind)
        self._memo.reserve(max(n_dense, len(self._keys) + len(codes)))
        slots, unknown = self._memo.recall(codes)
        if len(unknown):
            firsts, picks = distinct(codes.take(unknown))
            firsts = unknown.take(firsts)
            values = keys[firsts].tolist()
            is_pooled = isinstance(keys, Coded)
            sizes = keys.pool.n_bytes.take(codes.take(firsts)) if is_pooled else plain_sizes(values)
            found = self._slots_of(values, sizes)
            self._memo.note(codes.take(firsts), found, self._first + len(self._keys))
            slots[unknown] = found.take(picks)
        return slots

    def free(self, slot: int) -> None:
        """Forget its key, if it has one."""
        if self._memo and slot < len(self._memo.codes):
            self._memo.codes[slot] = _NO_CODE
        if self.slots.get(key := self.key(slot)) == slot:
            self.slots.discard(key)
            self._keys[slot - self._first] = None
            self._free.append(slot)

    def free_all(self, slots: np.ndarray) -> None:
        """`free` for each. In passes of their own, the keys' cache misses overlap."""
        if len(slots) >= _MANY:
            slots = slots.take(distinct(slots.astype(np.int64))[0])
        index, held, first = self.slots.quickest(), self._keys, self._first
        listed = slots.tolist()
        if len(slots) < _MANY or list(map(index.get, self.keys(slots))) != listed:
            for slot in listed:
                self.free(slot)
            return
        if self._memo:
            self._memo.codes[slots[slots < len(self._memo.codes)]] = _NO_CODE
        for slot in listed:
            del index[held[slot - first]]
            held[slot - first] = None
        self._free += listed


def _numbers(items: Iterable[Any], like: Sized) -> np.ndarray:
    return np.fromiter(items, np.int32, len(like))
