"""The alarm rate, HDFS and the watcher's speed. Run: python -m bench.live"""

from __future__ import annotations

import collections
import contextlib
import copy
import io
import json
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import streamctx as sc
from bench import common
from streamctx.cli import main as command

Streams = Sequence[Sequence[Any]]

NORMAL_WEIGHT = 79  # the sample of 7,000 normal HDFS streams stands for about 553,000


def markov_source(n: int, size: int = 4, seed: int = 0, sharpness: float = 0.2) -> list[int]:
    """An order-2 source whose rows are drawn from a Dirichlet distribution."""
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet([sharpness] * size, (size, size)).cumsum(-1)
    symbols = [0, 1]
    for draw in rng.random(n - 2):
        symbols.append(min(int(rows[symbols[-2], symbols[-1]].searchsorted(draw)), size - 1))
    return symbols


def stationary_sources(n: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    return {
        "Order 2, 4 symbols": markov_source(n, 4, seed),
        "Order 2, 20 symbols": markov_source(n, 20, seed),
        "Geometric": rng.geometric(0.3, n),
        "Zipf, exponent 1.3": rng.zipf(1.3, n),
        "Zipf, exponent 2": rng.zipf(2, n),
        "Uniform, 4 symbols (near ties)": rng.integers(0, 4, n),
        "A cycle (ties)": np.arange(n) % 7,
    }


def alarm_rates() -> None:
    n, rates = 100_000, (0.001, 0.01)
    ratios = collections.defaultdict(list)
    for seed in range(3):
        for name, symbols in stationary_sources(n, seed).items():
            for rate in rates:
                alarms = sc.SurpriseDetector(alarm_rate=rate).update_many(symbols)
                ratios[name, rate].append(len(alarms) / n / rate)
    rows = [
        [name, *(f"{min(ratios[name, r]):.2f} to {max(ratios[name, r]):.2f}" for r in rates)]
        for name in dict.fromkeys(name for name, _ in ratios)
    ]
    common.print_table("Alarms raised, over alarms asked for", ["Source", "0.1%", "1%"], rows)


def alarmed(detector: Any, streams: Streams) -> np.ndarray:
    """Which streams raise an alarm, as each is given in turn with its end."""
    symbols = [symbol for stream in streams for symbol in (*stream, sc.END)]
    keys = np.repeat(np.arange(len(streams)), [len(stream) + 1 for stream in streams])
    found = np.zeros(len(streams), bool)
    found[[alarm.key for alarm in detector.update_many(symbols, keys)]] = True
    return found


def hdfs() -> tuple[Streams, ...]:
    parts = "train", "normal_sample", "test_abnormal"
    return tuple(common.streams(f"hdfs_{part}.txt") for part in parts)


def trained(train: Streams, **settings: Any) -> Any:
    detector = sc.SurpriseDetector(**{"per": "stream"} | settings)
    alarmed(detector, train)
    return detector


def frozen(train: Streams, **settings: Any) -> Any:
    detector = trained(train, **settings)
    detector.learn = "none"
    return lambda streams: alarmed(detector, streams)


def estimated_f1(false_alarms: Any, hits: Any) -> float:
    return 2 * sum(hits) / (sum(hits) + len(hits) + NORMAL_WEIGHT * sum(false_alarms))


def hdfs_frozen() -> None:
    train, normal, abnormal = hdfs()
    known, lengths = {s for stream in train for s in stream}, [len(stream) for stream in train]
    usual = range(min(lengths), max(lengths) + 1)
    methods = {
        "Baseline: an unseen event": lambda streams: [not known.issuperset(s) for s in streams],
        "Baseline: a length outside the training range": lambda streams: [
            len(stream) not in usual for stream in streams
        ],
        "Detector, at the default 0.1%": frozen(train),
        "Detector, at 0.02%": frozen(train, alarm_rate=0.0002),
        "Detector, at 0.5%": frozen(train, alarm_rate=0.005),
    }
    rows = []
    for name, method in methods.items():
        false, hits = method(normal), method(abnormal)
        f1 = estimated_f1(false, hits)
        rows.append([name, f"{np.mean(hits):.1%}", f"{np.mean(false):.2%}", f"{f1:.3f}"])
    header = ["Method", "Recall", "False alarms", "Estimated F1"]
    common.print_table("HDFS, frozen", header, rows)


def on_a_mix(detector: Any, normal: Streams, abnormal: Streams, seed: int) -> tuple[float, float]:
    """Recall and false alarms where 3% of the streams are abnormal."""
    rng = random.Random(seed)
    mix = [(stream, False) for stream in normal]
    mix += [(stream, True) for stream in rng.sample(abnormal, round(len(normal) * 3 / 97))]
    rng.shuffle(mix)
    is_abnormal = np.array([label for _, label in mix])
    found = alarmed(copy.deepcopy(detector), [stream for stream, _ in mix])
    return found[is_abnormal].mean(), found[~is_abnormal].mean()


def hdfs_learning() -> None:
    train, normal, abnormal = hdfs()
    detectors = {
        "By stream": trained(train),
        'By stream, `learn="all"`': trained(train, learn="all"),
    }
    rows = []
    for name, detector in detectors.items():
        recall, false = zip(*(on_a_mix(detector, normal, abnormal, seed) for seed in range(20)))
        figures = f"{np.median(recall):.1%}", f"{min(recall):.1%}", f"{max(false):.2%}"
        rows.append([name, *figures])
    header = ["Detector", "Median recall", "Lowest recall", "Most false alarms"]
    common.print_table("HDFS, still learning", header, rows)


def write_log(path: Path, n: int, n_keys: int = 10_000) -> None:
    """Requests that each walk through some of 12 steps, with `n_keys` of them open at a time."""
    rng = random.Random(0)
    steps, names = [0] * n_keys, [f"r{index}" for index in range(n_keys)]
    with open(path, "w") as file:
        for index in range(n):
            at = rng.randrange(n_keys)
            event = f"step{steps[at]}" if steps[at] < 12 else "done"
            print(json.dumps({"time": index, "request": names[at], "event": event}), file=file)
            steps[at] += 1 + int(rng.expovariate(1.5))
            if event == "done":
                steps[at], names[at] = 0, f"r{n_keys + index}"


def speed(n: int = 300_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, state = Path(folder, "app.jsonl"), Path(folder, "app.sctx")
        write_log(log, n)

        def parse() -> None:
            with open(log) as file:
                for line in file:
                    json.loads(line)

        def watching(options: str) -> Callable[[], None]:
            arguments = ["watch", str(log), "--state", str(state), "--symbol", "event"]
            arguments += ["--by", "request", "--once", "--json", *options.split()]

            def job() -> None:
                state.unlink(missing_ok=True)
                sink = io.StringIO()
                with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
                    if command(arguments):
                        raise SystemExit(sink.getvalue()[-500:])

            return job

        extras = "", "--end done", "--end done --time time --per stream"
        jobs = {f"`{f'watch {extra}'.strip()}`": watching(extra) for extra in extras}
        seconds = common.medians({"`json.loads` alone": parse, **jobs}, runs=3)
    base = seconds["`json.loads` alone"]
    rows = [[name, f"{n / each:,.0f}", f"{base / each:.2f}"] for name, each in seconds.items()]
    common.print_table("Catching up", ["Loop", "Events a second", "Ratio"], rows)


if __name__ == "__main__":
    common.run(rates=alarm_rates, frozen=hdfs_frozen, learning=hdfs_learning, speed=speed)
