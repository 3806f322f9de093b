"""The open streams: each one's last symbol and time, and when it has been idle for too long."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.alarms import queues, records
from streamctx.alarms.block import LONGEST, UNTRACKED
from streamctx.alarms.queues import ASLEEP, FREE, OPEN, OVERDUE
from streamctx.slots import Slots
from streamctx.snapshot import require
from streamctx.symbols import Symbol, checked_key

OVERHEAD = 400  # bytes for a key's places in the dict, the list and the arrays, as they grow
_SAVED = "status", "previous", "serial", "count", "time", "clock", "deadline"


class Streams(Slots):
    """A key has its slot for a whole block. Which slot that is changes no result."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__(queues.FIRST_SLOT)
        self.rows = np.zeros(0, queues.STREAM)
        self._heap = np.zeros(0, np.int32)
        self._max_bytes = max_bytes
        self._totals = np.zeros(1, queues.TOTALS)
        self._totals["room"] = max_bytes
        self._reserve(16)
        self.rows["older"][queues.ASLEEP_QUEUE] = queues.ASLEEP_QUEUE
        self.rows["newer"][queues.ASLEEP_QUEUE] = queues.ASLEEP_QUEUE

    @property
    def n_bytes(self) -> int:
        return self._max_bytes - self._totals["room"].item()

    def limit(self, idle: int, idle_time: float, tells_evictions: bool) -> None:
        """Streams are closed after `idle` events of others, or `idle_time`. 0 is never."""
        totals = self._totals[0]
        if (totals.idle, totals.idle_time) != (idle, idle_time):
            self.rows["deadline"] = math.inf
            self.rows["place"] = 0
            totals.n_heap = 0
        totals.idle = idle
        totals.idle_time = idle_time
        totals.tells_evictions = tells_evictions

    def _reserve(self, n_slots: int) -> None:
        if n_slots <= len(self.rows):
            return
        n_slots = max(n_slots, 2 * len(self.rows))
        self.rows = records.grown(self.rows, n_slots)
        self._sizes = self.rows["n_bytes"]
        self._heap = records.grown(self._heap, n_slots)
        self._departures = np.empty(2 * (n_slots + LONGEST), queues.DEPARTURE)
        self._freed = np.empty(n_slots + LONGEST, np.int32)

    def _charge(self, slots: Any, key_sizes: Any) -> None:
        self._sizes[slots] = key_sizes + OVERHEAD

    def encode(self, keys: Any, length: int) -> Any:
        if length == 1:
            return self.slot(None if keys is None else keys[0])
        return super().encode(keys, length)

    def follow(
        self, events: np.ndarray, timeouts: np.ndarray, n_midway: int, ceiling: float
    ) -> list[tuple[Any, ...]]:
        """Fill in each event's previous symbol and delay. Returns the `DEPARTURE`s.

        `timeouts` is by last symbol. A stream that opens in the first `n_midway` events began
        earlier. No deadline after `ceiling` passes.
        """
        arrays = self._totals, self.rows, self._heap, self._departures, self._freed
        n_departures = queues.follow(*arrays, events, timeouts, n_midway, ceiling)
        return self._departures[:n_departures].tolist() if n_departures else []

    def expire(self, now: float) -> list[tuple[Any, ...]]:
        """The `DEPARTURE`s if the time is `now`, with no event."""
        n_departures = queues.expire(self._totals, self.rows, self._heap, self._departures, now)
        return self._departures[:n_departures].tolist()

    def release(self) -> None:
        """Forget the keys of the streams that the last block ended or evicted."""
        if n_freed := self._totals["n_freed"].item():
            freed = self._freed[:n_freed]
            self.free_all(freed[self.rows["status"][freed] == FREE])
            self._totals["n_freed"] = 0

    def close(self, key: Symbol) -> int | None:
        """Forget a stream. Returns its slot if it was open."""
        if (slot := self.slots.get(key)) is None:
            return None
        status = self.rows[slot].status
        if status != FREE:
            queues.close(self._totals, self.rows, self._heap, slot)
        self.free(slot)
        return slot if status in (OPEN, OVERDUE) else None

    def adopt(self, keys: list[Symbol], now: float) -> list[int]:
        """Open those streams that are not known yet, while there is room. Returns their slots."""
        totals, slots = self._totals[0], []
        for key in keys:
            if key not in self.slots and totals.room > checked_key(key)[1] + OVERHEAD:
                slots.append(self.slot(key))
                totals.room -= self._sizes[slots[-1]]
        serials = totals.serial + np.arange(len(slots))
        totals.serial += len(slots)
        values = OPEN, UNTRACKED, serials, totals.count, math.nan, now, math.inf
        self._enter(slots, dict(zip(_SAVED, values)))
        return slots

    def _enter(self, slots: list[int], columns: dict[str, Any]) -> None:
        if slots:
            records.fill(self.rows, slots, columns)
            queues.enter(self._totals, self.rows, self._heap, np.array(slots))

    def schedule(self, timeouts: np.ndarray, now: float) -> None:
        """Give a deadline to each stream that has none yet."""
        queues.schedule(self._totals, self.rows, self._heap, timeouts, now)

    def untrack(self, symbols: np.ndarray) -> None:
        """These symbols' numbers are about to be given to others."""
        previous = self.rows["previous"]
        previous[np.isin(previous, symbols)] = UNTRACKED

    def in_order(self) -> np.ndarray:
        slots = np.flatnonzero(self.rows["status"])
        return slots[np.argsort(self.rows["serial"][slots])]

    def state(self) -> dict[str, Any]:
        slots, totals = self.in_order(), self._totals[0]
        return {
            "keys": self.keys(slots),
            "rows": records.columns(self.rows[slots], _SAVED),
            "totals": [int(totals.serial), int(totals.count), int(totals.has_clock)],
        }

    def restore(self, state: dict[str, Any], n_symbols: int) -> list[int]:
        """Returns the slots, in the order of `state`."""
        slots = np.atleast_1d(self.encode(list(state["keys"]), len(state["keys"]))).tolist()
        totals = self._totals[0]
        require(len(self.slots) == len(slots), "a key is listed twice")
        columns = {name: state["rows"][name] for name in _SAVED}
        records.require_within(columns["status"], OPEN, ASLEEP + 1, "a stream's status")
        records.require_within(columns["previous"], 0, n_symbols, "a stream's symbol")
        totals.serial, totals.count, totals.has_clock = state["totals"]
        totals.room -= self._sizes[slots].sum()
        self._enter(slots, columns)
        return slots
