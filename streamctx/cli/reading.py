"""The options that say how to read a file, and the reader that they make."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from streamctx.cli import arguments, output

if TYPE_CHECKING:
    from streamctx.events import Batch, Reader, Recipe


def add_files(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument(
        "files", nargs=nargs, metavar="FILE", help="plain or gzipped; - is standard input"
    )


def add_options(parser: argparse.ArgumentParser, whole_files: bool = True) -> None:
    """Without `whole_files`, the options that need a file's end are left out."""
    add = parser.add_argument_group("reading (a state file remembers these)").add_argument
    columns: dict[str, Any] = {"type": arguments.names, "action": "extend", "metavar": "COLUMN"}
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
    whole = ", xes, parquet, xlsx, fasta, fastq, chars, bytes" if whole_files else ""
    add(
        "--format",
        help=f"log, csv, jsonl, logfmt{whole}, words, lines or sequences (one stream a line); "
        "the default goes by the file's name",
    )
    add("--symbol", **columns, help="the column to learn; several, as a,b, make a tuple")
    add("--by", **columns, help="the column that says which stream a row belongs to")
    further = "further columns, which inform later predictions"
    add("--with", **columns, dest="fields", help=further if whole_files else argparse.SUPPRESS)
    add("--time", metavar="COLUMN", help="the events' times: numbers or dates")
    add("--by-pattern", metavar="REGEX", help="what finds the stream's key in a raw log line")
    add("--templates", **switch, help="--symbol is a log message: learn it without what varies")
    add("--quantize", type=int, metavar="N", help="turn numbers into N bins of equal frequency")
    add("--cuts", type=arguments.cuts, help="or into bins with these edges, such as 25%%,0,75%%")
    add("--change", metavar="KIND", help="first take each difference, return or abs-return")
    add("--decimal", metavar="MARK", help="the decimal mark, . or , where numbers leave it open")
    add("--dates", metavar="ORDER", help="dmy or mdy, where dates such as 01/02/2024 leave it open")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    if whole_files:
        add("--order-by", metavar="COLUMN", help="sort rows by numbers or dates, in memory")
        add("--complete", **switch, help="the streams are finished, so their ends count too")
        add("--sheet", metavar="NAME", help="of a workbook (default: the first with the columns)")
        add("--residues", choices=["dna", "protein"], help="what FASTA holds, if not evident")
        add("--both-strands", **switch, help="follow each DNA record with its reverse complement")
        add("--skip-bad", action="store_true", help="report bad lines and go on (not remembered)")


def refuse_fields(args: argparse.Namespace) -> None:
    if args.fields:
        raise ValueError(
            "This command goes by symbols alone. Leave out --with, or add its columns to --symbol."
        )


def saved_reader(model: Any) -> Reader | None:
    """How the model's files were read; None if it was made in Python."""
    from streamctx.session import Session

    return None if model is None else Session(model).reader()


def reader_for(
    args: argparse.Namespace, paths: Sequence[str], model: Any = None, learns: bool = True
) -> Reader:
    """The options, over what the model remembers. A model that `learns` must not be misled."""
    from streamctx.events import Reader, Recipe, recipe_for
    from streamctx.events.recipe import STAGE_OPTIONS, TABLES

    given = {each.name: getattr(args, each.name, None) for each in dataclasses.fields(Recipe)}
    saved = saved_reader(model)
    recipe = recipe_for(paths, saved.recipe if saved else None, **given)
    if given["fields"] is None and not recipe.fields and recipe.format in TABLES:
        recipe = _with_inputs_of(model, recipe)
    for name in saved.recipe.conflicts(recipe) if saved else ():
        if saved and (learns or name in STAGE_OPTIONS or (name == "format" and not given[name])):
            raise ValueError(
                f"The model has learned with {_as_option(name, getattr(saved.recipe, name))}, "
                f"but this asks for {_as_option(name, getattr(recipe, name))}. "
                "Read the file the same way, or start another state file."
            )
    reader = Reader(recipe, saved.stages if saved else None)
    reader.frozen = not learns
    reader.skip_bad = getattr(args, "skip_bad", False)
    reader.is_guess = not (given["format"] or saved)
    reader.notes.echo = output.note
    return reader


def _with_inputs_of(model: Any, recipe: Recipe) -> Recipe:
    """A model that was made in Python knows its fields' names, but not the column of its times."""
    if getattr(model, "has_times", False) and recipe.time is None:
        output.note("The model has learned from times. To go by them, name their column in --time.")
    fields = [
        f"{name}:{'number' if kind is float else 'text'}"
        for name, kind in getattr(model, "field_kinds", {}).items()
        if isinstance(name, str)
    ]
    if fields:
        output.note(f'Reading --with {",".join(fields)}. To go without them, give --with "".')
    return dataclasses.replace(recipe, fields=tuple(fields))


def _as_option(name: str, value: Any) -> str:
    from streamctx.events.recipe import option

    if not value:
        return f"no {option(name)}"
    return option(name) if value is True else f"{option(name)} {arguments.spelled(value)}"


def bin_ranges(model: Any) -> dict[int, str]:
    """What each symbol of a model of numbers stands for; nothing for any other model."""
    reader = saved_reader(model)
    return reader.stages.ranges() if reader else {}


def batches(reader: Reader, paths: Sequence[str], as_lists: bool = True) -> Iterator[Batch]:
    """The files' events, with a progress bar."""
    with output.progress(output.total_size(paths), "B") as reader.progress:
        yield from reader.read(paths, as_lists)
    report_skipped(reader)


def report_skipped(reader: Reader) -> None:
    if n := reader.notes.n_skipped:
        output.note(f"Skipped {n:,} bad line{'s' * (n > 1)}.")
