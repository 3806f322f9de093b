"""The trie's records, and their packed fields.

A node is known by a number. An even one, 2 i, is `nodes[i]`. An odd one, 2 i + 1, is `leaves[i]`:
half the size, for a node that has no children and at most one count, as most have.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.codes import SYMBOL, Record, State
from streamctx.kernels.jit import Layout, inline
from streamctx.kernels.jit.lanes import Lanes, float_bits

ROOT = 0  # no edge leads to the root, so as an edge it means "none"
FORWARDED = -1  # as a parent: the node has another number now, which is in `link`
INLINE = -1  # as a successor's place: it is in the node's own record
ABSENT = -2
FIRST_ENTRY = 2  # those before it belong to no block, and may be read or written at will

_NODE: Any = {
    "total": ("f4", 0),  # the sum of the successors' counts
    "parent": ("i4", 4),
    "link": ("i4", 8),  # where its block begins; or, with no block, its one successor's edge
    "head": ("u4", 12),  # the successor counted last, and under that the block's `bits`
    "stamp": ("i4", 16),  # n_seen when it last counted, modulo 2**32
    "depth": ("i2", 20),
    "flags": ("u1", 22),  # the rule's mark, and under that ERA and HEAVY
    "few": ("u1", 23),  # successors whose count is not 0, up to MANY
    "note": ("i8", 24),  # the rule's own record
    "repeats": ("f4", 24),  # which begins with the sum of the repeats, if it has those counted
}
NODE = np.dtype(_NODE)
MANY = 255
HEAVY = 1  # its counts have outgrown float32, and its block also has them as float64
ERA = 2  # flips whenever its counts are rescaled
_BITS_WIDTH = 5
_MARK_SHIFT = 3
MOST_MARK = 31

# `packed` has, from the top: its successor's code, the rule's mark, its depth, and 1 if counted.
LEAF = np.dtype([("parent", "i4"), ("link", "i4"), ("stamp", "i4"), ("packed", "u4")])
MOST_LEAF_DEPTH = 63
MOST_LEAF_CODE = (1 << 20) - 1

_ENTRY: Any = {
    "symbol": ("i4", 0),
    "after": ("i4", 4),  # the edge
    "count": ("f4", 8),
    "repeats": ("f4", 12),  # the Kneser-Ney count beyond the first
    # In a block's appendix
    "size": ("i4", 0),
    "distinct": ("i4", 4),
    "exact": ("f8", 8),
}
ENTRY = np.dtype(_ENTRY)

_NOTE: Any = {"raw": ("i8", 0), "repeats": ("f4", 0)}
NOTE = np.dtype(_NOTE)

POOL = np.dtype([("top", "i8"), ("count", "i8"), ("cursor", "i8")])

# For each node on the path from the root to the current context, by level
PATH = {
    "path": "i4",  # the node's number
    # Of the code that was looked up
    "edges": "i4",
    "places": "i4",
}

# Their records as they were found. A node that has MANY successors has their number in place of
# its parent. Every node is given an entry, which is empty if it lacks the code.
COPIES = {"node_copies": NODE, "entry_copies": ENTRY}

# The copies' fields, as rules read them. See `notes_changed`.
LEVELS = {
    "depths": "i4",
    "totals": "f4",
    "distincts": "i4",  # successors whose count is not 0
    "lasts": "i4",
    "stamps": "i4",
    "marks": "i4",
    "notes": NOTE,
    # Of the code that was looked up
    "counts": "f4",
    "repeats": "f4",
}

TRIE = Layout(
    "Trie",
    nodes=NODE,
    leaves=LEAF,
    max_depth=int,
    start=int,  # the node of the context (START,)
    repeating=int,  # 1 if repeats are counted
    # The root's successors are by code, so that a growing alphabet never has to be hashed again.
    roots=ENTRY,
    root_peaks=ENTRY,
    root_total=float,
    root_distinct=int,
    symbols=SYMBOL,
    n_codes=int,
    # See `slots`
    pools=POOL,
    occupied="i8",
    flagged="i8",
    has_victims=int,
    # See `blocks`
    entries=ENTRY,
    n_entries=int,  # in blocks that are in use
    entries_top=int,
    widest=int,  # no block has been larger
    free_blocks="i4",
    owners="i4",
    owners_from=int,  # the first entry that `owners` covers
    census=int,
    slid_from=int,
    slid_to=int,
    work_left=int,  # in a slice of `sweeping.scrub`
    # Counting
    n_seen=int,
    unit=float,  # what an observation counts for; it grows, so that older ones fade
    growth=float,  # of `unit`, for each symbol
    heavy_units=float,  # a node with this many is made HEAVY
    era=int,
    rescaling=float,  # the factor for nodes of the era before
    # Addresses of `Entry` kernels, or 0. The rule's work on `notes` and `marks`:
    split=int,  # (address, lengths): fill in [0] for the shorter contexts of [1], less so many
    fade=int,  # (address, factor): counts were multiplied; do the same in [0]
    # A sweep's:
    notice=int,  # (address, node): a step has made this node, or is about to copy it
    rescale_path=int,  # (address) -> whether any node on the path was of the era before
    # That of `climbers.send`, and their store's, once a bulk call has found the trie large:
    send_climber=int,
    climbers=int,
    # The step in progress
    **PATH,
    **COPIES,
    **LEVELS,
    n_levels=int,
    notes_changed=int,  # if 1, `marks` and `notes` go back to the nodes when the code is counted
    deepest_edge=int,  # the deepest level that has an edge for the code, or -1
    n_leaf_edges=int,
    upcoming=int,  # the stream's next code, if its entries are worth loading early; or UNKNOWN
    newborn="i4",
    n_newborn=int,
)


@inline
def _signed(value: int) -> int:
    """A step's arguments are int64. Shifts of unsigned fields would stay unsigned."""
    return value


@inline
def is_leaf(number: int) -> int:
    return number & 1


@inline
def node_at(m: State, number: int) -> Record:
    return m.nodes[number >> 1]


@inline
def leaf_at(m: State, number: int) -> Record:
    return m.leaves[number >> 1]


@inline
def bits_of(node: Record) -> int:
    """Its block has 2**bits places. With 0 it has no block."""
    return node.head & ((1 << _BITS_WIDTH) - 1)


@inline
def last_of(node: Record) -> int:
    return _signed(node.head) >> _BITS_WIDTH


@inline
def set_head(node: Record, last: int, bits: int) -> None:
    node.head = (last << _BITS_WIDTH) | bits


@inline
def mark_of(node: Record) -> int:
    return _signed(node.flags) >> _MARK_SHIFT


@inline
def set_mark(node: Record, mark: int) -> None:
    node.flags = (node.flags & (HEAVY | ERA)) | (mark << _MARK_SHIFT)


@inline
def unpack_heads(heads: Lanes) -> tuple[Lanes, Lanes]:
    """`last_of` and `bits_of`, from the fourth words of nodes."""
    words = float_bits(heads)
    lasts = (words >> _BITS_WIDTH) & ((1 << (32 - _BITS_WIDTH)) - 1)
    return lasts, words & ((1 << _BITS_WIDTH) - 1)


@inline
def unpack_shapes(shapes: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`depth`, the mark and `few`, from their sixth."""
    words = float_bits(shapes)
    return words & 0xFFFF, (words >> (16 + _MARK_SHIFT)) & MOST_MARK, (words >> 24) & 0xFF


@inline
def pack_leaf(code: int, mark: int, depth: int, is_counted: int) -> int:
    return (code << 12) | (mark << 7) | (depth << 1) | is_counted


@inline
def unpack_leaf(leaf: Record) -> tuple[int, int, int, int]:
    """The arguments of `pack_leaf`."""
    packed = _signed(leaf.packed)
    return packed >> 12, (packed >> 7) & MOST_MARK, (packed >> 1) & MOST_LEAF_DEPTH, packed & 1


@inline
def rounded(value: float, n_bits: int) -> float:
    """To so many significant bits, so that float32 sums of such values stay exact."""
    half = 1 << (23 - n_bits)
    raw = (np.float32(value).view(np.int32) + half) & -(2 * half)
    return np.float64(np.int32(raw).view(np.float32))


@inline
def amount_at(m: State, stamp: int) -> float:
    """What the observation with that stamp counts for."""
    if m.growth == 1:
        return 1.0
    age = (m.n_seen - stamp) & 0xFFFFFFFF
    return rounded(m.unit * m.growth ** -float(age), 8)
