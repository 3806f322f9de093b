"""List a watcher's incidents, accept one as normal, or keep one as a fault for good.

It works while the watcher runs, too.

examples:
  streamctx incidents app.sctx
  streamctx incidents app.sctx --accept 3 --keep 4
"""

from __future__ import annotations

import argparse
import contextlib
import os
import time
from typing import Any

from streamctx.cli import alarming, arguments, output

PATIENCE = 20.0  # seconds to wait for a running watcher's answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", metavar="STATE", help="the state file of streamctx watch")
    ids: dict[str, Any] = {"type": arguments.positive, "action": "append", "metavar": "ID"}
    parser.add_argument("--accept", **ids, default=[], help="it is normal: learn it from now on")
    parser.add_argument("--keep", **ids, default=[], help="it is a fault: never accept it")


def run(args: argparse.Namespace) -> None:
    if both := set(args.accept) & set(args.keep):
        raise ValueError(f"Incident {min(both)} cannot be both accepted and kept. Choose one.")
    incidents = _without_watcher(args)
    if incidents is None:
        incidents = _through_watcher(args)
    if args.json:
        for incident in incidents:
            output.print_json(alarming.record(incident))
    elif incidents:
        output.print_table(map(alarming.row, incidents))
    else:
        output.note("There have been no incidents.")


def _without_watcher(args: argparse.Namespace) -> list[Any] | None:
    """None if another process holds the state."""
    from streamctx.live.orders import carry_out
    from streamctx.locking import lock_state

    if not os.path.exists(f"{os.path.realpath(args.state)}.lock"):
        os.stat(args.state)  # a mistyped name must leave no lock file
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock_state(args.state))
        except OSError:
            return None
        detector, save = _open(args.state)
        if args.accept or args.keep:
            carry_out(detector, args.accept, args.keep)
            save()
        return detector.incidents


def _open(state: str) -> tuple[Any, Any]:
    """The detector, and the function that saves it."""
    import streamctx as sc
    from streamctx.live import Watcher
    from streamctx.session import Session

    saved = sc.load(state)
    if isinstance(saved, sc.SurpriseDetector):
        return saved, lambda: saved.save(state)
    if not isinstance(saved, sc.Model) or not Session(saved).get("watch"):
        raise ValueError(f"{state} has no incidents, as streamctx watch has never run with it.")
    watcher = Watcher(saved, state)
    return watcher.detector, watcher.save


def _through_watcher(args: argparse.Namespace) -> list[Any]:
    from streamctx.live.orders import Orders

    orders, is_change = Orders(args.state), bool(args.accept or args.keep)
    try:
        order = orders.post(args.accept, args.keep)
    except OSError:
        if is_change:
            raise
    else:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            time.sleep(0.05)
            if (incidents := orders.answer_to(order)) is not None:
                return incidents
            if order.exists() and (incidents := _if_stopped(args, order)) is not None:
                return incidents
        if is_change:
            raise OSError(
                f"The process that holds {args.state} has not answered. The order is waiting in "
                f"{order.parent}, and the watcher will carry it out as soon as it can."
            )
        order.unlink(missing_ok=True)
    output.note("These are the incidents as of the last save.")
    return _open(args.state)[0].incidents


def _if_stopped(args: argparse.Namespace, order: Any) -> list[Any] | None:
    """The watcher may have stopped before it saw the order."""
    incidents = _without_watcher(args)
    if incidents is not None:
        order.unlink(missing_ok=True)
    return incidents
