"""A fractal machine's rule: the nearest centroid's counts, smoothed toward those of the root."""

from __future__ import annotations

from streamctx.kernels.codebook import means, points, tape
from streamctx.kernels.codebook.layout import CODEBOOK
from streamctx.kernels.compiling import Entry
from streamctx.kernels.layout import ROOT
from streamctx.kernels.store import view


@Entry
def place(address: int, slot: int) -> int:
    """The empty context has no point, so the root alone predicts it."""
    m = view(CODEBOOK, address)
    points.read_window(m, slot)
    if m.taping or not m.streams[slot].held:
        return ROOT
    return points.cell_of(m, m.window, 0) + 1


@Entry
def weigh(address: int, slot: int) -> None:
    """Witten-Bell smoothing: the level above weighs one count for each distinct successor."""
    m = view(CODEBOOK, address)
    going = 1.0
    for i in range(m.n_levels - 1, -1, -1):
        node = m.nodes[m.levels[i].node]
        # A successor that has faded to less than one count must not weigh as much as a whole one.
        escape = max(min(node.distinct * m.unit, node.total), m.unit)
        m.weights[i].count = going / (node.total + escape)
        going = m.weights[i].count * escape
    m.novel, m.spread = (going, 0.0) if m.is_open else (0.0, going / m.n_known)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(CODEBOOK, address)
    if m.taping:
        tape.record(m, code)
        return
    m.age += 1
    if m.n_levels > 1:
        means.absorb(m, m.levels[1].node - 1, m.window, 0)
