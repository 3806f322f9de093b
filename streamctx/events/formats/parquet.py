"""Parquet files, through pyarrow."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamctx.coded import Coded, Pool
from streamctx.events import files
from streamctx.events.formats.cells import Cells, listing, place_of
from streamctx.events.formats.values import Faults, as_exported, as_symbols, quoted
from streamctx.events.recipe import Recipe, Source

ROWS = 1 << 15  # at a time


def parquet_cells(path: Source, recipe: Recipe, progress: Callable[[int], Any]) -> Iterator[Cells]:
    """Rows are numbered from 1. Values are what they would be in a CSV file."""
    name = files.name_of(path)
    arrow = files.library("pyarrow", "parquet", name)
    parquet = files.library("pyarrow.parquet", "parquet", name)
    with files.seekable(path) as file:
        try:
            table = parquet.ParquetFile(file, buffer_size=files.BLOCK, pre_buffer=False)
            names = _names(table.schema_arrow.names, recipe, name)
            n_plain = len(names) - bool(recipe.time) - bool(recipe.order_by)
            size, n_rows, first = os.fstat(file.fileno()).st_size, table.metadata.num_rows, 1
            for batch in table.iter_batches(ROWS, columns=sorted(set(names)), use_threads=False):
                columns = [
                    _column(arrow, batch[each], is_time=place >= n_plain)
                    for place, each in enumerate(names)
                ]
                yield Cells(columns, range(first, first + len(batch)), {})
                first += len(batch)
                progress(size * len(batch) // n_rows)
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(
                f"{name} is cut short, damaged or not Parquet ({str(error).strip()}). "
                "Export or copy it again."
            ) from error


def _names(header: Sequence[str], recipe: Recipe, name: str) -> list[str]:
    found = f"Its columns are: {listing(header)}."
    if not recipe.symbol:
        raise ValueError(f"Name the column of {name} to learn, with --symbol. {found}")
    names = []
    for wanted in recipe.columns:
        if (place := place_of(wanted, header, name)) is None:
            raise ValueError(f"{name} has no column {quoted(wanted)}. {found}")
        names.append(header[place])
    return names


def _column(arrow: Any, column: Any, is_time: bool) -> Any:
    kinds = arrow.types
    if kinds.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_time and (kinds.is_timestamp(column.type) or kinds.is_date(column.type)):
        return column.to_numpy(zero_copy_only=False)
    if is_time and (kinds.is_integer(column.type) or kinds.is_floating(column.type)):
        return column.to_pylist() if column.null_count else column.to_numpy().tolist()
    if kinds.is_nested(column.type) or isinstance(column.type, arrow.BaseExtensionType):
        return list(map(as_exported, column.to_pylist()))
    coded = column.dictionary_encode(null_encoding="encode")
    values = coded.dictionary
    if kinds.is_temporal(values.type) or kinds.is_integer(values.type):
        values = values.cast(arrow.string())
    cells = values.to_numpy(zero_copy_only=False).tolist()
    if not (kinds.is_string(values.type) or kinds.is_large_string(values.type)):
        cells = list(map(as_exported, cells))
    picks = coded.indices.to_numpy().astype(np.int64)
    faults: Faults = {}
    symbols = as_symbols(cells, faults)
    if faults or is_time:
        return [cells[pick] for pick in picks.tolist()]
    pool = Pool(len(symbols) + 1)
    picks += pool.size
    pool.extend(symbols)
    return Coded(pool, picks)
