"""The state of `ContextTree`'s rule, and when it prunes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamctx import settings
from streamctx.engine import Engine, Rule
from streamctx.engine.saving import refill
from streamctx.kernels.codes import NEVER
from streamctx.kernels.rules import pruned
from streamctx.models import kept
from streamctx.models.trie_model import counts_of
from streamctx.trees import criteria, smc
from streamctx.trees.champions import Champions
from streamctx.trees.survey import Counts

ALPHAS = 2 ** (np.arange(-8, 16) / 2)  # that `prequential` chooses among
GROWTH = 0.5  # of the stream, between two prunings
LARGE_SHARE = 1 / 16  # of all that is learned: a sample of this size is pruned at once
TRAIL = 1 << 17  # events that `smc` resamples


class Criterion(NamedTuple):
    """The settings that pick a tree."""

    name: str
    alpha: float | None
    n_contexts: int | None
    cost: str
    cutoff: float | None
    seed: int | None


class Pruned(Rule):
    layout = pruned.PRUNED
    takes_fields = True
    note_ranges = {"splits": (0, len(ALPHAS))}  # noqa: RUF012

    def __init__(self, depth: int, criterion: Criterion, every: int | None) -> None:
        super().__init__(depth, weigh=pruned.weigh, split=pruned.split)
        adapt = {"smc": pruned.add_to_trail, "prequential": pruned.add_to_losses}
        if criterion.name in adapt:
            self.entries["adapt"] = adapt[criterion.name]
        self.n_prunings = 0  # in this process
        self.criterion = criterion
        self._every = every
        self._half_life = math.inf
        self._pruned_at = 0
        self._n_twins = 0  # for each observation, the others that are copies of the same event
        self._is_deferring = False  # within `learn_sequence`

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        store = self.store
        self._half_life = half_life or math.inf
        if self.criterion.name == "prequential":
            store.allot("losses", len(ALPHAS))
        if self.criterion.name == "smc":
            store.allot("trail", int(min(TRAIL, max_bytes / 64, 3 * self._half_life)) + 1)
        return store.losses.nbytes + store.trail.nbytes

    def unfilled_bytes(self) -> int:
        return self.store.trail[self.store.n_trailed :].nbytes

    # Pruning

    def due(self) -> int:
        if self._is_deferring and not self.store.fields:  # fields must correct a real tree
            return NEVER
        interval = min(GROWTH * self._pruned_at, self._half_life)
        return min(self._pruned_at + (self._every or max(int(interval), 8)), NEVER)

    def maintain(self, engine: Engine) -> None:
        pruned.mark(engine.address, *self._choose(counts_of(engine)))
        self._pruned_at = self.store.n_seen
        self.n_prunings += 1

    merged = maintain

    def _choose(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, and how many of the nested trees each is in."""
        name, alpha, n_contexts, cost, cutoff, seed = self.criterion
        if name == "prequential":
            champions = Champions(counts, cost, ALPHAS[0])
            lasts = np.array([champions.index_at(alpha) for alpha in ALPHAS])
            return champions.rows, np.searchsorted(-lasts, -champions.ranks, "right")
        if n_contexts is not None:
            champions = Champions.reaching(counts, cost, n_contexts)
            index = max(int(np.searchsorted(champions.sizes(), n_contexts, "right")) - 1, 0)
            rows, inside = champions.rows, champions.ranks <= index
        elif name == "smc":
            champions = Champions(counts, cost)
            trail = self._trail()
            seeds = [seed or 0, self.store.n_seen]
            index = smc.choose(champions, trail["node"], trail["code"], seeds)
            rows, inside = champions.rows, champions.ranks <= index
        elif alpha is not None:
            rows, inside = criteria.penalised(counts, alpha, cost)
        elif name == "loo":
            copies = 1 + self._n_twins / max(self.store.n_seen, 1)
            rows, inside = criteria.loo(counts, cost, copies)
        elif name == "kt":
            rows, inside = criteria.kt(counts)
        else:
            rows, inside = getattr(criteria, name)(
                counts, cutoff if name in ("context", "psa") else cost
            )
        return rows, inside.astype(np.int64)

    @contextlib.contextmanager
    def sampling(self, engine: Engine) -> Iterator[None]:
        """A small sample's pruning waits until it is needed, so that many in a row cost one."""
        n_before = self.store.n_seen
        self._is_deferring = self.criterion.name != "prequential"
        engine.budget.schedule()
        try:
            yield
        finally:
            self.recover(engine)
        n_added = self.store.n_seen - n_before
        if n_added > LARGE_SHARE * self.store.n_seen:
            engine.maintain()
        elif n_added and self.criterion.name != "prequential":  # which has pruned on its way
            engine.is_owing = True

    def expect(self, engine: Engine, n_symbols: int) -> None:
        if not self._is_deferring:
            engine.pay()

    def note_copy(self, n_before: int) -> None:
        self._n_twins += 2 * n_before

    def recover(self, engine: Engine) -> None:
        self._is_deferring = False
        engine.budget.schedule()

    # The trail and the losses

    def _trail(self) -> np.ndarray:
        """The events that `smc` keeps, oldest first."""
        store = self.store
        return kept.followed(store, np.roll(store.trail[: store.n_trailed], -store.n_trailed))

    def _set_trail(self, events: np.ndarray) -> None:
        store = self.store
        store.n_trailed = min(len(events), len(store.trail))
        store.trail[: store.n_trailed] = events[len(events) - store.n_trailed :]

    def rescale(self, factor: float) -> None:
        self.store.losses[:] *= factor

    def follow_nodes(self) -> None:
        self._set_trail(self._trail())

    def forget_condemned(self) -> None:
        kept.forget_condemned(self.store, self.store.trail)

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        store = self.store
        theirs = other.rule.state()
        self._n_twins += theirs["twins"]
        events = theirs["trail"].view(store.trail.dtype)
        self._set_trail(np.append(self._trail(), kept.mapped(events, code_map, node_map)))
        if len(store.losses) and len(other.store.losses):
            store.losses[:] += other.store.losses * (store.unit / other.store.unit)
            store.chosen = int(store.losses.argmin())

    def state(self) -> dict[str, Any]:
        own = {"pruned_at": self._pruned_at, "chosen": self.store.chosen, "twins": self._n_twins}
        return own | {"losses": self.store.losses, "trail": self._trail().view(np.int32)}

    def restore(self, saved: dict[str, Any]) -> None:
        store = self.store
        self._pruned_at = settings.whole("pruned_at", saved["pruned_at"], 0, store.n_seen)
        store.chosen = settings.whole("chosen", saved["chosen"], 0, max(len(store.losses) - 1, 0))
        self._n_twins = settings.whole("twins", saved["twins"], 0, NEVER)
        refill(store.losses, saved["losses"], -1, 1e30)
        self._set_trail(kept.checked(store, saved["trail"]))
