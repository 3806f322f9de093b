"""A trie as the criteria see it."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from streamctx.kernels import bootstrap, memory, survey
from streamctx.kernels.codes import END_CODE, State
from streamctx.kernels.trie import arrays
from streamctx.kernels.trie.sources import Sources, find_sources
from streamctx.vocabulary import Vocabulary

EVERYTHING = -1.0  # as a floor

Family = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # see `survey.list_rows`


class Counts:
    """A trie and the names of its codes. Valid until the trie changes, unless `frozen`.

    The trie is whole if no sweep has taken anything from it.
    """

    def __init__(self, store: State, vocabulary: Vocabulary, is_whole: bool) -> None:
        arrays.finish_rescaling(store)
        self._store = store
        self._is_whole = is_whole
        self.vocabulary = vocabulary
        self.exact = is_whole and store.growth == 1
        self.n: float = store.root_total / store.unit
        self.log_n = math.log(max(self.n, 2))
        self.n_codes: int = store.n_codes
        self.n_symbols = int(np.count_nonzero(self.known))

    def frozen(self) -> Counts:
        """A copy that no later learning changes."""
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _copied, (arrays.fields_of(self._store), self.vocabulary.frozen(), self._is_whole)

    @functools.cached_property
    def known(self) -> np.ndarray:
        """Whether each code has a probability."""
        return self._store.symbols["known"][: self._store.n_codes] != 0

    @functools.cached_property
    def branch_codes(self) -> np.ndarray:
        """The codes that a context can be lengthened by, START aside."""
        return END_CODE + 1 + np.flatnonzero(self.known[END_CODE + 1 :])

    @functools.cached_property
    def _sources(self) -> Sources:
        return find_sources(self._store, not self._is_whole)

    @functools.cached_property
    def _family(self) -> Family:
        return self._index(-1)

    def _index(self, tree: int) -> Family:
        n_numbers = arrays.n_numbers(self._store)
        starts = memory.allocate(n_numbers + 1, np.int32)
        children = memory.allocate(n_numbers, np.int32)
        optional = np.zeros(n_numbers, np.bool_)
        depths = np.zeros(0, np.int16) if self._is_whole else self._sources.depths
        survey.mark_openings(self._store.address, optional)
        survey.index_children(self._store.address, tree, depths, starts, children)
        return starts, children, optional, depths

    def rows(self, floor: float = 0.0, cost: str | None = "leaves") -> np.ndarray:
        """The nodes that matter at penalties above `floor`, as `kernels.survey.ROW`.

        With no `cost`, the floor is instead what one context must gain.
        """
        return self._list(self._family, floor, cost)

    def marked_rows(self, tree: int) -> np.ndarray:
        """The nodes of one of the nested trees that a `ContextTree` has marked."""
        return self._list(self._index(tree), EVERYTHING, None)

    def _list(self, family: Family, floor: float, cost: str | None) -> np.ndarray:
        rows = memory.allocate(arrays.n_contexts(self._store), survey.ROW)
        bounds = float(floor), cost is not None, 2 if cost == "df" else self._store.n_codes
        return rows[: survey.list_rows(self._store.address, family, *bounds, rows)]

    def table(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' counts, under rising keys of row * n_codes + code."""
        size = int(rows["distinct"].sum())
        keys, counts = np.empty(size, np.int64), np.empty(size)
        survey.gather_counts(self._store.address, rows["node"].copy(), keys, counts)
        order = np.argsort(keys)
        return keys[order], counts[order]

    def spell(self, rows: np.ndarray, skipped: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The rows' contexts of those lengths, end to end, each newest first and less `skipped`."""
        letters = np.empty(int((lengths - skipped).sum()), np.int32)
        spans = skipped.astype(np.int64), lengths.astype(np.int64)
        survey.spell(
            self._sources.sources, self._sources.codes, rows["node"].copy(), *spans, letters
        )
        return letters

    def root_likelihood(self, rows: np.ndarray) -> float:
        counts = self.table(rows[:1])[1]
        return float(counts @ np.log(counts / self.n)) if self.n else 0.0

    def kt_terms(self, rows: np.ndarray, n_outcomes: int) -> np.ndarray:
        """See `kernels.survey.kt_terms`."""
        terms = np.empty((2, len(rows)))
        survey.kt_terms(self._store.address, rows, max(n_outcomes, 1) / 2, terms)
        return terms

    def trace(self, codes: np.ndarray) -> np.ndarray:
        """The node of each code's context, in a new stream."""
        nodes = np.empty_like(codes)
        bootstrap.trace(self._store.address, codes, nodes)
        return nodes

    def rows_of(self, nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each node, the index of its nearest ancestor among the rows."""
        row_of = np.full(arrays.n_numbers(self._store), -1, np.int32)
        row_of[rows["node"]] = np.arange(len(rows))
        found = np.empty(len(nodes), np.int64)
        bootstrap.climb_to_rows(self._store.address, row_of, nodes, found)
        return found


def _copied(fields: dict[str, Any], vocabulary: Vocabulary, is_whole: bool) -> Counts:
    return Counts(arrays.from_fields(fields), vocabulary, is_whole)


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
