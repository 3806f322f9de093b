"""Looking more than one symbol ahead."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamctx.engine.engine import Engine
from streamctx.kernels import luck
from streamctx.kernels.codes import END_CODE
from streamctx.kernels.core import SPARE

SAMPLES = 32  # that `complete` chooses among
MOST_CONTEXTS = 2048  # that a forecast carries from one step to the next
MOST_CHANCES = 1 << 21  # contexts times symbols


def plain_seed(seed: Any) -> int:
    """A number of 63 bits, from anything that `numpy.random.default_rng` takes."""
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    if type(seed) is int and 0 <= seed < 2**63:
        return seed
    if isinstance(seed, np.integer):
        return plain_seed(int(seed))
    return int(np.random.default_rng(seed).integers(2**63))


def sample(engine: Engine, slot: int, n: int, seed: int, first: int = 0) -> list[int]:
    """It uses the seed's random numbers from the `first` on, one for each code."""
    codes: list[int] = []
    engine.spare.vacate()
    done = 0
    while done < n and engine.store.n_known:
        size = min(n - done, 64 + 4 * done, engine.chunk_size)
        uniforms = np.empty(size)
        drawn = np.empty(size, np.int32)
        luck.fill(seed, first + done, uniforms)
        codes += drawn[: engine.queries.sample(engine.address, slot, uniforms, drawn)].tolist()
        if codes[-1] == END_CODE:
            break
        done += size
        slot = SPARE
    return codes


def most_central(samples: list[list[int]]) -> list[int]:
    from rapidfuzz import distance, process

    distances = process.cdist(samples, samples, scorer=distance.Levenshtein.distance)
    return samples[int(distances.sum(axis=1).argmin())]


def forecast(engine: Engine, slot: int, horizon: int) -> Iterator[np.ndarray]:
    """Each step's probabilities of the known codes, summed over a weighted set of contexts."""
    store = engine.store
    codes = engine.alphabet.known_codes()
    most = max(16, min(MOST_CONTEXTS, MOST_CHANCES // max(len(codes), 8 * store.memory)))
    rng = np.random.default_rng(0)
    slots = np.array([slot])
    weights = np.ones(1)
    ended = 0.0
    with engine.streams.guests() as (_, first_guest):
        for step in range(horizon):
            joint = np.empty((len(slots), len(codes)))
            for row, context in zip(joint, slots.tolist()):
                row[:] = store.chances[: engine.queries.distribution.call(engine.address, context)]
            joint *= weights[:, None]
            chances = joint.sum(axis=0)
            if codes[0] == END_CODE:
                chances[0] = ended = ended + chances[0]
                joint[:, 0] = 0
            yield chances / chances.sum()
            if step + 1 < horizon:
                picked, weights = _thin(joint.ravel(), 8 * most, rng)
                # The new contexts go below those that they come from, or else above.
                fits_below = not step or first_guest + len(picked) <= slots.min(initial=first_guest)
                first = first_guest if fits_below else int(slots.max(initial=first_guest)) + 1
                engine.streams.table.reserve(first + len(picked))
                rows, columns = np.divmod(picked, len(codes))
                engine.queries.branch(engine.address, slots[rows], codes[columns], first)
                slots, weights = _merge_equal(engine, first + np.arange(len(picked)), weights)
                picked, weights = _thin(weights, most, rng)
                slots = slots[picked]


def _thin(
    weights: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` indices, and weights for them that leave every expectation unbiased."""
    picked = np.flatnonzero(weights)
    if len(picked) <= most:
        return picked, weights[picked]
    step = weights.sum() / most
    hits = np.diff(np.floor(np.cumsum(weights) / step + rng.random()), prepend=0)
    picked = np.flatnonzero(hits)[:most]
    return picked, hits[picked] * step


def _merge_equal(
    engine: Engine, slots: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Streams that will predict alike from here on become one."""
    records = engine.store.streams[slots]
    if engine.reads_ring:
        states = engine.streams.table.rings()[slots]
    else:
        states = np.stack([records["node"], records["length"]], axis=1)
    if engine.fields:
        traces = engine.fields.store.traces[slots]
        own = np.stack([traces[name] for name in ("last", "previous", "seen")], axis=1)
        states = np.hstack([states, own * traces["is_informed"][:, None]])
    rows = np.ascontiguousarray(states).view(f"V{states.itemsize * states.shape[1]}").ravel()
    _, firsts, groups = np.unique(rows, return_index=True, return_inverse=True)
    return slots[firsts], np.bincount(groups, weights, len(firsts))
