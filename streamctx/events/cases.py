"""The two steps that must see every event first: sorting by time, and ending each stream."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamctx.events.batch import Batch
from streamctx.events.spool import Spool
from streamctx.symbols import END, Symbol

SORTED_BATCH = 1 << 14  # events


def in_time_order(batches: Iterable[Batch]) -> Iterator[Batch]:
    """All files as one table, held in memory. Ties keep their order."""
    if not (held := list(batches)):
        return
    whole = Batch.joined(held)
    held.clear()
    order = sorted(range(len(whole)), key=(whole.order or []).__getitem__)
    opens, whole.order = whole.opens, None
    for start in range(0, len(order), SORTED_BATCH):
        batch = whole.take(order[start : start + SORTED_BATCH])
        batch.opens = None if start else opens
        yield batch


def with_stream_ends(batches: Iterable[Batch]) -> Iterator[Batch]:
    """END after each file or record."""
    end = None
    for batch in batches:
        if end is not None and batch.opens is not None:
            yield end
        yield batch
        end = replace(batch.take([-1]), symbols=[END], opens=None)
    if end is not None:
        yield end


def with_case_ends(batches: Iterable[Batch]) -> Iterator[Batch]:
    """END straight after each key's last event.

    Ends learned in one burst after the file would teach a model that everything now ends. So
    the events wait in a temporary file, and memory holds one number for each key.
    """
    last: dict[Symbol, int] = {}
    with Spool() as spool:
        for batch in batches:
            last.update(zip(batch.keys or (), itertools.count(spool.n_events)))
            spool.append(batch)
        ends = sorted(last.values(), reverse=True)
        last.clear()
        start = 0
        for batch in spool:
            here = []
            while ends and ends[-1] < start + len(batch):
                here.append(ends.pop() - start)
            start += len(batch)
            yield _ended(batch, here)


def _ended(batch: Batch, places: list[int]) -> Batch:
    """Repeat the events at those rising places, and make each repeat an END."""
    longer = batch.take(sorted([*range(len(batch)), *places]))
    longer.symbols = symbols = list(longer.symbols)
    for n_before, place in enumerate(places):
        symbols[place + n_before + 1] = END
    return longer
