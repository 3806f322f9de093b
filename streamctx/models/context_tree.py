"""A context tree that prunes itself again as symbols arrive."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from streamctx import settings
from streamctx.interrupts import uninterrupted
from streamctx.kernels import context_tree, stepping
from streamctx.kernels.layout import NEVER
from streamctx.kernels.memory import MIB
from streamctx.models import merging, persistence
from streamctx.models.learner import MAX_DEPTH
from streamctx.models.trie_model import TrieModel
from streamctx.snapshot import require
from streamctx.symbols import Symbol
from streamctx.trees import criteria, smc, survey
from streamctx.trees.champions import COSTS, Champions
from streamctx.trees.survey import Counts
from streamctx.trees.tree import Tree

CRITERIA = ("loo", "bic", "aic", "mdl", "kt", "smc", "prequential", "context", "psa")
ALPHAS = 2 ** (np.arange(-8, 16) / 2)  # that `prequential` chooses among
GROWTH = 0.5  # of the stream, between two prunings
LARGE_SHARE = 1 / 16  # of all that is learned: a sample of this size is pruned at once
TRAIL = 1 << 17  # events that `smc` resamples


class ContextTree(TrieModel):
    """Counts every context up to `max_depth`, and predicts with one pruned tree of them.

    criterion
        What picks the tree: "loo", "bic", "aic", "mdl", "kt", "smc", "prequential", "context" or
        "psa". The default is "loo", leave-one-out; or "bic" if `cost` is "df".
    alpha, n_contexts
        Either picks a champion directly: that of a penalty, or the largest within a size.
    cost
        Of a leaf: "leaves" or "df".
    cutoff
        For "context" and "psa".
    reprune_every
        In symbols. By default it prunes whenever the stream has grown by half, and at least once
        in each half-life. Between prunings the tree keeps its shape, and its counts go on.
    seed
        For "smc".

    See `Model` for the other arguments.

    >>> model = ContextTree()
    >>> model.learn_sequence("aab" * 100)
    >>> len(model.tree), model.predict_one({"context": "baa"})
    (3, 'b')
    """

    _LAYOUT, _RULE = context_tree.PRUNED, context_tree

    def __init__(
        self,
        max_depth: int = 16,
        criterion: str | None = None,
        alpha: float | None = None,
        n_contexts: int | None = None,
        cost: str = "leaves",
        cutoff: float | None = None,
        reprune_every: int | None = None,
        seed: int | None = None,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
    ) -> None:
        self.max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
        if criterion is None:
            criterion = "loo" if cost == "leaves" else "bic"
        self.criterion = settings.one_of("criterion", criterion, CRITERIA)
        self.alpha = None if alpha is None else settings.number("alpha", alpha)
        self.n_contexts = (
            None if n_contexts is None else settings.whole("n_contexts", n_contexts, 1)
        )
        self.cost = settings.one_of("cost", cost, COSTS)
        self.cutoff = None if cutoff is None else settings.number("cutoff", cutoff)
        every = reprune_every
        self.reprune_every = None if every is None else settings.whole("reprune_every", every, 1)
        self.seed = None if seed is None else settings.whole("seed", seed)
        self._refuse_contradictions()
        self._pruned_at = 0
        self._deferring = False  # within `learn_sequence`
        self._owing = False  # a pruning after it, which waits until the tree is needed
        self._shown: tuple[int, Tree] | None = None  # a clock, and the tree then
        self._build(self.max_depth, by, alphabet, max_size, half_life)
        if criterion not in ("smc", "prequential"):
            self._store.adapt = 0

    def _refuse_contradictions(self) -> None:
        chosen = [name for name in ("alpha", "n_contexts") if getattr(self, name) is not None]
        chosen += [f"criterion={self.criterion!r}"] * (self.criterion not in ("loo", "bic"))
        if len(chosen) > 1:
            raise ValueError(f"{chosen[0]} and {chosen[1]} each pick the tree. Give only one.")
        if self.cutoff is not None and self.criterion not in ("context", "psa"):
            raise ValueError("cutoff is only for criterion='context' or criterion='psa'.")
        if self.cost != "leaves" and self.criterion in ("kt", "context", "psa"):
            raise ValueError(f"criterion={self.criterion!r} has no use for cost={self.cost!r}.")

    @property
    def tree(self) -> Tree:
        """The tree that predicts now, with its counts as they stand."""
        with self._lock:
            self._settle()
            if self._shown is None or self._shown[0] != self._store.clock:
                counts = self._counts()
                rows = counts.marked_rows(self._store.chosen)
                self._shown = self._store.clock, Tree(counts, rows, self._alpha_range(counts, rows))
            return self._shown[1]

    def reprune(self) -> Tree:
        """Prune now."""
        with self._lock:
            self._prune_now()
            return self.tree

    def _owe(self) -> None:
        """Put off a pruning, so that many small samples in a row cost one."""
        self._owing = True
        self._advance = self._settle_and_advance

    def _settle(self) -> None:
        if self._owing and not self._deferring:
            self._prune_now()

    def _settle_and_advance(self, *arguments: int) -> float:
        self._settle()
        return stepping.advance.call(*arguments)

    def _slot(self, key: Symbol, context: Any) -> int:
        if self._owing:
            self._settle()
        return TrieModel._slot(self, key, context)

    def _distribution(self, slot: int) -> dict[Symbol, float]:
        if self._owing:
            self._settle()
        return TrieModel._distribution(self, slot)

    def _feed(self, *arguments: Any, **named: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        self._settle()
        return super()._feed(*arguments, **named)

    def _state(self) -> dict[str, Any]:
        self._settle()
        return super()._state()

    def _prune_now(self) -> None:
        with uninterrupted():
            self._maintain()
            self._schedule()

    def _maintain(self) -> None:
        context_tree.mark(self._address, *self._choose(self._counts()))
        self._pruned_at = self._store.n_seen
        self._shown = None
        self._owing = False
        self._advance = stepping.advance.call

    def _choose(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, and how many of the nested trees each is in."""
        if self.criterion == "prequential":
            champions = Champions(counts, self.cost, ALPHAS[0])
            lasts = np.array([champions.index_at(alpha) for alpha in ALPHAS])
            return champions.rows, np.searchsorted(-lasts, -champions.ranks, "right")
        if self.n_contexts is not None:
            champions = Champions.reaching(counts, self.cost, self.n_contexts)
            index = max(int(np.searchsorted(champions.sizes(), self.n_contexts, "right")) - 1, 0)
            rows, inside = champions.rows, champions.ranks <= index
        elif self.criterion == "smc":
            champions, trail = Champions(counts, self.cost), self._trail()
            seed = [self.seed or 0, self._store.n_seen]
            index = smc.choose(champions, trail["node"], trail["code"], seed)
            rows, inside = champions.rows, champions.ranks <= index
        elif self.alpha is not None:
            rows, inside = criteria.penalised(counts, self.alpha, self.cost)
        elif self.criterion == "kt":
            rows, inside = criteria.kt(counts)
        else:
            setting = self.cost if self.criterion not in ("context", "psa") else self.cutoff
            rows, inside = getattr(criteria, self.criterion)(counts, setting)
        return rows, inside.astype(np.int64)

    def _alpha_range(self, counts: Counts, rows: np.ndarray) -> tuple[float, float] | None:
        """Where a tree is the champion of the counts, if it is one."""
        champions = Champions.reaching(counts, self.cost, int(survey.are_leaves(rows).sum()))
        n_rows = np.cumsum(np.bincount(champions.ranks, minlength=len(champions)))
        index = int(np.searchsorted(n_rows[: len(champions)], len(rows)))
        nodes = champions.rows["node"][champions.ranks <= index]
        if index < len(champions) and np.array_equal(np.sort(nodes), np.sort(rows["node"])):
            return champions.alpha_range(index)
        return None

    def _learned_alpha(self) -> float | None:
        return float(ALPHAS[self._store.chosen]) if self.criterion == "prequential" else None

    def _due(self) -> int:
        if self._deferring:
            return NEVER
        interval = min(GROWTH * self._pruned_at, self.half_life or math.inf)
        return min(self._pruned_at + (self.reprune_every or max(int(interval), 8)), NEVER)

    @contextlib.contextmanager
    def _sample_mode(self) -> Iterator[None]:
        self._deferring, n_seen = self.criterion != "prequential", self.n_seen
        self._schedule()
        try:
            yield
        finally:
            self._deferring = False
            self._schedule()
        n_added = self.n_seen - n_seen
        if n_added > LARGE_SHARE * self.n_seen:
            self._prune_now()
        elif n_added and self.criterion != "prequential":  # which has pruned on its way
            self._owe()

    def _prepare(self) -> int:
        store = self._store
        if self.criterion == "prequential":
            store.allot("losses", len(ALPHAS))
        if self.criterion == "smc":
            length = min(TRAIL, self.max_size * MIB / 64, 3 * (self.half_life or math.inf))
            store.allot("trail", int(length) + 1)
        return store.losses.nbytes + store.trail.nbytes

    def _unfilled_bytes(self) -> int:
        return self._store.trail[self._store.n_trailed :].nbytes

    def _trail(self) -> np.ndarray:
        """The events that `smc` keeps, oldest first."""
        trail, n_trailed = self._store.trail, self._store.n_trailed
        return np.roll(trail[:n_trailed], -n_trailed) if n_trailed else trail[:0].copy()

    def _set_trail(self, events: np.ndarray) -> None:
        store = self._store
        store.n_trailed = min(len(events), len(store.trail))
        store.trail[: store.n_trailed] = events[len(events) - store.n_trailed :]

    def _rescale(self, factor: float) -> None:
        self._store.losses[:] *= factor

    def _renumber(self, node_map: np.ndarray, code_map: np.ndarray) -> None:
        self._set_trail(_mapped(self._trail(), node_map, code_map))
        self._shown = None

    def _absorb(self, other: Self, code_map: np.ndarray) -> None:
        store, theirs = self._store, other._store
        node_map = np.maximum(merging.add_trie(self, other, code_map), 0)
        self._set_trail(np.append(self._trail(), _mapped(other._trail(), node_map, code_map)))
        if len(store.losses) and len(theirs.losses):
            store.losses[:] += theirs.losses * (store.unit / theirs.unit)
            store.chosen = int(store.losses.argmin())

    _merged = _maintain

    def _rule_state(self) -> dict[str, Any]:
        own = {"pruned_at": self._pruned_at, "chosen": self._store.chosen}
        return own | {"losses": self._store.losses, "trail": self._trail().view(np.uint8)}

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        store, events = self._store, saved["trail"].view(context_tree.EVENT)
        self._pruned_at = settings.whole("pruned_at", saved["pruned_at"], 0, store.n_seen)
        store.chosen = settings.whole("chosen", saved["chosen"], 0, max(len(store.losses) - 1, 0))
        persistence.refill(store.losses, saved["losses"], -1, 1e30)
        for values, most in [
            (events["node"], store.n_nodes - 1),
            (events["code"], store.n_codes - 1),
            (store.nodes["enters"][: store.n_nodes], len(ALPHAS)),
            (store.nodes["splits"][: store.n_nodes], len(ALPHAS)),
        ]:
            require(np.all((values >= 0) & (values <= most)), "its tree is out of range")
        self._set_trail(events)


def _mapped(events: np.ndarray, node_map: np.ndarray, code_map: np.ndarray) -> np.ndarray:
    nodes = node_map[events["node"]]
    events["node"], events["code"] = np.maximum(nodes, -1 - nodes), code_map[events["code"]]
    return events
