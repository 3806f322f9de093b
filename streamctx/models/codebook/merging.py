"""Two codebooks into one: weighted K-means on the centroids of both."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from streamctx.kernels.codebook.counts import TRANSFER
from streamctx.kernels.layout import CORE, ROOT, TINY, State
from streamctx.models.codebook import upkeep
from streamctx.models.codebook.book import nearest

if TYPE_CHECKING:
    from streamctx.models.fractal import FractalMachine

ITERATIONS = 5


def absorb(model: FractalMachine, other: FractalMachine, code_map: np.ndarray) -> None:
    """Each old cell's counts go, whole, to the new centroid nearest to its own."""
    book, store = model._book, model._store
    if not other.n_seen:
        return
    their_points, their_examples = book.translate(other._book, code_map)
    points = np.concatenate([book.centroids, their_points])
    examples = np.concatenate([book.examples, their_examples])
    cells = np.concatenate([book.cells, other._book.cells])
    weights = np.concatenate([_evidence(model), _evidence(other)])
    used = weights > 0 if weights.any() else slice(1)
    centroids, groups = _cluster(points, weights + TINY, used, book.capacity)

    n_ours, ours = len(book), _take_tables(store)
    book.extend(len(centroids))
    same_codes = np.arange(store.n_codes, dtype=np.int32)
    _pour(model, ours, same_codes, groups[:n_ours])
    _pour(model, other._store, code_map, groups[n_ours:])

    lightest_first = np.argsort(weights, kind="stable")
    book.examples[groups[lightest_first]] = examples[lightest_first]  # the heaviest is left
    for name in upkeep.HALF_LIVES:
        book.cells[name] = np.bincount(groups, cells[name])
    book.put(centroids)
    store.age = book.reviewed = store.age + other._store.age


def _evidence(model: FractalMachine) -> np.ndarray:
    """The cells' masses, scaled to all that the model has counted."""
    masses, store = model._book.cells["mass"], model._store
    return masses / max(masses.sum(), TINY) * store.nodes["total"][ROOT] / store.unit


def _cluster(
    points: np.ndarray, weights: np.ndarray, used: np.ndarray | slice, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most that many centroids, and each point's. Ward's method gives K-means its start."""
    centroids, masses = points[used], weights[used]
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


def _take_tables(store: State) -> State:
    """A store that has these counts. The one given is left with an empty root."""
    taken = CORE.new()
    taken.put("nodes", store.nodes)
    taken.put("entries", store.entries)
    taken.unit = store.unit
    for name in "nodes", "entries":
        store.allot(name, 16)
    store.n_nodes, store.n_entries, store.widest = 1, 0, 0
    return taken


def _pour(model: FractalMachine, origin: State, code_map: np.ndarray, groups: np.ndarray) -> None:
    transfers = np.ones(1 + len(groups), TRANSFER)
    transfers["source"], transfers["target"] = np.arange(len(transfers)), np.r_[ROOT, groups + 1]
    transfers["given"] = model._store.unit / origin.unit
    upkeep.carry_out(model, transfers, origin, code_map, 0.0)
