"""Correct the blend's odds at a fork, by logistic mixing.

There are three vectors of inputs: each context's counter as log odds; the same as a probability;
and what the blend and its levels say. Their weights are the sum of five rows, one from each set.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import streams
from streamctx.kernels.codes import TINY, State
from streamctx.kernels.jit import bit_length, inline, lanes
from streamctx.kernels.jit.gathering import as_bits
from streamctx.kernels.jit.lanes import WIDTH, Lanes, floats, load, shifted, store
from streamctx.kernels.jit.scattered import gather
from streamctx.kernels.refinement import contexts
from streamctx.kernels.refinement.classes import CLASS_BITS, CLASSES, HALF_BITS, TO_LEAF
from streamctx.kernels.refinement.layout import N_INPUTS

f32 = np.float32

# The sets of rows. One row serves every fork. Then there is one for the longest context's length
# (8) and whether its last symbol lies under the fork (2). Three sets of `m.set_size` follow: by the
# fork, by the stream's last symbol and the half, and by the symbol before that and the half.
LENGTH_ROWS = 1
FORK_ROWS = LENGTH_ROWS + 16
N_LARGE_SETS = 3
LARGEST_SET = 2 * CLASSES
_PACES = (f32(1.6), f32(1), f32(2), f32(2), f32(1.5))  # of each set's learning

RATE = 0.00025
YOUTH = 20_000  # symbols. The rate starts four times as high.
CERTAIN = f32(1e-3)  # odds beyond this are left as they are
CLOSE = f32(0.005)  # a smaller error teaches nothing
LARGEST_CORRECTION = f32(12)  # in log odds


@inline
def _recall(m: State, slot: int, age: int) -> int:
    return streams.recall(m, slot, age) if age <= m.held else 0


@inline
def prepare(m: State, slot: int) -> None:
    """After the blend's `mix`: note what all the forks have in common."""
    m.is_live = m.streams[slot].is_live
    deepest = max(m.n_stages - 1, 0)
    length = m.depths[deepest - 1] + 1 if deepest else 0
    m.length_row = LENGTH_ROWS + 2 * min(length, bit_length(length) + 1, 7)
    m.last_row = FORK_ROWS + m.set_size + ((2 * _recall(m, slot, 1)) & (m.set_size - 1))
    m.earlier_row = FORK_ROWS + 2 * m.set_size + ((2 * _recall(m, slot, 2)) & (m.set_size - 1))
    # The two deepest levels, and then those from 1 on. As in the blend, "last" is for live streams.
    chosen = shifted(shifted(lanes.lane_numbers() + 1, 1, max(deepest - 1, 0)), 1, deepest)
    lasts = gather(m.lasts, lanes.smaller(chosen, deepest), 0)
    store(m.hints, 0, lanes.smaller(lasts + TO_LEAF, 2 * CLASSES) * m.is_live)
    m.deepest_hint = min(m.lasts[deepest] + TO_LEAF, 2 * CLASSES)


@inline
def _rows(m: State, node: int, depth: int) -> tuple[int, int, int, int, int]:
    """Where each starts in `m.mixer`."""
    half = depth // HALF_BITS
    return (
        0,
        N_INPUTS * (m.length_row + ((m.deepest_hint >> (CLASS_BITS - depth)) == node)),
        N_INPUTS * (FORK_ROWS + (node & (m.set_size - 1))),
        N_INPUTS * (m.last_row + half),
        N_INPUTS * (m.earlier_row + half),
    )


@inline
def _log_odds(yes: Lanes, no: Lanes) -> Lanes:
    """Within 0.06."""
    return floats(lanes.float_bits(yes) - lanes.float_bits(no)) * f32(math.log(2) / (1 << 23))


@inline
def _inputs(
    m: State, node: int, depth: int, counters: Lanes, chance: float
) -> tuple[Lanes, Lanes, Lanes]:
    """`chance` is the blend's, of going right."""
    odds = _log_odds(floats(chance), floats(f32(1) - chance))
    experience = floats(counters & 15)
    chances = (floats(counters >> 4) + 0.5) * (1 / 4096)
    by_odds = _log_odds(chances, floats(1) - chances) - odds * 0.5
    by_odds = by_odds * (experience / (experience + 0.4))
    by_chance = (chances - chance) * (experience * 4 / (experience + 4))
    children = load(m.hints, 0) >> (CLASS_BITS - depth - 1)
    others = floats(children == 2 * node + 1) - floats(children == 2 * node)
    others = shifted(shifted(others, 1, 1), 1, f32(3) * (chance - f32(0.5)))
    return by_odds, by_chance, shifted(others, 1, lanes.lane(odds, 0))


@inline
def _weights(m: State, rows: tuple[int, int, int, int, int], first: int) -> Lanes:
    a, b, c, d, e = rows
    shared = load(m.mixer, a + first) + load(m.mixer, b + first)
    return shared + load(m.mixer, c + first) + (load(m.mixer, d + first) + load(m.mixer, e + first))


@inline
def _sixteenth_power(value: float) -> float:
    for _ in range(4):
        value *= value
    return value


@inline
def turn(m: State, node: int, depth: int) -> tuple[float, float, bool]:
    """The chances of going left and right at a fork, and whether it was mixed."""
    left = m.masses[2 * node]
    right = m.masses[2 * node + 1]
    whole = max(left + right, f32(TINY))
    scale = f32(1) / whole
    if min(left, right) <= CERTAIN * whole:
        return left * scale, right * scale, False
    left *= scale
    right *= scale
    counters = contexts.read(m, node, depth)
    inputs = _inputs(m, node, depth, counters, right)
    rows = _rows(m, node, depth)
    total = floats(0)
    for part in range(3):
        total = total + inputs[part] * _weights(m, rows, part * WIDTH)
    store(m.readings, depth * WIDTH, counters)
    for part in range(3):
        store(m.inputs, depth * N_INPUTS + part * WIDTH, inputs[part])
    correction = min(max(lanes.summed(total), -LARGEST_CORRECTION), LARGEST_CORRECTION)
    # Together these multiply the odds by nearly exp(correction).
    left *= _sixteenth_power(f32(1) - correction * f32(1 / 32))
    right *= _sixteenth_power(f32(1) + correction * f32(1 / 32))
    scale = f32(1) / (left + right)
    return left * scale, right * scale, True


@inline
def n_mixed(m: State) -> float:
    return lanes.summed(floats(load(m.errors, 0) > 0))


@inline
def train(m: State, leaf: int) -> None:
    """The forks on the way to a leaf."""
    rate = f32(RATE * (1 + 3 * YOUTH / (YOUTH + m.n_seen)))
    wrong = as_bits(load(m.errors, 0) > CLOSE)
    while wrong:
        depth = bit_length(wrong & -wrong) - 1
        wrong &= wrong - 1
        node = leaf >> (CLASS_BITS - depth)
        bit = (leaf >> (CLASS_BITS - depth - 1)) & 1
        contexts.count(m, node, depth, load(m.readings, depth * WIDTH), bit)
        rows = _rows(m, node, depth)
        pull = rate * m.errors[depth] * f32(2 * bit - 1)
        for first in range(0, N_INPUTS, WIDTH):
            step = load(m.inputs, depth * N_INPUTS + first) * pull
            for i in range(5):
                store(m.mixer, rows[i] + first, load(m.mixer, rows[i] + first) + step * _PACES[i])
