"""A log line's template: its words and punctuation, with a star for whatever varies.

A line is cut into pieces at blanks, brackets, quotes and the like. Each piece is judged by its own
spelling and by the words just beside it, never by other lines, so a template cannot change its
meaning. Stars with no word between them become one.
"""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from streamctx.kernels.jit import inline, kernel
from streamctx.kernels.text import ESCAPE, is_letter, past_colour

MAX_TEMPLATE = 2000  # bytes; the rest of a longer one is dropped

# What a byte is, as flags. Those of a piece are the union of its bytes'.
_BLANK = 1
_SEPARATOR = 2
_WIDE = 4  # begins a character of the scripts that put no blanks between words
_COLON = 8
_DOT = 16
_VARIES = 32  # digits, and the marks of paths and addresses
_LETTER = 64
_NOT_HEX = 128
_ENDS_PIECE = _BLANK | _SEPARATOR | _WIDE

# What a word means for itself or the next.
_PLAIN = 0
_VALUE = 1  # varies
_UNIT = 2  # belongs to the number before it
_VERDICT = 3  # says how something went, so it is always kept
_GRAMMAR = 4  # is nobody's name
_NAMING = 5  # the value after it is a name
_USER, _FOR, _FROM = 6, 7, 8  # as in "user ada" and "for ada from"
_METHOD = 9  # a path follows, and then perhaps a status
_STATUS = 10  # a status may follow
_DOMAIN = 11
_WORDS = {
    _VALUE: "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun null nil",
    _UNIT: "b kb mb gb tb kib mib gib byte bytes ns us ms s sec secs second seconds min minute "
    "minutes hour hours am pm",
    _VERDICT: "ok success successful succeeded fail fails failed failure err error fatal panic "
    "critical severe warn warning notice debug denied refused rejected aborted timeout",
    _NAMING: "username userid uid ruser logname account email host hostname rhost id name tag "
    "token path file filename",
    _USER: "user",
    _FOR: "for",
    _FROM: "from",
    _METHOD: "get post put patch delete",
    _STATUS: "status code statuscode http",
    _GRAMMAR: "is was has does did not can cannot could and or to in with login logout logon "
    "signup session request authentication unknown info",
    _DOMAIN: "com org net edu gov local internal",
}
_LONGEST = 12  # letters of a word that are compared, at five bits each
_SLOTS = 1021
_SHORTEST_HASH = 6  # letters from a to f that are taken for a number
_NEWLINE, _SPACE, _STAR, _EQUALS, _BRACKET, _BAR, _COMMA, _DASH = b"\n *=[|,-"
_ZERO, _FIVE, _QUOTE, _POINT, _UNDERSCORE, _D, _E, _I = b'05"._dei'


def _byte_kinds() -> np.ndarray:
    kinds = np.full(256, _NOT_HEX, np.uint8)
    kinds[0x80:] |= _LETTER
    kinds[0xE0:] = _WIDE
    kinds[: _SPACE + 1] = _BLANK
    for characters, kind in [
        (string.ascii_letters, _LETTER | _NOT_HEX),
        ("abcdefABCDEF", _LETTER),
        (string.digits + "/\\@", _VARIES),
        ("=,;()[]{}<>\"'`|", _SEPARATOR),
        (":", _COLON),
        (".", _DOT),
    ]:
        kinds[list(characters.encode())] = kind
    return kinds


def _word_table() -> np.ndarray:
    """Open addressing: each row is a packed word and its role."""
    table = np.zeros((_SLOTS, 2), np.int64)
    for role, words in _WORDS.items():
        for word in words.split():
            packed = 0
            for byte in word.encode()[:_LONGEST]:
                packed = (packed << 5) | (byte & 31)
            slot = packed % _SLOTS
            while table[slot, 0]:
                slot = (slot + 1) % _SLOTS
            table[slot] = packed, role
    return table


_KINDS = _byte_kinds()
_TABLE = _word_table()
_NESTING = np.array([(byte in b"([{<") - (byte in b")]}>") for byte in range(256)], np.int8)


def templates_in(data: np.ndarray) -> list[Any]:
    """The template of each of `as_lines`' lines. That of a blank one is None."""
    out = np.empty(2 * len(data), np.uint8)
    templates = str(out[: _scan(data, out)].data, "utf-8", "ignore").split("\n")[:-1]
    return templates if all(templates) else [template or None for template in templates]


@kernel
def _scan(data: np.ndarray, out: np.ndarray) -> int:
    """Write each line's template, and return the bytes written. Every line ends in a newline.

    `out` is twice as long as `data`.
    """
    at = 0
    n_out = 0
    while at < len(data):
        while data[at] == _SPACE:
            at += 1
        word_end = _lone_word_end(data, at)
        if word_end > at:
            stop = _copy(data, at, word_end, out, n_out, n_out + MAX_TEMPLATE)
            at = word_end
        else:
            at, stop = _scan_line(data, at, out, n_out)
        while stop > n_out and out[stop - 1] == _SPACE:
            stop -= 1
        out[stop] = _NEWLINE
        n_out = stop + 1
        while data[at] != _NEWLINE:
            at += 1
        at += 1
    return n_out


@inline
def _lone_word_end(data: np.ndarray, start: int) -> int:
    """Where the line's only word ends, or `start` if it has more. Bars and commas part words."""
    stop = start
    while not _KINDS[data[stop]] & (_BLANK | _WIDE) and data[stop] not in (_BAR, _COMMA):
        stop += 1
    at = stop
    while _KINDS[data[at]] & _BLANK and data[at] != _NEWLINE:
        at += 1
    return stop if data[at] == _NEWLINE else start


@inline
def _scan_line(data: np.ndarray, at: int, out: np.ndarray, first: int) -> tuple[int, int]:
    """How far the line was read, and where its template ends in `out`."""
    line = at
    n_out = first
    star = -1  # the place of the last star, if no word has come since
    outer = -1  # that of the star before the brackets that are open now
    before = _PLAIN  # the last piece's role
    last_stop = at  # where that piece ended
    n_pieces = 0
    has_word = False
    while data[at] != _NEWLINE and n_out - first < MAX_TEMPLATE:
        kind = _KINDS[data[at]]
        if kind & _BLANK:
            if data[at] == ESCAPE:
                at = past_colour(data, at)
                continue
            if n_out > first and out[n_out - 1] != _SPACE:
                out[n_out] = _SPACE
                n_out += 1
            at += 1
            continue
        if kind & (_SEPARATOR | _COLON) or (kind & _DOT and _KINDS[data[at + 1]] != _VARIES):
            out[n_out] = data[at]
            n_out += 1
            if _NESTING[data[at]] < 0 and outer >= 0 and _nesting(out, outer, n_out) == 0:
                star = outer  # brackets without a word in them are part of the star before
                n_out = star + 1
            at += 1
            continue

        start = at
        at, kinds = _piece(data, start)
        role = _PLAIN if kinds & (_VARIES | _DOT | _WIDE) else _role(data, start, at)
        if star >= 0 and not has_word and data[at] == _NEWLINE and is_letter(data[start]):
            varies = False  # all that the line says, as in "09:30:00 E42"
        elif kinds & _VARIES:
            varies = not (before == _STATUS and _is_server_error(data, start, at))
        elif role == _UNIT and star >= 0 and start == last_stop + 1:
            varies = True
        elif role == _VERDICT or role == _GRAMMAR:
            varies = False
        else:
            varies = (
                role == _VALUE
                or (not kinds & (_NOT_HEX | _DOT) and _is_hash(data, start, at))
                or (kinds & _DOT != 0 and _is_address(data, start, at))
                or (before != _PLAIN and _is_named(data, last_stop, start, at, before))
                or (at == start + 1 and data[start] == _DASH and _is_amid_values(data, start, star))
                or (star >= 0 and not has_word and _is_host(data, line, at, n_pieces))
            )

        if not varies:
            n_out = _copy(data, start, at, out, n_out, first + MAX_TEMPLATE)
            if kinds & (_LETTER | _WIDE | _VARIES):
                star = outer = -1
                has_word = True
        else:
            depth = _nesting(out, star, n_out) if star >= 0 else -1
            if depth:
                star = n_out
            if depth < 0:
                outer = star
            out[star] = _STAR
            n_out = star + 1
            if kinds & _NOT_HEX and kinds & _LETTER:
                n_out = _copy_verdict(data, start, at, out, n_out)
                if n_out > star + 1:
                    star = outer = -1
            is_request = data[at] == _QUOTE and _role(data, start, min(start + 4, at)) == _STATUS
            role = _STATUS if is_request or before == _METHOD else _PLAIN
        before = role
        last_stop = at
        n_pieces += 1
    return at, n_out


@inline
def _piece(data: np.ndarray, start: int) -> tuple[int, int]:
    """Where the piece ends, without a closing dot or colon, and the kinds of its bytes."""
    at = start
    if _KINDS[data[at]] & _WIDE:
        while data[at] >= 0x80:
            at += 1
        return at, _WIDE | _NOT_HEX
    kinds = 0
    while True:
        kind = int(_KINDS[data[at]])
        if kind & (_ENDS_PIECE | _COLON | _DOT):
            if kind & _ENDS_PIECE or _KINDS[data[at + 1]] & (_ENDS_PIECE | _DOT):
                return at, kinds
            is_label = not kinds & _VARIES and (kinds & _NOT_HEX != 0 or at - start > 4)
            if kind & _COLON and is_label:  # unlike the parts of an IPv6 or a MAC address
                return at, kinds
        kinds |= kind
        at += 1


@inline
def _role(data: np.ndarray, start: int, stop: int) -> int:
    packed = 0
    for at in range(start, min(stop, start + _LONGEST)):
        if not is_letter(data[at]):
            is_id = stop - start > 3 and data[stop - 3] == _UNDERSCORE and data[stop - 2] == _I
            return _NAMING if is_id and data[stop - 1] == _D else _PLAIN  # as in order_id
        packed = (packed << 5) | (int(data[at]) & 31)
    slot = packed % _SLOTS
    while _TABLE[slot, 0] and _TABLE[slot, 0] != packed:
        slot = (slot + 1) % _SLOTS
    return _TABLE[slot, 1]


@inline
def _is_server_error(data: np.ndarray, start: int, stop: int) -> bool:
    """500 to 509, the one kind of number that says what happened."""
    return stop - start == 3 and data[start] == _FIVE and data[start + 1] == _ZERO


@inline
def _is_hash(data: np.ndarray, start: int, stop: int) -> bool:
    """Whether letters from a to f are a number that happens to have no digit."""
    return stop - start >= _SHORTEST_HASH or (start > 0 and data[start - 1] == _EQUALS)


@inline
def _is_address(data: np.ndarray, start: int, stop: int) -> bool:
    """Whether a dotted name is a host, a file or a package, unlike a class or an event's name."""
    last = stop
    while data[last - 1] != _POINT:
        last -= 1
    if data[last] < 97:  # a capital
        return False
    if stop - last <= 3 or _role(data, last, stop) == _DOMAIN:
        return True
    return data[start + 3] == _POINT and _role(data, start, start + 3) == _DOMAIN


@inline
def _is_named(data: np.ndarray, gap: int, start: int, stop: int, before: int) -> bool:
    """Whether the word before, which ended at `gap`, shows that this one is somebody's name."""
    is_spaced = start == gap + 1 and data[gap] == _SPACE
    if before == _FOR or (before == _USER and is_spaced):
        if is_spaced and data[stop] == _SPACE and _next_role(data, stop + 1) == _FROM:
            return True
        return before == _USER and not _is_verb(data, start, stop)
    if (before != _NAMING and before != _USER) or data[stop] == _EQUALS:
        return False
    if data[gap] == _EQUALS:
        return start == gap + 1 or (start == gap + 2 and data[gap + 1] != _SPACE)
    return data[start - 1] == data[stop] and _KINDS[data[stop]] == _SEPARATOR  # in quotes


@inline
def _next_role(data: np.ndarray, start: int) -> int:
    stop = start
    while is_letter(data[stop]):
        stop += 1
    return _role(data, start, stop)


@inline
def _is_verb(data: np.ndarray, start: int, stop: int) -> bool:
    """Whether a word, longer than Fred, ends in -ed."""
    return stop - start > 4 and data[stop - 2] == _E and data[stop - 1] == _D


@inline
def _is_host(data: np.ndarray, line: int, stop: int, n_before: int) -> bool:
    """In syslog, a host stands between the time and `program[pid]:`."""
    after_month = n_before == 3 and is_letter(data[line])
    if data[stop] != _SPACE or not (after_month or n_before == 1):
        return False
    at = stop + 1
    while not _KINDS[data[at]] & (_BLANK | _SEPARATOR):
        at += 1
    has_pid = data[at] == _BRACKET and at > stop + 1 and _KINDS[data[at + 1]] == _VARIES
    return has_pid or (after_month and _KINDS[data[at - 1]] == _COLON)


@inline
def _is_amid_values(data: np.ndarray, at: int, star: int) -> bool:
    """Where a dash stands for a value that is missing."""
    return star >= 0 or (at > 0 and (data[at - 1] == _BRACKET or data[at - 1] == _EQUALS))


@inline
def _nesting(text: np.ndarray, start: int, stop: int) -> int:
    """How many more brackets open than close; or -1 if the quotes do not pair up."""
    depth = 0
    is_quoted = False
    for at in range(start, stop):
        depth += int(_NESTING[text[at]])
        is_quoted ^= text[at] == _QUOTE
    return -1 if is_quoted else depth


@inline
def _copy(data: np.ndarray, start: int, stop: int, out: np.ndarray, n_out: int, most: int) -> int:
    size = min(stop - start, most - n_out)
    for offset in range(size):
        out[n_out + offset] = data[start + offset]
    return n_out + size


@inline
def _copy_verdict(data: np.ndarray, start: int, stop: int, out: np.ndarray, n_out: int) -> int:
    """Keep a word such as "failed" that is part of a varying piece, as in job-7:failed."""
    word = start
    for at in range(start, stop + 1):
        if at == stop or not is_letter(data[at]):
            if at - word >= 4 and _role(data, word, at) == _VERDICT:
                out[n_out] = _SPACE
                return _copy(data, word, at, out, n_out + 1, len(out))
            word = at + 1
    return n_out
