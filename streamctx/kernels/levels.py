"""The levels of a stream's context, and what a rule's weights make of them."""

from __future__ import annotations

from streamctx.kernels.codes import State
from streamctx.kernels.jit import call_int, inline
from streamctx.kernels.trie import paths


@inline
def find(m: State, slot: int, code: int) -> None:
    """After `streams.stand`."""
    paths.find(m, call_int(m.place, (m.address, slot)) if m.place else m.node, code)


@inline
def fill(m: State, slot: int, code: int) -> None:
    find(m, slot, code)
    paths.unpack(m)


@inline
def share(m: State, i: int, code: int, count: float, repeats: float) -> float:
    """What level `i` adds to the probability of a code that it has counted so."""
    weight = m.weights[i]
    total = weight.count * count + weight.seen * (count > 0)
    if m.repeating:
        total += weight.repeat * repeats
    return total + weight.last * (m.lasts[i] == code)


@inline
def mass(m: State, i: int) -> float:
    """The sum of `share` over all codes."""
    weight = m.weights[i]
    total = weight.count * m.totals[i] + weight.seen * m.distincts[i] + weight.last
    return total + weight.repeat * m.notes[i].repeats if m.repeating else total


@inline
def leave_to_base(m: State, probability: float) -> None:
    """What no level took is for a new symbol; in a closed alphabet, for all the symbols alike."""
    m.novel = probability if m.is_open else 0.0
    m.spread = 0.0 if m.is_open else probability / m.n_known


@inline
def base(m: State, code: int) -> float:
    """A code's part of that."""
    return 1.0 - m.symbols[code].known if m.is_open else 1 / m.n_known
