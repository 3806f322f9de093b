"""Lines that stay one text until somebody needs them apart, which the fast parsers do not."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamctx.kernels.jit.words import PADDING


class Unsplit(Sequence[str]):
    """Reads like the list of the lines. They are given in UTF-8, each with its newline."""

    def __init__(self, lines: bytes) -> None:
        self._bytes = lines + bytes(PADDING)
        self.data = np.frombuffer(self._bytes, np.uint8)
        self._length = count_lines(self.data)

    @classmethod
    def of(cls, text: str) -> Unsplit:
        """`text.split("\\n")`"""
        return cls(text.encode("utf-8", "surrogatepass") + b"\n")

    def _from(self, start: int) -> list[str]:
        return str(self.data[start : -PADDING - 1].data, "utf-8", "surrogatepass").split("\n")

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self._from(0)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if index == -1:
            return self._from(self._bytes.rfind(b"\n", 0, -PADDING - 1) + 1)[0]
        return self._lines[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)


def padded(*parts: bytes) -> np.ndarray:
    """Whole lines, as `kernels.cells` takes them."""
    return np.frombuffer(b"".join([*parts, bytes(PADDING)]), np.uint8)


def count_lines(data: Any) -> int:
    """`data.count(b"\\n")`, several times as fast."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def data_of(lines: Sequence[str]) -> np.ndarray | None:
    """The lines as `kernels.cells` takes them; None if there are none, or one holds a newline."""
    unsplit = lines if isinstance(lines, Unsplit) else Unsplit.of("\n".join(lines))
    return unsplit.data if len(unsplit) == len(lines) else None
