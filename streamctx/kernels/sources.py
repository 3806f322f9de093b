"""Where contexts come from. A node stores no label, but the edges into it spell one."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import tables
from streamctx.kernels.compiling import kernel
from streamctx.kernels.layout import CORE, ROOT, State
from streamctx.kernels.store import view


@kernel
def find_sources(
    address: int, wanted: np.ndarray, code_map: np.ndarray, sources: np.ndarray, codes: np.ndarray
) -> None:
    """For each node, the wanted node that holds its longest context less the newest symbol.

    `sources` starts as -1. `codes` gets that symbol, unless it is empty. Edges whose code is 0 in
    `code_map` are passed over.
    """
    m = view(CORE, address)
    claims = np.zeros(m.n_nodes, np.int16)
    for index in range(m.n_nodes):
        if wanted[index]:
            node = m.nodes[index]
            # At full depth a context and its parent lead to one node, and the parent comes first.
            claim = 2 * node.depth + 2 if node.depth < m.max_depth else 2 * node.depth - 1
            for place in range(tables.width(node)):
                code, _, after = tables.successor(m, node, place)
                if after != ROOT and code_map[code] and claims[after] < claim:
                    claims[after], sources[after] = claim, index
                    if len(codes):
                        codes[after] = code


def all_sources(m: State) -> tuple[np.ndarray, np.ndarray]:
    """Each node's source, and the newest code of its contexts."""
    sources, codes = np.full(m.n_nodes, -1, np.int32), np.zeros(m.n_nodes, np.int32)
    everything = np.ones(m.n_nodes, np.bool_), np.arange(m.n_codes, dtype=np.int32)
    find_sources(m.address, *everything, sources, codes)
    return sources, codes
