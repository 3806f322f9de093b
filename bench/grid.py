"""Every model, through every interface, on many shapes of input.

Cells are ns a symbol or call. A snapshot follows the model's size, so its cells are ns a byte.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import io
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
N = 100_000
SAMPLED = 2000
STANDS_OUT = 3  # times the median of its column


def phrases(n, size, seed=0):
    """Words of Zipf-distributed symbols, drawn by Zipf's law in turn: partly predictable."""
    rng = np.random.default_rng(seed)

    def zipf(count, among):
        weights = 1 / np.arange(1, among + 1)
        return rng.choice(among, count, p=weights / weights.sum())

    return zipf(6 * 50_000, size).reshape(-1, 6)[zipf(n // 6 + 1, 50_000)].ravel()[:n]


@functools.cache
def inputs():
    rng = np.random.default_rng(0)
    short = phrases(N, 27).astype(object)
    short[3::4] = sc.END
    cases = {f"{size:,} symbols": (phrases(N, size), None) for size in (2, 27, 3000, 50_000)}
    cases["100,000 keys"] = phrases(5 * N, 27), rng.integers(100_000, size=5 * N)
    cases["n = 1,000"] = phrases(1000, 27), None
    cases["n = 2 million"] = phrases(20 * N, 27), None
    cases["One symbol"] = np.zeros(N, int), None
    cases["Noise"] = rng.integers(27, size=N), None
    cases["Streams of 3"] = short, np.arange(N) // 4
    return cases


def per_call(call, pairs):
    """The median of three runs, each on pairs that the model has not had."""
    call(*pairs[0])
    size, runs = min(len(pairs) // 3, 1000), []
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
            return timed(lambda: cli.main(command), len(symbols)) / len(symbols)


def timed(job, n):
    """Seconds, for a job on n events."""
    return common.medians({"job": job}, 1 if n > N // 2 else 3)["job"]


def with_fields(make, symbols, keys):
    """A category, a quantity and a time for each event; or the time alone, if it must be."""
    rng = np.random.default_rng(0)
    n = len(symbols)
    takes_fields = "use" in inspect.signature(make).parameters
    fields = {"kind": rng.integers(5, size=n), "amount": rng.random(n)} if takes_fields else None
    times = np.cumsum(rng.exponential(60, n))
    return timed(lambda: make().update_many(symbols, keys, fields=fields, times=times), n) / n


def sample(model):
    """Where streams end, that takes many calls."""
    left = SAMPLED
    while left:
        left -= len(model.sample(left, seed=left))


def measure(name, symbols, keys):
    make, n, kept = functools.partial(MODELS[name], by="key"), len(symbols), []
    tail = slice(n - min(n // 2, 60_000), n)
    head = slice(tail.start)

    def part(span):
        return symbols[span], None if keys is None else keys[span]

    def learn():
        kept[:] = [make()]
        kept[0].update_many(*part(head))

    few = part(slice(max(tail.start, n - 5000), n))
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
        "Snapshot, there and back": seconds["snapshot"] / len(model.to_bytes()),
    }
    cells["`sample`"] = common.medians({"": lambda: sample(model)}, 3)[""] / SAMPLED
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
    cells["`top_many`"] = timed(lambda: model.top_many(*few, learn=False), N) / len(few[0])
    cells["Fields and times"] = with_fields(make, *part(slice(n // 4)))
    cells["Command line"] = command_line(name, *part(slice(5 * N)))
    return cells


@functools.cache
def grid(name):
    """A model's cells, by input and then by interface."""
    cases = inputs()
    measure(name, *cases["n = 1,000"])  # these two load the kernels
    measure(name, phrases(N // 5, 3000), None)
    return {case: measure(name, *pair) for case, pair in cases.items()}


def nanoseconds(seconds):
    return f"{1e9 * seconds:,.0f}"


def all_cells():
    for name in MODELS:
        rows = [(case, *map(nanoseconds, cells.values())) for case, cells in grid(name).items()]
        common.print_table(name, ["Input", *grid(name)["Noise"]], rows)


def wide():
    case = inputs()["50,000 symbols"]
    cells = []
    for name in "Predictor", "High effort":
        measure(name, phrases(N // 5, 3000), None)  # loads the kernels
        cells.append(measure(name, *case))
    for call in "`top(5)` and a move", "`top_many`", "`sample`":
        normal, high = (each[call] for each in cells)
        yield call, nanoseconds(normal), nanoseconds(high), f"{high / normal:.1f}"


def fixed_costs():
    """What a call costs however little it is given, in microseconds."""
    symbols = np.array([1, 2, 3, sc.END] * 2, object)
    for name, make in MODELS.items():
        model = make()
        model.update_many(symbols)
        jobs = {
            "make": make,
            "learn": lambda make=make: make().update_many(symbols),
            "snapshot": lambda model=model: sc.from_bytes(model.to_bytes()),
        }
        seconds = [*common.medians(jobs, 21).values()]
        for job in functools.partial(with_fields, make), functools.partial(command_line, name):
            seconds.append(job(symbols, None) * len(symbols))
        seconds.append(per_call(model.sample, [(1, seed) for seed in range(3000)]))
        yield name, *(f"{1e6 * each:,.0f}" for each in seconds)


def worst():
    """Where a cell stands out from its model's other inputs, the model in which it does most."""
    found = collections.defaultdict(list)
    for name in MODELS:
        for case, cells in grid(name).items():
            for call, seconds in cells.items():
                ratio = seconds / np.median([other[call] for other in grid(name).values()])
                if ratio > STANDS_OUT:
                    found[case, call].append((ratio, name, seconds))
    for place in sorted(found, key=lambda place: max(found[place]), reverse=True):
        ratio, name, seconds = max(found[place])
        yield *place, len(found[place]), name, nanoseconds(seconds), f"{ratio:.1f}"


if __name__ == "__main__":
    efforts = ["Call", "Default, ns", "High effort, ns", "Ratio"]
    outliers = ["Input", "Interface", "Models", "The worst", "Its ns", "Over its median"]
    fixed = ["Model", "Making it", "And learning 8 symbols", "Its snapshot, there and back"]
    fixed += ["Making and learning, with fields", "`streamctx learn`", "`sample`"]
    common.run(
        fixed=common.table("Fixed costs, in µs", fixed, fixed_costs),
        cells=all_cells,
        wide=common.table("High effort on a large alphabet", efforts, wide),
        worst=common.table("The worst cells", outliers, worst),
    )
