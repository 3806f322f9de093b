"""The part of a snapshot that all models share, and its checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx import settings
from streamctx.kernels import checking, memory
from streamctx.kernels.layout import ENTRY, NEVER, NODE
from streamctx.snapshot import require

if TYPE_CHECKING:
    from streamctx.models.learner import Learner


def state(model: Learner) -> dict[str, Any]:
    store = model._store
    return {
        "counters": {name: getattr(store, name) for name in ("n_seen", "clock", "start", "widest")},
        "unit": store.unit,
        "fade_at": model._fade_at,
        "evicted": model._evicted,
        "alphabet": model._alphabet.state(),
        "nodes": store.nodes[: store.n_nodes].view(np.uint8),
        "entries": store.entries[: store.n_entries].view(np.uint8),
        "streams": model._streams.state(),
    }


def restore(model: Learner, saved: dict[str, Any]) -> None:
    store = model._store
    model._alphabet.restore(saved["alphabet"])
    for name, kind in ("nodes", NODE), ("entries", ENTRY):
        require(saved[name].ndim == 1, f"its {name} are malformed")
        records = saved[name].view(kind)
        store.put(name, memory.widened(records))
        setattr(store, f"n_{name}", len(records))
    require(store.n_nodes > 0 and store.n_entries % 2 == 0, "its trie is cut short")
    limits = {"n_seen": NEVER // 2, "clock": NEVER, "start": store.n_nodes - 1}
    for name, most in {**limits, "widest": store.n_entries}.items():
        setattr(store, name, settings.whole(name, saved["counters"][name], 0, most))
    store.unit = settings.number("unit", saved["unit"], 1, 2**20)
    most = min(store.n_seen + model._period, NEVER)
    model._fade_at = settings.whole("fade_at", saved["fade_at"], store.n_seen, most)
    model._evicted = {name: settings.whole(name, saved["evicted"][name]) for name in model._evicted}
    fault = checking.find_fault(store.address)
    require(not fault, checking.FAULTS[fault])
    require(store.nodes["depth"][store.start] == min(store.max_depth, 1), "START is out of place")
    model._streams.restore(saved["streams"])


def refill(column: np.ndarray, saved: np.ndarray, least: float, most: float) -> None:
    """Copy a saved array over one of a rule's own, if it has the same shape and fits the range."""
    require(saved.shape == column.shape and saved.dtype == column.dtype, "a table is malformed")
    require(np.all((saved >= least) & (saved <= most)), "a table's values are out of range")
    column[...] = saved
