"""Looking more than one symbol ahead."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from streamctx.interrupts import uninterrupted
from streamctx.kernels import mixture
from streamctx.kernels.layout import END_CODE, FIRST_SLOT, SPARE
from streamctx.streams import Streams

if TYPE_CHECKING:
    from streamctx.models.learner import Learner

SAMPLES = 32  # that `complete` chooses among
MOST_CONTEXTS = 2048  # that a forecast carries from one step to the next
MOST_CHANCES = 1 << 21  # contexts times symbols


@contextlib.contextmanager
def visiting(model: Learner) -> Iterator[Streams]:
    """A table of streams that takes the place of the model's own for a while."""
    store = model._store
    own = store.streams, store.rings, store.clock, store.stream_bytes
    try:
        yield Streams(store)
    finally:
        with uninterrupted():
            store.put("streams", own[0])
            store.put("rings", own[1])
            store.clock, store.stream_bytes = own[2:]


def sample(model: Learner, slot: int, n: int, rng: np.random.Generator) -> list[int]:
    codes: list[int] = []
    model._spare = None
    while len(codes) < n and codes[-1:] != [END_CODE] and model._store.n_known:
        size = min(n - len(codes), 256 + len(codes), model._chunk_size)
        drawn = np.empty(size, np.int32)
        codes += drawn[: mixture.sample(model._address, slot, rng.random(size), drawn)].tolist()
        slot = SPARE
    return codes


def most_central(samples: list[list[int]]) -> list[int]:
    from rapidfuzz import distance, process

    distances = process.cdist(samples, samples, scorer=distance.Levenshtein.distance)
    return samples[int(distances.sum(axis=1).argmin())]


def forecast(model: Learner, slot: int, horizon: int) -> Iterator[np.ndarray]:
    """Each step's probabilities of the known codes, summed over a weighted set of contexts."""
    store, codes = model._store, model._alphabet.known_codes()
    most = max(16, min(MOST_CONTEXTS, MOST_CHANCES // max(len(codes), 8 * store.memory)))
    rng = np.random.default_rng(0)
    origin = store.streams[[slot]], store.rings[slot * store.memory :][None, : store.memory].copy()
    with visiting(model) as streams:
        streams.refill([None], *origin)
        slots, weights, ended = np.array([FIRST_SLOT]), np.ones(1), 0.0
        for step in range(horizon):
            joint = np.empty((len(slots), len(codes)))
            for row, context in zip(joint, slots.tolist()):
                row[:] = store.chances[: mixture.distribution.call(model._address, context)]
            joint *= weights[:, None]
            chances = joint.sum(axis=0)
            if codes[0] == END_CODE:
                chances[0] = ended = ended + chances[0]
                joint[:, 0] = 0
            yield chances / chances.sum()
            if step + 1 < horizon:
                picked, weights = _thin(joint.ravel(), 8 * most, rng)
                first = FIRST_SLOT + step % 2 * 8 * most + 1  # two areas take turns
                streams.reserve(first + len(picked))
                rows, columns = np.divmod(picked, len(codes))
                mixture.branch(model._address, slots[rows], codes[columns], first)
                slots, weights = _merge_equal(model, first + np.arange(len(picked)), weights)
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
    model: Learner, slots: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Streams that will predict alike from here on become one."""
    store = model._store
    records = store.streams[slots]
    if store.place or store.memory > max(
        store.max_depth, 1
    ):  # the rule reads the ring, not only the trie
        states = store.rings[: len(store.streams) * store.memory].reshape(-1, store.memory)[slots]
    else:
        states = np.stack([records["node"], records["length"]], axis=1)
    rows = np.ascontiguousarray(states).view(f"V{states.itemsize * states.shape[1]}").ravel()
    _, firsts, groups = np.unique(rows, return_index=True, return_inverse=True)
    return slots[firsts], np.bincount(groups, weights, len(firsts))
