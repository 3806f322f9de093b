"""Scored batches as rows, one for each event or for each stream."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamctx.events import Batch
from streamctx.symbols import END, Symbol

Scored = Iterable[tuple[Batch, Any]]


def event_rows(
    scored: Scored, most: int | None, columns: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """A row for each event but the gaps. `most` keeps only each batch's most surprising.

    `columns` are further arrays, which the caller keeps up with the latest batch.
    """
    n_before = 0
    for batch, surprises in scored:
        places = np.flatnonzero(~np.isnan(surprises))
        if most is not None and len(places) > most:
            least = np.partition(surprises[places], -most)[-most]
            places = places[surprises[places] >= least]
            places = np.sort(places[np.argsort(-surprises[places], kind="stable")[:most]])
        for at, bits in zip(places.tolist(), surprises[places].tolist()):
            yield {
                "event": n_before + at + 1,
                "file": batch.source_of(at),
                "line": int(batch.lines[at]),
                **({} if batch.keys is None else {"stream": batch.keys[at]}),
                "symbol": batch.symbols[at],
                "bits": bits,
                **{name: column.item(at) for name, column in columns.items()},
            }
        n_before += len(batch)


@dataclass(slots=True)
class _Stream:
    name: Symbol
    file: str
    line: int
    n: int = 0
    total: float = 0.0
    worst: float = -1.0
    worst_line: int = 0
    worst_symbol: Symbol = None


def stream_rows(scored: Scored, named: bool = True) -> Iterator[dict[str, Any]]:
    """A row for each stream as it ends, and at last for those still open.

    Streams that are lines are not `named`: only a file's first would have a name, the file's.
    """
    for number, stream in enumerate((each for each in _streams(scored) if each.n), 1):
        yield {
            "number": number,
            "file": stream.file,
            "line": stream.line,
            **({"stream": stream.name} if named else {}),
            "events": stream.n,
            "total_bits": stream.total,
            "mean_bits": stream.total / stream.n,
            "worst_bits": stream.worst,
            "worst_line": stream.worst_line,
            "worst_symbol": stream.worst_symbol,
        }


def _streams(scored: Scored) -> Iterator[_Stream]:
    live: dict[Symbol, _Stream] = {}
    for batch, surprises in scored:
        if batch.opens is not None and None in live:
            yield live.pop(None)
        keys = batch.keys or itertools.repeat(None)
        for at, (symbol, key, bits) in enumerate(zip(batch.symbols, keys, surprises.tolist())):
            if (stream := live.get(key)) is None:
                name = batch.opens if key is None and not at else key
                stream = live[key] = _Stream(name, batch.source_of(at), int(batch.lines[at]))
            if bits == bits:
                stream.n += 1
                stream.total += bits
                if bits > stream.worst:
                    stream.worst, stream.worst_symbol = bits, symbol
                    stream.worst_line = int(batch.lines[at])
            if symbol is END:
                yield live.pop(key)
    yield from live.values()
