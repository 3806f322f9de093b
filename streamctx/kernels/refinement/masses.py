"""Turn the blend's weights into its probability of each node of the tree of classes."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import levels
from streamctx.kernels.codes import END_CODE, FIRST_CODE, State
from streamctx.kernels.jit import bit_length, inline, outline, pick, prefetch
from streamctx.kernels.jit.gathering import as_bits
from streamctx.kernels.jit.lanes import WIDTH, lane_numbers, load, load_wide, store, wide
from streamctx.kernels.jit.scattered import pair_sums
from streamctx.kernels.refinement.classes import CLASSES, END_OF_CLASSES, TO_LEAF
from streamctx.kernels.trie import nodes
from streamctx.kernels.trie.blocks import ENTRIES_IN_LINE

f32 = np.float32

# A level of more than FEW successors is taken as uniform if it has less probability than this for
# each. The mixer makes up for that while it learns, so a stream that is not live needs more care.
SLIGHT = 6e-3
SETTLED_SLIGHT = 1e-3
FEW = 6
MANY = 64  # classes. With more, a live stream always takes the root so: a counter stands in for it.
WIDE = 2 * WIDTH

# A code that is no class lands just outside the leaves: on a spare place after them, or on a fork,
# whose mass is written later.
LENGTH = 2 * CLASSES + WIDE


@inline
def fetch_tables(m: State) -> None:
    """Start loading the two deepest tables that pass a cache line. They are seldom slight."""
    is_large = (load(m.distincts, 0) > ENTRIES_IN_LINE) & (lane_numbers() < m.n_levels)
    n_large = bit_length(as_bits(is_large))
    for i in range(max(n_large - 2, 1), n_large):
        column, first, width = nodes.table(m, m.path[i])
        for offset in range(0, 9 * ENTRIES_IN_LINE, ENTRIES_IN_LINE):
            prefetch(column, first + min(offset, width - 1))


@inline
def _share_of(m: State, i: int, code: int) -> float:
    """For a level that has a table."""
    offset = nodes.offset_of(m, m.path[i], code)
    if offset < 0:
        return 0.0
    _, count, repeats = nodes.read(nodes.table(m, m.path[i]), offset)
    return levels.share(m, i, code, count, repeats)


@inline
def _leaf(code: int) -> int:
    return min(code, END_OF_CLASSES) + TO_LEAF


@inline
def _add_table(m: State, i: int, table: nodes.Table, width: int) -> None:
    weight = m.weights[i]
    by_count = f32(weight.count)
    by_repeat = f32(weight.repeat)
    by_seen = f32(weight.seen)
    for offset in range(width):
        code, count, repeats = nodes.read(table, offset)
        # Empty entries go to varied forks, so that none waits for the one before.
        node = pick(count > 0, _leaf(code), (offset & 63) + 64)
        m.masses[node] += by_count * count + by_repeat * repeats + by_seen
    m.masses[_leaf(m.lasts[i])] += f32(weight.last)


@inline
def _add_level(m: State, i: int, n_classes: int) -> None:
    table = nodes.table(m, m.path[i])
    if not table[2]:
        m.masses[_leaf(m.lasts[i])] += f32(levels.mass(m, i))
    elif table[2] >= m.n_codes:  # each code is at its own offset
        _add_table(m, i, table, FIRST_CODE + n_classes)
    elif table[2] <= 2 * CLASSES:
        _add_table(m, i, table, table[2])
    else:
        for code in range(FIRST_CODE, FIRST_CODE + n_classes):
            m.masses[code + TO_LEAF] += f32(_share_of(m, i, code))


@inline
def _add_levels(m: State, n_classes: int, kept: float) -> float:
    """Returns what each class is to get besides."""
    has_end = m.symbols[END_CODE].known
    is_plain = m.n_known - has_end == n_classes == m.n_codes - FIRST_CODE  # all are known classes
    least = kept * (SLIGHT if m.is_live else SETTLED_SLIGHT)
    slight = 0.0
    for i in range(m.n_stages):
        distinct = m.distincts[i]
        mass = levels.mass(m, i)
        is_slight = distinct > FEW and mass < least * distinct
        if is_plain and (is_slight or (not i and n_classes > MANY and m.is_live)):
            slight += max(mass - _share_of(m, i, END_CODE), 0.0) if has_end else mass
        else:
            _add_level(m, i, n_classes)
    return m.spread + slight / max(n_classes, 1)


@outline
def fill(m: State, kept: float) -> None:
    """After the blend's `fill_weights`, whose weights may since have been multiplied by `kept`."""
    n_classes = min(m.n_codes - FIRST_CODE, CLASSES)
    for leaf in range(CLASSES, 2 * CLASSES, WIDE):
        store(m.masses, leaf, wide(0))
    spread = f32(_add_levels(m, n_classes, kept))
    for leaf in range(CLASSES, CLASSES + n_classes, WIDE):
        store(m.masses, leaf, load_wide(m.masses, leaf) + spread)
    store(m.masses, CLASSES + n_classes, wide(0))
    for node in range(CLASSES - WIDE, 0, -WIDE):
        lefts = load_wide(m.masses, 2 * node)
        store(m.masses, node, pair_sums(lefts, load_wide(m.masses, 2 * node + WIDE)))
    for node in range(WIDE - 1, 0, -1):
        m.masses[node] = m.masses[2 * node] + m.masses[2 * node + 1]
