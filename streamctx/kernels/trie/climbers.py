"""Run ahead of a bulk call's steps, to bring the records that they will need into the cache.

Where streams take turns, a step must climb from its node to the root, a miss at a time. A climber
does that beforehand.

Each has a lane. At its turn it reads the node that it asked for the time before, and asks for that
node's entry and parent. They change nothing. What they hold may be out of date, or another trie's,
so they clamp it.
"""

from __future__ import annotations

from streamctx.kernels.codes import State
from streamctx.kernels.jit import Entry, Layout, inline, view
from streamctx.kernels.jit.gathering import prefetch_all, quads, transposed
from streamctx.kernels.jit.lanes import (
    WIDTH,
    Lanes,
    float_bits,
    ints,
    lane_numbers,
    load,
    smaller,
    store,
    where,
)
from streamctx.kernels.trie import arrays
from streamctx.kernels.trie.records import FORWARDED, TRIE, is_leaf, unpack_heads

PARTY = 2 * WIDTH  # the most climbers that move in one step, and the turns that each has
LEAD = PARTY + 1  # steps
CACHED_BYTES = 2 << 20  # a trie that has no more stays in the processor's cache
FEWEST_STEPS = 12 * LEAD

CLIMBERS = Layout(
    "Climbers",
    n_sent=int,
    indices="i4",  # of the node where each stands
    codes="i4",  # whose entries it asks for
)


_SHARED = CLIMBERS.new()  # all tries share them
_SHARED.allot("indices", PARTY)
_SHARED.allot("codes", PARTY)


def enlist(trie: State, n_steps: int) -> None:
    """Before a run of steps. A small job is spared their work, and the wait for their code."""
    if not trie.climbers and n_steps >= FEWEST_STEPS and arrays.used_bytes(trie) > CACHED_BYTES:
        trie.send_climber = send.address
        trie.climbers = _SHARED.address


@inline
def _read_nodes(m: State, party: State, i: int) -> Lanes:
    """Asks for their entries, and returns their parents."""
    indices = smaller(load(party.indices, i) & 0x7FFFFFFF, len(m.nodes) - 1)
    _, parents, links, heads = transposed(quads(m.nodes, indices, 0))
    _, bits = unpack_heads(heads)
    places = float_bits(links) + (load(party.codes, i) & ((ints(1) << bits) - 1))
    prefetch_all(m.entries, where(bits, places, 0))
    return float_bits(parents)


@Entry
def send(address: int, number: int, code: int) -> None:
    """Before each step, with the node and the code of the one LEAD steps later."""
    m = view(TRIE, address)
    party = view(CLIMBERS, m.climbers)
    if is_leaf(number):
        leaf = m.leaves[min(max(number >> 1, 0), len(m.leaves) - 1)]
        number = leaf.link if leaf.parent == FORWARDED else leaf.parent
    party.n_sent += 1
    n_lanes = PARTY if m.max_depth > WIDTH else WIDTH
    for i in range(0, n_lanes, WIDTH):
        is_fresh = lane_numbers() == (party.n_sent & (n_lanes - 1)) - i
        indices = where(is_fresh, ints(number), _read_nodes(m, party, i)) >> 1
        prefetch_all(m.nodes, indices)
        store(party.indices, i, indices)
        store(party.codes, i, where(is_fresh, ints(code), load(party.codes, i)))
