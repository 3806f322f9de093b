"""Whole files to batches, by a recipe."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamctx.events import cases, files, kinds
from streamctx.events.batch import Batch, Problem
from streamctx.events.disorder import checking_order
from streamctx.events.doubts import Doubts
from streamctx.events.formats import characters, genetic
from streamctx.events.formats.logs import LogParser
from streamctx.events.formats.parquet import parquet_cells
from streamctx.events.formats.parsers import LineParser
from streamctx.events.formats.spans import Interner
from streamctx.events.formats.tables import TableParser
from streamctx.events.formats.xes import Xes
from streamctx.events.formats.xlsx import sheet_lines
from streamctx.events.lookalikes import noting_lookalikes
from streamctx.events.notes import Notes
from streamctx.events.recipe import (
    GENETIC,
    TABLES,
    WHOLE_TABLES,
    Recipe,
    Source,
    format_by_name,
    recipe_for,
)
from streamctx.events.stages import Stages
from streamctx.symbols import is_gap


def read(paths: Source | Iterable[Source], **options: Any) -> Iterator[Batch]:
    """The events of one file or several; "-" is standard input. `options` are `Recipe`'s fields."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    reader = Reader(recipe_for(paths, **options))
    reader.is_guess = not options.get("format")
    return reader.read(paths)


def line_parser(recipe: Recipe, name: str) -> LineParser:
    """A parser for the lines of one source, which messages call `name`.

    >>> parser = line_parser(Recipe("jsonl", symbol="event", by="user"), "app")
    >>> batch = parser.parse(['{"event": "login", "user": 7}', "oops"])
    >>> batch.symbols, batch.keys, batch.problems[0].message
    (['login'], [7], 'app, line 2 is not one whole JSON object: "oops".')
    """
    if recipe.format in TABLES and recipe.format not in WHOLE_TABLES:
        return TableParser(recipe, name)
    if recipe.format == "log":
        return LogParser(recipe, name)
    if recipe.format in ("lines", "words", "sequences"):
        return LineParser(recipe, name)
    raise ValueError(
        f"The format {recipe.format} is not read line by line. "
        "Use --format log, jsonl, logfmt, csv, lines, words or sequences."
    )


class Reader:
    """A recipe, and the stages that go with it.

    A bad line is a `ValueError`, unless `skip_bad` is set. Skipped lines and doubts go to `notes`,
    which makes warnings of them. `progress` is given each further number of bytes read. While
    `frozen` is set, the stages learn nothing. `is_guess` says that nobody named the format.
    """

    def __init__(self, recipe: Recipe, stages: Stages | None = None) -> None:
        self.recipe = recipe
        self.stages = stages or Stages(recipe)
        self.notes = Notes(warnings.warn)
        self.progress: Callable[[int], Any] = lambda n_bytes: None
        self.frozen = self.skip_bad = self.is_guess = False
        self.interner = Interner()
        self._doubts = Doubts(recipe)
        self._last_table: TableParser | None = None

    def state(self) -> dict[str, Any]:
        return {"recipe": self.recipe.to_dict(), "stages": self.stages.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Reader:
        reader = cls(Recipe.from_dict(state["recipe"]))
        reader.stages.restore(state["stages"])
        return reader

    def read(self, paths: Iterable[Source], as_lists: bool = True) -> Iterator[Batch]:
        """No batch is empty. Without keys, each file is a stream; keys go on from file to file.

        Without `as_lists`, a column may be any sequence. That is faster if it only goes to a model.
        """
        self._last_table = None
        if self.frozen and self.stages.changes:  # streams that are only scored start afresh
            self.stages.changes.last.clear()
        batches: Iterator[Batch] = (batch for path in paths for batch in self._file(path))
        if self.recipe.format in TABLES:
            batches = noting_lookalikes(batches, self.notes)
        if as_lists or self.recipe.order_by or self.recipe.complete:
            batches = map(Batch.listed, batches)
        if self.recipe.order_by:
            batches = cases.in_time_order(batches)
        elif self.recipe.time and self.recipe.format != "xes":  # where a trace fixes the order
            batches = checking_order(batches, self.recipe.time, self.notes)
        batches = (self._reported(self.staged(batch)) for batch in batches)
        if self.recipe.complete and self.recipe.format != "sequences":
            ended = cases.with_case_ends if self.recipe.has_keys else cases.with_stream_ends
            batches = ended(batches)
        return batches

    def staged(self, batch: Batch) -> Batch:
        """A parsed batch as a model takes it. Any doubt about it joins its problems."""
        values = batch.symbols
        batch = self.stages.apply(batch, learn=not self.frozen)
        if not self.frozen and (doubt := self._doubts.about(batch, values)):
            batch.problems = [*batch.problems, Problem(None, doubt)]
        return batch

    def _reported(self, batch: Batch) -> Batch:
        for position, message in batch.problems:
            if position is None:
                self.notes.doubt(message)
            elif self.skip_bad:
                self.notes.skip(message)
            else:
                raise ValueError(f"{message} (--skip-bad passes over such lines.)")
        batch.problems = []
        return batch

    def _file(self, path: Source) -> Iterator[Batch]:
        name = files.name_of(path)
        is_first = True
        has_symbols = False
        for batch in filter(len, map(self._reported, self._parsed(path, name))):
            if is_first and batch.opens is None and not self.recipe.has_keys:
                batch.opens = name
            batch.source = name
            batch.texts = None  # only a watcher shows them
            if self.recipe.format == "log" and not self.recipe.has_keys:
                batch.times = None  # one endless stream has no durations for a model to learn
            is_first = False
            has_symbols = has_symbols or not all(map(is_gap, batch.symbols))
            yield batch
        if is_first:
            raise ValueError(f"{name} is empty: it holds no events.")
        if not has_symbols:
            advice = " Check --symbol." if self.recipe.symbol else ""
            self.notes.doubt(f"Every event of {name} is a gap, so it gives no symbols.{advice}")

    def _parsed(self, path: Source, name: str) -> Iterator[Batch]:
        format = self.recipe.format
        if format == "table" and (named := format_by_name(path)) in WHOLE_TABLES:
            format = named
        if format in TABLES:
            return self._table(path, name, format)
        if format == "bytes":
            return characters.byte_batches(self._blocks(path, format))
        if format == "chars":
            return characters.char_batches(self._texts(path, format))
        if format in GENETIC:
            return self._genetic(path, name)
        return _all_of(line_parser(self.recipe, name), self._lines(path, format))

    def _table(self, path: Source, name: str, format: str) -> Iterator[Batch]:
        recipe = self.recipe
        parser = TableParser(recipe, name, "csv" if format == "xlsx" else format)
        parser.interner = self.interner
        if self._last_table:
            parser.share_times(self._last_table)
        self._last_table = parser
        if format == "xes":
            yield from map(
                parser.events, Xes(name, recipe.columns).cells(self._blocks(path, format))
            )
        elif format == "parquet":
            yield from map(parser.events, parquet_cells(path, recipe, self.progress))
        elif format == "xlsx":
            yield from _all_of(parser, sheet_lines(path, recipe, self.notes))
        else:
            yield from _all_of(parser, self._lines(path, format))
        if parser.ends_in_totals:
            self.notes.doubt(
                f"The last row of {name} was read as an event, but it looks like a row of "
                "totals. If it is one, remove it."
            )

    def _genetic(self, path: Source, name: str) -> Iterator[Batch]:
        recipe = self.recipe
        if recipe.format == "fastq":
            stretches = genetic.fastq_stretches(self._lines(path, "fastq"), name)
        else:
            stretches = genetic.fasta_stretches(self._texts(path, "fasta"), name)
        letters = genetic.Letters(name, recipe.residues)
        for batch in letters.batches(stretches, recipe.both_strands):
            if self.recipe.residues is None:
                self.recipe = replace(recipe, residues=letters.residues)
            yield batch

    def _blocks(self, path: Source, format: str) -> Iterator[bytes]:
        blocks = files.byte_blocks(path, self.progress)
        start = list(itertools.islice(blocks, 1))
        kinds.refuse_other_kinds(b"".join(start), files.name_of(path), format, self.is_guess)
        return itertools.chain(start, blocks)

    def _texts(self, path: Source, format: str) -> Iterator[tuple[str, int]]:
        errors = LogParser.errors if format == "log" else "strict"
        name = files.name_of(path)
        return files.text_blocks(self._blocks(path, format), name, self.recipe.encoding, errors)

    def _lines(self, path: Source, format: str) -> Iterator[tuple[Sequence[str], int]]:
        return files.line_blocks(self._texts(path, format), files.name_of(path), format == "words")


def _all_of(parser: LineParser, blocks: Iterable[tuple[Sequence[str], int]]) -> Iterator[Batch]:
    yield from itertools.starmap(parser.parse, blocks)
    yield parser.finish()
