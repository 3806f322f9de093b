"""Find where a file changes from one source to another.

The files are read as one sequence, and held in memory. With --by, whole streams follow each other
in the order in which they began, each with its END or else a gap.

examples:
  streamctx segment song.txt
  streamctx segment genome.fasta.gz --plot segments.png
  streamctx segment prices.csv --symbol close --change return --quantize 3 --max-depth 3
"""

from __future__ import annotations

import argparse
import bisect
import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import streamctx as sc
from streamctx.cli import arguments, modelling, output, reading
from streamctx.cli.rows import print_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser)
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument(
        "--plot", type=arguments.picture, metavar="PICTURE", help="draw the segments"
    )
    modelling.add_settings(parser, ["max_depth", "alphabet"])
    reading.add_options(parser)


def run(args: argparse.Namespace) -> None:
    reading.refuse_fields(args)
    if args.plot:
        import streamctx.plotting  # noqa: F401  (now, in case matplotlib is missing)

    reader = reading.reader_for(args, args.files)
    batches = list(reading.batches(reader, args.files))
    if reader.recipe.has_keys and batches:
        batches = [_stream_by_stream(batches)]
    symbols = [symbol for batch in batches for symbol in batch.symbols]
    found = sc.change_points(symbols, **modelling.given_settings(args, reader.recipe))
    rows = list(_rows(found, batches))
    if args.plot:
        found.plot().savefig(args.plot)
    if args.json:
        output.print_json({"positions": found.positions, "segments": rows})
    else:
        print_rows(args, rows)


def _stream_by_stream(batches: list[Any]) -> Any:
    from streamctx.events import Batch

    whole = Batch.joined(batches)
    streams = collections.defaultdict(list)
    for place, key in enumerate(whole.keys or ()):
        streams[key].append(place)
    places, symbols = [], []
    for stream in streams.values():
        n_gaps = whole.symbols[stream[-1]] is not sc.END  # so that no context reaches back here
        places += stream + stream[-1:] * n_gaps
        symbols += [whole.symbols[place] for place in stream] + [None] * n_gaps
    return dataclasses.replace(whole.take(places), symbols=symbols)


def _rows(found: Any, batches: list[Any]) -> Iterator[dict[str, Any]]:
    """One for each segment, with the change that begins it."""
    firsts = list(itertools.accumulate(map(len, batches), initial=0))
    changes = zip([(math.nan, math.nan), *found.intervals], [math.nan, *found.evidence])
    for segment, ((earliest, latest), evidence) in zip(found.segments, changes):
        number = bisect.bisect_right(firsts, segment.start) - 1
        batch, at = batches[number], segment.start - firsts[number]
        yield {
            "start": segment.start,
            "length": segment.stop - segment.start,
            "file": batch.source_of(at),
            "line": int(batch.lines[at]),
            "bits_per_symbol": segment.bits,
            "earliest_start": earliest,
            "latest_start": latest,
            "evidence": evidence,
        }
