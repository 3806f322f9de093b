"""One symbol's step, which the single and the bulk calls of every model share."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import streams, trie
from streamctx.kernels.compiling import Entry, inline, kernel, outline
from streamctx.kernels.layout import (
    CORE,
    END_CODE,
    ENTRY_BYTES,
    GAP,
    NODE_BYTES,
    ROOT,
    SPARE,
    TINY,
    UNKNOWN,
    Record,
    State,
)
from streamctx.kernels.machine import call_float, call_int, call_void, prefetch
from streamctx.kernels.store import view

# What a step does besides scoring. PEEK does nothing; VISIT moves a stream that is not the
# model's own, and so is charged to no budget.
MOVE, LEARN, VISIT, PEEK = 0, 1, 2, 3

# `m.status`. After the first two the step was taken; after the others it was not.
DONE, DUE, TOO_SURPRISING, OVER_BUDGET, NO_ROOM = range(5)


@inline
def used_bytes(m: State) -> int:
    return m.n_nodes * NODE_BYTES + m.n_entries * ENTRY_BYTES + m.symbol_bytes + m.stream_bytes


@inline
def lacks_room(m: State) -> bool:
    """Whether two nodes, `m.need` entries and `m.extra` bytes do not fit. If so, sets the status.

    The budget is asked first, so that the size of the arrays never changes a result.
    """
    if used_bytes(m) + 2 * NODE_BYTES + m.need * ENTRY_BYTES + m.extra > m.budget:
        m.status = OVER_BUDGET
        return True
    if m.n_nodes + 2 > len(m.nodes) or m.n_entries + m.need > len(m.entries):
        m.status = NO_ROOM
        return True
    return False


@outline
def extend(m: State, address: int, node: int, code: int) -> int:
    """The node of context + code, grown without a count; or -1 for lack of room."""
    trie.look_up(m, node, code)
    return -1 if lacks_room(m) else trie.grow(m, address, code, 0.0)


@outline
def _regrow(m: State, address: int, slot: int) -> bool:
    """Give a stream that moved without learning a node whose longest context is its own.

    Counting anywhere else would credit longer contexts, or miss some of its own.
    """
    stream, node = m.streams[slot], ROOT
    for age in range(stream.reach, 0, -1):
        node = extend(m, address, node, streams.recall(m, slot, age))
        if node < 0:
            return False
    stream.node, stream.length = node, stream.reach
    return True


@inline
def level_share(m: State, i: int, code: int, count: float, repeats: float) -> float:
    """What level `i` adds to the probability of a code that it has counted so."""
    weight = m.weights[i]
    share = weight.count * count + weight.seen * (count > 0)
    if m.repeating:
        share += weight.repeat * repeats
    return share + weight.last * (m.nodes[m.levels[i].node].last == code)


@inline
def level_mass(m: State, i: int) -> float:
    """The sum of `level_share` over all codes."""
    node, weight = m.nodes[m.levels[i].node], m.weights[i]
    mass = weight.count * node.total + weight.seen * node.distinct + weight.last
    return mass + weight.repeat * node.repeats if m.repeating else mass


@inline
def is_known(m: State, code: int) -> bool:
    return m.symbols[code].known != 0


@outline
def _weighed(m: State, address: int, slot: int, code: int) -> float:
    call_void(m.weigh, (address, slot))
    if not is_known(m, code):
        return m.novel
    probability = m.spread
    for i in range(m.n_levels):
        probability += level_share(m, i, code, m.levels[i].count, m.levels[i].repeats)
    return probability


@outline
def _probability(m: State, address: int, slot: int, code: int) -> float:
    trie.look_up(m, streams.predicting_node(m, address, slot), code)
    if m.predict:
        return call_float(m.predict, (address, slot, code))
    return _weighed(m, address, slot, code) if m.scoring or m.adapt else 1.0


@inline
def _admit(m: State, code: int) -> None:
    """Python hands out codes ahead of time. They belong to the model only from here on."""
    while m.n_codes <= code:
        m.symbol_bytes += m.symbols[m.n_codes].size
        m.symbols[m.n_codes].stamp = m.n_seen
        m.n_codes += 1


@inline
def _touch(m: State, stream: Record) -> None:
    if not stream.used:
        m.stream_bytes += stream.size
    m.clock += 1
    stream.used = m.clock


@inline
def _learn(m: State, address: int, slot: int, code: int) -> None:
    _admit(m, code)
    if m.adapt:
        call_void(m.adapt, (address, slot, code))
    stream, symbol = m.streams[slot], m.symbols[code]
    stream.node = trie.grow(m, address, code, m.unit)
    stream.length = min(stream.length + 1, m.max_depth)
    m.n_known += 1 - symbol.known
    symbol.known, symbol.stamp = 1, m.n_seen
    m.n_seen += 1
    m.unit *= m.growth
    if m.n_seen >= m.due:
        m.status = DUE


@Entry
def advance(address: int, slot: int, code: int, mode: int) -> float:
    """A code's surprise in a stream, which then moves on. `m.status` says if it did.

    The result is negative if Python has more to do; the surprise is then in `m.surprise`.
    """
    m = view(CORE, address)
    stream = m.streams[slot]
    resumed, m.status = m.status >= OVER_BUDGET, DONE
    if not stream.used:
        streams.restart(m, slot)
    m.extra = 0 if stream.used else stream.size
    learning = mode == LEARN and code > UNKNOWN
    if code >= m.n_codes:
        if learning:
            m.extra += m.symbols[code].size
        else:
            code = UNKNOWN
    if code == GAP:
        m.surprise = np.nan
    else:
        probability = _probability(m, address, slot, code)
        if m.upcoming:
            trie.prefetch_next(m)
        if not resumed:  # making room must not change the answer
            m.surprise = 0.0 - math.log2(min(max(TINY, probability), 1.0)) if m.scoring else 0.0
            if m.surprise > m.limit:
                m.status = TOO_SURPRISING
                return -1.0
        if learning and not stream.length == stream.reach == m.nodes[stream.node].depth:
            if not _regrow(m, address, slot):
                return -1.0
            _probability(m, address, slot, code)
    if mode == PEEK:
        return m.surprise
    if not learning:
        m.need = 0
    if mode != VISIT and (learning or m.extra) and lacks_room(m):
        return -1.0
    _touch(m, stream)
    if learning:
        _learn(m, address, slot, code)
    elif code > UNKNOWN:
        trie.follow(m, stream)
    if code <= UNKNOWN:
        streams.empty(m, slot)
    elif code == END_CODE:
        stream.used = 0
        m.stream_bytes -= stream.size
        return -1.0
    else:
        streams.remember(m, slot, code)
    return m.surprise if m.status == DONE else -1.0


@kernel
def run(
    address: int,
    step: int,
    codes: np.ndarray,
    slots: np.ndarray,
    mode: int,
    surprises: np.ndarray,
    ranks: np.ndarray,
) -> int:
    """Call `advance`, at the address `step`, until the status changes. Returns the steps taken."""
    m = view(CORE, address)
    for i in range(len(codes)):
        slot, m.upcoming = (
            slots[i],
            codes[i + 1] if i + 1 < len(codes) and slots[i + 1] == slots[i] else 0,
        )
        if i + 8 < len(codes) and slots[i + 8] != slot:  # other streams' misses can overlap
            prefetch(m.streams, slots[i + 8])
            prefetch(m.nodes, m.streams[slots[i + 4]].node)
            prefetch(m.rings, slots[i + 4] * m.memory + m.streams[slots[i + 4]].head)
        if m.rank and m.status < OVER_BUDGET:
            ranks[i] = call_int(m.rank, (address, slot, codes[i]))
        call_float(step, (address, slot, codes[i], mode))
        surprises[i] = m.surprise
        if m.status != DONE:
            return i + (m.status == DUE)
    return len(codes)


@Entry
def stand(address: int, slot: int, length: int, mode: int) -> bool:
    """Put a stream after the first `length` codes of `m.context`. False for lack of room."""
    m = view(CORE, address)
    stream, m.status = m.streams[slot], DONE
    if mode != VISIT:
        newest = UNKNOWN
        for i in range(length):
            newest = max(newest, m.context[i])
        m.need, m.extra = 0, 0 if stream.used else stream.size
        for code in range(m.n_codes, newest + 1):
            m.extra += m.symbols[code].size
        if m.extra and lacks_room(m):
            return False
        _admit(m, newest)
        if slot != SPARE:
            _touch(m, stream)
    stream.used = max(stream.used, 1)
    streams.empty(m, slot)
    for i in range(length):
        streams.move(m, slot, m.context[i])
    return True
