"""Texts as the bytes that kernels scan, and the tests of a byte that those share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamctx.kernels.jit import inline

ESCAPE, _BRACKET = b"\x1b["


def as_lines(texts: Sequence[str]) -> np.ndarray:
    """UTF-8 with a newline after each text. One within a text, or a no-break space, is a blank."""
    joined = "\n".join([*texts, ""]).replace("\xa0", " ")
    data = np.frombuffer(joined.encode("utf-8", "replace"), np.uint8)
    if np.count_nonzero(data == ord("\n")) == len(texts):
        return data
    return as_lines([text.replace("\n", " ") for text in texts])


@inline
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@inline
def is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122


@inline
def past_colour(data: np.ndarray, at: int) -> int:
    """The end of a terminal's escape sequence."""
    at += 1
    if data[at] != _BRACKET:
        return at
    at += 1
    while 32 < data[at] < 64:
        at += 1
    return at + 1 if is_letter(data[at]) else at
