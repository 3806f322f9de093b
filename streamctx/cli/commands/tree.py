"""Show the context tree of files or of a saved model, or list all its champions.

examples:
  streamctx tree genome.fasta.gz --output tree.svg
  streamctx tree events.csv --symbol activity --by case --complete --n-contexts 20
  streamctx tree --state tickets.sctx --champions --output champions.png
  streamctx tree song.txt --model ctw --max-depth 10 --first-as-context --top 5 --entropy-rate
"""

from __future__ import annotations

import argparse
import collections
import math
from pathlib import Path
from typing import Any

import streamctx as sc
from streamctx.cli import arguments, modelling, output, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser, nargs="*")
    add = parser.add_argument
    add("--state", help="a saved model, in place of files")
    add("--champions", action="store_true", help="list the best tree of each size instead")
    add("--limit", type=arguments.positive, metavar="N", help="show at most N contexts")
    add("--rooted", action="store_true", help="draw a small tree hanging from its root")
    add(
        "--first-as-context",
        action="store_true",
        help="as R's BCT does: the first --max-depth symbols are context only, and the alphabet "
        "is the symbols that occur",
    )
    add = parser.add_argument_group("the posterior (with --model ctw)").add_argument
    add("--top", type=arguments.positive, metavar="K", help="the K most probable trees")
    add("--draws", type=arguments.positive, metavar="N", help="N trees drawn from the posterior")
    add("--entropy-rate", action="store_true", help="the entropy rate, with its 95%% interval")
    add = parser.add_argument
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
    asks_posterior = args.top or args.draws or args.entropy_rate
    if asks_posterior and (args.champions or args.output):
        raise ValueError("--top, --draws and --entropy-rate go without --champions and --output.")
    if asks_posterior:
        args.default_model = "ctw"
    model = _model(args)
    if asks_posterior:
        _show_posterior(args, model)
        return
    if args.champions:
        _list_champions(args, _champions(args, model))
        return
    tree = _tree(args, model)
    limit = [args.limit] if args.limit else []
    if is_picture:
        tree.draw(*limit, layout="rooted" if args.rooted else "rows").savefig(args.output)
    elif args.output:
        Path(args.output).write_text(tree.to_dot(*limit), encoding="utf-8")
    if args.json:
        output.print_json(_described(tree))
    elif args.output:
        output.print_facts(_facts(tree) | {"written_to": args.output}, as_json=False)
    else:
        print(tree.to_text(*limit))


def _model(args: argparse.Namespace) -> Any:
    if args.first_as_context and args.state:
        raise ValueError("--first-as-context is for files. A saved model has counted them already.")
    seed = None if (args.model or args.default_model) == "ctw" else args.seed  # then for the draws
    learning = argparse.Namespace(**vars(args) | {"seed": seed})
    if args.first_as_context:
        return _trained_after_context(learning)
    if args.files:
        return modelling.trained_model(learning, args.files)
    # These choose among a saved model's trees, so they cannot contradict it.
    choices = dict.fromkeys(["alpha", "n_contexts", "cost", "seed"])
    return modelling.saved_model(argparse.Namespace(**vars(args) | choices))


def _trained_after_context(args: argparse.Namespace) -> Any:
    reader = reading.reader_for(args, args.files)
    batches = [batch for batch in reading.batches(reader, args.files) if len(batch)]
    symbols = [symbol for batch in batches for symbol in batch.symbols]
    if (
        any(batch.keys for batch in batches)
        or any(batch.opens for batch in batches[1:])
        or sc.END in symbols
    ):
        raise ValueError(
            "--first-as-context needs one sequence without an end, not several streams."
        )
    model = modelling.new_model(args, reader.recipe)
    depth = model.order if hasattr(model, "order") else model.max_depth
    if len(symbols) <= depth:
        raise ValueError(
            f"The sample has {len(symbols):,} symbols, and the first {depth} are context only. "
            "Use a smaller --max-depth."
        )
    if model.alphabet is None:
        model = model.clone({"alphabet": set(symbols) - {None}})
    model.learn_sequence(symbols[depth:], context=symbols[:depth])
    return model


def _show_posterior(args: argparse.Namespace, model: Any) -> None:
    if not hasattr(model, "map_trees"):
        raise ValueError(f"A {type(model).__name__} has no posterior over trees. Use --model ctw.")
    top = model.map_trees(args.top) if args.top else []
    if len(top) < (args.top or 0):
        output.note(f"There are no more than {len(top):,} trees of this depth.")
    drawn = collections.Counter(model.sample_trees(args.draws or 0, args.seed)).most_common()
    rate = model.entropy_rate(args.seed) if args.entropy_rate else None
    if args.json:
        report = {
            "top": [_described(tree) for tree in top],
            "drawn": [{"times": times} | _described(tree) for tree, times in drawn],
            "entropy_rate": rate and {"mean": rate.mean, "interval": rate.interval},
        }
        output.print_json({name: part for name, part in report.items() if part})
        return
    limit = [args.limit] if args.limit else []
    parts = [f"Tree {rank}: {tree.to_text(*limit)}" for rank, tree in enumerate(top, 1)]
    parts += [f"Drawn {times:,} of {args.draws:,}: {tree.to_text(*limit)}" for tree, times in drawn]
    if rate:
        low, high = rate.interval
        parts.append(
            f"Entropy rate: {rate.mean:.4f} bits a symbol, 95% from {low:.4f} to {high:.4f}"
        )
    print("\n\n".join(parts))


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
    names = "depth", "log_likelihood", "df", "aic", "bic", "posterior"
    facts = {name: value for name in names if (value := getattr(tree, name)) is not None}
    return {"leaves": len(tree)} | facts


def _described(tree: Any) -> dict[str, Any]:
    leaves = tree.leaves
    contexts = [
        {"context": context, "is_leaf": context in leaves, "counts": list(counts.items())}
        for context, counts in tree.contexts.items()
    ]
    return _facts(tree) | {"contexts": contexts}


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
