"""Show the context tree of files or of a saved model, or list all its champions.

examples:
  streamctx tree genome.fasta.gz --output tree.svg
  streamctx tree events.csv --symbol activity --by case --complete --n-contexts 20
  streamctx tree --state tickets.sctx --champions --output champions.png
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import Any

from streamctx.cli import arguments, modelling, output, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser, nargs="*")
    add = parser.add_argument
    add("--state", help="a saved model, in place of files")
    add("--champions", action="store_true", help="list the best tree of each size instead")
    add("--limit", type=arguments.positive, metavar="N", help="show the N commonest contexts")
    add(
        "--output",
        "-o",
        "--plot",
        type=arguments.output_file(*arguments.PICTURES, ".dot", ".gv"),
        metavar="FILE",
        help="write a picture (.svg, .png, .pdf) or Graphviz's .dot",
    )
    reading.add_options(parser)
    modelling.add_options(parser, default="tree")


def run(args: argparse.Namespace) -> None:
    if bool(args.files) == bool(args.state):
        raise ValueError("Give either files to learn, or a saved model with --state.")
    is_picture = args.output and args.output.lower().endswith(arguments.PICTURES)
    if is_picture:
        import streamctx.plotting  # noqa: F401  (now, in case matplotlib is missing)
    elif args.output and args.champions:
        raise ValueError("The champions are drawn as a plot. Use --output with .svg, .png or .pdf.")
    model = _model(args)
    if args.champions:
        _list_champions(args, _champions(args, model))
        return
    tree = _tree(args, model)
    limit = [args.limit] if args.limit else []
    if is_picture:
        tree.draw(*limit).savefig(args.output)
    elif args.output:
        Path(args.output).write_text(tree.to_dot(*limit), encoding="utf-8")
    if args.json:
        leaves = tree.leaves
        contexts = [
            {"context": context, "is_leaf": context in leaves, "counts": list(counts.items())}
            for context, counts in tree.contexts.items()
        ]
        output.print_json(_facts(tree) | {"contexts": contexts})
    elif args.output:
        output.print_facts(_facts(tree) | {"written_to": args.output}, as_json=False)
    else:
        print(tree.to_text(*limit))


def _model(args: argparse.Namespace) -> Any:
    if args.files:
        return modelling.trained_model(args, args.files)
    # These choose among a saved model's champions, so they cannot contradict it.
    choices = dict.fromkeys(["alpha", "n_contexts", "cost"])
    return modelling.saved_model(argparse.Namespace(**vars(args) | choices))


def _champions(args: argparse.Namespace, model: Any) -> Any:
    if not hasattr(model, "champions"):
        raise ValueError(
            f"A {type(model).__name__} has no champion trees. Use --model tree or predictor."
        )
    return model.champions(args.cost or getattr(model, "cost", "leaves"))


def _tree(args: argparse.Namespace, model: Any) -> Any:
    if args.state and args.alpha is not None and args.n_contexts is not None:
        raise ValueError("--alpha and --n-contexts each choose a tree. Give one of them.")
    if args.state and args.n_contexts is not None:
        return _champions(args, model).with_size(args.n_contexts)
    if args.state and args.alpha is not None:
        return _champions(args, model).at(args.alpha)
    if hasattr(model, "reprune"):
        return model.reprune()
    if hasattr(model, "map_tree"):
        return model.map_tree()
    return _champions(args, model).best()


def _facts(tree: Any) -> dict[str, Any]:
    return {"leaves": len(tree), "depth": tree.depth, "log_likelihood": tree.log_likelihood}


def _list_champions(args: argparse.Namespace, path: Any) -> None:
    alphas = path.alphas.tolist()
    columns = path.sizes.tolist(), path.log_likelihoods.tolist(), alphas, [math.inf, *alphas]
    names = "leaves", "log_likelihood", "alpha_from", "alpha_to"
    rows = (dict(zip(names, row)) for row in zip(*columns))
    if args.output:
        path.plot().savefig(args.output)
    if args.json:
        output.print_json({"champions": list(rows)})
    else:
        output.print_table(rows)
