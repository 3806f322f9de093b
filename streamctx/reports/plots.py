"""The pictures of `score` and `compare`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from streamctx.plotting import Picture, canvas, literal
from streamctx.reports.curve import Curve
from streamctx.text import show

_LABELS = 8


def surprises(
    curve: Curve, marked: Sequence[Mapping[str, Any]], unit: str, measure: str
) -> Picture:
    """Surprise along the input, by event or stream. `marked` rows are numbered, in a key."""
    picture, axes = canvas(9, 4.5)
    points = curve.points()
    position = points["position"]
    if curve.width == 1:
        axes.vlines(position, 0, points["peak"], color="C0", linewidth=1)
    else:
        each = f"of each {curve.width:,} {unit}s"
        axes.fill_between(position, points["peak"], step="pre", alpha=0.3, label=f"highest {each}")
        axes.step(position, points["mean"], where="pre", linewidth=1, label=f"mean {each}")
    for rank, row in enumerate(marked):
        spot = row["event" if unit == "event" else "number"], row[measure]
        label = f"{rank + 1}: {_described(row)}" if rank < _LABELS else None
        axes.plot(*spot, "o", color="C3", markersize=4, label=label)
        if label:
            axes.annotate(rank + 1, spot, xytext=(3, 3), textcoords="offset points", fontsize=8)
    axes.set(xlabel=unit, ylabel=measure.replace("bits", "surprise, bits").replace("_", " "))
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    if axes.get_legend_handles_labels()[0]:
        picture.legend(loc="outside right upper", fontsize=8, frameon=False)
    return picture


def windows(curve: Curve, marked: Sequence[Mapping[str, Any]], width: int) -> Picture:
    """The mean surprise of a sliding window, drawn at its middle. `marked` rows are shaded."""
    picture, axes = canvas(9, 4.5)
    points = curve.points()
    middles = points["position"] + (width - curve.width) / 2
    axes.plot(middles, points["peak"], linewidth=1)
    for rank, row in enumerate(marked[:_LABELS], 1):
        first, last = row["first_event"], row["last_event"]
        label = f"{rank}: events {first:,} to {last:,}"
        axes.axvspan(first, last, color="C3", alpha=0.25, label=label)
        spot = (first + last) / 2, row["mean_bits"]
        axes.annotate(rank, spot, xytext=(4, 2), textcoords="offset points", fontsize=8)
    axes.set(xlabel="event", ylabel=f"mean surprise of {width:,} events, bits")
    axes.xaxis.set_major_formatter("{x:,.10g}")
    if marked:
        picture.legend(loc="outside right upper", fontsize=8, frameon=False)
    return picture


def _described(row: Mapping[str, Any]) -> str:
    name = row.get("symbol", row.get("stream"))
    text = "" if name is None else f", {show(name)}"
    return literal(f"line {row['line']}{text[:30]}{'...' * (len(text) > 30)}")


def learning_curves(curves: Mapping[str, Curve], baselines: Sequence[str]) -> Picture:
    picture, axes = canvas(8.5, 4.5)
    for name, curve in curves.items():
        points = curve.points()
        style = "--" if name in baselines else "-"
        axes.plot(points["position"], points["mean_so_far"], style, linewidth=1.5, label=name)
    axes.set(xscale="log", xlabel="symbols learned", ylabel="bits a symbol, mean so far")
    axes.grid(alpha=0.3)
    picture.legend(loc="outside right upper", frameon=False)
    return picture
