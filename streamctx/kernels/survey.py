"""List the part of a trie that pruning must consider, parents first and siblings together."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import tables
from streamctx.kernels.compiling import inline, kernel
from streamctx.kernels.layout import CORE, ROOT, TINY, Record, State
from streamctx.kernels.machine import prefetch
from streamctx.kernels.store import view

ROW = np.dtype(
    [
        ("gain", "f8"),  # nats saved on its observations by its own frequencies over its parent's
        ("total", "f8"),
        ("node", "i4"),
        ("parent", "i4"),  # a row
        ("distinct", "i4"),
        ("depth", "i2"),
        ("optional", "?"),  # its shortest context begins with START
        ("forks", "?"),  # it has a child that is not optional
    ]
)


@kernel
def mark_openings(address: int, optional: np.ndarray) -> None:
    """Flag the nodes whose shortest context begins with START."""
    m = view(CORE, address)
    seen = np.zeros(m.n_nodes, np.bool_)
    stack = np.empty(m.n_nodes, np.int32)
    stack[0], height = m.start, int(m.start != ROOT)
    while height:
        height -= 1
        node = m.nodes[stack[height]]
        optional[stack[height]] = node.depth == m.nodes[node.parent].depth + 1
        for place in range(tables.width(node)):
            after = tables.successor(m, node, place)[2]
            if m.nodes[after].depth == node.depth + 1 and not seen[after]:
                stack[height], seen[after] = after, True
                height += 1


@inline
def _listed(node: Record, tree: int) -> bool:
    return (node.total > 0) & ((tree < 0) | (node.enters > tree))


@kernel
def index_children(address: int, tree: int, starts: np.ndarray, children: np.ndarray) -> None:
    """Node i's children that have counts are `children[starts[i] : starts[i + 1]]`.

    Unless `tree` is -1, only those that a `ContextTree` has marked as in that tree are listed.
    """
    m = view(CORE, address)
    for index in range(1, m.n_nodes):
        prefetch(starts, m.nodes[min(index + 24, m.n_nodes - 1)].parent)
        starts[m.nodes[index].parent] += _listed(m.nodes[index], tree)
    for index in range(m.n_nodes):
        starts[index + 1] += starts[index]
    for index in range(m.n_nodes - 1, 0, -1):
        prefetch(starts, m.nodes[max(index - 32, 0)].parent)
        prefetch(children, starts[m.nodes[max(index - 16, 0)].parent])
        node = m.nodes[index]
        if _listed(node, tree):
            starts[node.parent] -= 1
            children[starts[node.parent]] = index


@inline
def _gain(m: State, node: Record, parent: Record) -> float:
    gain = 0.0
    for place in range(tables.width(node)):
        code, count, _ = tables.successor(m, node, place)
        if count:
            above = max(tables.find(m, parent, code)[0], count)
            gain += count * math.log(max(count * parent.total / (above * node.total), TINY))
    return gain / m.unit if gain > 1e-13 * node.total else 0.0  # the rest is rounding


@kernel
def list_rows(
    address: int,
    starts: np.ndarray,
    children: np.ndarray,
    optional: np.ndarray,
    floor: float,
    by_leaf: bool,
    widest_free: int,
    rows: np.ndarray,
) -> int:
    """Fill in the rows, leaving out splits that cannot gain enough. Returns how many.

    A subtree gains at most its root's log-loss. It must gain over `floor`, or with `by_leaf` that
    much for each leaf that it adds. Under some costs, splitting a node of more than `widest_free`
    successors may be free. A negative floor keeps every node.
    """
    m = view(CORE, address)
    rows[0].node, n_rows, index = ROOT, 1, 0
    while index < n_rows:
        far, near = rows[min(index + 24, n_rows - 1)], rows[min(index + 12, n_rows - 1)]
        prefetch(m.nodes, far.node)
        prefetch(m.nodes, rows[far.parent].node)
        prefetch(starts, far.node)
        prefetch(children, starts[near.node])
        for ahead in m.nodes[near.node], m.nodes[rows[near.parent].node]:
            prefetch(m.entries, ahead.link * (ahead.bits > 0))
        row = rows[index]
        node = m.nodes[row.node]
        row.total, row.distinct, row.depth = node.total / m.unit, node.distinct, node.depth
        row.gain = _gain(m, node, m.nodes[node.parent]) if index else 0.0
        first, last = starts[row.node], starts[row.node + 1]
        if first < last and (node.distinct > 1 or floor < 0):
            most = row.total * math.log(node.distinct) if node.distinct <= widest_free else math.inf
            n_regular = 0
            if most > floor or last - first <= 2:
                for place in range(first, last):
                    n_regular += not optional[children[place]]
            least = floor * (n_regular - 1 if by_leaf else 1)
            row.forks = n_regular > 0 and (most > least or floor < 0)
            for place in range(first, last if row.forks or floor < 0 else first):
                child = rows[n_rows]
                child.node, child.parent = children[place], index
                child.optional = optional[child.node]
                n_rows += 1
        index += 1
    return n_rows


@kernel
def gather_counts(address: int, nodes: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> None:
    """List the counts of some nodes. A key is the node's place * n_codes + the code."""
    m = view(CORE, address)
    filled = 0
    for index in range(len(nodes)):
        node = m.nodes[nodes[index]]
        for place in range(tables.width(node)):
            code, count, _ = tables.successor(m, node, place)
            if count:
                keys[filled], counts[filled] = index * m.n_codes + code, count / m.unit
                filled += 1


@kernel
def spell(
    sources: np.ndarray,
    codes: np.ndarray,
    nodes: np.ndarray,
    skipped: np.ndarray,
    lengths: np.ndarray,
    letters: np.ndarray,
) -> None:
    """Write each node's context of a length, newest code first, less the `skipped` newest."""
    filled = 0
    for index in range(len(nodes)):
        node = nodes[index]
        for age in range(lengths[index]):
            if age >= skipped[index]:
                letters[filled] = codes[node]
                filled += 1
            node = max(sources[node], ROOT)
