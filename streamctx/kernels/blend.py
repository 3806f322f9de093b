"""The default predictor's rule: blend every context length, with weights learned from the stream.

From the root down, each level mixes four guesses: its repeats (Kneser-Ney counts beyond the
first), "seen here at all", "seen here last", and the level above. The four weights are products
of rows from three small tables, chosen by what kind of level it is.

Then, from the leaf up, each node has a Bayesian gate for "stop here and trust the plain counts",
as in context tree switching. The blend wins on text, and the gate on noisy sources.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import tables, trie
from streamctx.kernels.compiling import Entry, inline, kernel, outline
from streamctx.kernels.layout import CORE, TINY, Record, State
from streamctx.kernels.machine import bit_length
from streamctx.kernels.quads import QUAD, lane, larger, load, quad, smaller, splat, store, summed
from streamctx.kernels.store import Layout, view

f32 = np.float32
Quad = Record

import os


def P(name, default):
    return float(os.environ.get(name, default))


START_WEIGHTS = (P("W0", 1.0), P("W1", 0.5), P("W2", 0.1), P("W3", 0.8))
START_RATE = P("RATE", 0.17)
RATE_DECAY = f32(P("DECAY", 5.5))
SLOWEST_RATE = P("SLOW", 0.002)
STOP_PRIOR = f32(P("PRIOR", 0.05))
ROOT_STOP_PRIOR = 0.5
STOP_RETURN = f32(P("RET", 0.0003))
STOP_STRENGTH = f32(P("STR", 2))
NEGLIGIBLE = f32(P("NEG", 0.02))
MOST_REPEATS = P("MOST", 2**16)
LAST_SLOPE = f32(P("LS", 0.1))

DEPTH_ROWS, COUNT_ROWS, RECENT_ROWS = 16 * 4 * 2, 16 * 8 * 2, 16 * 16
ROWS = DEPTH_ROWS + COUNT_ROWS + RECENT_ROWS

STAGE = np.dtype([("rows", "i4", 3), ("stopped", "f4")])
STAGE = np.dtype([("a", "i4"), ("b", "i4"), ("c", "i4"), ("stopped", "f4")])

BLEND = Layout(
    "Blend",
    CORE,
    factors=QUAD,
    rates=QUAD,
    slowest=float,
    stages=STAGE,
    shares=QUAD,
    parts=QUAD,
    n_stages=int,
    blended=float,
)

_SCALE = np.array([n if n < 5 else min(15, 2 + (n - 1).bit_length()) for n in range(8193)], "i1")
_LENGTHS = np.array(
    [n if n < 9 else min(15, 7 + int(2 * np.log2(n / 4.4))) for n in range(65)], "i1"
)


@inline
def _rows(
    m: State, node: Record, total: float, shortest: int, deepest: bool, agrees: bool
) -> tuple[int, int, int]:
    distinct = node.distinct
    by_depth = (_LENGTHS[np.uint64(min(shortest, 64))] * 4 + min(distinct, 4) - 1) * 2 + deepest
    by_count = (
        _SCALE[np.uint64(min(total, f32(8192)))] * 8
        + min(_SCALE[np.uint64(min(distinct, 64))], 8)
        - 1
    ) * 2 + deepest
    age = min(bit_length((m.n_seen - node.stamp) & 0xFFFFFFFF) * 3 >> 2, 15)
    recent = (age * 8 + (node.streak & 7)) * 2 + agrees
    return by_depth, DEPTH_ROWS + by_count, DEPTH_ROWS + COUNT_ROWS + recent


@inline
def _mix(m: State, node: Record, rows: tuple[int, int, int], fade: float) -> tuple[Quad, Quad]:
    """Each guess's weight for one unit of its evidence, and its share of the level."""
    factors = load(m.factors, rows[0]) * load(m.factors, rows[1]) * load(m.factors, rows[2])
    repeats, distinct = node.repeats * fade, f32(node.distinct)
    sizes = quad(repeats, distinct, f32(1) + LAST_SLOPE * (repeats + distinct), distinct + f32(1))
    masses = factors * sizes
    scale = splat(1) / summed(masses)
    return factors * scale, masses * scale


@inline
def _base(m: State, code: int) -> float:
    if m.is_open:
        return f32(1 - m.symbols[code].known)
    return f32(1) / f32(m.n_known)


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(BLEND, address)
    nodes, levels, stages = m.nodes, m.levels, m.stages
    n_stages = m.n_stages = trie.counted_levels(m)
    p, fade, shortest, last = _base(m, code), f32(1 / m.unit), 0, 0
    for i in range(n_stages):
        level, stage = levels[i], stages[i]
        node = nodes[level.node]
        count, total = f32(level.count) * fade, f32(node.total) * fade
        rows = _rows(m, node, total, shortest, i == n_stages - 1, node.last == last)
        stage.a, stage.b, stage.c = rows
        shortest, last = node.depth + 1, node.last
        each, shares = _mix(m, node, rows, fade)
        stage.stopped = (count + STOP_STRENGTH * p) / (total + STOP_STRENGTH)
        own = each * quad(level.repeats * fade, f32(count > 0), 0, 0) + shares * quad(
            0, 0, f32(last == code), 0
        )
        store(m.shares, i, shares)
        store(m.parts, i, own + shares * quad(0, 0, 0, p))
        p = lane(summed(own), 0) + max(lane(shares, 3) * p, f32(TINY))
    m.blended = p
    for i in range(n_stages - 1, -1, -1):
        stop = nodes[levels[i].node].stop + STOP_PRIOR
        stopped = stop * stages[i].stopped
        p = stopped + (f32(1) - stop) * p
        stages[i].stopped = stopped / p
    return np.float64(p)


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(BLEND, address)
    nodes, levels, weights = m.nodes, m.levels, m.weights
    n_stages = m.n_levels = trie.counted_levels(m)
    fade, shortest, last, going = f32(1 / m.unit), 0, 0, 1.0
    for i in range(n_stages):
        node = nodes[levels[i].node]
        total = f32(node.total) * fade
        rows = _rows(m, node, total, shortest, i == n_stages - 1, node.last == last)
        shortest, last = node.depth + 1, node.last
        each, shares = _mix(m, node, rows, fade)
        store(m.parts, i, each)
        store(m.shares, i, shares)
        stop = node.stop + STOP_PRIOR
        weights[i].count = going * stop / (total + STOP_STRENGTH)
        going *= 1.0 - stop
    for i in range(n_stages - 1, -1, -1):  # `going` is now the weight of level i's blend
        weight, each, shares = weights[i], load(m.parts, i), load(m.shares, i)
        weight.repeat, weight.seen = going * lane(each, 0) * fade, going * lane(each, 1)
        weight.last = going * lane(shares, 2)
        going = max(going * lane(shares, 3) + weight.count * STOP_STRENGTH, TINY)
        weight.count *= fade
    m.novel, m.spread = (going, 0.0) if m.is_open else (0.0, going / m.n_known)


@inline
def _descend(m: State, row: int, gradient: Quad, squared: Quad) -> None:
    rate = load(m.rates, row)
    step = gradient * rate
    factor = load(m.factors, row) * (splat(1) + step + splat(0.5) * step * step)
    store(m.factors, row, smaller(larger(factor, splat(1e-4)), splat(1e4)))
    store(m.rates, row, larger(rate - rate * rate * rate * squared, splat(m.slowest)))


@outline
def _halve(m: State, node: Record) -> None:
    node.repeats *= f32(0.5)
    if node.bits:
        for index in range(node.link, node.link + tables.width(node)):
            m.entries[index].repeats *= f32(0.5)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(BLEND, address)
    nodes, levels, stages = m.nodes, m.levels, m.stages
    influence = f32(1) / f32(m.blended)
    for i in range(m.n_stages - 1, -1, -1):
        shares, parts = load(m.shares, i), load(m.parts, i)
        whole = summed(parts)
        if influence * lane(whole, 0) < NEGLIGIBLE:
            break
        gradient = splat(influence) * (parts - shares * whole)
        squared = splat(RATE_DECAY) * gradient * gradient
        _descend(m, stages[i].a, gradient, squared)
        _descend(m, stages[i].b, gradient, squared)
        _descend(m, stages[i].c, gradient, squared)
        influence *= lane(shares, 3)
    repeated = -1
    for i in range(m.n_stages):
        node = nodes[levels[i].node]
        node.stop = (stages[i].stopped - STOP_PRIOR) * (f32(1) - STOP_RETURN)
        node.streak = (2 * node.streak + (node.last == code)) & 127
        repeated += levels[i].count > 0
    if repeated >= 0:
        level = levels[repeated]
        node = nodes[level.node]
        # Five significant bits, so that float32 sums of them stay exact.
        sixteenths = int(16 * m.unit)
        amount = f32(sixteenths & -1 << bit_length(sixteenths) - 5) / f32(16)
        node.repeats += amount
        if level.entry >= 0:
            m.entries[level.entry].repeats += amount
        if node.repeats > MOST_REPEATS * m.unit:
            _halve(m, node)


@Entry
def split(address: int, upper: int, lower: int) -> None:
    m = view(CORE, address)
    node = m.nodes[upper]
    node.repeats, node.stop = 0.0, 0.0
    if node.bits:
        for index in range(node.link, node.link + tables.width(node)):
            m.entries[index].repeats = 0.0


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
