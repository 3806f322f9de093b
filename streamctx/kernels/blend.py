"""The default predictor's rule: blend every context length, with weights learned from the stream.

From the root down, each level mixes four guesses: its repeats (Kneser-Ney counts beyond the
first), "seen here at all", "seen here last", and the level above. A guess's mass is its evidence
times a factor from each of three small tables, whose rows say what kind of level this is.

Over that, each node has a Bayesian gate for "stop here and trust the plain counts", as in context
tree switching. The blend wins on text, and the gate on noisy sources.

Levels are worked on four at a time, one in each lane of a quad.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import quads, tables, trie
from streamctx.kernels.compiling import Entry, inline, kernel, outline
from streamctx.kernels.layout import CORE, TINY, UNKNOWN, Record, State
from streamctx.kernels.machine import bit_length
from streamctx.kernels.quads import Quad, across, floats, larger, load, quad, smaller, store
from streamctx.kernels.store import Layout, view

f32 = np.float32
Four = tuple[int, int, int, int]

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

# For each level that has counts, what `mix` leaves for the steps after it.
STAGES = {
    "length_rows": "i4",
    "count_rows": "i4",
    "recent_rows": "i4",
    "per_repeat": "f4",  # shares of the level: for each repeat,
    "per_seen": "f4",  # for each successor,
    "to_last": "f4",  # for the last one,
    "passed": "f4",  # and for the level above
    "own": "f4",  # what the first three give the symbol
    "going": "f4",  # the chance of passing its gate
    "per_count": "f4",  # the chance of stopping, over the counts that it then trusts
    "stopped": "f4",  # the symbol's probability by way of stopping here
    "above": "f4",  # its blended probability at the level above
}
BLEND = Layout(
    "Blend", CORE, factors="f4", rates="f4", slowest=float, n_stages=int, blended=float, **STAGES
)


@inline
def _doublings(values: Quad, fraction_bits: int) -> Quad:
    """About the binary logarithm, in steps of 2**-fraction_bits."""
    return (quads.float_bits(values) >> 23 - fraction_bits) - (127 << fraction_bits)


@inline
def _length_row(shortest: Quad, distinct: Quad) -> Quad:
    length = smaller(smaller(shortest, 8) + larger(_doublings(floats(shortest), 1) - 5, 0), 15)
    return length * 8 + smaller(distinct, 4) * 2 - 2


@inline
def _count_row(total: Quad, distinct: Quad) -> Quad:
    doublings = smaller(larger(_doublings(total * 2.83, 0), 0), 15)
    many = smaller(smaller(distinct, 4) + larger(_doublings(floats(distinct - 1), 0) - 1, 0), 8)
    return doublings * 16 + many * 2 + (LENGTH_ROWS - 2)


@inline
def _recent_row(age: Quad, streak: Quad) -> Quad:
    doublings = smaller(larger(_doublings(floats(age) * 2, 0) * 3 >> 2, 0), 15)
    return doublings * 16 + (streak & 7) * 2 + (LENGTH_ROWS + COUNT_ROWS)


@inline
def _factors(m: State, i: int) -> Quad:
    by_length, by_count = (
        load(m.factors, 4 * m.length_rows[i]),
        load(m.factors, 4 * m.count_rows[i]),
    )
    return by_length * by_count * load(m.factors, 4 * m.recent_rows[i])


@inline
def _choose_rows(m: State, i: int, nodes: Four, now: int, fade: float) -> None:
    """For the four levels from i on."""
    above = m.nodes[m.levels[max(i - 1, 0)].node]
    depths, lasts = across(m.nodes, nodes, "depth"), across(m.nodes, nodes, "last")
    shortest = quads.shifted(above.depth if i else -1, depths) + 1
    agrees = quads.shifted(above.last if i else UNKNOWN, lasts) == lasts
    total, distinct = (
        across(m.nodes, nodes, "total") * fade,
        larger(across(m.nodes, nodes, "distinct"), 1),
    )
    age = quads.splat(now) - across(m.nodes, nodes, "stamp") & 0x7FFFFFFF
    deepest = quad(0, 1, 2, 3) == m.n_stages - 1 - i
    store(m.length_rows, i, _length_row(shortest, distinct) + deepest)
    store(m.count_rows, i, _count_row(total, distinct) + deepest)
    store(m.recent_rows, i, _recent_row(age, across(m.nodes, nodes, "streak")) + agrees)


@inline
def mix(m: State, slot: int, code: int) -> None:
    """Work out each level's shares, and what they give to the code that was looked up."""
    m.n_stages, fade = trie.counted_levels(m), f32(1 / m.unit)
    # A context that the trie lacks belongs to a stream that is not being learned. What the model
    # saw last is then not that stream's recent past.
    now, end = m.n_seen + STALE * (m.streams[slot].length < m.streams[slot].reach), m.n_stages - 1
    for i in range(0, m.n_stages, 4):
        _, b, c, d = levels = i, min(i + 1, end), min(i + 2, end), min(i + 3, end)
        nodes = m.levels[i].node, m.levels[b].node, m.levels[c].node, m.levels[d].node
        _choose_rows(m, i, nodes, now, fade)
        factors = _factors(m, i), _factors(m, i + 1), _factors(m, i + 2), _factors(m, i + 3)
        per_repeat, per_seen, to_last, passed = quads.transposed(*factors)
        repeats, seen, per_repeat = (
            across(m.nodes, nodes, "repeats"),
            floats(across(m.nodes, nodes, "distinct")),
            per_repeat * fade,
        )
        to_last = to_last * ((repeats * fade + seen) * LAST_SLOPE + 1)
        passed = passed * (seen + 1)
        scale = quads.splat(1.0) / (per_repeat * repeats + per_seen * seen + (to_last + passed))
        store(m.per_repeat, i, per_repeat * scale)
        store(m.per_seen, i, per_seen * scale)
        store(m.to_last, i, to_last * scale)
        store(m.passed, i, passed * scale)

        count, stop = (
            across(m.levels, levels, "count") * fade,
            across(m.nodes, nodes, "stop") + STOP_PRIOR,
        )
        own = (
            per_repeat * across(m.levels, levels, "repeats")
            + per_seen * (count > 0)
            + to_last * (across(m.nodes, nodes, "last") == code)
        )
        per_count = stop / (across(m.nodes, nodes, "total") * fade + STOP_STRENGTH)
        store(m.own, i, own * scale + TINY)  # an underflow would turn the factors to NaN
        store(m.going, i, quads.splat(1.0) - stop)
        store(m.per_count, i, per_count)
        store(m.stopped, i, per_count * count)


@inline
def probability(m: State, code: int) -> float:
    """After `mix`, once."""
    own, passed, per_count, stopped, above = m.own, m.passed, m.per_count, m.stopped, m.above
    p = f32(1 - m.symbols[code].known) if m.is_open else f32(1) / f32(m.n_known)
    through_gates, going, goings = f32(0), f32(1), m.going
    for i in range(m.n_stages):
        here = stopped[i] + per_count[i] * STOP_STRENGTH * p
        stopped[i], above[i] = here, p
        through_gates, going, p = (
            through_gates + going * here,
            going * goings[i],
            own[i] + passed[i] * p,
        )
    m.blended = p
    return np.float64(through_gates + going * p)


@inline
def fill_weights(m: State) -> None:
    """After `mix`: the same blend, as weights that serve for every symbol at once."""
    weights, fade, going = m.weights, 1 / m.unit, 1.0
    for i in range(m.n_stages):
        weights[i].count = going * m.per_count[i]
        going *= m.going[i]
    for i in range(m.n_stages - 1, -1, -1):  # `going` is now the weight of level i's blend
        weight = weights[i]
        weight.repeat, weight.seen = going * m.per_repeat[i], going * m.per_seen[i]
        weight.last = going * m.to_last[i]
        going = going * m.passed[i] + (weight.count * STOP_STRENGTH + TINY)
        weight.count *= fade
    m.novel, m.spread = (going, 0.0) if m.is_open else (0.0, going / m.n_known)


@inline
def _descend(m: State, row: int, gradient: Quad) -> None:
    """A step on the factors' logarithms. The rates have a floor, so that they keep adapting."""
    rate = load(m.rates, 4 * row)
    step = gradient * rate
    factors = load(m.factors, 4 * row) * (step * step * 0.5 + step + 1)
    store(m.factors, 4 * row, smaller(larger(factors, 1e-4), 1e4))
    store(m.rates, 4 * row, larger(rate - rate * (step * step) * RATE_DECAY, m.slowest))


@inline
def _train_factors(m: State, code: int) -> None:
    influence = f32(1) / f32(m.blended)
    for i in range(m.n_stages - 1, -1, -1):
        level, whole = m.levels[i], m.own[i] + m.passed[i] * m.above[i]
        if influence * whole < NEGLIGIBLE:
            break
        node = m.nodes[level.node]
        guesses = quad(level.repeats, level.count > 0, node.last == code, m.above[i])
        surplus = guesses - quad(node.repeats, node.distinct, 1, 1) * whole
        gradient = (
            quad(m.per_repeat[i], m.per_seen[i], m.to_last[i], m.passed[i]) * surplus * influence
        )
        _descend(m, m.length_rows[i], gradient)
        _descend(m, m.count_rows[i], gradient)
        _descend(m, m.recent_rows[i], gradient)
        influence *= m.passed[i]


@outline
def _scale_repeats(m: State, node: Record, factor: float) -> None:
    node.repeats *= factor
    for index in range(node.link, node.link + tables.block_size(node.bits) * (node.bits > 0)):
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
    nodes, levels, stops, going, p = m.nodes, m.levels, m.stopped, m.going, f32(m.blended)
    for i in range(m.n_stages - 1, -1, -1):
        node, stopped = nodes[levels[i].node], stops[i]
        p = stopped + going[i] * p
        node.stop = (stopped / p - STOP_PRIOR) * (f32(1) - STOP_RETURN)
        node.streak = 2 * node.streak + (node.last == code)
    # One step in four, chosen by the golden ratio so as to match no period of the source.
    if m.n_seen < YOUTH or m.n_seen * 0x9E3779B1 & 0xC0000000 == 0:
        _train_factors(m, code)
    if m.n_counted:  # deeper levels see the symbol for the first time
        _count_repeat(m, levels[m.n_counted - 1])


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(BLEND, address)
    mix(m, slot, code)
    return probability(m, code)


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(BLEND, address)
    mix(m, slot, UNKNOWN)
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
