"""Every model, through every interface, on many shapes of input. Cells are ns a symbol or call."""

from __future__ import annotations

import contextlib
import functools
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import streamctx as sc
from bench import common
from streamctx import cli

MODELS = {
    "Predictor": sc.Predictor,
    "High effort": functools.partial(sc.Predictor, effort="high"),
    "ContextTree": sc.ContextTree,
    "MarkovChain": sc.MarkovChain,
    "CTW": sc.ContextTreeWeighting,
    "Fractal": sc.FractalMachine,
}
OPTIONS = {
    "Predictor": "predictor",
    "ContextTree": "tree",
    "MarkovChain": "markov",
    "CTW": "ctw",
    "Fractal": "fractal",
}
N = 200_000


def phrases(n, size, seed=0):
    """Words of Zipf-distributed symbols, drawn by Zipf's law in turn: partly predictable."""
    rng = np.random.default_rng(seed)

    def zipf(count, among):
        weights = 1 / np.arange(1, among + 1)
        return rng.choice(among, count, p=weights / weights.sum())

    return zipf(6 * 50_000, size).reshape(-1, 6)[zipf(n // 6 + 1, 50_000)].ravel()[:n]


def inputs():
    rng = np.random.default_rng(0)
    short = phrases(N, 27).astype(object)
    short[3::4] = sc.END
    cases = {f"{size:,} symbols": (phrases(N, size), None) for size in (2, 27, 3000, 50_000)}
    cases["100,000 keys"] = phrases(5 * N, 27), rng.integers(100_000, size=5 * N)
    cases["n = 1,000"] = phrases(1000, 27), None
    cases["n = 10 million"] = phrases(10_000_000, 27), None
    cases["One symbol"] = np.zeros(N, int), None
    cases["Noise"] = rng.integers(27, size=N), None
    cases["Streams of 3"] = short, np.arange(N) // 4
    return cases


def per_call(call, pairs):
    """The median of three runs, each on pairs that the model has not had."""
    call(*pairs[0])
    size, runs = min(len(pairs) // 3, 3000), []
    for start in range(0, 3 * size, size):
        part, began = pairs[start + 1 : start + size], time.process_time()
        for pair in part:
            call(*pair)
        runs.append((time.process_time() - began) / len(part))
    return np.median(runs)


def command_line(name, symbols, keys):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "events.csv")
        cases = [0] * len(symbols) if keys is None else keys.tolist()
        file.write_text("case,symbol\n" + "".join(map("{},{}\n".format, cases, symbols.tolist())))
        command = ["learn", str(file), "--symbol", "symbol", "--by", "case"]
        command += ["--model", OPTIONS[name]] if name in OPTIONS else ["--effort", "high"]
        with contextlib.redirect_stdout(io.StringIO()):
            return common.medians({"": lambda: cli.main(command)}, 1 if len(symbols) > N else 3)[
                ""
            ] / len(symbols)


def measure(name, symbols, keys):
    make, n, kept = functools.partial(MODELS[name], by="key"), len(symbols), []
    tail = slice(n - min(n // 2, 60_000), n)
    head = slice(tail.start)

    def part(span):
        return symbols[span], None if keys is None else keys[span]

    def learn():
        kept[:] = [make()]
        kept[0].update_many(*part(head))

    runs = 1 if n > N else 3
    cells = {"`update_many`": common.medians({"": learn}, runs)[""] / tail.start}
    model, size = kept[0], tail.stop - tail.start
    jobs = {
        "`score`": lambda: model.score(*part(tail)),
        "snapshot": lambda: sc.from_bytes(model.to_bytes()),
    }
    seconds = common.medians(jobs, runs)
    cells |= {
        "`score`": seconds["`score`"] / size,
        "Snapshot, there and back": seconds["snapshot"] / tail.start,
    }
    drawn = []
    cells["`sample`"] = (
        common.medians({"": lambda: drawn.extend(model.sample(2000, 0))}, 3)[""] * 3 / len(drawn)
    )
    pairs = list(
        zip(symbols[tail].tolist(), [None] * size if keys is None else keys[tail].tolist())
    )
    third = size // 3
    cells["`update`"] = per_call(model.update, pairs[:third])
    for label, learner, start in (
        ("river", model, third),
        ("river with `History`", sc.History(by="key") | model, 2 * third),
    ):

        def step(symbol, key, learner=learner):
            learner.predict_one(x := {"key": key})
            learner.learn_one(x, symbol)

        cells[label] = per_call(step, pairs[start : start + third])
    cells["`top(5)` and a move"] = per_call(
        lambda symbol, key: (model.top(5, key), model.update(symbol, key, False)), pairs
    )
    cells["Command line"] = command_line(name, *part(slice(5 * N)))
    return cells


if __name__ == "__main__":
    cases = inputs()
    for name in sys.argv[1:] or MODELS:
        measure(name, *cases["n = 1,000"])  # loads the kernels
        rows = {case: measure(name, *pair) for case, pair in cases.items()}
        header = ["Input", *rows["Noise"]]
        table = [
            (case, *(f"{1e9 * s:,.0f}" for s in cells.values())) for case, cells in rows.items()
        ]
        common.print_table(name, header, table)
