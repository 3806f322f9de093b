"""The state that `Predictor(effort="high")` keeps besides the blend's."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import settings
from streamctx.kernels import refinement
from streamctx.kernels.layout import State
from streamctx.models import persistence

MOST_COUNTERS = 1 << 21


def prepare(store: State, max_bytes: int) -> int:
    """Returns the bytes that it takes: about a sixteenth of the cap, and at most 4 MiB."""
    lengths = {
        "counters": min(MOST_COUNTERS, 1 << (max_bytes // 64 + refinement.BUCKET).bit_length()),
        "mixer": refinement.N_SETS * refinement.SET,
        "votes": refinement.LONGEST_PERIOD + 1,
        "shares": refinement.N_SHARES,
        "contexts": refinement.N_CONTEXTS,
        "forks": refinement.CLASS_BITS,
        "inputs": refinement.CLASS_BITS * refinement.N_CONTEXTS,
    }
    for name, length in lengths.items():
        store.allot(name, length)
    store.period = refinement.SHORTEST_PERIOD
    return sum(getattr(store, name).nbytes for name in lengths)


def state(store: State) -> dict[str, Any]:
    """Only the buckets in use are kept, so that a young model's snapshot is small."""
    buckets = store.counters.reshape(-1, refinement.BUCKET)
    used = np.flatnonzero(buckets.view(np.uint64).any(axis=1)).astype(np.int32)
    tables = {"used": used, "buckets": buckets[used], "mixer": store.mixer, "votes": store.votes}
    return tables | {"period": store.period}


def restore(store: State, saved: dict[str, Any]) -> None:
    store.counters.reshape(-1, refinement.BUCKET)[saved["used"]] = saved["buckets"]
    persistence.refill(store.mixer, saved["mixer"], -1e6, 1e6)
    persistence.refill(store.votes, saved["votes"], 0, 1e6)
    periods = refinement.SHORTEST_PERIOD, refinement.LONGEST_PERIOD
    store.period = settings.whole("period", saved["period"], *periods)


def absorb(store: State, theirs: State, same_codes: bool) -> None:
    """Counters are filed under codes, so the other's are of use only where those agree."""
    share = theirs.n_seen / max(store.n_seen + theirs.n_seen, 1)
    if same_codes and len(store.counters) == len(theirs.counters) and share > 0.5:
        store.counters[:], store.period = theirs.counters, theirs.period
    store.mixer[:] += share * (theirs.mixer - store.mixer)
    store.votes[:] += share * (theirs.votes - store.votes)
