"""Add what one engine has learned to another."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from streamctx.engine.engine import Engine
from streamctx.interrupts import uninterrupted
from streamctx.kernels.codes import FIRST_CODE, NEVER, State
from streamctx.kernels.trie import arrays, merging
from streamctx.kernels.trie.records import ROOT
from streamctx.kernels.trie.sources import find_sources
from streamctx.symbols import Symbol


def merge(engine: Engine, other: Engine) -> None:
    """The cap is lifted until the end, because a sweep would take away what is half merged."""
    store = engine.store
    if not store.is_open:
        theirs = other.alphabet.symbols[FIRST_CODE:] + other.alphabet.known()[:1]
        if strangers := [symbol for symbol in theirs if symbol not in engine.alphabet.codes]:
            raise ValueError(
                f"The models cannot be merged: {reprlib.repr(strangers[0])} is not in the alphabet."
            )
    if other.fields:
        engine.add_fields(other.fields.numbers)
    with uninterrupted():
        engine.spare.expire()
        engine.budget.finish()
        arrays.finish_rescaling(other.store)
        budget = store.budget
        store.budget = NEVER
        try:
            _absorb(engine, other)
        finally:
            store.budget = budget
        engine.fit()
        engine.rule.merged(engine)
        engine.is_owing = False
        engine.budget.schedule()


def pasts(engine: Engine) -> dict[Symbol, list[Symbol]]:
    """The latest symbols of each open stream, longest idle first."""
    slots = engine.streams.open_slots()
    latest = (engine.alphabet.decode(engine.streams.past(slot)) for slot in slots.tolist())
    return dict(zip(engine.streams.keys(slots), latest))


def _absorb(engine: Engine, other: Engine) -> None:
    store = engine.store
    code_map = _adopt_symbols(engine, other)
    store.clock += 1
    store.n_seen += other.store.n_seen
    if store.growth != 1:
        arrays.shift_leaf_stamps(store, other.store.n_seen)
    engine.budget.absorb(other.budget, other.store.n_seen)
    node_map = np.zeros(0, np.int32) if engine.rule.n_pinned else _add_trie(store, other, code_map)
    engine.rule.absorb(engine, other, code_map, node_map)
    slots = {}
    for key, past in pasts(other).items():
        if key not in engine.streams.slots:
            slots[other.streams.find(key)] = engine.stand(past, True, engine.streams, key)
    if engine.fields and other.fields:
        engine.fields.absorb(other.fields, code_map, slots)


def _adopt_symbols(engine: Engine, other: Engine) -> np.ndarray:
    """Returns the code here for each code there."""
    theirs = other.store.symbols[: other.store.n_codes]
    code_map = np.arange(len(theirs), dtype=np.int32)
    code_map[FIRST_CODE:] = engine.alphabet.adopt(other.alphabet.symbols[FIRST_CODE:])
    # A closed alphabet knows symbols that never came. An open one must not inherit those.
    counted = np.flatnonzero(theirs["count"])
    stamps = theirs["stamp"][counted].astype(np.int64) + engine.store.n_seen
    engine.store.symbols["stamp"][code_map[counted]] = stamps.astype(np.int32)
    engine.alphabet.make_known(code_map[counted])
    return code_map


def _add_trie(store: State, other: Engine, code_map: np.ndarray) -> np.ndarray:
    """Returns the node here for each node there; a negative number where none leads to it."""
    found = find_sources(other.store, other.budget.has_swept)
    node_map = np.full(len(found.sources), merging.UNMAPPED, np.int32)
    node_map[ROOT] = ROOT
    store.n_levels = 0
    _resuming(store, merging.graft, len(node_map), found.sources, code_map[found.codes], node_map)
    _resuming(store, merging.add_counts, len(node_map), other.address, node_map, code_map)
    if store.repeating:
        merging.derive_repeats(store.address)
    return node_map


def _resuming(store: State, kernel: Callable[..., Any], end: int, *arguments: Any) -> None:
    done, need = kernel(store.address, *arguments, 0)
    while done < end:
        arrays.reserve(store, need)
        done, need = kernel(store.address, *arguments, done)
