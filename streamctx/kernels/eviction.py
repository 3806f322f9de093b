"""Drop nodes and symbols from a trie, and pack what stays, in place.

Counts in a kept node stay. A kept node needs its parent, and an edge from another kept node.
Where the source of its longest contexts has gone, it keeps only the shorter ones.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import streams, tables, trie
from streamctx.kernels.compiling import inline, kernel, outline
from streamctx.kernels.layout import (
    CORE,
    ENTRY_BYTES,
    NODE_BYTES,
    ROOT,
    UNKNOWN,
    Record,
    State,
)
from streamctx.kernels.store import view

GRADES = 256
DROPPED, UNDECIDED, DECIDING = -1, -2, -3  # in place of a new depth


@inline
def _grade(m: State, count: float, stamp: int, horizon: int) -> int:
    """The logarithm of how often something is expected back: its count over its age."""
    age = (m.n_seen - stamp) & 0xFFFFFFFF
    rate = (count / m.unit if count else 1.0) * horizon / (age + horizon)
    return int(min(max(0.0, 96 + 6 * math.log2(rate)), GRADES - 1.0))


@kernel
def grade_nodes(address: int, grades: np.ndarray, sizes: np.ndarray) -> None:
    m = view(CORE, address)
    for index in range(m.n_nodes):
        node = m.nodes[index]
        grades[index] = _grade(m, node.total, node.stamp, m.n_nodes // 4 + 1)
        sizes[index] = NODE_BYTES + (node.bits and tables.block_size(node.bits) * ENTRY_BYTES)


@kernel
def grade_symbols(address: int, grades: np.ndarray) -> None:
    m = view(CORE, address)
    for code in range(m.n_codes):
        count = tables.find(m, m.nodes[ROOT], code)[0]
        grades[code] = _grade(m, count, m.symbols[code].stamp, m.n_codes // 4 + 1)


@kernel
def choose(grades: np.ndarray, sizes: np.ndarray, allowance: int, wanted: np.ndarray) -> None:
    """Want the best grades that fit the allowance, and among equals the latest."""
    totals = np.zeros(GRADES, np.int64)
    for index in range(len(grades)):
        totals[grades[index]] += sizes[index]
    least = GRADES - 1
    while least >= 0 and totals[least] <= allowance:
        allowance -= totals[least]
        least -= 1
    for index in range(len(grades) - 1, -1, -1):
        if grades[index] == least:
            allowance -= sizes[index]
        wanted[index] = grades[index] > least or (grades[index] == least and allowance >= 0)


@outline
def _shorter_source(m: State, source: int, target: int) -> int:
    """The parent of a source, if it leads to the same target; else -1."""
    node = m.nodes[source]
    for place in range(tables.width(node)):
        code, _, after = tables.successor(m, node, place)
        if after == target and tables.find(m, m.nodes[node.parent], code)[2] == target:
            return node.parent
    return -1


@kernel
def settle_depths(address: int, sources: np.ndarray, depths: np.ndarray, stack: np.ndarray) -> None:
    """Turn each UNDECIDED in `depths` into the depth that the node can keep, or DROPPED."""
    m = view(CORE, address)
    for first in range(m.n_nodes):
        stack[0], height = first, int(depths[first] == UNDECIDED)
        while height:
            index = stack[height - 1]
            node, source, depths[index] = m.nodes[index], sources[index], DECIDING
            waiting = node.parent if depths[node.parent] == UNDECIDED or source < 0 else source
            if depths[waiting] == UNDECIDED:
                stack[height] = waiting
                height += 1
            elif source >= 0 and depths[source] == DROPPED:
                sources[index] = _shorter_source(m, source, index)
            else:
                depth = min(depths[source] + 1, node.depth) if source >= 0 else DROPPED
                depths[index] = depth if 0 <= depths[node.parent] < depth else DROPPED
                height -= 1


@kernel
def renumber(address: int, depths: np.ndarray, node_map: np.ndarray) -> None:
    """Each kept node's new number. A dropped one gets -1 less its nearest kept ancestor's."""
    m = view(CORE, address)
    n_kept = 0
    for index in range(m.n_nodes):
        node_map[index] = n_kept
        n_kept += depths[index] >= 0
    for index in range(m.n_nodes):
        ancestor = index
        while depths[ancestor] < 0:
            ancestor = m.nodes[ancestor].parent
        if ancestor != index:
            node_map[index] = -1 - node_map[ancestor]


@outline
def _repack(m: State, node: Record, kept: np.ndarray, n_kept: int) -> None:
    """Give a node these entries, in the smallest table that suits them."""
    bits = 0
    while bits < node.bits and n_kept > (1 << bits if bits <= 3 else 3 << bits - 2):
        bits += 1
    node.bits, node.link, node.total, node.distinct = 0, ROOT, 0.0, 0
    if bits:
        tables.new_block(m, node, bits)
    elif not n_kept:
        node.last = UNKNOWN
    repeats = 0.0
    for index in range(n_kept):
        entry = kept[index]
        node.total += entry.count
        node.distinct += entry.count > 0
        repeats += entry.repeats
        if bits:
            tables.put(m, node, entry)
            if entry.count and node.last == UNKNOWN:
                node.last = entry.symbol
        else:
            node.last, node.link = entry.symbol, entry.after
    if m.repeating:
        node.repeats = repeats


@kernel
def pack(
    address: int, depths: np.ndarray, node_map: np.ndarray, code_map: np.ndarray, kept: np.ndarray
) -> None:
    """Move kept nodes and their entries to the front. `kept` has room for any node's entries."""
    m = view(CORE, address)
    owners = np.zeros(m.n_entries // 2, np.int32)  # blocks begin at even places
    n_kept = 0
    for index in range(m.n_nodes):
        if depths[index] >= 0:
            m.nodes[n_kept] = m.nodes[index]
            node = m.nodes[n_kept]
            n_kept += 1
            node.parent, node.depth = node_map[node.parent], depths[index]
            node.last = code_map[node.last]
            if node.bits:
                owners[node.link // 2] = n_kept
            else:
                node.link = max(node_map[node.link], ROOT)
                if node.last == UNKNOWN or not (node.total or node.link):
                    _repack(m, node, kept, 0)
    m.n_nodes, m.n_entries, m.widest, m.n_levels, m.start = n_kept, 0, 0, 0, node_map[m.start]
    for owner in owners:  # in the order of their blocks, so none is overwritten before it is read
        if owner:
            node, n_kept = m.nodes[owner - 1], 0
            for index in range(node.link, node.link + tables.width(node)):
                entry = m.entries[index]
                entry.symbol, entry.after = code_map[entry.symbol], max(node_map[entry.after], ROOT)
                if entry.symbol != UNKNOWN and (entry.count or entry.after):
                    kept[n_kept] = entry
                    n_kept += 1
            _repack(m, node, kept, n_kept)


@kernel
def relocate(address: int, node_map: np.ndarray, code_map: np.ndarray, recoded: bool) -> None:
    """After `pack`: move each open stream back to a context that is still there."""
    m = view(CORE, address)
    for slot in range(len(m.streams)):
        stream = m.streams[slot]
        if stream.used:
            for age in range(1, stream.held + 1 if recoded else 0):
                position = streams.ring_position(m, slot, age)
                m.rings[position] = code_map[m.rings[position]]
                if m.rings[position] == UNKNOWN:
                    stream.held = age - 1
                    break
            node = node_map[stream.node]
            stream.node = node if node >= 0 else -1 - node
            stream.length = min(stream.length, stream.held)
            node = trie.holder(m, stream)
            if m.nodes[node].depth > stream.length:
                node = m.nodes[node].parent
            stream.node, stream.length, stream.reach = (
                node,
                m.nodes[node].depth,
                m.nodes[node].depth,
            )


@kernel
def fade(address: int, factor: float, least: float) -> None:
    """Multiply every count. One that falls under `least` becomes 0, except at the root."""
    m = view(CORE, address)
    for index in range(m.n_nodes):
        node = m.nodes[index]
        floor = least if index == ROOT else 0.0
        if node.bits:
            for place in range(node.link, node.link + tables.width(node)):
                entry = m.entries[place]
                if entry.count:
                    lasts = entry.count * factor >= least
                    entry.count = entry.count * factor if lasts else floor
                    entry.repeats *= factor * lasts
        elif node.total:
            lasts = node.total * factor >= least
            node.total = node.total * factor if lasts else floor
            node.distinct = node.total > 0
            if m.repeating:
                node.repeats *= factor * lasts
        if node.bits:  # `pack` must follow, to sum the blocks again
            node.total *= factor * (node.total * factor >= least)
