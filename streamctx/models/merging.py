"""Add what one model has learned to another."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx.interrupts import uninterrupted
from streamctx.kernels import merging
from streamctx.kernels.layout import FIRST_CODE, NEVER, ROOT
from streamctx.kernels.sources import all_sources
from streamctx.kernels.stepping import DONE
from streamctx.models import eviction

if TYPE_CHECKING:
    from streamctx.models.base import Model


def check(model: Model, other: Any) -> None:
    if type(other) is not type(model):
        raise TypeError(f"A {type(other).__name__} cannot be merged into a {type(model).__name__}.")
    for name in model._MUST_MATCH:
        if getattr(model, name) != getattr(other, name):
            raise ValueError(
                f"The models cannot be merged: {name} is {getattr(model, name)!r} in one and "
                f"{getattr(other, name)!r} in the other."
            )


def merge(model: Model, other: Model) -> None:
    """The cap is lifted until the end, because an eviction would renumber what is half merged."""
    store, budget = model._store, model._store.budget
    if not store.is_open:
        theirs = other._alphabet.symbols[FIRST_CODE:] + other._alphabet.known()[:1]
        if strangers := [symbol for symbol in theirs if symbol not in model._codes]:
            raise ValueError(
                f"The models cannot be merged: {reprlib.repr(strangers[0])} is not in the alphabet."
            )
    with uninterrupted():
        store.budget, store.extra, model._spare = NEVER, 0, None
        try:
            code_map = _adopt_symbols(model, other)
            model._absorb(other, code_map)
            store.n_seen += other.n_seen
            for key, past in other.pasts().items():
                if key not in model._slots:
                    model.resume(key, past)
        finally:
            store.budget, store.status = budget, DONE
        for name, count in other._evicted.items():
            model._evicted[name] += count
        model._fade_at = min(model._fade_at + other.n_seen, NEVER)
        allowance = budget
        while model._used_bytes() > budget:
            allowance = int(allowance * eviction.KEPT_SHARE)
            eviction.shrink(model, allowance)
        model._merged()
        model._schedule()


def _adopt_symbols(model: Model, other: Model) -> np.ndarray:
    """Returns the code here for each code there."""
    store, alphabet = model._store, model._alphabet
    code_map = np.arange(other._store.n_codes, dtype=np.int32)
    code_map[FIRST_CODE:] = alphabet.encode(other._alphabet.symbols[FIRST_CODE:], grow=True)
    if store.is_open:
        records = store.symbols[: len(alphabet.symbols)].copy()
        # A closed alphabet knows symbols that never came. An open one must not inherit those.
        known = np.fromiter(other._counts_at(ROOT), np.int32)
        stamps = other._store.symbols["stamp"][known].astype(np.int64) + store.n_seen
        records["stamp"][code_map[known]] = stamps.astype(np.int32)
        records["known"][code_map[known]] = 1
        alphabet.refill(alphabet.symbols[FIRST_CODE:], records)
    return code_map


def add_trie(model: Model, other: Model, code_map: np.ndarray) -> np.ndarray:
    """Returns the node here for each node there; a negative number where none leads to it."""
    theirs = other._store
    sources, codes = all_sources(theirs)
    node_map = np.full(theirs.n_nodes, merging.UNMAPPED, np.int32)
    node_map[ROOT] = ROOT
    _resuming(model, merging.graft, theirs.n_nodes, sources, code_map[codes], node_map)
    for scale in 0.0, model._store.unit / theirs.unit:
        _resuming(model, merging.pour, theirs.n_nodes, other._address, node_map, code_map, scale)
    return node_map


def _resuming(model: Model, kernel: Callable[..., int], n_nodes: int, *arguments: Any) -> None:
    done = 0
    while (done := kernel(model._address, *arguments, done)) < n_nodes:
        model._attend()
