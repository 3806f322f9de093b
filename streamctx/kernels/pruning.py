"""Bottom-up passes over a survey's rows, which choose trees."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.jit import inline, kernel

TIE = 1e-9  # relative differences below this are rounding
_TINY = 1e-300

BLOCK = np.dtype([("gain", "f8"), ("cost", "f8"), ("child", "i4"), ("sibling", "i4")])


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
def find_thresholds(
    rows: np.ndarray,
    costs: np.ndarray,
    as_inner: np.ndarray,
    enters: np.ndarray,
    room: np.ndarray,
) -> None:
    """A row is in the champion for a penalty p exactly when p < enters[row].

    A row costs `costs` as a leaf, and `as_inner` once it is split. `room` is to work in: it has
    two BLOCKs for each row, and one more.

    Splits form blocks that come and go together. A split absorbs the best blocks below it for as
    long as they raise its gain for its cost; those that are left are melded into its parent's.
    """
    blocks, n_blocks = room[: len(rows) + 1], 1
    # What each forking row hands up, in the order in which parents ask for it: its heap, and a
    # block that costs nothing and so goes wherever its parent does.
    handed, n_handed, n_taken = room[len(rows) + 1 :], 0, 0
    end = len(rows)
    for index in range(len(rows) - 1, -1, -1):
        enters[index] = 0.0  # for now, the penalty at which it stops being split
        if not rows[index].forks:
            continue
        gain, heap = 0.0, 0
        cost = as_inner[index] - costs[index]
        while end > 1 and rows[end - 1].parent >= index:
            end -= 1
            child = rows[end]
            if child.forks:
                below = handed[n_taken]
                n_taken += 1
                gain += below.gain
                cost += below.cost
                heap = _meld(blocks, heap, below.child)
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


@kernel
def flag_lone_parents(rows: np.ndarray, lone: np.ndarray) -> None:
    """Flag the rows that have one regular child, and observations which that child lacks."""
    previous = -1
    for index in range(1, len(rows)):
        row = rows[index]
        if not row.optional:
            is_first = row.parent != previous
            lone[row.parent] = is_first and row.total < rows[row.parent].total * (1 - TIE)
            previous = row.parent


@kernel
def held_out_gains(
    rows: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    n_codes: int,
    base: float,
    gains: np.ndarray,
) -> None:
    """The nats that each row saves over its parent, with each observation left out in turn.

    Row i's counts are at `starts[i] : starts[i + 1]`. The smoothing is Witten and Bell's.
    """
    chances = np.empty(len(counts))  # of each count's symbol, with one observation of it left out
    above = np.full(n_codes, base)  # the same at row `loaded`, by code
    loaded = -1
    for index in range(len(rows)):
        row = rows[index]
        if index and row.parent != loaded:
            loaded = row.parent
            for place in range(starts[loaded], starts[loaded + 1]):
                above[codes[place]] = chances[place]
        gain = 0.0
        for place in range(starts[index], starts[index + 1]):
            count = counts[place]
            left_out = min(count, 1.0)  # a count that has faded may be less
            distinct = row.distinct - (count <= 1)
            chance = shorter = above[codes[place]]
            if distinct:
                chance = (count - left_out + distinct * shorter) / (row.total - left_out + distinct)
                chance = max(chance, _TINY)
                gain += count * math.log(chance / shorter)
            chances[place] = chance
        gains[index] = gain
