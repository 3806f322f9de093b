"""How a stream will end. The caller holds the lock."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamctx.engine.engine import Engine
from streamctx.engine.fields.precedents import Precedents
from streamctx.kernels import lookahead, queries
from streamctx.kernels.codes import END_CODE, START_CODE
from streamctx.kernels.core import SPARE
from streamctx.kernels.fields.precedents import FEWEST
from streamctx.symbols import END, Symbol


class Remaining(NamedTuple):
    """What is left of a stream. Without times, the last two are None."""

    steps: int  # the median, not counting END
    seconds: float | None  # the median, from the stream's latest event
    interval: tuple[float, float] | None  # the central 80% of the seconds


def chance(engine: Engine, slot: int, symbol: Symbol | Iterable[Symbol]) -> float:
    _need_ends(engine, "chance")
    is_one = isinstance(symbol, str | bytes | tuple) or not isinstance(symbol, Iterable)
    codes = [code for code in map(engine.alphabet.code, [symbol] if is_one else symbol) if code > 0]
    if not codes or END_CODE in codes:
        return float(bool(codes))
    if engine.fields and len(cases := _precedents(engine, slot)) >= FEWEST:
        estimate = cases.chance(engine.fields.store.code_marks[codes].tolist())
        engine.queries.weigh.call(engine.address, slot)  # the next step bounds it on both sides
        at_once = sum(engine.queries.chance_of.call(engine.address, code) for code in set(codes))
        going_on = 1 - engine.queries.chance_of.call(engine.address, END_CODE)
        return min(max(estimate, at_once), going_on)
    return _follow(engine, slot, codes, lookahead.NEGLIGIBLE)[0]


def remaining(engine: Engine, slot: int) -> Remaining:
    _need_ends(engine, "remaining")
    cases = _precedents(engine, slot) if engine.fields else None
    steps = cases.steps() if cases and len(cases) >= FEWEST else _follow(engine, slot, [], 0.5)[1]
    if cases is not None and not cases.have_times():
        cases = _precedents(engine, slot, needs_time=True)
    if not cases:
        return Remaining(steps, None, None)
    median, low, high = cases.seconds()
    return Remaining(steps, median, (min(low, median), max(high, median)))


def _need_ends(engine: Engine, question: str) -> None:
    if not engine.alphabet.is_known(END):
        raise ValueError(
            f"{question} needs a model that has learned how streams end. "
            "Put END after each finished one, or use learn_sequence(..., end=True)."
        )


def _precedents(engine: Engine, slot: int, needs_time: bool = False) -> Precedents:
    is_whole = slot != SPARE or START_CODE in engine.streams.past(slot)
    assert engine.fields
    return Precedents(engine.fields.store, slot, is_whole, needs_time)


def _follow(engine: Engine, slot: int, targets: list[int], until: float) -> tuple[float, int]:
    codes = engine.alphabet.known_codes()
    is_target = np.zeros(engine.store.n_codes, bool)
    is_target[targets] = True
    with engine.streams.guests() as (_, first):
        engine.streams.table.reserve(first + 2 * lookahead.MOST_COPIES)
        return lookahead.follow(
            engine.address,
            queries.distribution.address,
            (slot, first),
            codes,
            is_target[codes],
            engine.reads_ring,
            until,
            np.empty(lookahead.MOST_WAYS, lookahead.WAY).view(np.recarray),
            np.empty(lookahead.MOST_COPIES, lookahead.COPY).view(np.recarray),
        )
