"""Alarms at a chosen rate, grouped into incidents."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from river import base

from streamctx import sequences, settings
from streamctx.alarms.reports import Alarm, Incident
from streamctx.alarms.scanner import Scanner
from streamctx.coded import Coded, occurring
from streamctx.models.base import Model
from streamctx.models.wrappers import is_scoring_again, refuse_resampling
from streamctx.pipeline.inner import model_or_default, restored_model
from streamctx.snapshot import Snapshotted, contents_of
from streamctx.symbols import Symbol, checked, checked_key, checked_symbol, refusals
from streamctx.times import seconds, seconds_of_each

PER = ("event", "stream")
LEARN = ("normal", "all", "none")


class SurpriseDetector(Snapshotted, base.AnomalyDetector):
    """Raises alarms on unusual events at a rate that you choose, and groups faults into incidents.

    A fault is never learned until its incident is accepted. How the input is cut into calls
    changes nothing.

    Parameters
    ----------
    model
        Any streamctx model, new or trained; by default a `Predictor`.
    on, by
        The fields of river's `x` that hold the symbol and the key. `by` defaults to the model's.
    alarm_rate
        The share of ordinary events or streams that may raise an alarm.
    per
        `"event"`, or `"stream"`: then a stream raises one alarm at most, and counts towards the
        threshold once it has ended or been closed.
    learn
        `"normal"` learns all but faults. `"all"` learns everything. `"none"` freezes the model and
        the threshold. It may be changed at any time.
    warm_up
        There is no alarm before this many events or streams.
    patience
        Beyond this many open incidents, or alarms over the rate, the rest form one incident.

    Examples
    --------
    >>> detector = SurpriseDetector()
    >>> [alarm] = detector.update_many("abc" * 400 + "abb")
    >>> alarm.position, alarm.symbol, alarm.expected[0][0]
    (1202, 'b', 'c')
    >>> [(each.symbol, each.count, each.state) for each in detector.incidents]
    [('b', 1, 'open')]
    """

    def __init__(
        self,
        model: Model | None = None,
        on: Any = "symbol",
        by: Any = None,
        alarm_rate: float = 0.001,
        per: str = "event",
        learn: str = "normal",
        warm_up: int = 200,
        patience: int = 50,
    ) -> None:
        self.model: Model = model_or_default(model)
        self.on: Any = checked(on, "field name")[0]
        self.by: Any = by if by is None else checked(by, "field name")[0]
        self.alarm_rate: float = settings.number("alarm_rate", alarm_rate, 1e-12, 0.5)
        self.per: str = settings.one_of("per", per, PER)
        self.warm_up: int = settings.whole("warm_up", warm_up, 1)
        self.patience: int = settings.whole("patience", patience, 1)
        self._alphabet: Any = None if self.model.alphabet is None else set(self.model.symbols)
        self.scanner: Scanner = Scanner(
            self.model, self.alarm_rate, self.per, self.warm_up, self.patience
        )
        self.learn = learn
        self._is_placed_well: bool = False
        self._latest_bits: float = 0.0
        self.scanner.adopt()

    @property
    def learn(self) -> str:
        return self._learn

    @learn.setter
    def learn(self, value: str) -> None:
        self._learn: str = settings.one_of("learn", value, LEARN)
        self.scanner.set_learning(self._learn)

    @property
    def threshold(self) -> float:
        """A surprise of more bits than this is an alarm. It is infinite during the warm-up."""
        return self.scanner.threshold

    @property
    def incidents(self) -> list[Incident]:
        """The open and the recent ones, oldest first."""
        return [case.public() for case in list(self.scanner.incidents.cases.values())]

    def update(self, symbol: Symbol, key: Symbol = None, time: Any = None) -> Alarm | None:
        """Take one event, and return its alarm if it raises one."""
        checked_symbol(symbol, self._alphabet)
        checked_key(key)
        alarms = self._take([symbol], [key], None if time is None else [seconds(time)])
        return alarms[0] if alarms else None

    def update_many(
        self,
        symbols: Iterable[Symbol],
        keys: Iterable[Symbol] | None = None,
        times: Iterable[Any] | None = None,
    ) -> list[Alarm]:
        """`update` for each event, at bulk speed. If any is refused, none is taken."""
        symbols = sequences.listed(symbols, "symbols")
        keys = None if keys is None else sequences.listed(keys, "keys")
        moments = None if times is None else seconds_of_each(times)
        for name, column in ("keys", keys), ("times", moments):
            if column is not None and len(column) != len(symbols):
                raise ValueError(f"There are {len(symbols):,} symbols but {len(column):,} {name}.")
        if errors := self.refusals(symbols, keys):
            error = errors[index := min(errors)]
            raise type(error)(f"{error} At position {index:,}: no event was taken.")
        return self._take(symbols, keys, moments)

    def _take(self, symbols: Any, keys: Any, times: Any) -> list[Alarm]:
        with self.locked():
            reports = self.scanner.scan(symbols, keys, times)
            return [report for report in reports if type(report) is Alarm]

    def refusals(
        self, symbols: Sequence[Symbol], keys: Sequence[Symbol] | None
    ) -> dict[int, Exception]:
        """The errors of the events that cannot be taken, by index."""
        keys = None if isinstance(keys, Coded) else keys  # a pool holds only valid ones
        if isinstance(symbols, Coded) and not refusals(occurring(symbols), None, self._alphabet):
            return refusals((), keys, None)
        return refusals(symbols, keys, self._alphabet)

    def close(self, key: Symbol = None) -> Alarm | None:
        """Finish a stream without scoring an end. Returns the alarm if its counts are odd."""
        with self.locked():
            return self.scanner.close(key)

    def accept(self, id: int) -> None:
        """Say that an incident is normal: from now on it is learned, and raises no alarm."""
        with self.locked():
            self.scanner.accept(self.scanner.incidents.get(id))

    def keep(self, id: int) -> None:
        """Say that an incident is a fault: it is never accepted, however long it lasts."""
        with self.locked():
            incidents = self.scanner.incidents
            incidents.keep(incidents.get(id), self.scanner.n_events - 1)

    # river

    def learn_one(self, x: dict[Any, Any]) -> None:
        if not self._is_placed_well:
            refuse_resampling()
            self._is_placed_well = True
        self._latest_bits = self.model.surprise(*self._event(x))
        self.update(*self._event(x))

    def score_one(self, x: dict[Any, Any]) -> float:
        """The event's surprise in bits, to compare with `threshold`. A gap scores 0."""
        bits = self._latest_bits if is_scoring_again() else self.model.surprise(*self._event(x))
        return bits if bits == bits else 0.0

    def _event(self, x: dict[Any, Any]) -> tuple[Symbol, Symbol]:
        by = self.model.by if self.by is None else self.by
        return settings.field(x, self.on, "on"), None if by is None else settings.field(x, by, "by")

    @property
    def _raw_memory_usage(self) -> int:
        return self.model.n_bytes + self.scanner.n_bytes

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"learn"}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"on": "a"}

    # Snapshots

    def own_state(self) -> dict[str, Any]:
        """All that a snapshot holds besides the model."""
        return {
            "settings": {name: v for name, v in self._get_params().items() if name != "model"},
            "n_seen": self.model.n_seen,
            "scanner": self.scanner.state(),
        }

    @classmethod
    def around(cls, model: Model, state: dict[str, Any], **changes: Any) -> Self:
        """The detector of `own_state`, with some settings changed. A new `per` starts it afresh."""
        self = cls(model, **state["settings"] | changes)
        if self.per != state["settings"]["per"]:
            return self
        arguments = self.alarm_rate, self.per, self.warm_up, self.patience
        self.scanner = Scanner(model, *arguments, state["scanner"].get("n_rows", 0))
        self.scanner.restore(state["scanner"])
        self.scanner.set_learning(self.learn)
        if (
            model.n_seen != state["n_seen"]
        ):  # it has learned elsewhere, and may have other streams open
            self.scanner.adopt()
        return self

    def locked(self) -> Any:
        return self.model.locked()

    def _state(self) -> dict[str, Any]:
        return {"model": contents_of(self.model), "detector": self.own_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls.around(restored_model(state["model"]), state["detector"])
