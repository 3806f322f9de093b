"""The batch construction: put a sample aside, fit the codebook to it, and only then count it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from streamctx.interrupts import uninterrupted
from streamctx.kernels.codebook import means, tape
from streamctx.kernels.memory import MIB
from streamctx.kernels.stepping import DONE
from streamctx.models import eviction
from streamctx.models.codebook import upkeep

if TYPE_CHECKING:
    from streamctx.models.fractal import FractalMachine

LONGEST_TAPE = 64 * MIB  # and at most a quarter of the cap
BATCH_SIZE = 256  # at least
DRAWS = 400  # at most, for each centroid
MOST_PASSES = 64  # over a small sample
_PIECE = 1 << 16  # symbols in one call of a kernel, so that Ctrl-C is heard


@contextlib.contextmanager
def taping(model: FractalMachine) -> Iterator[None]:
    """Inside this, what the model learns reaches its cells through the tape."""
    store = model._store
    try:
        store.taping, store.batch_size = 1, max(model.batch_size, BATCH_SIZE)
        model._schedule()
        yield
    finally:
        try:
            _play(model)
        finally:
            store.taping, store.batch_size = 0, model.batch_size
            for name in "tape", "marks":
                store.allot(name, 0)
            model._schedule()


def make_room(model: FractalMachine, n_symbols: int) -> None:
    """Let the tape take that many more symbols. If it is full, it is played first."""
    store = model._store
    most = min(LONGEST_TAPE, store.budget // 4)
    size = (store.tape_length + store.n_marks) * store.tape.itemsize
    if size > most or store.n_marks > 4 * (model.half_life or np.inf):
        _play(model)
    store.reserve("tape", store.tape_length + n_symbols * (store.memory + 1), most)
    store.reserve("marks", store.n_marks + n_symbols, most)


def _play(model: FractalMachine) -> None:
    store = model._store
    if store.n_marks:
        try:
            _fit(model)
            _count(model)
        finally:
            means.end_batch.call(store.address)
            store.tape_length, store.n_marks, store.status = 0, 0, DONE


def _fit(model: FractalMachine) -> None:
    """Mini-batch K-means on random draws. The newer a sample is to the model, the more passes."""
    book, store = model._book, model._store
    rng, n_marks = np.random.default_rng([model.seed or 0, store.n_seen]), store.n_marks
    n_passes = max(MOST_PASSES * n_marks // store.n_seen, 1)
    stop = store.age + min(n_passes * n_marks, DRAWS * max(model.n_contexts, 128))
    while store.age < stop:
        with uninterrupted():
            if store.age >= upkeep.next_review(model):
                upkeep.review(model)
            n_draws = min(stop, upkeep.next_review(model), store.age + _PIECE) - store.age
            tape.fit(store.address, store.marks[rng.integers(n_marks, size=n_draws)])
    means.end_batch.call(store.address)
    if store.age > store.n_seen:  # a point that was drawn many times still weighs as one
        for name in "mass", "inertia":
            book.cells[name] *= store.n_seen / store.age
        store.age = book.reviewed = store.n_seen


def _count(model: FractalMachine) -> None:
    store, done = model._store, 0
    while done < store.n_marks:
        first, stop = done, min(done + _PIECE, store.n_marks)
        done = tape.count(store.address, eviction.FADED * store.unit, first, stop)
        if done > first:
            model._strikes = (-1, 0)  # the last eviction did make room
        if done < stop:
            model._attend()
