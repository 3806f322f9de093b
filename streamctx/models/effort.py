"""The state that `Predictor(effort="high")` keeps besides the blend's."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine import Engine
from streamctx.engine.saving import refill
from streamctx.kernels.rules import refinement
from streamctx.models.blending import Blend

MOST_COUNTERS = 1 << 21


class RefinedBlend(Blend):
    layout = refinement.REFINED
    memory = refinement.MEMORY

    def __init__(self, depth: int) -> None:
        super().__init__(depth)
        self.entries.update(
            predict=refinement.predict, refine=refinement.refine, adapt=refinement.adapt
        )

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        """It takes about a sixteenth of the cap more, and at most 4 MiB."""
        n_counters = 1 << (max_bytes // 64 + refinement.BUCKET).bit_length()
        lengths = {
            "counters": min(MOST_COUNTERS, n_counters),
            "mixer": refinement.N_SETS * refinement.SET,
            "votes": refinement.LONGEST_PERIOD + 1,
            "shares": refinement.N_SHARES,
            "contexts": refinement.N_CONTEXTS,
            "forks": refinement.CLASS_BITS,
            "inputs": refinement.CLASS_BITS * refinement.N_CONTEXTS,
        }
        for name, length in lengths.items():
            self.store.allot(name, length)
        self.store.period = refinement.SHORTEST_PERIOD
        size = sum(getattr(self.store, name).nbytes for name in lengths)
        return size + super().prepare(max_bytes, half_life)

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        """Counters are filed under codes, so the other's are of use only where those agree."""
        super().absorb(engine, other, code_map, node_map)
        store = self.store
        theirs = other.store
        share = theirs.n_seen / max(store.n_seen, 1)
        same_codes = np.array_equal(code_map, np.arange(len(code_map)))
        if same_codes and len(store.counters) == len(theirs.counters) and share > 0.5:
            store.counters[:] = theirs.counters
            store.period = theirs.period
        store.mixer[:] += share * (theirs.mixer - store.mixer)
        store.votes[:] += share * (theirs.votes - store.votes)

    def state(self) -> dict[str, Any]:
        """Only the buckets in use are kept, so that a young model's snapshot is small."""
        store = self.store
        buckets = store.counters.reshape(-1, refinement.BUCKET)
        used = np.flatnonzero(buckets.view(np.uint64).any(axis=1)).astype(np.int32)
        own = {"used": used, "buckets": buckets[used], "mixer": store.mixer, "votes": store.votes}
        return super().state() | own | {"period": store.period}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        store = self.store
        store.counters.reshape(-1, refinement.BUCKET)[saved["used"]] = saved["buckets"]
        refill(store.mixer, saved["mixer"], -1e6, 1e6)
        refill(store.votes, saved["votes"], 0, 1e6)
        periods = refinement.SHORTEST_PERIOD, refinement.LONGEST_PERIOD
        store.period = settings.whole("period", saved["period"], *periods)
