"""The rule of `effort="high"`: refine the blend with contexts that skip symbols or have a period.

The first CLASSES symbols are the leaves of a binary tree, numbered as a heap. At each fork, a
logistic mixer corrects the blend's odds with a counter for each of a few contexts that a suffix
trie cannot hold. Later symbols, END and "a new symbol" keep what the blend gives them.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import levels, streams
from streamctx.kernels.codes import END_CODE, FIRST_CODE, TINY, State
from streamctx.kernels.jit import Entry, Layout, bit_length, inline, outline, pick, prefetch, view
from streamctx.kernels.jit.lanes import WIDTH, floats, load_quad, quad, store, summed
from streamctx.kernels.rules import blend
from streamctx.kernels.trie import nodes

f32 = np.float32

HALF_BITS = 4
CLASS_BITS = 2 * HALF_BITS
CLASSES = 1 << CLASS_BITS
SHORTEST_PERIOD = 3
LONGEST_PERIOD = 255
MEMORY = 2 * LONGEST_PERIOD + 2

# A context is the symbols at up to three lags, each given as so many periods and so many more.
_NONE = (0, 0)
_LAGS = np.array(
    [
        [_NONE, _NONE, _NONE],
        [(0, 2), _NONE, _NONE],
        [(0, 2), (0, 3), _NONE],
        [(0, 1), (0, 3), _NONE],
        [(0, 3), (0, 4), _NONE],
        [(1, 0), _NONE, _NONE],
        [(1, 0), (2, 0), _NONE],
        [(1, 0), (1, -1), (0, 1)],
    ]
)
N_CONTEXTS = len(_LAGS)

# A counter is 12 bits of probability over 4 of experience, or 0 while unused. A bucket is a tag
# and the counters of the 15 forks in one half of a class's bits.
BUCKET = 1 << HALF_BITS
_LOGITS = np.log((np.arange(4096) + 0.5) / (4095.5 - np.arange(4096))).astype(f32)
_COUNTER_RATES = 1 / np.array(
    [1.5, 2.5, 3.5, 4.5, 5.5, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 48], f32
)

# The mixer has a weight for each context and experience, and one for the blend at each height.
# There is a set of those for each degree of the blend's confidence.
N_SETS = 4
SET = (N_CONTEXTS + 1) * 16
MIXER_RATE = 0.0015
YOUTH = 20_000  # the rate starts six times as high
CERTAIN = f32(1e-3)  # odds beyond this are left as they are
SLIGHT = 8e-4  # a level with less probability than this for each entry is taken as uniform
_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)  # so that products wrap round uncompiled too

# `shares` has the blend's probability of each code at code + 1, and then the sums of the classes
# under each fork of the lower half.
_CLASSES = FIRST_CODE + 1
_SUMS = CLASSES + 8
N_SHARES = _SUMS + BUCKET

CONTEXT = np.dtype([("hash", "i8"), ("bucket", "i4", 2), ("tag", "i4", 2)])
FORK = np.dtype([("node", "i4"), ("weight", "i4"), ("odds", "f4"), ("chance", "f4")])
INPUT = np.dtype([("weight", "i4"), ("value", "f4")])

REFINED = Layout(
    "Refined",
    blend.BLEND,
    counters="u2",
    mixer="f4",
    votes="f4",  # at LONGEST_PERIOD - lag: how often that lag foretold a surprising symbol
    period=int,
    # The step in progress
    shares="f4",
    contexts=CONTEXT,
    forks=FORK,  # those that were mixed
    n_forks=int,
    inputs=INPUT,
)


@inline
def _hash_contexts(m: State, slot: int) -> None:
    for i in range(N_CONTEXTS):
        value = i + 1
        for j in range(3):
            lag = _LAGS[i, j, 0] * m.period + _LAGS[i, j, 1]
            if 0 < lag <= m.held:
                value = (value + streams.recall(m, slot, lag)) * _MULTIPLIER
                value ^= value >> 29
        m.contexts[i].hash = value


@inline
def _find_buckets(m: State, half: int, top: int) -> None:
    """Each context's counters for the forks from node `top` down."""
    for i in range(N_CONTEXTS):
        context = m.contexts[i]
        value = (np.int64(context.hash) * 32 + top) * _MULTIPLIER
        context.bucket[half] = ((value >> 32) * BUCKET) & (len(m.counters) - 1)
        context.tag[half] = (value >> 16) & 0xFFFF
        prefetch(m.counters, context.bucket[half])


@inline
def _share_of(m: State, i: int, code: int) -> float:
    """For a level that has a table."""
    offset = nodes.offset_of(m, m.path[i], code)
    if offset < 0:
        return 0.0
    _, count, repeats = nodes.read(nodes.table(m, m.path[i]), offset)
    return levels.share(m, i, code, count, repeats)


@inline
def _share_out_table(m: State, i: int, table: nodes.Table, end: int) -> None:
    weight = m.weights[i]
    by_count = f32(weight.count)
    by_repeat = f32(weight.repeat)
    by_seen = f32(weight.seen)
    for offset in range(table[2]):
        code, count, repeats = nodes.read(table, offset)
        # Empty entries go to varied spare places, so that none waits for the one before.
        place = pick(count > 0, min(code, end) + 1, _SUMS + (offset & 7))
        m.shares[place] += by_count * count + by_repeat * repeats + by_seen
    m.shares[min(m.lasts[i], end) + 1] += weight.last


@outline
def _share_out(m: State) -> None:
    """After the blend's `weigh`, fill `m.shares`."""
    end = min(m.n_codes, FIRST_CODE + CLASSES)
    n_classes = m.n_known - m.symbols[END_CODE].known
    plain = FIRST_CODE + n_classes == end == m.n_codes  # every code is a class, and is known
    for place in range(_CLASSES, _CLASSES + CLASSES, WIDTH):
        store(m.shares, place, floats(0))
    spread = m.spread
    for i in range(m.n_stages):
        table = nodes.table(m, m.path[i])
        width = table[2]
        mass = levels.mass(m, i)
        if not width:
            m.shares[min(m.lasts[i], end) + 1] += mass
        elif plain and mass < SLIGHT * width and width > BUCKET + FIRST_CODE:
            ending = _share_of(m, i, END_CODE) if m.symbols[END_CODE].known else 0.0
            spread += max(mass - ending, 0.0) / n_classes
        elif width > 2 * CLASSES:
            for code in range(FIRST_CODE, end):
                m.shares[code + 1] += _share_of(m, i, code)
        else:
            _share_out_table(m, i, table, end)
    m.shares[end + 1] = 0
    for code in range(FIRST_CODE, end):
        m.shares[code + 1] += f32(spread)
    for group in range(BUCKET):
        m.shares[_SUMS + group] = _sum(m, _CLASSES + BUCKET * group, HALF_BITS)


@inline
def _sum(m: State, first: int, height: int) -> float:
    """Of 2**height shares."""
    if height < 2:
        return m.shares[first] + m.shares[first + height] * f32(height)
    total = quad(0, 0, 0, 0)
    for index in range(first, first + (1 << height), 4):
        total = total + load_quad(m.shares, index)
    return summed(total)


@inline
def _mass(m: State, node: int) -> float:
    """The blend's probability of the classes under a node."""
    height = CLASS_BITS + 1 - bit_length(node)
    if height >= HALF_BITS:
        return _sum(m, _SUMS + (node << (height - HALF_BITS)) - BUCKET, height - HALF_BITS)
    return _sum(m, _CLASSES + (node << height) - CLASSES, height)


@inline
def _place(node: int) -> tuple[int, int]:
    """Which half a fork is in, and its place in a bucket."""
    level = bit_length(node) - 1
    low = level & (HALF_BITS - 1)
    return level // HALF_BITS, (node & ((1 << low) - 1)) | (1 << low)


@inline
def _turn(m: State, node: int) -> tuple[float, float]:
    """The chances of going left and right at a fork. If it is mixed, it is added to `m.forks`."""
    left = _mass(m, 2 * node)
    right = _mass(m, 2 * node + 1)
    if min(left, right) <= CERTAIN * max(left, right):
        whole = max(left + right, f32(TINY))
        return left / whole, right / whole
    counters = m.counters
    mixer = m.mixer
    fork = m.forks[m.n_forks]
    odds = np.log(right / left)
    half, place = _place(node)
    first = SET * int(min(f32(N_SETS - 1), abs(odds) * f32(0.7)))
    fork.node = node
    fork.odds = odds
    fork.weight = first + 16 * N_CONTEXTS + bit_length(node)
    total = odds + odds * mixer[fork.weight]
    for i in range(N_CONTEXTS):
        context = m.contexts[i]
        given = m.inputs[m.n_forks * N_CONTEXTS + i]
        bucket = context.bucket[half]
        counter = np.int64(counters[bucket + place]) * (counters[bucket] == context.tag[half])
        weight = first + 16 * i + (counter & 15)
        value = (_LOGITS[np.uint64(counter >> 4)] - f32(0.5) * odds) * f32(counter > 0)
        given.weight = weight
        given.value = value
        total += value * mixer[weight]
    fork.chance = f32(1) / (f32(1) + np.exp(-min(f32(12), max(f32(-12), total))))
    m.n_forks += 1
    return f32(1) - fork.chance, fork.chance


@Entry
def predict(address: int, slot: int, code: int) -> float:
    m = view(REFINED, address)
    m.n_forks = 0
    leaf = CLASSES + code - FIRST_CODE
    is_class = CLASSES <= leaf < 2 * CLASSES and m.symbols[code].known != 0
    blend.mix(m, slot, code)
    if is_class:
        _hash_contexts(m, slot)
        _find_buckets(m, 0, 1)
        _find_buckets(m, 1, leaf >> HALF_BITS)
        blend.fill_weights(m)
        _share_out(m)
    p = blend.probability(
        m, levels.base(m, code)
    )  # which the blend's own training needs in any case
    if not is_class:
        return p
    p = np.float64(_mass(m, 1))
    for height in range(CLASS_BITS - 1, -1, -1):
        left, right = _turn(m, leaf >> (height + 1))
        p *= right if (leaf >> height) & 1 else left
    return p


@Entry
def refine(address: int, slot: int) -> None:
    m = view(REFINED, address)
    _hash_contexts(m, slot)
    _find_buckets(m, 0, 1)
    _share_out(m)
    # Depth first, with each node's probability kept at its first class until it is divided.
    n_classes = min(m.n_codes - FIRST_CODE, CLASSES)
    if n_classes:
        m.chances[FIRST_CODE] = _mass(m, 1)
    for first in range(n_classes):
        for height in range(bit_length((first & -first) or CLASSES) - 1, 0, -1):
            node = (CLASSES + first) >> height
            second = first + (1 << (height - 1))
            if height == HALF_BITS:
                _find_buckets(m, 1, node)
            if second < n_classes:
                m.n_forks = 0
                left, right = _turn(m, node)
                m.chances[FIRST_CODE + second] = m.chances[FIRST_CODE + first] * right
                m.chances[FIRST_CODE + first] *= left


@inline
def _train(m: State, index: int, leaf: int, rate: float) -> None:
    counters = m.counters
    mixer = m.mixer
    fork = m.forks[index]
    bit = (leaf >> (CLASS_BITS - bit_length(fork.node))) & 1
    half, place = _place(fork.node)
    step = rate * (f32(bit) - fork.chance)
    target = f32(4095 * bit)
    mixer[fork.weight] += step * fork.odds
    for i in range(N_CONTEXTS):
        context = m.contexts[i]
        given = m.inputs[index * N_CONTEXTS + i]
        mixer[given.weight] += step * given.value
        bucket = context.bucket[half]
        if counters[bucket] != context.tag[half]:
            for offset in range(BUCKET):
                counters[bucket + offset] = 0
            counters[bucket] = context.tag[half]
        counter = np.int64(counters[bucket + place])
        chance = f32((counter >> 4) if counter else 2048)
        experience = counter & 15
        chance += (target - chance) * _COUNTER_RATES[np.uint64(experience)]
        counters[bucket + place] = (int(chance + f32(0.5)) << 4) | (experience + (experience < 15))


@inline
def _vote(m: State, slot: int, code: int) -> None:
    """Credit each lag at which this code stands. The ring holds them in at most two runs."""
    votes = m.votes
    rings = m.rings
    lag = min(m.held, LONGEST_PERIOD)
    while lag >= SHORTEST_PERIOD:
        position = streams.ring_position(m, slot, lag)
        first = LONGEST_PERIOD - lag
        run = min(lag - SHORTEST_PERIOD + 1, (slot + 1) * m.memory - position)
        for offset in range(run):
            votes[first + offset] += f32(rings[position + offset] == code)
        lag -= run


@inline
def _elect(m: State) -> None:
    """A lag takes over as the period only with a clear lead, so its multiples do not."""
    for lag in range(SHORTEST_PERIOD, LONGEST_PERIOD + 1):
        if m.votes[LONGEST_PERIOD - lag] > f32(1.1) * m.votes[LONGEST_PERIOD - m.period]:
            m.period = lag
    for index in range(len(m.votes)):
        m.votes[index] = m.votes[index] * f32(0.98) + f32(1e-6)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(REFINED, address)
    rate = f32(MIXER_RATE * (1 + 5 * YOUTH / (YOUTH + m.n_seen)))
    for index in range(m.n_forks):
        _train(m, index, CLASSES + code - FIRST_CODE, rate)
    if m.blended < 0.25:
        _vote(m, slot, code)
    if (m.n_seen & 255) == 0:
        _elect(m)
    blend.learn(m, slot, code)
