"""The picture of a sequence's segments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamctx.plotting import Picture, canvas, symbol_colours, symbol_legend
from streamctx.symbols import Symbol

_BINS = 600
_LABELLED = 0.07  # of the width: a narrower segment has no room for its figure


def plot_segments(
    segments: Sequence[tuple[int, int, float]],
    edges: np.ndarray,
    shares: Mapping[Symbol, np.ndarray],
    chances: np.ndarray,
) -> Picture:
    """`shares` has each symbol's share of each window between `edges`, the commonest first."""
    picture, (top, middle, bottom) = canvas(9, 5, nrows=3, sharex=True, height_ratios=[3, 3, 2])
    n = len(chances)
    for index, (start, stop, bits) in enumerate(segments):
        top.bar(start, bits, stop - start, align="edge", color=("0.6", "0.8")[index % 2])
        if stop - start >= _LABELLED * n:
            top.text((start + stop) / 2, bits, f"{bits:.3f}", ha="center", va="bottom", fontsize=8)
        for axes in (top, middle) if index else ():
            axes.axvline(start, color="black", lw=min(0.8, 20 / len(segments)))
    top.margins(y=0.15)
    colours, floor = symbol_colours(list(shares)), np.zeros(len(edges) - 1)
    for symbol, colour in colours.items():
        share = shares[symbol]
        middle.stairs(floor + share, edges, baseline=floor, fill=True, color=colour)
        floor = floor + share
    symbol_legend(picture, colours, "outside right upper")
    width = -(-n // _BINS)
    starts = np.arange(0, n, width)
    bottom.stairs(
        np.add.reduceat(chances, starts), np.append(starts, n), fill=True, color="C3", lw=1
    )
    n_changes = len(segments) - 1
    top.set_title(f"{n_changes or 'No'} change{'s' * (n_changes > 1)} in {n:,} symbols", loc="left")
    top.set(ylabel="bits a symbol")
    middle.set(ylabel="share", ylim=(0, 1))
    bottom.set(ylabel="changes\nexpected here", xlabel="index", xlim=(0, n))
    bottom.set_ylim(bottom=0)
    bottom.xaxis.set_major_formatter("{x:,.0f}")
    return picture
