"""Two codebooks into one: weighted K-means on the centroids of both."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamctx.kernels.codebook.counts import TRANSFER
from streamctx.kernels.codebook.layout import EXAMPLES
from streamctx.kernels.codes import TINY, State
from streamctx.kernels.trie import arrays
from streamctx.models.codebook import upkeep
from streamctx.models.codebook.book import Codebook, nearest

ITERATIONS = 5
DOUBT = 0.1  # the weight in K-means of a point that is only one example of its cell


class Pieces(NamedTuple):
    """A model's cells in the merged model's space: each whole, or one piece for each example."""

    cells: np.ndarray
    shares: np.ndarray  # of the cell
    points: np.ndarray
    weights: np.ndarray
    examples: np.ndarray


def absorb(book: Codebook, other: Codebook, code_map: np.ndarray) -> None:
    """Each piece's counts go to the new centroid nearest to it."""
    store = book.store
    same_codes = np.arange(store.n_codes, dtype=np.int32)
    ours = _pieces(book, book, same_codes)
    theirs = _pieces(book, other, code_map)
    both = Pieces(*map(np.concatenate, zip(ours, theirs)))
    records = np.concatenate([book.cells[ours.cells], other.cells[theirs.cells]])
    centroids, groups = _cluster(both.points, both.weights, book.capacity)

    tables = arrays.from_fields(arrays.fields_of(store))
    arrays.keep_only_root(store)
    book.extend(len(centroids))
    roots = np.array([(-1, -1, store.unit / other.store.unit, 1)], TRANSFER)
    upkeep.carry_out(store, roots, other.store, code_map, 0.0)
    _pour(store, tables, same_codes, ours, groups[: len(ours.cells)])
    _pour(store, other.store, code_map, theirs, groups[len(ours.cells) :])

    lightest_first = np.argsort(both.weights, kind="stable")
    book.examples[groups[lightest_first]] = both.examples[lightest_first]  # the heaviest is left
    for name in upkeep.HALF_LIVES:
        book.cells[name] = np.bincount(groups, records[name] * both.shares)
    book.put(centroids)
    store.age = book.reviewed = store.age + other.store.age


def _pieces(book: Codebook, old: Codebook, code_map: np.ndarray) -> Pieces:
    """A cell that new corners move by more than its own width is no longer in one place."""
    centroids, examples = book.translate(old, code_map)
    spots, shared = book.embed(examples, book.n_dims), min(book.n_dims, old.n_dims)
    shifts = ((centroids[:, :shared] - old.centroids[:, :shared]) ** 2).sum(axis=1)
    scattered = (examples != old.examples).any(axis=(1, 2)) & (shifts > spots.var(axis=1).sum(1))
    cells, which = np.nonzero(scattered[:, None] | (np.arange(EXAMPLES) == 0))
    scattered = scattered[cells]
    shares = np.where(scattered, 1 / EXAMPLES, 1.0)
    points = np.where(scattered[:, None], spots[cells, which], centroids[cells])
    weights = _evidence(old)[cells] * shares * np.where(scattered, DOUBT, 1.0)
    return Pieces(cells, shares, points, weights, examples[cells])


def _evidence(book: Codebook) -> np.ndarray:
    """The cells' masses, scaled to all that the model has counted."""
    masses = book.cells["mass"]
    return masses / max(masses.sum(), TINY) * book.store.root_total / book.store.unit


def _cluster(points: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most that many centroids, and each point's. Ward's method gives K-means its start."""
    used, weights = weights >= min(weights.max(), TINY), weights + TINY
    alike = np.unique(points[used], axis=0, return_inverse=True)[1]
    centroids, masses, _ = _average(points[used], weights[used], alike)
    while (excess := len(centroids) - most) > 0:
        groups = _pair(centroids, masses, excess // 2 + 1)
        centroids, masses, _ = _average(centroids, masses, groups)
    for _ in range(ITERATIONS):
        centroids, _, groups = _average(points, weights, nearest(centroids, points))
    return centroids, groups


def _pair(points: np.ndarray, weights: np.ndarray, n_pairs: int) -> np.ndarray:
    """A label for each point. Up to that many pairs, the cheapest to join, share one."""
    partners, labels = nearest(points), np.arange(len(points))
    gaps = ((points - points[partners]) ** 2).sum(axis=1)
    costs = gaps * weights * weights[partners] / (weights + weights[partners])
    paired: set[int] = set()
    for point in np.argsort(costs, kind="stable")[:n_pairs].tolist():
        if paired.isdisjoint(pair := (point, int(partners[point]))):
            labels[point] = partners[point]
            paired.update(pair)
    return labels


def _average(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label's mean and weight, and the labels counted from 0 without gaps."""
    groups = np.unique(labels, return_inverse=True)[1]
    masses = np.bincount(groups, weights)
    sums = np.stack([np.bincount(groups, weights * column) for column in points.T], axis=1)
    return sums / masses[:, None], masses, groups


def _pour(
    store: State, origin: State, code_map: np.ndarray, pieces: Pieces, groups: np.ndarray
) -> None:
    transfers = np.ones(len(groups), TRANSFER)
    transfers["source"] = pieces.cells
    transfers["target"] = groups
    transfers["given"] = pieces.shares * (store.unit / origin.unit)
    upkeep.carry_out(store, transfers, origin, code_map, 0.0)
