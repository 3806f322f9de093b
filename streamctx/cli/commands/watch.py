"""Follow a live source, and report what is out of the ordinary.

examples:
  streamctx watch app.log --state app.sctx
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
import re
from dataclasses import replace
from typing import Any

from streamctx.cli import alarming, arguments, modelling, notifying, output, reading, sources

_ALARM_SETTINGS = "alarm_rate", "per", "learn", "warm_up", "patience"
_SETTINGS = *_ALARM_SETTINGS, "idle", "idle_time", "midway", "save_every"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_NO_FIELDS = "A watcher gives its model no further columns."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sources.add_options(parser)
    notifying.add_options(parser)
    add("--state", help="the model's file, to resume from and to save in")
    add(
        "--save-every",
        type=_span,
        metavar="SECONDS",
        help="between saves (default: 30, or longer for a large state)",
    )
    add("--rewind", action="store_true", help="read the source again from its start")
    add = parser.add_argument_group("alarms (a state file remembers these)").add_argument
    add("--alarm-rate", type=arguments.share, metavar="SHARE", help="such as 0.1%% (the default)")
    add("--per", choices=["event", "stream"], help="what the rate is a share of (default: event)")
    add(
        "--learn",
        choices=["normal", "all", "none"],
        help="normal (the default) learns no fault until its incident is accepted",
    )
    count: dict[str, Any] = {"type": arguments.positive, "metavar": "N"}
    add("--warm-up", **count, help="events or streams before the first alarm (default: 200)")
    add("--patience", **count, help="open incidents before further ones are merged (default: 50)")
    add = parser.add_argument_group("streams (a state file remembers these)").add_argument
    add("--end", action="append", metavar="SYMBOL", help="a stream ends after it; may be repeated")
    add("--idle", type=int, metavar="N", help="close a stream after N events of others; 0: never")
    add("--idle-time", type=_span, metavar="SPAN", help="the same after 90s, 5m or 2h; 0: learn it")
    add(
        "--midway",
        type=_count_or_all,
        metavar="N|all",
        help="streams first seen in the first N events began earlier",
    )
    reading.add_options(parser, whole_files=False)
    modelling.add_options(parser)


def _span(text: str) -> float:
    match = re.fullmatch(r"([\d.]+(?:e[+-]?\d+)?) ?(ms|[smhd]|)", text.strip().lower())
    with contextlib.suppress(ValueError):
        if match:
            return float(match[1]) * _UNITS.get(match[2], 1)
    raise argparse.ArgumentTypeError(f"needs a span such as 90s, 5m or 2h, not {text!r}")


def _count_or_all(text: str) -> float:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f'needs a number of events or "all", not {text!r}')
    return math.inf if text == "all" else int(text)


def run(args: argparse.Namespace) -> None:
    from streamctx.live import Watcher
    from streamctx.locking import lock_state

    if args.fields:
        raise ValueError(f"{_NO_FIELDS} Leave out --with, or name them in --symbol.")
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
        if recipe.fields:
            output.note(f"The model was taught --with {','.join(recipe.fields)}. {_NO_FIELDS}")
        recipe = replace(recipe, time=_time_column(watcher, recipe), fields=())
        source = sources.open_source(args, recipe)
        before = watcher.counts.copy()
        with notifying.outputs(args, watcher, source) as notify:
            printer = alarming.Printer(args.json, notify)
            watcher.run(source, printer.report, args.rewind, printer.incident)
    _sum_up(watcher, before)


def _open(args: argparse.Namespace) -> tuple[Any, Any]:
    """The model and the recipe. What other commands read as characters is read as lines."""
    from streamctx.events.recipe import format_by_name
    from streamctx.session import Session

    paths = sources.paths(args)
    is_saved = args.state and os.path.exists(args.state)
    model = modelling.saved_model(args) if is_saved else None
    reader = reading.saved_reader(model)
    args.fields = reader.recipe.fields if reader else ()  # and none for a model from Python
    if not (args.format or args.symbol or reader):
        text = "lines" if args.quantize or args.cuts else "log"
        args.format = text if {*map(format_by_name, paths)} <= {None, "chars"} else None
    saved = {} if model is None else Session(model).get("watch", {}).get("detector", {})
    learn = args.learn or saved.get("settings", {}).get("learn")
    recipe = reading.reader_for(args, paths, model, learns=learn != "none").recipe
    return modelling.new_model(args, recipe) if model is None else model, recipe


def _meanings(text: str, columns: tuple[str, ...]) -> list[Any]:
    """The symbols that a typed one may stand for: in JSON, 7 is not "7"."""
    if len(columns) > 1 and text:
        parts = arguments.names(text)
        if len(parts) != len(columns):
            raise ValueError(f"--end needs a value for each of {','.join(columns)}, not {text!r}.")
        return list(itertools.product(*(_meanings(part, ()) or [""] for part in parts)))
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), int | float) and value == value:
            return [text.strip(), value]
    return [text.strip()] if text.strip() else []


def _time_column(watcher: Any, recipe: Any) -> str | None:
    if recipe.time or recipe.format == "log" or not watcher.lifetimes.idle_time:
        return recipe.time
    if not recipe.order_by:
        raise ValueError("--idle-time needs --time, the column that holds the events' times.")
    return recipe.order_by


def _sum_up(watcher: Any, before: dict[str, int]) -> None:
    counts = {name: count - before[name] for name, count in watcher.counts.items()}
    if counts["skipped"] and not watcher.counts["events"]:
        raise ValueError("Every line was bad, so nothing was saved. Check --symbol and --by.")
    summary = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    if ids := [str(each.id) for each in watcher.detector.incidents if each.state == "open"]:
        summary += f". Incidents still open: {', '.join(ids)}"
    bits, detector = watcher.detector.threshold, watcher.detector
    warming = f"Still warming up: alarms begin after {detector.warm_up:,} {detector.per}s."
    output.note(f"{summary}. {f'Threshold: {bits:.1f} bits.' if bits < math.inf else warming}")
