"""Check lines of JSON, and find the spans of some fields, without building any value.

`data` is as in `cells`. A step returns the place after what it has read, or -1 if that is not JSON.

msgspec decodes the values, and any block that is refused here. It does not read every line because
it must make an object of each cell, which doubles the time of parsing.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.cells import first_of, word_within
from streamctx.kernels.jit import inline, kernel, outline
from streamctx.kernels.jit.words import word_at
from streamctx.kernels.text import is_digit

_MOST_NESTED = 60
_LONGEST_NUMBER = 100
_NEWLINE, _SPACE, _TAB, _QUOTE, _BACKSLASH, _COLON, _COMMA = b'\n \t"\\:,'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END = b"{}[]"
_MINUS, _PLUS, _POINT, _ZERO, _A, _E, _F, _U = b"-+.0aefu"
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_IS_ESCAPE = np.isin(np.arange(256), list(b'"\\/bfnrt'))


@kernel
def find_fields(data: np.ndarray, names: np.ndarray, places: np.ndarray, spans: np.ndarray) -> bool:
    """Note where the named fields' values are, if every line is one object.

    `places` holds the names' spans in `names`, with their quotes. `spans[name, row]` is left as it
    is where a line lacks the field.
    """
    at = 0
    for row in range(spans.shape[1]):
        at = _past_blanks(data, at)
        if data[at] != _OBJECT:
            return False
        while True:
            name = _past_blanks(data, at + 1)
            name_end = _past_string(data, name)
            start = _past_colon(data, name_end)
            if start < 0:
                return False
            is_nested = data[start] == _OBJECT or data[start] == _ARRAY
            stop = _past_nested(data, start) if is_nested else _past_scalar(data, start)
            if stop < 0:
                return False
            for field in range(len(places)):
                if _is_name(data, name, name_end, names, places[field, 0], places[field, 1]):
                    spans[field, row, 0] = start
                    spans[field, row, 1] = stop
            at = _past_blanks(data, stop)
            if data[at] != _COMMA:
                break
        if data[at] != _OBJECT_END:
            return False
        at = _past_blanks(data, at + 1)
        if data[at] != _NEWLINE:
            return False
        at += 1
    return True


@inline
def _is_name(data: np.ndarray, at: int, end: int, names: np.ndarray, start: int, stop: int) -> bool:
    if end - at != stop - start:
        return False
    while at < end and word_within(data, at, end) == word_within(names, start, stop):
        at += 8
        start += 8
    return at >= end


@outline
def _past_nested(data: np.ndarray, at: int) -> int:
    opened = 1  # and then a bit for each open bracket: whether it is an object's
    while at >= 0:
        if data[at] == _OBJECT or data[at] == _ARRAY:
            opened = (opened << 1) | int(data[at] == _OBJECT)
            at = _past_blanks(data, at + 1)
            if opened >> _MOST_NESTED:
                return -1
            if data[at] != _closer(opened):
                at = _next_value(data, at, opened)
                continue
        else:
            at = _past_scalar(data, at)
            if at < 0:
                return -1
        at = _past_blanks(data, at)
        while data[at] == _closer(opened):
            opened >>= 1
            if opened == 1:
                return at + 1
            at = _past_blanks(data, at + 1)
        at = _next_value(data, _past_blanks(data, at + 1), opened) if data[at] == _COMMA else -1
    return -1


@inline
def _closer(opened: int) -> int:
    return _OBJECT_END if opened & 1 else _ARRAY_END


@inline
def _next_value(data: np.ndarray, at: int, opened: int) -> int:
    return _past_colon(data, _past_string(data, at)) if opened & 1 else at


@inline
def _past_colon(data: np.ndarray, at: int) -> int:
    if at < 0:
        return -1
    at = _past_blanks(data, at)
    return _past_blanks(data, at + 1) if data[at] == _COLON else -1


@inline
def _past_scalar(data: np.ndarray, at: int) -> int:
    if data[at] == _QUOTE:
        return _past_string(data, at)
    if is_digit(data[at]) or data[at] == _MINUS:
        return _past_number(data, at)
    word = word_at(data, at)
    if (word & 0xFFFFFFFF) == _TRUE or (word & 0xFFFFFFFF) == _NULL:
        return at + 4
    return at + 5 if (word & 0xFFFFFFFFFF) == _FALSE else -1


@inline
def _past_string(data: np.ndarray, at: int) -> int:
    if data[at] != _QUOTE:
        return -1
    at += 1
    while at >= 0:
        at = first_of(data, at, _QUOTE, _BACKSLASH, _SPACE)
        if data[at] == _QUOTE:
            return at + 1
        at = _past_escape(data, at)
    return -1


@outline
def _past_escape(data: np.ndarray, at: int) -> int:
    if data[at] != _BACKSLASH:
        return -1
    if data[at + 1] != _U:
        return at + 2 if _IS_ESCAPE[data[at + 1]] else -1
    for digit in range(at + 2, at + 6):
        if not (is_digit(data[digit]) or _A <= (data[digit] | 32) <= _F):
            return -1
    return at + 6


@inline
def _past_number(data: np.ndarray, start: int) -> int:
    at = start + int(data[start] == _MINUS)
    at = at + 1 if data[at] == _ZERO else _past_digits(data, at)
    if at >= 0 and data[at] == _POINT:
        at = _past_digits(data, at + 1)
    if at >= 0 and (data[at] | 32) == _E:
        at = _past_digits(data, at + 1 + int(data[at + 1] == _PLUS or data[at + 1] == _MINUS))
    return at if at - start <= _LONGEST_NUMBER else -1


@inline
def _past_digits(data: np.ndarray, start: int) -> int:
    at = start
    while is_digit(data[np.uint64(at)]):
        at += 1
    return at if at > start else -1


@inline
def _past_blanks(data: np.ndarray, at: int) -> int:
    while data[np.uint64(at)] == _SPACE or data[np.uint64(at)] == _TAB:
        at += 1
    return at
