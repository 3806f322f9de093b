"""Where `watch` reports besides its output: a webhook, and metrics."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamctx.cli import output

PATIENCE = 8.0  # seconds for the last notices, where the state file keeps any that are left
LAST_CHANCE = 60.0  # and where there is no state file

Notify = Callable[[Mapping[str, Any], str], None]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("outputs").add_argument
    add(
        "--webhook",
        metavar="URL",
        help="post each change of an incident there (or set STREAMCTX_WEBHOOK)",
    )
    add(
        "--metrics",
        type=_address,
        metavar="[HOST:]PORT",
        help="serve figures to Prometheus, on loopback unless a host is named",
    )


def _address(text: str) -> tuple[int, str]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise argparse.ArgumentTypeError(f"needs a port such as 9100 or HOST:9100, not {text!r}")
    return int(port), host.strip("[]") or "127.0.0.1"


@contextlib.contextmanager
def outputs(args: argparse.Namespace, watcher: Any, source: Any) -> Iterator[Notify]:
    """A function that takes each change of an incident, as a record and as a line of text."""
    url = args.webhook if args.webhook is not None else os.environ.get("STREAMCTX_WEBHOOK") or None
    with contextlib.ExitStack() as stack:
        webhook = None if url is None else stack.enter_context(_webhook(url, watcher))
        if not webhook and watcher.unsent:
            output.note(f"Notices that wait for a run with --webhook: {len(watcher.unsent):,}.")
        if args.metrics:
            from streamctx.live.metrics import Metrics

            stack.enter_context(Metrics(watcher, source, webhook).served(*args.metrics))

        def notify(record: Mapping[str, Any], text: str) -> None:
            if webhook:
                webhook.post(
                    output.jsonable({**record, "source": source.title}), f"{source.title}: {text}"
                )

        yield notify


@contextlib.contextmanager
def _webhook(url: str, watcher: Any) -> Iterator[Any]:
    from streamctx.live.webhook import Webhook

    webhook = Webhook(url, watcher.unsent, output.note)
    try:
        yield webhook
    finally:
        webhook.close(PATIENCE if watcher.state else LAST_CHANCE)
    if webhook.n_sent and watcher.state:
        watcher.save()  # else the next run would post the last ones again
    if n_left := len(watcher.unsent):
        if not watcher.state:
            raise OSError(
                f"Notices that the webhook never took: {n_left:,}. --state would keep them."
            )
        output.note(f"Notices that the next run will post to the webhook: {n_left:,}.")
