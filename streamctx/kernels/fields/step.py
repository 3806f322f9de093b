"""The step of a model that has fields or times. It wraps the plain one."""

from __future__ import annotations

import math

from streamctx.kernels.codes import END_CODE, TINY, UNKNOWN, State
from streamctx.kernels.core import CORE
from streamctx.kernels.fields import candidates, casebook, correction, features, remembering
from streamctx.kernels.fields.layout import FIELDS, FIRST_UNSEATED
from streamctx.kernels.jit import Entry, call_int, inline, view
from streamctx.kernels.step import DUE, LEARN, SCORE


@Entry
def prepare(address: int, slot: int) -> int:
    """Correct the candidates of a stream's next step. 0 if there is nothing to correct them by."""
    m = view(CORE, address)
    f = view(FIELDS, m.fields)
    if not m.streams[slot].used:
        remembering.forget(f, slot)
    if not (m.n_known and features.describe(f, slot)):
        return 0
    candidates.gather(m, f, slot)
    correction.correct(f)
    return 1


@inline
def factor(f: State, lane: int) -> float:
    """After `prepare`: the correction of the code in a lane, or for -1 of any other."""
    return f.after[lane] / f.before[lane] if lane >= 0 else f.rest_factor


@inline
def _move_on(m: State, f: State, slot: int, code: int, is_learning: bool) -> None:
    if code == END_CODE:
        if is_learning:
            casebook.close(f, slot)
    else:
        is_held = code > UNKNOWN and m.symbols[code].held != 0
        remembering.remember_symbol(f, slot, f.code_marks[code] if is_held else 0)
        remembering.remember_fields(f, slot, is_learning)
        if is_learning and f.traces[slot].is_informed:
            casebook.record(f, slot, m.stream_bytes // max(m.streams[slot].size, 1))
    if is_learning:
        remembering.sample_quantities(f)
        correction.fade(f)
    f.event += 1


@Entry
def step(address: int, slot: int, code: int, options: int, limit: float) -> int:
    m = view(CORE, address)
    f = view(FIELDS, m.fields)
    is_learning = (options & LEARN) != 0 and code > UNKNOWN
    is_known = code > UNKNOWN and m.symbols[code].known != 0
    if not m.streams[slot].used:
        remembering.forget(f, slot)
    is_corrected = is_known and call_int(f.prepare, (address, slot)) != 0
    lane = candidates.lane_of(f, code) if is_corrected else -1
    saved = math.log2(factor(f, lane)) if is_corrected else 0.0
    options |= SCORE  # the scouts need it
    status = call_int(f.plain_step, (address, slot, code, options, limit + saved))
    bits = m.surprise
    if is_corrected:
        m.surprise = min(max(bits - saved, 0.0), -math.log2(TINY))
    if status <= DUE:
        if is_learning and is_corrected:
            correction.train(f, lane, factor(f, lane))
        is_nominee = is_learning and code >= FIRST_UNSEATED and candidates.has_too_many(m)
        if is_nominee and (is_corrected or features.describe(f, slot)):
            candidates.nominate(f, code, bits)
        _move_on(m, f, slot, code, is_learning)
    return status


@Entry
def set_context(address: int, slot: int, length: int) -> None:
    """After the plain `set_context`. The stream has those symbols, and no fields or times."""
    m = view(CORE, address)
    f = view(FIELDS, m.fields)
    remembering.forget(f, slot)
    for i in range(length):
        code = m.context[i]
        if UNKNOWN < code <= END_CODE:
            remembering.forget(f, slot)
        else:
            is_held = code > UNKNOWN and m.symbols[code].held != 0
            remembering.remember_symbol(f, slot, f.code_marks[code] if is_held else 0)
