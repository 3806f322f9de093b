"""Bottom-up passes over a survey's rows, which choose trees."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.compiling import inline, kernel

TIE = 1e-9  # relative differences below this are rounding

_BLOCK = np.dtype([("gain", "f8"), ("cost", "f8"), ("child", "i4"), ("sibling", "i4")])


@inline
def _meld(blocks: np.ndarray, a: int, b: int) -> int:
    """Join two pairing heaps, with the best gain for its cost on top. 0 is the empty heap."""
    if not a or not b:
        return a + b
    if blocks[a].gain * blocks[b].cost < blocks[b].gain * blocks[a].cost:
        a, b = b, a
    blocks[b].sibling, blocks[a].child = blocks[a].child, b
    return a


@inline
def _pop(blocks: np.ndarray, top: int) -> int:
    first, pairs = blocks[top].child + 0, 0
    while first:
        second = blocks[first].sibling
        following = blocks[second].sibling if second else 0
        pair = _meld(blocks, first, second)
        blocks[pair].sibling, pairs, first = pairs, pair, following
    heap = 0
    while pairs:
        following = blocks[pairs].sibling
        heap, pairs = _meld(blocks, heap, pairs), following
    return heap


@kernel
def find_thresholds(rows: np.ndarray, costs: np.ndarray, enters: np.ndarray) -> None:
    """A row is in the champion for a penalty p exactly when p < enters[row].

    Splits form blocks that come and go together. A split absorbs the best blocks below it for as
    long as they raise its gain for its cost; those that are left are melded into its parent's.
    """
    blocks, n_blocks = np.empty(len(rows) + 1, _BLOCK), 1
    # What each forking row hands up, in the order in which parents ask for it: its heap, and a
    # block that costs nothing and so goes wherever its parent does.
    handed, n_handed, n_taken = np.empty(len(rows), _BLOCK), 0, 0
    end = len(rows)
    for index in range(len(rows) - 1, -1, -1):
        enters[index] = 0.0  # for now, the penalty at which it stops being split
        if not rows[index].forks:
            continue
        gain, cost, heap = 0.0, -costs[index], 0
        while end > 1 and rows[end - 1].parent >= index:
            end -= 1
            child = rows[end]
            if child.forks:
                below = handed[n_taken]
                n_taken += 1
                gain, cost, heap = (
                    gain + below.gain,
                    cost + below.cost,
                    _meld(blocks, heap, below.child),
                )
            if child.parent > index:
                continue
            if child.optional:
                block = blocks[n_blocks]
                block.gain, block.cost, block.child = child.gain, costs[end], 0
                heap, n_blocks = _meld(blocks, heap, n_blocks), n_blocks + 1
            else:
                gain, cost = gain + child.gain, cost + costs[end]
        cost = 0.0 if abs(cost) < TIE * costs[index] else cost
        mine = handed[n_handed]
        n_handed += 1
        mine.gain = mine.cost = 0.0
        if cost < 0 or (cost == 0 and gain > 0):
            mine.gain, mine.cost, enters[index] = gain, cost, math.inf
        else:
            while heap and blocks[heap].gain * cost >= gain * blocks[heap].cost:
                gain, cost = gain + blocks[heap].gain, cost + blocks[heap].cost
                heap = _pop(blocks, heap)
            if gain > 0:
                block, enters[index] = blocks[n_blocks], gain / cost
                block.gain, block.cost, block.child = gain, cost, 0
                heap, n_blocks = _meld(blocks, heap, n_blocks), n_blocks + 1
        mine.child = heap
    splits = enters.copy()
    enters[0] = math.inf
    for index in range(1, len(rows)):
        row = rows[index]
        enters[index] = min(enters[row.parent], splits[row.parent])
        if row.optional:
            enters[index] = min(enters[index], row.gain / costs[index])


@kernel
def best_tree(
    rows: np.ndarray, as_leaf: np.ndarray, as_inner: np.ndarray, inside: np.ndarray
) -> float:
    """Flag the tree whose gains most exceed what its rows are charged; and say by how much.

    Ties go to the smaller tree.
    """
    below, splits = np.zeros(len(rows)), np.zeros(len(rows), np.bool_)
    net = 0.0
    for index in range(len(rows) - 1, -1, -1):
        row, leaf, inner = rows[index], -as_leaf[index], below[index] - as_inner[index]
        splits[index] = row.forks and inner - leaf > TIE * (1 + abs(leaf))
        net = row.gain + (inner if splits[index] else leaf)
        inside[index] = not row.optional or net > TIE
        if index and inside[index]:
            below[row.parent] += net
    for index in range(1, len(rows)):
        inside[index] &= inside[rows[index].parent] and splits[rows[index].parent]
    return net


@kernel
def add_suffixes(rows: np.ndarray, inside: np.ndarray) -> None:
    """Flag the root, and the ancestors of every flagged row."""
    inside[0] = True
    for index in range(len(rows) - 1, 0, -1):
        inside[rows[index].parent] |= inside[index]
