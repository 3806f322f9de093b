"""Say what is likely to come next, and how a stream will end.

examples:
  streamctx predict --state tickets.sctx Open Assign
  streamctx predict --state tickets.sctx --key T-1042 --horizon 3
  streamctx predict --state tickets.sctx --open today.csv --chance Refund --csv
  streamctx predict --state shop.sctx --open baskets.txt --top 5 --exclude END
  streamctx predict --train events.csv --symbol activity --by case --complete Open --rest
  streamctx predict --state book.sctx "in the begin"
"""

from __future__ import annotations

import argparse
import heapq
from collections.abc import Iterator
from typing import Any

import streamctx as sc
from streamctx.cli import arguments, modelling, output, ranking, reading, typed
from streamctx.cli.rows import print_rows
from streamctx.text import show, show_context

_UNITS = {"days": 86_400, "hours": 3600, "min": 60, "s": 1}
_NEEDS_ENDS = "a model that has learned how streams end. Learn finished ones with --complete."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    modelling.add_source(parser)
    typed.add_options(parser)
    add = parser.add_argument
    add(
        "--top",
        type=arguments.positive,
        metavar="K",
        help="how many (default: 5, or 1 with --open)",
    )
    ranking.add_exclude(parser)
    add("--horizon", type=arguments.positive, metavar="N", help="each of the next N steps")
    add("--rest", action="store_true", help="also give a typical rest of the stream")
    add(
        "--chance",
        action="append",
        default=[],
        metavar="SYMBOL",
        help="also give the chance that this occurs before the stream ends (may be repeated)",
    )
    add(
        "--open",
        nargs="*",
        metavar="FILE",
        help="a row for each open stream: the model's own, or those of these files",
    )
    add("--csv", action="store_true", help="print CSV")
    reading.add_options(parser)
    modelling.add_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.open is not None and (args.symbols or args.key or args.horizon or args.midway):
        raise ValueError("--open covers every stream, so it takes no symbols, --key or --horizon.")
    model = modelling.source_model(args)
    if args.chance and sc.END not in model.symbols:
        raise ValueError(f"--chance needs {_NEEDS_ENDS}")
    reader = reading.saved_reader(model)
    targets = {f"chance_{word}": typed.symbols([word], model, reader) for word in args.chance}
    if args.open is None:
        _print_next(args, model, targets)
    else:
        _print_open(args, model, targets)


def _print_next(args: argparse.Namespace, model: Any, targets: dict[str, Any]) -> None:
    place = typed.place(args, model)
    ranges = reading.bin_ranges(model)
    exclude = ranking.excluded(args, model.symbols)
    k = args.top or 5

    def best(chances: dict[Any, float]) -> list[tuple[Any, float]]:
        allowed = (each for each in chances.items() if each[0] not in exclude)
        return heapq.nlargest(k, allowed, key=lambda each: each[1])

    def rows(likeliest: list[tuple[Any, float]]) -> Iterator[dict[str, Any]]:
        for symbol, chance in likeliest:
            named = {"symbol": symbol} | ({"range": ranges.get(symbol)} if ranges else {})
            yield named | {"probability": chance}

    chances = {name: model.chance(symbols, **place) for name, symbols in targets.items()}
    likeliest = model.top(k, exclude=exclude, **place)
    result = {"next": list(rows(likeliest)), "novelty": model.novelty(**place)}
    if args.horizon:
        result["forecast"] = [
            {"step": step} | row
            for step, ahead in enumerate(model.forecast(args.horizon, **place), 1)
            for row in rows(best(ahead))
        ]
    if args.rest:
        result["rest"] = model.complete(**place)
    table = result.get("forecast", result["next"])
    if args.json:
        output.print_json(result | chances)
    elif args.csv:
        rest = {"rest": show_context(result["rest"])} if args.rest else {}
        output.print_csv(row | chances | rest for row in table)
    else:
        output.print_table(table)
        if chances:
            print()
            output.print_facts(chances, as_json=False)
        if args.rest:
            print(f"\nA typical rest: {show_context(result['rest'])}")


def _print_open(args: argparse.Namespace, model: Any, targets: dict[str, Any]) -> None:
    if args.open:
        _follow(args, model)
    if not model.open_keys:
        output.note("No stream is open. Name a file of unfinished ones after --open.")
    elif sc.END not in model.symbols:
        output.note(f"To say what is left of a stream takes {_NEEDS_ENDS}")
    rows = _open_rows(args, model, targets)
    if args.json or args.csv:
        print_rows(args, rows)
    else:
        output.print_table(map(_readable, rows))


def _follow(args: argparse.Namespace, model: Any) -> None:
    """Put the files' streams, unlearned and unfinished, in the place of the model's own."""
    for key in list(model.open_keys):
        model.close(key)
    unfinished = argparse.Namespace(**vars(args) | {"complete": False})
    reader = reading.reader_for(unfinished, args.open, model, learns=False)
    known = {*model.symbols, None}
    unknown: dict[Any, None] = {}
    for batch in reading.batches(reader, args.open):
        if reader.recipe.format == "sequences":
            batch = _open_lines(batch, len(args.open) > 1)
        unknown |= dict.fromkeys(symbol for symbol in batch.symbols if symbol not in known)
        batch.feed(model, learn=False)
    if unknown:
        others = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        output.note(
            f'The model has never seen "{show(next(iter(unknown)))}"{others}. '
            "Such a symbol hides what came before it in its stream."
        )


def _open_lines(batch: Any, names_file: bool) -> Any:
    """Each line as a stream that has not ended, named by its number."""
    batch = batch.take([at for at, symbol in enumerate(batch.symbols) if symbol is not sc.END])
    batch.keys = [f"{batch.source}:{line}" if names_file else line for line in batch.lines]
    return batch


def _open_rows(
    args: argparse.Namespace, model: Any, targets: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    has_ends = sc.END in model.symbols
    exclude = ranking.excluded(args, model.symbols)
    k = min(args.top or 1, max(len(model.symbols), 1))
    suffixes = ["", *(f"_{rank}" for rank in range(2, k + 1))]
    for key, past in model.pasts().items():
        row = {"stream": key, "last": past[-1] if past else None}
        guesses = iter(model.top(k, key, exclude=exclude))
        for suffix in suffixes:
            row[f"next{suffix}"], row[f"probability{suffix}"] = next(guesses, (None, None))
        row |= {name: model.chance(symbols, key) for name, symbols in targets.items()}
        if has_ends:
            left = model.remaining(key)
            row["steps_left"] = left.steps
            if left.seconds is not None:
                row["seconds_left"] = left.seconds
                row["seconds_low"], row["seconds_high"] = left.interval
        if args.rest:
            rest = model.complete(key)
            row["rest"] = rest if args.json else show_context(rest)
        yield row


def _readable(row: dict[str, Any]) -> dict[str, Any]:
    if "seconds_left" in row:
        row["time_left"] = _duration(row.pop("seconds_left"))
        low, high = (_duration(row.pop(f"seconds_{end}")) for end in ("low", "high"))
        row["80% within"] = f"{low} to {high}"
    return row


def _duration(seconds: float) -> str:
    unit = next((unit for unit, length in _UNITS.items() if seconds >= length), "s")
    return f"{seconds / _UNITS[unit]:,.1f} {unit}"
