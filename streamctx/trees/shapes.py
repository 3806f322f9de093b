"""A tree's contexts as arrays, one node for each context."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamctx.kernels.codes import START_CODE
from streamctx.kernels.rules import pruned
from streamctx.symbols import Symbol
from streamctx.trees import survey
from streamctx.trees.survey import Counts

Context = tuple[Symbol, ...]
UNSEEN = -1  # the row of a context that never occurred


class Shape(NamedTuple):
    """For each node, parents first: its parent, its oldest code, and the row with its counts."""

    parents: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    depth: int


def unfolded(counts: Counts, rows: np.ndarray) -> Shape:
    """Undo the rows' path compression. A leaf goes by its shortest context."""
    above = survey.above(rows)
    skipped = np.maximum(above, 0)
    lengths = np.where(survey.are_leaves(rows), above + 1, rows["depth"])
    spans = np.append(1, (lengths - skipped)[1:])
    ends = np.cumsum(spans)
    parents = np.arange(-1, ends[-1] - 1)
    parents[(ends - spans)[1:]] = ends[rows["parent"][1:]] - 1
    codes = np.append(0, counts.spell(rows, skipped, lengths))
    return Shape(parents, codes, np.repeat(np.arange(len(rows)), spans), int(lengths.max()))


class Lengthener:
    """Every row of a trie, and the way from a context to those that are one symbol longer.

    Row i's children are the rows `firsts[i] : firsts[i + 1]`.
    """

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.rows = counts.rows(survey.EVERYTHING)
        n_children = np.bincount(self.rows["parent"][1:], minlength=len(self.rows))
        self.firsts = np.append(1, 1 + np.cumsum(n_children))

    def children(self, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each child of these rows' contexts: its parent's place, its code and its row."""
        goes_on = self.rows["depth"][rows] > length  # its one child has the same row
        firsts = np.where(goes_on, rows, self.firsts[rows])
        sizes = np.where(goes_on, 1, self.firsts[rows + 1] - firsts) * (rows != UNSEEN)
        places = np.repeat(np.arange(len(rows)), sizes)
        children = np.arange(len(places)) + (firsts - np.cumsum(sizes) + sizes)[places]
        skipped = np.full(len(children), length)
        return places, self.counts.spell(self.rows[children], skipped, skipped + 1), children


class Nodes:
    """A shape with its own copy of its counts and of the symbols' names. Node 0 is the root."""

    def __init__(self, counts: Counts, rows: np.ndarray, shape: Shape) -> None:
        n_codes = counts.n_codes
        self.vocabulary = counts.vocabulary.frozen()
        self._shape = shape
        self._n_branches = len(counts.branch_codes)
        is_open = self.vocabulary.is_open
        self._bases = 1.0 - counts.known if is_open else np.full(n_codes, 1 / counts.n_symbols)
        self._children = 1 + np.argsort(shape.parents[1:] * n_codes + shape.codes[1:])
        nodes = np.arange(len(self) + 1)
        self._branch_starts = np.searchsorted(shape.parents[self._children], nodes)
        keys, self._counts = counts.table(rows)
        self._count_codes = keys % n_codes
        self._count_starts = np.searchsorted(keys, np.arange(len(rows) + 1) * n_codes)
        self._totals = rows["total"].copy()

    def __len__(self) -> int:
        return len(self._shape.rows)

    def mass(self) -> float:
        """The sum of every node's total."""
        return float(self._totals[self._shape.rows[self._shape.rows != UNSEEN]].sum())

    def leaves(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self._branch_starts) == 0)

    def incomplete(self) -> np.ndarray:
        """Whether each node lacks a child for some symbol, and so predicts after that symbol."""
        regular = self._shape.codes[1:] != START_CODE
        n_regular = np.bincount(self._shape.parents[1:][regular], minlength=len(self))
        return n_regular < max(self._n_branches, 1)

    def gains(self) -> np.ndarray:
        """The nats that each node's frequencies save over the root's, on its own observations."""
        rows = self._count_rows()
        shares = self._counts / self._totals[rows]
        at_root = np.ones(len(self._bases))
        at_root[self._count_codes[rows == 0]] = shares[rows == 0]
        savings = self._counts * np.log(shares / at_root[self._count_codes])
        by_row = np.bincount(rows, savings, len(self._totals))
        return np.where(self._shape.rows == UNSEEN, 0.0, by_row[self._shape.rows])

    def refitted_likelihood(self) -> float:
        """In nats, where each node fits its own frequencies to what its children leave."""
        shape, rows, n_codes = self._shape, self._count_rows(), len(self._bases)
        above = shape.rows[shape.parents[1:]]
        opens_row = (shape.rows[1:] != above) & (shape.rows[1:] != UNSEEN)
        parent_rows = np.zeros(len(self._totals), np.int64)
        parent_rows[shape.rows[1:][opens_row]] = above[opens_row]
        keys = rows * n_codes + self._count_codes
        places = np.searchsorted(keys, parent_rows[rows] * n_codes + self._count_codes)
        left = self._counts - np.bincount(places, self._counts * (rows > 0), len(keys))
        kept = left > 1e-9
        rows, left = rows[kept], left[kept]
        return float(left @ np.log(left / np.bincount(rows, left)[rows]))

    def _count_rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._totals)), np.diff(self._count_starts))

    def parent(self, node: int) -> int:
        """-1 for the root."""
        return self._shape.parents.item(node)

    def children(self, node: int) -> list[int]:
        return self._children[self._branch_starts[node] : self._branch_starts[node + 1]].tolist()

    def total(self, node: int) -> float:
        row = self._shape.rows[node]
        return 0.0 if row == UNSEEN else float(self._totals[row])

    def context(self, node: int) -> Context:
        context = []
        while node:
            context.append(self.vocabulary.symbols[self._shape.codes.item(node)])
            node = self.parent(node)
        return tuple(context)

    def counted(self, node: int) -> dict[Symbol, float]:
        if (row := self._shape.rows[node]) == UNSEEN:
            return {}
        span = slice(*self._count_starts[row : row + 2])
        names = self.vocabulary.symbols
        pairs = zip(self._count_codes[span].tolist(), self._counts[span].tolist())
        return {names[code]: int(count) if count.is_integer() else count for code, count in pairs}

    def score(self, codes: np.ndarray, n: int) -> np.ndarray:
        """The surprises of the last `n` codes."""
        shape, surprises = self._shape, np.empty(n)
        branches = shape.codes[self._children], self._branch_starts, self._children, shape.rows
        table = self._count_codes, self._count_starts, self._counts, self._totals
        pruned.score(branches, table, self._bases, codes, surprises)
        return surprises
