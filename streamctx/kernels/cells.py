"""The cells of delimited lines, found and numbered without a Python object for each."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import inline, kernel

_NEWLINE, _SPACE, _QUOTE = b'\n "'


@kernel
def find_cells(data: np.ndarray, delimiter: int, slots: np.ndarray, spans: np.ndarray) -> bool:
    """Note where the wanted cells start and stop, if every line is one plain, full row.

    `slots` has an entry for each column: its place in `spans`, or -1. `spans[slot, row]` is set to
    a cell's start and stop, inside any quotes. Every line ends in a newline.
    """
    at = 0
    for row in range(spans.shape[1]):
        for column in range(len(slots)):
            slot = slots[column]
            while data[at] == _SPACE:
                at += 1
            if data[at] == _QUOTE:
                start = at + 1
                stop = _closing_quote(data, start, slot < 0)
                if data[stop] != _QUOTE:
                    return False
                at = stop + 1
            else:
                start = at
                while data[at] != delimiter and data[at] != _NEWLINE:
                    at += 1
                stop = at
            if data[at] != (delimiter if column < len(slots) - 1 else _NEWLINE):
                return False
            if slot >= 0:
                spans[slot, row, 0] = start
                spans[slot, row, 1] = stop
            at += 1
    return True


@inline
def _closing_quote(data: np.ndarray, at: int, passes_doubled: bool) -> int:
    """The next quote, or else the line's end."""
    while data[at] != _NEWLINE:
        if data[at] == _QUOTE:
            if not (passes_doubled and data[at + 1] == _QUOTE):
                break
            at += 1
        at += 1
    return at


@kernel
def number_cells(
    data: np.ndarray, spans: np.ndarray, table: np.ndarray, codes: np.ndarray, out: np.ndarray
) -> int:
    """Give equal cells one code, by first arrival, and write each once, as a line of `out`.

    `table` is zeros, a power of two in length, and longer than `spans`. It comes to hold the first
    row of each value, plus one. Returns the bytes written.
    """
    mask = len(table) - 1
    n_distinct = 0
    n_out = 0
    for row in range(len(spans)):
        start = spans[row, 0]
        stop = spans[row, 1]
        place = _hash(data, start, stop) & mask
        while table[place] and not _is_same(data, start, stop, spans, table[place] - 1):
            place = (place + 1) & mask
        if table[place]:
            codes[row] = codes[table[place] - 1]
            continue
        table[place] = row + 1
        codes[row] = n_distinct
        n_distinct += 1
        for at in range(start, stop):
            out[n_out] = data[at]
            n_out += 1
        out[n_out] = _NEWLINE
        n_out += 1
    return n_out


@inline
def _hash(data: np.ndarray, start: int, stop: int) -> int:
    digest = 0
    for at in range(start, stop):
        digest = (257 * digest + int(data[at])) & 0x7FFFFFFF
    return (digest * 0x9E3779B1) >> 24


@inline
def _is_same(data: np.ndarray, start: int, stop: int, spans: np.ndarray, row: int) -> bool:
    other = spans[row, 0]
    if spans[row, 1] - other != stop - start:
        return False
    difference = 0
    for offset in range(stop - start):
        difference |= data[start + offset] ^ data[other + offset]
    return difference == 0
