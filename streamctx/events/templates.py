"""Raw log lines to symbols."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from river import base

from streamctx import sequences
from streamctx.kernels.templates import templates_in
from streamctx.kernels.text import as_lines
from streamctx.snapshot import Snapshotted
from streamctx.symbols import is_gap

_CHUNK = 2048  # lines, whose bytes stay in the processor's cache


class Templates(Snapshotted, base.Transformer):
    """Turns a raw log line into its template: the line with a star for whatever varies.

    Numbers, times, addresses, paths and users' names vary. A template depends on its line alone,
    so it means the same in every run and every shard, and nothing is held in memory.
    A line of one word stays as it is. A blank line, None and NaN give None, a gap.

    Parameters
    ----------
    on
        The field or fields that `transform_one` rewrites. The default is every field that holds
        text. Other fields pass through.

    Examples
    --------
    >>> Templates().update("2024-01-31 09:30:00 ERROR job 17 failed after 250 ms (user=ada)")
    '* ERROR job * failed after * (user=*)'
    """

    def __init__(self, on: Any = None) -> None:
        self.on: Any = on

    def update(self, line: str | None) -> str | None:
        """The line's template."""
        return templates_of([line])[0]

    def update_many(self, lines: Iterable[str | None]) -> list[str | None]:
        """The same as `update` in a loop, and much faster."""
        if isinstance(lines, str | bytes):
            raise TypeError("update_many takes a list of lines. For one line, use update.")
        templates: list[str | None] = []
        for chunk, _ in sequences.paired_chunks(sequences.sliceable(lines, "lines"), None, _CHUNK):
            templates += templates_of(sequences.as_list(chunk))
        return templates

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        if self.on is None:
            names = [name for name, value in x.items() if isinstance(value, str)]
        else:
            names = self.on if isinstance(self.on, list) else [self.on]
        try:
            return x | dict(zip(names, templates_of([x[name] for name in names])))
        except KeyError as error:
            raise ValueError(f"x has no field {error}. Its fields are: {list(x)}.") from None

    def _state(self) -> dict[str, Any]:
        return {"on": self.on}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Templates:
        return cls(state["on"])


def templates_of(lines: Sequence[Any]) -> list[Any]:
    try:
        return templates_in(as_lines(lines))
    except TypeError:
        return templates_in(as_lines(list(map(_text, lines))))


def _text(line: Any) -> str:
    if isinstance(line, str):
        return line
    if is_gap(line):
        return ""
    raise TypeError(f"Templates takes lines of text, not {reprlib.repr(line)}. Convert it first.")
