"""A run of events, with where each came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from streamctx.symbols import Symbol


class BadLine(NamedTuple):
    """A line that gave no event. `reason` completes the sentence "Line 7 ..."."""

    line: int
    reason: str

    def message(self, source: str) -> str:
        return f"{source}, line {self.line} {self.reason}"


@dataclass
class Batch:
    """Events in order, as parallel sequences. A symbol of None is a gap."""

    symbols: Sequence[Symbol]
    keys: list[Symbol] | None  # None: all belong to the default stream
    lines: Any  # a sequence or array of line numbers, from 1
    times: list[float] | None = None  # the `order_by` column; dates are seconds since 1970
    bad: list[BadLine] = field(default_factory=list)
    source: str | list[str] = ""  # the file's name, or one for each event where files are mixed
    opens: str | None = None  # the name of the file or record whose stream starts here

    def __len__(self) -> int:
        return len(self.symbols)

    def source_of(self, index: int) -> str:
        return self.source if isinstance(self.source, str) else self.source[index]

    def take(self, indices: Sequence[int]) -> Batch:
        """The events at those places, in that order."""

        def pick(values: Any) -> Any:
            return None if values is None else [values[index] for index in indices]

        return replace(
            self,
            symbols=pick(self.symbols),
            keys=pick(self.keys),
            lines=pick(self.lines),
            times=pick(self.times),
            source=self.source if isinstance(self.source, str) else pick(self.source),
        )

    def feed(self, model: Any, learn: bool = True) -> Any:
        """Pass the events to a model, and return their surprises."""
        if self.opens is not None:
            model.close()
        try:
            return model.update_many(self.symbols, self.keys, learn=learn)
        except ValueError as error:
            place = f"{self.source_of(0)}, counting from line {self.lines[0]}"
            raise ValueError(f"{place}: {error}") from error
