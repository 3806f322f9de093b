"""The contexts that matter in two samples taken together, with each sample's counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.symbols import Symbol
from streamctx.trees.shapes import UNSEEN, Context, Lengthener
from streamctx.trees.survey import Counts

_RAREST = 5  # observations of a context, below which it is not looked at
_TINY = 1e-100


class Level(NamedTuple):
    """The contexts of one length, and their cells. A cell is a context and a symbol after it."""

    parents: np.ndarray  # of each context, in the level before
    letters: np.ndarray  # its oldest symbol
    nodes: np.ndarray  # each cell's context, rising
    symbols: np.ndarray
    above: np.ndarray  # the same symbol's cell in the parent context
    counts: np.ndarray  # a line for each sample

    @property
    def shares(self) -> np.ndarray:
        """Each cell's share of its context, with a line for each sample."""
        totals = sums(self.nodes, self.counts, len(self.parents))
        return self.counts / np.maximum(totals, _TINY)[:, self.nodes]


def sums(groups: np.ndarray, lines: np.ndarray, n_groups: int) -> np.ndarray:
    """Add up the columns that belong to each group."""
    return np.array([np.bincount(groups, line, n_groups) for line in lines], float)


class JointTree:
    """`levels` holds the common contexts, and `kept` flags those of the tree.

    A context is kept if, within each sample, it predicts better than its parent by more than a
    nat for each symbol seen after it; or if a longer one does. One that merely tells the samples
    apart is not, as it would hide their difference.
    """

    def __init__(self, samples: Sequence[Counts], max_depth: int) -> None:
        numbers: dict[Symbol, int] = {}
        self._numbers = [
            np.array([numbers.setdefault(name, len(numbers)) for name in counts.vocabulary.symbols])
            for counts in samples
        ]
        self.names = list(numbers)
        self._sides = [Lengthener(counts) for counts in samples]
        self.levels = list(self._descend(max_depth))
        self.kept = [np.ones(1, np.bool_), *map(_gains_enough, self.levels, self.levels[1:])]
        for length in range(len(self.levels) - 1, 0, -1):
            self.kept[length - 1][self.levels[length].parents[self.kept[length]]] = True

    def context(self, length: int, node: int) -> Context:
        context = []
        for level in self.levels[length:0:-1]:
            context.append(self.names[level.letters[node]])
            node = level.parents[node]
        return tuple(context)

    def _descend(self, max_depth: int) -> Iterator[Level]:
        width = len(self.names)
        branches = cells_above = np.zeros(1, np.int64)
        rows = np.zeros((len(self._sides), 1), np.int64)  # of each context, in each sample
        for length in range(max_depth + 1):
            parents, letters = np.divmod(branches, width)
            cells, counts = _aligned(list(self._cells(rows)), 0.0)
            nodes, symbols = np.divmod(cells, width)
            above = np.searchsorted(cells_above, parents[nodes] * width + symbols)
            above = np.minimum(above, len(cells_above) - 1)  # it may have been evicted
            yield Level(parents, letters, nodes, symbols, above, counts)
            is_varied = np.bincount(nodes, minlength=len(parents)) > 1
            branches, rows = self._branches(np.where(is_varied, rows, UNSEEN), length)
            cells_above = cells
            if not len(branches):
                return

    def _cells(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for side, numbers, own in zip(self._sides, self._numbers, rows):
            seen = np.flatnonzero(own != UNSEEN)
            keys, counts = side.counts.table(side.rows[own[seen]])
            places, codes = np.divmod(keys, side.counts.n_codes)
            yield seen[places] * len(self.names) + numbers[codes], counts

    def _branches(self, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The common children of these contexts: parent * width + letter, and their rows."""
        found = []
        for side, numbers, own in zip(self._sides, self._numbers, rows):
            places, codes, children = side.children(own, length)
            found.append((places * len(self.names) + numbers[codes], children))
        branches, rows = _aligned(found, UNSEEN)
        totals = sum(
            side.rows["total"][own] * (own != UNSEEN) for side, own in zip(self._sides, rows)
        )
        return branches[totals >= _RAREST], rows[:, totals >= _RAREST]


def _aligned(
    tables: list[tuple[np.ndarray, np.ndarray]], absent: float
) -> tuple[np.ndarray, np.ndarray]:
    """The keys of several tables, and a line of values for each table."""
    all_keys = np.unique(np.concatenate([keys for keys, _ in tables]))
    lines = np.full((len(tables), len(all_keys)), absent)
    for line, (keys, values) in zip(lines, tables):
        line[np.searchsorted(all_keys, keys)] = values
    return all_keys, lines


def _gains_enough(shorter: Level, level: Level) -> np.ndarray:
    ratios = np.maximum(level.shares, _TINY) / np.maximum(shorter.shares, _TINY)[:, level.above]
    gains = level.counts * np.log(ratios)
    net = (gains - (level.counts > 0)).sum(axis=0)
    return np.bincount(level.nodes, net, len(level.parents)) > 1
