"""Pictures of trees and of champion paths."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.plotting import Picture, canvas, colormaps, literal
from streamctx.trees.outlines import Line

_FONT = {"family": "monospace", "fontsize": 8, "va": "center"}
_CHARACTER, _LINE = 0.068, 0.19  # inches, at that size
_INDENT = 2  # characters
_COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))] + ["0.3"]


def draw_rows(lines: list[Line], heading: str) -> Picture:
    """A row for each context: its place in the tree, a bar of what follows it, and the figures."""
    indents = [_INDENT * min(len(line.context), 32) for line in lines]
    bar = max(indent + len(line.name) for indent, line in zip(indents, lines)) + 3
    width = max(bar + 23 + max(len(line.summary) for line in lines), len(heading) + 16)
    picture, axes = canvas(width * _CHARACTER + 0.2, (len(lines) + 3.5) * _LINE)
    colours: dict[object, Any] = {}
    for row, (indent, line) in enumerate(zip(indents, lines)):
        if row:
            stem = indents[line.parent] + 0.5
            axes.plot([stem, stem, indent - 0.2], [line.parent + 0.45, row, row], "0.6", lw=0.7)
        is_leaf = not line.hidden and all(other.parent != row for other in lines[row : row + 2])
        axes.text(indent, row, literal(line.name), weight="bold" if is_leaf else None, **_FONT)
        axes.barh(row, 20, 0.7, bar, color="0.92")
        left = float(bar)
        for symbol, share in line.shares.items():
            colour = colours.setdefault(symbol, _COLOURS[min(len(colours), len(_COLOURS) - 1)])
            axes.barh(row, 20 * share, 0.7, left, color=colour, edgecolor="white", lw=0.4)
            left += 20 * share
        axes.text(bar + 22, row, literal(line.summary), **_FONT)
    axes.text(0, -1.2, "context", color="0.4", **_FONT)
    axes.text(bar, -1.2, "what follows it", color="0.4", **_FONT)
    axes.set(xlim=(0, width), ylim=(len(lines), -1.8))
    axes.set_title(heading, fontsize=9, loc="left")
    axes.set_axis_off()
    return picture


draw_rooted = draw_rows


def plot_path(sizes: np.ndarray, bits: np.ndarray, picks: dict[str, tuple[int, float]]) -> Picture:
    """Log-loss against size, with a mark for each criterion's tree."""
    picture, axes = canvas()
    shown = np.unique(np.geomspace(1, len(sizes), 600).round().astype(int)) - 1
    axes.plot(sizes[shown], bits[shown], ".-", color="0.5", ms=4, lw=1, label="champions")
    for index, (name, (size, loss)) in enumerate(picks.items()):
        style = {"marker": "osD^vP*Xh"[index], "ms": 13 - index, "mfc": "none", "mew": 1.6}
        axes.plot(size, loss, ls="", label=f"{name}: {size:,}", **style)
    axes.set(xscale="log", xlabel="leaves", ylabel="log-loss on the sample, bits a symbol")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("{x:,.0f}" if sizes[-1] < 30 else "")
    axes.set_xlim(left=0.92)
    axes.grid(alpha=0.3)
    axes.legend()
    return picture
