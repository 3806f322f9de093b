"""Keys to slots in the table of streams."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamctx.interrupts import uninterrupted
from streamctx.kernels import streams
from streamctx.kernels.codes import START_CODE, State
from streamctx.kernels.core import FIRST_SLOT, FRESH, LOST, STREAM
from streamctx.kernels.trie import rows
from streamctx.slots import Slots
from streamctx.snapshot import columns, require
from streamctx.symbols import Symbol, checked_key

OVERHEAD = 288  # bytes for a key's places in the dict, the list and the column, as they grow

_CODES_AT_A_TIME = 1 << 16  # so that saving borrows little memory
_SAVED = {"used": "i8"} | dict.fromkeys(["node", "length", "reach", "held", "is_live"], "i4")


class Table:
    """The columns that have a row for each slot."""

    def __init__(self, store: State) -> None:
        self.store = store
        # Each column's store, and its items for each slot
        self._columns = {"streams": (store, 1), "rings": (store, store.memory)}
        self.sizes: Any = None  # views of those fields
        self.used: Any = None
        self.resize(FIRST_SLOT + 2)

    def resize(self, n_slots: int) -> None:
        store = self.store
        with uninterrupted():
            self.sizes = self.used = None  # or their memory could not be moved
            try:
                for name, (owner, width) in reversed(self._columns.items()):
                    owner.resize(name, n_slots * width)
            finally:
                self.sizes = store.streams["size"]
                self.used = store.streams["used"]

    def attach(self, owner: State, name: str, width: int) -> None:
        """Keep a column of another store at so many items for each slot."""
        self._columns[name] = owner, width
        owner.resize(name, len(self.sizes) * width)

    def reserve(self, n_slots: int) -> None:
        if n_slots > len(self.sizes):
            self.resize(n_slots + min(n_slots, 1 << 16))

    def rings(self) -> np.ndarray:
        return self.store.rings.reshape(-1, self.store.memory)


class Keys(Slots):
    """A key gets a slot ahead of the step that opens it; `settle` frees slots left closed.

    Which slot a key has depends on how input was cut up, so nothing else may depend on it.
    These streams are guests: they are charged to no budget.
    """

    def __init__(self, table: Table, first: int) -> None:
        super().__init__(first)
        self.table = table

    def _reserve(self, n_slots: int) -> None:
        self.table.reserve(n_slots)

    def _charge(self, slots: Any, key_sizes: Any) -> None:
        self.table.sizes[slots] = 0

    def settle(self, slot: int) -> None:
        if slot >= self._first and not self.table.used.item(slot):
            self.free(slot)

    def settle_all(self, slots: np.ndarray | None = None) -> None:
        """Those slots, or every one."""
        slots = self._first + np.arange(len(self._keys)) if slots is None else slots
        self.free_all(slots[self.table.used[slots] == 0])


class Streams(Keys):
    """The model's own streams."""

    def __init__(self, store: State) -> None:
        super().__init__(Table(store), FIRST_SLOT)
        self._store = store
        self._overhead = OVERHEAD + 4 * store.memory
        self._evicted: list[np.ndarray] = []  # slots that are yet to be settled
        fresh = store.streams[FRESH]
        fresh["used"] = fresh["held"] = 1
        fresh["node"] = store.start
        fresh["length"] = fresh["reach"] = min(store.max_depth, 1)
        fresh["head"] = 1 % store.memory
        fresh["older"] = fresh["newer"] = FRESH
        self.table.rings()[FRESH, 0] = START_CODE

    def _charge(self, slots: Any, key_sizes: Any) -> None:
        self.table.sizes[slots] = key_sizes + self._overhead

    def charge_more(self, n_bytes: int) -> None:
        """Every stream now takes so much more."""
        own = slice(FIRST_SLOT, FIRST_SLOT + len(self._keys))
        self._overhead += n_bytes
        self.table.sizes[own] += n_bytes
        self._store.stream_bytes += n_bytes * int(np.count_nonzero(self.table.used[own]))

    def find(self, key: Symbol) -> int:
        """The slot to read a key's context from: FRESH if its stream is not open."""
        if (slot := self.slots.get(key)) is not None and self.table.used.item(slot):
            return slot
        checked_key(key)
        return FRESH

    def close(self, key: Symbol) -> None:
        if (slot := self.find(key)) != FRESH:
            streams.close.call(self._store.address, slot)
            self.settle(slot)

    def evict(self, n_bytes: int) -> int:
        """Close the longest idle, and say how many. `settle_evicted` frees their slots."""
        slots = np.empty(n_bytes // OVERHEAD + 1, np.int32)
        n_closed = streams.close_idlest(self._store.address, n_bytes, slots)
        self._evicted.append(slots[:n_closed])
        return n_closed

    def settle_evicted(self) -> None:
        while self._evicted:
            self.settle_all(self._evicted[-1])
            self._evicted.pop()

    @contextlib.contextmanager
    def guests(self) -> Iterator[tuple[Keys, int]]:
        """Streams that last for one call, and the first of their slots."""
        first = FIRST_SLOT + len(self._keys)
        n_slots = len(self.table.sizes)
        try:
            yield Keys(self.table, first), first
        finally:
            if len(self.table.sizes) > n_slots:
                self.table.resize(n_slots)
            self.dismiss_guests()

    def dismiss_guests(self) -> None:
        self.table.used[FIRST_SLOT + len(self._keys) :] = 0

    def open_slots(self) -> np.ndarray:
        """Longest idle first."""
        used = self.table.used[FIRST_SLOT : FIRST_SLOT + len(self._keys)]
        slots = np.flatnonzero(used)
        return slots[np.argsort(used[slots], kind="stable")] + FIRST_SLOT

    def past(self, slot: int) -> list[int]:
        """The codes that a stream remembers, oldest first."""
        ring = self.table.rings()[slot].tolist()
        head = int(self._store.streams["head"][slot])
        n_held = streams.n_held.call(self._store.address, slot)
        return (ring[head:] + ring[:head])[len(ring) - n_held :]

    # Snapshots

    def state(self) -> dict[str, Any]:
        store = self._store
        slots = self.open_slots()
        records = store.streams[slots]
        streams.name_nodes(store.address, records)
        n_parts = int(records["held"].sum()) // _CODES_AT_A_TIME + 1
        pasts = np.concatenate([self._pasts(part) for part in np.array_split(slots, n_parts)])
        saved = {name: records[name] for name in _SAVED} | {"pasts": pasts}
        return {"keys": self.keys(slots), "columns": columns.pack(saved)}

    def _pasts(self, slots: np.ndarray) -> np.ndarray:
        """The codes that their rings hold, each stream's oldest first."""
        store = self._store
        held = store.streams["held"][slots]
        places = (store.streams["head"][slots] - held.cumsum()).repeat(held) + np.arange(held.sum())
        return self.table.rings()[slots.repeat(held), places % store.memory]

    def restore(self, state: dict[str, Any]) -> None:
        store = self._store
        keys = list(state["keys"])
        require(len(keys) * self._overhead <= 2 * store.budget, "its streams exceed its cap")
        saved = columns.unpack(state["columns"], _SAVED | {"pasts": "i4"}, len(keys) * store.memory)
        records = np.zeros(len(keys), STREAM)
        for name in _SAVED:
            records[name] = saved[name]
        self._check(records, saved["pasts"])
        slots = self.encode(keys, len(keys))
        require(len(self.slots) == len(keys), "a key is listed twice")
        records["size"] = self.table.sizes[slots]
        store.streams[slots] = records
        store.stream_bytes = int(records["size"].sum())
        circle = np.append(FRESH, slots)
        store.streams["older"][circle] = np.roll(circle, 1)
        store.streams["newer"][circle] = np.roll(circle, -1)
        rings = self.table.rings()[FIRST_SLOT : FIRST_SLOT + len(keys)]
        rings[_is_held(records["held"], store.memory)] = saved["pasts"]

    def _check(self, records: np.ndarray, pasts: np.ndarray) -> None:
        store = self._store
        for name, least, most in [
            ("used", 1, store.clock),
            ("is_live", 0, 1),
            ("held", 0, store.memory),
            ("reach", 0, np.minimum(records["held"], store.max_depth)),
            ("length", 0, records["reach"]),
        ]:
            is_within = (least <= records[name]) & (records[name] <= most)
            require(is_within.all(), "a stream is astray")
        nodes = records["node"][records["node"] != LOST]
        require(rows.are_there(store.address, nodes), "a stream is astray")
        require(
            np.all((pasts >= START_CODE) & (pasts < store.n_codes)), "a stream's past is unknown"
        )
        if len(nodes) < len(records):
            store.mend = streams.mend.address


def _is_held(n_held: np.ndarray, memory: int) -> np.ndarray:
    """The places in use, in rings whose next place is their first."""
    return np.arange(memory) >= memory - n_held[:, None]
