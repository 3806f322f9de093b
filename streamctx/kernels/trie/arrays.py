"""Python's side of a trie: make its arrays, keep them large enough, and give memory back."""

from __future__ import annotations

import numpy as np

from streamctx.kernels import memory
from streamctx.kernels.codes import START_CODE, State
from streamctx.kernels.jit import plainly
from streamctx.kernels.jit.lanes import WIDTH
from streamctx.kernels.trie import blocks, growing, rows, slots, sweeping
from streamctx.kernels.trie.records import COPIES, FIRST_ENTRY, LEVELS, NODE, PATH, ROOT, TRIE

MOST_OF_A_KIND = 1 << 30  # node numbers have 31 bits
_POOLS = ("nodes", "leaves")
_ADDRESSES = {"address", "split", "fade", "notice", "rescale_path"}
_ADDRESSES |= {"send_climber", "climbers"}
_EXACT_UNITS = 2.0**23  # float32 sums are exact up to twice this,
_EXACT_FADING_UNITS = 2.0**15  # or this, where amounts have eight bits
_WASTE = 1 / 16  # of the entries; above this, the blocks are slid together
_SLIDE = 1 << 17  # the work of one slice of that,
_SLIDE_PACE = 1024  # and the new entries between two slices


def used_bytes(store: State) -> int:
    return plainly(slots.bytes_of)(*store.pools["count"].tolist(), store.n_entries)


def plant(store: State) -> int:
    """Start with the root and the node of (START,). Returns the bytes of the levels."""
    for name in PATH | COPIES | LEVELS:
        store.allot(name, store.max_depth + 2 + WIDTH)
    store.allot("newborn", growing.MOST_NEW)
    store.unit = 1.0
    store.heavy_units = _EXACT_UNITS if store.growth == 1 else _EXACT_FADING_UNITS
    reserve_codes(store, START_CODE + 1)
    clear(store)
    add_bare_nodes(store, 1 + (store.max_depth > 0))
    if store.max_depth:
        store.start = store.roots["after"][START_CODE] = 2
        store.roots["symbol"][START_CODE] = START_CODE
    return sum(getattr(store, name).nbytes for name in PATH | COPIES | LEVELS)


def clear(store: State) -> None:
    """Leave no node at all, not even the root."""
    for name in *_POOLS, "entries", "occupied", "flagged", "owners":
        store.allot(name, 0)
    store.allot("pools", len(_POOLS))
    store.allot("free_blocks", blocks.N_SHAPES)
    store.n_entries = store.widest = store.n_levels = 0
    store.entries_top = FIRST_ENTRY
    reserve(store, 256, 64)


def keep_only_root(store: State) -> None:
    """For a trie that has no edges."""
    root = store.nodes[ROOT].copy()
    clear(store)
    add_bare_nodes(store, 1)
    store.nodes[ROOT] = root


def add_bare_nodes(store: State, n_nodes: int) -> None:
    """Where no node was ever freed: add children of the root, until there are that many nodes."""
    first = n_contexts(store)
    reserve(store, 0, n_nodes - first)
    indices = np.arange(first, n_nodes)
    added = np.zeros(len(indices), NODE)
    added["depth"] = indices != ROOT
    added["flags"] = store.era
    store.nodes[indices] = added
    is_choosing = store.notice and not store.has_victims  # then a flag keeps a node
    for bits in (store.occupied, store.flagged) if is_choosing else (store.occupied,):
        np.bitwise_or.at(bits, indices >> 5, 1 << (2 * (indices & 31)))
    store.pools["top"][slots.NODES] = store.pools["count"][slots.NODES] = max(first, n_nodes)


def n_contexts(store: State) -> int:
    return int(store.pools["count"].sum())


def n_numbers(store: State) -> int:
    return 2 * int(store.pools["top"].max())


def has_root(store: State) -> bool:
    return bool(store.occupied[0] & 1)


def forwarded_leaves(store: State) -> np.ndarray:
    """A bit for each, for `rows.resolve_all`."""
    bits = np.zeros_like(store.occupied)
    rows.find_forwarded_leaves(store.address, bits)
    return bits


def clear_flags(store: State) -> None:
    store.flagged[:] = 0


def tops(store: State) -> list[int]:
    """How many rows there are of even numbers, and of odd."""
    return store.pools["top"].tolist()


def reserve(store: State, n_entries: int, n_nodes: int = 0) -> None:
    """Make room for a step's nodes, and so many more entries and nodes."""
    for name, top in zip(_POOLS, tops(store)):
        if top + n_nodes >= MOST_OF_A_KIND - memory.STRIDE:
            raise MemoryError("The model has as many contexts as it can number. Lower max_size.")
        store.reserve(name, top + n_nodes + growing.MOST_NEW)
    for name in "occupied", "flagged":
        store.reserve(name, max(len(store.nodes), len(store.leaves)) // 32 + 2)
    if store.entries_top + n_entries > len(store.entries):
        compact(store)
        if len(store.owners):
            store.resize("entries", store.entries_top + n_entries + _SLIDE_PACE)
    store.reserve("entries", store.entries_top + n_entries)


def reserve_codes(store: State, n_codes: int) -> None:
    store.reserve("symbols", n_codes)
    if n_codes > len(store.roots):
        store.resize("roots", 1 << (n_codes - 1).bit_length())
        _find_root_peaks(store, len(store.root_peaks) // 2)


def room_for_codes(store: State) -> int:
    return len(store.roots)


def _find_root_peaks(store: State, n_known_groups: int = 0) -> None:
    """The lowest row of the old peaks saves reading the codes under it."""
    if len(store.roots) < 1 << blocks.WIDE_BITS:
        return
    n_groups = len(store.roots) >> blocks.GROUP_BITS
    old = store.root_peaks[n_known_groups:][:n_known_groups]
    store.allot("root_peaks", 2 * n_groups)
    for name in "count", "repeats":
        if n_known_groups:
            row = np.pad(old[name], (0, n_groups - n_known_groups))
        else:
            row = store.roots[name].reshape(n_groups, -1).max(axis=1)
        while len(row):
            store.root_peaks[name][len(row) : 2 * len(row)] = row
            row = np.maximum(row[:-1:2], row[1::2])


def compact(store: State) -> None:
    """Do a slice of sliding the blocks together, if freed ones have come to waste much."""
    if not len(store.owners):
        if store.entries_top - store.n_entries <= _WASTE * store.entries_top + 4096:
            return
        store.free_blocks[:] = 0
        store.resize("owners", max(store.entries_top // 8, _SLIDE // 2))
        store.census = 0
        store.owners_from = store.slid_from = store.slid_to = FIRST_ENTRY
    if blocks.compact.call(store.address, _SLIDE):
        store.entries_top = store.slid_to
        store.allot("owners", 0)
        store.resize("entries", store.entries_top)


def sparse_pools(store: State) -> int:
    """A bit for each pool that has many free numbers, for `sweeping.lower`."""
    pools = store.pools[["top", "count"]].tolist()
    return sum((top - count > top // 10 + 256) << kind for kind, (top, count) in enumerate(pools))


def trim(store: State) -> None:
    """Give back the memory above the highest nodes."""
    for name, top in zip(_POOLS, tops(store)):
        store.resize(name, min(top + top // 64 + 64, len(getattr(store, name))))
    store.n_levels = 0


def finish_rescaling(store: State) -> None:
    """Before anything reads nodes that are not on a path."""
    if store.rescale_path:
        sweeping.rescale_all.call(store.address)


def root_columns(store: State) -> dict[str, np.ndarray]:
    """The root's successors, by code."""
    roots = store.roots[: store.n_codes]
    counts = store.symbols["count"][: store.n_codes]
    return {"count": counts, "repeats": roots["repeats"], "edge": roots["after"].copy()}


def set_root_columns(store: State, columns: dict[str, np.ndarray]) -> None:
    roots = store.roots[: store.n_codes]
    store.symbols["count"][: store.n_codes] = roots["count"] = columns["count"]
    roots["repeats"] = columns["repeats"]
    roots["after"] = columns["edge"]
    roots["symbol"] = np.arange(store.n_codes) * ((roots["count"] > 0) | (roots["after"] != ROOT))
    store.root_distinct = np.count_nonzero(columns["count"])
    _find_root_peaks(store)


def set_root_note(store: State, note: np.ndarray) -> None:
    store.nodes["note"][ROOT] = note.view(np.int64)[0]


def read_notes(store: State, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those nodes' notes, as the rule's records; and their totals."""
    notes = np.empty(len(numbers), np.int64)
    totals = np.empty(len(numbers))
    rows.read_notes(store.address, numbers.astype(np.int32), notes, totals)
    return notes.view(store.columns["notes"]), totals


def write_notes(store: State, numbers: np.ndarray, notes: np.ndarray) -> None:
    """Leaves have none, and are passed over."""
    rows.write_notes(store.address, numbers.astype(np.int32), notes.view(np.int64))


def shift_leaf_stamps(store: State, distance: int) -> None:
    """Under fading a leaf's count follows from its age, which a merge must not change."""
    store.leaves["stamp"][: tops(store)[slots.LEAVES]] += np.int64(distance).astype(np.int32)


def fields_of(store: State) -> dict[str, object]:
    """All that `from_fields` needs. The arrays are not copies."""
    finish_rescaling(store)
    lengths = dict(zip(_POOLS, tops(store)), entries=store.entries_top, owners=0)
    return {
        name: getattr(store, name)[: lengths.get(name)].view(np.uint8)
        if name in TRIE.columns
        else getattr(store, name)
        for name in TRIE.fields.keys() - _ADDRESSES
    }


def from_fields(fields: dict[str, object]) -> State:
    """A trie of its own, to be read only."""
    store = TRIE.new()
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            store.allot(name, len(value) // TRIE.columns[name].itemsize)
            getattr(store, name).view(np.uint8)[:] = value
        else:
            setattr(store, name, value)
    return store
