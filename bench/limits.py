"""The memory cap, pauses, snapshots and merging."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import streamctx as sc
from bench import common

MIB = 1 << 20


def resident(field="VmHWM"):
    """Bytes, as Linux counts them: the peak, or "VmRSS" for now."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def baseline():
    """Warm every kernel up, and start the peak afresh."""
    model = sc.Predictor(max_size=1)
    model.update_many(np.arange(30_000), keys=np.arange(30_000))
    sc.from_bytes(model.to_bytes())
    Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def alone(job, *arguments):
    """Run in a process of its own, so that the peak is the job's."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def capped(text):
    bits = {}

    def job(cap):
        return lambda: bits.update({cap: sc.Predictor(max_size=cap).update_many(text).mean()})

    seconds = common.medians({cap: job(cap) for cap in (16, 64, 1024)}, 3)
    return [
        (cap, f"{bits[cap]:.3f}", f"{seconds[1024] / spent:.2f}") for cap, spent in seconds.items()
    ]


def flood(kind, n):
    level, rng = baseline(), np.random.default_rng(0)
    model, seconds, largest, step = sc.Predictor(max_size=64), np.zeros(10), 0, 50_000
    for start in range(0, n, step):
        fresh, letters = np.arange(start, start + step), rng.integers(27, size=step)
        began = time.process_time()
        model.update_many(
            fresh if kind == "distinct symbols" else letters, fresh if kind == "keys" else None
        )
        seconds[10 * start // n] += time.process_time() - began
        largest = max(largest, model.n_bytes)
    peak = (resident() - level) / (64 * MIB)
    return (
        f"{n:,} {kind}",
        f"{peak:.2f}",
        f"{largest / (64 * MIB):.3f}",
        f"{seconds[9] / seconds[1]:.2f}",
    )


def pauses(kind, cap, n):
    baseline()
    model, rng, clock = sc.Predictor(max_size=cap), np.random.default_rng(0), time.perf_counter
    spans, update = np.empty(n, np.float32), model.update
    if kind == "calls that only add numbers":  # what the machine's own interruptions cost

        def update(symbol, key):
            return sum(range(130))

    for start in range(0, n, 100_000):
        fresh, letters = range(start, start + 100_000), rng.integers(27, size=100_000).tolist()
        symbols = fresh if kind == "distinct symbols" else letters
        for i, symbol in zip(fresh, symbols):
            key = i if kind == "keys" else None
            began = clock()
            update(symbol, key)
            spans[i] = clock() - began
    quantiles = np.quantile(spans, [0.5, 0.99, 0.999]) * 1e6
    return f"{n:,} {kind}", cap, *(f"{q:.1f}" for q in quantiles), f"{spans.max():.2f}"


def learn_and_save(path):
    text = "".join(common.bible())
    level, model, began = baseline(), sc.Predictor(), time.perf_counter()
    model.update_many(text)
    learning, peak = time.perf_counter() - began, resident() - level
    saving = common.medians({"save": lambda: model.save(path)}, 3, time.perf_counter)["save"]
    return learning, saving, peak / len(text), (resident() - level) / model.n_bytes, model.n_bytes


def load(path):
    level = baseline()
    loading = common.medians({"load": lambda: sc.load(path)}, 3, time.perf_counter)["load"]
    return loading, resident() - level


def snapshots():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bible.sctx")
        learning, saving, per_symbol, save_peak, size = alone(learn_and_save, path)
        loading, load_peak = alone(load, path)
        print(f"\nModel: {size / MIB:.0f} MiB. File: {os.path.getsize(path) / MIB:.0f} MiB.")
    yield "Learn", f"{learning:.2f}", "1", f"{per_symbol:.0f} bytes a symbol"
    yield "Save", f"{saving:.2f}", f"{saving / learning:.2f}", f"{save_peak:.2f} times the model"
    yield (
        "Load",
        f"{loading:.2f}",
        f"{loading / learning:.2f}",
        f"{load_peak / size:.2f} times the model",
    )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["capped", "floods", "pauses", "snapshots"]
    loads = {"random symbols": 100_000_000, "distinct symbols": 5_000_000, "keys": 5_000_000}
    if "capped" in parts:
        header = ["`max_size`", "Bits a symbol", "Speed over the uncapped"]
        common.print_table("The Bible under a cap", header, capped("".join(common.bible())))
    if "floods" in parts:
        header = [
            "Input",
            "Peak over the cap",
            "`n_bytes` over the cap",
            "Last tenth's time over the second's",
        ]
        common.print_table(
            "Floods at `max_size=64`", header, (alone(flood, *pair) for pair in loads.items())
        )
    if "pauses" in parts:
        jobs = [(kind, 64, 3_000_000) for kind in loads] + [("random symbols", 1024, 20_000_000)]
        jobs.append(("calls that only add numbers", 64, 3_000_000))
        header = ["Input", "`max_size`", "Median, µs", "99%", "99.9%", "Longest, s"]
        common.print_table(
            "The time of one `update`", header, (alone(pauses, *job) for job in jobs)
        )
    if "snapshots" in parts:
        header = ["Job", "Seconds", "Over learning", "Peak memory"]
        common.print_table("Snapshots of the Bible model", header, list(snapshots()))
