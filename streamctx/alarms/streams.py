"""The open streams: each one's last symbol and time, and when it has been idle for too long.

A stream is in one of two queues, longest idle first: the open, or the asleep. Those asleep were
closed for being idle, and are remembered in case they go on. Deadlines are in a heap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.alarms import records
from streamctx.alarms.block import (
    END_ID,
    FOLLOWS_TIMEOUTS,
    JOINS,
    LONGEST,
    OPENS,
    START_ID,
    UNTRACKED,
)
from streamctx.kernels.compiling import inline, kernel, outline
from streamctx.snapshot import require
from streamctx.symbols import Symbol, checked_key

OVERHEAD = 400  # bytes for a key's places in the dict, the list and the arrays, as they grow

OPEN_QUEUE, ASLEEP_QUEUE, FIRST_SLOT = 0, 1, 2  # the queues' heads take the first slots
FREE, OPEN, OVERDUE, ASLEEP = range(4)  # OVERDUE is open, and past its learned timeout
LATE, IDLE, EVICTED = range(3)  # why a stream is in `departures`; only LATE leaves it open

STREAM = records.record(
    status="i4",
    size="i4",
    previous="i4",
    older="i4",
    newer="i4",
    place="i4",  # in the heap, from 1; 0 if it is not there
    serial="i8",  # the order of the latest events
    count="i8",  # of all streams' events, at its latest
    time="f8",  # of its latest event
    clock="f8",  # at that event
    deadline="f8",
)
_SAVED = "status", "previous", "serial", "count", "time", "clock", "deadline"
DEPARTURE = records.record(index="i4", slot="i4", reason="i4", previous="i4", age="f8")
TOTALS = records.record(
    room="i8",  # bytes left under the cap
    serial="i8",
    count="i8",  # of events, apart from ends
    n_heap="i8",
    n_departures="i8",
    n_freed="i8",
    idle="i8",
    idle_time="f8",
    tells_evictions="i8",
    has_clock="i8",
)


class Streams:
    """A key has its slot for a whole block. Which slot that is changes no result."""

    def __init__(self, max_bytes: int) -> None:
        self.rows = np.zeros(0, STREAM)
        self.keys: list[Symbol] = [None] * FIRST_SLOT  # by slot
        self.slots: dict[Symbol, int] = {}
        self._free: list[int] = []
        self._heap = np.zeros(0, np.int32)
        self._max_bytes = max_bytes
        self._totals = np.zeros(1, TOTALS)
        self._totals["room"] = max_bytes
        self._reserve(16)
        self.rows["older"][ASLEEP_QUEUE] = ASLEEP_QUEUE
        self.rows["newer"][ASLEEP_QUEUE] = ASLEEP_QUEUE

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
        self.rows = records.grown(self.rows, n_slots)
        self._sizes = self.rows["size"]
        self._heap = records.grown(self._heap, n_slots)
        self._departures = np.empty(2 * (n_slots + LONGEST), DEPARTURE)
        self._freed = np.empty(n_slots + LONGEST, np.int32)

    def _admit(self, key: Symbol) -> int:
        key, size = checked_key(key)
        if self._free:
            slot = self._free.pop()
            self.keys[slot] = key
        else:
            slot = len(self.keys)
            self.keys.append(key)
            if slot == len(self.rows):
                self._reserve(2 * slot)
        self._sizes[slot] = size + OVERHEAD
        self.slots[key] = slot
        return slot

    def slot(self, key: Symbol) -> int:
        return self.slots.get(key) or self._admit(key)

    def encode(self, keys: Sequence[Symbol] | None) -> Any:
        if keys is None or len(keys) == 1:
            return self.slot(None if keys is None else keys[0])
        return sequences.translate(keys, self.slots, self._admit)  # type: ignore[arg-type]

    def follow(
        self, events: np.ndarray, timeouts: np.ndarray, n_midway: int, ceiling: float
    ) -> list[tuple[Any, ...]]:
        """Fill in each event's previous symbol and delay. Returns the `DEPARTURE`s.

        `timeouts` is by last symbol. A stream that opens in the first `n_midway` events began
        earlier. No deadline after `ceiling` passes.
        """
        arrays = self._totals, self.rows, self._heap, self._departures, self._freed
        n_departures = _follow(*arrays, events, timeouts, n_midway, ceiling)
        return self._departures[:n_departures].tolist() if n_departures else []

    def expire(self, now: float) -> list[tuple[Any, ...]]:
        """The `DEPARTURE`s if the time is `now`, with no event."""
        n_departures = _expire_all(self._totals, self.rows, self._heap, self._departures, now)
        return self._departures[:n_departures].tolist()

    def release(self) -> None:
        """Forget the keys of the streams that the last block ended or evicted."""
        if n_freed := self._totals["n_freed"].item():
            freed = self._freed[:n_freed]
            for slot in set(freed[self.rows["status"][freed] == FREE].tolist()):
                self._forget(slot)
            self._totals["n_freed"] = 0

    def _forget(self, slot: int) -> None:
        del self.slots[self.keys[slot]]
        self.keys[slot] = None
        self._free.append(slot)

    def close(self, key: Symbol) -> int | None:
        """Forget a stream. Returns its slot if it was open."""
        if (slot := self.slots.get(key)) is None:
            return None
        was_open = self.rows[slot].status != ASLEEP
        _close(self._totals, self.rows, self._heap, slot)
        self._forget(slot)
        return slot if was_open else None

    def adopt(self, keys: list[Symbol], now: float) -> list[int]:
        """Open those streams that are not known yet, while there is room. Returns their slots."""
        totals, slots = self._totals[0], []
        for key in keys:
            if key not in self.slots and totals.room > checked_key(key)[1] + OVERHEAD:
                slots.append(self._admit(key))
                totals.room -= self._sizes[slots[-1]]
        serials = totals.serial + np.arange(len(slots))
        totals.serial += len(slots)
        values = OPEN, UNTRACKED, serials, totals.count, math.nan, now, math.inf
        self._enter(slots, dict(zip(_SAVED, values)))
        return slots

    def _enter(self, slots: list[int], columns: dict[str, Any]) -> None:
        if slots:
            records.fill(self.rows, slots, columns)
            _enter(self._totals, self.rows, self._heap, np.array(slots))

    def schedule(self, timeouts: np.ndarray, now: float) -> None:
        """Give a deadline to each stream that has none yet."""
        _schedule_all(self._totals, self.rows, self._heap, timeouts, now)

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
            "keys": [self.keys[slot] for slot in slots.tolist()],
            "rows": records.columns(self.rows[slots], _SAVED),
            "totals": [int(totals.serial), int(totals.count), int(totals.has_clock)],
        }

    def restore(self, state: dict[str, Any], n_symbols: int) -> list[int]:
        """Returns the slots, in the order of `state`."""
        slots, totals = [self._admit(key) for key in state["keys"]], self._totals[0]
        require(len(self.slots) == len(slots), "a key is listed twice")
        columns = {name: state["rows"][name] for name in _SAVED}
        records.require_within(columns["status"], OPEN, ASLEEP + 1, "a stream's status")
        records.require_within(columns["previous"], 0, n_symbols, "a stream's symbol")
        totals.serial, totals.count, totals.has_clock = state["totals"]
        totals.room -= self._sizes[slots].sum()
        self._enter(slots, columns)
        return slots


@kernel
def _follow(
    cell: np.ndarray,
    rows: np.ndarray,
    heap: np.ndarray,
    departures: np.ndarray,
    freed: np.ndarray,
    events: np.ndarray,
    timeouts: np.ndarray,
    n_midway: int,
    ceiling: float,
) -> int:
    totals = cell[0]
    totals.n_departures = 0
    for index in range(len(events)):
        event = events[index]
        n_before = totals.n_departures
        if not totals.has_clock and event.clock == event.clock:
            totals.has_clock = 1
            _schedule(totals, rows, heap, timeouts, event.clock)
        if event.n_doubted:
            _jump(totals, rows, heap, event)
        if totals.n_heap and event.clock == event.clock:
            _expire(totals, rows, heap, departures, index, min(event.clock, ceiling), event.slot)
        if event.symbol != END_ID:
            while totals.idle and _is_oldest_idle(totals, rows):
                slot = rows[OPEN_QUEUE].newer
                _depart(totals, rows, heap, departures, index, slot, IDLE, event.clock)
            totals.count += 1
        _arrive(totals, rows, event, index < n_midway)
        if event.symbol == END_ID:
            _drop(totals, rows, heap, freed, event.slot)
        else:
            deadline = _deadline(totals, rows[event.slot], timeouts)
            if deadline < math.inf or rows[event.slot].place:
                _set_deadline(totals, rows, heap, event.slot, deadline)
        while totals.room < 0:
            slot = rows[ASLEEP_QUEUE].newer
            if slot == ASLEEP_QUEUE:
                slot = rows[OPEN_QUEUE].newer
                if slot == event.slot or slot == OPEN_QUEUE:
                    break
                if totals.tells_evictions:
                    _depart(totals, rows, heap, departures, index, slot, EVICTED, event.clock)
            _drop(totals, rows, heap, freed, slot)
        if totals.n_departures > n_before:
            event.flags |= FOLLOWS_TIMEOUTS
    return totals.n_departures


@inline
def _arrive(totals: Any, rows: np.ndarray, event: Any, is_midway: bool) -> None:
    stream = rows[event.slot]
    if stream.status == FREE:
        totals.room -= stream.size
        event.flags |= (OPENS | JOINS) if is_midway else OPENS
        event.previous = UNTRACKED if is_midway else START_ID
        event.delay = math.nan
        stream.deadline = math.inf
    elif stream.status == ASLEEP:
        _unlink(rows, event.slot)
        event.flags |= JOINS
        event.previous = UNTRACKED
        event.delay = math.nan
    else:
        _unlink(rows, event.slot)
        event.previous = stream.previous
        event.delay = event.time - stream.time
    _append(rows, OPEN_QUEUE, event.slot)
    stream.status = OPEN
    stream.previous = event.symbol
    stream.serial = totals.serial
    stream.count = totals.count
    stream.time = event.time
    stream.clock = event.clock
    totals.serial += 1


@inline
def _is_oldest_idle(totals: Any, rows: np.ndarray) -> bool:
    slot = rows[OPEN_QUEUE].newer
    return slot != OPEN_QUEUE and totals.count - rows[slot].count >= totals.idle


@inline
def _deadline(totals: Any, stream: Any, timeouts: np.ndarray) -> float:
    deadline = stream.clock + (totals.idle_time or timeouts[stream.previous])
    return deadline if deadline == deadline else math.inf


@outline
def _jump(totals: Any, rows: np.ndarray, heap: np.ndarray, event: Any) -> None:
    """Streams whose events were in doubt move with the clock. All do, if it goes back."""
    slot = rows[OPEN_QUEUE].older
    while slot != OPEN_QUEUE:
        stream = rows[slot]
        if event.jump > 0 and stream.serial < totals.serial - event.n_doubted:
            return
        stream.clock += event.jump
        _set_deadline(totals, rows, heap, slot, stream.deadline + event.jump)
        slot = stream.older


@outline
def _expire(
    totals: Any,
    rows: np.ndarray,
    heap: np.ndarray,
    departures: np.ndarray,
    index: int,
    now: float,
    arriving: int,
) -> None:
    while totals.n_heap and rows[heap[1]].deadline < now:
        if totals.idle_time:
            _depart(totals, rows, heap, departures, index, heap[1], IDLE, now)
        elif heap[1] != arriving:
            _depart(totals, rows, heap, departures, index, heap[1], LATE, now)
        else:  # it is slow, not hung
            _set_deadline(totals, rows, heap, arriving, math.inf)


@outline
def _depart(
    totals: Any,
    rows: np.ndarray,
    heap: np.ndarray,
    departures: np.ndarray,
    index: int,
    slot: int,
    reason: int,
    now: float,
) -> None:
    stream = rows[slot]
    departure = departures[totals.n_departures]
    totals.n_departures += 1
    departure.index = index
    departure.slot = slot
    departure.reason = reason
    departure.previous = stream.previous
    departure.age = now - stream.clock
    _set_deadline(totals, rows, heap, slot, math.inf)
    stream.status = OVERDUE
    if reason != LATE:
        stream.status = ASLEEP
        stream.serial = totals.serial
        totals.serial += 1
        _unlink(rows, slot)
        _append(rows, ASLEEP_QUEUE, slot)


@inline
def _drop(totals: Any, rows: np.ndarray, heap: np.ndarray, freed: np.ndarray, slot: int) -> None:
    _remove(totals, rows, heap, slot)
    freed[totals.n_freed] = slot
    totals.n_freed += 1


@outline
def _remove(totals: Any, rows: np.ndarray, heap: np.ndarray, slot: int) -> None:
    _set_deadline(totals, rows, heap, slot, math.inf)
    _unlink(rows, slot)
    rows[slot].status = FREE
    totals.room += rows[slot].size


@inline
def _unlink(rows: np.ndarray, slot: int) -> None:
    stream = rows[slot]
    rows[stream.older].newer = stream.newer
    rows[stream.newer].older = stream.older


@inline
def _append(rows: np.ndarray, queue: int, slot: int) -> None:
    newest = rows[queue].older
    rows[slot].older = newest
    rows[slot].newer = queue
    rows[newest].newer = slot
    rows[queue].older = slot


@outline
def _set_deadline(
    totals: Any, rows: np.ndarray, heap: np.ndarray, slot: int, deadline: float
) -> None:
    """A stream with no deadline is not in the heap."""
    stream = rows[slot]
    stream.deadline = deadline
    place = stream.place
    if deadline < math.inf:
        if not place:
            totals.n_heap += 1
            place = totals.n_heap
        _sift(rows, heap, totals.n_heap, place, slot)
    elif place:
        stream.place = 0
        totals.n_heap -= 1
        if place <= totals.n_heap:
            _sift(rows, heap, totals.n_heap, place, heap[totals.n_heap + 1])


@outline
def _sift(rows: np.ndarray, heap: np.ndarray, n_heap: int, place: int, slot: int) -> None:
    """Put a stream in the heap, as far up or down from the gap at `place` as it belongs."""
    while True:
        other = place // 2
        if not other or not _is_sooner(rows[slot], rows[heap[other]]):
            other = 2 * place
            if other < n_heap and _is_sooner(rows[heap[other + 1]], rows[heap[other]]):
                other += 1
            if other > n_heap or not _is_sooner(rows[heap[other]], rows[slot]):
                break
        heap[place] = heap[other]
        rows[heap[place]].place = place
        place = other
    heap[place] = slot
    rows[slot].place = place


@inline
def _is_sooner(stream: Any, other: Any) -> bool:
    if stream.deadline != other.deadline:
        return stream.deadline < other.deadline
    return stream.serial < other.serial


@kernel
def _expire_all(
    cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, departures: np.ndarray, now: float
) -> int:
    cell[0].n_departures = 0
    _expire(cell[0], rows, heap, departures, 0, now, OPEN_QUEUE)
    return cell[0].n_departures


@kernel
def _close(cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, slot: int) -> None:
    _remove(cell[0], rows, heap, slot)


@kernel
def _enter(cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, slots: np.ndarray) -> None:
    for slot in slots:
        _append(rows, ASLEEP_QUEUE if rows[slot].status == ASLEEP else OPEN_QUEUE, slot)
        _set_deadline(cell[0], rows, heap, slot, rows[slot].deadline)


@kernel
def _schedule_all(
    cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, timeouts: np.ndarray, now: float
) -> None:
    _schedule(cell[0], rows, heap, timeouts, now)


@outline
def _schedule(
    totals: Any, rows: np.ndarray, heap: np.ndarray, timeouts: np.ndarray, now: float
) -> None:
    for slot in range(FIRST_SLOT, len(rows)):
        stream = rows[slot]
        is_open = stream.status == OPEN or (stream.status == OVERDUE and totals.idle_time > 0)
        if is_open and not stream.place:
            if math.isnan(stream.clock):  # from before the first time
                stream.clock = now
            _set_deadline(totals, rows, heap, slot, _deadline(totals, stream, timeouts))
