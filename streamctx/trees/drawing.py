"""Pictures of trees and of champion paths."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from streamctx import text
from streamctx.plotting import OTHERS, Picture, canvas, literal, symbol_colours, symbol_legend
from streamctx.symbols import Symbol
from streamctx.trees.outlines import Line

_FONT = {"family": "monospace", "fontsize": 8, "va": "center"}
_CHARACTER, _LINE = 0.068, 0.19  # inches, at that size
_INDENT = 2  # characters
_BAR = 20  # characters


def draw_rows(lines: list[Line], heading: str) -> Picture:
    """A row for each context: its place in the tree, a bar of what follows it, and the figures."""
    indents = [_INDENT * min(len(line.context), 32) for line in lines]
    bar = max(indent + len(line.name) for indent, line in zip(indents, lines)) + 3
    bar = max(bar, len("context") + 3)
    width = max(bar + _BAR + 3 + max(len(line.summary) for line in lines), len(heading))
    picture, axes, colours = _sheet(lines, heading, width, len(lines) + 2)
    for row, (indent, line, is_leaf) in enumerate(zip(indents, lines, _are_leaves(lines))):
        if row:
            stem = indents[line.parent] + 0.5
            axes.plot([stem, stem, indent - 0.2], [line.parent + 0.45, row, row], "0.6", lw=0.7)
        axes.text(indent, row, literal(line.name), weight="bold" if is_leaf else None, **_FONT)
        starts, shares, style = _stack(line, colours)
        axes.barh(row, _BAR * shares, 0.7, bar + _BAR * starts, **style)
        axes.text(bar + _BAR + 2, row, literal(line.summary), **_FONT)
    axes.text(0, -1.2, "context", color="0.4", **_FONT)
    axes.text(bar, -1.2, "what follows it", color="0.4", **_FONT)
    axes.set(xlim=(0, width), ylim=(len(lines), -2))
    return picture


def draw_rooted(lines: list[Line], heading: str) -> Picture:
    """The root on top, each step down a symbol older, and under each tip what follows it."""
    parents = {line.parent for line in lines}
    tips = [index for index in range(len(lines)) if index not in parents]
    names = text.short_names((line.context[0] for line in lines if line.context), 16)
    labels = [names[line.context[0]] if line.context else "" for line in lines]
    pitch = max(6, *(len(label) + 2 for label in labels))  # characters between two tips
    width = max(pitch * len(tips), len(heading))
    places = np.zeros(len(lines))
    places[tips] = (np.arange(len(tips)) + 0.5) * width / len(tips)
    for index in sorted(parents - {-1}, reverse=True):
        below = places[[line.parent == index for line in lines]]
        places[index] = (below.min() + below.max()) / 2
    levels = [3 * len(line.context) for line in lines]  # in lines of text
    foot = max(levels) + 2
    height = foot + 7 + max(len(lines[tip].name) for tip in tips) * _CHARACTER / _LINE
    picture, axes, colours = _sheet(lines, heading, width, height + 1)
    for line, label, x, y, is_leaf in zip(lines, labels, places, levels, _are_leaves(lines)):
        if line.context:
            axes.plot([places[line.parent], x], [levels[line.parent], y], "0.45", lw=0.9)
        box = {"boxstyle": "round", "fc": "0.88" if is_leaf else "white", "ec": "0.45"}
        name = literal(label or "root") + f"\n+{line.hidden:,}" * bool(line.hidden)
        axes.text(x, y, name, ha="center", bbox=box, **_FONT)
    for tip in tips:
        line, x = lines[tip], places[tip]
        axes.plot([x, x], [levels[tip], foot], ":", color="0.7", lw=0.7)
        starts, shares, style = _stack(line, colours)
        axes.bar(x, 5 * shares, 3.5, foot + 5 * starts, **style)
        axes.text(x, foot + 5.7, f"{line.total:,.0f}", ha="center", **_FONT | {"fontsize": 6})
        axes.text(
            x, foot + 6.5, literal(line.name), ha="center", rotation=90, **_FONT | {"va": "top"}
        )
    axes.set(xlim=(0, width), ylim=(height, -1))
    return picture


def _sheet(
    lines: list[Line], heading: str, width: float, height: float
) -> tuple[Picture, Any, dict[Symbol, Any]]:
    """Blank axes of a size in characters and lines, the symbols' colours, and their legend."""
    room: dict[Symbol, float] = collections.defaultdict(float)
    for line in lines:
        for symbol, share in line.shares.items():
            room[symbol] += share
    colours = symbol_colours(sorted(room, key=lambda symbol: -room[symbol]))
    longest = max((len(text.show(symbol)) for symbol in colours), default=0)
    longest = min(longest, max(int(width) - 9, 30))
    n_columns = max(int(width // (max(longest, 6) + 9)), 1)
    n_legend_lines = len(colours) // n_columns + 2
    picture, axes = canvas(width * _CHARACTER + 0.2, (height + n_legend_lines + 1.5) * _LINE)
    has_more = len(room) > len(colours)
    symbol_legend(picture, colours, "outside lower left", n_columns, has_more, longest)
    axes.set_title(heading, loc="left", family="monospace", fontsize=8)
    axes.set_axis_off()
    return picture, axes, colours


def _stack(line: Line, colours: dict[Symbol, Any]) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Where each piece of a bar starts, its length, and the style. The order is the legend's."""
    shown = [symbol for symbol in colours if symbol in line.shares]
    shares = [line.shares[symbol] for symbol in shown]
    lengths = np.array([*shares, sum(line.shares.values()) - sum(shares)])
    style = {"color": [*map(colours.get, shown), OTHERS], "edgecolor": "white", "lw": 0.3}
    return np.cumsum(lengths) - lengths, lengths, style


def _are_leaves(lines: list[Line]) -> list[bool]:
    parents = {line.parent for line in lines}
    return [not line.hidden and index not in parents for index, line in enumerate(lines)]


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
