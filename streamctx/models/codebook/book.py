"""A codebook's arrays, as Python sees them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamctx import settings
from streamctx.engine.saving import refill
from streamctx.kernels.codebook import points, search
from streamctx.kernels.codebook.layout import CELL, CENTROID, EXAMPLES, MEAN, ONE, VECTORS
from streamctx.kernels.codes import FIRST_CODE, NEVER, State
from streamctx.kernels.jit import plainly
from streamctx.kernels.trie import arrays, nodes, rows
from streamctx.snapshot import require
from streamctx.symbols import Symbol

_CELL_LIMITS = dict.fromkeys(CELL.names or (), 1e30) | {"turn": EXAMPLES - 1, "moved": 1}


def reach(contraction: float) -> int:
    """How many symbols back a point's coordinates can still tell apart."""
    return max(int(np.finfo(float).nmant / -math.log2(contraction)), 1)


def dimensions(n_symbols: int) -> int:
    return max(n_symbols - 1, 1).bit_length()


class Centroid(NamedTuple):
    """One of a fractal machine's contexts."""

    point: tuple[float, ...]
    suffix: tuple[Symbol, ...]  # the longest that most of its latest contexts end with
    counts: dict[Symbol, float]  # of the symbols that followed, commonest first


class Plan(NamedTuple):
    """A fractal machine's own settings."""

    n_contexts: int
    max_depth: int
    contraction: float
    batch_size: int
    seed: int


class Codebook:
    """The cells in a store. At first there is one, which has no points and is nowhere yet."""

    def __init__(self, store: State, plan: Plan, stride: int, half_life: float | None) -> None:
        self.store = store
        self.plan = plan
        self.capacity = plan.n_contexts
        self.half_life = half_life or math.inf
        self.reviewed = 0  # the age at the last review
        store.batch_size = plan.batch_size
        store.stride = stride
        self._widths = {
            "cells": 1,
            "moved": 1,
            "vectors": VECTORS * stride,
            "examples": EXAMPLES * store.memory,
        }
        store.allot("window", store.memory)
        shares = (1 - plan.contraction) * plan.contraction ** np.arange(store.memory)[::-1]
        store.put("pulls", np.minimum(shares * ONE, ONE - 1024).astype(np.int64))
        self.extend(1)

    @property
    def n_bytes(self) -> int:
        """The most that it can come to take, counts aside."""
        cell = sum(getattr(self.store, name).itemsize * n for name, n in self._widths.items())
        tree = search.new_tree(self.capacity, self.store.stride)
        return self.capacity * cell + sum(
            getattr(tree, name).nbytes for name in search.TREE.columns
        )

    def reserve(self, n_cells: int) -> None:
        """Make room for that many cells, or for all that there can be."""
        store = self.store
        if len(store.cells) < min(n_cells, self.capacity):
            room = min(2 * n_cells, self.capacity)
            for name, width in self._widths.items():
                old = getattr(store, name)
                store.allot(name, room * width)
                getattr(store, name)[: len(old)] = old
            self.tree = search.new_tree(room, store.stride)
            store.index = self.tree.address
            self.reindex()

    def __len__(self) -> int:
        return arrays.n_contexts(self.store) - 1

    @property
    def n_dims(self) -> int:
        return min(dimensions(self.store.n_codes - FIRST_CODE), self.store.stride)

    @property
    def cells(self) -> np.ndarray:
        return self.store.cells[: len(self)]

    @property
    def vectors(self) -> np.ndarray:
        """By cell, vector and dimension, unused dimensions included."""
        return self.store.vectors.reshape(-1, VECTORS, self.store.stride)[: len(self)]

    @property
    def centroids(self) -> np.ndarray:
        return self.vectors[:, CENTROID, : self.n_dims]

    @property
    def examples(self) -> np.ndarray:
        """By cell, example and place in the window."""
        return self.store.examples.reshape(-1, EXAMPLES, self.store.memory)[: len(self)]

    def extend(self, n_cells: int) -> None:
        """Add nodes without counts until that many cells have one."""
        arrays.add_bare_nodes(self.store, n_cells + 1)
        self.reserve(n_cells)

    @staticmethod
    def node_of(cells: Any) -> Any:
        return plainly(nodes.numbered)(cells + 1)

    def put(self, centroids: np.ndarray) -> None:
        """Move every centroid. This ends the mini-batch and the trial splits."""
        self.store.vectors[:] = 0
        self.vectors[:, [CENTROID, MEAN], : centroids.shape[1]] = centroids[:, None]
        for name in "left", "right", "moved":
            self.store.cells[name] = 0  # those past the last too, which may come back into use
        self.store.n_moved = self.store.n_pending = 0
        self.reindex()

    def suffix(self, cell: int) -> list[int]:
        """The longest that most of a cell's examples end with."""
        windows = self.examples[cell].tolist()
        suffix: list[int] = []
        while windows and windows[0]:
            newest = [window.pop() for window in windows]
            code = max(newest, key=newest.count)
            windows = [window for window, its in zip(windows, newest) if its == code]
            if not self.store.symbols["held"][code] or 2 * len(windows) <= EXAMPLES:
                break
            suffix.append(code)
        return suffix[::-1]

    def reindex(self) -> None:
        step = VECTORS * self.store.stride
        search.build(self.tree.address, self.store.vectors, len(self), step, self.n_dims)

    def embed(self, windows: np.ndarray, n_dims: int) -> np.ndarray:
        """The points of an array whose last axis runs along a window."""
        embedded = np.empty((windows.size // self.store.memory, n_dims))
        points.embed_all(self.store.address, windows.ravel(), embedded)
        return embedded.reshape(*windows.shape[:-1], n_dims)

    def translate(self, other: Codebook, code_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A codebook's centroids and examples, once its codes are those here.

        A centroid does not tell which symbols made it, so it moves as its examples do.
        """
        n_dims, n_old, examples = self.n_dims, other.n_dims, code_map[other.examples]
        offsets = other.centroids - other.embed(other.examples, n_old).mean(1)
        centroids = self.embed(examples, n_dims).mean(1)
        centroids[:, :n_old] += offsets[:, :n_dims]
        return centroids.clip(0, 1), examples

    def state(self) -> dict[str, Any]:
        store = self.store
        counters = {"age": store.age, "reviewed": self.reviewed, "n_pending": store.n_pending}
        arrays = {"vectors": self.vectors[..., : self.n_dims], "examples": self.examples}
        return counters | arrays | {name: self.cells[name] for name in _CELL_LIMITS}

    def restore(self, saved: dict[str, Any]) -> None:
        store = self.store
        require(0 < len(self) <= self.capacity, "its centroids are too many or too few")
        numbers = self.node_of(np.arange(len(self)))
        require(rows.are_there(store.address, numbers), "a centroid has no counts")
        self.reserve(len(self))
        store.age = settings.whole("age", saved["age"], 0, NEVER // 2)
        self.reviewed = settings.whole("reviewed", saved["reviewed"], 0, store.age)
        store.n_pending = settings.whole("n_pending", saved["n_pending"], 0, store.batch_size - 1)
        refill(self.vectors[..., : self.n_dims], saved["vectors"], -1, 2)
        refill(self.examples, saved["examples"], 0, store.n_codes - 1)
        for name, most in _CELL_LIMITS.items():
            refill(self.cells[name], saved[name], 0, most)
        moved = np.flatnonzero(self.cells["moved"])
        store.moved[: len(moved)], store.n_moved = moved, len(moved)
        self.reindex()


def nearest(members: np.ndarray, questions: np.ndarray | None = None) -> np.ndarray:
    """The member nearest to each question, or else to each member other than itself."""
    n_members, n_dims = members.shape
    tree, asked = search.new_tree(n_members, n_dims), members if questions is None else questions
    search.build(tree.address, members.ravel(), n_members, n_dims, n_dims)
    found = np.empty(len(asked), np.int32)
    search.assign(tree.address, np.ascontiguousarray(asked), questions is None, found)
    return found
