"""Describe a saved model: its settings, its size, and how it reads files.

example:
  streamctx info tickets.sctx
"""

from __future__ import annotations

import argparse
import os

from streamctx.cli import arguments, modelling, output, reading

_COVERED = ("bytes", "symbols", "streams")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", metavar="STATE", help="the model's file")


def run(args: argparse.Namespace) -> None:
    model = modelling.load_model(args.state)
    reader = reading.saved_reader(model)
    settings = model._get_params()
    is_open = settings.pop("alphabet") is None
    recipe = reader.recipe.to_dict() if reader else {}
    facts = {
        "model": type(model).__name__,
        "symbols": model.n_seen,
        "alphabet": len(model.symbols),
        "open_alphabet": is_open,
        "open_streams": len(model.open_keys),
        "file_bytes": os.path.getsize(args.state),
        "memory_bytes": model.n_bytes,
    }
    if args.json:
        facts |= {"sizes": model.sizes, "settings": settings, "reading": recipe}
    else:  # the sizes that are not among the facts already
        facts |= {name: n for name, n in model.sizes.items() if name not in _COVERED}
        facts |= {"settings": _on_one_line(settings), "reading": _on_one_line(recipe) or None}
    output.print_facts(facts | output.bin_facts(reading.bin_ranges(model), args.json), args.json)


def _on_one_line(settings: dict[str, object]) -> str:
    return ", ".join(
        f"{name}={arguments.spelled(value)}"
        for name, value in settings.items()
        if value is not None and value is not False and value != ()
    )
