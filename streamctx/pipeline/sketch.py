"""Quantiles of an endless series of numbers, in a few kilobytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

WIDTH = 1024  # values in one level


class Sketch:
    """Manku, Rajagopalan and Lindsay's summary, which counts like a binary number.

    Level h is empty or holds WIDTH sorted values, each standing for 2^h of the series. Two full
    levels make one of the next, by keeping every other value. Nothing is interpolated, so ties
    and infinities stay what they are, and a rank is off by less than (levels / WIDTH).
    """

    def __init__(self) -> None:
        self.n = 0
        self.levels: dict[int, Any] = {}
        self._buffer = np.empty(WIDTH)

    @property
    def recent(self) -> Any:
        """The values that are in no level yet."""
        return self._buffer[: self.n % WIDTH]

    def append(self, value: float) -> None:
        self._buffer[self.n % WIDTH] = value
        self.n += 1
        if not self.n % WIDTH:
            self._carry()

    def extend(self, values: Any) -> None:
        while len(values):
            held = self.n % WIDTH
            part, values = values[: WIDTH - held], values[WIDTH - held :]
            self._buffer[held : held + len(part)] = part
            self.n += len(part)
            if not self.n % WIDTH:
                self._carry()

    def _carry(self) -> None:
        values, height = np.sort(self._buffer), 0
        while height in self.levels:
            # Odd and even places take turns, so that the errors cancel.
            turn = (self.n // WIDTH >> height + 1) & 1
            values = np.sort(np.concatenate([self.levels.pop(height), values]))[turn::2].copy()
            height += 1
        self.levels[height] = values

    def cuts(self, shares: Sequence[float]) -> list[float]:
        """For each share, the least number whose middle rank reaches it; NaN if there is none.

        Going by the middle of a tie puts the whole tie on the side where most of it belongs.
        """
        if not self.n:
            return [-np.inf if share <= 0.5 else np.nan for share in shares]
        values = np.concatenate([self.recent, *self.levels.values()])
        weights = np.repeat(
            [1, *(1 << height for height in self.levels)],
            [len(self.recent), *[WIDTH] * len(self.levels)],
        )
        order = np.argsort(values)
        values, below = values[order], np.concatenate([[0], np.cumsum(weights[order])])
        ranks = np.multiply(shares, self.n)
        tied = values[np.searchsorted(below, ranks).clip(1, len(values)) - 1]
        first, last = np.searchsorted(values, tied), np.searchsorted(values, tied, "right")
        with np.errstate(over="ignore"):
            above = np.where(tied == np.inf, np.nan, np.nextafter(tied, np.inf))
        return np.where(below[first] + below[last] >= 2 * ranks, tied + 0.0, above).tolist()

    def state(self) -> list[Any]:
        return [self.n, self.recent, [self.levels[h] for h in sorted(self.levels)]]

    @classmethod
    def from_state(cls, state: Sequence[Any]) -> Sketch:
        sketch = cls()
        sketch.n, recent, levels = state
        full, rest = divmod(sketch.n, WIDTH)
        heights = [height for height in range(full.bit_length()) if full >> height & 1]
        arrays = [np.asarray(each, dtype=float) for each in (recent, *levels)]
        if (
            not 0 <= sketch.n < 1 << 60
            or [each.shape for each in arrays] != [(rest,)] + [(WIDTH,)] * len(heights)
            or any(np.isnan(each).any() for each in arrays)
        ):
            raise ValueError("a quantizer's values do not match its count")
        sketch.recent[:], sketch.levels = arrays[0], dict(zip(heights, arrays[1:]))
        return sketch
