"""The default model."""

from __future__ import annotations

from collections.abc import Iterable
from types import ModuleType
from typing import Any, Self

import numpy as np

from streamctx import settings
from streamctx.kernels import blend, refinement
from streamctx.kernels.memory import MIB
from streamctx.kernels.merging import derive_repeats
from streamctx.models import effort as high_effort
from streamctx.models import merging, persistence
from streamctx.models.learner import MAX_DEPTH
from streamctx.models.trie_model import TrieModel
from streamctx.snapshot import require
from streamctx.symbols import Symbol


class Predictor(TrieModel):
    """Blends every context length up to `max_depth`, and needs no tuning.

    How far to trust each kind of context is learned from the stream itself. With `effort="high"`
    it also uses contexts that skip symbols or repeat with a period, which pays on records, tables
    and signals. See `Model` for the other arguments.

    >>> model = Predictor()
    >>> bits = model.update_many("to be or not to be or not to b")
    >>> model.predict_one({})
    'e'
    >>> model.surprise("e") < 1 < model.surprise("o")
    True
    """

    _RULE: ModuleType = blend
    _LAYOUT, _MUST_MATCH = blend.BLEND, ("max_depth", "effort")

    def __init__(
        self,
        max_depth: int = 32,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
        effort: str = "normal",
    ) -> None:
        self.max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
        self.effort, memory = settings.one_of("effort", effort, ("normal", "high")), 1
        if effort == "high":
            self._LAYOUT, self._RULE, memory = refinement.REFINED, refinement, refinement.MEMORY
        self._build(self.max_depth, by, alphabet, max_size, half_life, memory)

    def _prepare(self) -> int:
        store = self._store
        for name in blend.STAGES:
            store.allot(name, len(store.levels) + 3)
        for name in "factors", "rates":
            store.allot(name, 4 * blend.ROWS)
        store.factors[:], store.rates[:] = 1, blend.START_RATE
        store.factors.reshape(-1, 4)[: blend.LENGTH_ROWS] = blend.START_FACTORS
        store.nodes["stop"][0] = blend.ROOT_STOP_PRIOR - blend.STOP_PRIOR
        store.repeating = 1
        # A rate that never falls below this forgets at about the pace of the counts.
        forgetting = (self.half_life or np.inf) ** -0.5
        store.slowest = min(max(blend.SLOWEST_RATE, forgetting), blend.START_RATE)
        size = store.factors.nbytes + store.rates.nbytes + len(blend.STAGES) * store.own.nbytes
        if self.effort == "high":
            size += high_effort.prepare(store, int(self.max_size * MIB))
        return size

    def _absorb(self, other: Self, code_map: np.ndarray) -> None:
        store, theirs = self._store, other._store
        node_map = merging.add_trie(self, other, code_map)
        derive_repeats(self._address)
        blend.merge_gates(self._address, other._address, node_map)
        # AdaGrad's rate is one over the root of the evidence behind a factor.
        prior = blend.START_RATE**-2
        ours, others = (np.maximum(s.rates**-2 - prior, 0) for s in (store, theirs))
        share = others / (ours + others + 1e-3)
        store.factors[:] *= (theirs.factors / store.factors) ** share
        store.rates[:] = np.maximum((ours + others + prior) ** -0.5, store.slowest)
        if self.effort == "high":
            high_effort.absorb(store, theirs, np.array_equal(code_map, np.arange(len(code_map))))

    def _rule_state(self) -> dict[str, Any]:
        own = {name: getattr(self._store, name) for name in ("factors", "rates")}
        return own | (high_effort.state(self._store) if self.effort == "high" else {})

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        store = self._store
        persistence.refill(store.factors, saved["factors"], 1e-5, 1e5)
        persistence.refill(store.rates, saved["rates"], 1e-5, 1)
        stops = store.nodes["stop"][: store.n_nodes] + blend.STOP_PRIOR
        require(stops.min() >= 0 and stops.max() <= 1, "a gate is out of range")
        if self.effort == "high":
            high_effort.restore(store, saved)
