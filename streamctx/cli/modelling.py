"""The options that choose a model, and the ways a command comes by one."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import streamctx as sc
from streamctx.cli import reading, typed

if TYPE_CHECKING:
    from streamctx.events import Reader, Recipe
    from streamctx.tally import Tally

MODELS = {
    "predictor": "Predictor",
    "tree": "ContextTree",
    "ctw": "ContextTreeWeighting",
    "fractal": "FractalMachine",
    "markov": "MarkovChain",
}

# Each is the models' argument of that name: its type, what stands for it in help, and its help.
SETTINGS: dict[str, tuple[type, str, str]] = {
    "max_depth": (int, "N", "the longest context"),
    "max_size": (float, "MIB", "the cap on the model's memory (default: 1024)"),
    "half_life": (float, "N", "let evidence fade by half every N symbols"),
    "alphabet": (str, "SYMBOLS", "allow only these: ACGT for characters, or else a,b,c"),
    "effort": (str, "LEVEL", "predictor: normal, or high for records, tables and signals"),
    "order": (int, "N", "markov: the length of its contexts"),
    "criterion": (
        str,
        "NAME",
        "tree: loo (default), bic, aic, mdl, kt, smc, prequential, context, psa",
    ),
    "alpha": (float, "X", "tree: take the champion at this penalty"),
    "n_contexts": (int, "N", "tree, fractal: the number of contexts"),
    "cost": (str, "NAME", "tree: what a leaf costs, leaves or df"),
    "cutoff": (float, "X", "tree: the threshold of the criteria context and psa"),
    "reprune_every": (int, "N", "tree: symbols between prunings"),
    "beta": (float, "X", "ctw: the prior's parameter"),
    "contraction": (float, "X", "fractal: above 0, and at most 0.5"),
    "batch_size": (int, "N", "fractal: points in each K-means step"),
    "seed": (int, "N", "for whatever is random"),
}


def add_options(parser: argparse.ArgumentParser, default: str = "predictor") -> None:
    group = parser.add_argument_group("model (a state file remembers these)")
    group.add_argument("--model", choices=MODELS, help=f"the kind of model (default: {default})")
    add_settings(group, list(SETTINGS))
    parser.set_defaults(default_model=default)


def add_settings(group: Any, names: Sequence[str]) -> None:
    for name in names:
        kind, metavar, text = SETTINGS[name]
        group.add_argument(option(name), type=kind, metavar=metavar, help=text)


def add_source(parser: argparse.ArgumentParser, required: bool = True) -> None:
    """`--state` or `--train`, for a command that asks a model and saves nothing."""
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument("--state", metavar="STATE", help="the model that `learn` saved")
    group.add_argument(
        "--train", action="append", metavar="FILE", help="learn this file first, without saving"
    )


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def given_settings(args: argparse.Namespace, recipe: Recipe | None) -> dict[str, Any]:
    given = {name: value for name in SETTINGS if (value := getattr(args, name, None)) is not None}
    if "alphabet" in given:
        given["alphabet"] = typed.alphabet(given["alphabet"], recipe)
    return given


def arguments_of(kind: str) -> list[str]:
    import inspect

    return list(inspect.signature(getattr(sc, MODELS[kind])).parameters)


def new_model(args: argparse.Namespace, recipe: Recipe) -> Any:
    kind, settings = args.model or args.default_model, given_settings(args, recipe)
    for name in settings:
        if name not in arguments_of(kind):
            takers = " or ".join(each for each in MODELS if name in arguments_of(each))
            raise ValueError(f"{option(name)} needs --model {takers}, and the model is {kind}.")
    return getattr(sc, MODELS[kind])(**settings)


def load_model(path: str) -> Any:
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"There is no {path}. Make it with: streamctx learn FILE --state {path}"
        )
    model = sc.load(path)
    if not isinstance(model, sc.Model):
        raise ValueError(f"{path} holds a {type(model).__name__}. Name a model's state file.")
    return model


def saved_model(args: argparse.Namespace) -> Any:
    """The model in `--state`, once it is clear that no model option contradicts it."""
    model = load_model(args.state)
    kind, params, reader = type(model).__name__, model._get_params(), reading.saved_reader(model)
    remedy = "Leave that option out, or start another state file."
    if args.model and MODELS[args.model] != kind:
        raise ValueError(f"{args.state} holds a {kind}, not --model {args.model}. {remedy}")
    for name, value in given_settings(args, reader.recipe if reader else None).items():
        if name not in params:
            raise ValueError(f"{args.state} holds a {kind}, which has no {option(name)}. {remedy}")
        saved = params[name]
        if value != (list(saved) if name == "alphabet" and saved else saved):
            raise ValueError(
                f"{args.state} was made with {name}={saved!r}, "
                f"not {option(name)} {getattr(args, name)}. {remedy}"
            )
    return model


def open_state(args: argparse.Namespace, paths: Sequence[str]) -> tuple[Any, Reader]:
    """The model to go on from, or a new one, and the reader for `paths`. Take the lock first."""
    model = saved_model(args) if args.state and os.path.exists(args.state) else None
    reader = reading.reader_for(args, paths, model)
    return (new_model(args, reader.recipe) if model is None else model), reader


def trained_model(args: argparse.Namespace, paths: Sequence[str]) -> Any:
    """A new model that has learned those files."""
    reader = reading.reader_for(args, paths)
    model = new_model(args, reader.recipe)
    teach(model, reader, paths)
    return model


def teach(model: Any, reader: Reader, paths: Sequence[str]) -> Tally:
    """Make the model learn the files, and remember how they were read."""
    from streamctx.session import Session
    from streamctx.tally import Tally

    tally = Tally()
    reader.interner.suit(model.max_size)
    for batch in tally.counting_streams(reading.batches(reader, paths, as_lists=False)):
        tally.add(batch.feed(model))
    Session(model).keep_reader(reader)
    return tally


def source_model(args: argparse.Namespace) -> Any:
    """The model that `add_source`'s options name."""
    return saved_model(args) if args.state else trained_model(args, args.train)
