"""Users' times as seconds since 1970. A time without a zone is taken to be in UTC."""

from __future__ import annotations

import contextlib
import datetime
import math
import numbers
import reprlib
from typing import Any

import numpy as np

from streamctx.symbols import is_gap

_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_NUMBERS = {int, float, np.int64, np.float64, type(None)}
_FEWEST = 3  # steps back in time that are enough to refuse a sample
_SHARE = 0.25  # of the steps; a shuffled sample has half


def seconds(time: Any, place: str = "time") -> float:
    """One time, to the microsecond, or NaN if it is missing. `place` names it in an error.

    >>> seconds(datetime.datetime(1970, 1, 2))
    86400.0
    """
    if type(time) is float and not math.isinf(time):
        return time
    if isinstance(time, np.datetime64 | np.timedelta64):
        return float(_from_numpy(np.asarray(time)))
    if isinstance(time, datetime.datetime):
        if time != time:  # pandas' NaT
            return math.nan
        time = time - (_EPOCH if time.utcoffset() is None else _EPOCH_IN_UTC)
    elif isinstance(time, datetime.date):
        time = time - _EPOCH.date()
    if isinstance(time, datetime.timedelta):
        return time // _MICROSECOND / 1e6
    if is_gap(time):
        return math.nan
    if isinstance(time, bool) or not isinstance(time, int | numbers.Real):
        raise TypeError(
            f"{place} is {reprlib.repr(time)} ({type(time).__name__}), which is not a time. "
            "Use a number of seconds, a datetime, or numpy's or pandas' kind."
        )
    with contextlib.suppress(OverflowError):
        if math.isfinite(time):
            return float(time)
    raise ValueError(f"{place} is {reprlib.repr(time)}, which is not a finite number of seconds.")


def seconds_of_each(times: Any, name: str = "times") -> np.ndarray:
    """`seconds` for a whole sequence or dataframe column."""
    if isinstance(times, str | bytes) or not hasattr(times, "__iter__"):
        raise TypeError(f"{name} must be a sequence of times, not {type(times).__name__}.")
    if getattr(getattr(times, "dtype", None), "tz", None):  # pandas would box each of these
        times = np.asarray(times, "M8[us]")
    elif isinstance(times, np.ma.MaskedArray):
        times = times.tolist()
    if hasattr(times, "__array__"):
        times = np.asarray(times)
        if times.ndim != 1:
            raise ValueError(f"{name} must have one dimension, but its shape is {times.shape}.")
        if times.dtype.kind in "mM":
            return _from_numpy(times)
        are_numbers = times.dtype.kind in "iuf"
    else:
        times = times if isinstance(times, list | tuple) else list(times)
        are_numbers = _NUMBERS.issuperset(map(type, times))
    if are_numbers:
        with contextlib.suppress(OverflowError):
            if not np.isinf(converted := np.array(times, float)).any():
                return converted
    try:
        return np.fromiter(map(seconds, times), float, len(times))
    except (TypeError, ValueError):
        pass  # go again, to name the place
    return np.array([seconds(time, f"{name}[{index}]") for index, time in enumerate(times)])


def _from_numpy(times: np.ndarray) -> np.ndarray:
    microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(times), math.nan, microseconds / 1e6)


class Order:
    """Counts how often streams go back in time. A sample in another order is learned wrongly."""

    def __init__(self) -> None:
        self.latest: dict[Any, float] = {}  # by key
        self._n_steps = 0
        self._n_backward = 0

    def goes_back(self, key: Any, time: float | None) -> bool:
        """Note a stream's next time."""
        if time is None or time != time:
            return False
        passed = time - self.latest.get(key, time)
        self.latest[key] = time
        self._n_steps += passed != 0
        self._n_backward += passed < 0
        return passed < 0

    def fault(self) -> str | None:
        """The start of a message, if more than strays have gone back."""
        if self._n_backward < max(_FEWEST, _SHARE * self._n_steps):
            return None
        share = self._n_backward / self._n_steps
        return (
            f"The rows are not in order of time: {share:.0%} of the steps in a stream go backwards"
        )
