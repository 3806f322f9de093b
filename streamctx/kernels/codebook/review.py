"""Put centroids where they are needed: split the worst cells, and join the closest to pay for it.

Both sides of that trade are Ward's cost, the distortion that two groups add by sharing a centroid.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codebook import means, points, search
from streamctx.kernels.codebook.layout import (
    CENTROID,
    CODEBOOK,
    EXAMPLES,
    HALVES,
    MEAN,
    dimensions,
    example,
    node_of,
    vector,
)
from streamctx.kernels.codes import TINY, Record, State
from streamctx.kernels.jit import inline, kernel, outline, view
from streamctx.kernels.trie import nodes

GREED = 0.25  # a free centroid goes only to a split that gains this share of the best one's gain
MARGIN = 2.0  # a split must gain this many times what the join that pays for it costs
INHERITED = 16.0  # the most counts that each half of a split cell starts with

APPRAISAL = np.dtype([("gain", "f8"), ("cost", "f8"), ("partner", "i8")])


@inline
def _ward(m: State, first: int, mass: float, second: int, other_mass: float) -> float:
    gap = points.squared_distance(m.vectors, first, m.vectors, second, dimensions(m))
    return gap * mass * other_mass / max(mass + other_mass, TINY)


@kernel
def appraise(address: int, trial: int, appraisals: np.ndarray) -> None:
    """What splitting each cell would gain, and what joining it to its nearest would cost.

    A cell gains nothing before its halves have had `trial` points.
    """
    m = view(CODEBOOK, address)
    tree = view(search.TREE, m.index)
    tree.n_dims = dimensions(m)
    for cell, appraisal in enumerate(appraisals):
        record, halves = m.cells[cell], vector(m, cell, HALVES)
        size = record.left + record.right
        gain = _ward(m, halves, record.left, halves + m.stride, record.right)
        appraisal.gain = gain * record.mass / size if size >= trial else 0.0
        centroid = vector(m, cell, CENTROID)
        points.copy(m.vectors, centroid, tree.point, 0, tree.n_dims)
        partner = appraisal.partner = search.nearest(tree, cell)
        cost = _ward(m, centroid, record.mass, vector(m, partner, CENTROID), m.cells[partner].mass)
        appraisal.cost = cost if partner != cell else np.inf


@outline
def _settle(m: State, cell: int, first: int) -> None:
    """Put a cell's centroid at a vector, and start a new trial."""
    for which in CENTROID, MEAN:
        points.copy(m.vectors, first, m.vectors, vector(m, cell, which), dimensions(m))
    m.cells[cell].left = m.cells[cell].right = 0.0


@inline
def _join(m: State, cell: int, keeper: int, order: Record) -> None:
    """A cell that has fallen out of use passes on few of its counts, however many it has."""
    record, kept = m.cells[cell], m.cells[keeper]
    share = record.mass / max(record.mass + kept.mass, TINY)
    total = nodes.total(m, node_of(cell))
    ours = nodes.total(m, node_of(keeper))
    order.source = cell
    order.target = keeper
    order.kept = 0.0
    order.given = min(share * (total + ours) / max(total, TINY), 1.0)
    mean = vector(m, keeper, MEAN)
    means.pull(m.vectors, mean, m.vectors, vector(m, cell, MEAN), dimensions(m), share)
    _settle(m, keeper, mean)
    kept.mass += record.mass
    for which in range(int(share * EXAMPLES + 0.5)):
        means.keep_example(m, keeper, m.examples, example(m, cell, which))


@outline
def _sort_examples(m: State, cell: int, rival: int) -> None:
    """Examples that are nearer to the rival give way to the one that is least so."""
    ours, theirs = vector(m, cell, CENTROID), vector(m, rival, CENTROID)
    best, least, strays = 0, np.inf, 0
    for which in range(EXAMPLES):
        tree = points.embed(m, m.examples, example(m, cell, which), dimensions(m))
        excess = points.squared_distance(m.vectors, ours, tree.point, 0, tree.n_dims)
        excess -= points.squared_distance(m.vectors, theirs, tree.point, 0, tree.n_dims)
        strays |= (excess > 0) << which
        if excess < least:
            best, least = example(m, cell, which), excess
    for which in range(EXAMPLES):
        if (strays >> which) & 1:
            points.copy(m.examples, best, m.examples, example(m, cell, which), m.memory)


@inline
def _split(m: State, cell: int, child: int, order: Record) -> None:
    """The old counts mix both halves' futures, so each takes only a few of them, as a prior."""
    record, young = m.cells[cell], m.cells[child]
    share = record.right / (record.left + record.right)
    most = INHERITED * m.unit / max(nodes.total(m, node_of(cell)), TINY)
    order.source = cell
    order.target = child
    order.given = min(share, most)
    order.kept = min(1 - share, most)
    young.mass, young.inertia, young.turn = record.mass * share, record.right, record.turn
    record.mass, record.inertia = record.mass * (1 - share), record.left
    _settle(m, cell, vector(m, cell, HALVES))
    _settle(m, child, vector(m, cell, HALVES + 1))
    size = EXAMPLES * m.memory
    points.copy(m.examples, example(m, cell, 0), m.examples, example(m, child, 0), size)
    _sort_examples(m, cell, child)
    _sort_examples(m, child, cell)


@kernel
def rearrange(
    address: int, n_free: int, appraisals: np.ndarray, rankings: np.ndarray, transfers: np.ndarray
) -> tuple[int, int]:
    """Split cells, best first, into `n_free` new ones and then into those that joining frees.

    `rankings` has the cells by falling gain, and by rising cost.
    Returns how many cells there are now, and how many `transfers` of counts must follow.
    """
    m = view(CODEBOOK, address)
    gains, costs, partners = appraisals["gain"], appraisals["cost"], appraisals["partner"]
    by_gain, by_cost = rankings[0], rankings[1]
    n_cells, n_transfers, cheapest = len(gains), 0, 0
    busy = np.zeros(n_cells, np.bool_)
    for cell in by_gain:
        if busy[cell]:
            continue
        busy[cell] = True
        if n_cells < len(gains) + n_free:
            if gains[cell] <= GREED * gains[by_gain[0]]:
                break
            child, n_cells = n_cells, n_cells + 1
        else:
            child = by_cost[cheapest]
            while (busy[child] or busy[partners[child]]) and cheapest + 1 < len(by_cost):
                cheapest += 1
                child = by_cost[cheapest]
            keeper = partners[child]
            if busy[child] or busy[keeper] or gains[cell] <= MARGIN * costs[child]:
                break
            busy[child] = busy[keeper] = True
            if m.cells[child].mass > m.cells[keeper].mass:
                child, keeper = keeper, child
            _join(m, child, keeper, transfers[n_transfers])
            n_transfers += 1
        _split(m, cell, child, transfers[n_transfers])
        n_transfers += 1
    return n_cells, n_transfers
