"""The loop: take events, report, and save the model together with the source's position."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from streamctx import settings
from streamctx.alarms.detector import SurpriseDetector
from streamctx.alarms.reports import Alarm, Incident, Timeout, WildTime
from streamctx.events import Batch, Problem, Reader
from streamctx.live.events import Event, Source, batch_of
from streamctx.live.lifetimes import Lifetimes
from streamctx.live.orders import Orders
from streamctx.loading import load
from streamctx.locking import lock_state
from streamctx.models.base import Model
from streamctx.pipeline.inner import model_or_default
from streamctx.session import Session
from streamctx.snapshot import SnapshotError
from streamctx.symbols import END
from streamctx.times import seconds

SAVE_EVERY = 30.0  # seconds, by default; or longer, so that saving takes no more than
SAVING_SHARE = 0.02  # of the time
LOOK_EVERY = 0.2  # seconds between looks for an operator's orders
LEAST_GRACE, MOST_GRACE = 2.0, 60.0  # seconds that a writer may hold its lines back

Tell = Callable[[Incident], Any]
Report = Callable[[Alarm | Timeout | Problem], Any]
StatePath = str | os.PathLike[str]

_LIFETIME_SETTINGS = ("end", "idle", "idle_time", "midway")


def watch(
    source: Source,
    report: Report,
    state: StatePath | None = None,
    model: Model | None = None,
    on_incident: Tell | None = None,
    **options: Any,
) -> Watcher:
    """Run a `Watcher` under the lock on `state`. `model` is used if that file does not exist.

    >>> def letters(after):
    ...     return (Event(*each) for each in enumerate("ab" * 500 + "b") if after is None)
    >>> watcher = watch(letters, lambda alarm: print(alarm.position, alarm.symbol))
    1000 b
    """
    with lock_state(state) if state else contextlib.nullcontext():
        watcher = Watcher(
            load(state) if state and os.path.exists(state) else model, state, **options
        )
        watcher.run(source, report, on_incident=on_incident)
    return watcher


class Watcher:
    """Feeds a source to a `SurpriseDetector`. It goes on from the model's `Session`.

    A snapshot holds the model and the source's position at one moment, and is written only after
    all before that moment has been reported. So each event is learned once, and each alarm is
    reported at least once.

    Parameters
    ----------
    model
        Any streamctx model, new or loaded; by default a `Predictor`.
    state
        The file to save it in. The caller holds its lock, as `watch` does.
    save_every
        Seconds between saves. By default 30, or as many more as keep saving to 2% of the time,
        if the source can be replayed.
    options
        The detector's `alarm_rate`, `per`, `learn`, `warm_up` and `patience`, and those below.
        The model remembers them all.
    end
        A symbol, or a list of them, after which its stream ends.
    idle, idle_time
        A stream times out after so many events of others, or after so many seconds. Without
        either, a timeout is learned for each last symbol, if the events have times.
    midway
        A stream first seen among the source's first so many events began earlier. It may be inf.
    """

    def __init__(
        self,
        model: Model | None = None,
        state: StatePath | None = None,
        save_every: float | None = None,
        **options: Any,
    ) -> None:
        self.model, self.state = model_or_default(model), state
        self.save_every = (
            save_every if save_every is None else settings.number("save_every", save_every)
        )
        self.counts = dict.fromkeys(["events", "alarms", "timeouts", "skipped"], 0)
        self.session = Session(self.model)
        self._places: dict[str, list[Any]] = {}  # where to resume each, and its events so far
        self._reader: Reader | None = None
        self._is_stopping = self._is_torn = self._is_unsaved = False
        self._quiet_since = self._last_save = self._save_seconds = self._next_look = 0.0
        self._grace = LEAST_GRACE
        self._orders = Orders(state) if state else None
        self._report: Report = print
        self._on_incident: Tell | None = None
        self._source: Any = None
        self.saved_at: float | None = None
        self.unsent: deque[Any] = deque(Session(self.model).get("unsent", ()))
        saved = self.session.get("watch", {})
        lifetimes = saved.get("settings", {}) | {
            name: options.pop(name) for name in _LIFETIME_SETTINGS if name in options
        }
        self.lifetimes = Lifetimes(**lifetimes)
        self.detector = SurpriseDetector(self.model, **options)  # a bad option is not damage
        if "detector" in saved:
            self._restore(saved, options)
        idle, idle_time = self.lifetimes.idle, self.lifetimes.idle_time
        self.detector.scanner.set_limits(idle, idle_time, finds_hangs=not (idle or idle_time))
        self.detector.scanner.schedule()
        if self.detector.learn == "none" and not self.model.n_seen:
            raise ValueError(
                "The model has learned nothing, so it cannot be frozen. Train it first."
            )
        if self.lifetimes.ends and self.detector.refusals([END], None):
            raise ValueError(
                "Streams cannot end, as the model's closed alphabet does not list END."
            )

    def _restore(self, saved: dict[str, Any], options: dict[str, Any]) -> None:
        try:
            self.detector = SurpriseDetector.around(self.model, saved["detector"], **options)
            self.counts = {
                name: settings.whole(name, saved["counts"][name]) for name in self.counts
            }
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise SnapshotError(f"The model's record of watching is damaged: {error}") from error

    def run(
        self, source: Source, report: Report, rewind: bool = False, on_incident: Tell | None = None
    ) -> None:
        """Watch until the source ends, `stop` is called, or SIGTERM or Ctrl-C arrives; then save.

        `report` gets each `Alarm`, `Timeout` and `Problem`, and `on_incident` gets an `Incident`
        at each change of its state. If one raises, nothing more is saved, so that the next run
        reports the same again. `rewind` forgets the source's position.
        """
        if self._is_torn:
            raise ValueError("This watcher failed amid some events. Load its state into a new one.")
        self._report, self._on_incident = report, on_incident
        place = self._begin(source, rewind)
        items = iter(source(place[0]))
        with self._stopped_by_signals():
            try:
                self._obey()
                for item in items:
                    if item is None:
                        self._wait(time.monotonic() - self._quiet_since, self._grace)
                    elif isinstance(item, Problem):
                        self._tell(item)
                    else:
                        self._take(batch_of(item) if isinstance(item, Event) else item, place)
                    if self._is_stopping:
                        break
                    self._attend()
                else:
                    self._wait(0, 0)  # a part of the source that ended early holds nothing back now
            finally:
                self._is_stopping = False
                if not self._is_torn:
                    self.save()
                getattr(items, "close", lambda: None)()

    def _begin(self, source: Any, rewind: bool) -> list[Any]:
        """Returns the source's place: where to resume it, and its events so far."""
        name = str(getattr(source, "name", ""))
        places = self.session.positions() | self._places
        resume, n_before = places.get(name, (None, 0))
        if hasattr(source, "find"):
            resume = source.find({name: place[0] for name, place in places.items()})
        self._reader = None
        if (recipe := getattr(source, "recipe", None)) is not None:
            if (kept := self.session.in_saved_format(recipe)) is not recipe:
                source.recipe = kept
            self._reader = self.session.reader_for(kept, self.detector.learn == "none")
        if hasattr(source, "interner"):
            source.interner.suit(self.model.max_size)
        self.detector.scanner.timing.forget_parts(are_gone=[name] != list(places)[-1:])
        self._source = source
        self._quiet_since = self._last_save = time.monotonic()
        self._places[name] = [None, 0] if rewind or resume is None else [resume, n_before]
        return self._places[name]

    def _attend(self) -> None:
        """What is due between batches."""
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + LOOK_EVERY
            self._obey()
        if self._is_unsaved and now >= self._last_save + self._save_interval():
            self.save()

    def _save_interval(self) -> float:
        if self.save_every is not None:
            return self.save_every
        if not getattr(self._source, "is_replayable", True):
            return SAVE_EVERY
        return max(SAVE_EVERY, self._save_seconds / SAVING_SHARE)

    def _obey(self) -> None:
        """Carry out what `streamctx incidents` has asked for."""
        for order in self._orders.waiting() if self._orders else ():
            with self._orders.carried_out(order, self.detector) as has_changed:  # type: ignore[union-attr]
                self._wait(0, math.inf)
                if has_changed:
                    self.save()

    def stop(self) -> None:
        """Make `run` return once it has finished the events in hand. Any thread may call it."""
        self._is_stopping = True

    def save(self) -> None:
        """Bring the session up to date, and write the state file if there is one.

        Nothing is written before the first event: a field's name may have been mistyped, and the
        lines must still be there for the next attempt.
        """
        if self._is_torn:
            raise ValueError("A watcher cannot be saved amid some events, as from its report.")
        started = self._last_save = time.monotonic()
        if not self.counts["events"]:
            return
        if self._reader:
            self.session.keep_reader(self._reader)
        for name, place in self._places.items():
            self.session.keep_position(name, *place)
        record = {
            "settings": self.lifetimes.settings(),
            "detector": self.detector.own_state(),
            "counts": self.counts.copy(),
        }
        self.session.put("watch", record)
        self.session.put("unsent", list(self.unsent.copy()) or None)
        if self.state:
            self.model.save(self.state)
            self.saved_at = time.time()
            if hasattr(self._source, "saved"):
                self._source.saved(self._places[self._source.name][0])
        self._is_unsaved = False
        self._last_save = time.monotonic()
        self._save_seconds = self._last_save - started

    def _take(self, batch: Batch, place: list[Any]) -> None:
        if not isinstance(batch, Batch):
            raise TypeError(f"A source must yield Event or Events, not {type(batch).__name__}.")
        is_log = (
            self._reader and self._reader.recipe.format == "log"
        )  # its first lines may lack one
        if self.lifetimes.idle_time and batch.times is None and len(batch) and not is_log:
            raise ValueError("Idleness in event time needs the events' times: see --time.")
        with self._reporting():
            batch = self._usable(self._reader.staged(batch) if self._reader else batch)
            run = self.lifetimes.ended(batch)
            if run.times is not None and len(batch):
                self._note_lag(run.times[0])
            n_midway = self.lifetimes.midway - place[1]
            n_midway = int(run.origins.searchsorted(n_midway)) if n_midway > 0 else 0
            latest = None
            for item in self.detector.scanner.scan(
                *run[:3], n_midway, batch.source_of(0) if batch else ""
            ):
                index = None if item.position is None else int(run.origins[item.position])
                # An event raises one alarm at most, though its END may surprise too.
                if type(item) is Alarm and item.symbol is END and latest == (index, item.key):
                    continue
                if type(item) is Alarm:
                    latest = index, item.key
                self._tell(item if index is None else self._placed(item, batch, index))
            self.counts["events"] += len(batch)
            place[:] = batch.resume, place[1] + len(batch)
        self._is_unsaved = True
        self._quiet_since = time.monotonic()

    def _note_lag(self, first_time: float) -> None:
        """A pause that the events' own times do not show was their writer's buffering."""
        pause = time.monotonic() - self._quiet_since
        if pause > LEAST_GRACE / 2:
            lag = pause - max(first_time - self.detector.scanner.timing.now, 0)
            self._grace = min(max(LEAST_GRACE, 0.99 * self._grace, 2 * lag), MOST_GRACE)

    def _usable(self, batch: Batch) -> Batch:
        """Report what the source could not read and what the model would refuse, and skip it."""
        errors = self.detector.refusals(batch.symbols, batch.keys)
        for problem in batch.problems:
            self._tell(problem)
        for index, error in errors.items():
            position = batch.positions[index]
            self._tell(Problem(position, f"Skipped position {position}: {error}"))
        return batch.without(errors) if errors else batch

    def _placed(self, item: Any, batch: Batch, index: int) -> Any:
        """A report with its event's position, and its line and time where it has room for them."""
        position = batch.positions[index]
        text = None if batch.texts is None else batch.texts[index]
        if type(item) is WildTime:
            message = f"Ignored the time {item.time:.15g}, just before position {position}"
            return Problem(None, f"{message}: it is far from the times around it.")
        if type(item) is Alarm:
            line = None if batch.lines is None else int(batch.lines[index])
            if item.time is None and batch.times is not None and batch.times[index] is not None:
                item = item._replace(time=seconds(batch.times[index]))
            item = item._replace(line=line, text=text)
        elif type(item) is Incident and item.state == "open" and item.cause != "timeout":
            item = item._replace(text=self.detector.scanner.incidents.quote(item.id, text))
        return item._replace(position=position)

    def _wait(self, quiet: float, grace: float) -> None:
        """Report the operator's changes, and what has hung after so many seconds of quiet."""
        scanner = self.detector.scanner
        with self._reporting():
            hangs = scanner.wait(quiet, grace) if quiet >= grace else ()
            for item in (*scanner.take_changes(), *hangs):
                self._tell(item)
                self._is_unsaved = True

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Until all is reported, the state is not fit to be saved."""
        with self.detector.locked():
            self._is_torn = True
            yield
            self._is_torn = False

    def _tell(self, item: Any) -> None:
        if isinstance(item, Incident):
            if self._on_incident:
                self._on_incident(item)
            return
        if not isinstance(item, Problem):
            self.counts["alarms" if isinstance(item, Alarm) else "timeouts"] += 1
        elif item.position is not None:
            self.counts["skipped"] += 1
        self._report(item)

    @contextlib.contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        """A second signal interrupts, in case something is stuck; but some senders send two."""
        first: list[float] = []

        def handle(*_: Any) -> None:
            first[:] = first or [time.monotonic()]
            if time.monotonic() > first[0] + 1:
                raise KeyboardInterrupt
            self.stop()

        is_main = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM) if is_main else ():
                stack.callback(signal.signal, number, signal.signal(number, handle))
            yield
