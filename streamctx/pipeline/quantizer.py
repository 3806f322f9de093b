"""Numbers to symbols, from past values only."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from river import base

from streamctx import sequences
from streamctx.pipeline.sketch import Sketch
from streamctx.snapshot import Snapshotted
from streamctx.symbols import checked, is_gap

MAX_BINS = 1024
GROWTH = 32  # the cuts are placed again whenever the series has grown by 1 / GROWTH


class Quantizer(Snapshotted, base.Transformer):
    """Turns numbers into the symbols 0, 1, 2, ..., lowest bin first.

    The bins hold equal shares of the values seen so far, so no symbol depends on the future.
    A value on a cut belongs to the bin above. Equal values always share a bin, so heavy ties
    leave some bins unused. NaN and None give None, a gap.

    Parameters
    ----------
    n_bins
        The number of bins of equal frequency.
    cuts
        Rising edges to use instead: quantiles such as `"25%"`, and fixed values. A quantile
        never crosses a fixed value that is listed before or after it.
    on
        The field or fields that `transform_one` bins, each by its own past and apart from the
        series that `update` keeps. The default is every
        field that holds a number. Other fields pass through.

    Examples
    --------
    >>> quantizer = Quantizer(cuts=["25%", 0, "75%"])
    >>> _ = quantizer.update_many(range(-100, 101))
    >>> quantizer.update_many([-80, -3, 0, float("nan"), 90])
    [0, 1, 2, None, 3]
    """

    def __init__(
        self, n_bins: int = 4, cuts: Sequence[float | str] | None = None, on: Any = None
    ) -> None:
        if not isinstance(n_bins, numbers.Integral) or not 2 <= int(n_bins) <= MAX_BINS:
            raise ValueError(f"n_bins must be a whole number from 2 to {MAX_BINS}, not {n_bins!r}.")
        self.n_bins: int = int(n_bins)
        self.cuts: list[Any] | None = (
            None if cuts is None else [checked(cut, "cut")[0] for cut in cuts]
        )
        self.on: Any = [checked(name, "field")[0] for name in on] if isinstance(on, list) else on
        if self.cuts is not None and self.n_bins not in (4, len(self.cuts) + 1):
            raise ValueError(f"{len(self.cuts)} cuts do not make {n_bins} bins. Leave n_bins out.")
        self._rule: _Rule = _Rule(self.n_bins, self.cuts)
        self._series: _Series = _Series(self._rule)
        self._fields: dict[Any, _Series] = {}

    @property
    def edges(self) -> list[float]:
        """Where the cuts of `update` stand now. One that no value could reach is left out."""
        return list(self._series.edges)

    def update(self, value: float | None, learn: bool = True) -> int | None:
        """The value's bin; then the value is learned, unless told not to."""
        return self._series.update(_number(value), learn)

    def update_many(self, values: Iterable[float | None], learn: bool = True) -> list[int | None]:
        """The same as `update` in a loop. If any value is not a number, none is learned."""
        array = _numbers(values)
        gaps = np.isnan(array)
        bins = np.zeros(len(array), np.int64)
        bins[~gaps] = self._series.update_many(array[~gaps], learn)
        symbols: list[Any] = bins.tolist()
        for index in np.flatnonzero(gaps).tolist():
            symbols[index] = None
        return symbols

    def learn_one(self, x: dict[Any, Any]) -> None:
        for name, value in self._chosen(x).items():
            if name not in self._fields:
                self._fields[checked(name, "field")[0]] = _Series(self._rule)
            self._fields[name].update(value, learn=True)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        return x | {
            name: (self._fields.get(name) or _Series(self._rule)).update(value, learn=False)
            for name, value in self._chosen(x).items()
        }

    def _chosen(self, x: dict[Any, Any]) -> dict[Any, float]:
        if self.on is None:
            names = [name for name, value in x.items() if _is_measure(value)]
        else:
            names = self.on if isinstance(self.on, list) else [self.on]
        try:
            return {name: _number(x[name]) for name in names}
        except KeyError as error:
            raise ValueError(f"x has no field {error}. Its fields are: {list(x)}.") from None

    def _state(self) -> dict[str, Any]:
        return {
            "params": {"n_bins": self.n_bins, "cuts": self.cuts, "on": self.on},
            "series": self._series.state(),
            "fields": [[name, series.state()] for name, series in self._fields.items()],
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Quantizer:
        self = cls(**state["params"])
        self._series.restore(state["series"])
        for name, series in state["fields"]:
            self._fields[name] = _Series(self._rule)
            self._fields[name].restore(series)
        return self


class _Rule:
    """The cuts as asked for: fixed values, and quantiles kept between their fixed neighbours."""

    def __init__(self, n_bins: int, cuts: list[float | str] | None) -> None:
        self.fixed: list[float] = []
        self.shares = [] if cuts is not None else [k / n_bins for k in range(1, n_bins)]
        self.n_fixed_before = [0] * len(self.shares)
        for cut in cuts or ():
            if isinstance(cut, str):
                self.shares.append(_share(cut))
                self.n_fixed_before.append(len(self.fixed))
            else:
                self.fixed.append(_number(cut))
        pairs = [*itertools.pairwise(self.fixed), *itertools.pairwise(self.shares)]
        if not 0 < len(self.fixed + self.shares) < MAX_BINS or any(a >= b for a, b in pairs):
            raise ValueError(
                f'cuts must be 1 to {MAX_BINS - 1} rising edges, such as ["25%", 0, "75%"], '
                f"not {reprlib.repr(cuts)}."
            )

    def edges(self, sketch: Sketch) -> list[float]:
        bounds = [-math.inf, *self.fixed, math.nan]  # NaN is above all numbers, as in sorting
        edges = list(self.fixed)
        for cut, before in zip(sketch.cuts(self.shares), self.n_fixed_before):
            edges.append(float(np.fmin(np.maximum(cut, bounds[before]), bounds[before + 1])))
        return sorted(edge for edge in edges if edge == edge)


class _Series:
    """One series' past. Edges move at counts fixed beforehand, so chunking changes nothing."""

    def __init__(self, rule: _Rule) -> None:
        self.rule, self.sketch = rule, Sketch()
        self._place_edges()

    def update(self, value: float, learn: bool) -> int | None:
        if value != value:
            return None
        symbol = bisect.bisect_right(self.edges, value)
        if learn:
            self.sketch.append(value)
            if self.sketch.n == self.due:
                self._place_edges()
        return symbol

    def update_many(self, values: Any, learn: bool) -> Any:
        bins, start = np.empty(len(values), np.int64), 0
        while start < len(values):
            stop = start + self.due - self.sketch.n if learn else len(values)
            bins[start:stop] = np.searchsorted(self.edges, values[start:stop], "right")
            if learn:
                self.sketch.extend(values[start:stop])
                if self.sketch.n == self.due:
                    self._place_edges()
            start = stop
        return bins

    def _place_edges(self) -> None:
        self.edges = self.rule.edges(self.sketch)
        self.due = self.sketch.n + 1 + self.sketch.n // GROWTH

    def state(self) -> list[Any]:
        return [self.sketch.state(), self.edges, self.due]

    def restore(self, state: Sequence[Any]) -> None:
        self.sketch = Sketch.from_state(state[0])
        self.edges, self.due = sorted(map(float, state[1])), state[2]
        if type(self.due) is not int or not self.sketch.n < self.due <= 2 * self.sketch.n + 1:
            raise ValueError("a quantizer's next move does not follow its count")


def _share(cut: str) -> float:
    try:
        if cut.endswith("%") and 0 < (share := float(cut[:-1]) / 100) < 1:
            return share
    except ValueError:
        pass
    raise ValueError(f'The cut {cut!r} is not a quantile between "0%" and "100%", such as "25%".')


def _is_measure(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _number(value: Any) -> float:
    if type(value) is float:
        return value
    if is_gap(value):
        return math.nan
    if isinstance(value, str | bytes | complex | np.datetime64 | np.timedelta64) or not hasattr(
        value, "__float__"
    ):
        raise TypeError(f"A Quantizer takes numbers, not {reprlib.repr(value)}. Convert it first.")
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _numbers(values: Any) -> Any:
    values = sequences.sliceable(values, "values")
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values.astype(float, copy=False)
    return np.fromiter(map(_number, sequences.as_list(values)), float)
