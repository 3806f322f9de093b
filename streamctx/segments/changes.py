"""`change_points`, and what it returns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamctx import sequences, settings
from streamctx.segments import search
from streamctx.segments.stretches import GAP, Stretches
from streamctx.symbols import END, Symbol, checked_symbol

if TYPE_CHECKING:
    from streamctx.plotting import Picture

MAX_DEPTH = 100
_WINDOWS = 120  # along the plot
_SHORTEST_WINDOW = 25
_NAMED = 19  # the commonest symbols, which the plot shows


class Segment(NamedTuple):
    """`symbols[start:stop]`, and its bits a symbol as a source of its own."""

    start: int
    stop: int
    bits: float


@dataclass(frozen=True, eq=False)
class ChangePoints:
    """Where a sequence changes.

    positions
        The index at which each later segment starts.
    intervals
        For each, the first and last index of its central 95%, given its neighbours.
    evidence
        For each, the natural logarithm of its Bayes factor over no change between its neighbours.
    segments
        The stretches between them.
    posterior
        If there is exactly one change, the probability that it is at each index.
    """

    positions: list[int]
    intervals: list[tuple[int, int]]
    evidence: list[float]
    segments: list[Segment] = field(repr=False)
    posterior: np.ndarray = field(repr=False)
    _chances: np.ndarray = field(repr=False)  # of a change at each index, given the others
    _codes: np.ndarray = field(repr=False)
    _symbols: list[Symbol] = field(repr=False)

    def plot(self) -> Picture:
        """The segments over the symbols' shares, and the probability of each change's place."""
        from streamctx.segments.drawing import plot_segments

        codes = self._codes
        n_windows = min(_WINDOWS, math.ceil(len(codes) / _SHORTEST_WINDOW))
        edges = np.linspace(0, len(codes), n_windows + 1).astype(int)
        totals = np.bincount(codes)[GAP + 1 :]
        named = np.argsort(-totals, kind="stable")[: min(_NAMED, np.count_nonzero(totals))]
        shares = {
            self._symbols[place]: np.add.reduceat(codes == place + 1, edges[:-1]) / np.diff(edges)
            for place in named.tolist()
        }
        return plot_segments(self.segments, edges, shares, self._chances)


def change_points(
    symbols: Iterable[Symbol], max_depth: int = 5, alphabet: Iterable[Symbol] | None = None
) -> ChangePoints:
    """Cut a sequence into segments, each from its own context tree of up to `max_depth`.

    The first `max_depth` symbols are context only. By default the alphabet is the symbols that
    occur. A change is reported if it makes the data between its neighbours 50 times as probable,
    or if its two sides keep to different contexts altogether.

    >>> change_points("aab" * 100 + "abb" * 100, max_depth=2).positions
    [301]
    """
    max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
    codes, names = _encoded(symbols, alphabet)
    n = len(codes)
    if np.count_nonzero(codes[max_depth:]) < 2:
        raise ValueError(
            f"The sample is too short: it has {np.count_nonzero(codes):,} symbols, and a change "
            f"needs 2 after the first {max_depth}, which are context only. Give more symbols, or "
            "a smaller max_depth."
        )
    stretches = Stretches(
        codes, len(names), max_depth, names.index(END) + 1 if END in names else GAP
    )
    whole = search.span_of(stretches, max_depth, n)
    first = search.cut_of(whole)
    cuts = search.find_changes(stretches, whole, first)
    positions = [cut.position for cut in cuts]
    chances = np.zeros(n)
    for cut in cuts:
        chances[cut.start : cut.stop] += cut.posterior
    edges = np.array([max_depth, *positions, n])
    n_counted = np.maximum(np.add.reduceat(codes != GAP, edges[:-1]), 1)
    bits = stretches.blocks(edges) / -math.log(2) / n_counted + 0.0
    pairs = itertools.pairwise([0, *positions, n])
    return ChangePoints(
        positions,
        [_interval(cut) for cut in cuts],
        [cut.evidence for cut in cuts],
        [Segment(*pair, each) for pair, each in zip(pairs, bits.tolist())],
        np.append(np.zeros(max_depth), first.posterior),
        chances,
        codes,
        names,
    )


def _interval(cut: search.Cut) -> tuple[int, int]:
    low, high = (cut.start + np.searchsorted(np.cumsum(cut.posterior), [0.025, 0.975])).tolist()
    return low, high


def _encoded(
    symbols: Iterable[Symbol], alphabet: Iterable[Symbol] | None
) -> tuple[np.ndarray, list[Symbol]]:
    """The symbols as codes from 1, and the symbol of each code."""
    table: dict[Symbol, int] = {}

    def code(symbol: Symbol, is_closed: bool = alphabet is not None) -> int:
        plain = checked_symbol(symbol, table if is_closed else None)[0]
        return GAP if plain is None else table.setdefault(plain, len(table) + 1)

    for symbol in () if alphabet is None else sequences.listed(alphabet, "alphabet"):
        code(symbol, is_closed=False)
    try:
        codes = sequences.translate(sequences.listed(symbols, "symbols"), table, code)
    except sequences.BadItem as bad:
        raise bad.placed() from None
    return codes, list(table)
