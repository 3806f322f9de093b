"""Dates and times in text, as people and programs write them.

Every text ends in a newline, which no step reads past. A step that fails gives the place -1.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import inline, kernel, outline
from streamctx.kernels.text import ESCAPE, is_digit, is_letter, past_colour

# What was found, as flags.
FOUND = 1
ZONED = 2
EITHER_WAY = 4  # the day and the month are both numbers, in front of the year
NO_YEAR = 8
SHORT_YEAR = 16  # of two digits, so it may be the day

NO_ORDER, DAY_FIRST, MONTH_FIRST = range(3)

_DAY = 86_400
_YEAR = 31_556_952  # seconds, on average
_SEARCHED = 80  # bytes of a log line in which its time may begin
_NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _SLASH, _COLON = b"\n +,-./:"
_A, _M, _P, _T, _Z = b"amptz"


def _packed(names: str) -> np.ndarray:
    return np.array([int.from_bytes(name.encode()) for name in names.split()])


_MONTHS = _packed("jan feb mar apr may jun jul aug sep oct nov dec")
_WEEKDAYS = _packed("mon tue wed thu fri sat sun")
_GREENWICH = _packed("utc gmt")


@kernel
def read_cells(data: np.ndarray, order: int, found: np.ndarray) -> None:
    """For each line, a row of flags, seconds since 1970 and nanoseconds, if it is one date."""
    at = 0
    for row in range(len(found)):
        stop, flags, seconds, nanos = _stamp(data, at, order, 0)
        is_whole = stop >= 0 and data[stop] == _NEWLINE and not flags & NO_YEAR
        found[row, 0] = flags if is_whole else 0
        found[row, 1] = seconds
        found[row, 2] = nanos
        at = _next_line(data, max(at, stop))


@kernel
def read_numbers(data: np.ndarray, spans: np.ndarray, has_point: bool, times: np.ndarray) -> bool:
    """Each span's number as `float` gives it, if all are digits, with nine decimals at most."""
    for row in range(len(spans)):
        point, whole = _number(data, spans[row, 0], 1, 16)
        stop = point
        nanos = 0
        if has_point and point >= 0 and data[point] == _POINT:
            stop, nanos = _fraction(data, point + 1)
        if stop != spans[row, 1] or stop - point > 10 or whole >= 2**53:
            return False
        # The second form rounds twice, but above 5**9 no decimal is near enough to a tie to matter.
        times[row] = (whole * 10**9 + nanos) / 1e9 if whole < 5**9 else whole + nanos / 1e9
    return True


@kernel
def read_lines(data: np.ndarray, near: float, times: np.ndarray) -> None:
    """Each log line's time, or NaN. A date without a year is put nearest to the time before it."""
    at = 0
    for row in range(len(times)):
        times[row] = time = _line_time(data, at, int(near))
        if time == time:
            near = time
        at = _next_line(data, at)


@inline
def _next_line(data: np.ndarray, at: int) -> int:
    while data[at] != _NEWLINE:
        at += 1
    return at + 1


@inline
def _line_time(data: np.ndarray, line: int, near: int) -> float:
    epoch = np.nan
    at = line
    while data[at] != _NEWLINE and at < line + _SEARCHED:
        if not is_digit(data[at]) and not is_letter(data[at]):
            at = past_colour(data, at) if data[at] == ESCAPE else at + 1
            continue
        stop, flags, seconds, nanos = _stamp(data, at, NO_ORDER, near)
        if flags and stop - at > 11:  # a date alone is part of the message
            return seconds + nanos / 1e9
        if at <= line + 6 and epoch != epoch:
            epoch = _epoch(data, at)
        while is_digit(data[at]) or is_letter(data[at]):
            at += 1
    return epoch


@inline
def _epoch(data: np.ndarray, start: int) -> float:
    """Seconds, or their thousandths, millionths or billionths, from 2001 to 2065."""
    at, whole = _number(data, start, 10, 10)
    if at < 0 or not 10**9 <= whole < 3 * 10**9:
        return np.nan
    stop, nanos = _fraction(data, at + (data[at] == _POINT))
    if data[at] != _POINT and (stop - at) % 3:
        return np.nan
    return whole + nanos / 1e9


@outline
def _stamp(data: np.ndarray, at: int, order: int, near: int) -> tuple[int, int, int, int]:
    """Where a date and its time end, the flags, the seconds and the nanoseconds."""
    if _name(data, at, _WEEKDAYS):
        at = _past_gap(data, _past_letters(data, at))
    may_end_in_year = is_letter(data[at])  # in Android's logs, a process's number comes next
    at, flags, year, month, day = _date(data, at, order)
    if at < 0:
        return -1, 0, 0, 0
    clock = nanos = 0
    if (data[at] | 32) == _T or data[at] == _COLON or data[at] == _MINUS:
        stop, clock, nanos = _clock(data, at + 1)
    else:
        stop, clock, nanos = _clock(data, _past_gap(data, at))
    if stop >= 0:
        at, offset = _zone(data, stop)
        flags |= ZONED if at > stop else 0
        clock -= offset
    if flags & NO_YEAR:
        stop, year = _number(data, at + (data[at] == _SPACE), 4, 4)
        if may_end_in_year and stop >= 0 and 1970 <= year < 2100 and not is_digit(data[stop]):
            at = stop
            flags ^= NO_YEAR
        else:
            into_year = _days(1970, month, day) * _DAY
            year = 1970 + (near - into_year + _YEAR // 2) // _YEAR
    n_days = _days(year + month // 12, month % 12 + 1, 1) - _days(year, month, 1)
    if not (1 <= month <= 12 and 1 <= day <= n_days):
        return -1, 0, 0, 0
    return at, flags, _days(year, month, day) * _DAY + clock, nanos


@inline
def _date(data: np.ndarray, start: int, order: int) -> tuple[int, int, int, int, int]:
    """Where it ends, the flags, and the year, month and day."""
    failure = -1, 0, 0, 0, 0
    month = _name(data, start, _MONTHS)
    if month:  # Jan 31, 2024
        at, day = _number(data, _past_gap(data, _past_letters(data, start)), 1, 2)
        if at < 0 or is_digit(data[at]):
            return failure
        stop, year = _number(data, _past_gap(data, at), 4, 4)
        return (
            (stop, FOUND, year, month, day) if stop >= 0 else (at, FOUND | NO_YEAR, 0, month, day)
        )

    at, first = _number(data, start, 1, 8)
    if at - start == 8 and (data[at] == _T - 32 or _is_before_clock(data, at, _MINUS)):  # 20240131T
        return at, FOUND, first // 10_000, first // 100 % 100, first % 100
    if at < 0 or not (_MINUS <= data[at] <= _SLASH or data[at] == _SPACE):
        return failure
    mark = data[at]
    is_year_first = at - start == 4
    month = _name(data, at + 1, _MONTHS)
    if month:
        at = _past_letters(data, at + 1)
        second = month
    else:
        at, second = _number(data, at + 1, 1, 2)
    if at == start + 5 and mark == _MINUS and not month and _is_before_clock(data, at, _SPACE):
        ends_longer_date = start > 0 and data[start - 1] == _MINUS
        return failure if ends_longer_date else (at, FOUND | NO_YEAR, 0, first, second)  # 01-31
    if at < 0 or data[at] != mark or (mark == _SPACE and not month):
        return failure
    stop, third = _number(data, at + 1, 1, 2 if is_year_first else 4)
    if is_year_first:
        return stop, FOUND, first, second, third
    if stop - at == 3 and order != NO_ORDER:
        third += 2000 if third < 69 else 1900
    elif stop - at != 5:
        return failure
    if month or mark == _POINT:  # nobody writes month.day.year
        return stop, FOUND, third, second, first
    flags = FOUND | EITHER_WAY | (SHORT_YEAR if stop - at == 3 else 0)
    if order == DAY_FIRST:
        return stop, flags, third, second, first
    if order == MONTH_FIRST:
        return stop, flags, third, first, second
    return failure


@inline
def _is_before_clock(data: np.ndarray, at: int, mark: int) -> bool:
    """Whether that mark, an hour and a colon are here. Bare digits may be an order's number."""
    if data[at] != mark:
        return False
    stop, _ = _number(data, at + 1, 1, 2)
    return stop >= 0 and data[stop] == _COLON


@inline
def _clock(data: np.ndarray, start: int) -> tuple[int, int, int]:
    """Where a time of day ends, and its seconds and nanoseconds."""
    at, hour = _number(data, start, 1, 2)
    if at < 0:
        return -1, 0, 0
    at, minute = _number(data, at + (data[at] == _COLON or data[at] == _POINT), 2, 2)
    if at < 0:
        return -1, 0, 0
    stop, second = _number(data, at + (data[at] == _COLON or data[at] == _POINT), 2, 2)
    nanos = 0
    if stop >= 0:
        at = stop
        if (data[at] == _POINT or data[at] == _COMMA) and is_digit(data[at + 1]):
            at, nanos = _fraction(data, at + 1)
    half = at + (data[at] == _SPACE)
    is_pm = (data[half] | 32) == _P
    has_half = (is_pm or (data[half] | 32) == _A) and (data[half + 1] | 32) == _M
    if has_half and not is_letter(data[half + 2]):
        at = half + 2
        hour = hour % 12 + 12 * is_pm
    if hour * 60 + minute > 24 * 60 or minute > 59 or second > 60:
        return -1, 0, 0
    return at, hour * 3600 + minute * 60 + second, nanos


@inline
def _zone(data: np.ndarray, start: int) -> tuple[int, int]:
    """Where a time zone ends, or `start` if there is none, and its seconds ahead of UTC."""
    if (data[start] | 32) == _Z:
        return start + 1, 0
    sign = start + (data[start] == _SPACE)
    if _name(data, sign, _GREENWICH):
        start = sign = sign + 3
    if data[sign] != _PLUS and data[sign] != _MINUS:
        return start, 0
    at, hours = _number(data, sign + 1, 2, 2)
    if at < 0 or hours > 14:
        return start, 0
    stop, minutes = _number(data, at + (data[at] == _COLON), 2, 2)
    offset = hours * 3600 + minutes * 60
    return max(at, stop), offset if data[sign] == _PLUS else -offset


@inline
def _days(year: int, month: int, day: int) -> int:
    """Since 1970. The count takes years to begin in March, which puts the leap day last."""
    year -= month <= 2
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469


@inline
def _number(data: np.ndarray, start: int, fewest: int, most: int) -> tuple[int, int]:
    at = start
    value = 0
    while at < start + most and is_digit(data[at]):
        value = 10 * value + int(data[at]) - 48
        at += 1
    return (at, value) if at >= start + fewest else (-1, 0)


@inline
def _fraction(data: np.ndarray, at: int) -> tuple[int, int]:
    nanos = 0
    unit = 10**9
    while is_digit(data[at]):
        unit //= 10
        nanos += unit * (int(data[at]) - 48)
        at += 1
    return at, nanos


@inline
def _name(data: np.ndarray, start: int, names: np.ndarray) -> int:
    """Which of the names the word begins with, from 1; or 0."""
    packed = 0
    for at in range(start, start + 3):
        if not is_letter(data[at]):
            return 0
        packed = (packed << 8) | int(data[at] | 32)
    for index in range(len(names)):
        if names[index] == packed:
            return index + 1
    return 0


@inline
def _past_letters(data: np.ndarray, at: int) -> int:
    while is_letter(data[at]):
        at += 1
    return at


@inline
def _past_gap(data: np.ndarray, at: int) -> int:
    while data[at] == _SPACE or data[at] == _COMMA:
        at += 1
    return at
