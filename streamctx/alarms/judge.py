"""The few events that need thought: what is wrong with each, and what the model is to learn."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamctx import settings
from streamctx.alarms import block as marks
from streamctx.alarms.block import FIRST_ID, UNTRACKED, Block
from streamctx.alarms.incidents import HORIZON, Signature
from streamctx.alarms.queues import LATE
from streamctx.alarms.reports import Alarm, Timeout
from streamctx.alarms.signatures import SETTLED, Signatures
from streamctx.alarms.tallies import NO_INCIDENT, Tallies
from streamctx.alarms.threshold import Threshold
from streamctx.alarms.triage import USUAL_LONE, Finding, Grade, Triage, Verdict
from streamctx.models.base import Model
from streamctx.symbols import END, Symbol

# Counts that were never seen all tie at the top, where one quantile would be a toss-up. So their
# threshold is set from a wider share of the rate, and raised by the bits that make that a half.
COUNTS_SHARE, COUNTS_MARGIN = 1.5, math.log2(3)
COUNTS_LEEWAY = 10
FEW_STREAMS = 2000  # until so many are known, counts that raise a lesser alarm are learned
NEW_SHARE = 0.25  # of the rate: new symbols are alarms while they are rarer than this
GRAVE_WEIGHT = 0.25  # or one new fatal line in a young log would excuse the next

_ORDINARY = Verdict(is_alarm=False, learns=True, counts=True)
_SPOILT = Verdict(is_alarm=False, learns=False, counts=False)


class _Seen(NamedTuple):
    symbol: Symbol
    key: Symbol
    signature: Signature
    bits: float
    flags: int
    is_new: bool  # the model has never learned the symbol
    is_grave: bool
    before: int  # if its stream's previous event was a fault: that one's incident, or NO_INCIDENT
    now: int


class Judge:
    def __init__(
        self,
        model: Model,
        signatures: Signatures,
        rate: float,
        per: str,
        warm_up: int,
        patience: int,
    ) -> None:
        self.learn = "normal"
        self.order = Threshold(rate, warm_up)
        self.counts = Threshold(rate * COUNTS_SHARE, warm_up, COUNTS_MARGIN, COUNTS_LEEWAY)
        self.tallies = Tallies(per == "stream", self.order.fresh, self.counts.fresh)
        self.triage = Triage(rate, patience)
        self._model = model
        self._signatures = signatures
        self._is_per_stream = per == "stream"
        self._known = np.zeros(signatures.n_symbols, bool)  # the model has been seen to know them
        self._known[UNTRACKED] = True
        self._new_symbols = 0.0  # how many have come lately
        self._new_grave = 0.0  # of those, times GRAVE_WEIGHT

    @property
    def known(self) -> np.ndarray:
        """The symbols whose events need not be judged for being new."""
        if self._are_rare(self._new_symbols):
            return self._known
        return self._known | ~(self._signatures.is_grave & self._are_rare(self._new_grave))

    @property
    def _memory(self) -> float:
        return min(self.order.n, HORIZON)

    def _are_rare(self, n_lately: float) -> bool:
        usual = max(NEW_SHARE * self.order.rate * self._memory, 1)
        return self.order.level < math.inf and n_lately < usual

    def pass_time(self, n_units: int) -> None:
        n_symbols, n_grave = self._signatures.take_arrivals()
        fading = math.exp(-n_units / max(self._memory, 1))
        if self.order.n > self.order.warm_up / 2:  # at first, all is new
            self._new_symbols = self._new_symbols * fading + n_symbols
            self._new_grave = self._new_grave * fading + GRAVE_WEIGHT * n_grave
        self.triage.pass_time(n_units, fading)

    def forget(self, symbols: np.ndarray) -> None:
        self._known[symbols] = False

    # Events

    def event(self, block: Block, index: int) -> Alarm | None:
        """Have the model take an event, learning or not, and return its alarm if it has one."""
        event = block.events[index]
        seen = self._look(block, index)
        tally = self.tallies.rows[event["slot"]]
        may_alarm = not (self._is_per_stream and tally["has_alarmed"])
        facts = seen.now, _optional(event["time"]), seen.bits, seen.before, may_alarm
        if fault := self._fault(seen):
            cause, grade = fault
            verdict = self.triage.decide(Finding(seen.signature, cause, grade, *facts), self.order)
        else:
            verdict = self._without_fault(seen)
        learns = self.learn == "all" or (self.learn == "normal" and verdict.learns)
        self._tally(tally, event, seen.bits, verdict, is_fault=bool(fault))
        if seen.flags & marks.IS_SLOW and may_alarm and not verdict.is_alarm:
            cause = "slow"
            grade = Grade.FIRST if seen.flags & marks.IS_FAR_TOO_SLOW else Grade.TAIL
            grade = Grade.SURGE if seen.flags & marks.SLOWNESS_SURGES else grade
            finding = Finding(seen.signature._replace(family=cause), cause, grade, *facts)
            verdict = self.triage.decide(finding, None)
        alarm = None
        if verdict.is_alarm:
            tally["has_alarmed"] = 1
            alarm = self._alarm(seen, event, block.offset + index, cause, verdict)
        self._model.update(seen.symbol, seen.key, learns)
        if not self.known[event["symbol"]] and (learns or not seen.is_new):
            self._known[event["symbol"]] = True
        return alarm

    def _look(self, block: Block, index: int) -> _Seen:
        """Put the event's stream in order, and gather the facts."""
        symbol = block.symbols[index]
        key = None if block.keys is None else block.keys[index]
        slot, number, previous, _, flags, *_ = block.events[index].item()
        tallies, names = self.tallies.rows, self._signatures.symbols
        if flags & (marks.OPENS | marks.JOINS):
            tallies[slot] = 0
            block.events["signs"][index] = flags & ~marks.OPENS
        if flags & marks.JOINS:
            tallies["is_partial"][slot] = 1
            self._model.update(None, key, learn=False)
        bits = self._model.surprise(symbol, key)
        may_be_new = bits > self.order.level or flags & marks.SURGES or not self.known[number]
        is_new = bool(may_be_new) and not self._model.top(1, key, among=[symbol])
        signature = Signature("order", names[previous], names[number])
        before = int(tallies[slot]["fault"])
        kinds = is_new, bool(self._signatures.is_grave[number])
        return _Seen(symbol, key, signature, bits, flags, *kinds, before, block.first + index)

    def _fault(self, seen: _Seen) -> tuple[str, Grade] | None:
        """What is unusual in an event's place in its stream, if anything, and how gravely."""
        if self.order.level == math.inf:
            return None
        if seen.flags & marks.SURGES:
            return "new" if seen.is_new else "surge", Grade.SURGE
        cause = "new" if seen.is_new else "surprise"
        grade = Grade.of(seen.bits - self.order.level)
        # A young log still brings new lines all the time, but seldom new fatal ones.
        n_alike = self._new_grave if seen.is_grave else self._new_symbols
        if seen.is_new and self._are_rare(n_alike):
            if n_alike < USUAL_LONE:
                grade = Grade.SURE if n_alike < 0.5 else Grade.FIRST
            return cause, grade
        if seen.before:  # its context is spoilt, so its surprise says nothing
            is_odd = self._is_odd_sequel(seen.signature, seen.before, seen.now)
            return (cause, Grade.FIRST) if is_odd else None
        if not seen.bits > self.order.level or self._is_forgiven(seen):
            return None
        is_first = grade == Grade.FAULT and seen.flags & marks.IS_FIRST
        return cause, Grade.FIRST if is_first else grade

    def _is_odd_sequel(self, signature: Signature, before: int, now: int) -> bool:
        """Whether the event after a fault is one too.

        It is if it is unlike those that have followed the incident so far, and could not have
        come in the fault's place either.
        """
        incidents = self.triage.incidents
        if own := incidents.find(signature):
            return own.state != "accepted"
        earlier = incidents.cases.get(before)
        if not earlier or signature in earlier.followers:
            return False
        if sum(earlier.followers.values()) < SETTLED * max(len(earlier.followers), 1):
            return False
        in_its_place = signature._replace(previous=earlier.head.previous)
        if other := incidents.find(in_its_place):
            return other.state != "accepted"
        return not self._signatures.came_before(in_its_place.previous, signature.symbol, now)

    def _is_forgiven(self, seen: _Seen) -> bool:
        """The likeliest symbol is no alarm. Nor is a common one after a gap, with no context."""
        if seen.is_new:
            return False
        if self._model.top(1, seen.key)[0][0] == seen.symbol:
            return True
        is_common = seen.bits <= -math.log2(self.order.rate)
        return is_common and not any(item.context for item in self._model.explain(seen.key))

    def _without_fault(self, seen: _Seen) -> Verdict:
        incidents = self.triage.incidents
        if seen.before:
            incidents.follow(seen.before, seen.signature)
            return _SPOILT
        case = incidents.find(seen.signature) if seen.flags & marks.IS_WATCHED else None
        return self.triage.excuse(case, seen.now) if case and case.grace else _ORDINARY

    def _tally(self, tally: Any, event: Any, bits: float, verdict: Verdict, is_fault: bool) -> None:
        is_held = is_fault and not verdict.learns and self.learn != "all"
        tally["fault"] = (verdict.case.id if verdict.case else NO_INCIDENT) if is_held else 0
        if verdict.learns and (verdict.case or self.triage.amnesty):
            tally["is_excused"] = 1
        if self.learn == "all" or verdict.counts:
            event["bits"] = bits
        else:
            event["bits"] = tally["peak"] = math.nan

    def _alarm(self, seen: _Seen, event: Any, position: int, cause: str, verdict: Verdict) -> Alarm:
        evidence = self._model.explain(seen.key)
        return Alarm(
            position,
            seen.key,
            seen.symbol,
            seen.bits,
            self.order.level,
            evidence[0].context if evidence else (),
            self._model.top(3, seen.key),
            seen.is_new,
            seen.now,
            incident=verdict.case.id if verdict.case else None,
            cause=cause,
            time=_optional(event["time"]),
            delay=_optional(event["delay"]),
        )

    # Streams

    def odd_counts(
        self, slot: int, key: Symbol, position: Any, now: int, time: float
    ) -> Alarm | None:
        """Deal with the stream that has just finished, whose counts are over their threshold."""
        totals, tally, threshold = self.tallies.totals, self.tallies.rows[slot], self.counts
        bits, column = float(totals.bits), int(totals.culprit)
        symbol = self._signatures.symbols[FIRST_ID + column]
        verdict = _ORDINARY
        if not tally["is_excused"]:
            grade = Grade.of(bits - threshold.level)
            signature = Signature("counts", None, symbol)
            finding = Finding(signature, "counts", grade, now, _optional(time), bits)
            verdict = self.triage.decide(finding, threshold)
        learns_all = self.learn == "all"
        if verdict.counts or learns_all or (verdict.learns and verdict.case):
            threshold.count(bits)
        is_ordinary = verdict.counts or not verdict.is_alarm or totals.n_learned < FEW_STREAMS
        if totals.learns and (learns_all or (verdict.learns and is_ordinary)):
            self.tallies.learn(slot)
        if not verdict.is_alarm:
            return None
        return Alarm(
            *(position, key, END, bits, threshold.level, (), [], False, now),
            incident=verdict.case.id if verdict.case else None,
            cause="counts",
            time=_optional(time),
            counted=(symbol, int(tally["counts"][column])),
        )

    def timeout(
        self, departure: tuple[Any, ...], key: Symbol, position: Any, now: int, time: float
    ) -> Timeout | None:
        """A learned timeout that has been accepted is not reported; one that was asked for is."""
        _, _, reason, previous, age = departure
        symbol, when = self._signatures.symbols[previous], _optional(time)
        finding = Finding(Signature("timeout", None, symbol), "timeout", Grade.SURE, now, when)
        is_alarm, _, _, case = self.triage.decide(finding, None)
        if reason == LATE and not is_alarm:
            return None
        expected = self._model.top(3, key)
        return Timeout(
            position, key, symbol, _optional(age), expected, when, case.id if case else None
        )

    def state(self, slots: np.ndarray) -> dict[str, Any]:
        return {
            "order": self.order.state(),
            "counts": self.counts.state(),
            "tallies": self.tallies.state(slots),
            "triage": self.triage.state(),
            "known": np.flatnonzero(self._known),
            "new_symbols": self._new_symbols,
            "new_grave": self._new_grave,
        }

    def restore(self, state: dict[str, Any], slots: list[int]) -> None:
        self.order.restore(state["order"])
        self.counts.restore(state["counts"])
        self.tallies.restore(state["tallies"], slots)
        self.triage.restore(state["triage"])
        self._known[state["known"]] = True
        self._new_symbols = settings.number("count", state["new_symbols"])
        self._new_grave = settings.number("count", state["new_grave"])


def _optional(seconds: float) -> float | None:
    return float(seconds) if seconds == seconds else None
