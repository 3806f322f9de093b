"""Alarms at a chosen rate."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from river import base

from streamctx import sequences, settings
from streamctx.models.base import Model
from streamctx.models.wrappers import is_scoring_again, refuse_resampling
from streamctx.pipeline.calibration import Calibration
from streamctx.pipeline.histogram import BINS
from streamctx.pipeline.inner import model_or_default, restored_model
from streamctx.pipeline.keys import KeyTable
from streamctx.snapshot import Snapshotted, contents_of, require
from streamctx.symbols import END, Symbol, checked, refusals

PER = ("event", "stream")
LEARN = ("normal", "all", "none")

GROWTH = 16  # the threshold moves whenever the events have grown by 1 / GROWTH,
LONGEST_WAIT = 2048  # or by this many,
ALARMS_A_MOVE = 8  # and after this many alarms
SHORTEST_SLICE = 24  # events; fewer are quicker one by one
LONGEST_SLICE = 512  # what follows an alarm in a slice has to be encoded again
KEYS_SHARE = 0.25  # of the model's `max_size`, for a table of open streams

_FRESH = (0.0, False)  # a stream's highest surprise, and whether it has raised its alarm


class Alarm(NamedTuple):
    """An event whose surprise was over the threshold."""

    position: Any  # its index in the call, or its position in a watcher's source
    key: Symbol
    symbol: Symbol
    bits: float
    threshold: float
    context: tuple[Symbol, ...]  # the one that weighed most in the prediction
    expected: list[tuple[Symbol, float]]  # the three likeliest symbols
    new: bool  # whether the model had never learned the symbol
    event: int  # how many events the detector had taken before it
    line: int | None = None  # in the file that a watcher was reading


class SurpriseDetector(Snapshotted, base.AnomalyDetector):
    """Raises alarms on the most surprising events, at a rate that you choose.

    The threshold follows the stream's own surprises. How the input is cut into calls changes
    nothing.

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
        `"normal"` does not learn an event over the threshold, until alarms prove lasting.
        `"all"` learns everything. `"none"` freezes the model and the threshold. It may be changed
        at any time.
    warm_up
        There is no alarm before this many events or streams.
    patience
        How many alarms in quick succession prove a change to be lasting.

    Examples
    --------
    >>> detector = SurpriseDetector()
    >>> [alarm] = detector.update_many("abc" * 400 + "abb")
    >>> alarm.position, alarm.symbol, alarm.expected[0][0]
    (1202, 'b', 'c')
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
        self.learn = learn
        self.warm_up: int = settings.whole("warm_up", warm_up, 1)
        self.patience: int = settings.whole("patience", patience, 1)
        self._alphabet: Any = None if self.model.alphabet is None else set(self.model.symbols)
        self._calibration: Calibration = Calibration(self.alarm_rate, self.warm_up, self.patience)
        self._peaks: KeyTable = KeyTable(self.model.max_size * KEYS_SHARE)
        self._n_events: int = 0
        self._n_streams: int = 0  # finished
        self._n_alarms: int = 0
        self._next_move: int = 1  # in events
        self._has_learned: bool = False  # since its warm-up
        self._stride: int = LONGEST_SLICE  # these last two change no result
        self._vetted: bool = False
        self._latest_bits: float = 0.0

    @property
    def learn(self) -> str:
        return self._learn

    @learn.setter
    def learn(self, value: str) -> None:
        self._learn: str = settings.one_of("learn", value, LEARN)

    @property
    def threshold(self) -> float:
        """A surprise of more bits than this is an alarm. It is infinite during the warm-up."""
        return self._calibration.threshold

    def update(self, symbol: Symbol, key: Symbol = None) -> Alarm | None:
        """Take one event, and return its alarm if it raises one."""
        for error in self.refusals([symbol], [key]).values():
            raise error
        with self.locked():
            alarms = list(self.scan([symbol], [key]))
        return alarms[0] if alarms else None

    def update_many(
        self, symbols: Iterable[Symbol], keys: Iterable[Symbol] | None = None
    ) -> list[Alarm]:
        """`update` for each event, at bulk speed. If any is refused, none is taken."""
        symbols, keys = (
            sequences.listed(symbols, "symbols"),
            None if keys is None else sequences.listed(keys, "keys"),
        )
        if keys is not None and len(keys) != len(symbols):
            raise ValueError(f"There are {len(symbols):,} symbols but {len(keys):,} keys.")
        if errors := self.refusals(symbols, keys):
            error = errors[index := min(errors)]
            raise type(error)(f"{error} At position {index:,}: no event was taken.")
        with self.locked():
            return list(self.scan(symbols, keys))

    def close(self, key: Symbol = None) -> None:
        """Finish a stream without scoring an end."""
        with self.locked():
            self.model.close(key)
            self._finish(self._peaks.pop(key))

    # river

    def learn_one(self, x: dict[Any, Any]) -> None:
        if not self._vetted:
            refuse_resampling()
            self._vetted = True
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
        return self.model.n_bytes + self._peaks.n_bytes + 8 * BINS

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"learn"}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"on": "a"}

    # The two halves of `update_many`, for a caller that skips what is refused

    def refusals(
        self, symbols: Sequence[Symbol], keys: Sequence[Symbol] | None
    ) -> dict[int, Exception]:
        """The errors of the events that cannot be taken, by index."""
        return refusals(symbols, keys, self._alphabet)

    def scan(self, symbols: Sequence[Symbol], keys: Sequence[Symbol] | None) -> Iterator[Alarm]:
        """Take events of which none is refused, yielding each alarm as it is raised."""
        done = 0
        while done < len(symbols):
            limit = self._calibration.limit if self._learn == "normal" else self.threshold
            stop = done + min(self._stride, self._next_move - self._n_events)
            part = symbols[done:stop], None if keys is None else keys[done:stop]
            surprises, alarm = self._advance(*part, limit), None
            bits = surprises.pop() if surprises[-1] > limit else None
            self._count(*part, surprises)
            done += len(surprises)
            if bits is None:
                self._stride = min(2 * self._stride, LONGEST_SLICE)
            else:
                self._stride = (self._stride + 3 * len(surprises)) // 4 + 1
                alarm = self._judge(done, symbols[done], keys[done] if keys else None, bits)
                done += 1
            if self._n_events == self._next_move:
                self._move_threshold()
            if alarm:
                yield alarm

    def _advance(
        self, symbols: Sequence[Symbol], keys: Sequence[Symbol] | None, limit: float
    ) -> list[float]:
        """`Model.update_until`, by the quicker route."""
        model, learns = self.model, self._learn != "none"
        if len(symbols) >= SHORTEST_SLICE:
            return model.update_until(limit, symbols, keys, learns).tolist()
        surprises = []
        for symbol, key in zip(symbols, keys or itertools.repeat(None)):
            surprises.append(model.surprise(symbol, key))
            if surprises[-1] > limit:
                break
            model.update(symbol, key, learns)
        return surprises

    def _judge(self, index: int, symbol: Symbol, key: Symbol, bits: float) -> Alarm | None:
        """Take an event that is over the limit."""
        calibration, alarm, is_accepted = self._calibration, None, self._learn == "all"
        if bits > self.threshold:
            evidence, expected = self.model.explain(key), self.model.top(3, key)
            is_new = not self.model.top(1, key, among=[symbol])
            # After a gap there is no context, so only a symbol that is rare in itself is odd.
            is_adrift = not any(item.context for item in evidence)
            is_common = is_adrift and bits <= -math.log2(self.alarm_rate)
            if not is_new and (is_common or symbol == expected[0][0]):
                is_accepted = True
            elif self._may_alarm(key):
                facts = evidence[0].context if evidence else (), expected, is_new
                alarm = Alarm(index, key, symbol, bits, self.threshold, *facts, self._n_events)
                self._note(alarm)
        learns = self._learn != "none" and (is_accepted or calibration.is_harmless(bits, symbol))
        counts = is_accepted or calibration.is_ordinary(bits)
        self.model.update(symbol, key, learns)
        self._count([symbol], [key], [bits if counts else math.nan])
        return alarm

    def _note(self, alarm: Alarm) -> None:
        self._n_alarms += 1
        if not self._n_alarms % ALARMS_A_MOVE:
            self._next_move = self._n_events + 1
        if self._learn != "all":
            self._calibration.alarm(alarm.bits, checked(alarm.symbol)[0], self._unit)

    def _may_alarm(self, key: Symbol) -> bool:
        """By stream, this is true once."""
        if self.per == "event":
            return True
        entry = self._peaks.use(key, _FRESH)
        peak, has_alarmed = entry.value
        entry.value = peak, True
        return not has_alarmed

    @property
    def _unit(self) -> int:
        return self._n_events if self.per == "event" else self._n_streams

    def _count(
        self, symbols: Sequence[Symbol], keys: Sequence[Symbol] | None, surprises: list[float]
    ) -> None:
        """Note the surprises of the first events, which the model has taken."""
        self._n_events += len(surprises)
        if self.per == "event":
            self._calibration.pending += surprises
            return
        peaks = self._peaks
        for bits, symbol, key in zip(surprises, symbols, keys or itertools.repeat(None)):
            entry = peaks.use(key, _FRESH)
            if bits > entry.value[0]:
                entry.value = bits, entry.value[1]
            if symbol is END:
                self._finish(peaks.pop(key))
            if peaks.excess > 0:
                for _, peak in peaks.evict():
                    self._finish(peak)

    def _finish(self, peak: tuple[float, bool] | None) -> None:
        if peak is not None:
            self._n_streams += 1
            self._calibration.pending.append(peak[0])

    def _move_threshold(self) -> None:
        """When this happens depends on the events alone, so slices change nothing."""
        calibration = self._calibration
        if self._learn == "none" and (self._has_learned or calibration.is_mature):
            calibration.stay(self._unit)
        else:
            calibration.move(self._unit)
            self._has_learned |= self._learn != "none" and self.threshold < math.inf
        wait = self._n_events // GROWTH
        if self.per == "event" and self.threshold == math.inf:
            wait = self.warm_up - calibration.histogram.n
        self._next_move += min(max(wait, 1), LONGEST_WAIT)

    # Snapshots

    def own_state(self) -> dict[str, Any]:
        """All that a snapshot holds besides the model."""
        return {
            "settings": {name: v for name, v in self._get_params().items() if name != "model"},
            "counts": [self._n_events, self._n_streams, self._n_alarms, self._next_move],
            "has_learned": self._has_learned,
            "calibration": self._calibration.state(),
            "peaks": self._peaks.state(),
        }

    @classmethod
    def around(cls, model: Model, state: dict[str, Any], **changes: Any) -> Self:
        """The detector of `own_state`, with some settings changed. A new `per` starts it afresh."""
        self = cls(model, **state["settings"] | changes)
        if self.per != state["settings"]["per"]:
            return self
        counts = [settings.whole("count", count) for count in state["counts"]]
        self._n_events, self._n_streams, self._n_alarms, self._next_move = counts
        require(0 < self._next_move - self._n_events <= LONGEST_WAIT, "its schedule is amiss")
        self._has_learned = bool(state["has_learned"])
        self._calibration.restore(state["calibration"])
        for key, (bits, has_alarmed) in state["peaks"]:
            self._peaks.use(key, (settings.number("peak", bits), bool(has_alarmed)))
        return self

    def locked(self) -> Any:
        return self.model.locked()

    def _state(self) -> dict[str, Any]:
        return {"model": contents_of(self.model), "detector": self.own_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls.around(restored_model(state["model"]), state["detector"])
