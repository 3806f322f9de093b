"""One symbol's step, which the single and the bulk calls of every model share.

It predicts, reserves and commits. Only the last changes what the model has learned.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels import levels, streams, surprise
from streamctx.kernels.codes import END_CODE, GAP, UNKNOWN, State
from streamctx.kernels.core import CORE, SPARE
from streamctx.kernels.jit import (
    Entry,
    call_float,
    call_void,
    inline,
    outline,
    view,
)
from streamctx.kernels.trie import growing, nodes, paths, records, slots
from streamctx.kernels.trie.records import ROOT

# A step's options, to be added together
LEARN = 1
SCORE = 2  # without it, `m.surprise` means nothing
RAW = 4  # it is left as a probability

# Its status. It was taken:
DONE = 0
ENDED = 1  # and closed its stream
DUE = 2  # and Python has work to do before the next. It may have closed its stream too.
# It was not taken:
TOO_SURPRISING = 3
OVER_CAP = 4
NO_ROOM = 5
ADRIFT = 6  # its stream must `regrow` first

# Predict


@inline
def _weighed(m: State, slot: int, code: int) -> float:
    call_void(m.weigh, (m.address, slot))
    if not m.symbols[code].known:
        return m.novel
    probability = m.spread
    for i in range(m.n_levels):
        probability += levels.share(m, i, code, m.counts[i], m.repeats[i])
    return probability


@inline
def _predict(m: State, slot: int, code: int, options: int) -> float:
    """1 if nobody needs the probability."""
    levels.find(m, slot, code)
    if not (options & SCORE or m.adapt):
        return 1.0
    paths.unpack(m)
    if m.predict:
        return call_float(m.predict, (m.address, slot, code))
    return _weighed(m, slot, code)


# Reserve


@inline
def used_bytes(m: State) -> int:
    return slots.used_bytes(m) - m.moved_bytes + m.symbol_bytes + m.stream_bytes + m.rule_bytes


@inline
def room_status(m: State, need: int, extra: int) -> int:
    """For a step's nodes, so many entries and so many bytes more.

    The budget is asked first, so that the size of the arrays never changes a result.
    """
    m.need = need
    m.extra = extra
    if used_bytes(m) + growing.MOST_NEW_BYTES + need * slots.ENTRY_BYTES + extra > m.budget:
        return OVER_CAP
    return DONE if growing.has_room(m, need) else NO_ROOM


@inline
def _reserve(m: State, extra: int) -> int:
    """Room to count the code that was looked up."""
    paths.settle_edges(m)
    if room_status(m, growing.rough_need(m), extra) == DONE:
        return DONE
    return room_status(m, growing.exact_need(m), extra)


@outline
def extend(m: State, node: int, code: int) -> tuple[int, int]:
    """A status, and the node of context + code, grown without a count."""
    paths.find(m, node, code)
    status = _reserve(m, 0)
    return status, growing.grow(m, code, 0.0) if status == DONE else ROOT


@Entry
def regrow(address: int, slot: int) -> int:
    """Give a stream that moved without learning a node whose longest context is its own.

    Counting anywhere else would credit longer contexts, or miss some of its own.
    """
    m = view(CORE, address)
    streams.stand(m, slot)
    node = ROOT
    for age in range(m.reach, 0, -1):
        status, node = extend(m, node, streams.recall(m, slot, age))
        if status != DONE:
            return status
    m.node = node
    m.length = m.reach
    streams.keep_standing(m, slot)
    streams.touch(m, slot)
    return DONE


# Commit


@inline
def _admit(m: State, code: int) -> None:
    """Python offers codes ahead of time. They belong to the model only from here on."""
    symbol = m.symbols[code]
    if not symbol.held:
        symbol.held = 1
        m.symbol_bytes += symbol.size
        m.n_codes = max(m.n_codes, code + 1)
    symbol.stamp = m.n_seen
    symbol.condemned = 0


@inline
def _note_context(m: State, code: int) -> None:
    """A stream that is passed in as a context has no record. Its last symbol stands for it."""
    if m.held:
        before = m.symbols[streams.recall(m, SPARE, 1)]
        before.waiting = max(before.waiting - 1, 0)
    m.symbols[code].waiting = min(m.symbols[code].waiting + (code != END_CODE), 1 << 30)
    m.clock += 1


@inline
def _learn(m: State, slot: int, code: int) -> None:
    _admit(m, code)
    if m.adapt:
        call_void(m.adapt, (m.address, slot, code))
    if slot == SPARE:
        _note_context(m, code)
    m.node = growing.grow(m, code, records.amount_at(m, m.n_seen))
    m.length = min(m.length + 1, m.max_depth)
    m.n_known += 1 - m.symbols[code].known
    m.symbols[code].known = 1
    m.n_seen += 1
    m.unit *= m.growth


@inline
def _commit(m: State, slot: int, code: int, is_learning: bool) -> int:
    if is_learning:
        _learn(m, slot, code)
    elif code > UNKNOWN and not m.place:
        paths.settle_edges(m)
        m.node, m.length = paths.follow(m, m.length)
    streams.keep_standing(m, slot)
    streams.touch(m, slot)
    if code <= UNKNOWN:
        streams.interrupt(m, slot, code)
    elif code == END_CODE:
        streams.shut(m, slot)
    else:
        streams.remember(m, slot, code)
        m.streams[slot].is_live = is_learning
    if (is_learning or m.extra) and (m.n_seen >= m.due or used_bytes(m) > m.ceiling):
        return DUE
    return ENDED if code == END_CODE else DONE


@Entry
def step(address: int, slot: int, code: int, options: int, limit: float) -> int:
    """Put a code's surprise in `m.surprise`; then move its stream on, unless it is over `limit`."""
    m = view(CORE, address)
    stream = m.streams[slot]
    is_learning = (options & LEARN) != 0 and code > UNKNOWN
    extra = 0
    if not stream.used:
        streams.restart(m, slot)
        extra = stream.size
    if code > UNKNOWN and not m.symbols[code].held:
        extra += m.symbols[code].size * is_learning
        code *= is_learning
    streams.stand(m, slot)
    m.surprise = np.nan
    if code != GAP:
        probability = _predict(m, slot, code, options)
        if m.upcoming > UNKNOWN:
            paths.fetch_next_entries(m, m.upcoming)
        if options & SCORE:
            m.surprise = probability if options & RAW else surprise.bits(probability)
            if m.surprise > limit:
                return TOO_SURPRISING
    if is_learning and not m.length == m.reach == nodes.depth(m, m.node):
        return ADRIFT
    m.extra = 0
    if is_learning or extra:
        status = _reserve(m, extra) if is_learning else room_status(m, 0, extra)
        if status != DONE:
            return status
    return _commit(m, slot, code, is_learning)


@Entry
def set_context(address: int, slot: int, length: int, is_kept: int) -> int:
    """Put a stream after the first `length` codes of `m.context`. Returns a status.

    Unless they are kept, symbols that the model lacks are gaps.
    """
    m = view(CORE, address)
    stream = m.streams[slot]
    extra = 0 if stream.used else stream.size + 0
    for i in range(length if is_kept else 0):
        if m.context[i] > UNKNOWN and not m.symbols[m.context[i]].held:
            extra += m.symbols[m.context[i]].size
    if extra and room_status(m, 0, extra) == OVER_CAP:
        return OVER_CAP
    streams.touch(m, slot)
    streams.empty(m, slot)
    for i in range(length):
        if is_kept and m.context[i] > UNKNOWN and not m.symbols[m.context[i]].held:
            _admit(m, m.context[i])
        streams.move(m, slot, m.context[i])
    stream.is_live = stream.held > 0 and m.symbols[streams.recall(m, slot, 1)].waiting > 0
    return DONE
