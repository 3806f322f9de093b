"""The features of a stream's situation, each a hash that finds its weights."""

from __future__ import annotations

from streamctx.kernels.codes import Record, State
from streamctx.kernels.fields import layout
from streamctx.kernels.fields.layout import (
    FIELD_INPUTS,
    FIRST_FIELD_INPUT,
    GAIN_SETS,
    IDENTITY_SHIFT,
    IS_QUANTITY,
    NEWS,
    RANK_SHIFT,
    RANKS,
    ROW,
    mixed,
)
from streamctx.kernels.fields.remembering import WATCHES_A_DAY, incoming_token, octave, watch
from streamctx.kernels.jit import inline, outline, prefetch


@inline
def _add(f: State, number: int, seed: int, value: int) -> None:
    feature = f.features[f.n_features]
    feature.input = number
    feature.hash = mixed(seed, value)
    feature.row = (int(feature.hash) * ROW) & (len(f.weights) - 1)
    prefetch(f.weights, feature.row)
    f.n_features += 1


@inline
def _add_own(f: State, number: int, context: int, value: int) -> None:
    _add(f, number, mixed(context, number), value)


@inline
def _add_times(f: State, trace: Record, last: int, pair: int) -> None:
    age = octave(trace.latest - trace.first)
    day, hour = divmod(watch(trace.latest), WATCHES_A_DAY)
    _add_own(f, layout.AGE, 0, age // 2)
    _add_own(f, layout.AGE_AND_LAST, last, age)
    _add_own(f, layout.HOUR, last, hour)
    _add_own(f, layout.WEEKDAY, last, day)
    if trace.n_times > 1:
        _add_own(f, layout.GAP, 0, trace.gap)
        _add_own(f, layout.GAP_AND_PAIR, pair, trace.gap // 2)


@inline
def _add_field(f: State, field: int, token: int, last: int, pair: int) -> None:
    """The seeds use the field's name, not its number, which is another in another model."""
    first = FIRST_FIELD_INPUT + FIELD_INPUTS * field
    name = int(f.fields[field].mark)
    _add(f, first, name + last, token & NEWS)
    if token & IS_QUANTITY:
        rank = (token >> RANK_SHIFT) % RANKS
        _add(f, first + 1, name, token >> IDENTITY_SHIFT)
        _add(f, first + 2, name - last, rank // 8)
        _add(f, first + 3, -name, rank // 16)
    else:
        _add(f, first + 1, name, token | NEWS)
        _add(f, first + 2, name - last, token)
        _add(f, first + 3, name + pair, token | NEWS)


@outline
def describe(f: State, slot: int) -> bool:
    """Fill in `f.features`. False if there is no field and no time, and so nothing to correct."""
    trace = f.traces[slot]
    last = mixed(1, trace.last)
    pair = mixed(last, trace.previous)
    f.n_features = 0
    for column in range(0 if trace.is_imagined else f.n_columns):
        field = f.column_fields[column]
        token = incoming_token(f, column) if f.fields[field].is_given else 0
        if token:
            _add_field(f, field, token, last, pair)
    if not (f.n_features or trace.is_informed):
        return False
    for field in range(f.width):
        token = f.tokens[slot * f.width + field]
        if token:
            _add_field(f, field, token, last, pair)
    f.has_fields = f.n_features > 0
    if trace.n_times:
        _add_times(f, trace, last, pair)
    _add_own(f, layout.BIAS, 0, 0)
    _add_own(f, layout.LAST, last, 0)
    _add_own(f, layout.SEEN, 0, mixed(mixed(0, trace.seen), trace.seen >> 31))
    f.gain_set = 1 + last % GAIN_SETS
    return True
