"""The rule of a pruned tree: its deepest context, smoothed toward the shorter ones.

The trie carries several nested trees at once, numbered from the largest. A node's mark is how many
of them it is in, and its note how many it is split in. Only `prequential` has more than one.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import levels
from streamctx.kernels.codes import END_CODE, GAP, START_CODE, TINY, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Entry, Layout, inline, kernel, view
from streamctx.kernels.trie import nodes, slots
from streamctx.kernels.trie.sweeping import EVENT

SPLITS = np.dtype([("splits", "i8")])

PRUNED = Layout(
    "Pruned",
    CORE,
    notes=SPLITS,
    chosen=int,  # the tree that predicts
    losses="f8",  # of each tree so far, in nats times `unit`; empty if there is only one
    trail=EVENT,  # a ring of the latest events, for `smc`
    n_trailed=int,
)


@inline
def backed_off(total: float, distinct: int) -> float:
    """The share that a context leaves to its parent, after Witten and Bell."""
    return distinct / (total + distinct) if total else 1.0


@inline
def _smoothed(shorter: float, count: float, total: float, distinct: int) -> float:
    share = backed_off(total, distinct)
    return max(share * shorter + (1 - share) * (count / total if total else 0.0), TINY)


@inline
def _levels_in(m: State, tree: int) -> int:
    n_levels = 1
    while n_levels < m.n_levels and m.marks[n_levels] > tree:
        n_levels += 1
    return n_levels


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(PRUNED, address)
    n_levels = _levels_in(m, m.chosen)
    going = 1.0
    for i in range(n_levels, m.n_levels):
        m.weights[i].count = 0.0
    for i in range(n_levels - 1, -1, -1):
        share = backed_off(m.totals[i] / m.unit, m.distincts[i])
        m.weights[i].count = going * (1 - share) / m.totals[i] if m.totals[i] else 0.0
        going *= share
    levels.leave_to_base(m, going)


@Entry
def add_to_trail(address: int, slot: int, code: int) -> None:
    m = view(PRUNED, address)
    event = m.trail[m.n_trailed % len(m.trail)]
    event.node = m.node
    event.code = code
    m.n_trailed += 1


@Entry
def add_to_losses(address: int, slot: int, code: int) -> None:
    m = view(PRUNED, address)
    p = levels.base(m, code)
    n_levels = _levels_in(m, 0)
    tree = len(m.losses) - 1
    best = math.inf
    for i in range(n_levels):
        p = _smoothed(p, m.counts[i] / m.unit, m.totals[i] / m.unit, m.distincts[i])
        deeper = m.marks[i + 1] if i + 1 < n_levels else 0
        loss = -m.unit * math.log(p) if tree >= deeper else 0.0
        while tree >= deeper:  # the trees whose context ends at this level
            m.losses[tree] += loss
            if m.losses[tree] < best:
                m.chosen = tree
                best = m.losses[tree]
            tree -= 1


@Entry
def split(address: int, lengths: int) -> None:
    m = view(PRUNED, address)
    m.notes[0].splits = m.marks[1] = m.notes[1].splits


@kernel
def mark(address: int, rows: np.ndarray, n_trees: np.ndarray) -> None:
    """Put each row's node in that many trees, and every other node in none."""
    m = view(PRUNED, address)
    for node in range(slots.n_numbers(m)):
        if slots.is_live(m, node) and (nodes.mark(m, node) or nodes.note(m, node)):
            nodes.set_mark(m, node, 0)
            nodes.set_note(m, node, 0)
    for index in range(1, len(rows)):
        if n_trees[index]:
            parent = rows[rows[index].parent].node
            nodes.set_mark(m, rows[index].node, n_trees[index])
            nodes.set_note(m, parent, max(nodes.note(m, parent), n_trees[index]))


@inline
def _position(keys: np.ndarray, starts: np.ndarray, group: int, key: int) -> int:
    """Where a key stands within its group of the sorted keys, or -1."""
    low, high = starts[group], starts[group + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return low if low < high and keys[low] == key else -1


@kernel
def score(
    branches: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    table: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    bases: np.ndarray,
    codes: np.ndarray,
    surprises: np.ndarray,
) -> None:
    """The same rule on a `Tree`'s own arrays, for the last `len(surprises)` codes."""
    branch_codes, branch_starts, children, rows = branches
    count_codes, count_starts, counts, totals = table
    first = len(codes) - len(surprises)
    for position in range(first, len(codes)):
        code, node, row, back = codes[position], 0, -1, position
        p = bases[max(code, 0)]
        while rows[node] >= 0:
            if rows[node] != row:
                row = rows[node]
                found = _position(count_codes, count_starts, row, code)
                count = counts[found] if found >= 0 else 0.0
                p = _smoothed(p, count, totals[row], count_starts[row + 1] - count_starts[row])
            back -= 1
            if back < 0:
                break
            older = START_CODE if codes[back] == END_CODE else codes[back]
            found = _position(branch_codes, branch_starts, node, older)
            if found < 0:
                break
            node = children[found]
        surprises[position - first] = np.nan if code == GAP else 0.0 - math.log2(min(p, 1.0))
