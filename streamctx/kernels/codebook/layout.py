"""What a fractal machine keeps besides its counts. Those of cell `i` are in node `i + 1`."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.compiling import inline
from streamctx.kernels.layout import CORE, FIRST_CODE, State
from streamctx.kernels.machine import bit_length
from streamctx.kernels.store import Layout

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
    marks="i4",  # where the symbols are on the tape
    n_marks=int,
)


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
