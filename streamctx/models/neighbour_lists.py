"""Lists of neighbours as plain columns, for snapshots and merges."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from streamctx.kernels.codes import FIRST_CODE, State
from streamctx.kernels.neighbours import lists
from streamctx.kernels.neighbours.lists import LONGEST, PAGE
from streamctx.snapshot import Deferred, columns, require

SLAB = 1 << 12  # lists that are packed together
_RANKS = np.arange(LONGEST)


class Table(NamedTuple):
    """The lists of a run of codes."""

    length: np.ndarray  # one for each code
    tick: np.ndarray
    neighbour: np.ndarray  # one for each neighbour, list by list
    strength: np.ndarray


def clear(store: State) -> None:
    """Empty every list, and give their memory back."""
    n_lists = len(store.lists)
    for name in "lists", "neighbours", "strengths":
        store.resize(name, 0)
    store.resize("lists", n_lists)
    store.n_filled = store.n_cut = store.hand = 0
    store.free_page = lists.ABSENT
    grant(store, 0)


def grant(store: State, n_pages: int) -> None:
    """Let the lists have so many pages in all, and charge the budget for them."""
    for name in "neighbours", "strengths":
        store.reserve(name, n_pages * PAGE)
    store.rule_bytes += (n_pages - store.n_granted) * lists.PAGE_BYTES
    store.n_granted = n_pages


def strongest(store: State, code: int, k: int) -> tuple[float, list[int], list[float]]:
    """A list's total, its first k neighbours, and their strengths, in sightings side by side."""
    places = _places(store.lists[code : code + 1])[:k]
    total = int(store.lists["total"][code]) / lists.UNIT
    return total, store.neighbours[places].tolist(), (store.strengths[places] / lists.UNIT).tolist()


def _places(records: np.ndarray) -> np.ndarray:
    places = records["pages"][:, _RANKS // PAGE] * PAGE + _RANKS % PAGE
    return places[records["length"][:, None] > _RANKS]


def _read(store: State, first: int) -> Table:
    records = store.lists[first : min(first + SLAB, store.n_codes)]
    places = _places(records)
    ticks = records["tick"] * (records["length"] > 0)
    return Table(records["length"].copy(), ticks, store.neighbours[places], store.strengths[places])


def _write(store: State, first: int, table: Table) -> None:
    """Into lists that are empty, on pages that were never used."""
    n_pages = -(-table.length // PAGE)
    starts = store.n_cut + np.cumsum(n_pages) - n_pages
    store.n_filled = store.n_cut = store.n_cut + int(n_pages.sum())
    grant(store, max(store.n_granted, store.n_cut))
    records = store.lists[first : first + len(n_pages)]
    records["length"] = table.length
    records["tick"] = table.tick
    records["pages"] = starts[:, None] + np.arange(LONGEST // PAGE)
    places = _places(records)
    store.neighbours[places] = table.neighbour
    store.strengths[places] = table.strength
    ends = np.cumsum(table.length)
    sums = np.concatenate([[0], np.cumsum(table.strength)])
    records["total"] = sums[ends] - sums[ends - table.length]
    is_full = table.length == LONGEST
    records["discount"][is_full] = lists.INHERITED * table.strength[ends[is_full] - 1]


# Snapshots


def state(store: State) -> list[Deferred]:
    firsts = range(0, store.n_codes if store.n_filled else 0, SLAB)
    return [Deferred(functools.partial(_packed, store, first)) for first in firsts]


def _packed(store: State, first: int) -> np.ndarray:
    return columns.pack(_read(store, first)._asdict())


def restore(store: State, slabs: list[Any], n_granted: int) -> None:
    grant(store, n_granted)
    for number, slab in enumerate(slabs):
        table = Table(**columns.unpack(slab, dict.fromkeys(Table._fields, "i8"), SLAB * LONGEST))
        require(_is_sound(store, number * SLAB, table), "a list of neighbours is amiss")
        _write(store, number * SLAB, table)
        require(store.n_granted == n_granted, "its lists of neighbours are too long")


def _is_sound(store: State, first: int, table: Table) -> bool:
    length, tick, neighbour, strength = table
    if not (
        len(length) == len(tick) == min(SLAB, store.n_codes - first)
        and np.all((length >= 0) & (length <= LONGEST))
        and length.sum() == len(neighbour) == len(strength)
        and np.all((neighbour >= FIRST_CODE) & (neighbour < store.n_codes))
    ):
        return False
    owner = np.repeat(np.arange(len(length)), length)
    return bool(
        np.all(store.symbols["known"][neighbour])
        and np.all(strength > 0)
        and np.all(np.bincount(owner, strength) < 2 * lists.HEAVIEST)
        and np.all((np.diff(strength) <= 0) | (np.diff(owner) > 0))
        and np.all(np.diff(np.sort((owner << 32) | neighbour)))
    )


# Merging


def pairs(store: State, n_seen: int, code_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each owner and neighbour, mapped and packed in one number; and its strength at `n_seen`."""
    keys = [np.zeros(0, np.int64)]
    strengths = [np.zeros(0)]
    for first in range(0, store.n_codes if store.n_filled else 0, SLAB):
        table = _read(store, first)
        owners = code_map[first : first + len(table.length)].astype(np.int64)
        faded = store.fading ** ((n_seen // store.tick_length - table.tick.astype(int)) % 2**31)
        keys.append((np.repeat(owners, table.length) << 32) | code_map[table.neighbour])
        strengths.append(table.strength * np.repeat(faded, table.length))
    return np.concatenate(keys), np.concatenate(strengths)


def rebuild(store: State, keys: np.ndarray, strengths: np.ndarray, most_pages: int) -> None:
    """Make the lists from such pairs. Equal ones add up, and the weakest pages are left out."""
    keys, groups = np.unique(keys, return_inverse=True)
    strengths = np.bincount(groups, strengths, len(keys))
    order = np.lexsort((-strengths, keys >> 32))
    keys = keys[order]
    owners = keys >> 32
    totals = np.bincount(owners, strengths[order], store.n_codes)
    strengths = (strengths[order] / np.maximum(totals / lists.HEAVIEST, 1)[owners]).astype(int)
    ranks = np.arange(len(keys)) - np.searchsorted(owners, owners)
    is_kept = (ranks < LONGEST) & (strengths > 0)
    page_heads = np.flatnonzero(is_kept & (ranks % PAGE == 0))
    dropped = page_heads[np.argsort(-strengths[page_heads], kind="stable")[most_pages:]]
    longest = np.full(store.n_codes, LONGEST)
    np.minimum.at(longest, owners[dropped], ranks[dropped])
    kept = np.flatnonzero(is_kept & (ranks < longest[owners]))
    lengths = np.bincount(owners[kept], minlength=store.n_codes)
    ticks = np.full(store.n_codes, store.n_seen // store.tick_length % 2**31)
    clear(store)
    for first in range(0, store.n_codes, SLAB):
        codes = slice(first, first + SLAB)
        part = kept[slice(*np.searchsorted(kept, np.searchsorted(owners, [first, first + SLAB])))]
        _write(
            store, first, Table(lengths[codes], ticks[codes], keys[part] % 2**32, strengths[part])
        )
