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

    with lock_state(args.state):
        is_input = os.path.realpath(args.state) in map(os.path.realpath, args.inputs)
        if os.path.exists(args.state) and not (is_input or args.force):
            raise ValueError(
                f"{args.state} exists. List it among the inputs to add to it, "
                "or use --force to replace it."
            )
        first, *others = args.inputs
        model = modelling.load_model(first)
        watches = [(first, model.metadata.get("watch"))]
        for path in others:
            other = modelling.load_model(path)
            watches.append((path, other.metadata.get("watch")))
            try:
                _share_reading(model, other)
                model.merge(other)
            except (ValueError, TypeError) as error:
                raise ValueError(f"Cannot merge {path} into {first}. {error}") from error
        if watch := _merged_watch(watches, args.state):
            model.metadata["watch"] = watch
        model.save(args.state)
    facts = {"models": len(args.inputs), "symbols": model.n_seen, "alphabet": len(model.symbols)}
    output.print_facts(facts, args.json)


def _share_reading(model: Any, other: Any) -> None:
    ours, theirs = reading.saved_reader(model), reading.saved_reader(other)
    if theirs and not ours:
        model.metadata["reading"] = theirs.state()
    if ours and theirs:
        if conflicts := ours.recipe.conflicts(theirs.recipe):
            raise ValueError(f"They were read with different --{conflicts[0]}. Learn one again.")
        if ours.quantizer and ours.quantizer.edges != theirs.quantizer.edges:
            output.note("The models cut their numbers at different places. The first's are kept.")


def _merged_watch(watches: list[tuple[str, Any]], target: str) -> dict[str, Any] | None:
    """One record of watching: the target's own or else the first, with every input's positions.

    The merged model has learned all that its inputs have read, so their positions hold for it.
    But a source is known only by its name, which two machines may share. Where positions differ,
    only the target's own is sure to belong to the source that it will follow.
    """
    records = {os.path.realpath(path): watch for path, watch in watches if watch}
    if not records:
        return None
    own = records.get(os.path.realpath(target), {})
    places: dict[str, list[Any]] = {}
    for record in records.values():
        for name, place in record.get("sources", {}).items():
            if place[0] is not None:  # a pipe has no position
                places.setdefault(name, []).append(place)
    sources = {}
    for name, (place, *others) in places.items():
        if name in own.get("sources", {}):
            sources[name] = own["sources"][name]
        elif all(other == place for other in others):
            sources[name] = place
        else:
            output.note(
                f"The models stopped at different places in {name}, so none is kept. "
                f"Watching it with {target} will read it from its start."
            )
    return (own or next(iter(records.values()))) | {"sources": sources}
