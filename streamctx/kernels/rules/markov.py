"""The rule of a fixed-order Markov chain: add 1/2 to each count of the whole context."""

from __future__ import annotations

from streamctx.kernels.codes import State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Entry, inline, view


@inline
def n_outcomes(m: State) -> int:
    """In an open alphabet, "a new symbol" is one more."""
    return m.n_known + m.is_open


@inline
def add_half(m: State, i: int, share: float) -> None:
    """Give a share of the probability to the add-1/2 estimate of level i."""
    each = share / (m.totals[i] / m.unit + n_outcomes(m) / 2)
    m.weights[i].count = each / m.unit
    m.spread += each / 2


@inline
def finish(m: State, unseen: float) -> None:
    """Give the last share to a context that never occurred."""
    m.spread += unseen / n_outcomes(m)
    m.novel = m.spread * m.is_open


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(CORE, address)
    for i in range(m.n_levels):
        m.weights[i].count = 0.0
    m.spread = 0.0
    has_occurred = m.length == m.reach
    add_half(m, m.n_levels - 1, 1.0 * has_occurred)
    finish(m, 1.0 - has_occurred)
