"""Events that a rule keeps, each a node and a code. They must follow what becomes of those."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import UNKNOWN, State
from streamctx.kernels.trie import rows, sweeping
from streamctx.kernels.trie.records import ROOT
from streamctx.snapshot import require


def followed(store: State, events: np.ndarray) -> np.ndarray:
    """A copy, with each at the node that now stands for its context."""
    events = events.copy()
    if len(events):
        sweeping.find_survivors(store.address, events["node"])
    return events


def forget_condemned(store: State, events: np.ndarray) -> None:
    events["code"][store.symbols["condemned"][events["code"]] != 0] = UNKNOWN


def mapped(events: np.ndarray, code_map: np.ndarray, node_map: np.ndarray) -> np.ndarray:
    """Another model's, which `followed` gave, as they are here after a merge."""
    events["node"] = np.maximum(node_map[events["node"]], ROOT)
    events["code"] = code_map[events["code"]]
    return events


def checked(store: State, saved: np.ndarray) -> np.ndarray:
    """From a snapshot, which has them as int32."""
    events = saved.view(sweeping.EVENT)
    has_codes = events.ndim == 1 and np.all(
        (events["code"] >= 0) & (events["code"] < store.n_codes)
    )
    require(has_codes and rows.are_there(store.address, events["node"]), "an event is out of range")
    return events
