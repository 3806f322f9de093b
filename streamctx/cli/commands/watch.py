"""Follow a live source, and print an alarm for each event that is too surprising.

examples:
  streamctx watch app.jsonl --symbol event --by request --end done --state app.sctx
  tail -F app.log | streamctx watch - --state app.sctx --json
  streamctx watch redis://localhost/orders --symbol step --by order --idle 100000 --per stream
  streamctx watch today.csv --state tickets.sctx --learn none --once
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import math
import os
import sys
from dataclasses import replace
from typing import Any

from streamctx.cli import arguments, modelling, notifying, output, reading, sources
from streamctx.text import show, show_context

_ALARM_SETTINGS = "alarm_rate", "per", "learn", "warm_up", "patience"
_SETTINGS = *_ALARM_SETTINGS, "idle", "idle_time", "midway", "save_every"
_CONTEXT_SHOWN = 8  # symbols


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sources.add_options(parser)
    notifying.add_options(parser)
    add("--state", help="the model's file, to resume from and to save in")
    add("--save-every", type=float, metavar="SECONDS", help="between saves (default: 30)")
    add("--rewind", action="store_true", help="read the source again from its start")
    add = parser.add_argument_group("alarms (a state file remembers these)").add_argument
    add("--alarm-rate", type=arguments.share, metavar="SHARE", help="such as 0.1%% (the default)")
    add("--per", choices=["event", "stream"], help="what the rate is a share of (default: event)")
    add(
        "--learn",
        choices=["normal", "all", "none"],
        help="normal (the default) does not learn what raises alarms, until they prove lasting",
    )
    count: dict[str, Any] = {"type": arguments.positive, "metavar": "N"}
    add("--warm-up", **count, help="events or streams before the first alarm (default: 200)")
    add("--patience", **count, help="alarms in a flood that make a change lasting (default: 50)")
    add = parser.add_argument_group("streams (a state file remembers these)").add_argument
    add("--end", action="append", metavar="SYMBOL", help="a stream ends after it; may be repeated")
    add("--idle", type=int, metavar="N", help="close a stream after N events of others; 0: never")
    add("--idle-time", type=float, metavar="SPAN", help="the same in --time's unit, or seconds")
    add(
        "--midway",
        type=_count_or_all,
        metavar="N|all",
        help="streams first seen in the first N events began earlier",
    )
    reading.add_options(parser, whole_files=False)
    modelling.add_options(parser)


def _count_or_all(text: str) -> float:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f'needs a number of events or "all", not {text!r}')
    return math.inf if text == "all" else int(text)


def run(args: argparse.Namespace) -> None:
    from streamctx.live import Watcher
    from streamctx.locking import lock_state

    with lock_state(args.state) if args.state else contextlib.nullcontext():
        model, recipe = _open(args)
        options = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
        if args.end is not None:
            options["end"] = [each for text in args.end for each in _meanings(text, recipe.symbol)]
        watcher = Watcher(model, args.state, **options)
        lifetimes = watcher.lifetimes
        can_end = lifetimes.ends or lifetimes.idle or lifetimes.idle_time
        if watcher.detector.per == "stream" and not (can_end or recipe.format == "sequences"):
            raise ValueError("--per stream needs streams that finish: give --end or --idle.")
        source = sources.open_source(args, replace(recipe, time=_time_column(watcher, recipe)))
        before = watcher.counts.copy()
        with notifying.outputs(args, watcher, source):
            watcher.run(source, lambda item: _print(item, args.json), args.rewind)
    _sum_up(watcher, before)


def _open(args: argparse.Namespace) -> tuple[Any, Any]:
    """The model and the recipe. What other commands read as characters is read as lines."""
    from streamctx.events.recipe import format_by_name
    from streamctx.session import Session

    paths = sources.paths(args)
    is_saved = args.state and os.path.exists(args.state)
    model = modelling.saved_model(args) if is_saved else None
    if not (args.format or args.symbol or reading.saved_reader(model)):
        text = "lines" if args.quantize or args.cuts else "log"
        args.format = text if {*map(format_by_name, paths)} <= {None, "chars"} else None
    saved = {} if model is None else Session(model).get("watch", {}).get("detector", {})
    learn = args.learn or saved.get("settings", {}).get("learn")
    recipe = reading.reader_for(args, paths, model, learns=learn != "none").recipe
    return modelling.new_model(args, recipe) if model is None else model, recipe


def _meanings(text: str, columns: tuple[str, ...]) -> list[Any]:
    """The symbols that a typed one may stand for: in JSON, 7 is not "7"."""
    if len(columns) > 1 and text:
        return list(itertools.product(*(_meanings(p, ()) or [""] for p in arguments.names(text))))
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), int | float) and value == value:
            return [text.strip(), value]
    return [text.strip()] if text.strip() else []


def _time_column(watcher: Any, recipe: Any) -> str | None:
    if recipe.time or not watcher.lifetimes.idle_time:
        return recipe.time
    if not recipe.order_by:
        raise ValueError("--idle-time needs --time, the column that holds the events' times.")
    return recipe.order_by


def _print(item: Any, as_json: bool) -> None:
    from streamctx.live import Problem

    if isinstance(item, Problem):
        output.note(item.message)
        return
    kind = type(item).__name__.lower()
    if as_json:
        output.print_json({"kind": kind} | item._asdict())
    else:
        stream = "" if item.key is None else f" in {show(item.key)}"
        line = getattr(item, "line", None)
        place = (
            f"{item.position} (line {line})" if line and line != item.position else item.position
        )
        print(f"{place}: {kind}{stream}{_reason(item) if kind == 'alarm' else ''}")
    sys.stdout.flush()  # before any snapshot takes it as delivered


def _reason(alarm: Any) -> str:
    context = "... " * (len(alarm.context) > _CONTEXT_SHOWN)
    context += show_context(alarm.context[-_CONTEXT_SHOWN:])
    expected = ", ".join(f"{show(symbol)} {chance:.1%}" for symbol, chance in alarm.expected)
    new = " (new)" * alarm.new
    return (
        f": {show(alarm.symbol)}{new}, {alarm.bits:.1f} bits after {context}; expected {expected}"
    )


def _sum_up(watcher: Any, before: dict[str, int]) -> None:
    counts = {name: count - before[name] for name, count in watcher.counts.items()}
    if counts["skipped"] and not watcher.counts["events"]:
        raise ValueError("Every line was bad, so nothing was saved. Check --symbol and --by.")
    summary = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    bits, detector = watcher.detector.threshold, watcher.detector
    warming = f"Still warming up: alarms begin after {detector.warm_up:,} {detector.per}s."
    output.note(f"{summary}. {f'Threshold: {bits:.1f} bits.' if bits < math.inf else warming}")
