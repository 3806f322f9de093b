"""Faults of one cause, and how they come to be resolved or accepted. Times count events."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamctx.alarms.reports import Incident
from streamctx.snapshot import require
from streamctx.symbols import Symbol

QUIET = 500  # events without an alarm resolve an incident, or GAPS of its usual gaps if more
GAPS = 8
YOUNG = 8  # until an incident has come this often, the fault straight after it is part of it
BURST = 8  # alarms; fewer make no pattern, and count as flapping
HORIZON = 1_000_000  # events; nothing has to last longer than this to be accepted
LEAST_ALARMS = 100  # nor to come more often
LESSONS = 50  # events of an accepted incident that are taught before they count as ordinary
DAY = 86_400.0
MOST_CASES, MOST_MEMBERS = 256, 64
LONGEST_QUOTE = 1000  # characters
SPREADING = ("slow", "timeout")  # a service slows down or hangs at several steps at once
STATES = ("open", "resolved", "accepted")


class Signature(NamedTuple):
    """What alarms of one cause have in common."""

    family: str  # "order", "slow", "timeout", "counts" or "many"
    previous: Symbol
    symbol: Symbol


MANY = Signature("many", None, None)


@dataclasses.dataclass
class Case:
    """An incident's own record. An episode lasts from an opening to the next change of state."""

    id: int
    cause: str
    head: Signature
    first: int
    time: float | None
    text: str | None = None
    state: str = "resolved"
    is_kept: bool = False
    count: int = 0
    members: dict[Signature, int] = dataclasses.field(default_factory=dict)  # and their faults
    followers: dict[Signature, int] = dataclasses.field(default_factory=dict)  # spoilt by those
    opened: int = 0
    last: int = 0
    n_recent: int = 0  # faults in this episode
    n_flaps: int = 0
    episodes: list[list[Any]] = dataclasses.field(default_factory=list)  # [opened, time, faults]
    visits: int = 0  # for timeouts: how often streams had gone on from its symbol when it opened
    grace: int = 0  # if accepted: it excuses its signatures until they go unneeded for so long
    is_standing: bool = False  # it excuses surges too
    n_excused: int = 0

    @property
    def due(self) -> int:
        """When it will be resolved, if no fault comes."""
        usual_gap = (self.last - self.opened) // max(self.n_recent - 1, 1)
        return self.last + max(QUIET << min(self.n_flaps, 10), GAPS * usual_gap)

    @property
    def is_recurring(self) -> bool:
        """Whether it has had two episodes that a third could make a pattern of."""
        if self.is_kept or len(self.episodes) < 2:
            return False
        (_, first_time, first_size), (_, second_time, second_size) = self.episodes
        is_daily = None not in (first_time, second_time) and second_time - first_time > 0.9 * DAY
        return is_daily or min(first_size, second_size) >= BURST

    def public(self, position: Any = None, time: float | None = None) -> Incident:
        _, previous, symbol = self.head
        facts = self.id, symbol, self.count, self.state, self.cause, previous, self.is_kept
        return Incident(*facts, position, self.time if time is None else time, self.text)


class Incidents:
    """`changes` collects each change of state, with the event at which it happened."""

    def __init__(self, patience: int) -> None:
        self.cases: dict[int, Case] = {}
        self.changes: list[Incident] = []
        self._patience = patience
        self._by_signature: dict[Signature, Case] = {}
        self._next_id = 1
        self._soonest_due: float = 0  # nothing is to be resolved before this

    def find(self, signature: Signature) -> Case | None:
        return self._by_signature.get(signature)

    def get(self, id: Any) -> Case:
        if type(id) is bool or id not in self.cases:
            known = ", ".join(map(str, list(self.cases)[-20:])) or "none"
            raise ValueError(f"There is no incident {id!r}. The latest are: {known}.")
        return self.cases[id]

    def open_cases(self) -> Iterator[Case]:
        return (case for case in self.cases.values() if case.state == "open")

    def related(self, signature: Signature, before: int, now: int, cause: str) -> Case | None:
        """The open incident that a new signature is part of. `before` is the previous event's."""
        earlier = self.cases.get(before)
        is_young = earlier and earlier.state == "open" and earlier.members[earlier.head] <= YOUNG
        if earlier and is_young and earlier.head.family == signature.family:
            return earlier
        for case in self.open_cases():
            head = case.head
            if head.family != signature.family:
                continue
            is_fresh = now - case.last < QUIET // 5
            if head.symbol == signature.symbol and (is_fresh or case.cause == "new"):
                return case
            is_spreading = is_fresh and now - case.opened < 10 * QUIET
            if is_spreading and head.family in SPREADING:
                return case
            # Garbage: one symbol after another that is new, and never comes again.
            is_garbage = cause == case.cause == "new" and case.members.get(head) == 1
            if is_garbage and is_fresh and head.previous == signature.previous:
                return case
        return None

    def case_of(self, signature: Signature, cause: str, now: int, time: float | None) -> Case:
        """A signature's case, for `record` to open. Beyond `patience` open ones, all share one."""
        if case := self.find(signature):
            return case
        if signature != MANY and sum(1 for _ in self.open_cases()) >= self._patience:
            return self.case_of(MANY, "many", now, time)
        if len(self.cases) >= MOST_CASES:
            spare = [case for case in self.cases.values() if not case.is_kept]
            if spare:
                self._drop(min(spare, key=lambda c: (c.state == "open", c.grace > 0, c.last)))
        case = self.cases[self._next_id] = Case(self._next_id, cause, signature, now, time)
        self._next_id += 1
        self._enrol(case, signature)
        return case

    def _drop(self, case: Case) -> None:
        del self.cases[case.id]
        for signature in case.members:
            del self._by_signature[signature]

    def _enrol(self, case: Case, signature: Signature) -> None:
        if signature not in self._by_signature and len(case.members) < MOST_MEMBERS:
            self._by_signature[signature] = case
            case.members[signature] = 0

    def is_due(self, case: Case, now: int, time: float | None) -> bool:
        """Whether a fault now would begin a third episode, at the pace of the first two.

        That is a pattern if the pace is in days, or if the history before it is too short to say
        that it is anything new.
        """
        if case.state == "open" or not case.is_recurring:
            return False
        (first, first_time, first_size), (second, second_time, second_size) = case.episodes
        if None not in (time, first_time, second_time):
            periods = second_time - first_time, time - second_time
            days = max(round(periods[0] / DAY), 1)
            if all(abs(period - days * DAY) < DAY / 12 for period in periods):
                return True
        period = second - first
        is_regular = abs(now - second - period) < period / 4
        return is_regular and first <= 2 * period and min(first_size, second_size) >= BURST

    def record(
        self, case: Case, signature: Signature, now: int, time: float | None, is_alarm: bool
    ) -> None:
        """Add a fault, which opens the incident if it is not open."""
        if case.head != MANY:
            self._enrol(case, signature)
        if signature in case.members:
            case.members[signature] += 1
        case.count += is_alarm
        case.last = now
        if case.state != "open":
            if signature.family in SPREADING and signature in case.members:
                case.head = signature
            case.opened = now
            case.n_recent = 0
            case.grace = 0
            case.visits = 0
            case.episodes = [*case.episodes[-1:], [now, time, 0]]
            self._change(case, "open", now, time)
        case.n_recent += 1
        case.episodes[-1][2] = case.n_recent
        self._soonest_due = min(self._soonest_due, now + QUIET)

    def quote(self, id: int, text: str | None) -> str | None:
        """Keep the line of the alarm that has just opened an incident."""
        text = text and text[:LONGEST_QUOTE]
        if id in self.cases:
            self.cases[id].text = text
        return text

    def follow(self, id: int, signature: Signature) -> None:
        """Note the event after a fault. It was not learned, so it is accepted with the fault."""
        case = self.cases.get(id)
        if case and (signature in case.followers or len(case.followers) < MOST_MEMBERS):
            case.followers[signature] = case.followers.get(signature, 0) + 1

    def _change(self, case: Case, state: str, now: int, time: float | None) -> None:
        case.state = state
        self.changes.append(case.public(now, time))

    def resolve(self, now: int) -> None:
        """Resolve those that were due before event `now`."""
        if now <= self._soonest_due:
            return
        for case in sorted(self.open_cases(), key=lambda case: case.due):
            if (due := case.due) < now:
                case.n_flaps = case.n_flaps + 1 if case.n_recent < BURST else 0
                self._change(case, "resolved", due, None)
        self._soonest_due = min((case.due for case in self.open_cases()), default=math.inf)

    def lasting(self) -> list[Case]:
        """Those that have gone on for half as long as all the history before them."""
        return [
            case
            for case in self.open_cases()
            if not case.is_kept
            and case.last - case.opened >= min(case.opened / 2, HORIZON)
            and case.n_recent >= min(case.first / 20, LEAST_ALARMS)
        ]

    def accept(self, case: Case, now: int, is_standing: bool, is_pattern: bool = False) -> None:
        """Its usual signatures become normal. Others that it has picked up are let go."""
        usual = 0 if is_pattern else max(case.members.values()) / 4
        for signature, count in list(case.members.items()):
            is_its_own = case.cause == "new" and signature.symbol == case.head.symbol
            if count < usual and not is_its_own and signature != case.head:
                del case.members[signature], self._by_signature[signature]
        for signature, count in case.followers.items():
            if count >= usual:
                self._enrol(case, signature)
        case.followers = {}
        case.is_kept = False
        case.is_standing = is_standing
        case.grace = max(now - case.opened, 4 * QUIET)
        if is_standing:
            case.grace = max(3 * case.grace, HORIZON)
        case.last = now
        case.n_excused = 0
        if case.state != "accepted":
            self._change(case, "accepted", now, None)

    def keep(self, case: Case, now: int) -> None:
        case.is_kept = True
        case.grace = 0
        if case.state == "accepted":
            self._change(case, "resolved", now, None)

    def being_taught(self, now: int) -> list[Signature]:
        """End the excuses that have gone unneeded. Returns the signatures that may need lessons."""
        signatures: list[Signature] = []
        for case in self.cases.values():
            if now - case.last > case.grace:
                case.grace = 0
            is_taught = case.grace and case.n_excused < LESSONS
            may_come_due = case.state != "accepted" and case.is_recurring
            if case.head.family == "order" and (is_taught or may_come_due):
                signatures += case.members
        return signatures

    def state(self) -> dict[str, Any]:
        def plain(case: Case) -> dict[str, Any]:
            tables = {name: _rows(getattr(case, name)) for name in ("members", "followers")}
            episodes = [episode.copy() for episode in case.episodes]
            return vars(case) | tables | {"head": list(case.head), "episodes": episodes}

        return {"next_id": self._next_id, "cases": list(map(plain, self.cases.values()))}

    def restore(self, state: dict[str, Any]) -> None:
        self._next_id = int(state["next_id"])
        for saved in state["cases"]:
            tables = {name: _table(saved[name]) for name in ("members", "followers")}
            episodes = [[int(opened), time, int(n)] for opened, time, n in saved["episodes"]]
            parts = tables | {"head": Signature(*saved["head"]), "episodes": episodes}
            case = self.cases[saved["id"]] = Case(**saved | parts)
            numbers = [saved[each.name] for each in dataclasses.fields(Case) if each.type == "int"]
            require(all(type(n) is int and n >= 0 for n in numbers), "an incident is miscounted")
            is_whole = case.state in STATES and case.head in case.members and episodes
            require(
                is_whole and self._by_signature.keys().isdisjoint(case.members),
                "an incident is malformed",
            )
            self._by_signature |= dict.fromkeys(case.members, case)


def _rows(table: dict[Signature, int]) -> list[list[Any]]:
    return [[*signature, count] for signature, count in table.items()]


def _table(rows: list[list[Any]]) -> dict[Signature, int]:
    return {Signature(*row[:3]): int(row[3]) for row in rows}
