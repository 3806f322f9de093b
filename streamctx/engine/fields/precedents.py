"""How a stream will end, from the finished cases that were most like it."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import State
from streamctx.kernels.fields import casebook, precedents

_MEDIAN = np.array([0.5])
_MEDIAN_AND_INTERVAL = np.array([0.5, 0.1, 0.9])


class Precedents:
    """Finished cases that are like a stream.

    They have its last symbol. For a stream that has had no event they are first events, whose
    outcomes include themselves. With `needs_time`, any case will do where none has that symbol.
    """

    def __init__(self, store: State, slot: int, is_whole: bool, needs_time: bool) -> None:
        casebook.present.call(store.address, slot)
        self._size = len(store.cases) - 1
        self._newest = store.n_cases
        self._cases = cases = store.cases
        self._marks = store.case_marks[: min(store.n_cases + 1, self._size)]
        self._is_new = is_whole and not cases["length"][-1]
        if self._is_new:
            matches = cases["back"][: len(self._marks)] == 0
        else:
            matches = self._marks == store.case_marks[-1]
        self._chosen, recent = precedents.choose(
            cases, matches.nonzero()[0], self._newest, needs_time
        )
        if needs_time and not len(self._chosen):
            self._chosen, recent = precedents.choose(
                cases, np.arange(len(self._marks)), self._newest, True
            )
        tests = precedents.compare(
            cases, store.briefs, store.width, self._chosen, is_whole and not self._is_new
        )
        self._tests = np.concatenate([recent, tests])
        self._ends = (self._chosen + cases["to_end"][self._chosen]) & (self._size - 1)

    def __len__(self) -> int:
        return len(self._chosen)

    def chance(self, marks: list[int]) -> float:
        """That a symbol with one of these marks is still to come."""
        is_target = self._marks == marks[0] if len(marks) == 1 else np.isin(self._marks, marks)
        hits = precedents.followed(self._cases, self._chosen, is_target.nonzero()[0], self._is_new)
        return precedents.frequency(self._tests, hits, self._ends)

    def have_times(self) -> bool:
        return len(self) > 0 and not np.isnan(self._cases["seconds"][self._chosen]).any()

    def steps(self) -> int:
        return int(self._quantiles("steps", _MEDIAN)[0]) + self._is_new

    def seconds(self) -> list[float]:
        """The median, and the ends of the central 80%."""
        return self._quantiles("seconds", _MEDIAN_AND_INTERVAL)

    def _quantiles(self, outcome: str, levels: np.ndarray) -> list[float]:
        values = self._cases[outcome][self._chosen].astype(float)
        return precedents.quantiles(
            self._tests, values, values.argsort(), self._ends, levels
        ).tolist()
