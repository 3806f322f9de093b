"""Signs, in a source's first events, that a model will not learn from it what was meant."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from streamctx.events.batch import Batch
from streamctx.events.formats.values import is_number
from streamctx.events.recipe import LETTERS, TABLES, Recipe
from streamctx.symbols import END

FEWEST = 100  # events that are enough to judge by
MOST = 5000
NEARLY_ALL = 0.9
_STUCK = 0.75  # of a series' moves, which stay in their bin; by chance, at most half would


class Doubts:
    """Looks at the first events once, and then costs nothing."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._events: list[tuple[Any, Any, Any]] = []
        self._is_done = recipe.format in LETTERS or bool(recipe.change)

    def about(self, batch: Batch, values: Sequence[Any]) -> str | None:
        """`values` are the batch's symbols before the stages."""
        if self._is_done:
            return None
        events = zip(batch.keys or itertools.repeat(None), values[:MOST], batch.symbols)
        self._events += [event for event in events if event[2] is not None and event[2] is not END]
        if len(self._events) < FEWEST:
            return None
        self._is_done = True
        of_symbols = self._all_new() if self._recipe.quantize is None else self._trending()
        of_streams = self._unmatched(batch) if self._recipe.by_pattern else None
        return " ".join(filter(None, (of_symbols, of_streams))) or None

    def _unmatched(self, batch: Batch) -> str | None:
        first = f"the first {len(self._events):,} lines"
        if all(key is None for key, _, _ in self._events):
            return f"--by-pattern matches none of {first}, so they form one stream."
        if batch.times is None:
            return (
                f"No time was found in {first}, so nothing is known of how long steps take. "
                "Times such as 2024-01-31 09:30:00 are understood."
            )
        return None

    def _all_new(self) -> str | None:
        symbols = [symbol for _, _, symbol in self._events]
        if (n_new := len(set(symbols))) < NEARLY_ALL * len(symbols):
            return None
        return (
            f"Nearly every symbol is new ({n_new:,} of the first {len(symbols):,}), so there is "
            f"little to learn, and nothing will stand out. {self._remedy(str(symbols[-1]))}"
        )

    def _remedy(self, example: str) -> str:
        if is_number(example):
            lines = "" if self._recipe.format in (*TABLES, "lines", "words") else "--format lines "
            return f"If they are measurements, use {lines}--quantize 4."
        if self._recipe.format in TABLES:
            return "If they are messages, add --templates; if not, choose another --symbol."
        if self._recipe.format == "log":
            return "Pass on only the part of each line that says what happened."
        return "If these are lines of a log, use --format log, with a new state file."

    def _trending(self) -> str | None:
        """Levels that wander move in steps that are small beside the bins, or keep leaving them."""
        last: dict[Any, tuple[Any, Any]] = {}
        stays = []
        for key, value, symbol in self._events:
            if key in last and last[key][0] != value:
                stays.append(last[key][1] == symbol)
            last[key] = value, symbol
        if len(stays) < FEWEST / 2 or sum(stays) < _STUCK * len(stays):
            return None
        return (
            f"The numbers trend or wander: {sum(stays) / len(stays):.0%} of their moves stay in "
            "the same bin, so a high score will mean little. To learn the moves, use "
            "--change return (for prices) or --change difference."
        )
