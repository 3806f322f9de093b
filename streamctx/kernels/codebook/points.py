"""The chaos game: a window of codes as a point of the unit cube.

Starting from the centre, each symbol moves the point to `k x + (1 - k) corner`. The bits of a
symbol's place in the alphabet are its corner, and a place that holds no symbol pulls toward the
centre. The sums are in fixed point, so they are exact and the compiler may vectorise them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codebook import search
from streamctx.kernels.codebook.layout import CODEBOOK, ONE, dimensions
from streamctx.kernels.codes import FIRST_CODE, UNKNOWN, State
from streamctx.kernels.jit import inline, kernel, outline, view


@inline
def copy(source: Any, first: int, target: Any, start: int, length: int) -> None:
    for offset in range(length):
        target[start + offset] = source[first + offset]


@inline
def read_window(m: State, slot: int) -> None:
    """Put a stream's latest codes in `m.window`."""
    stream = m.streams[slot]
    window = m.window
    memory = m.memory
    copy(m.rings, slot * memory + stream.head, window, 0, memory - stream.head)
    copy(m.rings, slot * memory, window, memory - stream.head, stream.head)
    for place in range(memory - m.held):
        window[place] = UNKNOWN


@outline
def embed(m: State, codes: Any, first: int, n_dims: int) -> State:
    """Make the window at `codes[first:]` the question of the search tree, which is returned."""
    tree = view(search.TREE, m.index)
    tree.n_dims = n_dims
    pulls = m.pulls
    memory = m.memory
    centred = ONE
    for place in range(memory):
        centred -= pulls[place] & -np.int64(codes[first + place] >= FIRST_CODE)
    for d in range(tree.n_dims):
        total = centred >> 1
        for place in range(memory):
            total += pulls[place] & -((max(codes[first + place] - FIRST_CODE, 0) >> d) & 1)
        tree.point[d] = total / ONE
    return tree


@inline
def cell_of(m: State, codes: Any, first: int) -> int:
    return search.nearest(embed(m, codes, first, dimensions(m)), -1)


@inline
def squared_distance(a: Any, first: int, b: Any, start: int, n_dims: int) -> float:
    total = 0.0
    for d in range(n_dims):
        total += (a[first + d] - b[start + d]) ** 2
    return total


@kernel
def embed_all(address: int, windows: np.ndarray, points: np.ndarray) -> None:
    m = view(CODEBOOK, address)
    for i in range(len(points)):
        copy(windows, i * m.memory, m.window, 0, m.memory)
        tree = embed(m, m.window, 0, points.shape[1])
        for d in range(tree.n_dims):
            points[i, d] = tree.point[d]
