"""Add up what several saved models have learned.

example:
  streamctx merge monday.sctx tuesday.sctx --state week.sctx
"""

from __future__ import annotations

import argparse
import os
from typing import Any

from streamctx.cli import modelling, output, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="STATE", help="models of one kind and depth")
    parser.add_argument("--state", "--output", "-o", required=True, help="the file to write")
    parser.add_argument("--force", action="store_true", help="replace another model in that file")


def run(args: argparse.Namespace) -> None:
    from streamctx.locking import lock_state
    from streamctx.session import Session

    with lock_state(args.state):
        is_input = os.path.realpath(args.state) in map(os.path.realpath, args.inputs)
        if os.path.exists(args.state) and not (is_input or args.force):
            raise ValueError(
                f"{args.state} exists. List it among the inputs to add to it, "
                "or use --force to replace it."
            )
        first, *others = args.inputs
        model = modelling.load_model(first)
        sessions = {os.path.realpath(first): Session(model)}
        reader = reading.saved_reader(model)
        for path in others:
            other = modelling.load_model(path)
            sessions[os.path.realpath(path)] = Session(other)
            try:
                reader = _shared_reader(reader, reading.saved_reader(other))
                model.merge(other)
            except (ValueError, TypeError) as error:
                raise ValueError(f"Cannot merge {path} into {first}. {error}") from error
        own = sessions.get(os.path.realpath(args.state))
        for name in Session(model).merge(sessions.values(), own):
            output.note(
                f"The models stopped at different places in {name}, so none is kept. "
                f"Watching it with {args.state} will read it from its start."
            )
        model.save(args.state)
    facts = {"models": len(args.inputs), "symbols": model.n_seen, "alphabet": len(model.symbols)}
    output.print_facts(facts, args.json)


def _shared_reader(ours: Any, theirs: Any) -> Any:
    if ours and theirs:
        if conflicts := ours.recipe.conflicts(theirs.recipe):
            raise ValueError(f"They were read with different --{conflicts[0]}. Learn one again.")
        if ours.stages.quantizer and ours.stages.quantizer.edges != theirs.stages.quantizer.edges:
            output.note("The models cut their numbers at different places. The first's are kept.")
    return ours or theirs
