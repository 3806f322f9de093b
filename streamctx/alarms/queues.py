"""The kernels of `Streams`.

A stream is in one of two queues, longest idle first: the open, or the asleep. Those asleep were
closed for being idle, and are remembered in case they go on. Deadlines are in a heap.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.alarms import records
from streamctx.alarms.block import (
    END_ID,
    FOLLOWS_TIMEOUTS,
    JOINS,
    OPENS,
    START_ID,
    UNTRACKED,
)
from streamctx.kernels.jit import inline, kernel, outline, prefetch

OPEN_QUEUE, ASLEEP_QUEUE, FIRST_SLOT = 0, 1, 2  # the queues' heads take the first slots
FREE, OPEN, OVERDUE, ASLEEP = range(4)  # OVERDUE is open, and past its learned timeout
LATE, IDLE, EVICTED = range(3)  # why a stream is in `departures`; only LATE leaves it open

STREAM = records.record(
    status="i4",
    n_bytes="i4",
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


@kernel
def follow(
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
    totals.n_freed = 0
    for index in range(len(events)):
        event = events[index]
        if index + 16 < len(events):  # so that the cache misses of many streams overlap
            prefetch(rows, events[index + 16].slot)
            prefetch(rows, rows[events[index + 8].slot].older)
            prefetch(rows, rows[events[index + 8].slot].newer)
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
            event.signs |= FOLLOWS_TIMEOUTS
    return totals.n_departures


@inline
def _arrive(totals: Any, rows: np.ndarray, event: Any, is_midway: bool) -> None:
    stream = rows[event.slot]
    if stream.status == FREE:
        totals.room -= stream.n_bytes
        event.signs |= (OPENS | JOINS) if is_midway else OPENS
        event.previous = UNTRACKED if is_midway else START_ID
        event.delay = math.nan
        stream.deadline = math.inf
    elif stream.status == ASLEEP:
        _unlink(rows, event.slot)
        event.signs |= JOINS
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
    totals.room += rows[slot].n_bytes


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
def expire(
    cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, departures: np.ndarray, now: float
) -> int:
    cell[0].n_departures = 0
    _expire(cell[0], rows, heap, departures, 0, now, OPEN_QUEUE)
    return cell[0].n_departures


@kernel
def close(cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, slot: int) -> None:
    _remove(cell[0], rows, heap, slot)


@kernel
def enter(cell: np.ndarray, rows: np.ndarray, heap: np.ndarray, slots: np.ndarray) -> None:
    for slot in slots:
        _append(rows, ASLEEP_QUEUE if rows[slot].status == ASLEEP else OPEN_QUEUE, slot)
        _set_deadline(cell[0], rows, heap, slot, rows[slot].deadline)


@kernel
def schedule(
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
