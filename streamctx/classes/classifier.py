"""A river classifier of whole sequences."""

from __future__ import annotations

import bisect
import math
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from river import base

from streamctx import loading, sequences, settings, text
from streamctx.classes import calibration
from streamctx.classes.calibration import Calibration, HeldOut
from streamctx.classes.clones import Clones
from streamctx.classes.runs import Runs
from streamctx.interrupts import uninterrupted
from streamctx.models.base import Model
from streamctx.snapshot import Snapshotted, contents_of, require
from streamctx.symbols import END, Symbol, checked

MAX_CLASSES = 10_000
_EXAMPLE_LENGTH = 256  # symbols of a sequence that calibrate
_EXAMPLE_ROOM = 16_384  # symbols in all
_LEAST_ROOM = 32  # that an example counts for
_PARTS = 4
_REFIT = 1.125  # calibrate again once the sequences have grown by this factor
_GOLDEN = (math.sqrt(5) - 1) / 2
_WINDOW = 12  # symbols in a stretch


class Stretch(NamedTuple):
    """`sequence[start:stop]`, and the bits by which it favours the winner over the runner-up."""

    start: int
    stop: int
    symbols: tuple[Symbol, ...]
    bits: float


class _Example(NamedTuple):
    lot: float  # the lowest are kept, which spreads them evenly over all that was learned
    label: int
    length: int
    kept: np.ndarray


class SequenceClassifier(Snapshotted, base.Classifier):
    """Learns what each class's sequences are like, and says which class a new one fits best.

    model
        A model to copy for each class. By default all classes share one table of short runs of
        symbols, which is faster and mostly more accurate.
    on
        The field of `x` that holds the sequence.
    max_size
        The cap on memory for all classes together, in MiB: by default the model's, or 1024.

    >>> classifier = SequenceClassifier()
    >>> classifier.learn_one({"sequence": "the cat sat on the mat"}, "English")
    >>> classifier.learn_one({"sequence": "o gato sentou no tapete"}, "Portuguese")
    >>> classifier.predict_one({"sequence": "that hat"})
    'English'
    """

    def __init__(
        self, model: Model | None = None, on: Any = "sequence", max_size: float | None = None
    ) -> None:
        if not (model is None or isinstance(model, Model)):
            raise TypeError(
                f"model must be a model such as Predictor(), not {type(model).__name__}."
            )
        self.model = model
        self.on = checked(on, "field name")[0]
        self.max_size = (
            max_size if max_size is None else settings.number("max_size", max_size, 1, 32_768)
        )
        self.metadata: dict[str, Any] = {}
        self.attachments: dict[str, Any] = {}  # what a state file holds besides the classifier
        self._memory: Any = (
            Runs(max_size or 1024) if model is None else Clones(model, max_size or model.max_size)
        )
        self._labels: dict[Symbol, int] = {}
        self._sizes: list[int] = []  # each class's number of sequences
        self._shortest = sys.maxsize  # of the sequences learned
        self._examples: list[_Example] = []
        self._room_taken = 0
        self._calibration = Calibration()
        self._calibrated_at = 0
        self._lock = threading.RLock()

    def learn_one(self, x: dict[Any, Any], y: Symbol) -> None:
        """Learn that the sequence is of class `y`, which may be a new one."""
        name, symbols = checked(y, "label")[0], self._sequence(x)
        with self._lock:
            label = self._labels.get(name, len(self._labels))
            if label == MAX_CLASSES:
                raise ValueError(f"There may be at most {MAX_CLASSES:,} classes.")
            encoded = self._encoded(symbols)
            example = self._example(encoded, label, len(symbols))
            if name in self._labels:
                self._memory.learn(encoded, label)
                self._sizes[label] += 1
            else:
                with uninterrupted():
                    self._memory.learn(encoded, label)
                    self._labels[name] = label
                    self._sizes.append(1)
            self._shortest = min(self._shortest, len(symbols) or sys.maxsize)
            if example:
                self._keep(example)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Symbol, float]:
        """The probability of each class. They sum to 1."""
        symbols = self._sequence(x)
        with self._lock:
            if not self._labels:
                return {}
            logits = self._evidence(symbols, len(symbols) + 1).sum(axis=1) + np.log(self._sizes)
            return dict(zip(self._labels, calibration.softmax(logits).tolist()))

    def stretches(self, x: dict[Any, Any], n: int = 5) -> list[Stretch]:
        """The stretches that most favour the likeliest class over the next, weightiest first."""
        n, symbols = settings.whole("n", n), self._sequence(x)
        with self._lock:
            if len(self._labels) < 2:
                return []
            evidence = self._evidence(symbols, 1)
            second, first = np.argsort(evidence.sum(axis=1) + np.log(self._sizes))[-2:]
        margins = (evidence[first] - evidence[second]) / math.log(2)
        width = max(min(_WINDOW, len(margins) // 3), 1)
        sums = np.convolve(margins, np.ones(width), "valid")
        found: list[Stretch] = []
        while len(found) < n and sums.max() > 0:
            start = int(sums.argmax())
            shown = (*symbols[start : start + width], END)[:width]
            found.append(
                Stretch(start, min(start + width, len(symbols)), shown, float(sums[start]))
            )
            sums[max(start - width + 1, 0) : start + width] = 0
        return found

    def debug_one(self, x: dict[Any, Any]) -> str:
        """The likeliest classes, and the stretches that decided between the first two."""
        x = {self.on: self._sequence(x)}  # it may be an iterator
        ranked = sorted(self.predict_proba_one(x).items(), key=lambda item: -item[1])[:5]
        if not ranked:
            return "No classes have been learned."
        lines = [", ".join(f"{text.show(label)} {chance:.1%}" for label, chance in ranked)]
        if rows := [
            (
                f"{each.start:,} to {each.stop:,}",
                f"{each.bits:.1f}",
                text.show_context(each.symbols),
            )
            for each in self.stretches(x)
        ]:
            lines.append(f"For {text.show(ranked[0][0])} over {text.show(ranked[1][0])}:")
            lines.append(text.table([("stretch", "bits", "symbols"), *rows], "<><"))
        return "\n".join(lines)

    def calibrate(self) -> None:
        """Fit the probabilities now. A prediction does so if the sample has grown by an eighth."""
        with self._lock:
            held_out = []
            for _, label, length, kept in self._examples:
                if self._sizes[label] > 1:
                    nats = self._memory.held_out(kept, label, len(self._sizes), _PARTS)
                    held_out += [] if nats is None else [HeldOut(label, length, nats)]
            self._calibration = calibration.fit(held_out, np.log(self._sizes))
            self._calibrated_at = sum(self._sizes)

    @property
    def classes(self) -> dict[Symbol, int]:
        """Each class's number of sequences, in order of arrival."""
        with self._lock:
            return dict(zip(self._labels, self._sizes))

    @property
    def n_bytes(self) -> int:
        """Memory in use."""
        with self._lock:
            return self._memory.n_bytes + sum(each.kept.nbytes + 256 for each in self._examples)

    @property
    def _raw_memory_usage(self) -> int:
        return self.n_bytes

    @property
    def _multiclass(self) -> bool:
        return True

    def _sequence(self, x: dict[Any, Any]) -> Any:
        """As in all of river a field may be missing, but not where another holds a sequence."""
        if not isinstance(x, Mapping):
            raise TypeError(
                f"x must be a dict such as {{{self.on!r}: ...}}, not {type(x).__name__}."
            )
        if self.on not in x and not any(isinstance(value, Iterable) for value in x.values()):
            return ()
        return sequences.listed(settings.field(x, self.on, "on"), f"x[{self.on!r}]")

    def _encoded(self, symbols: Any) -> Any:
        try:
            return self._memory.encode(symbols)
        except sequences.BadItem as bad:
            raise bad.placed() from None

    def _evidence(self, symbols: Any, block: int) -> np.ndarray:
        """For each class, the calibrated log-likelihood of each block."""
        encoded = self._encoded(symbols)
        if 0 < len(symbols) < self._shortest and symbols[-1] is not END:
            encoded = encoded[:-1]  # a fragment, whose end says nothing
        if sum(self._sizes) > _REFIT * self._calibrated_at:
            self.calibrate()
        nats = self._memory.nats(encoded, len(self._sizes), block, self._calibration.smoothing)
        return nats / self._calibration.temperature(len(symbols) + 1)

    def _example(self, encoded: Any, label: int, length: int) -> _Example | None:
        lot = sum(self._sizes) * _GOLDEN % 1
        is_full = self._room_taken > _EXAMPLE_ROOM - _EXAMPLE_LENGTH
        if not length or (is_full and lot > self._examples[-1].lot):
            return None
        kept = self._memory.example(encoded, len(self._sizes), _EXAMPLE_LENGTH, _PARTS)
        return _Example(lot, label, min(length + 1, _EXAMPLE_LENGTH), kept)

    def _keep(self, example: _Example) -> None:
        bisect.insort(self._examples, example, key=lambda each: each.lot)
        self._room_taken += max(example.length, _LEAST_ROOM)
        while self._room_taken > _EXAMPLE_ROOM:
            self._room_taken -= max(self._examples.pop().length, _LEAST_ROOM)

    def locked(self) -> Any:
        return self._lock

    def _state(self) -> dict[str, Any]:
        return {
            "model": self.model and contents_of(self.model.clone()),
            "settings": {"on": self.on, "max_size": self.max_size},
            "metadata": self.metadata,
            "attachments": self.attachments,
            "classes": list(self.classes.items()),
            "shortest": self._shortest,
            "memory": self._memory.state(),
            "examples": [tuple(example) for example in self._examples],
            "calibration": (*self._calibration, self._calibrated_at),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(state["model"] and loading.from_contents(state["model"]), **state["settings"])
        self.metadata = dict(state["metadata"])
        self.attachments = dict(state["attachments"])
        for name, size in state["classes"]:
            self._labels[checked(name, "label")[0]] = len(self._sizes)
            self._sizes.append(settings.whole("a class's size", size, 1))
        require(len(self._labels) == len(self._sizes) <= MAX_CLASSES, "its classes are malformed")
        self._shortest = settings.whole("shortest", state["shortest"])
        for lot, label, length, kept in state["examples"]:
            settings.whole("an example's class", label, 0, len(self._sizes) - 1)
            settings.whole("an example's length", length, 1, _EXAMPLE_LENGTH)
            self._keep(_Example(settings.number("an example's lot", lot), label, length, kept))
        self._memory.restore(state["memory"], [example.kept for example in self._examples])
        smoothing, scale, power, calibrated_at = state["calibration"]
        self._calibration = Calibration(
            settings.whole("smoothing", smoothing, 0, len(self._memory.SMOOTHINGS) - 1),
            settings.number("scale", scale),
            settings.number("power", power, 0, 1),
        )
        self._calibrated_at = settings.whole("calibrated_at", calibrated_at)
        return self
