"""The state of `Predictor`'s rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine import Engine
from streamctx.engine.saving import refill
from streamctx.kernels.codes import State
from streamctx.kernels.rules import blend
from streamctx.kernels.trie import arrays, rows
from streamctx.kernels.trie.records import ROOT
from streamctx.models import kept
from streamctx.models.neighbours import Neighbourly, merge_factors

MOST_EVENTS = 4096  # that are kept, and that are rehearsed at a time
GROWTH = 1 / 8  # of the stream, between two rehearsals,
LATER_GROWTH = 1 / 3  # or this, once it is
LONG = 1 << 17
SHORTEST_WAIT = 64  # symbols
REHEARSED = 1 / 4  # events for each new symbol

_START_RATES = np.full(4 * blend.ROWS, blend.START_RATE, np.float32)
_START_RATES[4 * blend.SETTLED :] = blend.SETTLED_START_RATE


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
        self._rehearsed_at = 0

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        store = self.store
        for name in blend.STAGES:
            store.allot(name, len(store.path))
        store.put("factors", np.ones(4 * blend.ROWS, np.float32))
        for first in 0, blend.SETTLED:
            store.factors.reshape(-1, 4)[first:][: blend.LENGTH_ROWS] = blend.START_FACTORS
        store.put("rates", _START_RATES.copy())
        store.allot("events", min(max_bytes // 1024 + 1, MOST_EVENTS))
        store.horizon = int(min(max(2 * (half_life or np.inf), len(store.events)), 1 << 30))
        gate = np.array([(0, blend.ROOT_STOP_PRIOR - blend.STOP_PRIOR)], blend.GATE)
        arrays.set_root_note(store, gate)
        # A rate that never falls below this forgets at about the pace of the counts.
        forgetting = (half_life or np.inf) ** -0.5
        store.slowest = min(max(blend.SLOWEST_RATE, forgetting), blend.START_RATE)
        tables = store.factors, store.rates, store.events
        size = sum(table.nbytes for table in tables) + len(blend.STAGES) * store.own.nbytes
        return size + super().prepare(max_bytes, half_life)

    def unfilled_bytes(self) -> int:
        return self.store.events[self.store.n_events :].nbytes

    def due(self) -> int:
        return min(self._next_rehearsal(), super().due())

    def _next_rehearsal(self) -> int:
        longest = max(self.store.horizon // 2, 16 * MOST_EVENTS)
        growth = GROWTH if self._rehearsed_at < LONG else LATER_GROWTH
        wait = max(int(growth * self._rehearsed_at), SHORTEST_WAIT)
        return self._rehearsed_at + min(wait, longest)

    def maintain(self, engine: Engine) -> None:
        super().maintain(engine)
        if (n_seen := self.store.n_seen) >= self._next_rehearsal():
            n_times = min(int(REHEARSED * (n_seen - self._rehearsed_at)), MOST_EVENTS)
            blend.rehearse.call(engine.address, n_times)
            self._rehearsed_at = n_seen

    merged = maintain

    def follow_nodes(self) -> None:
        self.store.events[: self.store.n_events] = _events(self.store)

    def forget_condemned(self) -> None:
        kept.forget_condemned(self.store, self.store.events)

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        super().absorb(engine, other, code_map, node_map)
        self._merge_gates(other, node_map)
        self._merge_events(other, code_map, node_map)
        tables = [(each.factors, each.rates) for each in (self.store, other.store)]
        merge_factors(tables[0], tables[1], _START_RATES, self.store.slowest)

    def _merge_gates(self, other: Engine, node_map: np.ndarray) -> None:
        """Each moves toward the other's by its share of the counts."""
        there = np.flatnonzero(node_map >= ROOT)
        theirs, added = arrays.read_notes(other.store, there)
        gates, totals = arrays.read_notes(self.store, node_map[there])
        added *= self.store.unit / other.store.unit
        share = np.minimum(np.divide(added, totals, out=0 * added, where=totals > 0), 1)
        gates["stop"] += share * (theirs["stop"] - gates["stop"])
        arrays.write_notes(self.store, node_map[there], gates)

    def _merge_events(self, other: Engine, code_map: np.ndarray, node_map: np.ndarray) -> None:
        """Each model's share of them is its share of the symbols."""
        store = self.store
        ours = _events(store)
        theirs = kept.mapped(_events(other.store), code_map, node_map)
        n_taken = len(store.events) * other.store.n_seen // max(store.n_seen, 1)
        theirs = theirs[: max(n_taken, len(store.events) - len(ours))]
        self._set_events(np.append(theirs, ours[::-1]))

    def _set_events(self, events: np.ndarray) -> None:
        store = self.store
        store.n_events = min(len(events), len(store.events))
        store.events[: store.n_events] = events[: store.n_events]

    def state(self) -> dict[str, Any]:
        tables = {"factors": self.store.factors, "rates": self.store.rates}
        events = _events(self.store).view(np.int32)
        return super().state() | tables | {"events": events, "rehearsed_at": self._rehearsed_at}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        store = self.store
        refill(store.factors, saved["factors"], 1e-5, 1e5)
        refill(store.rates, saved["rates"], 1e-5, 1)
        self._set_events(kept.checked(store, saved["events"]))
        self._rehearsed_at = settings.whole("rehearsed_at", saved["rehearsed_at"], 0, store.n_seen)


def _events(store: State) -> np.ndarray:
    return kept.followed(store, store.events[: store.n_events])
