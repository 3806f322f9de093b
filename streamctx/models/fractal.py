"""Prediction fractal machines, with a codebook that is learned as symbols arrive."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from streamctx import alphabet as alphabets
from streamctx import sequences, settings
from streamctx.kernels.codebook import rule
from streamctx.kernels.codebook.layout import CODEBOOK, EXAMPLES
from streamctx.kernels.layout import END_CODE, FIRST_CODE, NEVER, UNKNOWN
from streamctx.kernels.memory import MIB
from streamctx.models.base import Model
from streamctx.models.codebook import book, fitting, merging, upkeep
from streamctx.models.learner import MAX_DEPTH
from streamctx.streams import Streams
from streamctx.symbols import Symbol

if TYPE_CHECKING:
    from streamctx.plotting import Picture

MAX_CONTEXTS = 100_000
MAX_BATCH = 1_000_000


class Centroid(NamedTuple):
    """One of a fractal machine's contexts."""

    point: tuple[float, ...]
    suffix: tuple[Symbol, ...]  # the longest that most of its latest contexts end with
    counts: dict[Symbol, float]  # of the symbols that followed, commonest first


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

    _LAYOUT, _RULE = CODEBOOK, rule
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
        memory = min(self.max_depth, book.reach(self.contraction))
        self._build(0, by, alphabet, max_size, half_life, memory, pinned=self.n_contexts)

    # Looking inside

    @property
    def centroids(self) -> list[Centroid]:
        """The codebook, with the most used centroid first."""
        with self._lock:
            points = self._book.centroids.tolist()
            return [
                Centroid(tuple(points[cell]), self._name(cell + 1, ()), self._counts(cell + 1))
                for cell in self._by_use().tolist()
            ]

    def points(self, symbols: Iterable[Symbol]) -> np.ndarray:
        """The point of the context that each symbol ends, one a row.

        After a gap, an unknown symbol or END, the point is back at the centre.
        """
        with self._lock:
            memory, items = self._store.memory, sequences.listed(symbols, "symbols")
            codes = self._alphabet.encode_context(tuple(items))
            padded = np.array([UNKNOWN] * memory + codes, np.int32)
            windows = np.lib.stride_tricks.sliding_window_view(padded, memory)[1:]
            points = np.empty((len(codes), self._book.n_dims))
            for start in range(0, len(codes), self._chunk_size):
                part = windows[start : start + self._chunk_size]
                cut = np.logical_or.accumulate(part[:, ::-1] <= END_CODE, axis=1)[:, ::-1]
                points[start : start + len(part)] = self._book.embed(part * ~cut, points.shape[1])
            return points

    def plot(self, symbols: Iterable[Symbol] | None = None) -> Picture:
        """The centroids, among the points of some symbols or else of their own latest contexts.

        More than two dimensions are projected on the centroids' principal axes.
        """
        from streamctx.models.codebook import plot

        with self._lock:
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

    def _counts(self, node: int) -> dict[Symbol, float]:
        pairs = sorted(self._counts_at(node).items(), key=lambda pair: (-pair[1], pair[0]))
        return {self._alphabet.symbols[code]: n / self._store.unit for code, n in pairs}

    # Hooks

    def _prepare(self) -> int:
        store = self._store
        store.batch_size = self.batch_size
        most_symbols = int(self.max_size * MIB) // alphabets.OVERHEAD
        stride = book.dimensions(most_symbols if store.is_open else store.n_codes - FIRST_CODE)
        self._book: book.Codebook = book.Codebook(store, self.n_contexts, stride, self.contraction)
        self._full_bytes: int = self._book.n_bytes
        return self._full_bytes

    def _unfilled_bytes(self) -> int:
        return self._full_bytes * (self.n_contexts - len(self._book)) // self.n_contexts

    def _due(self) -> int:
        store = self._store
        return NEVER if store.taping else store.n_seen + upkeep.next_review(self) - store.age

    def _maintain(self) -> None:
        upkeep.review(self)

    def _thin(self, allowance: int) -> None:
        upkeep.thin(self._store, allowance)

    def _renumber(self, node_map: np.ndarray, code_map: np.ndarray) -> None:
        """The symbols that stay close ranks, and so get other corners."""
        store = self._store
        if len(code_map) > store.n_codes:
            self._book.recode(code_map)
            store.tape[: store.tape_length] = code_map[store.tape[: store.tape_length]]

    def _sample_mode(self) -> Any:
        return fitting.taping(self)

    def _run(
        self, symbols: sequences.Chunk, keys: sequences.Chunk | None, mode: int, streams: Streams
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._store.taping:
            fitting.make_room(self, len(symbols))
        return super()._run(symbols, keys, mode, streams)

    def _name(self, node: int, past: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
        windows = self._book.examples[node - 1].tolist() if node else []
        suffix: list[int] = []
        while windows and windows[0]:
            newest = [window.pop() for window in windows]
            code = max(newest, key=newest.count)
            windows = [window for window, its in zip(windows, newest) if its == code]
            if code == UNKNOWN or 2 * len(windows) <= EXAMPLES:
                break
            suffix.append(code)
        return tuple(self._decoded(suffix[::-1]))

    def _absorb(self, other: Self, code_map: np.ndarray) -> None:
        merging.absorb(self, other, code_map)

    def _rule_state(self) -> dict[str, Any]:
        return self._book.state()

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        self._book.restore(saved)
