"""The state of `Predictor`'s rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.engine import Engine
from streamctx.engine.saving import refill
from streamctx.kernels.rules import blend
from streamctx.kernels.trie import arrays, rows
from streamctx.kernels.trie.records import ROOT
from streamctx.models.neighbours import Neighbourly, merge_factors


class Blend(Neighbourly):
    layout = blend.BLEND
    counts_repeats = True
    takes_fields = True
    note_ranges = {  # noqa: RUF012
        "repeats": (0, rows.LARGEST_COUNT),
        "stop": (float(-blend.STOP_PRIOR), float(1 - blend.STOP_PRIOR)),
    }

    def __init__(self, depth: int) -> None:
        super().__init__(depth, weigh=blend.weigh, predict=blend.predict, adapt=blend.adapt)

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        store = self.store
        for name in blend.STAGES:
            store.allot(name, len(store.path))
        store.put("factors", np.ones(4 * blend.ROWS, np.float32))
        store.factors.reshape(-1, 4)[: blend.LENGTH_ROWS] = blend.START_FACTORS
        store.put("rates", np.full(4 * blend.ROWS, blend.START_RATE, np.float32))
        gate = np.array([(0, blend.ROOT_STOP_PRIOR - blend.STOP_PRIOR)], blend.GATE)
        arrays.set_root_note(store, gate)
        # A rate that never falls below this forgets at about the pace of the counts.
        forgetting = (half_life or np.inf) ** -0.5
        store.slowest = min(max(blend.SLOWEST_RATE, forgetting), blend.START_RATE)
        size = store.factors.nbytes + store.rates.nbytes + len(blend.STAGES) * store.own.nbytes
        return size + super().prepare(max_bytes, half_life)

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        super().absorb(engine, other, code_map, node_map)
        self._merge_gates(other, node_map)
        tables = [(each.factors, each.rates) for each in (self.store, other.store)]
        merge_factors(tables[0], tables[1], blend.START_RATE, self.store.slowest)

    def _merge_gates(self, other: Engine, node_map: np.ndarray) -> None:
        """Each moves toward the other's by its share of the counts."""
        there = np.flatnonzero(node_map >= ROOT)
        theirs, added = arrays.read_notes(other.store, there)
        gates, totals = arrays.read_notes(self.store, node_map[there])
        added *= self.store.unit / other.store.unit
        share = np.minimum(np.divide(added, totals, out=0 * added, where=totals > 0), 1)
        gates["stop"] += share * (theirs["stop"] - gates["stop"])
        arrays.write_notes(self.store, node_map[there], gates)

    def state(self) -> dict[str, Any]:
        return super().state() | {"factors": self.store.factors, "rates": self.store.rates}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        refill(self.store.factors, saved["factors"], 1e-5, 1e5)
        refill(self.store.rates, saved["rates"], 1e-5, 1)
