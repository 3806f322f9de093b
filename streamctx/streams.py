"""Keys to slots in the table of streams."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.interrupts import uninterrupted
from streamctx.kernels.layout import FIRST_SLOT, FRESH, START_CODE, STREAM, State
from streamctx.snapshot import require
from streamctx.symbols import Symbol, checked

OVERHEAD = 288  # bytes for a key's places in the dict, the list and the column, as they grow


class Streams:
    """A key gets a slot ahead of the kernel that opens it; `settle` frees slots left closed.

    Which slot a key has depends on how input was cut up, so nothing else may depend on it.
    """

    def __init__(self, store: State) -> None:
        self._store = store
        self.slots: dict[Symbol, int] = {}
        self._keys: list[Symbol] = []
        self._free: list[int] = []
        self.refill([], np.zeros(0, STREAM), np.zeros((0, store.memory), np.int32))

    def refill(self, keys: list[Symbol], records: np.ndarray, rings: np.ndarray) -> None:
        """Hold these streams alone."""
        store, length = self._store, FIRST_SLOT + len(keys)
        store.allot("streams", length + 1)
        store.allot("rings", (length + 1) * store.memory)
        store.streams[FIRST_SLOT:length], self._rings()[FIRST_SLOT:length] = records, rings
        reach = min(store.max_depth, 1)
        store.streams[FRESH] = (1, store.start, reach, reach, 1, 1 % store.memory, 0)
        self._rings()[FRESH, 0] = START_CODE
        store.stream_bytes = int(records["size"].sum())
        self._keys[:] = [None] * FIRST_SLOT + keys
        self._free.clear()
        self.slots.clear()
        self.slots.update(zip(keys, range(FIRST_SLOT, length)))
        self._sizes, self._used = store.streams["size"], store.streams["used"]

    def _rings(self) -> np.ndarray:
        store = self._store
        return store.rings[: len(store.streams) * store.memory].reshape(-1, store.memory)

    def _checked(self, key: Symbol) -> tuple[Symbol, int]:
        key, size = (None, 0) if key is None else checked(key, "key")
        return key, size + OVERHEAD + 4 * self._store.memory

    def find(self, key: Symbol) -> int:
        """The slot to read a key's context from: FRESH if its stream is not open."""
        try:
            slot = self.slots.get(key)
        except TypeError:
            slot = None
        if slot is not None and self._used.item(slot):
            return slot
        self._checked(key)
        return FRESH

    def slot(self, key: Symbol) -> int:
        """A key's own slot, which is new if it had none."""
        try:
            slot = self.slots.get(key)
        except TypeError:
            slot = None
        if slot is not None:
            return slot
        key, size = self._checked(key)
        if self._free:
            slot = self._free.pop()
            self._keys[slot] = key
        else:
            slot = len(self._keys)
            if slot >= len(self._sizes):
                self.reserve(slot + 1)
            self._keys.append(key)
        self._sizes[slot] = size
        self.slots[key] = slot
        return slot

    def reserve(self, n_slots: int) -> None:
        store = self._store
        if n_slots > len(store.streams):
            with uninterrupted():
                store.reserve("rings", 2 * n_slots * store.memory)
                records = np.zeros(2 * n_slots, STREAM)
                records[: len(store.streams)] = store.streams
                store.put("streams", records)
                self._sizes, self._used = records["size"], records["used"]

    def encode(self, keys: sequences.Chunk | None, length: int) -> np.ndarray:
        if keys is None:
            return np.full(length, self.slot(None), np.int32)
        return sequences.translate(keys, self.slots, self.slot)

    def settle(self, slot: int) -> None:
        if slot >= FIRST_SLOT and not self._used[slot] and self.slots.get(self._keys[slot]) == slot:
            del self.slots[self._keys[slot]]
            self._keys[slot] = None
            self._free.append(slot)

    def settle_all(self, slots: np.ndarray) -> None:
        for slot in set(slots[self._used[slots] == 0].tolist()):
            self.settle(slot)

    def close(self, key: Symbol) -> None:
        if (slot := self.find(key)) != FRESH:
            self._used[slot] = 0
            self._store.stream_bytes -= int(self._sizes[slot])
            self.settle(slot)

    def open_slots(self) -> np.ndarray:
        """Longest idle first."""
        used = self._used[FIRST_SLOT : len(self._keys)]
        slots = np.flatnonzero(used)
        return slots[np.argsort(used[slots], kind="stable")] + FIRST_SLOT

    def keys(self, slots: np.ndarray) -> list[Symbol]:
        return [self._keys[slot] for slot in slots.tolist()]

    def export(self, slots: np.ndarray) -> tuple[list[Symbol], np.ndarray, np.ndarray]:
        """The arguments of `refill`."""
        return self.keys(slots), self._store.streams[slots], self._rings()[slots]

    def past(self, slot: int) -> list[int]:
        """The codes in a stream's ring, oldest first."""
        stream, ring = self._store.streams[slot], self._rings()[slot].tolist()
        head = int(stream["head"])
        return (ring[head:] + ring[:head])[len(ring) - int(stream["held"]) :]

    def state(self) -> dict[str, Any]:
        keys, records, rings = self.export(self.open_slots())
        rings[self._stale(records)] = 0
        return {"keys": keys, "records": records.view(np.uint8), "rings": rings}

    def _stale(self, records: np.ndarray) -> np.ndarray:
        """The places in each ring that hold nothing of the stream's own."""
        memory = self._store.memory
        ages = (records["head"][:, None] - np.arange(1, memory + 1, dtype=np.int32)) % memory
        return ages >= records["held"][:, None]

    def restore(self, state: dict[str, Any]) -> None:
        store = self._store
        keys, records, rings = list(state["keys"]), state["records"].view(STREAM), state["rings"]
        require(rings.shape == (len(keys), store.memory), "its streams differ in number")
        require(records.shape == (len(keys),) and rings.dtype == np.int32, "a stream is malformed")
        for name, least, most in [
            ("used", 1, store.clock),
            ("node", 0, store.n_nodes - 1),
            ("head", 0, store.memory - 1),
            ("held", 0, store.memory),
            ("reach", 0, np.minimum(records["held"], store.max_depth)),
            ("length", 0, records["reach"]),
        ]:
            require(
                np.all((least <= records[name]) & (records[name] <= most)), "a stream is astray"
            )
        codes = rings[~self._stale(records)]
        require(
            np.all((codes >= START_CODE) & (codes < store.n_codes)), "a stream's past is unknown"
        )
        records["size"] = [self._checked(key)[1] for key in keys]
        self.refill(keys, records, rings)
        require(len(self.slots) == len(keys), "a key is listed twice")
