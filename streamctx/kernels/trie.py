"""The path-compressed suffix-count trie.

A node's parent is its context less the oldest symbols, and each successor has an edge to the node
of context + symbol, which makes the trie a suffix automaton of bounded depth. A step works on the
path from the root to the current context, `m.levels`. The edges of that path are the next path,
so its nodes are all known before any is read, and their cache misses overlap.

Every change keeps `parent.depth < depth <= max_depth`, whatever the edges say. That alone bounds
each walk, so a snapshot with false edges can mispredict but never crash.
"""

from __future__ import annotations

from streamctx.kernels import tables
from streamctx.kernels.compiling import inline, outline
from streamctx.kernels.layout import ABSENT, END_CODE, INLINE, ROOT, UNKNOWN, Record, State
from streamctx.kernels.machine import call_void, pick, prefetch


@outline
def climb(m: State, node: int) -> None:
    """Make the path that ends at a node."""
    n_levels, above = 1, node
    while above != ROOT:
        above = m.nodes[above].parent
        n_levels += 1
    m.n_levels = n_levels
    for i in range(n_levels - 1, -1, -1):
        m.levels[i].node = node
        node = m.nodes[node].parent


@inline
def locate(m: State, node: int) -> None:
    """Make sure that the path ends at `node`."""
    above, stray = ROOT, m.n_levels == 0
    for i in range(1, m.n_levels):
        stray |= m.nodes[m.levels[i].node].parent != above
        above = m.levels[i].node
    if stray or above != node:
        climb(m, node)


@inline
def _read_levels(m: State, code: int) -> bool:
    """False if the path turns out not to be a chain of parents."""
    nodes, levels, entries = m.nodes, m.levels, m.entries
    doubled, n_counted, above, stray = 0, 0, ROOT, 0
    for i in range(m.n_levels):
        level = levels[i]
        node = nodes[level.node]
        stray |= node.parent ^ above
        above = level.node
        if node.bits:
            index, tries = tables.probe(m, node, code)
            entry = entries[index]
            symbol = entry.symbol
            count, repeats, after = entry.count, entry.repeats, entry.after
        else:
            index, tries, symbol = INLINE, 0, node.last
            count, repeats, after = node.total, node.repeats, node.link
        if symbol == code:
            level.entry, level.count, level.repeats, level.after = index, count, repeats, after
            n_counted += count > 0
            prefetch(nodes, after)
        else:
            level.entry, level.count, level.repeats, level.after = ABSENT, 0.0, 0.0, ROOT
            doubled += pick(
                tables.has_room(node, symbol, tries), 0, tables.block_size(node.bits + 1)
            )
    m.need = 2 * doubled + m.widest  # a cut copies one block, which may just have doubled
    m.n_counted = n_counted
    return not stray


@inline
def look_up(m: State, node: int, code: int) -> None:
    """Make the path to a node, with what each level knows of a code; and set `m.need`."""
    ready = m.n_levels > 0 and m.levels[m.n_levels - 1].node == node
    while True:
        if not ready:
            climb(m, node)
        ready = False
        if _read_levels(m, code):
            break


@inline
def counted_levels(m: State) -> int:
    """How many levels have seen any symbol. Those that have not are the deepest."""
    n_levels = m.n_levels
    while n_levels and m.nodes[m.levels[n_levels - 1].node].total == 0:
        n_levels -= 1
    return n_levels


@inline
def _new_node(m: State, parent: int, depth: int) -> None:
    node = m.nodes[m.n_nodes]
    node.total, node.odds, node.parent, node.link, node.last = 0.0, 0.0, parent, ROOT, UNKNOWN
    node.distinct, node.stamp, node.depth, node.bits, node.streak = 0, m.n_seen, depth, 0, 0
    m.n_nodes += 1


@inline
def _plan_edges(m: State) -> tuple[int, int, int]:
    """Point each level's `after` at the node of its context + the code, adding at most two.

    Returns the first level whose edge changed; and the node that must be cut and its new parent,
    or two zeros.
    """
    nodes, levels = m.nodes, m.levels
    top = deepest = m.n_levels - 1
    if top and nodes[levels[top - 1].node].depth >= m.max_depth - 1:
        top -= 1  # the deepest context's oldest symbol is about to leave the window
    known = top
    while known >= 0 and levels[known].after == ROOT:
        known -= 1
    parent = lower = upper = ROOT
    changed = known + 1
    if known >= 0:
        parent = int(levels[known].after)
        target = nodes[parent]
        depth = min(nodes[levels[known].node].depth + 1, m.max_depth)
        if target.depth > depth and nodes[target.parent].depth < depth:
            lower, upper = parent, m.n_nodes
            _new_node(m, target.parent, depth)
            parent = upper
            while changed and levels[changed - 1].after == lower:
                changed -= 1
                levels[changed].after = upper
    if known < top:
        leaf, depth = parent, min(nodes[levels[top].node].depth + 1, m.max_depth)
        if depth > nodes[parent].depth:
            leaf = m.n_nodes
            _new_node(m, parent, depth)
        for i in range(known + 1, top + 1):
            levels[i].after = leaf
    levels[deepest].after = levels[top].after
    return changed, lower, upper


@outline
def _cut(m: State, address: int, lower: int, upper: int) -> None:
    """Give the shorter contexts of `lower` a node of their own, with the same successors."""
    original, copy = m.nodes[lower], m.nodes[upper]
    depth = copy.depth
    m.nodes[upper] = original
    copy.depth, original.parent = depth, upper
    if original.bits:
        size, copy.link = tables.block_size(original.bits), m.n_entries
        for offset in range(size):
            m.entries[copy.link + offset] = m.entries[original.link + offset]
        m.n_entries += size
    if m.split:
        call_void(m.split, (address, upper, lower))


@inline
def prefetch_next(m: State) -> None:
    """A while after `look_up`, the next path's nodes are here: start loading their entries."""
    nodes, levels, entries, code = m.nodes, m.levels, m.entries, m.upcoming
    for i in range(2, m.n_counted):
        node = nodes[levels[i].after]
        prefetch(entries, pick(node.bits > 0, node.link + (code & tables.width(node) - 1), 0))


@inline
def grow(m: State, address: int, code: int, amount: float) -> int:
    """After `look_up`: count the code at every level, and move to the next context's node.

    An amount of 0 adds the nodes and edges alone.
    """
    nodes, levels = m.nodes, m.levels
    changed, lower, upper = (m.n_levels, ROOT, ROOT) if code == END_CODE else _plan_edges(m)
    for i in range(min(changed, m.n_counted), m.n_levels):
        level = levels[i]
        node = nodes[level.node]
        if level.entry == ABSENT:
            level.entry = tables.insert(m, node, code)
        if level.entry == INLINE:
            node.link = level.after
        else:
            m.entries[level.entry].after = level.after
        node.distinct += (level.count == 0) & (amount > 0)
    stamp, previous, n_next = m.n_seen, ROOT, 0
    for i in range(m.n_levels):
        level = levels[i]
        node, after = nodes[level.node], level.after
        if amount:
            tables.add_again(m, node, level.entry, amount)
            node.last, node.stamp = code, stamp
        # The next path is the edges without their repeats. It trails this one by a level.
        levels[n_next].node = previous
        n_next += after != previous
        previous = after
    levels[n_next].node = previous
    m.n_levels = min(n_next, m.max_depth) + 1
    if upper:
        _cut(m, address, lower, upper)
    return previous


@inline
def follow(m: State, stream: Record) -> None:
    """After `look_up`: move to the longest context that exists, and change nothing."""
    levels = m.levels
    source, previous, n_next = -1, ROOT, 0
    for i in range(m.n_levels):
        after = levels[i].after
        if after == ROOT:
            break
        source = levels[i].node
        levels[n_next].node = previous
        n_next += after != previous
        previous = after
    levels[n_next].node = previous
    m.n_levels = min(n_next, m.max_depth) + 1
    stream.node = previous
    if source < 0:
        stream.length = 0
    else:
        stream.length = min(min(m.nodes[source].depth, stream.length) + 1, m.max_depth)


@outline
def walk(m: State, stream: Record, code: int) -> None:
    """The same move as `follow`, touching only the nodes that it must."""
    node, length = int(stream.node), int(stream.length)
    after = tables.find(m, m.nodes[node], code)[2]
    while after == ROOT and node != ROOT:
        node = m.nodes[node].parent
        length = m.nodes[node].depth
        after = tables.find(m, m.nodes[node], code)[2]
    stream.node, stream.length = after, min(length + 1, m.max_depth) if after else 0


@inline
def holder(m: State, stream: Record) -> int:
    """The node that holds a stream's context. Another stream may have cut the one it left."""
    node = int(stream.node)
    if m.nodes[node].depth != stream.length:
        while node != ROOT and m.nodes[m.nodes[node].parent].depth >= stream.length:
            node = m.nodes[node].parent
    return node
