"""The rule of a pruned tree: its deepest context, smoothed toward the shorter ones.

The trie carries several nested trees at once, numbered from the largest. A node is in the first
`enters` of them and is split in the first `splits`. Only `prequential` has more than one.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.compiling import Entry, inline, kernel
from streamctx.kernels.layout import CORE, END_CODE, GAP, START_CODE, TINY, State
from streamctx.kernels.store import Layout, view

EVENT = np.dtype([("node", "i4"), ("code", "i4")])

PRUNED = Layout(
    "Pruned",
    CORE,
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
    while n_levels < m.n_levels and m.nodes[m.levels[n_levels].node].enters > tree:
        n_levels += 1
    return n_levels


@Entry
def weigh(address: int, slot: int) -> None:
    m = view(PRUNED, address)
    n_levels, going = _levels_in(m, m.chosen), 1.0
    for i in range(n_levels, m.n_levels):
        m.weights[i].count = 0.0
    for i in range(n_levels - 1, -1, -1):
        node = m.nodes[m.levels[i].node]
        share = backed_off(node.total / m.unit, node.distinct)
        m.weights[i].count = going * (1 - share) / node.total if node.total else 0.0
        going *= share
    m.novel, m.spread = (going, 0.0) if m.is_open else (0.0, going / m.n_known)


@Entry
def adapt(address: int, slot: int, code: int) -> None:
    m = view(PRUNED, address)
    if len(m.trail):
        event = m.trail[m.n_trailed % len(m.trail)]
        event.node, event.code = m.levels[m.n_levels - 1].node, code
        m.n_trailed += 1
        return
    p = 1.0 - m.symbols[code].known if m.is_open else 1 / m.n_known
    n_levels, tree, best = _levels_in(m, 0), len(m.losses) - 1, math.inf
    for i in range(n_levels):
        node = m.nodes[m.levels[i].node]
        p = _smoothed(p, m.levels[i].count / m.unit, node.total / m.unit, node.distinct)
        deeper = m.nodes[m.levels[i + 1].node].enters if i + 1 < n_levels else 0.0
        loss = -m.unit * math.log(p) if tree >= deeper else 0.0
        while tree >= deeper:  # the trees whose context ends at this level
            m.losses[tree] += loss
            if m.losses[tree] < best:
                m.chosen, best = tree, m.losses[tree]
            tree -= 1


@Entry
def split(address: int, upper: int, lower: int) -> None:
    node = view(CORE, address).nodes[lower]
    node.enters = node.splits


@kernel
def mark(address: int, rows: np.ndarray, n_trees: np.ndarray) -> None:
    """Put each row's node in that many trees, and every other node in none."""
    m = view(CORE, address)
    for index in range(m.n_nodes):
        if m.nodes[index].odds:  # both fields at once
            m.nodes[index].odds = 0.0
    for index in range(1, len(rows)):
        if n_trees[index]:
            node = m.nodes[rows[index].node]
            node.enters = n_trees[index]
            m.nodes[node.parent].splits = max(m.nodes[node.parent].splits, node.enters)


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
