"""Show what changed between two files or saved models, beyond chance.

Each row is a context, a symbol, and how often the symbol follows the context before and after.

examples:
  streamctx diff march.csv april.csv --symbol activity --by case --complete
  streamctx diff tickets.sctx today.csv
  streamctx diff old.sctx new.sctx --top 5
"""

from __future__ import annotations

import argparse
import os
from typing import Any

import streamctx as sc
from streamctx.cli import arguments, modelling, output, reading
from streamctx.text import show_context

_SIGNATURE = b"\xa6format\xa9streamctx"  # a snapshot is a msgpack map that begins so


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE", help="a file of events, or a state that `learn` saved")
    add("after", metavar="AFTER", help="the same")
    add("--top", type=arguments.positive, default=20, metavar="N", help="at most N (default: 20)")
    add("--csv", action="store_true", help="print CSV")
    reading.add_options(parser)


def run(args: argparse.Namespace) -> None:
    reading.refuse_fields(args)
    args.fields = []  # not even those that a state was taught
    found = sc.contrast(*_models(args))
    rows = [change._asdict() for change in found[: args.top]]
    if args.json:
        output.print_json({"n_changes": len(found), "changes": rows})
        return
    for row in rows:
        row["context"] = show_context(row["context"])
    if args.csv:
        output.print_csv(rows)
    elif rows:
        output.print_table(rows)
    else:
        print("Nothing changed beyond chance.")
    if len(found) > len(rows):
        output.note(f"{len(found) - len(rows):,} lesser changes are not shown. See --top.")


def _models(args: argparse.Namespace) -> list[Any]:
    """A file is read as the other side was, so that a symbol means the same in both."""
    from streamctx.reports.contrast import MAX_DEPTH

    paths = [args.before, args.after]
    models = [modelling.load_model(path) if _is_state(path) else None for path in paths]
    for side, path in enumerate(paths):
        if models[side] is None:
            other = models[1 - side]
            reader = reading.reader_for(args, [path], other, learns=other is None)
            models[side] = sc.MarkovChain(MAX_DEPTH)
            modelling.teach(models[side], reader, [path])
    if reading.bin_ranges(models[0]) != reading.bin_ranges(models[1]):
        raise ValueError(
            "The two models put numbers into different bins, so their symbols cannot be compared. "
            "Give one side as a file, or learn both with the same --cuts."
        )
    return models


def _is_state(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe must not be read twice
        return False
    with open(path, "rb") as file:
        return file.read(1 + len(_SIGNATURE))[1:] == _SIGNATURE
