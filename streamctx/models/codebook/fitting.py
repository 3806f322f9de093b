"""The batch construction: put a sample aside, fit the codebook to it, and only then count it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from streamctx.engine import Engine
from streamctx.interrupts import uninterrupted
from streamctx.kernels.codebook import means, tape
from streamctx.kernels.memory import MIB
from streamctx.kernels.step import DONE
from streamctx.kernels.trie import arrays
from streamctx.kernels.trie.sweeping import FADED
from streamctx.models.codebook import upkeep
from streamctx.models.codebook.book import Codebook

LONGEST_TAPE = 64 * MIB  # and at most a quarter of the cap
BATCH_SIZE = 256  # at least
DRAWS = 400  # at most, for each centroid
MOST_PASSES = 64  # over a small sample
_PIECE = 1 << 16  # symbols in one call of a kernel, so that Ctrl-C is heard


@contextlib.contextmanager
def taping(engine: Engine, book: Codebook) -> Iterator[None]:
    """Inside this, what the model learns reaches its cells through the tape."""
    store = book.store
    try:
        store.taping = 1
        store.batch_size = max(book.plan.batch_size, BATCH_SIZE)
        engine.budget.schedule()
        yield
    finally:
        stop_taping(engine, book)


def stop_taping(engine: Engine, book: Codebook) -> None:
    store = book.store
    try:
        _play(engine, book)
    finally:
        store.taping = 0
        store.batch_size = book.plan.batch_size
        for name in "tape", "marks_on_tape":
            store.allot(name, 0)
        engine.budget.schedule()


def make_room(engine: Engine, book: Codebook, n_symbols: int) -> None:
    """Let the tape take that many more symbols. If it is full, it is played first."""
    store = book.store
    size = (store.tape_length + store.n_marks) * store.tape.itemsize
    if size > min(LONGEST_TAPE, store.budget // 4) or store.n_marks > 4 * book.half_life:
        _play(engine, book)
    with uninterrupted():
        store.reserve("tape", store.tape_length + n_symbols * (store.memory + 1))
        store.reserve("marks_on_tape", store.n_marks + n_symbols)


def _play(engine: Engine, book: Codebook) -> None:
    store = book.store
    if store.n_marks:
        try:
            _fit(engine, book)
            _count(engine)
        finally:
            means.end_batch.call(store.address)
            store.tape_length = store.n_marks = 0


def _fit(engine: Engine, book: Codebook) -> None:
    """Mini-batch K-means on random draws. The newer a sample is to the model, the more passes."""
    store = book.store
    rng = np.random.default_rng([book.plan.seed, store.n_seen])
    n_marks = store.n_marks
    n_passes = max(MOST_PASSES * n_marks // store.n_seen, 1)
    stop = store.age + min(n_passes * n_marks, DRAWS * max(book.capacity, 128))
    while store.age < stop:
        with uninterrupted():
            if store.age >= upkeep.next_review(book):
                upkeep.review(engine, book)
            n_draws = min(stop, upkeep.next_review(book), store.age + _PIECE) - store.age
            tape.fit(store.address, store.marks_on_tape[rng.integers(n_marks, size=n_draws)])
    means.end_batch.call(store.address)
    if store.age > store.n_seen:  # a point that was drawn many times still weighs as one
        for name in "mass", "inertia":
            book.cells[name] *= store.n_seen / store.age
        store.age = book.reviewed = store.n_seen


def _count(engine: Engine) -> None:
    store = engine.store
    done = attempt = 0
    while done < store.n_marks:
        arrays.finish_rescaling(store)
        first = done
        stop = min(first + _PIECE, store.n_marks)
        done, status = tape.count(store.address, FADED * store.unit, first, stop)
        if status != DONE:
            attempt = engine.make_room(status, attempt if done == first else 0)
    engine.streams.settle_evicted()
