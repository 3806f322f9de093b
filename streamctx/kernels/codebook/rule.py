"""A fractal machine's rule: the nearest centroid's counts, smoothed toward those of the root."""

from __future__ import annotations

from streamctx.kernels import levels
from streamctx.kernels.codebook import means, points, tape
from streamctx.kernels.codebook.layout import CODEBOOK, node_of
from streamctx.kernels.jit import Entry, view


@Entry
def place(address: int, slot: int) -> int:
    """The empty context has no point, so the root alone predicts it."""
    m = view(CODEBOOK, address)
    points.read_window(m, slot)
    m.cell = -1 if m.taping or not m.held else points.cell_of(m, m.window, 0)
    return node_of(m.cell)


@Entry
def weigh(address: int, slot: int) -> None:
    """Witten-Bell smoothing: the level above weighs one count for each distinct successor."""
    m = view(CODEBOOK, address)
    going = 1.0
    for i in range(m.n_levels - 1, -1, -1):
        # A successor that has faded to less than one count must not weigh as much as a whole one.
        escape = max(min(m.distincts[i] * m.unit, m.totals[i]), m.unit)
        m.weights[i].count = going / (m.totals[i] + escape)
        going = m.weights[i].count * escape
    levels.leave_to_base(m, going)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(CODEBOOK, address)
    if m.taping:
        tape.record(m, code)
        return
    m.age += 1
    if m.cell >= 0:
        means.absorb(m, m.cell, m.window, 0)
