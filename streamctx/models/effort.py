"""The state that `Predictor(effort="high")` keeps besides the blend's."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine import Engine
from streamctx.engine.saving import refill
from streamctx.kernels.refinement import contexts, masses, mixing
from streamctx.kernels.refinement.classes import CLASS_BITS, CLASSES
from streamctx.kernels.refinement.layout import BUCKET, N_CONTEXTS, N_INPUTS, REFINED
from streamctx.kernels.rules import blend, refinement
from streamctx.models.blending import Blend

MOST_COUNTERS = 1 << 21
COUNTERS_PER_ROW = 512  # of a large set of the mixer


class RefinedBlend(Blend):
    layout = REFINED
    memory = contexts.MEMORY

    def __init__(self, depth: int) -> None:
        super().__init__(depth)
        self.entries.update(
            weigh=refinement.weigh, predict=refinement.predict, adapt=refinement.adapt
        )

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        """It takes about a sixteenth of the cap more, and at most 4.2 MiB."""
        store = self.store
        n_counters = min(1 << (max_bytes // 64 + BUCKET).bit_length(), MOST_COUNTERS)
        store.set_size = min(max(n_counters // COUNTERS_PER_ROW, 2), mixing.LARGEST_SET)
        lengths = {
            "counters": n_counters,
            "mixer": N_INPUTS * (mixing.FORK_ROWS + mixing.N_LARGE_SETS * store.set_size),
            "votes": contexts.LONGEST_PERIOD + 1,
            "masses": masses.LENGTH,
            "divided": CLASSES,
            "errors": CLASS_BITS,
            "readings": CLASS_BITS * N_CONTEXTS,
            "inputs": CLASS_BITS * N_INPUTS,
        }
        lengths |= dict.fromkeys(["hashes", "hints"], N_CONTEXTS)
        lengths |= dict.fromkeys(["buckets", "tags", "found"], 2 * N_CONTEXTS)
        for name, length in lengths.items():
            store.allot(name, length)
        store.period = contexts.SHORTEST_PERIOD
        store.refine_address = refinement.refine.address
        store.weigh_unrefined = blend.weigh.address
        self._set_gain(0.0)
        size = sum(getattr(store, name).nbytes for name in lengths)
        return size + super().prepare(max_bytes, half_life)

    def _set_gain(self, gain: float) -> None:
        self.store.gain = gain
        self.store.refine = self.store.refine_address if gain >= 0 else 0

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        """Counters and large sets are filed under codes, so are of use only where those agree."""
        super().absorb(engine, other, code_map, node_map)
        store = self.store
        theirs = other.store
        share = theirs.n_seen / max(store.n_seen, 1)
        same_codes = np.array_equal(code_map, np.arange(len(code_map)))
        if same_codes and len(store.counters) == len(theirs.counters) and share > 0.5:
            store.counters[:] = theirs.counters
            store.mixer[:] = theirs.mixer
            store.period = theirs.period
            self._set_gain(theirs.gain)
        store.votes[:] += share * (theirs.votes - store.votes)

    def state(self) -> dict[str, Any]:
        """Only the buckets and rows in use are kept, so that a young model's snapshot is small."""
        store = self.store
        own = {name: getattr(store, name) for name in ("votes", "period", "gain")}
        own["used"], own["buckets"] = _in_use(store.counters.reshape(-1, BUCKET))
        own["rows"], own["mixer"] = _in_use(store.mixer.reshape(-1, N_INPUTS))
        return super().state() | own

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        store = self.store
        store.counters.reshape(-1, BUCKET)[saved["used"]] = saved["buckets"]
        weights = np.empty((len(saved["rows"]), N_INPUTS), np.float32)
        refill(weights, saved["mixer"], -1e6, 1e6)
        store.mixer.reshape(-1, N_INPUTS)[saved["rows"]] = weights
        refill(store.votes, saved["votes"], 0, 1e6)
        periods = contexts.SHORTEST_PERIOD, contexts.LONGEST_PERIOD
        store.period = settings.whole("period", saved["period"], *periods)
        gains = refinement.WORST_GAIN, refinement.BEST_GAIN
        self._set_gain(settings.number("gain", saved["gain"], *gains))


def _in_use(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows that are not all zeros, and those rows."""
    used = np.flatnonzero(table.view(np.uint64).any(axis=1)).astype(np.int32)
    return used, table[used]
