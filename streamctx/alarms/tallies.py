"""What each open stream has been like so far, and the verdict on its counts when it finishes.

A finished stream is judged by how often each symbol came, whatever the order. For each two
symbols, we know how often each count of one went with each count of the other. The stream's
surprise is that of its least likely count, given any one other.

A symbol has a column, and its count a level. A mark is the two as one number, `column * LEVELS +
level`. `pairs` counts the streams that had two marks, and its diagonal those that had one.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.alarms import records
from streamctx.alarms.block import END_ID, FIRST_ID, NEEDS_JUDGING, OPENS, UNTRACKED
from streamctx.alarms.threshold import BINS, STEPS
from streamctx.kernels.jit import inline, kernel, outline

COLUMNS = 32  # symbols beyond the first so many share their counts with earlier ones
LEVELS = 8  # counts of 0 to 5, 6 to 13, and more
MOST_STREAMS = 1 << 22  # beyond this, the past weighs half
UNSEEN = 0.25  # streams that every count is taken to have had
BORROWING = 1 / 8
NO_INCIDENT = -1

TALLY = records.record(
    peak="f8",  # its highest surprise; NaN if that is not to count towards the threshold
    fault="i4",  # if its latest event was one: the incident's id, or NO_INCIDENT
    has_alarmed="u1",
    is_partial="u1",  # it has a gap, so its counts say nothing
    is_excused="u1",  # it has had something that is accepted, and still being taught
    counts=("u1", COLUMNS),
)
TOTALS = records.record(
    n_learned="f8",
    n_columns="i8",  # that are in use
    n_ends="i8",
    is_per_stream="i8",
    learns="i8",
    limit="f8",  # on the surprise of counts
    bits="f8",  # that of the stream which finished last,
    culprit="i8",  # and its oddest column
)


class Tallies:
    def __init__(self, is_per_stream: bool, surprises: np.ndarray, oddities: np.ndarray) -> None:
        """The last two are the histograms to count into: of events or peaks, and of counts."""
        self.rows = np.zeros(0, TALLY)  # by slot
        self._cell = np.zeros(1, TOTALS)
        self.totals = self._cell[0]
        self.totals.is_per_stream = is_per_stream
        self.totals.limit = math.inf
        self._pairs = np.zeros((COLUMNS * LEVELS, COLUMNS * LEVELS), np.float32)
        self._shared = self._cell, self._pairs, np.zeros(COLUMNS, np.uint8), surprises, oddities

    @property
    def n_bytes(self) -> int:
        return self._pairs[: self.totals.n_columns * LEVELS].nbytes

    def reserve(self, n_slots: int) -> None:
        if n_slots > len(self.rows):
            self.rows = records.grown(self.rows, n_slots)

    def next_to_judge(self, events: np.ndarray, start: int, stop: int, known: np.ndarray) -> int:
        """The first event that is flagged, follows a fault, or has a symbol that is not `known`."""
        return _next_to_judge(self.rows, events, start, stop, known)

    def take(self, events: np.ndarray, start: int, stop: int) -> int:
        """Count events that the model has taken, up to the first end whose counts are odd."""
        return _take(self.rows, events, start, stop, *self._shared)

    def finish(self, slot: int) -> bool:
        """Finish a stream that has no end. Returns whether its counts are odd."""
        return _finish_one(self.rows, slot, *self._shared)

    def learn(self, slot: int) -> None:
        """Learn the odd counts of the stream that has just finished."""
        _learn_one(self.rows, slot, *self._shared[:3])

    def state(self, slots: np.ndarray) -> dict[str, Any]:
        totals = self.totals
        return {
            "rows": records.columns(self.rows[slots]),
            "pairs": records.sparse(self._pairs),
            "totals": [float(totals.n_learned), int(totals.n_columns), int(totals.n_ends)],
        }

    def restore(self, state: dict[str, Any], slots: list[int]) -> None:
        totals = self.totals
        records.fill(self.rows, slots, state["rows"])
        records.fill_sparse(self._pairs, state["pairs"])
        totals.n_learned, totals.n_columns, totals.n_ends = state["totals"]
        records.require_within(totals.n_columns, 0, COLUMNS + 1, "a count")
        records.require_within(totals.n_learned, 0, math.inf, "a count")


def column_of(symbol: int) -> int:
    return (symbol - FIRST_ID) % COLUMNS


_column_of = inline(column_of)


@kernel
def _next_to_judge(
    rows: np.ndarray, events: np.ndarray, start: int, stop: int, known: np.ndarray
) -> int:
    for index in range(start, stop):
        event = events[index]
        if event.signs & NEEDS_JUDGING or rows[event.slot].fault or not known[event.symbol]:
            return index
    return stop


@kernel
def _take(
    rows: np.ndarray,
    events: np.ndarray,
    start: int,
    stop: int,
    cell: np.ndarray,
    pairs: np.ndarray,
    marks: np.ndarray,
    surprises: np.ndarray,
    oddities: np.ndarray,
) -> int:
    totals = cell[0]
    for index in range(start, stop):
        event = events[index]
        tally = rows[event.slot]
        if event.signs & OPENS:
            _clear(tally)
        if not totals.is_per_stream:
            _add(surprises, event.bits)
        elif event.bits > tally.peak:
            tally.peak = event.bits
        if event.symbol == END_ID:
            totals.n_ends += 1
            if _finish(totals, tally, pairs, marks, surprises, oddities):
                return index
        elif event.symbol == UNTRACKED:
            tally.is_partial = 1
        else:
            column = _column_of(event.symbol)
            while column >= totals.n_columns:
                _widen(totals, pairs)
            if tally.counts[column] < 255:
                tally.counts[column] += 1
    return stop


@inline
def _clear(tally: Any) -> None:
    tally.peak = 0
    tally.fault = 0
    tally.has_alarmed = 0
    tally.is_partial = 0
    tally.is_excused = 0
    for column in range(COLUMNS):
        tally.counts[column] = 0


@outline
def _widen(totals: Any, pairs: np.ndarray) -> None:
    """Take another column into use. Every stream so far had a count of zero in it."""
    new = totals.n_columns * LEVELS
    for mark in range(new):
        pairs[new, mark] = pairs[mark, new] = pairs[mark, mark]
    pairs[new, new] = totals.n_learned
    totals.n_columns += 1


@inline
def _add(histogram: np.ndarray, bits: float) -> None:
    if bits >= 0:
        histogram[int(min(bits * STEPS, BINS - 1))] += 1


@outline
def _finish(
    totals: Any,
    tally: Any,
    pairs: np.ndarray,
    marks: np.ndarray,
    surprises: np.ndarray,
    oddities: np.ndarray,
) -> bool:
    tally.fault = 0
    if totals.is_per_stream:
        _add(surprises, tally.peak)
    if tally.is_partial or tally.has_alarmed:
        return False
    _find_marks(totals, tally, marks)
    _find_oddest(totals, pairs, marks)
    if totals.bits > totals.limit:
        return True
    _add(oddities, totals.bits)
    if totals.learns:
        _learn(totals, pairs, marks)
    return False


@inline
def _find_marks(totals: Any, tally: Any, marks: np.ndarray) -> None:
    for column in range(totals.n_columns):
        count = int(tally.counts[column])
        marks[column] = column * LEVELS + min(count, 6) + (count > 13)


@inline
def _find_oddest(totals: Any, pairs: np.ndarray, marks: np.ndarray) -> None:
    least = 1.0
    for given in range(totals.n_columns):
        one = marks[given]
        alone = float(pairs[one, one])
        rarest = pairs[one, one]
        for column in range(totals.n_columns):
            rarest = min(rarest, pairs[one, marks[column]])
        if float(rarest) + UNSEEN >= least * (alone + 1) and alone >= least * totals.n_learned + 1:
            continue  # no count is rare enough, given this one
        for column in range(totals.n_columns):
            # Given itself, a count is judged against all streams.
            n_cases = (totals.n_learned if column == given else alone) + 1
            both = float(pairs[one, marks[column]]) + UNSEEN
            if both < least * n_cases and marks[column] % LEVELS:
                both += _borrowed(pairs, one, column)
            if both < least * n_cases:
                least = both / n_cases
                totals.culprit = column
    totals.bits = -math.log2(least)


@inline
def _borrowed(pairs: np.ndarray, given: int, column: int) -> float:
    """What a count gains from its symbol's other counts above zero, as far as those vary."""
    present = commonest = together = 0.0
    for mark in range(column * LEVELS + 1, (column + 1) * LEVELS):
        alone = float(pairs[mark, mark])
        present += alone
        commonest = max(commonest, alone)
        together += alone if column == given // LEVELS else float(pairs[given, mark])
    return BORROWING * together * (1 - commonest / present) if present else 0.0


@outline
def _learn(totals: Any, pairs: np.ndarray, marks: np.ndarray) -> None:
    for given in range(totals.n_columns):
        one = marks[given]
        for column in range(totals.n_columns):
            pairs[one, marks[column]] += np.float32(1)
    totals.n_learned += 1
    if totals.n_learned > MOST_STREAMS:
        totals.n_learned /= 2
        for place in range(pairs.size):
            pairs.flat[place] /= 2


@kernel
def _finish_one(
    rows: np.ndarray,
    slot: int,
    cell: np.ndarray,
    pairs: np.ndarray,
    marks: np.ndarray,
    surprises: np.ndarray,
    oddities: np.ndarray,
) -> bool:
    return _finish(cell[0], rows[slot], pairs, marks, surprises, oddities)


@kernel
def _learn_one(
    rows: np.ndarray, slot: int, cell: np.ndarray, pairs: np.ndarray, marks: np.ndarray
) -> None:
    _find_marks(cell[0], rows[slot], marks)
    _learn(cell[0], pairs, marks)
