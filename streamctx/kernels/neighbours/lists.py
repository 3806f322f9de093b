"""Each symbol's neighbours: the symbols that come near it most often, strongest first.

A list holds at most LONGEST. When it is full, a newcomer takes over the last place and the strength
that it had, as in Space-Saving (Metwally, Agrawal and El Abbadi). Strengths are whole numbers, so a
list's shares add up exactly. Lists lie in pages of one size, so that they grow without being copied
and any free page serves any list.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import UNKNOWN, Record, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Entry, Layout, inline, lanes, outline, view

PAGE_BITS = 4
PAGE = 1 << PAGE_BITS  # neighbours
PAGE_BYTES = 8 * PAGE
LONGEST = 4 * PAGE
UNIT = 1024  # the strength of one sighting side by side
HEAVIEST = 1 << 26  # a list that passes this total is halved
INHERITED = 0.6  # the part of a full list's last strength that each neighbour is discounted by
ABSENT = -1

LIST = np.dtype(
    [
        ("pages", "i4", LONGEST // PAGE),
        ("total", "i4"),
        ("discount", "i4"),
        ("tick", "i4"),  # when it last faded, modulo 2**31
        ("length", "i2"),
        ("place", "i2"),  # scratch: the symbol's index in `m.recent`, if it is there
    ]
)
LISTS = Layout(
    "Lists",
    CORE,
    lists=LIST,  # by code
    neighbours="i4",  # the pages. A place past its list's end is UNKNOWN.
    strengths="i4",
    n_granted=int,  # pages that the budget has been charged for,
    n_filled=int,  # and that lists have
    n_cut=int,  # pages that lists have, or that are free
    free_page=int,  # the first of a chain through `strengths`, or ABSENT
    hand=int,  # the code whose list was last asked to give up a page
    tick_length=int,  # in symbols
    fading=float,  # what a tick leaves of a strength
)


@inline
def index(listed: Record, rank: int) -> int:
    """Where the neighbour of that rank is, in `m.neighbours` and `m.strengths`."""
    return (listed.pages[rank >> PAGE_BITS] << PAGE_BITS) + (rank & (PAGE - 1))


@inline
def n_pages(length: int) -> int:
    return (length + PAGE - 1) >> PAGE_BITS


@inline
def mass(listed: Record) -> int:
    """The sum of the list's strengths, each less the discount."""
    return listed.total - LONGEST * listed.discount


@inline
def _find(m: State, listed: Record, code: int) -> int:
    """The rank of a user's symbol, or ABSENT."""
    for page in range(n_pages(listed.length)):
        first = listed.pages[page] << PAGE_BITS
        places = lanes.lane_numbers() + 1
        low = (lanes.load(m.neighbours, first) == code) * places
        high = (lanes.load(m.neighbours, first + lanes.WIDTH) == code) * (places + lanes.WIDTH)
        place = int(lanes.summed(lanes.floats(low + high)))
        if place:
            return (page << PAGE_BITS) + place - 1
    return ABSENT


@inline
def share(m: State, listed: Record, code: int) -> float:
    rank = _find(m, listed, code)
    if rank == ABSENT:
        return 0.0
    return (m.strengths[index(listed, rank)] - listed.discount) / mass(listed)


# Shrinking


@outline
def _thin(m: State, listed: Record, most: int, factor: float) -> None:
    """Scale the first `most` neighbours. Drop the rest, the condemned, and those left with 0."""
    length = 0
    listed.total = 0
    for rank in range(listed.length):
        source = index(listed, rank)
        code = m.neighbours[source]
        strength = int(m.strengths[source] * factor)
        m.neighbours[source] = UNKNOWN
        m.strengths[source] = 0
        if rank < most and strength and not m.symbols[code].condemned:
            m.neighbours[index(listed, length)] = code
            m.strengths[index(listed, length)] = strength
            listed.total += strength
            length += 1
    for page in range(n_pages(length), n_pages(listed.length)):
        m.strengths[listed.pages[page] << PAGE_BITS] = m.free_page
        m.free_page = listed.pages[page]
        m.n_filled -= 1
    listed.length = length
    _set_discount(m, listed)


@inline
def fade(m: State, listed: Record) -> None:
    """Catch up with the half-life."""
    if m.fading < 1:
        tick = (m.n_seen // m.tick_length) & 0x7FFFFFFF
        if tick != listed.tick:
            _thin(m, listed, LONGEST, m.fading ** float((tick - listed.tick) & 0x7FFFFFFF))
            listed.tick = tick


@Entry
def scrub(address: int, start: int, stop: int) -> None:
    """Take the condemned symbols out of a range of lists, and empty their own."""
    m = view(LISTS, address)
    for code in range(start, stop):
        _thin(m, m.lists[code], 0 if m.symbols[code].condemned else LONGEST, 1.0)


# Growing


@inline
def _worth(m: State, code: int, pages: int) -> float:
    """How often each of so many pages would be read: the symbol's count over its age."""
    age = (m.n_seen - m.symbols[code].stamp) & 0xFFFFFFFF
    return (m.symbols[code].count + m.unit) / ((age + m.n_codes) * pages)


@outline
def _reclaim(m: State, owner: int) -> None:
    """Free the last page of the next list in turn, if the owner has far more use for it."""
    m.hand = m.hand + 1 if m.hand + 1 < m.n_codes else 0
    pages = n_pages(m.lists[m.hand].length)
    if pages:
        wanted = n_pages(m.lists[owner].length) + 1
        if m.hand != owner and 2 * _worth(m, m.hand, pages) < _worth(m, owner, wanted):
            _thin(m, m.lists[m.hand], (pages - 1) * PAGE, 1.0)


@inline
def _lengthen(m: State, owner: int) -> None:
    """Add an empty place to a list, if it may have one."""
    listed = m.lists[owner]
    if listed.length == LONGEST:
        return
    if not listed.length & (PAGE - 1):
        if m.n_filled == m.n_granted:
            _reclaim(m, owner)
        if m.n_filled == m.n_granted:
            return
        if m.free_page == ABSENT:
            page = m.n_cut
            m.n_cut += 1
        else:
            page = m.free_page
            m.free_page = m.strengths[page << PAGE_BITS]
            m.strengths[page << PAGE_BITS] = 0
        listed.pages[listed.length >> PAGE_BITS] = page
        m.n_filled += 1
    listed.length += 1


@inline
def _set_discount(m: State, listed: Record) -> None:
    is_full = listed.length == LONGEST
    listed.discount = int(INHERITED * m.strengths[index(listed, LONGEST - 1)]) if is_full else 0


@outline
def add(m: State, owner: int, code: int, amount: int) -> None:
    """Strengthen a neighbour, or take it in. Among equals, the latest comes first."""
    listed = m.lists[owner]
    fade(m, listed)
    if listed.total > HEAVIEST:
        _thin(m, listed, LONGEST, 0.5)
    rank = _find(m, listed, code)
    if rank == ABSENT:
        _lengthen(m, owner)
        if not listed.length:
            return
        rank = listed.length - 1
    neighbours = m.neighbours
    strengths = m.strengths
    here = index(listed, rank)
    raised = strengths[here] + amount
    while rank:
        ahead = here - 1 if rank & (PAGE - 1) else index(listed, rank - 1)
        if strengths[ahead] > raised:
            break
        neighbours[here] = neighbours[ahead]
        strengths[here] = strengths[ahead]
        here = ahead
        rank -= 1
    neighbours[here] = code
    strengths[here] = raised
    listed.total += amount
    _set_discount(m, listed)
