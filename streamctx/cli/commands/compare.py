"""Run every model and some baselines over the same files, and put them in one table.

Each symbol is predicted and then learned. The alphabet is closed at the files' own symbols, since
scores under open alphabets cannot be compared.

examples:
  streamctx compare clicks.txt --format sequences
  streamctx compare clicks.txt --format sequences --holdout 10% -k 20 --exclude END
  streamctx compare events.csv --symbol activity --by case --holdout 20% --plot curves.png
  streamctx compare book.txt --models predictor,ctw,order-1 --max-depth 8
"""

from __future__ import annotations

import argparse
import functools
import math
from typing import Any

import streamctx as sc
from streamctx.cli import arguments, modelling, output, ranking, reading

BASELINES = ["order-0", "order-1", "most-recent", "sequential-rules", "session-knn"]
NAMES = [*modelling.MODELS, *BASELINES]
_MARKOV_ORDER = 2  # order 1 is a baseline already
_LONGEST_SESSIONS = 100  # events, on average; on longer streams session-kNN runs only if asked for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser)
    add = parser.add_argument
    add("--models", type=arguments.names, help=f"some of {','.join(NAMES)}")
    add(
        "--holdout",
        type=arguments.share,
        default=0.0,
        metavar="SHARE",
        help="score only this share of the streams (or the end of a single one), frozen",
    )
    add("-k", type=arguments.positive, default=3, help="the guesses that recall and MRR count")
    ranking.add_exclude(parser)
    add("--plot", type=arguments.picture, metavar="PICTURE", help="draw the learning curves")
    add("--csv", action="store_true", help="print CSV")
    reading.add_options(parser)
    group = parser.add_argument_group("models (each takes the settings that it has)")
    modelling.add_settings(group, [name for name in modelling.SETTINGS if name != "alphabet"])


def run(args: argparse.Namespace) -> None:
    from streamctx.events.spool import Spool
    from streamctx.reports.comparison import Sample

    if args.plot:
        from streamctx.reports import plots  # now, in case matplotlib is missing

    if unknown := [name for name in args.models or () if name not in NAMES]:
        raise ValueError(f'There is no model "{unknown[0]}". Choose from {", ".join(NAMES)}.')
    reader, results = reading.reader_for(args, args.files), {}
    with Spool() as spool:
        sample = Sample(spool, reading.batches(reader, args.files), args.holdout)
        exclude = ranking.excluded(args, sample.alphabet)
        has_sessions = sample.n_events <= _LONGEST_SESSIONS * sample.n_streams
        names = args.models or [name for name in NAMES if has_sessions or name != "session-knn"]
        makers = dict(_maker(name, args, sample.alphabet) for name in names)
        for make_model in makers.values():
            make_model()  # a bad setting is an error before the work
        for name, make_model in makers.items():
            with output.progress(sample.n_events, " symbols", name) as progress:
                results[name] = sample.run(make_model, progress, args.k, exclude)
    rows = [{"model": name} | result.row() for name, result in results.items()]
    rows.sort(key=lambda row: row["bits_per_symbol"])
    n_scored = max((result.n for result in results.values()), default=0)
    if args.json:
        facts = {"symbols": n_scored, "alphabet": len(sample.alphabet), "holdout": args.holdout}
        output.print_json(facts | {"k": args.k, "models": rows})
    elif args.csv:
        output.print_csv(rows)
    else:
        held = f"{args.holdout:.0%} of the streams" if sample.by_stream else "the last events"
        manner = f"held out ({held})" if args.holdout else "each predicted before it was learned"
        print(f"Scored {n_scored:,} symbols, {manner}.")
        print(f"The sample has {len(sample.alphabet):,} different ones.\n")
        output.print_table(_readable(row, args.k) for row in rows)
    if args.plot:
        curves = {row["model"]: results[row["model"]].curve for row in rows}
        plots.learning_curves(curves, BASELINES).savefig(args.plot)


def _maker(name: str, args: argparse.Namespace, alphabet: list[Any]) -> tuple[str, Any]:
    """A model's name in the table, and a function that makes a new one."""
    from streamctx.reports.recency import Recency
    from streamctx.reports.recommenders import SequentialRules, SessionKNN

    baselines = {
        "order-0": lambda: sc.MarkovChain(0, alphabet=alphabet),
        "order-1": lambda: sc.MarkovChain(1, alphabet=alphabet),
        "most-recent": lambda: Recency(len(alphabet)),
        "sequential-rules": lambda: SequentialRules(alphabet),
        "session-knn": lambda: SessionKNN(alphabet),
    }
    if name in baselines:
        return name, baselines[name]
    settings = {"order": _MARKOV_ORDER, "seed": 0} | modelling.given_settings(args, None)
    own = {each: settings[each] for each in modelling.arguments_of(name) if each in settings}
    make_model = functools.partial(getattr(sc, modelling.MODELS[name]), alphabet=alphabet, **own)
    return f"markov-{own['order']}" if name == "markov" else name, make_model


def _readable(row: dict[str, Any], k: int) -> dict[str, Any]:
    return {
        "model": row["model"],
        "bits a symbol": row["bits_per_symbol"],
        "top-1": row["accuracy"],
        "top-3" if k == 3 else f"recall@{k}": row["recall"],
        f"MRR@{k}": row["mrr"],
        "kB": math.ceil(row["bytes"] / 1000),
        "symbols a second": int(float(f"{row['symbols_per_second']:.2g}")),
    }
