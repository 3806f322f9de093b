"""Exact nearest-neighbour search among points that keep moving.

The points are the leaves of a tree of bounding boxes, eight to a tile; the children of tile `t`
are tiles `8 t + 1` to `8 t + 8`. A move only ever widens boxes, so the tree gets slower until it
is built again, and never wrong. Of equally near points the first wins, so no answer depends on
the tree's shape, and a snapshot need not keep it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from streamctx.kernels.compiling import inline, kernel, outline
from streamctx.kernels.layout import State
from streamctx.kernels.store import Layout, item_pointer, view

LANES = 8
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

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, LANES)(order))


def _extreme(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def _measure(
    typing: Any, column: Any, first: Any, point: Any, n_dims: Any, bounds: Any, place: Any
) -> Any:
    """Put the squared distances from a point to a tile's boxes at `bounds[place:]`."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def item(column: Any, index: Any) -> Any:
            return item_pointer(context, builder, sig, (column, index))

        def lanes(column: Any, index: Any) -> Any:
            return builder.bitcast(item(column, index), _VECTOR.as_pointer())

        zero = _VECTOR([0.0] * LANES)
        total = cgutils.alloca_once_value(builder, zero)
        with cgutils.for_range(builder, args[3]) as loop:
            value = builder.load(item(args[2], loop.index))
            x = _shuffled(builder, builder.insert_element(zero, value, _I32(0)), [0] * LANES)
            row = builder.add(args[1], builder.mul(loop.index, _I64(ROW)))
            low = builder.load(lanes(args[0], row), align=8)
            high = builder.load(lanes(args[0], builder.add(row, _I64(LANES))), align=8)
            gap = builder.fsub(x, _extreme(builder, ">", low, _extreme(builder, "<", high, x)))
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
        builder.store(builder.load(total), lanes(args[4], args[5]), align=8)
        return context.get_dummy_value()

    return types.void(column, types.int64, column, types.int64, column, types.int64), generate


@intrinsic
def _least(typing: Any, bounds: Any, place: Any) -> Any:
    """Which of the LANES numbers at `bounds[place:]` is the first smallest."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = builder.bitcast(item_pointer(context, builder, sig, args), _VECTOR.as_pointer())
        values = least = builder.load(pointer, align=8)
        for step in 4, 2, 1:
            swapped = _shuffled(builder, least, [lane ^ step for lane in range(LANES)])
            least = _extreme(builder, "<", least, swapped)
        hits = builder.bitcast(builder.fcmp_unordered("==", values, least), ir.IntType(LANES))
        return builder.cttz(builder.zext(hits, _I64), cgutils.false_bit)

    return types.int64(bounds, types.int64), generate


@outline
def nearest(tree: State, excluded: int) -> int:
    """The member nearest to `tree.point`, other than `excluded`; 0 if there is no other."""
    bounds, first_leaf = tree.bounds, tree.first_leaf
    best, found, tile, level = FAR, 0, 0, 0
    while True:
        _measure(tree.boxes, tile * tree.stride * ROW, tree.point, tree.n_dims, bounds, level)
        while True:
            lane = _least(bounds, level)
            bound = bounds[level + lane]
            if bound > best:
                if not tile:
                    return found
                tile, level = (tile - 1) // LANES, level - LANES
            elif tile < first_leaf:
                bounds[level + lane] = np.inf
                tile, level = tile * LANES + 1 + lane, level + LANES
                break
            else:
                bounds[level + lane] = np.inf
                member = tree.members[(tile - first_leaf) * LANES + lane]
                if member != excluded and (bound < best or member < found):
                    best, found = bound, member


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
