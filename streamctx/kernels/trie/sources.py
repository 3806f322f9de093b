"""Where contexts come from. A node stores no label, but the edges into it spell one.

A node's source holds its longest context less the newest symbol. Where a sweep has taken that,
the node stands only for the shorter contexts that still lead to it, or for none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamctx.kernels import memory
from streamctx.kernels.codes import State
from streamctx.kernels.jit import inline, kernel, view
from streamctx.kernels.trie import arrays, nodes, slots
from streamctx.kernels.trie.records import ROOT, TRIE

UNREACHABLE = -1  # as a source or a depth
_UNDECIDED = -2
_DECIDING = -3


class Sources(NamedTuple):
    """By node number."""

    sources: np.ndarray
    codes: np.ndarray  # the newest of the node's contexts
    depths: np.ndarray  # of the longest that can be reached


@kernel
def _find(address: int, found: Sources, claims: np.ndarray) -> None:
    m = view(TRIE, address)
    for number in range(len(claims)):
        if slots.is_live(m, number):
            depth = found.depths[number] = nodes.depth(m, number)
            # At full depth a context and its parent lead to one node, and the parent comes first.
            claim = 2 * depth + 2 if depth < m.max_depth else 2 * depth - 1
            for offset in range(nodes.width(m, number)):
                after = slots.resolve(m, nodes.edge(m, number, offset))
                if after != ROOT and claims[after] < claim:
                    claims[after] = claim
                    found.sources[after] = number
                    found.codes[after] = nodes.successor(m, number, offset)[0]


@inline
def _shorter_source(m: State, source: int, code: int, target: int) -> int:
    parent = nodes.parent(m, source)
    return parent if nodes.after(m, parent, code) == target else UNREACHABLE


@kernel
def _settle(address: int, found: Sources, stack: np.ndarray) -> None:
    """Decide each node's depth after its parent's and its source's."""
    m = view(TRIE, address)
    sources, codes, depths = found
    for number in range(ROOT + 1, len(depths)):
        if depths[number] >= 0:
            depths[number] = _UNDECIDED
    for first in range(len(depths)):
        stack[0] = first
        height = int(depths[first] == _UNDECIDED)
        while height:
            number = stack[height - 1]
            parent = nodes.parent(m, number)
            source = sources[number]
            depths[number] = _DECIDING
            waiting = parent if depths[parent] == _UNDECIDED or source < 0 else source
            if depths[waiting] == _UNDECIDED:
                stack[height] = waiting
                height += 1
            elif source >= 0 and depths[source] < 0:
                sources[number] = _shorter_source(m, source, codes[number], number)
            else:
                depth = min(depths[source] + 1, nodes.depth(m, number)) if source >= 0 else 0
                is_reached = depths[parent] == nodes.depth(m, parent) < depth
                depths[number] = depth if is_reached else UNREACHABLE
                sources[number] = source if is_reached else UNREACHABLE
                height -= 1


def find_sources(m: State, is_swept: bool) -> Sources:
    n_numbers = arrays.n_numbers(m)
    found = Sources(
        np.full(n_numbers, UNREACHABLE, np.int32),
        memory.allocate(n_numbers, np.int32),
        np.full(n_numbers, UNREACHABLE, np.int16),
    )
    _find(m.address, found, memory.allocate(n_numbers, np.int16))
    if is_swept:
        _settle(m.address, found, memory.allocate(n_numbers, np.int32))
    return found
