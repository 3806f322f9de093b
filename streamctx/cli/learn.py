"""Learn files, and save the model or go on from a saved one.

examples:
  streamctx learn book.txt --state book.sctx
  streamctx learn events.csv --symbol activity --by case --complete --state tickets.sctx
  streamctx learn prices.csv --symbol change --quantize 4 --model tree --state prices.sctx
  streamctx learn reads/*.fasta.gz --max-depth 12 --jobs 4 --state reads.sctx
"""

from __future__ import annotations

import argparse
import contextlib

from streamctx.cli import modelling, output, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser)
    parser.add_argument("--state", help="the model's file; it is made if it does not exist")
    reading.add_options(parser)
    modelling.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from streamctx.locking import lock_state
    from streamctx.tally import Tally

    with lock_state(args.state) if args.state else contextlib.nullcontext():
        model, reader = modelling.open_state(args, args.files)
        tally = Tally()
        for batch in reading.batches(args, reader, args.files):
            tally.add(batch, batch.feed(model))
        model.metadata["reading"] = reader.state()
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
    output.print_facts(facts, args.json)
