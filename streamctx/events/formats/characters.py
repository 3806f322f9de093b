"""The formats whose symbols are single characters or bytes: chars and bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamctx.events.batch import Batch


def char_batches(texts: Iterable[tuple[str, int]]) -> Iterator[Batch]:
    for text, first in texts:
        yield Batch(text, None, _line_numbers([len(line) + 1 for line in text.split("\n")], first))


def byte_batches(blocks: Iterable[bytes]) -> Iterator[Batch]:
    first = 1
    for block in blocks:
        lengths = [len(line) + 1 for line in block.split(b"\n")]
        yield Batch(block, None, _line_numbers(lengths, first))
        first += len(lengths) - 1


def _line_numbers(lengths: list[int], first: int) -> Any:
    """Each character's line. `lengths` count a line end after every line, the last included."""
    return np.repeat(np.arange(first, first + len(lengths)), lengths)[:-1]
