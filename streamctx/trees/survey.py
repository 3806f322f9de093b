"""A trie as the criteria see it."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from streamctx.alphabet import Vocabulary
from streamctx.kernels import memory, survey, weighting
from streamctx.kernels.layout import CORE, END_CODE, State
from streamctx.kernels.sources import all_sources

EVERYTHING = -1.0  # as a floor
_SCALARS = "n_nodes", "n_entries", "n_codes", "n_known", "max_depth", "start", "unit"


class Counts:
    """A trie and the names of its codes. Valid until the trie changes, unless `frozen`."""

    def __init__(self, store: State, vocabulary: Vocabulary, exact: bool) -> None:
        self.store, self.vocabulary, self.exact = store, vocabulary, exact
        self.n = float(store.nodes["total"][0]) / store.unit
        self.log_n = math.log(max(self.n, 2))
        self.n_symbols: int = store.n_known

    def frozen(self) -> Counts:
        """A copy that no later learning changes."""
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        store = self.store
        lengths = {"nodes": store.n_nodes, "entries": store.n_entries, "symbols": store.n_codes}
        columns = {name: getattr(store, name)[:n].view(np.uint8) for name, n in lengths.items()}
        scalars = {name: getattr(store, name) for name in _SCALARS}
        return _copied, (columns, scalars, self.vocabulary.frozen(), self.exact)

    @functools.cached_property
    def known(self) -> np.ndarray:
        """Whether each code has a probability."""
        return self.store.symbols["known"][: self.store.n_codes] != 0

    @functools.cached_property
    def branch_codes(self) -> np.ndarray:
        """The codes that a context can be lengthened by, START aside."""
        return END_CODE + 1 + np.flatnonzero(self.known[END_CODE + 1 :])

    @functools.cached_property
    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        return all_sources(self.store)

    @functools.cached_property
    def _family(self) -> tuple[np.ndarray, ...]:
        return self._index(-1)

    def _index(self, tree: int) -> tuple[np.ndarray, ...]:
        n_nodes = self.store.n_nodes
        starts, children = (memory.allocate(n_nodes + 1, np.int32) for _ in range(2))
        optional = np.zeros(n_nodes, np.bool_)
        survey.mark_openings(self.store.address, optional)
        survey.index_children(self.store.address, tree, starts, children)
        return starts, children, optional

    def rows(self, floor: float = 0.0, cost: str | None = "leaves") -> np.ndarray:
        """The nodes that matter at penalties above `floor`, as `kernels.survey.ROW`.

        With no `cost`, the floor is instead what one context must gain.
        """
        return self._list(self._family, floor, cost)

    def marked_rows(self, tree: int) -> np.ndarray:
        """The nodes of one of the nested trees that a `ContextTree` has marked."""
        return self._list(self._index(tree), EVERYTHING, None)

    def _list(self, family: tuple[np.ndarray, ...], floor: float, cost: str | None) -> np.ndarray:
        rows = memory.allocate(self.store.n_nodes, survey.ROW)
        bounds = float(floor), cost is not None, 2 if cost == "df" else self.store.n_codes
        return rows[: survey.list_rows(self.store.address, *family, *bounds, rows)]

    def table(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' counts, under rising keys of row * n_codes + code."""
        size = int(rows["distinct"].sum())
        keys, counts = np.empty(size, np.int64), np.empty(size)
        survey.gather_counts(self.store.address, rows["node"].copy(), keys, counts)
        order = np.argsort(keys)
        return keys[order], counts[order]

    def spell(self, rows: np.ndarray, skipped: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The rows' contexts of those lengths, end to end, each newest first and less `skipped`."""
        letters = np.empty(int((lengths - skipped).sum()), np.int32)
        spans = skipped.astype(np.int64), lengths.astype(np.int64)
        survey.spell(*self._sources, rows["node"].copy(), *spans, letters)
        return letters

    def root_likelihood(self, rows: np.ndarray) -> float:
        counts = self.table(rows[:1])[1]
        return float(counts @ np.log(counts / self.n)) if self.n else 0.0

    def kt_terms(self, rows: np.ndarray, n_outcomes: int) -> np.ndarray:
        """See `kernels.weighting.kt_terms`."""
        terms = np.empty((2, len(rows)))
        weighting.kt_terms(self.store.address, rows, max(n_outcomes, 1) / 2, terms)
        return terms


def _copied(
    columns: dict[str, np.ndarray], scalars: dict[str, Any], vocabulary: Vocabulary, exact: bool
) -> Counts:
    store = CORE.new()
    for name, data in columns.items():
        store.allot(name, len(data) // CORE.columns[name].itemsize)
        getattr(store, name).view(np.uint8)[:] = data
    for name, value in {**scalars, "memory": 1}.items():
        setattr(store, name, value)
    store.allot("streams", 1)
    store.allot("rings", 1)
    return Counts(store, vocabulary, exact)


def above(rows: np.ndarray) -> np.ndarray:
    """Each row's parent's depth, which is one less than its shortest context; -1 for the root."""
    depths = rows["depth"][rows["parent"]].astype(np.int64)
    depths[0] = -1
    return depths


def subtree(rows: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The flagged rows, renumbered."""
    chosen = np.flatnonzero(inside)
    kept = rows[chosen]
    kept["parent"] = np.searchsorted(chosen, kept["parent"])
    return kept


def are_leaves(rows: np.ndarray) -> np.ndarray:
    leaves = np.ones(len(rows), np.bool_)
    leaves[rows["parent"][1:]] = False
    return leaves


def leaf_costs(rows: np.ndarray, cost: str) -> np.ndarray:
    return np.maximum(rows["distinct"] - 1.0, 1) if cost == "df" else np.ones(len(rows))
