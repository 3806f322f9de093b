"""The questions of `kernels.queries`, for a model that has fields or times."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import queries, ranking, streams
from streamctx.kernels.codes import END_CODE, TINY, State
from streamctx.kernels.core import CORE, SPARE
from streamctx.kernels.fields import remembering
from streamctx.kernels.fields.candidates import code_in, has_too_many, lane_of
from streamctx.kernels.fields.layout import FIELDS, GUESTS
from streamctx.kernels.fields.step import factor
from streamctx.kernels.jit import Entry, call_float, call_int, inline, kernel, outline, view


@inline
def _bounded(chance: float) -> float:
    return min(max(chance, TINY), 1.0)


@Entry
def weigh(address: int, slot: int) -> float:
    f = view(FIELDS, view(CORE, address).fields)
    f.is_corrected = call_int(f.prepare, (address, slot))
    return f.novelty if f.is_corrected else call_float(f.plain_weigh, (address, slot))


@Entry
def chance_of(address: int, code: int) -> float:
    f = view(FIELDS, view(CORE, address).fields)
    chance = call_float(f.plain_chance_of, (address, code))
    return _bounded(chance * factor(f, lane_of(f, code))) if chance and f.is_corrected else chance


@outline
def _list_chances(m: State, slot: int) -> int:
    f = view(FIELDS, m.fields)
    if not call_int(f.prepare, (m.address, slot)):
        return call_int(f.plain_distribution, (m.address, slot))
    if has_too_many(m):
        call_int(f.plain_distribution, (m.address, slot))
    n_known = 0
    for code in range(END_CODE, m.n_codes):
        if m.symbols[code].known:
            lane = lane_of(f, code)
            chance = f.after[lane] if lane >= 0 else m.chances[n_known] * f.rest_factor
            m.chances[n_known] = _bounded(chance)
            n_known += 1
    return n_known


@Entry
def distribution(address: int, slot: int) -> int:
    return _list_chances(view(CORE, address), slot)


@Entry
def top(address: int, slot: int, k: int, n_excluded: int) -> int:
    """The codes that are no candidates keep their order, so the best are among the best before."""
    m = view(CORE, address)
    f = view(FIELDS, m.fields)
    if not (k and call_int(f.prepare, (address, slot))):
        return call_int(f.plain_top, (address, slot, k, n_excluded))
    n_lanes = GUESTS + f.n_guests
    n_others = call_int(f.plain_top, (address, slot, k + n_lanes, n_excluded)) if f.rest else 0
    m.n_excluded = n_excluded
    n_best = 0
    for place in range(n_others):
        if n_best < k and lane_of(f, m.choices[place]) < 0:
            m.choices[n_best] = m.choices[place]
            m.chances[n_best] = _bounded(m.chances[place] * f.rest_factor)
            n_best += 1
    for lane in range(n_lanes):
        chance = _bounded(f.after[lane])
        is_better = f.before[lane] > 0 and (n_best < k or chance > m.chances[k - 1])
        if is_better and not ranking.is_excluded(m, code_in(f, lane)):
            n_best = min(n_best + 1, k)
            ranking.insert(m, n_best, code_in(f, lane), chance)
    return n_best


@inline
def _draw(m: State, uniform: float) -> int:
    """After `_list_chances`."""
    drawn = index = 0
    for code in range(END_CODE, m.n_codes):
        if m.symbols[code].known:
            drawn = code
            uniform -= m.chances[index]
            index += 1
            if uniform < 0:
                break
    return drawn


@kernel
def sample(address: int, slot: int, uniforms: np.ndarray, codes: np.ndarray) -> int:
    m = view(CORE, address)
    f = view(FIELDS, m.fields)
    streams.copy(m, slot, SPARE)
    for i in range(len(uniforms)):
        _list_chances(m, slot)
        codes[i] = _draw(m, uniforms[i])
        if codes[i] == END_CODE:
            return i + 1
        streams.move(m, SPARE, codes[i])
        remembering.imagine(f, slot, SPARE, f.code_marks[codes[i]])
        slot = SPARE
    return len(uniforms)


@kernel
def _imagine_each(address: int, sources: np.ndarray, codes: np.ndarray, first: int) -> None:
    f = view(FIELDS, view(CORE, address).fields)
    for i in range(len(codes)):
        remembering.imagine(f, sources[i], first + i, f.code_marks[codes[i]])


def branch(address: int, sources: np.ndarray, codes: np.ndarray, first: int) -> None:
    queries.branch(address, sources, codes, first)
    _imagine_each(address, sources, codes, first)
