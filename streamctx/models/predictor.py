"""The default model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from streamctx import settings
from streamctx.kernels import blend
from streamctx.kernels.merging import derive_repeats
from streamctx.models import merging, persistence
from streamctx.models.learner import MAX_DEPTH
from streamctx.models.trie_model import TrieModel
from streamctx.snapshot import require
from streamctx.symbols import Symbol


class Predictor(TrieModel):
    """Blends every context length up to `max_depth`, and needs no tuning.

    How far to trust each kind of context is learned from the stream itself. See `Model` for the
    other arguments.

    >>> model = Predictor()
    >>> bits = model.update_many("to be or not to be or not to b")
    >>> model.predict_one({})
    'e'
    >>> model.surprise("e") < 1 < model.surprise("o")
    True
    """

    _LAYOUT, _RULE = blend.BLEND, blend

    def __init__(
        self,
        max_depth: int = 32,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
    ) -> None:
        self.max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
        self._build(self.max_depth, by, alphabet, max_size, half_life)

    def _prepare(self) -> int:
        store = self._store
        for name in "stages", "shares", "parts":
            store.allot(name, len(store.levels))
        for name in "factors", "rates":
            store.allot(name, blend.ROWS)
        store.factors["lanes"], store.rates["lanes"] = 1, blend.START_RATE
        store.factors["lanes"][: blend.DEPTH_ROWS] = blend.START_WEIGHTS
        store.nodes["stop"][0] = blend.ROOT_STOP_PRIOR - blend.STOP_PRIOR
        store.repeating = 1
        # A rate that never falls below this forgets at about the pace of the counts.
        forgetting = (self.half_life or np.inf) ** -0.5
        store.slowest = min(max(blend.SLOWEST_RATE, forgetting), blend.START_RATE)
        return store.factors.nbytes + store.rates.nbytes + 48 * len(store.levels)

    def _absorb(self, other: Self, code_map: np.ndarray) -> None:
        store, theirs = self._store, other._store
        node_map = merging.add_trie(self, other, code_map)
        derive_repeats(self._address)
        blend.merge_gates(self._address, other._address, node_map)
        # AdaGrad's rate is one over the root of the evidence behind a weight.
        ours, others = (1 / s.rates["lanes"] ** 2 - blend.START_RATE**-2 for s in (store, theirs))
        ours, others = np.maximum(ours, 0), np.maximum(others, 0)
        share = others / (ours + others + 1e-3)
        store.factors["lanes"] *= (theirs.factors["lanes"] / store.factors["lanes"]) ** share
        rates = (ours + others + blend.START_RATE**-2) ** -0.5
        store.rates["lanes"] = np.maximum(rates, store.slowest)

    def _rule_state(self) -> dict[str, Any]:
        return {name: getattr(self._store, name)["lanes"] for name in ("factors", "rates")}

    def _restore_rule(self, saved: dict[str, Any]) -> None:
        store = self._store
        persistence.refill(store.factors["lanes"], saved["factors"], 1e-5, 1e5)
        persistence.refill(store.rates["lanes"], saved["rates"], 1e-5, 1)
        stops = store.nodes["stop"][: store.n_nodes] + blend.STOP_PRIOR
        require(stops.min() >= 0 and stops.max() <= 1, "a gate is out of range")
