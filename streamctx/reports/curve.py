"""An endless series, kept coarsely enough to plot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

BINS = 1024


class Curve:
    """The mean and the peak in each of at most BINS equal stretches. NaN counts for neither."""

    def __init__(self) -> None:
        self.n, self.width = 0, 1
        self._sums, self._counts, self._peaks = np.zeros((3, BINS))

    def extend(self, values: Any) -> None:
        while self.n + len(values) > BINS * self.width:
            self._halve()
        known = ~np.isnan(values)
        bins, kept = (self.n + np.flatnonzero(known)) // self.width, np.asarray(values)[known]
        self._sums += np.bincount(bins, kept, BINS)
        self._counts += np.bincount(bins, minlength=BINS)
        np.maximum.at(self._peaks, bins, kept)
        self.n += len(values)

    def following(self, rows: Iterable[dict[str, Any]], name: str) -> Iterator[dict[str, Any]]:
        """Pass rows on, taking one value from each."""
        values = []
        for row in rows:
            values.append(row[name])
            if len(values) == BINS:
                self.extend(values)
                values = []
            yield row
        self.extend(values)

    def points(self) -> dict[str, Any]:
        """Each stretch's last position, from 1, its mean and peak, and the mean up to there."""
        used = np.flatnonzero(self._counts)
        sums, counts = self._sums[used], self._counts[used]
        return {
            "position": np.minimum((used + 1) * self.width, self.n),
            "mean": sums / counts,
            "peak": self._peaks[used],
            "mean_so_far": sums.cumsum() / counts.cumsum(),
        }

    def _halve(self) -> None:
        self.width *= 2
        for array, join in (self._sums, np.add), (self._counts, np.add), (self._peaks, np.maximum):
            array[: BINS // 2] = join(array[::2], array[1::2])
            array[BINS // 2 :] = 0
