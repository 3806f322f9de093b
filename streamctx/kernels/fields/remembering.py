"""What a stream keeps of its events' fields and times."""

from __future__ import annotations

import math

from streamctx.kernels.codes import State
from streamctx.kernels.fields.layout import (
    CHANGED,
    IDENTITY_SHIFT,
    IS_QUANTITY,
    MARK_MASK,
    MISSING,
    NEWS,
    QUANTITY,
    RANK_SHIFT,
    RANKS,
    REPEATED,
    STALE,
    mixed,
)
from streamctx.kernels.jit import bit_length, inline, outline, pick

SAMPLE = RANKS - 1
LONGEST_MEMORY = 1 << 14  # a sample follows a drift over about this many quantities
VOLATILE = 0.1  # changes for each event
WATCH = 3 * 3600.0
WATCHES_A_DAY = 8


@inline
def octave(seconds: float) -> int:
    """0 for no time or a negative one, and then one more for each doubling from a microsecond."""
    return bit_length(int(min(max(seconds, 0.0), 1e12) * 1e6))


@inline
def watch(time: float) -> int:
    """Which three hours of the week a time is in."""
    return math.floor(min(max(time, -1e18), 1e18) / WATCH) % (7 * WATCHES_A_DAY)


@outline
def _quantity_token(f: State, field: int, quantity: float) -> int:
    """A quantity is known by its rank in the field's sample, so its scale does not matter.

    One that is in the sample is likely a common value, and is identified exactly as well.
    """
    samples = f.samples
    first = field * RANKS
    size = min(f.fields[field].n_quantities, SAMPLE)
    n_lower = n_equal = 0
    for index in range(first, first + size):
        n_lower += samples[index] < quantity
        n_equal += samples[index] == quantity
    rank = RANKS * (2 * n_lower + n_equal + 1) // (2 * size + 2)
    identity = rank // 2
    if n_equal:
        fraction, exponent = math.frexp(min(max(quantity, -1e308), 1e308))
        digits = int(fraction * 2.0**53) % MARK_MASK
        identity = mixed(mixed(0, digits), exponent) >> IDENTITY_SHIFT
    return (identity << IDENTITY_SHIFT) | (rank << RANK_SHIFT) | IS_QUANTITY | CHANGED


@inline
def _is_quantity(f: State, column: int) -> bool:
    """An integer is one in a field that has learned others."""
    mark = f.marks[column * f.n_events + f.event]
    has_others = f.fields[f.column_fields[column]].n_quantities > 0
    return mark == QUANTITY or (has_others and (mark & QUANTITY) != 0)


@inline
def incoming_token(f: State, column: int) -> int:
    """The token of this event's value in a column, as if it had changed; or 0."""
    place = column * f.n_events + f.event
    mark = f.marks[place]
    if _is_quantity(f, column):
        return _quantity_token(f, f.column_fields[column], f.quantities[place])
    return pick(mark == MISSING, 0, (mark & ~(IS_QUANTITY | NEWS)) | CHANGED)


@inline
def incoming_time(f: State) -> float:
    return f.times[f.event] if f.has_times else math.nan


@inline
def sample_quantities(f: State) -> None:
    """Reservoir sampling, with a hash of the count for a die."""
    for column in range(f.n_columns):
        place = column * f.n_events + f.event
        if _is_quantity(f, column):
            field = f.column_fields[column]
            index = count = f.fields[field].n_quantities
            if count >= SAMPLE:
                index = mixed(mixed(0, count), 0) % min(count + 1, LONGEST_MEMORY)
            if index < SAMPLE:
                f.samples[field * RANKS + index] = f.quantities[place]
            f.fields[field].n_quantities += 1


@outline
def forget(f: State, slot: int) -> None:
    trace = f.traces[slot]
    trace.first = trace.latest = 0.0
    trace.seen = trace.first_case = trace.case = trace.last = trace.previous = trace.length = 0
    trace.gap = trace.is_imagined = trace.n_times = trace.is_informed = 0
    for index in range(slot * f.width, (slot + 1) * f.width):
        f.tokens[index] = 0


@outline
def imagine(f: State, source: int, slot: int, mark: int) -> None:
    """Copy a stream, and move the copy on by a generated symbol.

    Its time is unknown, and so is any field that often changes.
    """
    f.traces[slot] = f.traces[source]
    trace = f.traces[slot]
    trace.is_imagined = 1
    trace.n_times = trace.is_informed = 0
    for field in range(f.width):
        is_steady = f.fields[field].n_changes <= VOLATILE * f.n_events_offered
        token = f.tokens[source * f.width + field] if is_steady else 0
        f.tokens[slot * f.width + field] = token
        trace.is_informed |= token != 0
    remember_symbol(f, slot, mark)


@inline
def remember_symbol(f: State, slot: int, mark: int) -> None:
    """Move a stream on by a symbol. Until `remember_fields`, the event has no fields."""
    trace = f.traces[slot]
    tokens = f.tokens
    trace.previous = trace.last
    trace.last = mark
    trace.seen |= 1 << (int(mark) % 63)
    trace.length += trace.length < MARK_MASK
    for index in range(slot * f.width, (slot + 1) * f.width):
        tokens[index] = pick(tokens[index] != 0, (tokens[index] & ~NEWS) | STALE, 0)


@inline
def remember_fields(f: State, slot: int, is_learning: bool) -> None:
    trace = f.traces[slot]
    for column in range(f.n_columns):
        field = f.column_fields[column]
        token = 0 if f.fields[field].is_given else incoming_token(f, column)
        if token:
            index = slot * f.width + field
            is_same = f.tokens[index] == (token & ~NEWS) | STALE
            f.fields[field].n_changes += is_learning and f.tokens[index] != 0 and not is_same
            f.tokens[index] = pick(is_same, token | REPEATED, token)
            trace.is_informed = 1
    time = incoming_time(f)
    if not math.isnan(time):
        if trace.n_times:
            trace.gap = octave(time - trace.latest)
        else:
            trace.first = time
        trace.latest = time
        trace.n_times = min(trace.n_times + 1, 2)
        trace.is_informed = 1
