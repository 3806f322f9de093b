"""A detector's own state, apart from its model's.

Format 1 had a threshold and its streams' peaks. The parts that are left out here, such as
incidents and delays, begin as in a new detector.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_BINS = 4096  # of 1/64 bit, where format 1 had twice as many
_LONGEST_BLOCK = 2048
_OPEN = 1


def upgrade(state: dict[str, Any], lifetimes: dict[str, Any] | None = None) -> dict[str, Any]:
    """`lifetimes` is a watcher's record of when each stream was last seen."""
    n_events, _, _, next_move = state["counts"]
    count, now = lifetimes["clocks"] if lifetimes else (n_events, -math.inf)
    peaks, seen = dict(state["peaks"]), dict(lifetimes["open"] if lifetimes else ())
    keys = list(seen | peaks)
    counts, times = ([seen.get(key, (count, now))[part] for key in keys] for part in (0, 1))
    bits, alarms = ([peaks.get(key, (0.0, False))[part] for key in keys] for part in (0, 1))
    rows = {
        "status": np.full(len(keys), _OPEN),
        "previous": np.zeros(len(keys), int),
        "serial": np.arange(len(keys)),
        "count": np.array(counts, int),
        "time": np.full(len(keys), math.nan),
        "clock": np.array([time if time > -math.inf else math.nan for time in times]),
        "deadline": np.full(len(keys), math.inf),
    }
    tallies = {"peak": np.array(bits), "has_alarmed": np.array(alarms), "is_partial": 1}
    clocks = {"": [now, now, 0.0, math.inf, 0.0, 0, 0, 0]} if now > -math.inf else {}
    scanner = {
        "counts": [n_events, n_events, min(next_move, n_events + _LONGEST_BLOCK)],
        "has_learned": state["has_learned"],
        "streams": {"keys": keys, "rows": rows, "totals": [len(keys), count, 0]},
        "judge": {"order": _threshold(state["calibration"]), "tallies": {"rows": tallies}},
        "timing": {"clocks": clocks},
    }
    return {"settings": state["settings"], "n_seen": None, "scanner": scanner}


def upgrade_watch(watch: dict[str, Any]) -> dict[str, Any]:
    """The watcher's own table of streams has become the detector's."""
    watch = dict(watch)
    watch["detector"] = upgrade(watch["detector"], watch.pop("lifetimes"))
    return watch


def _threshold(calibration: dict[str, Any]) -> dict[str, Any]:
    n, counts = calibration["histogram"]
    pending = calibration["pending"][calibration["pending"] >= 0]
    lift = calibration["sums"][0]
    return {
        "rate": calibration["rate"],
        "counts": _histogram(np.arange(len(counts)), counts),
        "fresh": _histogram(pending * 64, np.ones(len(pending))),
        "level": calibration["levels"][0],
        "waiting": [],
        "sums": [0.0, lift, 0.0],
        "units": [n, calibration["units"][2], 0],
    }


def _histogram(bins: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    counts = np.bincount(np.minimum(bins, _BINS - 1).astype(int), weights)
    return [np.arange(len(counts)), counts]
