"""The way of events through the detector.

They come in blocks. Compiled passes that need no model go first: the clock, the streams, the
signatures, the delays. Then the model runs in bulk, and stops only at events that need the judge.
Between blocks comes the upkeep. When that happens depends on the events alone, so how they are
cut into calls changes nothing.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamctx import settings
from streamctx.alarms import block as marks
from streamctx.alarms.block import EVENT, LONGEST, Block
from streamctx.alarms.incidents import MANY, Case
from streamctx.alarms.judge import Judge
from streamctx.alarms.queues import EVICTED, LATE
from streamctx.alarms.reports import Alarm, Incident, Timeout, WildTime
from streamctx.alarms.signatures import Signatures
from streamctx.alarms.streams import Streams
from streamctx.alarms.threshold import BINS
from streamctx.alarms.timing import Timing
from streamctx.models.base import Model
from streamctx.snapshot import require
from streamctx.symbols import Symbol

GROWTH = 16  # upkeep is due whenever the events have grown by 1 / GROWTH, or by a longest block
SHORTEST_SLICE = 24  # events; fewer are quicker one by one
KEYS_SHARE = 0.25  # of the model's `max_size`, for the open streams
ROWS_A_MIB, LEAST_ROWS, MOST_ROWS = 64, 256, 8192  # of signatures, by the model's `max_size`
SLOW_SHARE = 0.6  # of the rate, for slow steps
OFTEN = 0.2  # the share of streams that must stop at a symbol before that can become normal
EARLY = 1000  # streams; if some stop at a symbol before so many have gone on, they always did

Report = Alarm | Timeout | Incident | WildTime


class _Limits(NamedTuple):
    idle: int
    idle_time: float
    finds_hangs: bool


class Scanner:
    """A report's `position` is the index of its event among those of the call."""

    def __init__(
        self, model: Model, rate: float, per: str, warm_up: int, patience: int, n_rows: int = 0
    ) -> None:
        n_rows = min(max(n_rows or int(model.max_size * ROWS_A_MIB), LEAST_ROWS), MOST_ROWS)
        self.n_events = 0
        self._model = model
        self._is_per_stream = per == "stream"
        self._signatures = Signatures(n_rows)
        self._streams = Streams(int(model.max_size * KEYS_SHARE * 2**20))
        self._judge = Judge(model, self._signatures, rate, per, warm_up, patience)
        self.incidents = self._judge.triage.incidents
        self.timing = Timing(n_rows, self._signatures.n_symbols)
        self._last_upkeep = 0
        self._next_upkeep = 1
        self._has_learned = False  # since its warm-up
        self._stride = LONGEST // 4  # events for the model at a time; it changes no result
        self.set_limits()

    @property
    def threshold(self) -> float:
        return self._judge.order.level

    @property
    def n_bytes(self) -> int:
        parts = self._signatures, self._streams, self._judge.tallies, self.timing.delays
        return sum(part.n_bytes for part in parts if part) + 4 * 8 * BINS

    def set_learning(self, learn: str) -> None:
        judge = self._judge
        judge.learn = learn
        judge.triage.may_accept = learn != "none"
        # A detector that is frozen from the start must still find out what is usual.
        self._adapts = learn != "none" or not (self._has_learned or judge.order.is_mature)
        judge.tallies.totals["learns"] = self._adapts
        judge.tallies.totals["limit"] = judge.counts.level

    def set_limits(self, idle: int = 0, idle_time: float = 0, finds_hangs: bool = False) -> None:
        """Without these, no stream times out. `finds_hangs` learns a timeout for each symbol."""
        self._limits = _Limits(idle, idle_time, finds_hangs)
        if not finds_hangs:
            self.timing.timeouts[:] = math.inf
        self._streams.limit(idle, idle_time, bool(self._is_per_stream or idle or idle_time))

    def adopt(self) -> None:
        """Keep track of the streams that the model has open, as if each had just had an event."""
        slots = self._streams.adopt(self._model.open_keys, self.timing.now)
        tallies = self._judge.tallies
        tallies.reserve(len(self._streams.rows))
        tallies.rows[slots] = 0
        tallies.rows["is_partial"][slots] = 1

    def schedule(self) -> None:
        """Give a deadline to each stream that can now have one."""
        if self.timing.delays and (self._limits.idle_time or self._limits.finds_hangs):
            self._streams.schedule(self.timing.timeouts, self.timing.now)

    # Events

    def scan(
        self,
        symbols: Sequence[Symbol],
        keys: Sequence[Symbol] | None,
        times: Sequence[float] | np.ndarray | None,
        n_midway: float = 0,
        part: str = "",
    ) -> Iterator[Report]:
        """Take events of which none is refused, and whose times are in seconds or NaN.

        Streams that open among the first `n_midway` began earlier. `part` names the file or
        partition, whose clock may be ahead of others or behind.
        """
        done = 0
        while done < len(symbols):
            stop = min(len(symbols), done + self._next_upkeep - self.n_events)
            events = np.zeros(stop - done, EVENT)
            events["time"] = math.nan if times is None else times[done:stop]
            some_keys = None if keys is None else keys[done:stop]
            block = Block(symbols[done:stop], some_keys, events, self.n_events, done)
            if times is not None:
                self.timing.start(part)
            departures = self._survey(block, int(min(max(n_midway - done, 0), LONGEST)), part)
            try:
                yield from self._run(block, departures)
            finally:  # after Ctrl-C, the rest of the block is lost, but the tables are whole
                self._streams.release()
            self.n_events += len(events)
            self.incidents.resolve(self.n_events)
            if self.n_events == self._next_upkeep:
                self._keep_up()
            if self.incidents.changes:
                yield from self._changes(block)
            done = stop

    def _survey(self, block: Block, n_midway: int, part: str) -> list[tuple[Any, ...]]:
        """The passes that need no model."""
        events, timing = block.events, self.timing
        events["slot"] = self._streams.encode(block.keys, len(events))
        events["symbol"] = self._signatures.encode(block.symbols)
        self._judge.tallies.reserve(len(self._streams.rows))
        ceiling = timing.stamp(events, part)
        departures = self._streams.follow(events, timing.timeouts, n_midway, ceiling)
        self._signatures.count(events, block.first, self._adapts)
        if timing.delays:
            timing.delays.time(events, self._adapts)
        return departures

    def _run(self, block: Block, departures: list[tuple[Any, ...]]) -> Iterator[Report]:
        judge, events, waiting = self._judge, block.events, collections.deque(departures)
        done, length, known = 0, len(events), judge.known
        while done < length:
            most = min(done + self._stride, length)
            stop = judge.tallies.next_to_judge(events, done, most, known)
            n_taken = self._advance(block, done, stop) if stop > done else 0
            yield from self._tally(block, done, done + n_taken)
            done += n_taken
            if done == most:
                self._stride = min(2 * self._stride, LONGEST)
                continue
            if done < stop:  # what followed in the slice has been encoded for nothing
                self._stride = (self._stride + n_taken) // 3 + SHORTEST_SLICE
            self.incidents.resolve(block.first + done)
            yield from self._changes(block)
            event = events[done]
            if event["signs"] & marks.REFUTES:
                yield WildTime(block.offset + done, float(event["jump"]))
            while waiting and waiting[0][0] == done:
                place = block.offset + done, block.first + done, event["clock"]
                yield from self._depart(waiting.popleft(), *place)
                yield from self._changes(block)
            if alarm := judge.event(block, done):
                yield alarm
            yield from self._changes(block)
            yield from self._tally(block, done, done + 1)
            done += 1

    def _advance(self, block: Block, start: int, stop: int) -> int:
        """Have the model take events until one is over the threshold. Returns how many it took."""
        model, limit, learns = self._model, self.threshold, self._judge.learn != "none"
        symbols = block.symbols[start:stop]
        keys = None if block.keys is None else block.keys[start:stop]
        surprises: Any = []
        if len(symbols) >= SHORTEST_SLICE:
            surprises = model.update_until(limit, symbols, keys, learns)
            surprises = surprises[:-1] if surprises[-1] > limit else surprises
        else:
            for symbol, key in zip(symbols, keys or itertools.repeat(None)):
                if (bits := model.surprise(symbol, key)) > limit:
                    break
                model.update(symbol, key, learns)
                surprises.append(bits)
        block.events["bits"][start : start + len(surprises)] = surprises
        return len(surprises)

    def _tally(self, block: Block, start: int, stop: int) -> Iterator[Report]:
        while start < stop:
            index = self._judge.tallies.take(block.events, start, stop)
            if index == stop:
                return
            self.incidents.resolve(block.first + index)
            yield from self._changes(block)
            event = block.events[index]
            place = block.offset + index, block.first + index, event["clock"]
            alarm = self._judge.odd_counts(event["slot"], self._streams.key(event["slot"]), *place)
            if alarm:
                yield alarm
            yield from self._changes(block)
            start = index + 1

    def _changes(self, block: Block) -> Iterator[Incident]:
        """Those that an operator made before the block have no position."""
        for change in self.take_changes(placed=True):
            index = change.position - block.first
            if not 0 <= index < len(block.events):
                yield change._replace(position=None)
                continue
            time = float(block.events[index]["clock"])
            yield change._replace(
                position=block.offset + index, time=time if time == time else None
            )

    def take_changes(self, placed: bool = False) -> list[Incident]:
        changes, self.incidents.changes = self.incidents.changes, []
        return changes if placed else [change._replace(position=None) for change in changes]

    # Streams that stop

    def _depart(
        self, departure: tuple[Any, ...], position: Any, now: int, time: float
    ) -> Iterator[Report]:
        _, slot, reason, *_ = departure
        key = self._streams.key(slot)
        is_told = reason != EVICTED or self._limits.idle or self._limits.idle_time
        if is_told and (timeout := self._judge.timeout(departure, key, position, now, time)):
            yield timeout
        if reason != LATE:
            self._model.close(key)
            if alarm := self._finish(slot, key, position, now, time):
                yield alarm

    def _finish(self, slot: int, key: Symbol, position: Any, now: int, time: float) -> Alarm | None:
        tallies = self._judge.tallies
        if tallies.totals.n_ends:  # where streams have ends, one without is plainly unfinished
            tallies.rows["is_partial"][slot] = 1
        if tallies.finish(slot):
            return self._judge.odd_counts(slot, key, position, now, time)
        return None

    def close(self, key: Symbol) -> Alarm | None:
        self._model.close(key)
        slot = self._streams.close(key)
        return None if slot is None else self._finish(slot, key, 0, self.n_events, self.timing.now)

    def wait(self, seconds: float, grace: float) -> Iterator[Report]:
        """Every part of the source has been quiet for so long. Reports have no position.

        Events of the last `grace` seconds may still be on their way.
        """
        if math.isnan(now := self.timing.now):
            return
        self.timing.catch_up()
        for *facts, age in self._streams.expire(now + seconds - grace):
            yield from self._depart((*facts, age + grace), None, self.n_events, now + seconds)
            yield from self.take_changes()

    # Upkeep

    def accept(self, case: Case, is_standing: bool = True) -> None:
        """Make an incident normal: whatever judged it abnormal starts over on its signatures."""
        judge, signatures = self._judge, self._signatures
        self.incidents.accept(case, self.n_events - 1, is_standing)
        if case.head == MANY:
            judge.triage.amnesty = judge.order.warm_up + round(2 / judge.order.rate)
            judge.order.start_over()
            judge.counts.start_over()
        for family, previous, symbol in case.members:
            row = signatures.row(previous, symbol)
            if row and family == "order":
                signatures.start_over(row)
            elif row and family == "slow" and self.timing.delays:
                self.timing.delays.start_over([row, signatures.number(previous)])
        self._watch_lessons()

    def _watch_lessons(self) -> None:
        taught = self.incidents.being_taught(self.n_events)
        self._signatures.watch([self._signatures.row(*each[1:]) for each in taught])

    def _is_habit(self, case: Case) -> bool:
        """Rare hangs stay faults, however long they go on, unless they were always there."""
        if case.cause != "timeout" or case.visits < EARLY:
            return True
        return case.n_recent >= OFTEN * (self._visits(case) - case.visits)

    def _visits(self, case: Case) -> int:
        return 1 + int(self._signatures.rows[self._signatures.number(case.head.symbol)].visits)

    def _keep_up(self) -> None:
        judge, order = self._judge, self._judge.order
        judge.pass_time(int(order.fresh.sum()))
        for threshold in order, judge.counts:
            threshold.move(is_frozen=not self._adapts)
        self._signatures.calm_down(self.n_events - self._last_upkeep)
        self._make_room()
        for case in self.incidents.open_cases():
            case.visits = case.visits or self._visits(case)
        if judge.learn != "none":
            self._has_learned |= order.level < math.inf
            for case in filter(self._is_habit, self.incidents.lasting()):
                self.accept(case, is_standing=False)
        self._watch_lessons()
        self._renew_timeouts()
        self.set_learning(judge.learn)
        wait = self.n_events // GROWTH
        if not self._is_per_stream and order.level == math.inf:
            wait = min(order.warm_up - order.n, max(self.n_events, 16))
        self._last_upkeep = self.n_events
        self._next_upkeep += min(max(wait, 1), LONGEST)

    def _make_room(self) -> None:
        if len(emptied := self._signatures.make_room()):
            symbols = emptied[emptied < self._signatures.n_symbols]
            self._streams.untrack(symbols)
            self._judge.forget(symbols)
            if self.timing.delays:
                self.timing.delays.start_over(emptied)

    def _renew_timeouts(self) -> None:
        order = self._judge.order
        units_an_event = (order.n + 1) / (self.n_events + 1) if self._is_per_stream else 1
        if self.timing.renew(SLOW_SHARE * order.rate * units_an_event, self._limits.finds_hangs):
            self.schedule()

    # Snapshots

    def state(self) -> dict[str, Any]:
        return {
            "n_rows": len(self._signatures.rows),
            "counts": [self.n_events, self._last_upkeep, self._next_upkeep],
            "has_learned": self._has_learned,
            "signatures": self._signatures.state(),
            "streams": self._streams.state(),
            "judge": self._judge.state(self._streams.in_order()),
            "timing": self.timing.state(),
            "limits": list(self._limits),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """A part that `state` lacks stays as it is in a new scanner."""
        state = _completed(state, self.state())
        counts = [settings.whole("count", count) for count in state["counts"]]
        self.n_events, self._last_upkeep, self._next_upkeep = counts
        require(0 < self._next_upkeep - self.n_events <= LONGEST, "its schedule is amiss")
        require(0 <= self.n_events - self._last_upkeep <= LONGEST, "its schedule is amiss")
        self._has_learned = bool(state["has_learned"])
        idle, idle_time, finds_hangs = state["limits"]
        self.set_limits(
            settings.whole("idle", idle), settings.number("idle", idle_time), finds_hangs
        )
        self._signatures.restore(state["signatures"])
        slots = self._streams.restore(state["streams"], self._signatures.n_symbols)
        self._judge.tallies.reserve(len(self._streams.rows))
        self._judge.restore(state["judge"], slots)
        self.timing.restore(state["timing"])


def _completed(state: Any, blank: Any) -> Any:
    if not (isinstance(state, dict) and isinstance(blank, dict)):
        return state
    if all(isinstance(column, np.ndarray) for column in blank.values()):  # a table
        return state
    return blank | {name: _completed(part, blank.get(name)) for name, part in state.items()}
