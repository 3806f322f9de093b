"""The penalties at which a survey's rows come and go."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamctx import settings
from streamctx.kernels import memory, pruning
from streamctx.trees import survey
from streamctx.trees.survey import Counts

Cost: TypeAlias = str | Callable[[tuple[Any, ...]], float]
COSTS = ("leaves", "df")


class Champions:
    """Every champion for alphas above `least`, numbered from the smallest.

    A row belongs to champion i if `ranks[row] <= i`. Champion i is the best tree for alphas from
    `bounds[i + 1]` up to, but not including, `bounds[i]`.
    """

    def __init__(self, counts: Counts, cost: Cost, least: float = 0.0) -> None:
        self.counts = counts
        if callable(cost):
            self.rows = rows = counts.rows(survey.EVERYTHING)
            costs = _user_costs(counts, rows, cost)
        else:
            self.rows = rows = counts.rows(
                least * counts.log_n, settings.one_of("cost", cost, COSTS)
            )
            costs = survey.leaf_costs(rows, cost)
        alphas = memory.allocate(len(rows), np.float64)
        room = np.empty(2 * len(rows) + 1, pruning.BLOCK)
        pruning.find_thresholds(rows, costs, costs * lone_parents(rows), alphas, room)
        del room
        alphas /= counts.log_n
        # Siblings mostly enter together, so only the first of each run is sorted.
        firsts = np.flatnonzero(np.append(True, alphas[1:] != alphas[:-1]))
        values = alphas[firsts]
        order = np.argsort(-values)
        ordered = values[order]
        drops = np.append(True, ordered[1:] < ordered[:-1] * (1 - pruning.TIE))
        ranks = np.empty(len(firsts), np.int32)
        ranks[order] = np.cumsum(drops) - 1
        self.ranks = np.repeat(ranks, np.diff(firsts, append=len(rows)))
        bounds = ordered[drops]
        self.bounds = np.append(bounds[bounds > least], least)

    @classmethod
    def reaching(cls, counts: Counts, cost: str, size: int) -> Champions:
        """Enough champions to pass a size, if any does, from no more of the trie than it takes."""
        least = counts.n / size / counts.log_n / 64
        while least > 0.05 and cost == "leaves":
            if (champions := cls(counts, cost, least)).sizes()[-1] > size:
                return champions
            least /= 8
        return cls(counts, cost)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def index_at(self, alpha: float) -> int:
        return int(np.count_nonzero(self.bounds[1:-1] > alpha * (1 + pruning.TIE / 2)))

    def alpha_range(self, index: int) -> tuple[float, float]:
        return float(self.bounds[index + 1]), float(self.bounds[index])

    def sizes(self) -> np.ndarray:
        """Each champion's number of leaves."""
        # A row stops being a leaf when its children enter, and an optional one never enters first.
        regular = np.flatnonzero(~self.rows["optional"][1:]) + 1
        parents = self.rows["parent"][regular]
        eldest = regular[np.append(True, parents[1:] != parents[:-1])[: len(regular)]]
        return self._cumulative(self.ranks) - self._cumulative(self.ranks[eldest])

    def log_likelihoods(self) -> np.ndarray:
        return self.counts.root_likelihood(self.rows) + self._cumulative(
            self.ranks, self.rows["gain"]
        )

    def held_out_gains(self, copies: float = 1.0) -> np.ndarray:
        """The nats that each champion saves over the root, by leaving out `copies` at a time."""
        inside = self.ranks < len(self)
        rows, n_codes = survey.subtree(self.rows, inside), self.counts.n_codes
        keys, counts = self.counts.table(rows)
        counts /= copies
        rows["total"] /= copies
        starts = np.append(0, np.cumsum(rows["distinct"]))
        base = 1 / max(self.counts.n_symbols, 1)
        gains = np.empty(len(rows))
        pruning.held_out_gains(rows, starts, keys % n_codes, counts, n_codes, base, gains)
        gains[0] = 0
        return self._cumulative(self.ranks[inside], gains)

    def _cumulative(self, ranks: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.cumsum(np.bincount(ranks, weights, len(self))[: len(self)])


def lone_parents(rows: np.ndarray) -> np.ndarray:
    """Whether each row has one regular child only, which lacks some of its observations.

    Such a row still pays as a leaf once it is split. Otherwise the split would add no leaf, and
    a stream's first symbols could grow a branch to any depth for nothing.
    """
    lone = np.zeros(len(rows), np.bool_)
    pruning.flag_lone_parents(rows, lone)
    return lone


def _user_costs(counts: Counts, rows: np.ndarray, cost: Callable[..., float]) -> np.ndarray:
    lengths = survey.above(rows) + 1
    names = counts.vocabulary.symbols
    letters = [names[code] for code in counts.spell(rows, 0 * lengths, lengths).tolist()]
    costs, start = np.empty(len(rows)), 0
    for index, length in enumerate(lengths.tolist()):
        context = tuple(letters[start : start + length][::-1])
        costs[index] = value = cost(context)
        if not 0 < value < math.inf:
            raise ValueError(f"A cost must be positive and finite, but {context!r} costs {value}.")
        start += length
    # A row with all its parent's counts is the same leaf, which goes by its shortest name.
    for index in np.flatnonzero(rows["total"] == rows["total"][rows["parent"]]).tolist():
        costs[index] = costs[rows["parent"][index]]
    return costs
