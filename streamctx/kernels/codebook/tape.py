"""The two passes of the batch construction, over symbols that were put aside."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import step
from streamctx.kernels.codebook import counts, means, points
from streamctx.kernels.codebook.layout import CODEBOOK, node_of
from streamctx.kernels.codes import UNKNOWN, State
from streamctx.kernels.jit import inline, kernel, prefetch, view
from streamctx.kernels.trie import merging, records


@inline
def record(m: State, code: int) -> None:
    """Add a code, after `m.window` unless the tape ends with that already."""
    tape = m.tape
    window = m.window
    memory = m.memory
    end = m.tape_length
    differences = int(end < memory)
    for place in range(0 if differences else memory):
        differences |= tape[end - memory + place] ^ window[place]
    if differences:
        points.copy(window, 0, tape, end, memory)
        end += memory
    tape[end] = code
    m.tape_length = end + 1
    m.marks_on_tape[m.n_marks] = end
    m.n_marks += 1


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
def count(address: int, least: float, first: int, stop: int) -> tuple[int, int]:
    """Count a range of the tape's symbols in their cells, unless they have faded below `least`.

    Returns how far it got, and a step's status.
    """
    m = view(CODEBOOK, address)
    for i in range(first, stop):
        mark = m.marks_on_tape[i]
        code = m.tape[mark]
        amount = records.amount_at(m, m.n_seen + i - m.n_marks)
        if counts.is_staying(m, code) and m.tape[mark - 1] != UNKNOWN and amount >= least:
            cell = points.cell_of(m, m.tape, mark - m.memory)
            status = step.room_status(m, merging.room_for(m, node_of(cell), code, amount), 0)
            if status != step.DONE:
                return i, status
            merging.add(m, node_of(cell), code, amount)
            means.keep_example(m, cell, m.tape, mark - m.memory)
    return stop, step.DONE
