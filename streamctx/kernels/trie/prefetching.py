"""Run ahead of a bulk call's steps, to bring the records that they will need into the cache.

A step reads a node, then its entry, and that names the next step's node: two misses in a row, which
take longer than the step's own work. But a context that starts further on does not depend on those
before it. So a walker starts at the root with each coming code, and follows the codes after it.

Where streams take turns, a step must climb from its node to the root, a miss at a time. A climber
does that beforehand.

Each of them has a lane. At its turn it reads what it asked for the time before, and asks for more.
They change nothing. What they hold may be out of date, or another trie's, so they clamp it.
"""

from __future__ import annotations

import functools

from streamctx.kernels.codes import END_CODE, START_CODE, UNKNOWN, State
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
from streamctx.kernels.jit.scattered import gather
from streamctx.kernels.trie import arrays, tables
from streamctx.kernels.trie.blocks import LARGE_BITS
from streamctx.kernels.trie.records import FORWARDED, ROOT, TRIE, is_leaf, unpack_heads

PARTY = 2 * WIDTH  # the most walkers or climbers that move in one step, and the turns that each has
PARTIES = 4  # of walkers, so that a read has two steps to arrive
LEAD = (PARTIES - 1) * PARTY + 6  # codes
CLIMBERS_LEAD = PARTY + 1
RING = 128  # the latest codes that are kept
CACHED_BYTES = 2 << 20  # a trie that has no more stays in the processor's cache
FEWEST_STEPS = 4 * LEAD

_EACH = {
    "indices": "i4",  # of the node where it stands; the root once it is lost
    "wanted": "i4",  # the code that it looks for there,
    "positions": "i4",  # where that comes in the run,
    "offsets": "i4",  # and where in the node's table it will try
    "links": "i4",  # the node's
    "heads": "f4",
    "places": "i4",
}
PREFETCHERS = Layout("Prefetchers", position=int, n_climbed=int, codes="i4", **_EACH)
_CLIMBERS = PARTIES * PARTY  # their first lane


@functools.cache
def _shared() -> State:
    shared = PREFETCHERS.new()
    shared.allot("codes", RING)
    for name in _EACH:
        shared.allot(name, _CLIMBERS + PARTY)
    return shared


def enlist(trie: State, n_steps: int) -> None:
    """Before a run of steps. A small job is spared their work, and the wait for their code."""
    if not trie.prefetchers and n_steps >= FEWEST_STEPS and arrays.used_bytes(trie) > CACHED_BYTES:
        trie.send_walker = send_walker.address
        trie.send_climber = send_climber.address
        trie.prefetchers = _shared().address


@inline
def _within(indices: Lanes, length: int) -> Lanes:
    return smaller(indices & 0x7FFFFFFF, length - 1)


@inline
def _read_nodes(m: State, s: State, i: int) -> Lanes:
    """Returns their parents."""
    indices = _within(load(s.indices, i), len(m.nodes))
    _, parents, links, heads = transposed(quads(m.nodes, indices, 0))
    _, bits = unpack_heads(heads)
    places = float_bits(links) + (load(s.offsets, i) & ((ints(1) << bits) - 1))
    places = where(bits, places, 0)
    store(s.links, i, float_bits(links))
    store(s.heads, i, heads)
    store(s.places, i, places)
    prefetch_all(m.entries, places)
    return float_bits(parents)


@inline
def _read_entries(m: State, s: State, i: int, fresh: int, start: int) -> None:
    """The walker in lane `fresh` gives up, and begins again at the node `start`.

    One that misses in a small table goes on through it, as the step will, to make a place there.
    """
    is_fresh = lane_numbers() == fresh
    wanted = load(s.wanted, i)
    lasts, bits = unpack_heads(load(s.heads, i))
    places = _within(load(s.places, i), len(m.entries))
    symbols, edges, _, _ = transposed(quads(m.entries, places, 0))
    symbols = where(bits, float_bits(symbols), lasts)
    edges = where(bits, float_bits(edges), load(s.links, i))
    may_be_further = ((symbols > UNKNOWN) & (symbols < wanted)) | (bits < LARGE_BITS)
    stays = (bits > 0) & (symbols != wanted) & may_be_further & (is_fresh == 0)
    edges = where(is_fresh, ints(start), where(symbols == wanted, edges, ROOT))
    indices = where((edges & 1) == 0, edges >> 1, ROOT)
    prefetch_all(m.nodes, indices)
    prefetch_all(m.leaves, (edges >> 1) - indices)
    positions = where(is_fresh, ints(s.position), load(s.positions, i) + (stays == 0))
    coming = gather(s.codes, positions & (RING - 1), 0)
    store(s.indices, i, where(stays, load(s.indices, i), indices))
    store(s.positions, i, positions)
    store(s.wanted, i, coming)
    store(s.offsets, i, where(stays, load(s.offsets, i) + tables.stride(wanted), coming))


@inline
def _n_lanes(m: State) -> int:
    return PARTY if m.max_depth > WIDTH else WIDTH


@Entry
def send_walker(address: int, code: int) -> None:
    """Before each step, with the code that comes LEAD steps later."""
    m = view(TRIE, address)
    s = view(PREFETCHERS, m.prefetchers)
    before = min(s.codes[s.position & (RING - 1)], len(m.roots) - 1)
    start = m.roots[START_CODE if before == END_CODE else before].after
    s.position += 1
    s.codes[s.position & (RING - 1)] = max(code, UNKNOWN)
    fresh = (s.position // PARTIES) & (_n_lanes(m) - 1)
    moving = (s.position % PARTIES) * PARTY
    waiting = ((s.position + PARTIES // 2) % PARTIES) * PARTY
    for i in range(0, _n_lanes(m), WIDTH):
        _read_entries(m, s, moving + i, fresh - i, start)
        _read_nodes(m, s, waiting + i)


@Entry
def send_climber(address: int, number: int, code: int) -> None:
    """Before each step, with the node and the code of the one CLIMBERS_LEAD steps later."""
    m = view(TRIE, address)
    s = view(PREFETCHERS, m.prefetchers)
    if is_leaf(number):
        leaf = m.leaves[min(max(number >> 1, 0), len(m.leaves) - 1)]
        number = leaf.link if leaf.parent == FORWARDED else leaf.parent
    s.n_climbed += 1
    for i in range(0, _n_lanes(m), WIDTH):
        is_fresh = lane_numbers() == (s.n_climbed & (_n_lanes(m) - 1)) - i
        indices = where(is_fresh, ints(number), _read_nodes(m, s, _CLIMBERS + i)) >> 1
        prefetch_all(m.nodes, indices)
        store(s.indices, _CLIMBERS + i, indices)
        store(s.offsets, _CLIMBERS + i, where(is_fresh, ints(code), load(s.offsets, _CLIMBERS + i)))
