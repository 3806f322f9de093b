"""One context tree, with its counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from streamctx import sequences, settings
from streamctx.symbols import START, Symbol
from streamctx.trees import outlines
from streamctx.trees.shapes import Context, Nodes, Shape, unfolded
from streamctx.trees.survey import Counts

if TYPE_CHECKING:
    from streamctx.plotting import Picture

LAYOUTS = ("rows", "rooted")


class Tree:
    """A set of contexts, oldest symbol first, and what followed each. It never changes.

    log_likelihood
        Of the counted symbols under the tree's frequencies, in nats.
    df
        Its free parameters: one less than the symbols, for each context that lacks a child.
    alpha_range
        `(low, high)`: it is the champion for `low <= alpha < high`. None if it is no champion.
    posterior
        Its probability among all trees, if it came from `ContextTreeWeighting`; otherwise None.
    exact
        False once counts have faded or been evicted.
    """

    def __init__(
        self,
        counts: Counts,
        rows: np.ndarray,
        alpha_range: tuple[float, float] | None = None,
        posterior: float | None = None,
        shape: Shape | None = None,
    ) -> None:
        """By default the shape is that of the rows."""
        shape = shape or unfolded(counts, rows)
        self._nodes = Nodes(counts, rows, shape)
        self.depth = shape.depth
        self.alpha_range = alpha_range
        self.posterior = posterior
        self.exact = counts.exact
        self.log_likelihood = counts.root_likelihood(rows) + float(rows["gain"].sum())
        self.df = max(counts.n_symbols - 1, 0) * int(self._nodes.incomplete().sum())
        self._log_n = counts.log_n

    @property
    def aic(self) -> float:
        """2 df, less twice the greatest log-likelihood. Lower is better.

        As in R's VLMC, an inner context is fitted to what its children leave. Where they leave
        nothing, that is `log_likelihood`.
        """
        return 2 * self.df - 2 * self._nodes.refitted_likelihood()

    @property
    def bic(self) -> float:
        """`aic`, with df ln n in place of 2 df."""
        return self.aic + (self._log_n - 2) * self.df

    def __len__(self) -> int:
        """The number of leaves."""
        return len(self._nodes.leaves())

    @property
    def leaves(self) -> dict[Context, dict[Symbol, float]]:
        """The counts of each context that has no children."""
        nodes = self._nodes
        return {nodes.context(node): nodes.counted(node) for node in nodes.leaves().tolist()}

    @property
    def contexts(self) -> dict[Context, dict[Symbol, float]]:
        """The counts of each context that can predict. An inner one has what its children leave."""
        nodes, table = self._nodes, {}
        for node, is_incomplete in enumerate(nodes.incomplete().tolist()):
            left = nodes.counted(node)
            for child in nodes.children(node):
                for symbol, count in nodes.counted(child).items():
                    left[symbol] = left.get(symbol, 0) - count
            left = {symbol: count for symbol, count in left.items() if count > 1e-9}
            if left or is_incomplete:
                table[nodes.context(node)] = left
        return table

    def score(
        self, symbols: Iterable[Symbol], context: Iterable[Symbol] | None = None
    ) -> np.ndarray:
        """Each symbol's surprise in bits, in a new stream, as a frozen `ContextTree` gives it."""
        vocabulary, length = self._nodes.vocabulary, max(self.depth, 1)
        past = vocabulary.encode_context(
            sequences.tail((START,) if context is None else context, length)
        )
        codes, pieces = np.array(past, np.int32), [np.zeros(0)]
        for chunk in vocabulary.encode_all(symbols):
            codes = np.append(codes[-length:], chunk)
            pieces.append(self._nodes.score(codes, len(chunk)))
        return np.concatenate(pieces)

    def __eq__(self, other: object) -> bool:
        """Whether the contexts and their counts are the same."""
        if not isinstance(other, Tree):
            return NotImplemented
        return hash(self) == hash(other) and self.contexts == other.contexts

    def __hash__(self) -> int:
        return hash((len(self), self.depth, round(self._nodes.mass(), 3)))

    def __repr__(self) -> str:
        return f"<Tree of {len(self):,} leaves, depth {self.depth}>"

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, limit: int = 100) -> str:
        """An indented list of `limit` contexts: the leaves that gain most, and their suffixes."""
        return outlines.to_text(outlines.outline(self._nodes, limit), self._heading())

    def to_dot(self, limit: int = 200) -> str:
        """The same for Graphviz."""
        return outlines.to_dot(outlines.outline(self._nodes, limit), self._heading())

    def draw(self, limit: int | None = None, layout: str = "rows") -> Picture:
        """The same as a matplotlib figure, which notebooks show.

        `layout` is "rows", one for each context, or "rooted", which hangs a small tree from its
        root and sets its leaves side by side. They show 64 and 24 contexts, unless given a `limit`.
        """
        from streamctx.trees import drawing

        is_rooted = settings.one_of("layout", layout, LAYOUTS) == "rooted"
        draw = drawing.draw_rooted if is_rooted else drawing.draw_rows
        if limit is None:
            limit = 24 if is_rooted else 64
        return draw(outlines.outline(self._nodes, limit), self._heading())

    def _heading(self) -> str:
        leaves = "1 leaf" if len(self) == 1 else f"{len(self):,} leaves"
        heading = f"{leaves}, depth {self.depth}, log-likelihood {self.log_likelihood:,.1f} nats"
        heading += f", df {self.df:,}, AIC {self.aic:,.1f}, BIC {self.bic:,.1f}"
        if self.posterior is not None:
            heading += f", posterior {self.posterior:.3g}"
        return heading if self.exact else f"{heading} (some counts have faded or been evicted)"
