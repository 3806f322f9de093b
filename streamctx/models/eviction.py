"""Decide what a model gives up at its cap, or once it has faded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from streamctx.kernels import eviction, memory
from streamctx.kernels.layout import ENTRY, FIRST_CODE, ROOT, SPARE
from streamctx.kernels.sources import find_sources

if TYPE_CHECKING:
    from streamctx.models.learner import Learner

KEPT_SHARE = 0.7  # of the cap, after an eviction
FADED = 2.0**-12  # of one observation


def shrink(model: Learner, allowance: int) -> None:
    """Fit the trie, the alphabet and the streams into that many bytes.

    They share it equally, except that what one does not need goes to the others.
    """
    store = model._store
    trie_bytes = model._used_bytes() - store.symbol_bytes - store.stream_bytes
    symbol_bytes = store.symbol_bytes * store.is_open
    allowance -= store.symbol_bytes - symbol_bytes
    share = _equal_share(allowance, [trie_bytes, symbol_bytes, store.stream_bytes])
    if store.stream_bytes > share:
        _evict_streams(model, share)
    symbols = np.ones(store.n_codes, np.bool_)
    if trie_bytes > share:
        model._thin(share)
    if symbol_bytes > share:
        grades = np.empty(store.n_codes, np.uint8)
        eviction.grade_symbols(store.address, grades)
        eviction.choose(grades, store.symbols["size"][: len(grades)].copy(), share, symbols)
        symbols[:FIRST_CODE] = True
    _keep(model, _best_nodes(model, share), symbols)


def fade(model: Learner, period: int) -> None:
    """Bring the unit of counting back to 1, and drop the contexts that have faded away."""
    store = model._store
    eviction.fade(store.address, 1 / store.unit, FADED)
    model._rescale(1 / store.unit)
    store.unit = 1.0
    nodes = store.nodes[: store.n_nodes]
    ages = np.uint32(store.n_seen % 2**32) - nodes["stamp"].view(np.uint32)
    _keep(model, (nodes["total"] > 0) | (ages < period // 2), np.ones(store.n_codes, np.bool_))


def _equal_share(allowance: int, needs: list[int]) -> int:
    for index, need in enumerate(sorted(needs)):
        share = allowance // (len(needs) - index)
        if need > share:
            break
        allowance -= need
    return max(share, 0)


def _evict_streams(model: Learner, allowance: int) -> None:
    store, streams = model._store, model._streams
    slots = streams.open_slots()
    n_kept = int(np.searchsorted(np.cumsum(store.streams["size"][slots[::-1]]), allowance, "right"))
    spare = store.streams[SPARE].copy(), store.rings[: store.memory].copy()
    streams.refill(*streams.export(slots[len(slots) - n_kept :]))
    store.streams[SPARE], store.rings[: store.memory] = spare
    model._evicted["streams"] += len(slots) - n_kept


def _best_nodes(model: Learner, allowance: int) -> np.ndarray:
    store = model._store
    grades, sizes = np.empty(store.n_nodes, np.uint8), memory.allocate(store.n_nodes, np.int32)
    eviction.grade_nodes(store.address, grades, sizes)
    wanted = np.empty(store.n_nodes, np.bool_)
    eviction.choose(grades, sizes, allowance, wanted)
    return wanted


def _keep(model: Learner, nodes: np.ndarray, symbols: np.ndarray) -> None:
    store, n_nodes = model._store, len(nodes)
    code_map = ((np.cumsum(symbols) - 1) * symbols).astype(np.int32)
    node_map = memory.allocate(n_nodes, np.int32)
    if store.place:
        depths = store.nodes["depth"][:n_nodes].copy()
    else:
        nodes[[ROOT, store.start]] = True
        node_map[:] = -1  # it holds the sources first
        find_sources(store.address, nodes, code_map, node_map, node_map[:0])
        depths = np.where(nodes, np.int16(eviction.UNDECIDED), np.int16(eviction.DROPPED))
        depths[[ROOT, store.start]] = store.nodes["depth"][[ROOT, store.start]]
        eviction.settle_depths(store.address, node_map, depths, memory.allocate(n_nodes, np.int32))
    eviction.renumber(store.address, depths, node_map)
    widest = max(store.widest, 1 << int(store.nodes["bits"][ROOT]))
    eviction.pack(store.address, depths, node_map, code_map, memory.allocate(widest, ENTRY))
    memory.release(store.nodes, store.n_nodes)
    memory.release(store.entries, store.n_entries)
    n_lost = len(symbols) - int(np.count_nonzero(symbols))
    eviction.relocate(store.address, node_map, code_map, n_lost > 0)
    if n_lost:
        codes = np.flatnonzero(symbols)
        kept = [model._alphabet.symbols[code] for code in codes[FIRST_CODE:].tolist()]
        model._alphabet.refill(kept, store.symbols[codes])
    model._evicted["contexts"] += n_nodes - store.n_nodes
    model._evicted["symbols"] += n_lost
    model._renumber(node_map, code_map)
