"""K-means a point at a time. A centroid moves when its mini-batch ends."""

from __future__ import annotations

from typing import Any

from streamctx.kernels.codebook import points, search
from streamctx.kernels.codebook.layout import (
    CENTROID,
    CODEBOOK,
    EXAMPLES,
    HALVES,
    MEAN,
    dimensions,
    example,
    vector,
)
from streamctx.kernels.codes import State
from streamctx.kernels.jit import Entry, inline, outline, view


@inline
def pull(vectors: Any, first: int, target: Any, start: int, n_dims: int, share: float) -> None:
    """Move a vector by that share of the way to a target. A share of 1 lands on it exactly."""
    for d in range(n_dims):
        goal = target[start + d]
        vectors[first + d] = goal + (vectors[first + d] - goal) * (1.0 - share)


@inline
def keep_example(m: State, cell: int, codes: Any, first: int) -> None:
    record = m.cells[cell]
    points.copy(codes, first, m.examples, example(m, cell, record.turn), m.memory)
    record.turn = (record.turn + 1) % EXAMPLES


@inline
def _try_split(m: State, cell: int, point: Any, n_dims: int) -> None:
    """The left half begins at a trial's first point, and the right at the first other one."""
    record, left, right = m.cells[cell], vector(m, cell, HALVES), vector(m, cell, HALVES + 1)
    to_left = points.squared_distance(m.vectors, left, point, 0, n_dims)
    to_right = points.squared_distance(m.vectors, right, point, 0, n_dims)
    goes_right = (record.left > 0) & (to_left > to_right * (record.right > 0))
    record.left += not goes_right
    record.right += goes_right
    half, size = (right, record.right) if goes_right else (left, record.left)
    pull(m.vectors, half, point, 0, n_dims, 1 / size)


@outline
def _end_batch(m: State) -> None:
    tree = view(search.TREE, m.index)
    tree.n_dims = dimensions(m)
    for i in range(m.n_moved):
        cell = m.moved[i]
        centroid = vector(m, cell, CENTROID)
        points.copy(m.vectors, vector(m, cell, MEAN), m.vectors, centroid, tree.n_dims)
        search.move(tree, cell, m.vectors, centroid)
        m.cells[cell].moved = 0
    m.n_moved = m.n_pending = 0


@Entry
def end_batch(address: int) -> None:
    _end_batch(view(CODEBOOK, address))


@outline
def absorb(m: State, cell: int, codes: Any, first: int) -> None:
    """After `points.cell_of`: give the cell that window's point."""
    tree, record = view(search.TREE, m.index), m.cells[cell]
    for _ in range(1 if record.inertia else EXAMPLES):
        keep_example(m, cell, codes, first)
    record.mass += 1
    record.inertia += 1
    pull(m.vectors, vector(m, cell, MEAN), tree.point, 0, tree.n_dims, 1 / record.inertia)
    _try_split(m, cell, tree.point, tree.n_dims)
    if not record.moved:
        record.moved, m.moved[m.n_moved] = 1, cell
        m.n_moved += 1
    m.n_pending += 1
    if m.n_pending >= m.batch_size:
        _end_batch(m)
