"""Learn files, and save the model or go on from a saved one.

examples:
  streamctx learn book.txt --state book.sctx
  streamctx learn events.csv --symbol activity --by case --complete --state tickets.sctx
  streamctx learn tickets.xes.gz --with resource --complete --state tickets.sctx
  streamctx learn prices.csv --symbol close --change return --quantize 4 --state prices.sctx
  streamctx learn reads/*.fasta.gz --max-depth 12 --jobs 4 --state reads.sctx
"""

from __future__ import annotations

import argparse
import contextlib
from typing import Any

from streamctx.cli import arguments, modelling, output, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser)
    parser.add_argument("--state", help="the model's file; it is made if it does not exist")
    add = parser.add_argument
    add("--jobs", "-j", type=arguments.positive, metavar="N", help="learn in N shards at once")
    add("--scheduler", metavar="ADDRESS", help="learn the shards on this Dask cluster")
    reading.add_options(parser)
    modelling.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from streamctx.locking import lock_state

    with lock_state(args.state) if args.state else contextlib.nullcontext():
        model, reader = modelling.open_state(args, args.files)
        if args.scheduler or (args.jobs or 1) > 1:
            model, tally = _learn_in_shards(args, model, reader)
        else:
            tally = modelling.teach(model, reader, args.files)
        if args.state:
            model.save(args.state)
    facts = {
        "symbols": model.n_seen,
        "new_symbols": tally.n,
        "gaps": tally.gaps,
        "alphabet": len(model.symbols),
        "streams": tally.streams,
        "bits_per_symbol": tally.mean_bits,
    }
    output.print_facts(facts | output.bin_facts(reading.bin_ranges(model), args.json), args.json)


def _learn_in_shards(args: argparse.Namespace, model: Any, reader: Any) -> tuple[Any, Any]:
    from streamctx.sharding import cutting, executors, training

    with contextlib.ExitStack() as stack:
        if args.scheduler:
            executor, n = stack.enter_context(executors.dask_cluster(args.scheduler))
        else:
            executor, n = stack.enter_context(executors.local_processes(args.jobs)), args.jobs
        shards = cutting.file_shards(args.files, args.jobs or n, reader)
        with output.progress(len(shards), " shards") as progress:
            model, account = training.train(model, shards, executor, progress)
    reader.notes.absorb(account.notes)
    reading.report_skipped(reader)
    return model, account.tally
