"""Scored batches as rows, one for each stretch of so many events."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamctx.reports.curve import Curve
from streamctx.reports.scores import Scored

_EVENT = np.dtype([("bits", "f8"), ("line", "i8"), ("file", "O")])


def window_rows(
    scored: Scored, width: int, sliding: bool, curve: Curve
) -> Iterator[dict[str, Any]]:
    """A row for each `width` events in turn. The curve gets the mean of every sliding window.

    With `sliding`, the row is instead for the most surprising window that starts among them.
    """
    held = [np.zeros(0, _EVENT)]
    n_held = n_before = 0
    for batch, surprises in scored:
        held.append(np.empty(len(batch), _EVENT))
        held[-1]["bits"] = surprises
        held[-1]["line"] = batch.lines
        held[-1]["file"] = batch.source
        n_held += len(batch)
        if n_starts := max(n_held - width + 1, 0) // width * width:
            events = np.concatenate(held)
            yield from _rows(events, n_starts, n_before, width, sliding, curve)
            held = [events[n_starts:]]
            n_held -= n_starts
            n_before += n_starts
    events = np.concatenate(held)
    n_starts = max(n_held - width + 1, not n_before) if sliding else n_held
    yield from _rows(events, min(n_starts, n_held), n_before, width, sliding, curve)


def _rows(
    events: np.ndarray, n_starts: int, n_before: int, width: int, sliding: bool, curve: Curve
) -> Iterator[dict[str, Any]]:
    known = ~np.isnan(events["bits"])
    sums = np.append(0, np.cumsum(np.where(known, events["bits"], 0)))
    counts = np.append(0, np.cumsum(known))
    starts = np.arange(n_starts)
    stops = np.minimum(starts + width, len(events))
    n_known = counts[stops] - counts[starts]
    means = (sums[stops] - sums[starts]) / np.maximum(n_known, 1)
    means[2 * n_known < stops - starts] = np.nan  # mostly gaps
    curve.extend(means[: max(len(events) - width + 1, 1)])
    ranked = np.nan_to_num(means, nan=-1.0)
    for first in range(0, n_starts, width):
        start = first + (int(ranked[first : first + width].argmax()) if sliding else 0)
        if ranked[start] >= 0:
            yield {
                "first_event": n_before + start + 1,
                "last_event": n_before + int(stops[start]),
                "file": events["file"][start],
                "line": int(events["line"][start]),
                "mean_bits": float(means[start]),
            }


def most_surprising(rows: Iterable[dict[str, Any]], n: int) -> list[dict[str, Any]]:
    """The best `n` that do not overlap. Each can overlap only the rows on either side of it."""
    chosen: list[dict[str, Any]] = []
    for row in heapq.nlargest(3 * n, rows, key=lambda row: row["mean_bits"]):
        width = row["last_event"] - row["first_event"] + 1
        if all(abs(row["first_event"] - other["first_event"]) >= width for other in chosen):
            chosen.append(row)
    return chosen[:n]
