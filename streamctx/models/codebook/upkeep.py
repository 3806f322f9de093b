"""The periodic review of a codebook, and the room that its counts need."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from streamctx.kernels import tables
from streamctx.kernels.codebook import counts, means
from streamctx.kernels.codebook.review import APPRAISAL, appraise, rearrange
from streamctx.kernels.layout import ENTRY_BYTES, NODE_BYTES, ROOT, State
from streamctx.kernels.stepping import NO_ROOM

if TYPE_CHECKING:
    from streamctx.models.fractal import FractalMachine

# The points in a trial split: before it may take a free centroid, before it may take another
# cell's, and before it is given up.
SHORT_TRIAL, LONG_TRIAL, LONGEST_TRIAL = 8, 48, 256
HALF_LIVES = {"mass": 256, "inertia": 1024}  # in points, for each centroid
PACE = 16  # reviews are 1 / PACE of the codebook's age apart, up to a limit
NEGLIGIBLE = 1 / 8  # of one count


def next_review(model: FractalMachine) -> int:
    """The codebook's age at which it is due. Once reviews thin out, they fall between batches."""
    reviewed, batch_size = model._book.reviewed, model._store.batch_size
    longest = max(min(8 * model.n_contexts, (model.half_life or math.inf) / 4), 2048)
    return reviewed + min(reviewed // PACE + 4, math.ceil(longest / batch_size) * batch_size)


def review(model: FractalMachine) -> None:
    """Split and join cells, and let what they have seen fade."""
    book, store = model._book, model._store
    means.end_batch.call(store.address)
    _rearrange(model)
    cells = book.cells
    stale = cells["left"] + cells["right"] >= LONGEST_TRIAL
    cells["left"][stale] = cells["right"][stale] = 0
    for name, each in HALF_LIVES.items():
        half_life = min(each * model.n_contexts, model.half_life or math.inf)
        cells[name] *= 0.5 ** min((store.age - book.reviewed) / half_life, 64)
    book.reviewed = store.age
    book.reindex()


def _rearrange(model: FractalMachine) -> None:
    book, store = model._book, model._store
    n_free = min(book.capacity - len(book), (store.budget - model._used_bytes()) // NODE_BYTES)
    book.reserve(2 * len(book))  # every cell may split
    appraisals, transfers = np.empty(len(book), APPRAISAL), np.empty(len(book), counts.TRANSFER)
    appraise(store.address, SHORT_TRIAL if n_free > 0 else LONG_TRIAL, appraisals)
    rankings = np.argsort([-appraisals["gain"], appraisals["cost"]], kind="stable")
    n_cells, n_transfers = rearrange(store.address, n_free, appraisals, rankings, transfers)
    if n_transfers:
        book.extend(n_cells)
        same_codes = np.arange(store.n_codes, dtype=np.int32)
        carry_out(model, transfers[:n_transfers], store, same_codes, NEGLIGIBLE * store.unit)


def carry_out(
    model: FractalMachine, transfers: np.ndarray, origin: State, code_map: np.ndarray, least: float
) -> None:
    """At the cap, counts that find no room are dropped: an eviction would change codes in use."""
    store, done, status = model._store, 0, model._store.status
    arguments = store.address, origin.address, code_map, transfers, least
    while (done := counts.transfer(*arguments, done, len(transfers))) < len(transfers):
        if store.status == NO_ROOM:
            model._attend()
        else:
            transfers["given"][done] = 0
    store.status = status


def thin(store: State, allowance: int) -> None:
    """Forget the cells' smallest counts until, once packed, all the tables fit the allowance."""
    root_entries = tables.block_size.py_func(int(store.nodes["bits"][ROOT]))
    room = (allowance - store.n_nodes * NODE_BYTES) // ENTRY_BYTES - root_entries
    least = 0.0
    while 2 * counts.thin(store.address, least) > max(room, 0):  # tables are about half full
        least = max(2 * least, NEGLIGIBLE * store.unit)
