"""A model's state. Format 1 held the records of its trie as they then lay in memory."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from streamctx.snapshot import columns
from streamctx.snapshot.container import require
from streamctx.snapshot.values import Deferred

KINDS = ("Predictor", "ContextTree", "ContextTreeWeighting", "FractalMachine", "MarkovChain")

_NODE: Any = {
    "total": ("<f8", 0),
    "repeats": ("<f4", 8),  # Predictor
    "stop": ("<f4", 12),
    "enters": ("<f4", 8),  # ContextTree
    "splits": ("<f4", 12),
    "odds": ("<f8", 8),  # ContextTreeWeighting
    "parent": ("<i4", 16),
    "link": ("<i4", 20),  # with no block, the edge of its one successor; else its first entry
    "last": ("<i4", 24),
    "stamp": ("<i4", 32),
    "depth": ("<i2", 36),
    "bits": ("i1", 38),  # its block has 2**bits entries
    "streak": ("i1", 39),
}
_ENTRY = np.dtype([("symbol", "<i4"), ("after", "<i4"), ("count", "<f8"), ("repeats", "<f4")])
_STREAM_FIELDS = ("node", "length", "reach", "held", "head", "size")
_STREAM = np.dtype([("used", "<i8"), *((name, "<i4") for name in _STREAM_FIELDS)])
_NOTES = {
    "Predictor": ["repeats", "stop"],
    "ContextTree": ["splits"],
    "ContextTreeWeighting": ["odds"],
}
_SLAB = 1 << 15
_SETTLED = 4 * (128 + 256)
_FILLED = 3  # as a row's status
_EXACT = 8


def upgrade(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """Node i becomes number 2 i, and none becomes a single."""
    nodes = state["nodes"].view(np.dtype(_NODE))
    entries = state["entries"].view(_ENTRY)
    alphabet = state["alphabet"]
    n_codes = len(alphabet["stamps"])
    heavy = state["unit"] * 2.0 ** (23 if state["settings"]["half_life"] is None else 15)
    slab = functools.partial(_slab, kind, nodes, entries, heavy)
    zeros = np.zeros(n_codes, np.int32)
    symbols = dict.fromkeys(["retired", "waiting", "condemned"], zeros)
    symbols |= {"stamp": alphabet["stamps"], "known": alphabet["known"], "free": zeros[:0]}
    has_swept = state["evicted"]["contexts"] + state["evicted"]["symbols"] > 0
    budget = {"fade_at": state["fade_at"], "evicted": state["evicted"], "sweep": {}}
    return {
        "settings": state["settings"],
        "metadata": state["metadata"],
        "n_seen": state["counters"]["n_seen"],
        "clock": state["counters"]["clock"],
        "unit": state["unit"],
        "budget": budget
        | {"freed_at": int(has_swept and state["counters"]["clock"] > 0), "retired_at": 0},
        "alphabet": {"symbols": alphabet["symbols"], "columns": columns.pack(symbols)},
        "root": _root(kind, nodes, entries, n_codes),
        "contexts": [Deferred(functools.partial(slab, at)) for at in range(0, len(nodes), _SLAB)],
        "singles": [],
        "streams": _streams(state["streams"]),
        "rule": _rule(kind, state["rule"], state["counters"]["n_seen"]),
    }


def _successors(kind: str, nodes: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of each node in turn, as entries; and the index of each one's node."""
    bits = nodes["bits"].astype(np.int64)
    require(np.all((bits >= 0) & (bits < 31)), "a table is malformed")
    widths = 1 << bits
    require(widths[bits > 0].sum() <= len(entries), "its tables overlap")
    owners = np.repeat(np.arange(len(nodes)), widths)
    in_block = bits[owners] > 0
    places = np.arange(len(owners)) + (nodes["link"] - np.cumsum(widths) + widths)[owners]
    found = np.zeros(len(owners), _ENTRY)
    found[in_block] = entries[places[in_block]]
    inline = nodes[bits == 0]
    for name, field in ("symbol", "last"), ("after", "link"), ("count", "total"):
        found[name][~in_block] = inline[field]
    if kind == "Predictor":
        found["repeats"][~in_block] = inline["repeats"]
    return found[found["symbol"] != 0], owners[found["symbol"] != 0]


def _slab(kind: str, nodes: np.ndarray, entries: np.ndarray, heavy: float, at: int) -> np.ndarray:
    nodes = nodes[at : at + _SLAB]
    found, owners = _successors(kind, nodes, entries)
    # A node's last symbol may have been evicted. Its first counted one then stands in.
    last = np.zeros(len(nodes), np.int32)
    for chosen in slice(None), found["count"] > 0, found["symbol"] == nodes["last"][owners]:
        last[owners[chosen][::-1]] = found["symbol"][chosen][::-1]
    if not at:  # the root's successors are apart
        found = found[owners > 0]
        owners = owners[owners > 0]
    with np.errstate(invalid="ignore"):
        marks = nodes["enters"].astype(np.int32) if kind == "ContextTree" else nodes["streak"] & 7
    notes = {f"note {name}": nodes[name] for name in _NOTES.get(kind, ())}
    rows = {name: nodes[name] for name in ("depth", "stamp", "total")} | {
        "status": _FILLED + _EXACT * (nodes["total"] >= heavy),
        "parent": 2 * nodes["parent"],
        "last": last,
        "mark": marks,
        "size": np.bincount(owners, minlength=len(nodes)),
    }
    successors = {"code": found["symbol"], "edge": 2 * found["after"], "counted": found["count"]}
    return columns.pack(rows | notes | successors | {"repeats": found["repeats"]})


def _root(kind: str, nodes: np.ndarray, entries: np.ndarray, n_codes: int) -> np.ndarray:
    found, _ = _successors(kind, nodes[:1], entries)
    root = np.zeros(n_codes, _ENTRY)
    root[found["symbol"]] = found
    return columns.pack(
        {"count": root["count"], "repeats": root["repeats"], "edge": 2 * root["after"]}
    )


def _streams(state: dict[str, Any]) -> dict[str, Any]:
    records = state["records"].view(_STREAM)
    rings = state["rings"]
    places = np.arange(rings.shape[1], dtype=np.int32)
    in_order = np.take_along_axis(rings, (records["head"][:, None] + places) % len(places), axis=1)
    saved = {name: records[name] for name in ("used", "length", "reach", "held")} | {
        "node": 2 * records["node"],
        "is_live": records["length"] == records["reach"],
        "pasts": in_order[places >= len(places) - records["held"][:, None]],
    }
    return {"keys": state["keys"], "columns": columns.pack(saved)}


def _rule(kind: str, state: dict[str, Any], n_seen: int) -> dict[str, Any]:
    if kind == "Predictor":  # the settled factors begin as the live ones, less the third table
        tables = {key: np.append(state[key], state[key][:_SETTLED]) for key in ("factors", "rates")}
        added = {"events": np.zeros(0, np.int32), "rehearsed_at": n_seen, "neighbours": None}
        return state | tables | added | (_refinement(state) if "mixer" in state else {})
    if kind == "ContextTree":
        events = state["trail"].view("<i4").reshape(-1, 2) * np.array([2, 1], np.int32)
        return state | {"trail": events.ravel(), "twins": 0}
    return state


def _refinement(state: dict[str, Any]) -> dict[str, Any]:
    """The counters are as they were. The mixer's weights become the row that every fork shares.

    They were in 4 sets. Each had 16 for each of 8 contexts, by a counter's experience, and 16 for
    the blend. Each input now gets a mean of its weights that favours the large ones, because
    those that were seldom used have stayed near 0.
    """
    weights = state["mixer"].reshape(4, 9, 16)
    require(np.all(np.abs(weights) <= 1e6), "a table's values are out of range")
    means = (weights**3).sum(axis=(0, 2)) / ((weights**2).sum(axis=(0, 2)) + 1e-9)
    row = np.zeros((1, 24), np.float32)
    row[0, :8] = means[:8]
    row[0, 16] = means[8]
    return {"rows": np.zeros(1, np.int32), "mixer": row, "gain": 0.0}
