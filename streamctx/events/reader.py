"""Whole files to batches, by a recipe."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from streamctx.events import cases, files
from streamctx.events.batch import Batch
from streamctx.events.formats import characters
from streamctx.events.formats.parsers import LineParser
from streamctx.events.formats.tables import TableParser
from streamctx.events.formats.values import Times
from streamctx.events.lookalikes import noting_lookalikes
from streamctx.events.notes import Notes
from streamctx.events.recipe import TABLES, Recipe, Source, recipe_for
from streamctx.events.stages import Stages
from streamctx.symbols import is_gap


def read(paths: Source | Iterable[Source], **options: Any) -> Iterator[Batch]:
    """The events of one file or several; "-" is standard input. `options` are `Recipe`'s fields."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return Reader(recipe_for(paths, **options)).read(paths)


def line_parser(recipe: Recipe, name: str) -> LineParser:
    """A parser for the lines of one source, which messages call `name`.

    >>> parser = line_parser(Recipe("jsonl", symbol="event", by="user"), "app")
    >>> batch = parser.parse(['{"event": "login", "user": 7}', "oops"])
    >>> batch.symbols, batch.keys, batch.problems[0].message
    (['login'], [7], 'app, line 2 is not one whole JSON object: "oops".')
    """
    if recipe.format in TABLES:
        return TableParser(recipe, name)
    if recipe.format in ("lines", "words", "sequences"):
        return LineParser(recipe, name)
    raise ValueError(
        f"The format {recipe.format} is not read line by line. "
        "Use --format jsonl, csv, lines, words or sequences."
    )


class Reader:
    """A recipe, and the stages that go with it.

    A bad line is a `ValueError`, unless `skip_bad` is set. Skipped lines and doubts go to `notes`,
    which makes warnings of them. `progress` is given each further number of bytes read. While
    `frozen` is set, the stages learn nothing.
    """

    def __init__(self, recipe: Recipe, stages: Stages | None = None) -> None:
        self.recipe = recipe
        self.stages = stages or Stages(recipe)
        self.notes = Notes(warnings.warn)
        self.progress: Callable[[int], Any] = lambda n_bytes: None
        self.frozen = self.skip_bad = False

    def state(self) -> dict[str, Any]:
        return {"recipe": self.recipe.to_dict(), "stages": self.stages.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Reader:
        reader = cls(Recipe.from_dict(state["recipe"]))
        reader.stages.restore(state["stages"])
        return reader

    def read(self, paths: Iterable[Source]) -> Iterator[Batch]:
        """No batch is empty. Without keys, each file is a stream; keys go on from file to file."""
        times = Times(self.recipe.decimal), Times(self.recipe.decimal)
        batches: Iterator[Batch] = (batch for path in paths for batch in self._file(path, times))
        if self.recipe.format in TABLES:
            batches = noting_lookalikes(batches, self.notes)
        if self.recipe.order_by:
            batches = cases.in_time_order(batches)
        batches = map(self.staged, batches)
        if self.recipe.complete and self.recipe.format != "sequences":
            ended = cases.with_case_ends if self.recipe.by else cases.with_stream_ends
            batches = ended(batches)
        return batches

    def staged(self, batch: Batch) -> Batch:
        """A parsed batch as a model takes it: with its numbers turned into bins, for one."""
        return self.stages.apply(batch, learn=not self.frozen)

    def _file(self, path: Source, times: tuple[Times, Times]) -> Iterator[Batch]:
        name, is_first, has_symbols = files.name_of(path), True, False
        for batch in self._parsed(files.byte_blocks(path, self.progress), name, times):
            for problem in batch.problems:
                if not self.skip_bad:
                    raise ValueError(f"{problem.message} (--skip-bad passes over such lines.)")
                self.notes.skip(problem.message)
            if len(batch):
                if is_first and batch.opens is None and not self.recipe.by:
                    batch.opens = name
                batch.source, is_first = name, False
                batch.texts = None
                has_symbols = has_symbols or not all(map(is_gap, batch.symbols))
                yield batch
        if is_first:
            raise ValueError(f"{name} is empty: it holds no events.")
        if not has_symbols:
            advice = " Check --symbol." if self.recipe.symbol else ""
            self.notes.doubt(f"Every event of {name} is a gap, so it gives no symbols.{advice}")

    def _parsed(
        self, blocks: Iterator[bytes], name: str, times: tuple[Times, Times]
    ) -> Iterator[Batch]:
        recipe = self.recipe
        texts = files.text_blocks(blocks, name, recipe.encoding)
        if recipe.format == "bytes":
            yield from characters.byte_batches(blocks)
        elif recipe.format == "chars":
            yield from characters.char_batches(texts)
        elif recipe.format == "fasta":
            fasta = characters.Fasta(name, recipe.residues)
            for batch in fasta.batches(texts):
                if self.recipe.residues is None:
                    self.recipe = replace(recipe, residues=fasta.residues)
                yield batch
        else:
            parser = line_parser(recipe, name)
            if isinstance(parser, TableParser):
                parser.times, parser.order = times  # the times of all files must be comparable
            for lines, first in files.line_blocks(texts, name, wrap=recipe.format == "words"):
                yield parser.parse(lines, first)
            yield parser.finish()
            if isinstance(parser, TableParser) and parser.ends_in_totals:
                self.notes.doubt(
                    f"The last row of {name} was read as an event, but it looks like a row of "
                    "totals. If it is one, remove it."
                )
