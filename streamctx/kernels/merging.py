"""Add one trie to another: grow its contexts without counts, then pour its counts in."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import stepping, tables
from streamctx.kernels.compiling import inline, kernel
from streamctx.kernels.layout import CORE, INLINE, ROOT, Record, State
from streamctx.kernels.machine import prefetch
from streamctx.kernels.store import view

UNMAPPED, UNREACHABLE = -1, -2


@kernel
def graft(
    address: int, sources: np.ndarray, codes: np.ndarray, node_map: np.ndarray, first: int
) -> int:
    """Find or grow the node here for each node of the other trie, from `first` on.

    Returns how far it got, which is short of the end if it ran out of room.
    """
    m = view(CORE, address)
    stack = np.empty(len(sources) + 1, np.int32)
    for index in range(first, len(sources)):
        if index + 4 < len(sources):
            prefetch(m.nodes, node_map[max(sources[index + 4], 0)])
        stack[0], height = index, 1
        while node_map[stack[height - 1]] == UNMAPPED:  # back to a source that has its node
            node_map[stack[height - 1]] = UNREACHABLE  # and stays so, if this comes full circle
            if sources[stack[height - 1]] >= 0:
                stack[height] = sources[stack[height - 1]]
                height += 1
        node = node_map[stack[height - 1]]
        for place in range(height - 2 if node >= 0 else INLINE, -1, -1):
            node = stepping.extend(m, address, node, codes[stack[place]])
            if node < 0:
                for waiting in range(place + 1):
                    node_map[stack[waiting]] = UNMAPPED
                return index
            node_map[stack[place]] = node
    return len(sources)


@inline
def _pour_node(
    m: State, other: State, node: Record, theirs: Record, code_map: np.ndarray, scale: float
) -> bool:
    for place in range(tables.width(theirs)):
        code, count, _ = tables.successor(other, theirs, place)
        if count and scale:
            tables.add(
                m,
                node,
                tables.probe(m, node, code_map[code])[0] if node.bits else INLINE,
                count * scale,
            )
        elif count:
            m.need = tables.block_size(node.bits + 1)
            if stepping.lacks_room(m):
                return False
            tables.insert(m, node, code_map[code])
    if scale and theirs.total:
        node.last, node.streak = code_map[theirs.last], theirs.streak
        node.stamp = theirs.stamp + m.n_seen
    return True


@kernel
def pour(
    address: int, source: int, node_map: np.ndarray, code_map: np.ndarray, scale: float, first: int
) -> int:
    """Add each of the other trie's nodes to all the nodes here that share its range of lengths.

    Call it first with a scale of 0, which only makes places for the counts and can be resumed
    like `graft`.
    """
    m, other = view(CORE, address), view(CORE, source)
    for index in range(first, other.n_nodes):
        if index + 8 < other.n_nodes:
            prefetch(m.nodes, node_map[index + 8])
            prefetch(other.nodes, other.nodes[index + 8].parent)
        theirs, here = other.nodes[index], node_map[index]
        shortest = other.nodes[theirs.parent].depth + 1 if index else 0
        while here >= 0 and m.nodes[here].depth >= shortest:
            if not _pour_node(m, other, m.nodes[here], theirs, code_map, scale):
                return index
            here = m.nodes[here].parent if here != ROOT else -1
    return other.n_nodes


@kernel
def derive_repeats(address: int) -> None:
    """Work out Kneser-Ney counts from the counts alone.

    A child passes only its first sight of a symbol up to its parent, so a node's repeats are its
    own sights beyond the first, less those of its children.
    """
    m = view(CORE, address)
    # In float64, since large counts nearly cancel: the entries' first, and then the inline ones.
    repeats = np.zeros(m.n_entries + m.n_nodes)
    for index in range(m.n_nodes):
        prefetch(m.nodes, m.nodes[min(index + 8, m.n_nodes - 1)].parent)
        node = m.nodes[index]
        parent = m.nodes[node.parent]
        for place in range(tables.width(node)):
            code, count, _ = tables.successor(m, node, place)
            if count > m.unit:
                repeats[node.link + place if node.bits else m.n_entries + index] += count - m.unit
                if index != ROOT:
                    above = (
                        tables.probe(m, parent, code)[0]
                        if parent.bits
                        else m.n_entries + node.parent
                    )
                    repeats[above] -= count - m.unit
    for index in range(m.n_nodes):
        node = m.nodes[index]
        total = max(repeats[m.n_entries + index], 0.0)
        for place in range(node.link, node.link + tables.width(node) * (node.bits > 0)):
            m.entries[place].repeats = max(repeats[place], 0.0) if m.entries[place].count else 0.0
            total += m.entries[place].repeats
            if node.bits >= tables.WIDE_BITS:
                tables.raise_peaks(m, node, place)
        node.repeats = total
