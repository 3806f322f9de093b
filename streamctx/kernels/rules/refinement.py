"""The rule of `effort="high"`: refine the blend with contexts that skip symbols or have a period.

The first CLASSES symbols are the leaves of a binary tree. At each fork, a logistic mixer corrects
the blend's odds. Later symbols, END and "a new symbol" keep what the blend gives them.

While the refinement saves too few bits it stands down: it is not used, and learns only at times.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import levels
from streamctx.kernels.codes import FIRST_CODE, TINY, State
from streamctx.kernels.jit import Entry, bit_length, call_void, inline, outline, pick, view
from streamctx.kernels.refinement import contexts, masses, mixing
from streamctx.kernels.refinement.classes import (
    CLASS_BITS,
    CLASSES,
    END_OF_CLASSES,
    HALF_BITS,
    TO_LEAF,
)
from streamctx.kernels.refinement.layout import REFINED
from streamctx.kernels.rules import blend

WORST_GAIN = -16.0  # in bits
BEST_GAIN = 512.0
# The bits that it must save, to be worth its time:
MARGIN = 0.02  # on each symbol, if there are more symbols than classes;
FORK_PRICE = 0.005  # and at each fork that it mixes,
GRACE = 1 << 16  # once it has had so many symbols to learn from
RESTING = 7 << 10  # if it cannot, it learns only while n_seen has none of these bits


@inline
def _is_class(m: State, code: int) -> bool:
    return FIRST_CODE <= code < END_OF_CLASSES and m.symbols[code].known != 0


@outline
def _locate(m: State, slot: int, leaf: int) -> None:
    masses.fetch_tables(m)
    contexts.hash_all(m, slot)
    contexts.locate(m, 0, 1)
    contexts.locate(m, 1, leaf >> HALF_BITS)


@outline
def _descend(m: State, slot: int, leaf: int) -> None:
    """Set `m.refined`, after `_locate` and the blend's `mix`."""
    mixing.prepare(m, slot)
    blend.fill_weights(m)
    masses.fill(m, 1.0)
    contexts.check_tags(m, 0)
    contexts.check_tags(m, 1)
    p = 1.0
    for depth in range(CLASS_BITS - 1, -1, -1):  # the lowest masses are ready first
        child = leaf >> (CLASS_BITS - depth - 1)
        left, right, is_mixed = mixing.turn(m, child >> 1, depth)
        p *= pick(child & 1 != 0, right, left)
        m.errors[depth] = pick(child & 1 != 0, left, right) * np.float32(is_mixed)
    m.refined = p * m.masses[1]


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(REFINED, address)
    is_refined = m.refine != 0 and _is_class(m, code)
    if is_refined:
        _locate(m, slot, code + TO_LEAF)
    blend.mix(m, slot, code)
    m.unrefined = blend.probability(m, levels.base(m, code))
    if not is_refined:
        return m.unrefined
    _descend(m, slot, code + TO_LEAF)
    return m.refined


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(REFINED, address)
    call_void(m.weigh_unrefined, (address, slot))
    m.located = 0
    if m.refine:
        contexts.hash_all(m, slot)
        contexts.locate(m, 0, 1)
        mixing.prepare(m, slot)


@inline
def _divide(m: State, node: int) -> None:
    """Share a fork's refined mass between its children."""
    depth = bit_length(node) - 1
    if depth >= HALF_BITS and m.located != node >> (depth - HALF_BITS):
        m.located = node >> (depth - HALF_BITS)
        contexts.locate(m, 1, m.located)
        contexts.check_tags(m, 1)
    left, right, _ = mixing.turn(m, node, depth)
    m.masses[2 * node] = m.masses[node] * left
    m.masses[2 * node + 1] = m.masses[node] * right
    m.divided[node] = 1


@Entry
def refine(address: int, node: int) -> float:
    """After `weigh`: the probability of the classes under a node. It mixes only what it must."""
    m = view(REFINED, address)
    if not m.located:
        m.located = 1
        masses.fill(m, 1 - m.bonus_mass)
        contexts.check_tags(m, 0)
        for fork in range(CLASSES):
            m.divided[fork] = fork == 0
    n_undivided = 0
    while not m.divided[node >> (n_undivided + 1)]:
        n_undivided += 1
    for height in range(n_undivided, 0, -1):
        _divide(m, node >> height)
    return np.float64(m.masses[node])


@inline
def _learn(m: State, slot: int, code: int) -> None:
    gain = m.gain - MARGIN * (m.n_codes > END_OF_CLASSES)
    if _is_class(m, code):
        if not m.refine:
            _locate(m, slot, code + TO_LEAF)
            _descend(m, slot, code + TO_LEAF)
        mixing.train(m, code + TO_LEAF)
        gain -= FORK_PRICE * mixing.n_mixed(m) * (m.n_seen > GRACE)
        gain += math.log2(max(m.refined, TINY) / max(m.unrefined, TINY))
    m.gain = min(max(gain, WORST_GAIN), BEST_GAIN)
    m.refine = m.refine_address if m.gain >= 0 else 0
    if m.blended < 0.25:
        contexts.vote(m, slot, code)
    if (m.n_seen & 255) == 0:
        contexts.elect(m)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(REFINED, address)
    is_free = m.n_seen <= GRACE and m.n_codes <= END_OF_CLASSES
    if m.refine or is_free or not m.n_seen & RESTING:
        _learn(m, slot, code)
    blend.learn(m, slot, code)
