"""A check that each stream's rows come oldest first, where a table has times."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from streamctx.events.batch import Batch
from streamctx.events.notes import Notes

CHECKED = 50_000  # events
_FEWEST = 3  # steps back in time that are enough to refuse a table
_SHARE = 0.25  # of the steps; a shuffled table has half


def checking_order(batches: Iterable[Batch], column: str, notes: Notes) -> Iterator[Batch]:
    """A table in another order would be learned wrongly, so it is refused. Strays get a note."""
    remedy = f'To sort the rows, add --order-by "{column}".'
    latest: dict[Any, float] = {}
    n_events = n_steps = n_backward = 0
    first = None
    for batch in batches:
        if batch.opens is not None:
            latest.clear()
        if n_events < CHECKED:
            for index, seconds in _steps(batch, latest):
                n_steps += 1
                if seconds < 0:
                    n_backward += 1
                    first = first or f"{batch.source}, line {batch.lines[index]}"
        n_events += len(batch)
        if n_backward >= max(_FEWEST, _SHARE * n_steps):
            raise ValueError(
                f"The rows are not in order of time: {n_backward / n_steps:.0%} of the steps in a "
                f"stream go backwards, first at {first}. {remedy} "
                'If their order is right, turn times off with --time "".'
            )
        yield batch
    if first:
        notes.doubt(f"{first} is earlier than the row before it in its stream. {remedy}")


def _steps(batch: Batch, latest: dict[Any, float]) -> Iterator[tuple[int, float]]:
    """Each event's index and the seconds since its stream's last, unless that is none."""
    keys = batch.keys or itertools.repeat(None)
    for index, (key, time) in enumerate(zip(keys, () if batch.times is None else batch.times)):
        if time is not None:
            if seconds := time - latest.get(key, time):
                yield index, seconds
            latest[key] = time
