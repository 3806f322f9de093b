"""A check that each stream's rows come oldest first, where a table has times."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from streamctx.events.batch import Batch
from streamctx.events.notes import Notes
from streamctx.times import Order

CHECKED = 50_000  # events


def checking_order(batches: Iterable[Batch], column: str, notes: Notes) -> Iterator[Batch]:
    """A table in another order is refused. Strays get a note."""
    remedy = f'To sort the rows, add --order-by "{column}".'
    order = Order()
    n_events = 0
    first = None
    for batch in batches:
        if batch.opens is not None:
            order.latest.clear()
        if n_events < CHECKED and batch.times is not None:
            goes_back = list(
                map(order.goes_back, batch.keys or itertools.repeat(None), batch.times)
            )
            if not first and any(goes_back):
                first = f"{batch.source}, line {batch.lines[goes_back.index(True)]}"
        n_events += len(batch)
        if fault := order.fault():
            raise ValueError(
                f"{fault}, first at {first}. {remedy} "
                'If their order is right, turn times off with --time "".'
            )
        yield batch
    if first:
        notes.doubt(f"{first} is earlier than the row before it in its stream. {remedy}")
