"""Lines that stay one text until somebody needs them apart, which the fast parsers do not."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamctx.kernels.jit.words import PADDING

_ENDING = b"\n" + bytes(PADDING)


class Unsplit(Sequence[str]):
    """Reads like `text.split("\\n")`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.data = np.frombuffer(text.encode("utf-8", "surrogatepass") + _ENDING, np.uint8)
        self._length = count_lines(self.data)

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._text[self._text.rfind("\n") + 1 :] if index == -1 else self._lines[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)


def count_lines(data: Any) -> int:
    """`data.count(b"\\n")`, several times as fast."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def data_of(lines: Sequence[str]) -> np.ndarray | None:
    """The lines as `kernels.cells` takes them; None if there are none, or one holds a newline."""
    unsplit = lines if isinstance(lines, Unsplit) else Unsplit("\n".join(lines))
    return unsplit.data if len(unsplit) == len(lines) else None
