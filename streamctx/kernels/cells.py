"""The cells of lines, found and numbered without a Python object for each.

`data` is lines that each end in a newline, and then `PADDING` bytes. A span is a cell's start and
stop in it.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import inline, kernel, prefetch
from streamctx.kernels.jit.words import PADDING, count_until, word_at

_NEWLINE, _SPACE, _QUOTE = b'\n "'
_MIXER = 0x2545F4914F6CDD1D


@inline
def _first_of(data: np.ndarray, at: int, one: int, other: int) -> int:
    """The place of the next byte that is `one` or `other`."""
    while True:
        n_passed = count_until(data, at, one, other)
        at += n_passed
        if n_passed < PADDING:
            return at


@kernel
def find_cells(data: np.ndarray, delimiter: int, slots: np.ndarray, spans: np.ndarray) -> bool:
    """Note the spans of the wanted cells, if every line is one plain, full row.

    `slots` has an entry for each column: its place in `spans`, or -1. `spans[slot, row]` is set to
    what lies inside any quotes.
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
                at = stop = _first_of(data, at, delimiter, _NEWLINE)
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
    while True:
        at = _first_of(data, at, _QUOTE, _NEWLINE)
        if not (passes_doubled and data[at] == _QUOTE and data[at + 1] == _QUOTE):
            return at
        at += 2


@kernel
def join_cells(data: np.ndarray, spans: np.ndarray, ending: int, out: np.ndarray) -> int:
    """Write each cell and an `ending` into `out`. Returns the bytes written."""
    n_out = 0
    for row in range(len(spans)):
        for at in range(spans[row, 0], spans[row, 1]):
            out[np.uint64(n_out)] = data[np.uint64(at)]
            n_out += 1
        out[n_out] = ending
        n_out += 1
    return n_out


@kernel
def number_cells(
    data: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    texts: np.ndarray,
    seed: int,
    next_code: int,
    codes: np.ndarray,
    firsts: np.ndarray,
) -> int:
    """Give each cell the code of its text. Returns how many texts are new, or -1 if room ran out.

    Those get the codes from `next_code` on, and their first rows are listed in `firsts`, which is
    as long as codes are left. `table` is a hash table of places in `texts`, a power of two in
    length. There a text is a word for its code and length, and then its bytes. `texts[0]` is the
    last place in use.
    """
    mask = len(table) - 1
    for row in range(len(spans)):
        codes[row] = _hash(data, spans[row, 0], spans[row, 1], seed) & mask
        prefetch(table, codes[row])
    n_new = 0
    for row in range(len(spans)):
        if row + 8 < len(spans):
            prefetch(texts, table[codes[row + 8]])
        start = spans[row, 0]
        stop = spans[row, 1]
        place = codes[row]
        while table[place] and not _is_same(data, start, stop, texts, table[place]):
            place = (place + 1) & mask
        if not table[place]:
            if n_new == len(firsts) or texts[0] + (stop - start) // 8 + 2 >= len(texts):
                return -1
            table[place] = _keep(data, start, stop, texts, next_code + n_new)
            firsts[n_new] = row
            n_new += 1
        codes[row] = texts[table[place]] >> 32
    return n_new


@inline
def _word_within(data: np.ndarray, at: int, stop: int) -> int:
    """Up to eight bytes."""
    word = word_at(data, at)
    return word if stop - at >= 8 else word & ((1 << (8 * (stop - at))) - 1)


@inline
def _hash(data: np.ndarray, start: int, stop: int, seed: int) -> int:
    digest = np.int64(seed)
    for at in range(start, stop, 8):
        digest = (digest ^ _word_within(data, at, stop)) * _MIXER
        digest ^= digest >> 32
    return int((digest * _MIXER) >> 32)


@inline
def _is_same(data: np.ndarray, start: int, stop: int, texts: np.ndarray, place: int) -> bool:
    if (texts[place] & 0xFFFFFFFF) != stop - start:
        return False
    for at in range(start, stop, 8):
        place += 1
        if texts[place] != _word_within(data, at, stop):
            return False
    return True


@inline
def _keep(data: np.ndarray, start: int, stop: int, texts: np.ndarray, code: int) -> int:
    place = texts[0] + 1
    texts[place] = (code << 32) | (stop - start)
    texts[0] = place
    for at in range(start, stop, 8):
        texts[0] += 1
        texts[texts[0]] = _word_within(data, at, stop)
    return place
