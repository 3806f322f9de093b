"""Find where a file changes from one source to another.

The files are read as one sequence, in order, and held in memory.

examples:
  streamctx segment song.txt
  streamctx segment genome.fasta.gz --plot segments.png
  streamctx segment prices.csv --symbol close --change return --quantize 3 --max-depth 3
"""

from __future__ import annotations

import argparse
import bisect
import itertools
from collections.abc import Iterator
from typing import Any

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
    from streamctx.segments.changes import change_points

    if args.plot:
        import streamctx.plotting  # noqa: F401  (now, in case matplotlib is missing)

    reader = reading.reader_for(args, args.files)
    batches = list(reading.batches(reader, args.files))
    symbols = [symbol for batch in batches for symbol in batch.symbols]
    found = change_points(symbols, **modelling.given_settings(args, reader.recipe))
    rows = list(_rows(found, batches))
    if args.plot:
        found.plot().savefig(args.plot)
    if args.json:
        output.print_json({"positions": found.positions, "segments": rows})
    else:
        print_rows(args, rows)


def _rows(found: Any, batches: list[Any]) -> Iterator[dict[str, Any]]:
    """One for each segment, with the change that begins it."""
    firsts = list(itertools.accumulate(map(len, batches), initial=0))
    changes = zip([(None, None), *found.intervals], [None, *found.evidence])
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
