"""Watch a service's log, stop, and resume where the first run left off.

The command line does the same: streamctx watch app.jsonl --symbol event --by request ...
"""

import json
import random
import tempfile
from pathlib import Path

import streamctx as sc
from streamctx.live import FileSource, Problem, Timeout, watch

rng = random.Random(0)


def ordinary():
    return ["connect", "authorize", *["query"] * rng.randint(1, 3), "reply", "close"]


def append(log, requests):
    with open(log, "a") as file:
        for request, events in requests.items():
            for event in events:
                print(json.dumps({"request": request, "event": event}), file=file)


def report(item):
    match item:
        case sc.Alarm():
            print(
                f"line {item.line}: {item.key} did {item.symbol!r} ({item.bits:.1f} bits), "
                f"where {item.expected[0][0]!r} was expected"
            )
        case Timeout():
            print(f"line {item.position}: {item.key} went quiet after {item.symbol!r}")
        case Problem():
            print(item.message)


with tempfile.TemporaryDirectory() as folder:
    log, state = Path(folder, "app.jsonl"), Path(folder, "app.sctx")
    source = FileSource(log, follow=False, symbol="event", by="request")

    append(log, {f"r{number}": ordinary() for number in range(2000)})
    print("First run:", watch(source, report, state, end="close", idle=100).counts)

    append(log, {"intruder": ["connect", "query", "reply", "close"], "hung": ["connect"]})
    append(log, {f"r{number}": ordinary() for number in range(2000, 2100)})
    print("Both runs:", watch(source, report, state).counts)
