"""Say what is likely to come next.

examples:
  streamctx predict --state tickets.sctx Open Assign
  streamctx predict --state tickets.sctx --key T-1042 --horizon 3
  streamctx predict --train events.csv --symbol activity --by case --complete Open --rest
  streamctx predict --state book.sctx "in the begin"
"""

from __future__ import annotations

import argparse
import heapq
from typing import Any

from streamctx.cli import arguments, modelling, output, reading, typed
from streamctx.text import show_context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    modelling.add_source(parser)
    typed.add_options(parser)
    add = parser.add_argument
    add("--top", type=arguments.positive, default=5, metavar="K", help="how many (default: 5)")
    add("--horizon", type=arguments.positive, metavar="N", help="each of the next N steps")
    add("--rest", action="store_true", help="also give a typical rest of the stream")
    reading.add_options(parser)
    modelling.add_options(parser)


def run(args: argparse.Namespace) -> None:
    model = modelling.source_model(args)
    place = typed.place(args, model)
    result = {"next": _rows(model.top(args.top, **place)), "novelty": model.novelty(**place)}
    if args.horizon:
        result["forecast"] = [
            {"step": step} | row
            for step, chances in enumerate(model.forecast(args.horizon, **place), 1)
            for row in _rows(heapq.nlargest(args.top, chances.items(), key=lambda each: each[1]))
        ]
    if args.rest:
        result["rest"] = model.complete(**place)
    if args.json:
        output.print_json(result)
        return
    output.print_table(result.get("forecast", result["next"]))
    if args.rest:
        print(f"\nA typical rest: {show_context(result['rest'])}")


def _rows(likeliest: list[tuple[Any, float]]) -> list[dict[str, Any]]:
    return [{"symbol": symbol, "probability": chance} for symbol, chance in likeliest]
