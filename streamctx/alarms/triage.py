"""What becomes of something unusual: ordinary, held back, part of an incident, or excused."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

from streamctx.alarms.incidents import DAY, LESSONS, MANY, Case, Incidents, Signature
from streamctx.alarms.threshold import Threshold

NEAR, CLEAR = 1.0, 4.0  # bits over the threshold
STRIKES = 3  # held alarms of one signature in quick succession open an incident
USUAL_LONE = 1.5  # where fewer lone faults have come lately, the next opens an incident
MOST_SUSPECTS = 256


class Grade(enum.IntEnum):
    NEAR = 0  # just over the threshold, as some ordinary events must be
    TAIL = 1  # ordinary too, unless there are too many
    FAULT = 2  # far over the threshold
    FIRST = 3  # a fault of a kind that has never been seen
    SURE = 4  # beyond chance
    SURGE = 5  # beyond chance by its numbers, whatever the model has learned

    @classmethod
    def of(cls, bits_over: float) -> Grade:
        if bits_over > CLEAR:
            return cls.FAULT
        return cls.TAIL if bits_over > NEAR else cls.NEAR


class Finding(NamedTuple):
    signature: Signature
    cause: str
    grade: Grade
    now: int
    time: float | None
    bits: float = 0.0
    before: int = 0  # the incident of its stream's previous event
    may_alarm: bool = True  # by stream, only the first does


class Verdict(NamedTuple):
    is_alarm: bool
    learns: bool
    counts: bool  # towards the threshold
    case: Case | None = None


class Triage:
    def __init__(self, rate: float, patience: int) -> None:
        self.incidents = Incidents(patience)
        self.amnesty = 0  # the units for which all is learned, after "many" was accepted
        self.may_accept = True
        self._rate = rate
        self._patience = patience
        self._n_lone = 0.0  # faults that came outside any incident, lately
        self._highest_lone = 0.0
        self._suspects: dict[Signature, list[int]] = {}  # the events of their latest strikes

    def decide(self, finding: Finding, threshold: Threshold | None) -> Verdict:
        """`threshold` is the one whose allowance an alarm draws on, if any."""
        signature, cause, grade, now, time, _, before, _ = finding
        incidents = self.incidents
        case = incidents.find(signature)
        if case and case.grace and (grade < Grade.SURGE or case.is_standing):
            return self.excuse(case, now)
        if case and _takes(case, grade, time):
            if self.may_accept and incidents.is_due(case, now, time):
                incidents.accept(case, now, is_standing=True, is_pattern=True)
                return self.excuse(case, now)
            return self._record(case, finding)
        if grade >= Grade.FAULT and (case := incidents.related(signature, before, now, cause)):
            return self._record(case, finding)
        if self.amnesty and threshold:
            return Verdict(is_alarm=False, learns=True, counts=True)
        return self._decide_alone(finding, threshold)

    def _decide_alone(self, finding: Finding, threshold: Threshold | None) -> Verdict:
        """It is part of no incident so far."""
        signature, cause, grade, now, time, bits, _, may_alarm = finding
        is_rough = threshold and signature.family == "order" and not threshold.is_mature
        if not may_alarm or grade <= (Grade.TAIL if is_rough else Grade.NEAR):
            return Verdict(may_alarm, learns=grade <= Grade.TAIL, counts=True)
        if grade in (Grade.FAULT, Grade.FIRST):
            grade = Grade.SURE if self._is_unprecedented(finding, threshold) else grade
        elif grade == Grade.SURE and cause == "new":
            self._n_lone += 1
        if grade < Grade.SURE:
            is_allowed = threshold is None or threshold.allows(bits, self._patience)
            # A model that is denied a rare but ordinary step grows ever surer that it never comes.
            is_held = grade >= Grade.FAULT or not (is_allowed or signature.family == "order")
            if not is_held or not self._strike(signature, now):
                if is_allowed or not self._are_many(threshold):
                    return Verdict(is_alarm=True, learns=not is_held, counts=False)
                signature, cause = MANY, "many"
        return self._record(self.incidents.case_of(signature, cause, now, time), finding)

    def _are_many(self, threshold: Threshold | None) -> bool:
        many = self.incidents.find(MANY)
        is_open = many is not None and many.state == "open"
        return is_open or (threshold is not None and threshold.excess >= self._patience)

    def _record(self, case: Case, finding: Finding) -> Verdict:
        self.incidents.record(case, finding.signature, finding.now, finding.time, finding.may_alarm)
        return Verdict(finding.may_alarm, learns=False, counts=False, case=case)

    def excuse(self, case: Case, now: int) -> Verdict:
        """Its first lessons are still surprising, and would lift the threshold too far."""
        case.last = now
        case.n_excused += 1
        return Verdict(False, True, case.n_excused > LESSONS, case)

    def _is_unprecedented(self, finding: Finding, threshold: Threshold | None) -> bool:
        """Note a fault that is part of no incident. On some sources, those are usual."""
        is_rare = finding.grade == Grade.FIRST and self._n_lone < USUAL_LONE
        level = threshold.level if threshold else math.inf
        is_highest = finding.bits > max(self._highest_lone, level + 2 * CLEAR) + CLEAR
        self._n_lone += 1
        self._highest_lone = max(self._highest_lone, finding.bits)
        return is_rare or is_highest

    def pass_time(self, n_units: int, fading: float) -> None:
        self.amnesty = max(self.amnesty - n_units, 0)
        self._n_lone *= math.sqrt(fading)

    def _strike(self, signature: Signature, now: int) -> bool:
        """Whether a signature has now been held back too often for chance."""
        strikes = [*self._suspects.pop(signature, ()), now][-STRIKES:]
        if len(strikes) == STRIKES and now - strikes[0] <= 2 / self._rate:
            return True
        self._suspects[signature] = strikes
        if len(self._suspects) > MOST_SUSPECTS:
            del self._suspects[next(iter(self._suspects))]
        return False

    def state(self) -> dict[str, Any]:
        suspects = [[*signature, strikes] for signature, strikes in self._suspects.items()]
        return {
            "incidents": self.incidents.state(),
            "amnesty": self.amnesty,
            "suspects": suspects,
            "lone": [self._n_lone, self._highest_lone],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.incidents.restore(state["incidents"])
        self.amnesty = int(state["amnesty"])
        self._n_lone, self._highest_lone = map(float, state["lone"])
        self._suspects = {Signature(*row[:3]): list(map(int, row[3])) for row in state["suspects"]}


def _takes(case: Case, grade: Grade, time: float | None) -> bool:
    """Whether one more alarm of an incident's own signature is part of it, rather than chance."""
    if case.is_kept or (case.state == "open" and case.head.family != "order"):
        return True
    _, last_time, last_size = case.episodes[-1]
    is_next_day = None not in (time, last_time) and abs(time - last_time - DAY) < DAY / 12
    was_chance = case.cause == "surprise" and last_size < STRIKES and not is_next_day
    is_over = case.state == "accepted" or (case.state == "resolved" and was_chance)
    return grade >= (Grade.SURE if is_over else Grade.FAULT)
