"""Measure how surprising files are: in all, by event, by stretch or by stream.

With --state or --train the model is frozen. With neither, a new model scores each event and then
learns it, so the first events look stranger than they are.

examples:
  streamctx score today.csv --state tickets.sctx
  streamctx score today.csv --state tickets.sctx --top 20 --plot today.png
  streamctx score today.csv --state tickets.sctx --per event --csv > surprises.csv
  streamctx score today.csv --state shop.sctx --per event --guesses 5 --exclude END
  streamctx score blocks.txt --format sequences --train normal.txt --per stream --top 10
  streamctx score genome.fasta.gz --window 5000 --top 5 --plot windows.png
"""

from __future__ import annotations

import argparse
import collections
import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from streamctx.cli import arguments, modelling, output, ranking, reading
from streamctx.cli.rows import print_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser)
    modelling.add_source(parser, required=False)
    add = parser.add_argument
    unit = parser.add_mutually_exclusive_group().add_argument
    unit("--per", choices=["event", "stream"], help="print a row for each")
    unit("--window", type=arguments.positive, metavar="N", help="print a row for each N events")
    add("--top", type=arguments.positive, metavar="N", help="only the N most surprising")
    add(
        "--rank",
        choices=["worst", "mean", "total"],
        default="worst",
        help="which of a stream's surprises --top goes by (default: worst)",
    )
    add(
        "--guesses",
        type=arguments.positive,
        metavar="K",
        help="with --per event: how many of the symbols that were likeliest to print (default: 1)",
    )
    ranking.add_exclude(parser)
    add("--learn", action="store_true", help="learn each event after scoring it, without saving")
    add("--csv", action="store_true", help="print CSV")
    add("--plot", type=arguments.picture, metavar="PICTURE", help="draw the surprises")
    reading.add_options(parser)
    modelling.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from streamctx.reports import scores
    from streamctx.reports.curve import Curve
    from streamctx.tally import Tally

    if args.plot:
        from streamctx.reports import plots  # now, in case matplotlib is missing

    if (args.guesses or args.exclude) and args.per != "event":
        raise ValueError("--guesses and --exclude need --per event.")
    model, reader, learns = _model_and_reader(args)
    tally, curve = Tally(), Curve()
    exclude = ranking.excluded(args, None if learns else model.symbols)
    guesses: dict[str, Any] = {}  # columns, for the latest batch

    def feed(batch: Any) -> Any:
        if args.per != "event":
            return batch.feed(model, learns)
        options = {"k": args.guesses or 1, "exclude": exclude, "learn": learns, "resume": True}
        predictions = batch.pass_to(model, model.top_many, **options)
        guesses.update(predictions.columns())
        return predictions.bits

    def scored() -> Iterator[tuple[Any, Any]]:
        for batch in tally.counting_streams(reading.batches(reader, args.files)):
            surprises = feed(batch)
            tally.add(surprises)
            if args.plot and args.per != "stream" and not args.window:
                curve.extend(surprises)
            yield batch, surprises

    if args.window:
        _report_windows(args, scored(), curve)
        return
    rows: Iterable[dict[str, Any]]
    if args.per == "stream":
        measure = f"{args.rank}_bits"
        rows = scores.stream_rows(scored(), named=reader.recipe.format != "sequences")
        rows = curve.following(rows, measure) if args.plot else rows
    elif args.per or args.top or args.plot:
        most = None if args.per and not args.top else args.top or 5
        measure, rows = "bits", scores.event_rows(scored(), most, guesses)
    else:
        collections.deque(scored(), maxlen=0)
        rows = []
    marked = []
    if args.top or not args.per:
        rows = marked = heapq.nlargest(args.top or 5, rows, key=lambda row: row[measure])
    if args.per or args.top:
        print_rows(args, rows)
    else:
        _print_summary(args, tally)
    if args.plot:
        plots.surprises(curve, marked, args.per or "event", measure).savefig(args.plot)


def _report_windows(args: argparse.Namespace, scored: Any, curve: Any) -> None:
    from streamctx.reports import windows

    rows = windows.window_rows(scored, args.window, bool(args.top), curve)
    marked = windows.most_surprising(rows, args.top) if args.top else []
    print_rows(args, marked or rows)
    if args.plot:
        from streamctx.reports import plots

        plots.windows(curve, marked, args.window).savefig(args.plot)


def _model_and_reader(args: argparse.Namespace) -> tuple[Any, Any, bool]:
    if not (args.state or args.train):
        return *modelling.open_state(args, args.files), True
    model = modelling.source_model(args)
    for key in list(model.open_keys):  # the files' streams are new, whatever their keys
        model.close(key)
    return model, reading.reader_for(args, args.files, model, args.learn), args.learn


def _print_summary(args: argparse.Namespace, tally: Any) -> None:
    facts = {
        "symbols": tally.n,
        "gaps": tally.gaps,
        "streams": tally.streams,
        "bits_per_symbol": tally.mean_bits,
    }
    if args.csv:
        output.print_csv([facts])
    else:
        output.print_facts(facts, args.json)
