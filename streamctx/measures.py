"""The two measures by which Tiňo and Dorffner compare models."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from streamctx import sequences, settings
from streamctx.symbols import Symbol, is_gap


def normalized_log_loss(surprises: Iterable[float], n_symbols: int) -> float:
    """The mean of surprises in bits, rescaled so that guessing among `n_symbols` scores 1.

    Gaps, whose surprise is NaN, are left out.

    >>> normalized_log_loss([1.0, 2.0, float("nan")], 4)
    0.75
    """
    base = math.log2(settings.whole("n_symbols", n_symbols, 2))
    bits = np.fromiter(surprises, float)
    if np.isnan(bits).all():
        raise ValueError("There are no surprises to average.")
    return float(np.nanmean(bits)) / base


def block_distances(first: Iterable[Symbol], second: Iterable[Symbol], longest: int) -> list[float]:
    """The L1 distance between two sequences' distributions of n-blocks, for n = 1 to `longest`.

    Each is from 0 to 2. Blocks overlap, and those that hold a gap are left out.

    >>> block_distances("ababa", "aabba", 2)
    [0.0, 1.0]
    """
    longest = settings.whole("longest", longest, 1)
    ours, theirs = (sequences.listed(items, "A sequence") for items in (first, second))
    symbols = [*ours, None, *theirs, None]  # so that no block runs off the end of either
    table = {s: 0 if is_gap(s) else code for code, s in enumerate(dict.fromkeys(symbols), 1)}
    codes = np.fromiter(map(table.__getitem__, symbols), np.int64)
    starts, blocks, distances = np.arange(len(codes)), np.zeros_like(codes), []
    for n in range(1, longest + 1):
        newest = codes[starts + n - 1]
        whole = newest > 0
        starts, blocks = starts[whole], _ranks((blocks * (len(table) + 1) + newest)[whole])
        sides = np.split(blocks, [np.searchsorted(starts, len(ours))])
        if not all(map(len, sides)):
            raise ValueError(f"One of the sequences has no block of {n:,} symbols without a gap.")
        p, q = (np.bincount(side, minlength=blocks.max() + 1) / len(side) for side in sides)
        distances.append(float(np.abs(p - q).sum()))
    return distances


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones. Counting beats sorting where they are dense."""
    if values.max(initial=0) < 4 * len(values):
        return (np.cumsum(np.bincount(values) > 0) - 1)[values]
    return np.unique(values, return_inverse=True)[1]
