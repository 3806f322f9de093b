"""Exact nearest-neighbour search among points that keep moving.

The points are the leaves of a tree of bounding boxes, eight to a tile; the children of tile `t`
are tiles `8 t + 1` to `8 t + 8`. A move only ever widens boxes, so the tree gets slower until it
is built again, and never wrong. Of equally near points the first wins, so no answer depends on
the tree's shape, and a snapshot need not keep it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codes import State
from streamctx.kernels.jit import Layout, inline, kernel, lanes, outline, view

LANES = lanes.WIDTH
ROW = 2 * LANES  # one dimension of a tile: its boxes' lower ends, then their upper ends
LEVELS = 11
FAR = 1e300

TREE = Layout(
    "SearchTree",
    boxes="f8",  # by tile, dimension and place in the row
    stride=int,  # rows in a tile
    first_leaf=int,  # tile
    members="i4",  # the point at each place among the leaves
    places="i4",  # the reverse
    point="f8",  # the question
    n_dims=int,
    bounds="f8",  # squared distances to the boxes not yet opened, by level
)


@inline
def _measure(tree: State, tile: int, level: int) -> None:
    """Put the squared distances from the question to a tile's boxes in a level of the bounds."""
    total = lanes.doubles(0)
    for d in range(tree.n_dims):
        row = (tile * tree.stride + d) * ROW
        x = lanes.doubles(tree.point[d])
        below_high = lanes.smaller(lanes.load(tree.boxes, row + LANES), x)
        gap = x - lanes.larger(lanes.load(tree.boxes, row), below_high)
        total = total + gap * gap
    lanes.store(tree.bounds, level, total)


@outline
def nearest(tree: State, excluded: int) -> int:
    """The member nearest to `tree.point`, other than `excluded`; 0 if there is no other."""
    bounds = tree.bounds
    first_leaf = tree.first_leaf
    best = FAR
    found = tile = level = 0
    while True:
        _measure(tree, tile, level)
        while True:
            lane = lanes.first_least(lanes.load(bounds, level))
            bound = bounds[level + lane]
            if bound > best:
                if not tile:
                    return found
                tile = (tile - 1) // LANES
                level -= LANES
            elif tile < first_leaf:
                bounds[level + lane] = np.inf
                tile = tile * LANES + 1 + lane
                level += LANES
                break
            else:
                bounds[level + lane] = np.inf
                member = tree.members[(tile - first_leaf) * LANES + lane]
                if member != excluded and (bound < best or member < found):
                    best = bound
                    found = member


@outline
def move(tree: State, member: int, coordinates: Any, first: int) -> None:
    """Put a member at `coordinates[first:]`."""
    boxes, n_dims, size = tree.boxes, tree.n_dims, tree.stride * ROW
    tile, lane = tree.first_leaf + tree.places[member] // LANES, tree.places[member] % LANES
    for d in range(n_dims):
        low = tile * size + d * ROW + lane
        boxes[low] = boxes[low + LANES] = coordinates[first + d]
    widened = True
    while tile and widened:
        tile, lane, widened = (tile - 1) // LANES, (tile - 1) % LANES, False
        for d in range(n_dims):
            low, x = tile * size + d * ROW + lane, coordinates[first + d]
            widened |= (x < boxes[low]) | (x > boxes[low + LANES])
            boxes[low], boxes[low + LANES] = min(boxes[low], x), max(boxes[low + LANES], x)


@inline
def _widest(tree: State, points: np.ndarray, start: int, stop: int) -> int:
    """The dimension in which a range of members varies most."""
    widest, most = 0, 0.0
    for d in range(points.shape[1]):
        total = squares = 0.0
        for place in range(start, stop):
            x = points[tree.members[place], d] - points[tree.members[start], d]
            total, squares = total + x, squares + x * x
        spread = squares - total * total / (stop - start)
        if spread > most:
            widest, most = d, spread
    return widest


@inline
def _partition(tree: State, points: np.ndarray, start: int, middle: int, stop: int) -> None:
    """Hoare's selection: along the widest dimension, the lower members go before `middle`."""
    members, d, last = tree.members, _widest(tree, points, start, stop), stop - 1
    while start < last:
        pivot, i, j = points[members[middle], d], start, last
        while i <= j:
            while points[members[i], d] < pivot:
                i += 1
            while points[members[j], d] > pivot:
                j -= 1
            if i <= j:
                members[i], members[j] = members[j], members[i]
                i, j = i + 1, j - 1
        start, last = i if j < middle else start, j if middle < i else last


@kernel
def build(address: int, coordinates: np.ndarray, n_points: int, step: int, n_dims: int) -> None:
    """Hold these points alone. Point `i` begins at `coordinates[i * step]`."""
    tree = view(TREE, address)
    points = coordinates[: n_points * step].reshape(n_points, step)[:, :n_dims]
    tree.n_dims, tree.first_leaf, size = n_dims, 0, LANES
    while size < n_points:
        tree.first_leaf, size = tree.first_leaf * LANES + 1, size * LANES
    for place in range(n_points):
        tree.members[place] = place
    while size > LANES:
        size //= 2
        for middle in range(size, n_points, 2 * size):
            _partition(tree, points, middle - size, middle, min(middle + size, n_points))
    boxes = tree.boxes
    for row in range((tree.first_leaf + (n_points + LANES - 1) // LANES) * tree.stride):
        low = np.inf if row % tree.stride < n_dims else 0.0  # an empty box is infinitely far
        for lane in range(row * ROW, row * ROW + LANES):
            boxes[lane], boxes[lane + LANES] = low, -low
    for place in range(n_points):
        tree.places[tree.members[place]] = place
    for member in range(n_points):
        move(tree, member, coordinates, member * step)


@kernel
def assign(address: int, points: np.ndarray, apart: bool, found: np.ndarray) -> None:
    """Each point's nearest member. With `apart`, point `i` may not have member `i`."""
    tree = view(TREE, address)
    tree.n_dims = points.shape[1]
    for i in range(len(points)):
        for d in range(tree.n_dims):
            tree.point[d] = points[i, d]
        found[i] = nearest(tree, i if apart else -1)


def new_tree(capacity: int, stride: int) -> State:
    """An empty tree for that many points of that many dimensions."""
    tree = TREE.new()
    tree.stride = stride
    n_tiles = capacity // (LANES - 1) + capacity // LANES + 1  # inner ones, then leaves
    lengths = {"boxes": n_tiles * stride * ROW, "point": stride, "bounds": LEVELS * LANES}
    for name, length in {**lengths, "members": capacity, "places": capacity}.items():
        tree.allot(name, length)
    return tree
