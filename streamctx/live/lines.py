"""Bytes that arrive in any pieces, as events."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from streamctx.events import MAX_LINE, Batch, LineParser, Problem, Recipe, line_parser, recipe_for


class ParsedSource:
    """What the sources that follow a `Recipe` share. `options` are its fields."""

    def __init__(self, title: str, time: str | None, options: dict[str, Any]) -> None:
        self.title = title  # what messages call it
        self.recipe: Recipe = recipe_for([title], time=time, **options)
        if self.recipe.format == "chars" and not options.get("format"):
            self.recipe = replace(self.recipe, format="lines")
        if time and not self.recipe.symbol:
            raise ValueError("--time names a column, so it needs --symbol to name one too.")
        self.parser()  # it may refuse the format
        if not "a\n".encode(self.recipe.encoding).endswith(b"a\n"):
            raise ValueError(
                f"Text in {self.recipe.encoding} cannot be watched line by line. "
                f"Pipe it through: iconv -f {self.recipe.encoding} -t utf-8"
            )

    def parser(self) -> LineParser:
        return line_parser(replace(self.recipe, order_by=None), self.title)


class Lines:
    """Holds a half-written line back. An event's position is its line, counted over all files."""

    def __init__(self, source: ParsedSource) -> None:
        self._source, self._parser = source, source.parser()
        self.held = b""
        self._is_too_long = False  # then `held` is only the line's latest part
        self._n_lines = 0  # whole ones, in this file
        self._n_earlier = 0  # in files before it
        self._may_doubt = True  # until the first event, or the first doubt

    def take(self, data: bytes) -> Batch:
        """The events of the lines that `data` completes. It is shorter than MAX_LINE."""
        if not self._n_lines and (self.held + data).startswith(b"\x1f\x8b"):
            raise ValueError(f"{self._source.title} is gzipped. Pipe it through zcat.")
        end, first, bad = data.rfind(b"\n") + 1, self._n_lines + 1, []
        first_end = data.find(b"\n") if end else len(data)
        if len(self.held) + first_end > MAX_LINE:
            self.held, self._is_too_long = b"", True
        if not end:
            self.held += data
            return self._events(Batch([], None, []))
        whole, self.held = self.held + data[:end], data[end:]
        if self._is_too_long:
            whole, self._is_too_long = data[first_end:end], False
            bad.append(
                self._parser.problem(first, f"is longer than the limit of {MAX_LINE:,} bytes.")
            )
        self._n_lines += whole.count(b"\n")
        batch = self._parser.parse_bytes(whole, first)
        batch.problems = bad + batch.problems
        return self._events(batch)

    def finish(self) -> Batch:
        """What was held back, now that the file has ended. Further data begins another file."""
        events = self.take(b"\n" if self.held or self._is_too_long else b"")
        rest = self._events(self._parser.finish())
        self._parser = self._source.parser()
        self._n_earlier, self._n_lines = self._n_earlier + self._n_lines, 0
        return Batch.joined([events, rest])

    def doubt(self) -> Problem | None:
        """Why no event has come, if waiting is unlikely to help. It is said once."""
        if not self._may_doubt:
            return None
        try:
            copy.deepcopy(self._parser).finish()  # it raises if a column is missing
            if b"\r" not in self.held.rstrip():
                return None
            message = (
                f"{self._source.title} ends lines with CR alone. Pipe it through: tr '\\r' '\\n'"
            )
        except ValueError as error:
            message = str(error)
        self._may_doubt = False
        return Problem(None, message)

    def _events(self, batch: Batch) -> Batch:
        self._may_doubt &= not batch.symbols
        shift, lines = self._n_earlier, batch.lines
        positions = [shift + line for line in lines] if shift else lines
        problems = [Problem(shift + line, message) for line, message in batch.problems]
        return replace(batch, positions=positions, problems=problems)

    def state(self) -> dict[str, Any]:
        return {
            "counts": [self._n_earlier, self._n_lines],
            "held": [self.held, self._is_too_long],
            "parser": self._parser.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._n_earlier, self._n_lines = state["counts"]
        self.held, self._is_too_long = state["held"]
        self._parser.restore(state["parser"])
