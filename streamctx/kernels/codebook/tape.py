"""The two passes of the batch construction, over symbols that were put aside."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import tables
from streamctx.kernels.codebook import counts, means, points
from streamctx.kernels.codebook.layout import CODEBOOK
from streamctx.kernels.compiling import inline, kernel
from streamctx.kernels.layout import UNKNOWN, State
from streamctx.kernels.machine import prefetch
from streamctx.kernels.store import view


@inline
def record(m: State, code: int) -> None:
    """Add a code, after `m.window` unless the tape ends with that already."""
    tape, window, memory, end = m.tape, m.window, m.memory, m.tape_length
    differences = int(end < memory)
    for place in range(0 if differences else memory):
        differences |= tape[end - memory + place] ^ window[place]
    if differences:
        points.copy(window, 0, tape, end, memory)
        end += memory
    tape[end], m.marks[m.n_marks] = code, end
    m.tape_length, m.n_marks = end + 1, m.n_marks + 1


@kernel
def fit(address: int, marks: np.ndarray) -> None:
    """Offer the codebook the windows that end at these marks."""
    m = view(CODEBOOK, address)
    for i, mark in enumerate(marks):
        ahead = marks[min(i + 4, len(marks) - 1)]
        for place in range(ahead - m.memory, ahead + 15, 16):
            prefetch(m.tape, place)
        if m.tape[mark - 1] != UNKNOWN:
            means.absorb(m, points.cell_of(m, m.tape, mark - m.memory), m.tape, mark - m.memory)
    m.age += len(marks)


@kernel
def count(address: int, least: float, first: int, stop: int) -> int:
    """Count a range of the tape's symbols in their cells, unless they have faded below `least`.

    Returns how far it got, which is short of `stop` if it ran out of room.
    """
    m = view(CODEBOOK, address)
    for i in range(first, stop):
        mark = m.marks[i]
        amount = m.unit if m.growth == 1 else m.unit * m.growth ** float(i - m.n_marks)
        if m.tape[mark] != UNKNOWN and m.tape[mark - 1] != UNKNOWN and amount >= least:
            cell = points.cell_of(m, m.tape, mark - m.memory)
            node = m.nodes[cell + 1]
            if not counts.can_hold(m, node, m.tape[mark]):
                return i
            tables.add(m, node, tables.insert(m, node, m.tape[mark]), amount)
            means.keep_example(m, cell, m.tape, mark - m.memory)
    return stop
