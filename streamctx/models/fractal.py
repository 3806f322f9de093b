"""Prediction fractal machines, with a codebook that is learned as symbols arrive."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx import sequences, settings
from streamctx.engine import MAX_DEPTH, explaining
from streamctx.kernels.codes import END_CODE, UNKNOWN
from streamctx.kernels.trie import arrays
from streamctx.models.base import Model
from streamctx.models.codebook import book
from streamctx.models.codebook.book import Centroid
from streamctx.models.codebook.rule import CodebookRule
from streamctx.symbols import Symbol

if TYPE_CHECKING:
    from streamctx.plotting import Picture

MAX_CONTEXTS = 100_000
MAX_BATCH = 1_000_000


class FractalMachine(Model):
    """Tiňo and Dorffner's prediction fractal machine, on a codebook that keeps learning.

    Each symbol has a corner of the unit cube, and each context is a point: start at the centre,
    and move toward the corner of each symbol in turn. Contexts that end alike lie close together.
    K-means groups the points, and the counts of the nearest centroid predict.

    n_contexts
        The most centroids. They are added by splitting, and then moved to where they are needed.
    max_depth
        The symbols that make a point.
    contraction
        What a move leaves of the distance to the corner: above 0, and at most 0.5.
    batch_size
        Centroids move after this many symbols: 1 is sequential K-means, and more is mini-batch.
    seed
        For the points that `learn_sequence` draws. None is the same as 0.

    See `Model` for the other arguments.

    >>> model = FractalMachine(n_contexts=3)
    >>> model.learn_sequence("aab" * 100)
    >>> sorted(("".join(c.suffix[-2:]), next(iter(c.counts))) for c in model.centroids)
    [('aa', 'b'), ('ab', 'a'), ('ba', 'a')]
    >>> model.predict_one({"context": "baa"})
    'b'
    """

    _MUST_MATCH = ("max_depth", "contraction")

    def __init__(
        self,
        n_contexts: int = 256,
        max_depth: int = 30,
        contraction: float = 0.5,
        batch_size: int = 1,
        seed: int | None = None,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
    ) -> None:
        self.n_contexts: int = settings.whole("n_contexts", n_contexts, 1, MAX_CONTEXTS)
        self.max_depth: int = settings.whole("max_depth", max_depth, 1, MAX_DEPTH)
        if isinstance(contraction, numbers.Real) and not 0 < float(contraction) <= 0.5:
            raise ValueError(f"contraction must be above 0 and at most 0.5, not {contraction}.")
        self.contraction: float = settings.number("contraction", contraction)
        self.batch_size: int = settings.whole("batch_size", batch_size, 1, MAX_BATCH)
        self.seed: int | None = seed if seed is None else settings.whole("seed", seed)
        plan = book.Plan(
            self.n_contexts, self.max_depth, self.contraction, self.batch_size, self.seed or 0
        )
        rule = CodebookRule(plan)
        self._build(rule, by, alphabet, max_size, half_life)
        self._book: book.Codebook = rule.book

    # Looking inside

    @property
    def centroids(self) -> list[Centroid]:
        """The codebook, with the most used centroid first."""
        with self._engine.lock:
            points = self._book.centroids.tolist()
            decode = self._engine.alphabet.decode
            arrays.finish_rescaling(self._engine.store)
            return [
                Centroid(
                    tuple(points[cell]), tuple(decode(self._book.suffix(cell))), self._counts(cell)
                )
                for cell in self._by_use().tolist()
            ]

    def points(self, symbols: Iterable[Symbol]) -> np.ndarray:
        """The point of the context that each symbol ends, one a row.

        After a gap, an unknown symbol or END, the point is back at the centre.
        """
        with self._engine.lock:
            memory = self._engine.store.memory
            items = sequences.listed(symbols, "symbols")
            codes = self._engine.alphabet.encode_context(tuple(items))
            padded = np.array([UNKNOWN] * memory + codes, np.int32)
            windows = np.lib.stride_tricks.sliding_window_view(padded, memory)[1:]
            points = np.empty((len(codes), self._book.n_dims))
            for start in range(0, len(codes), self._engine.chunk_size):
                part = windows[start : start + self._engine.chunk_size]
                cut = np.logical_or.accumulate(part[:, ::-1] <= END_CODE, axis=1)[:, ::-1]
                points[start : start + len(part)] = self._book.embed(part * ~cut, points.shape[1])
            return points

    def plot(self, symbols: Iterable[Symbol] | None = None) -> Picture:
        """The centroids, among the points of some symbols or else of their own latest contexts.

        More than two dimensions are projected on the centroids' principal axes.
        """
        from streamctx.models.codebook import plot

        with self._engine.lock:
            cells, n_dims = self._by_use(), self._book.n_dims
            if symbols is None or not len(cells):
                points = self._book.embed(self._book.examples[cells], n_dims).reshape(-1, n_dims)
            else:
                points = self.points(symbols)
            owners = book.nearest(self._book.centroids[cells], points) if len(cells) else cells
            return plot.draw(points, owners, self.centroids)

    def _by_use(self) -> np.ndarray:
        masses = self._book.cells["mass"]
        return np.argsort(-masses, kind="stable")[: len(masses) * masses.any()]

    def _counts(self, cell: int) -> dict[Symbol, float]:
        return explaining.commonest(
            self._engine, self._book.node_of(cell), self._engine.store.n_codes
        )
