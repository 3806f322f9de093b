"""The resampling behind the smallest maximizer criterion."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.codes import END_CODE, UNKNOWN
from streamctx.kernels.jit import kernel, view
from streamctx.kernels.trie import nodes, paths, slots
from streamctx.kernels.trie.records import ROOT, TRIE


@kernel
def trace(address: int, codes: np.ndarray, numbers: np.ndarray) -> None:
    """The node of each code's context, in a new stream."""
    m = view(TRIE, address)
    node = m.start
    for i, code in enumerate(codes):
        numbers[i] = node
        if code <= END_CODE:
            node = m.start if code > UNKNOWN else ROOT
        else:
            node = paths.walk(m, node, 0, code)[0]


@kernel
def climb_to_rows(address: int, row_of: np.ndarray, numbers: np.ndarray, rows: np.ndarray) -> None:
    """For each node, the row of its nearest ancestor that has one."""
    m = view(TRIE, address)
    for i in range(len(numbers)):
        node = slots.resolve(m, numbers[i])
        while row_of[node] < 0:
            node = nodes.parent(m, node)
        rows[i] = row_of[node]


@kernel
def resample(
    events: np.ndarray,
    cuts: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray],
    ranks: np.ndarray,
    lengths: tuple[int, int],
    rng: np.random.Generator,
    gains: np.ndarray,
) -> None:
    """Fill `gains[resample, form, rank]`: what the rows of each rank gain when refitted.

    An event is a cell, that is a row and a code. `cells` has each one's row and its parent's cell,
    parents first. Blocks lie between `cuts`. Each form of a resample is a prefix of the next.
    """
    cell_rows, cell_parents = cells
    for gain in gains:
        drawn, filled, position, end = np.zeros(len(cell_rows)), 0, 0, 0
        for form in range(len(lengths)):
            while filled < lengths[form]:
                if position == end:
                    block = int(rng.random() * (len(cuts) - 1))
                    position, end = cuts[block], cuts[block + 1]
                drawn[events[position]] += 1
                position, filled = position + 1, filled + 1
            counts, totals = drawn.copy(), np.zeros(len(ranks))
            for cell in range(len(counts) - 1, -1, -1):
                totals[cell_rows[cell]] += counts[cell]
                if cell_rows[cell]:
                    counts[cell_parents[cell]] += counts[cell]
            for cell in range(len(counts)):
                row, above = cell_rows[cell], cell_parents[cell]
                if row and counts[cell]:
                    ratio = counts[cell] * totals[cell_rows[above]] / (counts[above] * totals[row])
                    gain[form, ranks[row]] += counts[cell] * math.log(ratio)
