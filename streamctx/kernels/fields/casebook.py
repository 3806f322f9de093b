"""A ring of the latest learned events, each with its stream's situation and how that stream ended.

Events are numbered from 1, and number n is kept at n modulo the ring's length.
"""

from __future__ import annotations

import math

from streamctx.kernels.codes import State
from streamctx.kernels.fields.layout import (
    FIELDS,
    IDENTITY_SHIFT,
    IS_QUANTITY,
    MAX_FIELDS,
    RANK_SHIFT,
    RANKS,
    mixed,
)
from streamctx.kernels.fields.remembering import incoming_time, octave, watch
from streamctx.kernels.jit import Entry, bit_length, inline, outline, pick, view

SHORT_STREAM = 8  # events; until more is known, streams are taken to be this long


@inline
def _brief(token: int) -> int:
    """A token in a byte: 0 for no value, up to RANKS for a quantity, and more for a category."""
    rank = 1 + (token >> RANK_SHIFT) % RANKS
    category = 1 + RANKS + (token >> IDENTITY_SHIFT) % (255 - RANKS)
    return pick((token & IS_QUANTITY) != 0, rank, pick(token != 0, category, 0))


@outline
def _write_case(f: State, slot: int, index: int) -> None:
    trace = f.traces[slot]
    case = f.cases[index]
    f.case_marks[index] = trace.last
    case.previous = trace.previous
    case.seen = trace.seen
    case.length = bit_length(int(trace.length) * int(trace.length))
    case.time = trace.latest if trace.n_times else math.nan
    case.age = octave(trace.latest - trace.first)
    case.gap = trace.gap
    case.watch = watch(trace.latest)
    briefs = f.briefs
    tokens = f.tokens
    for field in range(f.width):
        briefs[index * MAX_FIELDS + field] = _brief(tokens[slot * f.width + field])


@inline
def _is_followed(f: State, n_open: int) -> bool:
    """Of many open streams only some are, as a first event must still be there at the end."""
    size = len(f.cases) - 1
    f.n_streams_offered += 1
    length = min(max(f.n_events_offered // f.n_streams_offered, SHORT_STREAM), size // 4)
    return mixed(mixed(0, f.n_streams_offered), 0) % (1 + n_open * length // size) == 0


@inline
def record(f: State, slot: int, n_open: int) -> None:
    """Add the event that the stream has just remembered."""
    trace = f.traces[slot]
    size = len(f.cases) - 1
    f.n_events_offered += 1
    if not trace.case and not _is_followed(f, n_open):
        trace.case = -1
    if trace.case < 0:
        return
    f.n_cases += 1
    if not trace.case:
        trace.first_case = f.n_cases
    index = f.n_cases & (size - 1)
    _write_case(f, slot, index)
    case = f.cases[index]
    case.back = min(f.n_cases - trace.case, size) if trace.case else 0
    case.since_start = min(f.n_cases - trace.first_case, size)
    case.to_end = -1
    trace.case = f.n_cases


@outline
def close(f: State, slot: int) -> None:
    """The stream ends, at this event's time or else at its latest. Tell each of its cases."""
    trace = f.traces[slot]
    size = len(f.cases) - 1
    end = trace.latest if math.isnan(incoming_time(f)) else incoming_time(f)
    number = trace.case
    steps = 0
    while number > max(f.n_cases - size, 0):
        case = f.cases[number & (size - 1)]
        case.to_end = trace.case - number
        case.steps = steps
        case.seconds = math.nan if math.isnan(case.time) else max(end - case.time, 0.0)
        number = number - case.back if case.back else 0
        steps += 1


@Entry
def present(fields: int, slot: int) -> None:
    """Put a stream in the last place, to be compared with the others."""
    f = view(FIELDS, fields)
    _write_case(f, slot, len(f.cases) - 1)
