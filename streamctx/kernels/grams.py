"""Count short runs of symbols for many classes in one hash table, and score sequences by them.

A key is the hash of a class and of a run, newest code first. Code 0 is a gap, which no run
crosses. The class's own key counts its symbols, and class -1 counts single symbols for all.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.kernels.jit import inline, kernel, prefetch

SLOT = np.dtype([("key", "u8"), ("count", "u4")])  # a key of 0 marks a free slot
LONGEST = 9  # symbols in a run: a context, and the symbol after it
KEYS_A_SYMBOL = LONGEST + 3

_POOL = -1
_AHEAD = 16
_MOST = 2**32 - 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)
_HALF = np.uint64(32)


@inline
def _extended(key: np.uint64, code: int) -> np.uint64:
    mixed = (np.uint64(key) ^ np.uint64(code)) * _MULTIPLIER
    return ((mixed ^ (mixed >> _HALF)) * _MULTIPLIER) | _ONE


@inline
def _class_key(label: int) -> np.uint64:
    return _extended(_MULTIPLIER, label + 2)


@inline
def _home(table: np.ndarray, key: np.uint64) -> Any:
    return np.int64(((np.uint64(key) >> _HALF) * np.uint64(len(table))) >> _HALF)


@inline
def _place(table: np.ndarray, key: np.uint64) -> int:
    """Where the key is, or else the free slot where it belongs."""
    place = _home(table, key)
    while table[place].key and table[place].key != np.uint64(key):
        place = place + 1 if place + 1 < len(table) else 0
    return place


@inline
def _add(table: np.ndarray, key: np.uint64, count: int) -> bool:
    """Whether the key is new."""
    slot = table[_place(table, key)]
    is_new = not slot.key
    slot.key = np.uint64(key)
    slot.count = min(np.int64(slot.count) + count, _MOST)
    return is_new


@kernel
def count(table: np.ndarray, codes: np.ndarray, first: int, stop: int, label: int) -> int:
    """Count the runs that end from `first` up to `stop`. Returns how many keys are new."""
    own, pool = _class_key(label), _class_key(_POOL)
    keys = np.empty((stop - first) * KEYS_A_SYMBOL, np.uint64)
    n_keys = n_symbols = 0
    for end in range(first, stop):
        if codes[end]:
            keys[n_keys] = _extended(pool, codes[end])
            n_keys += 1
            n_symbols += 1
        key = own
        for place in range(end, max(end - LONGEST, -1), -1):
            if not codes[place]:
                break
            keys[n_keys] = key = _extended(key, codes[place])
            n_keys += 1
    n_new = _add(table, own, n_symbols) + _add(table, pool, n_symbols) if n_symbols else 0
    for index in range(n_keys):
        prefetch(table, _home(table, keys[min(index + _AHEAD, n_keys - 1)]))
        n_new += _add(table, keys[index], 1)
    return n_new


@kernel
def pour(slots: np.ndarray, least: float, table: np.ndarray) -> int:
    """Add the slots whose counts are over `least`. Returns how many keys are new."""
    n_new = 0
    for index in range(len(slots)):
        if slots[index].key and slots[index].count > least:
            n_new += _add(table, slots[index].key, slots[index].count)
    return n_new


@inline
def _found(table: np.ndarray, held_out: np.ndarray, key: np.uint64) -> float:
    found = np.float64(table[_place(table, key)].count)
    return max(found - held_out[_place(held_out, key)].count, 0.0) if found else 0.0


@kernel
def score(
    table: np.ndarray,
    held_out: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    block: int,
    nats: np.ndarray,
) -> None:
    """Add up `nats[weight, class, position // block]`, for the codes after the first.

    Each context's counts are smoothed toward the next shorter one's probability, which counts as
    `weight` observations; and the shortest toward the symbol's share of all classes. A symbol that
    no class has seen says nothing. The counts in `held_out` are taken off those in `table`.
    """
    pool = _class_key(_POOL)
    pooled = np.zeros(len(codes))
    for end in range(len(codes)):
        pooled[end] = _found(table, held_out, _extended(pool, codes[end]))
    pooled /= max(_found(table, held_out, pool), 1)
    chances, products = np.empty(len(weights)), np.ones(len(weights))
    for label in range(nats.shape[1]):
        runs = np.zeros(LONGEST + 1)  # the counts of those that end at the last code, by length
        runs[0] = _found(table, held_out, _class_key(label))
        block_end = min(block, len(codes) - 1)
        for end in range(len(codes)):
            for i in range(len(weights)):
                chances[i] = pooled[end]
            key = _class_key(label)
            total = found = runs[0]
            for length in range(1, LONGEST + 1):
                if found and length <= end + 1:
                    key = _extended(key, codes[end + 1 - length])
                    found = _found(table, held_out, key)
                else:
                    found = 0.0
                if total:
                    for i in range(len(weights)):
                        weighted = found + weights[i] * chances[i]
                        chances[i] = weighted / (max(total, found) + weights[i])
                total = runs[length]
                runs[length] = found
                if not (total or found):  # nor have any longer runs been seen
                    break
            closes_block = end == block_end
            if closes_block:
                block_end = min(end + block, len(codes) - 1)
            for i in range(len(weights) if end else 0):
                products[i] *= chances[i] if pooled[end] else 1.0
                if closes_block or products[i] < 1e-150:
                    nats[i, label, (end - 1) // block] += math.log(products[i])
                    products[i] = 1.0
