"""Bytes that arrive in any pieces, as events."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamctx.events import (
    MAX_LINE,
    Batch,
    LineParser,
    Problem,
    Recipe,
    TableParser,
    line_parser,
    recipe_for,
)
from streamctx.events.files import BLOCK
from streamctx.events.formats.spans import Interner
from streamctx.events.recipe import format_by_name
from streamctx.events.unsplit import count_lines


class ParsedSource:
    """What the sources that follow a `Recipe` share. `options` are its fields.

    `lag` is what remains to be read, in `lag_unit`, as far as the source knows.
    """

    is_replayable = True
    lag_unit: str | None = None

    def __init__(self, titles: Sequence[str], follow: bool, options: dict[str, Any]) -> None:
        if options.get("fields"):
            raise ValueError("A watcher gives its model no further columns. Leave out fields=.")
        self.title = titles[0]  # what messages call it
        self.follow = follow
        self.lag = 0
        is_text = all(format_by_name(title) in (None, "chars") for title in titles)
        if is_text and not (options.get("format") or options.get("symbol")):
            has_numbers = options.get("quantize") or options.get("cuts")
            options = options | {"format": "lines" if has_numbers else "log"}
        self.recipe: Recipe = recipe_for(titles, **options)
        self.interner = Interner()  # one for all files, however many they are
        self.parser(self.title)  # it may refuse the format
        if not "a\n".encode(self.recipe.encoding).endswith(b"a\n"):
            raise ValueError(
                f"Text in {self.recipe.encoding} cannot be watched line by line. "
                f"Pipe it through: iconv -f {self.recipe.encoding} -t utf-8"
            )

    def parser(self, title: str, state: Mapping[str, Any] | None = None) -> LineParser:
        parser = line_parser(replace(self.recipe, order_by=None), title)
        if isinstance(parser, TableParser):
            parser.interner = self.interner
        if state:
            parser.restore(state)
        return parser


class Lines:
    """One file's lines. A half-written one is held back."""

    def __init__(
        self, source: ParsedSource, title: str, state: Mapping[str, Any] | None = None
    ) -> None:
        self._source = source
        self._title = title
        self._parser = source.parser(title, state["parser"] if state else None)
        self.n_lines: int = state["n_lines"] if state else 0  # whole ones
        self.held: bytes = state["held"][0] if state else b""
        self._is_too_long: bool = state["held"][1] if state else False  # `held` is only its end
        self._may_doubt = True  # until the first event, or the first doubt

    def state(self) -> dict[str, Any]:
        held = [self.held, self._is_too_long]
        return {"n_lines": self.n_lines, "held": held, "parser": self._parser.state()}

    def successor(self) -> Lines:
        """Those of the next file. A table keeps its header, unless that file brings its own."""
        lines = Lines(self._source, self._title)
        if self.n_lines:
            lines._parser.restore(self._parser.state())
            lines._parser.next_file()
        return lines

    def take(self, data: bytes) -> Batch:
        """The events of the lines that `data` completes. It is at most a BLOCK long."""
        if b"\0" in data:  # a hole, which truncation or a crash left before a line
            data = re.sub(b"\n\0+", b"\n", data if self.held else data.lstrip(b"\0"))
        if not self.n_lines and (self.held[:2] + data[:2]).startswith(b"\x1f\x8b"):
            raise ValueError(f"{self._title} is gzipped. Pipe it through zcat.")
        end = data.rfind(b"\n") + 1
        first_end = data.find(b"\n") if end else len(data)
        if self._source.recipe.format == "log" and len(self.held) + first_end > BLOCK:
            self.held = (self.held + data[:first_end])[:BLOCK]  # its template needs no more
            return self.take(data[first_end:]) if end else empty(self._title)
        if len(self.held) + first_end > MAX_LINE:
            self.held = b""
            self._is_too_long = True
        if not end:
            self.held += data
            return empty(self._title)
        whole = data[first_end:end] if self._is_too_long else self.held + memoryview(data)[:end]
        self.held = data[end:]
        first = self.n_lines + 1
        self.n_lines += count_lines(whole)
        batch = self._parser.parse_bytes(whole, first)
        if self._is_too_long:
            reason = f"is longer than the limit of {MAX_LINE:,} bytes."
            batch.problems.insert(0, self._parser.problem(first, reason))
            self._is_too_long = False
        self._may_doubt &= not batch.symbols
        return batch

    def finish(self) -> Batch:
        """What was held back, now that the file has ended."""
        last = self.take(b"\n" if self.held or self._is_too_long else b"")
        return Batch.joined([last, self._parser.finish()])

    def doubt(self) -> Problem | None:
        """Why no event has come, if waiting is unlikely to help. It is said once."""
        if not self._may_doubt:
            return None
        try:
            twin = self._source.parser(self._title, self._parser.state())
            twin.finish()  # it raises if a column is missing
            if b"\r" not in self.held.rstrip():
                return None
            message = f"{self._title} ends lines with CR alone. Pipe it through: tr '\\r' '\\n'"
        except ValueError as error:
            message = str(error)
        self._may_doubt = False
        return Problem(None, message)


class Positions(Sequence[Any]):
    """Numbers after a shift, or as "label:number". Few are ever looked at, so none is stored."""

    def __init__(self, numbers: Sequence[int], shift: int = 0, label: str = "") -> None:
        self._numbers = numbers
        self._shift = shift
        self._label = label

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Positions(self._numbers[index], self._shift, self._label)
        number = int(self._numbers[index]) + self._shift
        return f"{self._label}:{number}" if self._label else number


def numbered(batch: Batch, shift: int = 0, label: str = "") -> Batch:
    """Give a batch its positions, from its lines' numbers unless it has others."""
    numbers = batch.positions if batch.lines is None else batch.lines
    problems = [
        Problem(None if at is None else Positions([at], shift, label)[0], message)
        for at, message in batch.problems
    ]
    return replace(batch, positions=Positions(numbers, shift, label), problems=problems)


def empty(title: str, resume: Any = None) -> Batch:
    return Batch([], lines=[], positions=[], source=title, resume=resume)
