"""The size of a model and its snapshot, the memory cap, and pauses. Linux only."""

from __future__ import annotations

import concurrent.futures
import itertools
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np

import streamctx as sc
from bench import common

MIB = 1 << 20
CAP = 1024  # the default, in MiB
HALF_LIFE = 2000  # symbols for each MiB of the cap: it fills, and its counts must be rescaled
NEARLY_FULL = 0.95  # of the cap. A sweep begins at 0.97.
NEARLY_FADED = 15.8  # half-lives. A sweep begins at 16.
CHUNK = 2000
FLOODS = {"Random symbols": 300_000, "Distinct symbols": 30_000, "Keys": 30_000}  # for each MiB


def resident(field="VmHWM"):
    """Bytes, as Linux counts them: the peak, or "VmRSS" for now."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def baseline():
    """Warm every kernel up, and start the peak afresh."""
    for kind, half_life in itertools.product(FLOODS, (None, HALF_LIFE)):
        model = sc.Predictor(max_size=2, half_life=half_life)
        for symbols, keys in itertools.islice(flood(kind), 2 * FLOODS[kind] // CHUNK):
            model.update_many(symbols, keys)
    sc.from_bytes(model.to_bytes())
    Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def alone(job, *arguments):
    """Run in a process of its own, so that the peak is the job's."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def flood(kind):
    """Chunks of symbols and keys, without end."""
    rng = np.random.default_rng(0)
    for start in itertools.count(0, CHUNK):
        fresh = np.arange(start, start + CHUNK)
        symbols = fresh if kind == "Distinct symbols" else rng.integers(27, size=CHUNK)
        yield symbols, fresh if kind == "Keys" else None


def timed(call, *arguments):
    began = time.thread_time()
    call(*arguments)
    return time.thread_time() - began


# Size


def learn_and_save(text, path):
    level = baseline()
    model = sc.Predictor()
    learning = timed(model.learn_sequence, text)
    peak = resident() - level
    saving = common.medians({"save": lambda: model.save(path)}, 3, time.perf_counter)["save"]
    return model.n_bytes, learning, peak, saving, resident() - level


def load(path):
    level = baseline()
    loading = common.medians({"load": lambda: sc.load(path)}, 3, time.perf_counter)["load"]
    return loading, resident() - level


def size():
    text = "".join(common.bible())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bible.sctx")
        n_bytes, learning, peak, saving, save_peak = alone(learn_and_save, text, path)
        loading, load_peak = alone(load, path)
        rows = [
            ("The model (`n_bytes`)", n_bytes, ""),
            ("Its snapshot", path.stat().st_size, ""),
            ("Peak while learning", peak, f"{learning:.2f}"),
            ("Peak while saving", save_peak, f"{saving:.2f}"),
            ("Peak while loading", load_peak, f"{loading:.2f}"),
        ]
    return [(name, f"{n / MIB:.0f}", f"{n / len(text):.1f}", took) for name, n, took in rows]


def capped():
    text = "".join(common.bible())
    baseline()
    uncapped = None
    for cap in CAP, 64, 16:
        began = time.process_time()
        bits = sc.Predictor(max_size=cap).update_many(text).mean()
        seconds = time.process_time() - began
        uncapped = uncapped or seconds
        yield cap, f"{bits:.4f}", f"{seconds / uncapped:.2f}"


# Pauses


def is_sweeping(model):
    sweep = model._engine.budget.state()["sweep"]
    return bool(sweep["phase"] or sweep["stream_excess"])


def through_a_sweep(kind, cap, half_life):
    """Fill a model in bulk, and then time each `update` until a whole sweep has gone by."""
    level = baseline()
    model = sc.Predictor(max_size=cap, half_life=half_life)
    chunks = flood(kind)
    filling = 0.0
    most_symbols = NEARLY_FADED * (half_life or np.inf)
    while model.n_bytes < NEARLY_FULL * cap * MIB and model.n_seen < most_symbols:
        filling = max(filling, timed(model.update_many, *next(chunks)))
    spans = []
    has_begun = False
    while not has_begun or is_sweeping(model):
        symbols, keys = next(chunks)
        pairs = zip(symbols.tolist(), itertools.repeat(None) if keys is None else keys.tolist())
        spans.append(np.array([timed(model.update, *pair) for pair in pairs], np.float32))
        has_begun = has_begun or is_sweeping(model) or has_evicted(model)
    peak = (resident() - level) / (cap * MIB)
    spans = np.concatenate(spans)
    return (
        kind,
        f"{half_life:,}" if half_life else "None",
        f"{len(spans):,}",
        f"{np.median(spans) * 1e6:.1f}",
        f"{spans.max() * 1e3:.1f}",
        f"{filling * 1e3:.1f}",
        f"{peak:.2f}",
    )


def has_evicted(model):
    return any(n for name, n in model.sizes.items() if name.startswith("evicted"))


def pauses(cap=CAP):
    for kind, half_life in itertools.product(FLOODS, (None, HALF_LIFE * cap)):
        yield alone(through_a_sweep, kind, cap, half_life)


def through_many_sweeps(kind, cap):
    level = baseline()
    model = sc.Predictor(max_size=cap)
    chunks = itertools.islice(flood(kind), FLOODS[kind] * cap // CHUNK)
    seconds = [timed(model.update_many, *chunk) for chunk in chunks]
    thirds = [part.mean() / CHUNK * 1e9 for part in np.array_split(seconds, 3)]
    peak = (resident() - level) / (cap * MIB)
    return kind, f"{model.n_seen:,}", *(f"{ns:,.0f}" for ns in thirds[1:]), f"{peak:.2f}"


def floods(cap=64):
    return [alone(through_many_sweeps, kind, cap) for kind in FLOODS]


def pruning():
    text = "".join(common.bible())
    for criterion in "loo", "bic":
        sc.ContextTree(criterion=criterion).update_many(text[:50_000])  # loads the kernels
        model = sc.ContextTree(criterion=criterion)
        calls = [
            (timed(model.update_many, text[start : start + CHUNK]), model.n_seen, model.n_bytes)
            for start in range(0, len(text), CHUNK)
        ]
        seconds, n_seen, n_bytes = max(calls)
        yield criterion, f"{seconds * 1e3:,.0f}", f"{n_seen:,}", f"{n_bytes / MIB:.0f}"


if __name__ == "__main__":
    peak = "Peak over the cap"
    sizes = ["What", "MiB", "Bytes a symbol", "Seconds"]
    caps = ["`max_size`", "Bits a symbol", "Time over the uncapped"]
    updates = ["Flood", "`half_life`", "Calls", "Median, µs", "Longest, ms", "Filling, ms", peak]
    thirds = ["Flood", "Events", "Second third, ns", "Last third, ns", peak]
    prunings = ["Criterion", "Longest pause, ms", "After symbols", "Model, MiB"]
    common.run(
        size=common.table("The Bible's model and its snapshot", sizes, size),
        capped=common.table("The Bible under a cap", caps, capped),
        pauses=common.table("`update` during a sweep, at the default cap", updates, pauses),
        floods=common.table("Long floods at `max_size=64`", thirds, floods),
        pruning=common.table("`ContextTree`'s pruning, on the Bible", prunings, pruning),
    )
