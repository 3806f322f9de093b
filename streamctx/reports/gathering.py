"""Batches of events as whole sequences."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streamctx.events import Batch
from streamctx.symbols import END, Symbol


@dataclass(slots=True)
class Gathered:
    name: Symbol
    file: str
    line: int
    symbols: list[Symbol] = field(default_factory=list)
    label: Symbol = None  # the latest value of the events' first field


def gathered(batches: Iterable[Batch], by_row: bool, named: bool) -> Iterator[Gathered]:
    """Each stream as it ends, and at last those still open; or with `by_row`, each event alone."""
    live: dict[Symbol, Gathered] = {}
    for batch in batches:
        if batch.opens is not None and None in live:
            yield live.pop(None)
        keys = batch.keys or itertools.repeat(None)
        labels = next(iter(batch.fields.values())) if batch.fields else itertools.repeat(None)
        for at, (symbol, key, label) in enumerate(zip(batch.symbols, keys, labels)):
            if (sequence := live.get(key)) is None:
                if symbol is END:
                    continue
                name = batch.opens if key is None and named and not (at or by_row) else key
                sequence = live[key] = Gathered(name, batch.source_of(at), int(batch.lines[at]))
            sequence.symbols.append(symbol)
            if label is not None:
                sequence.label = label
            if by_row or symbol is END:
                yield live.pop(key)
    yield from live.values()
