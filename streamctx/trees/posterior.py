"""The posterior over all trees, under the prior of context tree weighting."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamctx import settings
from streamctx.kernels import posterior
from streamctx.kernels.codes import START_CODE
from streamctx.trees.shapes import UNSEEN, Lengthener, Shape
from streamctx.trees.survey import Counts
from streamctx.trees.tree import Tree

MOST_NODES = 10_000_000
_BATCH_NODES = 500_000  # of drawn trees, grown at a time

# Which nodes of one level to split, from their log odds for it and the first one's number.
Decide = Callable[[np.ndarray, int], np.ndarray]


class _Forest(NamedTuple):
    """Trees whose nodes are numbered level by level, the roots first."""

    parents: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    roots: np.ndarray
    lengths: np.ndarray
    odds: np.ndarray  # the log odds for splitting each node; -inf where it cannot be split
    splits: np.ndarray


class Posterior:
    """Valid for as long as the counts are. `beta` is the prior probability of a leaf."""

    def __init__(self, counts: Counts, max_depth: int, beta: float | None) -> None:
        self.counts = counts
        self._trie = Lengthener(counts)
        self.rows = rows = self._trie.rows
        self._max_depth = max_depth
        self._beta = beta
        self._log_go = log_go(beta, counts.n_symbols)
        self._own, self._left = counts.kt_terms(rows, counts.n_symbols + counts.vocabulary.is_open)
        self._sums, self._log_evidence = self._fold(best=False)

    @property
    def odds(self) -> np.ndarray:
        """For each row, the log of its own probability over that of all that lies under it."""
        return self._own - self._sums

    def top(self, k: int) -> list[Tree]:
        """The `k` most probable trees, or all if there are fewer.

        Every tree is the best one with some decisions reversed, each at a loss that the fold
        gives. A tree's successors reverse one more, later than its last, so each is met once.
        """
        k = settings.whole("k", k, 1)
        if self._beta is not None and self._beta < 0.5:
            raise ValueError(
                "The most probable trees need a beta of at least 0.5. Below that, they go on "
                "splitting contexts that never occurred."
            )
        bests, log_best = self._fold(best=True)
        waiting: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        trees: list[Tree] = []
        while waiting and len(trees) < k:
            loss, reversals = heapq.heappop(waiting)
            forest = self._grow(1, bests, True, _reversing(reversals))
            trees.append(self._tree(_shapes(forest)[0], log_best - loss - self._log_evidence))
            first = reversals[-1] + 1 if reversals else 0
            losses = np.abs(forest.odds[first:])
            for node in np.argsort(losses, kind="stable")[: k - len(trees)].tolist():
                if losses[node] < math.inf:
                    heapq.heappush(waiting, (loss + losses[node], (*reversals, first + node)))
        return trees

    def sample(self, n: int, seed: int | None) -> list[Tree]:
        """Independent draws. A tree that is drawn twice is the same object."""
        draws = self.shapes(settings.whole("n", n), np.random.default_rng(seed))
        made: dict[bytes, Tree] = {}
        trees = []
        for shape, log_posterior in draws:
            if (name := shape.parents.tobytes()) not in made:
                made[name] = self._tree(shape, log_posterior)
            trees.append(made[name])
        return trees

    def shapes(self, n: int, rng: np.random.Generator) -> Iterator[tuple[Shape, float]]:
        """Independent draws, whose rows are those of `rows`, each with its log posterior."""
        batch = 1
        while n > 0:
            n_trees = min(batch, n)
            forest = self._grow(
                n_trees, self._sums, False, lambda odds, _: odds > rng.logistic(size=len(odds))
            )
            nats = np.logaddexp(0, np.where(forest.splits, -forest.odds, forest.odds))
            yield from zip(_shapes(forest), (-np.bincount(forest.roots, nats)).tolist())
            n -= n_trees
            batch = max(min(_BATCH_NODES * n_trees // len(forest.rows), 32 * n_trees), 1)

    def _prior(self, best: bool) -> posterior.Prior:
        log_stop = math.log1p(-math.exp(self._log_go))
        n_branches = len(self.counts.branch_codes)
        return posterior.Prior(self._log_go, log_stop, n_branches, self._max_depth, best)

    def _fold(self, best: bool) -> tuple[np.ndarray, float]:
        below = self._left.copy()
        return below, posterior.fold(
            self._prior(best), self.rows, self._trie.firsts, self._own, below
        )

    def _grow(self, n_trees: int, below: np.ndarray, best: bool, decide: Decide) -> _Forest:
        """Decide a level at a time, from the roots down."""
        prior = self._prior(best)
        levels: list[tuple[np.ndarray, ...]] = []
        parents = np.full(n_trees, -1)
        codes = rows = np.zeros(n_trees, np.int64)
        roots = np.arange(n_trees)
        n_before = 0
        while len(rows):
            length, odds = len(levels), np.empty(len(rows))
            posterior.odds(
                prior, self.rows, self._trie.firsts, self._own, below, rows, length, odds
            )
            odds[codes == START_CODE] = -math.inf
            splits = decide(odds, n_before)
            levels.append((parents, codes, rows, roots, np.full(len(rows), length), odds, splits))
            inner = np.flatnonzero(splits)
            if n_before + len(inner) * prior.n_branches > MOST_NODES:
                raise ValueError(f"The complete tree would have over {MOST_NODES:,} contexts.")
            places, codes, rows = self._children(rows[inner], length)
            parents = n_before + inner[places]
            roots = roots[inner[places]]
            n_before += len(splits)
        return _Forest(*map(np.concatenate, zip(*levels)))

    def _children(self, inner: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
        """`Lengthener.children`, and also those that never occurred."""
        n_codes = self.counts.n_codes
        places, codes, seen = self._trie.children(inner, length)
        shown = (codes != START_CODE) | (self.rows["total"][seen] > 1)  # not one opening alone
        seen_keys = (places * n_codes + codes)[shown]
        regular_keys = np.arange(len(inner))[:, None] * n_codes + self.counts.branch_codes
        keys = np.union1d(seen_keys, regular_keys)
        rows = np.full(len(keys), UNSEEN)
        rows[np.searchsorted(keys, seen_keys)] = seen[shown]
        return keys // n_codes, keys % n_codes, rows

    def _tree(self, shape: Shape, log_posterior: float) -> Tree:
        used = np.unique(shape.rows[shape.rows != UNSEEN])
        renumbered = np.where(shape.rows == UNSEEN, UNSEEN, np.searchsorted(used, shape.rows))
        chance = math.exp(min(log_posterior, 0))
        return Tree(self.counts, self.rows[used], None, chance, shape._replace(rows=renumbered))


def log_go(beta: float | None, n_symbols: int) -> float:
    """log(1 - beta). The default beta itself rounds to 1 from 55 symbols on."""
    return math.log1p(-beta) if beta else (1 - max(n_symbols, 2)) * math.log(2)


def _reversing(reversals: tuple[int, ...]) -> Decide:
    def decide(odds: np.ndarray, first: int) -> np.ndarray:
        splits = odds > 1e-9  # at a tie, the smaller tree
        splits[[node - first for node in reversals if 0 <= node - first < len(odds)]] ^= True
        return splits

    return decide


def _shapes(forest: _Forest) -> list[Shape]:
    order = np.argsort(forest.roots, kind="stable")
    sizes = np.bincount(forest.roots)
    ends = np.cumsum(sizes)
    numbers = np.full(len(order) + 1, -1)  # within its own tree; the last is for a root's parent
    numbers[order] = np.arange(len(order)) - np.repeat(ends - sizes, sizes)
    return [
        Shape(
            numbers[forest.parents[nodes]],
            forest.codes[nodes],
            forest.rows[nodes],
            int(forest.lengths[nodes[-1]]),
        )
        for nodes in np.split(order, ends[:-1])
    ]
