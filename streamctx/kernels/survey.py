"""List the part of a trie that pruning must consider, parents first and siblings together."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.codes import TINY, UNKNOWN, State
from streamctx.kernels.jit import inline, kernel, prefetch, view
from streamctx.kernels.trie import nodes, slots
from streamctx.kernels.trie.records import ROOT, TRIE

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
    m = view(TRIE, address)
    seen = np.zeros(len(optional), np.bool_)
    stack = np.empty(len(optional), np.int32)
    stack[0] = m.start
    height = int(m.start != ROOT)
    while height:
        height -= 1
        node = stack[height]
        depth = nodes.depth(m, node)
        optional[node] = depth == nodes.depth(m, nodes.parent(m, node)) + 1
        for offset in range(nodes.width(m, node)):
            after = slots.resolve(m, nodes.edge(m, node, offset))
            if nodes.depth(m, after) == depth + 1 and not seen[after]:
                seen[after] = True
                stack[height] = after
                height += 1


@inline
def _is_listed(m: State, node: int, tree: int, depths: np.ndarray) -> bool:
    if not slots.is_live(m, node) or (len(depths) and depths[node] < 0):
        return False
    return nodes.distinct(m, node) > 0 and nodes.mark(m, node) > tree


@kernel
def index_children(
    address: int, tree: int, depths: np.ndarray, starts: np.ndarray, children: np.ndarray
) -> None:
    """Node i's children that have counts are `children[starts[i] : starts[i + 1]]`.

    Unless `tree` is -1, only those that a `ContextTree` has marked as in that tree are listed.
    `depths` are those of `trie.sources`, or empty if nothing was ever swept away.
    """
    m = view(TRIE, address)
    parents = np.full(len(children) + 32, -1, np.int32)
    for node in range(ROOT + 1, len(children)):
        if _is_listed(m, node, tree, depths):
            parents[node] = nodes.parent(m, node)
    for node in range(len(children)):
        prefetch(starts, parents[node + 32])
        if parents[node] >= 0:
            starts[parents[node]] += 1
    for node in range(len(children)):
        starts[node + 1] += starts[node]
    for node in range(len(children) - 1, ROOT, -1):
        prefetch(starts, parents[max(node - 64, 0)])
        prefetch(children, starts[max(parents[max(node - 32, 0)], 0)])
        if parents[node] >= 0:
            starts[parents[node]] -= 1
            children[starts[parents[node]]] = node


@inline
def _gain(m: State, node: int, parent: int) -> float:
    total = nodes.total(m, node)
    ratio = nodes.total(m, parent) / total
    gain = 0.0
    for offset in range(nodes.width(m, node)):
        code, count = nodes.successor(m, node, offset)
        if count:
            above = max(nodes.count(m, parent, code), count)
            gain += count * math.log(max(count * ratio / above, TINY))
    rounding = 1e-13 if m.growth == 1 else 1e-5
    return gain / m.unit if gain > rounding * total else 0.0


@kernel
def list_rows(
    address: int,
    family: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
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
    m = view(TRIE, address)
    starts, children, optional, depths = family
    rows[0].node = ROOT
    n_rows = 1
    index = 0
    while index < n_rows:
        far = rows[min(index + 24, n_rows - 1)]
        nodes.fetch(m, far.node)
        nodes.fetch(m, rows[far.parent].node)
        prefetch(starts, far.node)
        near = rows[min(index + 12, n_rows - 1)]
        nodes.fetch_entry(m, near.node, UNKNOWN)
        nodes.fetch_entry(m, rows[near.parent].node, UNKNOWN)
        prefetch(children, starts[near.node])
        row = rows[index]
        row.total = nodes.total(m, row.node) / m.unit
        row.distinct = nodes.distinct(m, row.node)
        row.depth = depths[row.node] if len(depths) else nodes.depth(m, row.node)
        row.gain = _gain(m, row.node, rows[row.parent].node) if index else 0.0
        first = starts[row.node]
        last = starts[row.node + 1]
        if first < last and (row.distinct > 1 or floor < 0):
            most = row.total * math.log(row.distinct) if row.distinct <= widest_free else math.inf
            n_regular = 0
            if most > floor or last - first <= 2:
                for place in range(first, last):
                    n_regular += not optional[children[place]]
            least = floor * (n_regular - 1 if by_leaf else 1)
            row.forks = n_regular > 0 and (most > least or floor < 0)
            for place in range(first, last if row.forks or floor < 0 else first):
                child = rows[n_rows]
                child.node = children[place]
                child.parent = index
                child.optional = optional[child.node]
                n_rows += 1
        index += 1
    return n_rows


@kernel
def gather_counts(address: int, numbers: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> None:
    """List the counts of some nodes. A key is the node's place * n_codes + the code."""
    m = view(TRIE, address)
    filled = 0
    for index, node in enumerate(numbers):
        nodes.fetch(m, numbers[min(index + 16, len(numbers) - 1)])
        nodes.fetch_entry(m, numbers[min(index + 8, len(numbers) - 1)], UNKNOWN)
        for offset in range(nodes.width(m, node)):
            code, count = nodes.successor(m, node, offset)
            if count:
                keys[filled] = index * m.n_codes + code
                counts[filled] = count / m.unit
                filled += 1


@kernel
def spell(
    sources: np.ndarray,
    codes: np.ndarray,
    numbers: np.ndarray,
    skipped: np.ndarray,
    lengths: np.ndarray,
    letters: np.ndarray,
) -> None:
    """Write each node's context of a length, newest code first, less the `skipped` newest."""
    filled = 0
    for index, node in enumerate(numbers):
        for age in range(lengths[index]):
            if age >= skipped[index]:
                letters[filled] = codes[node]
                filled += 1
            node = max(sources[node], ROOT)


@inline
def _log_kt(m: State, node: int, taken: np.ndarray, half: float) -> float:
    """The log KT probability of a node's counts less those `taken`, which it clears."""
    total = log_p = 0.0
    for offset in range(nodes.width(m, node)):
        code, count = nodes.successor(m, node, offset)
        count = (count - taken[code]) / m.unit
        taken[code] = 0.0
        if count > 1e-9:
            log_p += math.lgamma(count + 0.5) - math.lgamma(0.5)
            total += count
    return log_p + math.lgamma(half) - math.lgamma(total + half) if total else 0.0


@kernel
def kt_terms(address: int, rows: np.ndarray, half: float, terms: np.ndarray) -> None:
    """For each row, the log KT probabilities of its counts and of those its children leave."""
    m = view(TRIE, address)
    taken = np.zeros(m.n_codes)
    child = 1
    for index in range(len(rows)):
        terms[0, index] = terms[1, index] = _log_kt(m, rows[index].node, taken, half)
        first = child
        while child < len(rows) and rows[child].parent == index:
            for offset in range(nodes.width(m, rows[child].node)):
                code, count = nodes.successor(m, rows[child].node, offset)
                taken[code] += count
            child += 1
        if child > first:
            terms[1, index] = _log_kt(m, rows[index].node, taken, half)
