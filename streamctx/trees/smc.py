"""The smallest maximizer criterion of Galves, Galves, Garcia, Garcia and Leonardi (2012).

The gain from one champion to the next grows like n while the larger is real, and like log n once
it is noise. Divided by n**0.9 the first rises with the sample and the second falls.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import bootstrap
from streamctx.kernels.codes import END_CODE
from streamctx.trees import survey
from streamctx.trees.champions import Champions

RESAMPLES = 200
SHORT, LONG = 0.3, 0.9  # of the sample's length
CRITICAL_T = 2.345  # one-sided, at 0.01, on RESAMPLES - 1 degrees of freedom
_SMALLEST_SAMPLE = 10


def choose(champions: Champions, nodes: np.ndarray, codes: np.ndarray, seed: object) -> int:
    """The index of the champion, given each event's node in the trie and its code."""
    rng = np.random.default_rng(seed)  # type: ignore[arg-type]
    nodes, codes = nodes[codes >= END_CODE], codes[codes >= END_CODE]
    if len(codes) < _SMALLEST_SAMPLE:
        return 0
    tested, last = 0, len(champions) - 1
    while tested < last:  # the answer is usually small, so larger trees wait until they are needed
        largest = min(4 * tested + 32, last)
        fading = _fading_gains(champions, largest, nodes, codes, rng)[tested + 1 :]
        if fading.any():
            return tested + int(fading.argmax())
        tested = largest
    return last


def _fading_gains(
    champions: Champions,
    largest: int,
    nodes: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each champion up to the largest, whether its gain over the one before fails to grow."""
    inside = champions.ranks <= largest
    rows = survey.subtree(champions.rows, inside)
    event_rows = champions.counts.rows_of(nodes, rows)
    n_codes = np.int64(champions.counts.n_codes)

    def parents(keys: np.ndarray) -> np.ndarray:
        return rows["parent"][keys // n_codes] * n_codes + keys % n_codes

    events = event_rows * n_codes + codes
    cells = frontier = np.unique(events)
    while len(frontier := np.setdiff1d(parents(frontier), cells)):
        cells = np.union1d(cells, frontier)
    lengths = int(SHORT * len(events)), int(LONG * len(events))
    gains = np.zeros((RESAMPLES, 2, largest + 1))
    bootstrap.resample(
        np.searchsorted(cells, events),
        _renewals(event_rows),
        (cells // n_codes, np.searchsorted(cells, parents(cells))),
        champions.ranks[inside],
        lengths,
        rng,
        gains,
    )
    falls = gains[:, 0] / lengths[0] ** 0.9 - gains[:, 1] / lengths[1] ** 0.9
    return falls.mean(axis=0) >= CRITICAL_T * falls.std(axis=0, ddof=1) / math.sqrt(RESAMPLES)


def _renewals(event_rows: np.ndarray) -> np.ndarray:
    """Blocks begin at the commonest context of the tree, after which the past does not matter."""
    cuts = np.flatnonzero(event_rows == np.bincount(event_rows).argmax())
    return np.union1d(cuts, [0, len(event_rows)])
