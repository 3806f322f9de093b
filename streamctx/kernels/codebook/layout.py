"""What a fractal machine keeps besides its counts. A cell's are in a child of the root."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import FIRST_CODE, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Layout, bit_length, inline
from streamctx.kernels.trie import nodes

# A cell's vectors. CENTROID predicts; it catches up with MEAN when a mini-batch ends. The two
# HALVES are a trial split: 2-means on the cell's latest points.
CENTROID, MEAN, HALVES, VECTORS = 0, 1, 2, 4

EXAMPLES = 8  # the latest windows that a cell keeps, to name it by and to re-embed it
ONE = 1 << 62  # a coordinate of 1, in fixed point

CELL = np.dtype(
    [
        ("mass", "f8"),  # how much it is used: its points, faded
        ("inertia", "f8"),  # the points behind its mean, faded
        ("left", "f8"),  # points in each of its halves
        ("right", "f8"),
        ("turn", "i4"),  # the example to replace next
        ("moved", "i4"),  # 1 if it has had a point in this mini-batch
    ]
)

CODEBOOK = Layout(
    "Codebook",
    CORE,
    cells=CELL,
    vectors="f8",  # by cell, vector and dimension
    examples="i4",  # by cell, example and place in the window
    stride=int,  # the most dimensions there can be. Those not in use hold zeros.
    index=int,  # the address of the centroids' search tree
    cell=int,  # of the context in hand; -1 if it has none
    age=int,  # points offered to the codebook
    # A window is a context of `memory` codes, oldest first, with UNKNOWN before its start.
    window="i4",
    pulls="i8",  # what each place in a window adds to a coordinate, in fixed point
    # The mini-batch in progress
    batch_size=int,
    n_pending=int,
    moved="i4",
    n_moved=int,
    # While `taping`, symbols wait here to be fitted and counted: each after its window.
    taping=int,
    tape="i4",
    tape_length=int,
    marks_on_tape="i4",  # where the symbols are on the tape
    n_marks=int,
)


@inline
def node_of(cell: int) -> int:
    return nodes.numbered(cell + 1)


@inline
def vector(m: State, cell: int, which: int) -> int:
    """Where a vector begins in `m.vectors`."""
    return (cell * VECTORS + which) * m.stride


@inline
def example(m: State, cell: int, which: int) -> int:
    """Where an example begins in `m.examples`."""
    return (cell * EXAMPLES + which) * m.memory


@inline
def dimensions(m: State) -> int:
    """Enough for each symbol to have a corner."""
    return min(bit_length(max(m.n_codes - FIRST_CODE - 1, 1)), m.stride)
