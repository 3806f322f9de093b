"""Several models on one sample, under one closed alphabet."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamctx.evaluation import Report, evaluate
from streamctx.events import Batch
from streamctx.events.spool import Spool
from streamctx.models.context_tree import ContextTree
from streamctx.models.predictor import Predictor
from streamctx.reports.curve import Curve
from streamctx.reports.recency import Recency
from streamctx.reports.recommenders import Recommender
from streamctx.symbols import END, Symbol

_WARM_UP = 2500  # events
_MEASURES = ("accuracy", "top3", "recall", "mrr")


@dataclass
class Result:
    """Totals over all symbols, or the held-out ones. The curve and time are the online pass's."""

    n: int = 0
    bits: float = 0.0
    n_ranked: int = 0
    totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_MEASURES, 0.0))
    seconds: float = 0.0
    n_bytes: int = 0
    curve: Curve = field(default_factory=Curve)

    def add(self, report: Report) -> None:
        if n := report.n:
            self.n += n
            self.bits += report.bits * n
        if n := report.n_ranked:
            self.n_ranked += n
            for name in _MEASURES:
                self.totals[name] += getattr(report, name) * n

    def row(self) -> dict[str, Any]:
        return {
            "bits_per_symbol": self.bits / (self.n or math.nan),
            **{name: total / (self.n_ranked or math.nan) for name, total in self.totals.items()},
            "bytes": self.n_bytes,
            "symbols_per_second": round(self.curve.n / max(self.seconds, 1e-9)),
        }


class Sample:
    """Events, read once and replayed for each model.

    `holdout` keeps back that share of the streams, evenly spaced in order of arrival. Where
    there are too few streams for that, it keeps back the last events instead.
    """

    def __init__(self, spool: Spool, batches: Iterable[Batch], holdout: float = 0.0) -> None:
        self._spool, self._share = spool, holdout
        seen: set[Symbol] = set()
        for batch in batches:
            seen.update(batch.symbols)
            spool.append(batch)
        self.alphabet = sorted(
            seen - {None}, key=lambda symbol: (symbol is END, str(symbol), repr(symbol))
        )
        if not self.alphabet:
            raise ValueError("Every event is a gap, so there is nothing to compare on.")
        self.n_events = spool.n_events
        self.n_streams = max(int(numbers.max()) for _, numbers in self._numbered())
        self.by_stream = self.n_streams * holdout >= 1

    def run(
        self,
        make_model: Callable[[], Any],
        progress: Callable[[int], Any],
        k: int = 3,
        exclude: Collection[Symbol] = (),
    ) -> Result:
        """Predict and learn each training event; then score the held-out ones, frozen."""
        self._warm_up(make_model())
        result, model = Result(), make_model()
        for batch in self._training():
            began = time.process_time()
            if batch.opens is not None:
                model.close()
            report = _evaluate(model, batch, k=k, exclude=exclude)
            result.seconds += time.process_time() - began
            result.curve.extend(report.surprises)
            if not self._share:
                result.add(report)
            progress(len(batch))
        result.n_bytes = model.n_bytes
        if self._share:
            result.add(_evaluate(model, self._held_out(), learn=False, k=k, exclude=exclude))
        return result

    def _warm_up(self, model: Any) -> None:
        """Load the compiled code, so that its time is not charged to the model."""
        batch = next(iter(self._spool))
        _evaluate(model, batch.take([at % len(batch) for at in range(_WARM_UP)]))

    def _training(self) -> Iterator[Batch]:
        if not self._share:
            yield from self._spool
            return
        for batch, _, held in self._divided():
            if not held.all():
                yield batch.take(np.flatnonzero(~held).tolist()) if held.any() else batch

    def _held_out(self) -> Batch:
        """Its keys are the streams' numbers."""
        parts = []
        for batch, numbers, held in self._divided():
            columns = Batch(batch.symbols, numbers.tolist(), times=batch.times, fields=batch.fields)
            parts.append(columns.take(np.flatnonzero(held).tolist()))
        return Batch.joined(parts)

    def _divided(self) -> Iterator[tuple[Batch, Any, Any]]:
        """Each batch, its events' stream numbers, and which of them are held out."""
        position, cut = 0, self.n_events - math.ceil(self._share * self.n_events)
        for batch, numbers in self._numbered():
            positions = np.arange(position, position := position + len(batch))
            yield batch, numbers, self._is_held(numbers) if self.by_stream else positions >= cut

    def _is_held(self, numbers: Any) -> Any:
        return np.floor(numbers * self._share) > np.floor((numbers - 1) * self._share)

    def _numbered(self) -> Iterator[tuple[Batch, Any]]:
        """Each batch, and each event's stream, counted from 1."""
        by_key: dict[Symbol, int] = {}
        last, after_end = 0, False
        for batch in self._spool:
            if batch.keys is not None:
                numbers = [by_key.setdefault(key, len(by_key) + 1) for key in batch.keys]
                yield batch, np.array(numbers)
                continue
            starts = np.zeros(len(batch), bool)
            starts[0] = batch.opens is not None or after_end
            if after_end := batch.symbols[-1] is END:
                starts[1:] = [symbol is END for symbol in batch.symbols[:-1]]
            yield batch, last + starts.cumsum()
            last += int(starts.sum())


def _evaluate(model: Any, batch: Batch, **options: Any) -> Report:
    """Only the models that can use fields and times are given them."""
    if isinstance(model, Recency | Recommender):
        return model.evaluate(batch.symbols, batch.keys, **options)
    extras = batch.extras if isinstance(model, Predictor | ContextTree) else {}
    return evaluate(model, batch.symbols, batch.keys, **options, **extras)
