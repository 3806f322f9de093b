"""The periodic review of a codebook, and the room that its counts need."""

from __future__ import annotations

import math

import numpy as np

from streamctx.engine import Engine
from streamctx.kernels.codebook import counts, means
from streamctx.kernels.codebook.review import APPRAISAL, appraise, rearrange
from streamctx.kernels.codes import State
from streamctx.kernels.trie import arrays
from streamctx.kernels.trie.slots import NODE_BYTES
from streamctx.models.codebook.book import Codebook

# The points in a trial split: before it may take a free centroid, before it may take another
# cell's, and before it is given up.
SHORT_TRIAL, LONG_TRIAL, LONGEST_TRIAL = 8, 48, 256
HALF_LIVES = {"mass": 256, "inertia": 1024}  # in points, for each centroid
PACE = 16  # reviews are 1 / PACE of the codebook's age apart, up to a limit
NEGLIGIBLE = 1 / 8  # of one count


def next_review(book: Codebook) -> int:
    """The codebook's age at which it is due. Once reviews thin out, they fall between batches."""
    reviewed = book.reviewed
    batch_size = book.store.batch_size
    longest = max(min(8 * book.capacity, book.half_life / 4), 2048)
    return reviewed + min(reviewed // PACE + 4, math.ceil(longest / batch_size) * batch_size)


def review(engine: Engine, book: Codebook) -> None:
    """Split and join cells, and let what they have seen fade."""
    store = book.store
    means.end_batch.call(store.address)
    arrays.finish_rescaling(store)
    _rearrange(engine, book)
    cells = book.cells
    stale = cells["left"] + cells["right"] >= LONGEST_TRIAL
    cells["left"][stale] = cells["right"][stale] = 0
    for name, each in HALF_LIVES.items():
        half_life = min(each * book.capacity, book.half_life)
        cells[name] *= 0.5 ** min((store.age - book.reviewed) / half_life, 64)
    book.reviewed = store.age
    book.reindex()


def _rearrange(engine: Engine, book: Codebook) -> None:
    store = book.store
    n_free = min(book.capacity - len(book), (store.budget - engine.budget.used) // (NODE_BYTES + 1))
    book.reserve(2 * len(book))  # every cell may split
    appraisals = np.empty(len(book), APPRAISAL)
    transfers = np.empty(len(book), counts.TRANSFER)
    appraise(store.address, SHORT_TRIAL if n_free > 0 else LONG_TRIAL, appraisals)
    rankings = np.argsort([-appraisals["gain"], appraisals["cost"]], kind="stable")
    n_cells, n_transfers = rearrange(store.address, n_free, appraisals, rankings, transfers)
    if n_transfers:
        book.extend(n_cells)
        same_codes = np.arange(store.n_codes, dtype=np.int32)
        carry_out(store, transfers[:n_transfers], store, same_codes, NEGLIGIBLE * store.unit)


def carry_out(
    store: State, transfers: np.ndarray, origin: State, code_map: np.ndarray, least: float
) -> None:
    arguments = store.address, origin.address, code_map, transfers, least
    done, need = counts.transfer(*arguments, 0)
    while done < len(transfers):
        arrays.reserve(store, need)
        done, need = counts.transfer(*arguments, done)


def thin(book: Codebook, allowance: int) -> None:
    """Forget the cells' smallest counts until their tables fit the allowance."""
    store = book.store
    least = NEGLIGIBLE * store.unit
    while store.n_entries and arrays.used_bytes(store) > allowance and least < math.inf:
        arrays.reserve(store, store.n_entries)
        counts.thin(store.address, len(book), least)
        least *= 2
