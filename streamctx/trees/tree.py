"""One context tree, with its counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from streamctx import sequences
from streamctx.kernels import context_tree
from streamctx.kernels.layout import START_CODE
from streamctx.symbols import START, Symbol
from streamctx.trees import outlines, survey
from streamctx.trees.survey import Counts

if TYPE_CHECKING:
    from streamctx.plotting import Picture

Context = tuple[Symbol, ...]
MOST_NODES = 10_000_000


class Tree:
    """A set of contexts, oldest symbol first, and what followed each. It never changes.

    log_likelihood
        Of the counted symbols under the tree's frequencies, in nats.
    alpha_range
        `(low, high)`: it is the champion for `low <= alpha < high`. None if it is no champion.
    posterior
        Its probability among all trees, for `ContextTreeWeighting.map_tree`; otherwise None.
    exact
        False once counts have faded or been evicted.
    """

    def __init__(
        self,
        counts: Counts,
        rows: np.ndarray,
        alpha_range: tuple[float, float] | None = None,
        posterior: float | None = None,
    ) -> None:
        """With a posterior, the tree is completed by the children that never occurred."""
        self.log_likelihood = counts.root_likelihood(rows) + float(rows["gain"].sum())
        self.alpha_range, self.posterior, self.exact = alpha_range, posterior, counts.exact
        self._vocabulary, n_codes = counts.vocabulary.frozen(), counts.store.n_codes
        self._n_branches = len(counts.branch_codes)
        is_open = self._vocabulary.is_open
        self._bases = 1.0 - counts.known if is_open else np.full(n_codes, 1 / counts.n_symbols)

        # Undo the path compression: a node here is one context, and has its row's counts.
        skipped = np.maximum(survey.above(rows), 0)
        lengths = np.where(survey.are_leaves(rows), survey.above(rows) + 1, rows["depth"])
        spans = np.append(1, (lengths - skipped)[1:])
        ends = np.cumsum(spans)
        self._rows = np.repeat(np.arange(len(rows)), spans)
        self._parents = np.arange(-1, ends[-1] - 1)
        self._parents[(ends - spans)[1:]] = ends[rows["parent"][1:]] - 1
        self._codes = np.append(0, counts.spell(rows, skipped, lengths))
        self.depth = int(lengths.max())
        if posterior is not None:
            self._complete(counts.branch_codes, n_codes)

        self._children = 1 + np.argsort(self._parents[1:] * n_codes + self._codes[1:])
        nodes = np.arange(len(self._rows) + 1)
        self._branch_starts = np.searchsorted(self._parents[self._children], nodes)
        keys, self._counts = counts.table(rows)
        self._count_codes, self._totals = keys % n_codes, rows["total"].copy()
        self._count_starts = np.searchsorted(keys, np.arange(len(rows) + 1) * n_codes)

    def _complete(self, branch_codes: np.ndarray, n_codes: int) -> None:
        inner = np.unique(self._parents[1:])
        if len(inner) * len(branch_codes) > MOST_NODES:
            raise ValueError(f"The complete tree would have over {MOST_NODES:,} contexts.")
        wanted = (inner[:, None] * n_codes + branch_codes).ravel()
        unseen = np.setdiff1d(wanted, self._parents * n_codes + self._codes)
        self._parents = np.append(self._parents, unseen // n_codes)
        self._codes = np.append(self._codes, unseen % n_codes)
        self._rows = np.append(self._rows, np.full(len(unseen), -1))

    def __len__(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(np.diff(self._branch_starts) == 0))

    @property
    def leaves(self) -> dict[Context, dict[Symbol, float]]:
        """The counts of each context that has no children."""
        childless = np.flatnonzero(np.diff(self._branch_starts) == 0).tolist()
        return {self._context(node): self._counted(node) for node in childless}

    @property
    def contexts(self) -> dict[Context, dict[Symbol, float]]:
        """The counts of each context that can predict. An inner one has what its children leave."""
        table = {}
        for node in range(len(self._rows)):
            left, children = self._counted(node), self._below(node)
            for child in children:
                for symbol, count in self._counted(child).items():
                    left[symbol] = left.get(symbol, 0) - count
            left = {symbol: count for symbol, count in left.items() if count > 1e-9}
            n_regular = np.count_nonzero(self._codes[children] != START_CODE) if children else -1
            if left or n_regular < self._n_branches:
                table[self._context(node)] = left
        return table

    def score(
        self, symbols: Iterable[Symbol], context: Iterable[Symbol] | None = None
    ) -> np.ndarray:
        """Each symbol's surprise in bits, in a new stream, as a frozen `ContextTree` gives it."""
        vocabulary, length = self._vocabulary, max(self.depth, 1)
        past = vocabulary.encode_context(
            sequences.tail((START,) if context is None else context, length)
        )
        branches = self._codes[self._children], self._branch_starts, self._children, self._rows
        table = self._count_codes, self._count_starts, self._counts, self._totals
        codes, pieces = np.array(past, np.int32), [np.zeros(0)]
        for chunk in vocabulary.encode_all(symbols):
            codes = np.append(codes[-length:], chunk)
            pieces.append(np.empty(len(chunk)))
            context_tree.score(branches, table, self._bases, codes, pieces[-1])
        return np.concatenate(pieces)

    def __eq__(self, other: object) -> bool:
        """Whether the contexts and their counts are the same."""
        if not isinstance(other, Tree):
            return NotImplemented
        return len(self._rows) == len(other._rows) and self.contexts == other.contexts

    def __hash__(self) -> int:
        return hash((len(self), self.depth))

    def __repr__(self) -> str:
        return f"<Tree of {len(self):,} leaves, depth {self.depth}>"

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, limit: int = 100) -> str:
        """An indented list of the `limit` commonest contexts."""
        return outlines.to_text(outlines.outline(self, limit), self._heading())

    def to_dot(self, limit: int = 200) -> str:
        """The `limit` commonest contexts, for Graphviz."""
        return outlines.to_dot(outlines.outline(self, limit), self._heading())

    def draw(self, limit: int = 64) -> Picture:
        """The `limit` commonest contexts as a matplotlib figure, which notebooks show."""
        from streamctx.trees.drawing import draw_tree

        return draw_tree(outlines.outline(self, limit), self._heading())

    def _heading(self) -> str:
        leaves = "1 leaf" if len(self) == 1 else f"{len(self):,} leaves"
        heading = f"{leaves}, depth {self.depth}, log-likelihood {self.log_likelihood:,.1f} nats"
        return heading if self.exact else f"{heading} (some counts have faded or been evicted)"

    def _below(self, node: int) -> list[int]:
        return self._children[self._branch_starts[node] : self._branch_starts[node + 1]].tolist()

    def _total(self, node: int) -> float:
        return float(self._totals[self._rows[node]]) if self._rows[node] >= 0 else 0.0

    def _context(self, node: int) -> Context:
        context = []
        while node:
            context.append(self._vocabulary.symbols[self._codes.item(node)])
            node = self._parents.item(node)
        return tuple(context)

    def _counted(self, node: int) -> dict[Symbol, float]:
        if (row := self._rows[node]) < 0:
            return {}
        span, names = slice(*self._count_starts[row : row + 2]), self._vocabulary.symbols
        pairs = zip(self._count_codes[span].tolist(), self._counts[span].tolist())
        return {names[code]: int(count) if count.is_integer() else count for code, count in pairs}
