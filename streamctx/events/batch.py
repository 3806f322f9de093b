"""A run of events, with where each came from."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streamctx.coded import Coded
from streamctx.events.unsplit import Unsplit
from streamctx.symbols import Symbol

_COLUMNS = ("symbols", "keys", "lines", "times", "texts", "positions", "order")


class Problem(NamedTuple):
    """Something was skipped at `position`; or, if that is None, the source has had trouble."""

    position: Any
    message: str

    @property
    def line(self) -> Any:
        """In a file, a position is a line's number."""
        return self.position


@dataclass
class Batch:
    """Events in order, as parallel columns. A column that the source lacks is None.

    A symbol of None is a gap, and a field's value of None is missing.
    """

    symbols: Sequence[Symbol]
    keys: Sequence[Symbol] | None = None  # None: all belong to the default stream
    lines: Any = None  # a sequence or array of line numbers, from 1
    times: Sequence[Any] | None = None  # dates are seconds since 1970
    fields: dict[str, Sequence[Any]] | None = None  # what came with each event, by name
    texts: Sequence[str] | None = None  # each event's line, as it was written
    order: Sequence[Any] | None = None  # what the events are yet to be sorted by
    problems: list[Problem] = field(default_factory=list)
    source: str | list[str] = ""  # the file's name, or one for each event where files are mixed
    opens: str | None = None  # the name of the file or record whose stream starts here
    positions: Any = None  # of a live source: what its reports call each event
    resume: Any = None  # of a live source: what it is given after a restart, to go on from here

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def bad(self) -> list[Problem]:
        """The lines that gave no event."""
        return self.problems

    def source_of(self, index: int) -> str:
        return self.source if isinstance(self.source, str) else self.source[index]

    def take(self, indices: Sequence[int]) -> Batch:
        """The events at those places, in that order."""
        return self.listed()._with_columns(lambda column: [column[index] for index in indices])

    def listed(self) -> Batch:
        """With lists in place of the columns that a fast parser has left in a compact form."""
        return self._with_columns(_as_list)

    def without(self, indices: Iterable[int]) -> Batch:
        return self.take(sorted(set(range(len(self))).difference(indices)))

    def _with_columns(self, change: Callable[[Any], Any]) -> Batch:
        columns = {name: getattr(self, name) for name in _COLUMNS}
        changed = {name: change(column) for name, column in columns.items() if column is not None}
        if self.fields:
            changed["fields"] = {name: change(column) for name, column in self.fields.items()}
        if not isinstance(self.source, str):
            changed["source"] = change(self.source)
        return replace(self, **changed)

    @staticmethod
    def joined(batches: Sequence[Batch]) -> Batch:
        """One or more batches as one, which resumes as the last does."""
        filled = [batch for batch in batches if len(batch)] or batches[:1]
        first = filled[0]
        columns: dict[str, Any] = {
            name: _chained(batch._column_or_nones(name) for batch in filled)
            for name in _COLUMNS
            if any(getattr(batch, name) is not None for batch in filled)
        }
        if first.fields:
            tables = [batch.fields or {} for batch in filled]
            columns["fields"] = {
                name: _chained(table[name] for table in tables) for name in first.fields
            }
        if not isinstance(first.source, str) or any(each.source != first.source for each in filled):
            columns["source"] = _chained(map(each.source_of, range(len(each))) for each in filled)
        problems = _chained(batch.problems for batch in batches)
        return replace(first, **columns, problems=problems, resume=batches[-1].resume)

    def _column_or_nones(self, name: str) -> Any:
        column = getattr(self, name)
        return [None] * len(self) if column is None else column

    @property
    def extras(self) -> dict[str, Any]:
        """The `fields` and `times` arguments of a model's calls, where the batch has them."""
        extras = {"fields": self.fields, "times": self.times}
        return {name: column for name, column in extras.items() if column is not None}

    def feed(self, model: Any, learn: bool = True) -> Any:
        """Pass the events to a model, and return their surprises."""
        return self.pass_to(model, model.update_many, learn=learn)

    def pass_to(self, model: Any, method: Callable[..., Any], **options: Any) -> Any:
        """Call one of a model's methods that take events in bulk."""
        if self.opens is not None:
            model.close()
        try:
            return method(self.symbols, self.keys, **options, **self.extras)
        except ValueError as error:
            place = f"{self.source_of(0)}, counting from line {self.lines[0]}"
            raise ValueError(f"{place}: {error}") from error


def _as_list(column: Any) -> Any:
    if isinstance(column, Coded) or (isinstance(column, np.ndarray) and column.dtype == float):
        return column.tolist()
    return list(column) if isinstance(column, Unsplit) else column


def _chained(columns: Iterable[Iterable[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(columns))
