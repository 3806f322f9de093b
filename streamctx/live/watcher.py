"""The loop: take events, report, and save the model together with the source's position."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from streamctx import settings
from streamctx.events import Batch, Problem, Reader
from streamctx.live.events import Event, Source, Timeout, batch_of
from streamctx.live.lifetimes import Lifetimes, Run
from streamctx.loading import load
from streamctx.locking import lock_state
from streamctx.models.base import Model
from streamctx.pipeline.detector import KEYS_SHARE, Alarm, SurpriseDetector
from streamctx.pipeline.inner import model_or_default
from streamctx.session import Session
from streamctx.snapshot import SnapshotError
from streamctx.symbols import END

Report = Callable[[Alarm | Timeout | Problem], Any]
StatePath = str | os.PathLike[str]

_LIFETIME_SETTINGS = ("end", "idle", "idle_time", "midway")


def watch(
    source: Source,
    report: Report,
    state: StatePath | None = None,
    model: Model | None = None,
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
        watcher.run(source, report)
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
        Seconds between saves.
    options
        The detector's `alarm_rate`, `per`, `learn`, `warm_up` and `patience`, and those below.
        The model remembers them all.
    end
        A symbol, or a list of them, after which its stream ends.
    idle, idle_time
        A stream times out after so many events of others, or after so much event time.
    midway
        A stream first seen among the source's first so many events began earlier. It may be inf.
    """

    def __init__(
        self,
        model: Model | None = None,
        state: StatePath | None = None,
        save_every: float = 30,
        **options: Any,
    ) -> None:
        self.model, self.state = model_or_default(model), state
        self.save_every = settings.number("save_every", save_every)
        self.counts = dict.fromkeys(["events", "alarms", "timeouts", "skipped"], 0)
        self.session = Session(self.model)
        self._places: dict[str, list[Any]] = {}  # where to resume each, and its events so far
        self._reader: Reader | None = None
        self._is_stopping = self._is_torn = False
        self._source: Any = None
        self.saved_at: float | None = None
        self.unsent: deque[Any] = deque(Session(self.model).get("unsent", ()))
        saved = self.session.get("watch", {})
        lifetimes = saved.get("settings", {}) | {
            name: options.pop(name) for name in _LIFETIME_SETTINGS if name in options
        }
        self.lifetimes = Lifetimes(self.model.max_size * KEYS_SHARE, **lifetimes)
        self.detector = SurpriseDetector(self.model, **options)  # a bad option is not damage
        if "detector" in saved:
            self._restore(saved, options)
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
            self.lifetimes.restore(saved["lifetimes"])
            self.counts = {
                name: settings.whole(name, saved["counts"][name]) for name in self.counts
            }
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise SnapshotError(f"The model's record of watching is damaged: {error}") from error

    def run(self, source: Source, report: Report, rewind: bool = False) -> None:
        """Watch until the source ends, `stop` is called, or SIGTERM or Ctrl-C arrives; then save.

        `report` gets each `Alarm`, `Timeout` and `Problem`. If it raises, nothing more is saved,
        so that the next run reports the same again. `rewind` forgets the source's position.
        """
        if self._is_torn:
            raise ValueError("This watcher failed amid some events. Load its state into a new one.")
        name = str(getattr(source, "name", ""))
        places = self.session.positions() | self._places
        resume, n_before = places.get(name, (None, 0))
        if hasattr(source, "find"):
            resume = source.find({name: place[0] for name, place in places.items()})
        self._source = source
        place = self._places[name] = [None, 0] if rewind or resume is None else [resume, n_before]
        recipe, is_frozen = getattr(source, "recipe", None), self.detector.learn == "none"
        self._reader = None if recipe is None else self.session.reader_for(recipe, is_frozen)
        self.lifetimes.adopt(self.model.open_keys, place[1])
        items, due, is_unsaved = iter(source(place[0])), time.monotonic() + self.save_every, False
        with self._stopped_by_signals():
            try:
                for item in items:
                    if isinstance(item, Problem):
                        self._report(item, report)
                    elif item is not None:
                        self._take(
                            batch_of(item) if isinstance(item, Event) else item, place, report
                        )
                        is_unsaved = True
                    if self._is_stopping:
                        break
                    if is_unsaved and time.monotonic() >= due:
                        self.save()
                        due, is_unsaved = time.monotonic() + self.save_every, False
            finally:
                self._is_stopping = False
                if not self._is_torn:
                    self.save()
                getattr(items, "close", lambda: None)()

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
        if not self.counts["events"]:
            return
        if self._reader:
            self.session.keep_reader(self._reader)
        for name, place in self._places.items():
            self.session.keep_position(name, *place)
        record = {
            "settings": self.lifetimes.settings(),
            "lifetimes": self.lifetimes.state(),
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

    def _take(self, events: Batch, place: list[Any], report: Report) -> None:
        if not isinstance(events, Batch):
            raise TypeError(f"A source must yield Event or Events, not {type(events).__name__}.")
        self._is_torn = True
        if self._reader:
            events = self._reader.staged(events)
        errors = self.detector.refusals(events.symbols, events.keys)
        for problem in events.problems:
            self._report(problem, report)
        for index, error in errors.items():
            position = events.positions[index]
            self._report(Problem(position, f"Skipped position {position}: {error}"), report)
        events = events.without(errors) if errors else events
        for step in self.lifetimes.cut(events, place[1]):
            if isinstance(step, Timeout):
                self.detector.close(step.key)
                self._report(step, report)
            else:
                for alarm in self._alarms(step, events):
                    self._report(alarm, report)
        self.counts["events"] += len(events.symbols)
        place[:] = events.resume, place[1] + len(events.symbols)
        self._is_torn = False

    def _alarms(self, run: Run, events: Batch) -> Iterator[Alarm]:
        """An event raises one alarm at most, though both its symbol and its END may surprise."""
        latest = None
        for alarm in self.detector.scan(run.symbols, run.keys):
            if (index := run.origins[alarm.position]) != latest:
                latest, line = index, events.lines[index] if events.lines else None
                yield alarm._replace(position=events.positions[index], line=line)

    def _report(self, item: Alarm | Timeout | Problem, report: Report) -> None:
        if not isinstance(item, Problem):
            self.counts["alarms" if isinstance(item, Alarm) else "timeouts"] += 1
        elif item.position is not None:
            self.counts["skipped"] += 1
        report(item)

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
