"""The default predictor's rule: blend every context length, with weights learned from the stream.

From the root down, each level mixes four guesses: its repeats (Kneser-Ney counts beyond the
first), "seen here at all", "seen here last", and the level above. A guess's mass is its evidence
times a factor from each of three small tables, whose rows say what kind of level this is.

Over that, each node has a Bayesian gate for "stop here and trust the plain counts", as in context
tree switching. The blend wins on text, and the gate on noisy sources.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import tables, trie
from streamctx.kernels.compiling import Entry, inline, kernel, outline
from streamctx.kernels.layout import CORE, TINY, Record, State
from streamctx.kernels.machine import bit_length, float_bits
from streamctx.kernels.quads import (
    QUAD,
    Quad,
    lane,
    larger,
    load,
    quad,
    smaller,
    splat,
    store,
    summed,
)
from streamctx.kernels.store import Layout, view

f32, u64 = np.float32, np.uint64

START_FACTORS = (1.0, 0.35, 0.25, 0.9)
START_RATE, SLOWEST_RATE = 0.2, 0.004
RATE_DECAY = 4.0  # 1 / rate**2 grows by twice this for each squared gradient, as in AdaGrad
LAST_SLOPE = 0.2  # the evidence for "seen last", for each sighting
NEGLIGIBLE = f32(0.02)  # of the probability: levels that carry less are not trained
YOUTH = 1 << 17  # symbols, after which one in four trains the factors
STALE = 4096  # symbols added to every age when the context itself was not learned
MOST_REPEATS = 2**16  # in a node, before they are halved

STOP_PRIOR, ROOT_STOP_PRIOR = f32(0.05), 0.5  # a node's `stop` is its gate less STOP_PRIOR
STOP_RETURN = f32(0.0003)  # the share by which a gate goes back to its prior at each visit
STOP_STRENGTH = f32(2)  # observations' worth of the level above in a stopped estimate

# The tables, one after another. Their rows are chosen by
#   the context's length (16), its successors (4), and whether it is the deepest (2);
#   its count (16), its successors (8), and whether it is the deepest (2);
#   its age (16), whether "last" was right the last three times (8), and whether the level above
#   has the same last (2).
LENGTH_ROWS, COUNT_ROWS, RECENT_ROWS = 128, 256, 256
ROWS = LENGTH_ROWS + COUNT_ROWS + RECENT_ROWS
_MOST = 64  # larger lengths and numbers of successors share a row
_BY_LENGTH, _BY_FEW, _BY_MANY, _BY_AGE = range(4)
_OFFSETS = np.array(
    [
        (
            8 * (n if n < 9 else min(15, 7 + int(2 * np.log2(n / 4.4)))),
            2 * (min(n, 4) - 1),
            LENGTH_ROWS + 2 * (n - 1 if n < 5 else 1 + (n - 1).bit_length()),
            LENGTH_ROWS + COUNT_ROWS + 16 * min(n * 3 // 4, 15),
        )
        for n in range(_MOST + 1)
    ],
    np.int16,
).T.copy()

STAGE = np.dtype([("length", "i4"), ("count", "i4"), ("recent", "i4"), ("stopped", "f4")])

BLEND = Layout(
    "Blend",
    CORE,
    factors=QUAD,
    rates=QUAD,
    slowest=float,
    # What `predict` leaves for `adapt`, for each level that has counts
    n_stages=int,
    stages=STAGE,  # its rows, and the probability through its gate
    masses=QUAD,
    parts=QUAD,  # how much of each mass went to the symbol
    blended=float,
)


@inline
def choose_rows(m: State, slot: int) -> None:
    """Put the product of each level's rows in `m.masses`."""
    nodes, levels, stages, factors = m.nodes, m.levels, m.stages, m.factors
    n_stages = m.n_stages = trie.counted_levels(m)
    # A context that the trie lacks belongs to a stream that is not being learned. What the model
    # saw last is then not that stream's recent past.
    now = m.n_seen + STALE * (m.streams[slot].length < m.streams[slot].reach)
    shortest, last, least = 0, 0, float_bits(0.35 * m.unit)
    for i in range(n_stages):
        node, stage, deepest = nodes[levels[i].node], stages[i], i == n_stages - 1
        distinct, age = u64(min(node.distinct, _MOST)), (now - node.stamp) & 0xFFFFFFFF
        doublings = min(max(float_bits(node.total) - least >> 52, 0), 15)
        length = (
            _OFFSETS[_BY_LENGTH, u64(min(shortest, _MOST))] + _OFFSETS[_BY_FEW, distinct] + deepest
        )
        count = 16 * doublings + _OFFSETS[_BY_MANY, distinct] + deepest
        recent = (
            _OFFSETS[_BY_AGE, u64(bit_length(age))] + 2 * (node.streak & 7) + (node.last == last)
        )
        shortest, last = node.depth + 1, node.last
        stage.length, stage.count, stage.recent = length, count, recent
        store(m.masses, i, load(factors, length) * load(factors, count) * load(factors, recent))


@inline
def _evidence(node: Record, fade: float) -> Quad:
    by_distinct = splat(node.distinct) * quad(0, 1, LAST_SLOPE, 1) + quad(0, 0, 1, 1)
    return splat(node.repeats * fade) * quad(1, 0, LAST_SLOPE, 0) + by_distinct


@inline
def probability(m: State, code: int) -> float:
    """After `choose_rows`, whose products it replaces with the masses."""
    nodes, levels, stages = m.nodes, m.levels, m.stages
    p = f32(1 - m.symbols[code].known) if m.is_open else f32(1) / f32(m.n_known)
    fade, stopped, going = f32(1 / m.unit), f32(0), f32(1)
    for i in range(m.n_stages):
        level, stage, factors = levels[i], stages[i], load(m.masses, i)
        node = nodes[level.node]
        count, total, stop = f32(level.count) * fade, f32(node.total) * fade, node.stop + STOP_PRIOR
        stage.stopped = stop / (total + STOP_STRENGTH) * (count + STOP_STRENGTH * p)
        stopped, going = stopped + going * stage.stopped, going - going * stop
        evidence = _evidence(node, fade)
        as_last = lane(evidence, 2) * f32(node.last == code)
        masses, own = (
            factors * evidence,
            factors * quad(level.repeats * fade, count > 0, as_last, 0),
        )
        store(m.masses, i, masses)
        store(m.parts, i, own + masses * quad(0, 0, 0, p))
        scale = f32(1) / lane(summed(masses), 0)
        # The floor keeps an underflow from turning the factors to NaN.
        p = lane(masses, 3) * scale * p + (lane(summed(own), 0) * scale + f32(TINY))
    m.blended = p
    return np.float64(stopped + going * p)


@inline
def fill_weights(m: State) -> None:
    """After `choose_rows`: the same blend, as weights that serve for every symbol at once."""
    nodes, levels, weights = m.nodes, m.levels, m.weights
    n_stages, fade, going = m.n_stages, f32(1 / m.unit), 1.0
    for i in range(n_stages):
        node = nodes[levels[i].node]
        stop = node.stop + STOP_PRIOR
        weights[i].count = going * stop / (node.total * fade + STOP_STRENGTH)
        going *= 1.0 - stop
    for i in range(n_stages - 1, -1, -1):  # `going` is now the weight of level i's blend
        weight, factors = weights[i], load(m.masses, i)
        masses = factors * _evidence(nodes[levels[i].node], fade)
        scale = 1.0 / lane(summed(masses), 0)
        weight.repeat = going * scale * lane(factors, 0) * fade
        weight.seen, weight.last = going * scale * lane(factors, 1), going * scale * lane(masses, 2)
        going = going * (scale * lane(masses, 3)) + (weight.count * STOP_STRENGTH + TINY)
        weight.count *= fade
    m.novel, m.spread = (going, 0.0) if m.is_open else (0.0, going / m.n_known)


@inline
def _descend(m: State, row: int, gradient: Quad, decay: Quad) -> None:
    """A step on the factors' logarithms. The rates have a floor, so that they keep adapting."""
    rate = load(m.rates, row)
    step = gradient * rate
    factor = load(m.factors, row) * (splat(1) + step + splat(0.5) * step * step)
    store(m.factors, row, smaller(larger(factor, splat(1e-4)), splat(1e4)))
    store(m.rates, row, larger(rate - rate * rate * rate * decay, splat(m.slowest)))


@inline
def _train_factors(m: State) -> None:
    influence = f32(1) / f32(m.blended)
    for i in range(m.n_stages - 1, -1, -1):
        stage, masses = m.stages[i], load(m.masses, i)
        scale = splat(1) / summed(masses)
        shares, parts = masses * scale, load(m.parts, i) * scale
        whole = summed(parts)
        if influence * lane(whole, 0) < NEGLIGIBLE:
            break
        gradient = splat(influence) * (parts - shares * whole)
        decay = splat(RATE_DECAY) * gradient * gradient
        _descend(m, stage.length, gradient, decay)
        _descend(m, stage.count, gradient, decay)
        _descend(m, stage.recent, gradient, decay)
        influence *= lane(shares, 3)


@outline
def _scale_repeats(m: State, node: Record, factor: float) -> None:
    node.repeats *= factor
    for index in range(node.link, node.link + tables.width(node) * (node.bits > 0)):
        m.entries[index].repeats *= factor


@inline
def _count_repeat(m: State, level: Record) -> None:
    # Five significant bits of the unit, so that float32 sums of them stay exact.
    sixteenths = int(16 * m.unit)
    amount, node = f32(sixteenths & -1 << bit_length(sixteenths) - 5) / f32(16), m.nodes[level.node]
    node.repeats += amount
    if level.entry >= 0:
        m.entries[level.entry].repeats += amount
    if node.repeats > (MOST_REPEATS + 64 * node.distinct) * m.unit:
        _scale_repeats(m, node, 0.5)


@inline
def learn(m: State, code: int) -> None:
    """After `probability`."""
    nodes, levels, stages, p = m.nodes, m.levels, m.stages, f32(m.blended)
    for i in range(m.n_stages - 1, -1, -1):
        node, stopped = nodes[levels[i].node], stages[i].stopped
        p = stopped + (f32(1) - STOP_PRIOR - node.stop) * p
        node.stop = (stopped / p - STOP_PRIOR) * (f32(1) - STOP_RETURN)
        node.streak = 2 * node.streak + (node.last == code)
    # The golden ratio's multiples fall in step with no period that the source may have.
    if m.n_seen < YOUTH or m.n_seen * 0x9E3779B1 & 0xC0000000 == 0:
        _train_factors(m)
    if m.n_counted:  # deeper levels see the symbol for the first time
        _count_repeat(m, levels[m.n_counted - 1])


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(BLEND, address)
    choose_rows(m, slot)
    return probability(m, code)


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(BLEND, address)
    choose_rows(m, slot)
    fill_weights(m)
    m.n_levels = m.n_stages


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    learn(view(BLEND, address), code)


@Entry
def split(address: int, upper: int, lower: int) -> None:
    m = view(CORE, address)
    m.nodes[upper].stop = 0.0
    _scale_repeats(m, m.nodes[upper], 0.0)


@kernel
def merge_gates(address: int, source: int, node_map: np.ndarray) -> None:
    """After the counts are added: each gate moves toward the other's by its share of them."""
    m, other = view(CORE, address), view(CORE, source)
    for index in range(other.n_nodes):
        theirs = other.nodes[index]
        if node_map[index] >= 0 and theirs.total:
            node = m.nodes[node_map[index]]
            share = min(theirs.total / other.unit * m.unit / node.total, 1.0)
            node.stop += share * (theirs.stop - node.stop)
