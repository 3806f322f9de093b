"""Texts as the bytes that kernels scan, and the tests of a byte that those share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamctx.kernels.compiling import inline


def as_lines(texts: Sequence[str]) -> np.ndarray:
    """UTF-8 with a newline after each text. One within a text becomes a blank."""
    joined = "\n".join([*texts, ""])
    if joined.count("\n") != len(texts):
        joined = "".join(text.replace("\n", " ") + "\n" for text in texts)
    return np.frombuffer(joined.encode("utf-8", "replace"), np.uint8)


@inline
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@inline
def is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122
