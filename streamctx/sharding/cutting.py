"""The ways to cut data into shards whose counts add up to those of one pass."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from streamctx import sequences, settings
from streamctx.events import Reader, recipe_for
from streamctx.events.files import name_of
from streamctx.events.recipe import Source
from streamctx.sharding.shards import OVERLAP, FileShard, Piece, Shard, parts_of
from streamctx.symbols import START, Symbol

MAX_SHARDS = 100_000


def cut_sequence(symbols: Iterable[Symbol], n: int) -> list[Shard]:
    """One sequence in `n` pieces, each with the symbols before it as uncounted context."""
    n, items = settings.whole("n", n, 1, MAX_SHARDS), in_memory(symbols)
    edges = sorted({len(items) * part // n for part in range(n + 1)})
    pieces: list[Shard] = []
    for start, stop in itertools.pairwise(edges):
        context = [START, *sequences.as_list(items[max(start - OVERLAP, 0) : start])][-OVERLAP:]
        pieces.append(Piece(items[start:stop], context=context, is_last=stop == len(items)))
    return pieces


def cut_by_key(symbols: Iterable[Symbol], keys: Iterable[Symbol], n: int) -> list[Shard]:
    """Keyed events in at most `n` shards, each key's in one, by a stable hash of the key."""
    n = settings.whole("n", n, 1, MAX_SHARDS)
    items, names = in_memory(symbols), sequences.as_list(in_memory(keys, "keys"))
    sequences.paired_chunks(items, names, 1)  # refuses unequal lengths
    parts = np.array(parts_of(names, n))
    order = np.argsort(parts, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)
    return [Piece(_picked(items, each), _picked(names, each)) for each in groups if len(each)]


def cut_files(paths: Source | Iterable[Source], n: int, **options: Any) -> list[Shard]:
    """Files in `n` shards, which the workers read. `options` are those of `readers.read`."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return file_shards(paths, n, Reader(recipe_for(paths, **options)))


def file_shards(paths: Iterable[Source], n: int, reader: Reader) -> list[Shard]:
    """Files that stand alone are dealt out whole, so that each is read by few workers."""
    n = settings.whole("n", n, 1, MAX_SHARDS)
    files = list(map(_shared, paths))
    recipe = reader.recipe
    reading = reader.state()
    if recipe.format == "fasta" and files:  # all workers must agree on what N means
        scout = Reader(replace(recipe, complete=False))
        next(scout.read(files))
        reading["recipe"]["residues"] = scout.recipe.residues
    files_are_linked = recipe.has_keys or recipe.order_by or recipe.quantize
    groups = [(files, n)] if files_are_linked else _grouped(files, n)
    return [
        FileShard(group, reading, part, parts, reader.skip_bad, reader.is_guess)
        for group, parts in groups
        for part in range(parts)
    ]


def _grouped(files: list[str], n: int) -> list[tuple[list[str], int]]:
    """Runs of files of about 1/n of the bytes, or of a multiple, with that multiple."""
    totals = list(itertools.accumulate(os.path.getsize(file) or 1 for file in files))
    groups, run, dealt = [], [], 0
    for file, so_far in zip(files, totals):
        run.append(file)
        due = round(n * so_far / totals[-1])
        if due > dealt:
            groups.append((run, due - dealt))
            run, dealt = [], due
    if run:
        groups[-1][0].extend(run)
    return groups


def _shared(path: Source) -> str:
    if path != "-":
        os.stat(path)  # a missing file is an error here, not on a worker
    if path == "-" or not os.path.isfile(path):
        raise ValueError(f"Workers cannot each read {name_of(path)}. Save it to a file first.")
    return os.path.abspath(path)


def in_memory(items: Any, name: str = "symbols") -> Any:
    """A str, list, tuple or array."""
    items = sequences.sliceable(items, name)
    return items if hasattr(items, "__len__") else list(items)


def _picked(items: Any, places: Any) -> Any:
    return items[places] if isinstance(items, np.ndarray) else [items[at] for at in places.tolist()]
