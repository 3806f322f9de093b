"""Predictor beside PPMd, zpaq and PyPI's `vlmc`."""

from __future__ import annotations

import functools
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyppmd
import vlmc

import streamctx as sc
from bench import common
from bench.recommending import contexts_alone

PPMD_ORDERS = (2, 4, 6, 8, 10, 12, 16, 32)
HAS_ZPAQ = shutil.which("zpaq") is not None


def cpu_with_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + usage.ru_utime + usage.ru_stime


def ppmd(data, order=16):
    return 8 * len(pyppmd.compress(data, max_order=order, mem_size=1 << 30)) / len(data)


def zpaq(data):
    """Bits a symbol, less the archive's own overhead for a one-byte file."""

    def size(contents):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "f").write_bytes(contents)
            command = ["zpaq", "a", "f.zpaq", "f", "-m5", "-t1"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            return Path(folder, "f.zpaq").stat().st_size

    if not hasattr(zpaq, "overhead"):
        zpaq.overhead = size(b"x")
    return 8 * (size(data) - zpaq.overhead) / len(data)


def ours(data, **settings):
    return sc.Predictor(**settings).update_many(data).mean()


def accuracy():
    train, genesis = common.bible()
    calgary = list(common.calgary().values())
    sets = {
        "Bible": ([(train + genesis).encode()], None),
        "Calgary, mean of 14": (calgary, range(256)),
        "E. coli": ([common.ecoli().encode()], None),
        "tree6": ([common.read("tree6_train.txt")], None),
    }
    for name, (files, alphabet) in sets.items():
        row = [
            np.mean([ours(f, alphabet=alphabet, effort=e) for f in files])
            for e in ("normal", "high")
        ]
        row.append(min(np.mean([ppmd(file, order) for file in files]) for order in PPMD_ORDERS))
        row.append(np.mean(list(map(zpaq, files))) if HAS_ZPAQ else np.nan)
        yield name, *(f"{bits:.3f}" for bits in row)
    others = {"Genesis, frozen after the rest": None, "Disk blocks": common.disk_blocks()}
    for name in "fifa", "sepsis", "helpdesk", "bpi12", "hdfs_train", "bach_soprano_train":
        others[name] = common.ended(f"{name}.txt")
    for name, symbols in others.items():
        row = []
        for effort in "normal", "high":
            model = sc.Predictor(effort=effort)
            surprises = model.update_many(train if symbols is None else symbols)
            row.append((model.score(genesis) if symbols is None else surprises).mean())
        yield name, *(f"{bits:.3f}" for bits in row), "", ""


def race(jobs, size, runs, clock=time.process_time):
    """Each job returns its bits a symbol. The first is the peer."""
    bits = {}

    def keep(name):
        bits[name] = jobs[name]()

    seconds = common.medians({name: functools.partial(keep, name) for name in jobs}, runs, clock)
    peer = next(iter(seconds.values()))
    for name, spent in seconds.items():
        yield name, f"{bits[name]:.3f}", f"{spent / size * 1e9:,.0f}", f"{spent / peer:.2f}"


def bulk():
    text = "".join(common.bible())
    data = text.encode()
    letters = list(text)
    array = np.array(letters)
    jobs = {
        "PPMd, order 16": lambda: ppmd(data),
        "`update_many`, str": lambda: ours(text),
        "`update_many`, list": lambda: ours(letters),
        "`update_many`, array": lambda: ours(array),
        "`update_many`, contexts alone": lambda: contexts_alone().update_many(text).mean(),
        "`update_many`, `max_depth=7`": lambda: ours(text, max_depth=7),
    }
    return race(jobs, len(text), 7)


def high_effort():
    calgary = list(common.calgary().values())

    def high(file):
        return ours(file, alphabet=range(256), effort="high")

    if not HAS_ZPAQ:
        raise SystemExit("This part needs the zpaq program.")
    high(calgary[0][:50_000])  # loads the kernels
    jobs = {
        "zpaq -m5": lambda: np.mean(list(map(zpaq, calgary))),
        '`effort="high"`': lambda: np.mean(list(map(high, calgary))),
    }
    return race(jobs, sum(map(len, calgary)), 1, cpu_with_children)


def single_calls():
    train, genesis = common.bible()
    runs, n = 5, 19_000
    codes = np.unique(np.frombuffer((train + genesis).encode(), np.uint8), return_inverse=True)[
        1
    ].tolist()
    peer = vlmc.VLMC(27, max_depth=8, method="bic")
    peer.fit([codes[: len(train)]])
    histories = [codes[i - 8 : i] for i in range(len(train), len(train) + n)]

    def predict():
        for history in histories:
            peer.predict_proba(history)

    def stepper(model, symbols):
        """Jobs that each take the next n symbols, so none is timed on what it has learned."""
        parts = (symbols[i : i + n] for i in range(0, len(symbols), n))

        def update():
            for symbol in next(parts):
                model.update(symbol)

        def river():
            for symbol in next(parts):
                model.predict_proba_one({})
                model.learn_one({}, symbol)

        def top():
            for symbol in next(parts):
                model.top(5)
                model.update(symbol)

        return update, river, top

    def trained(model):
        model.learn_sequence(train[: -runs * n])
        return stepper(model, train[-runs * n :] + genesis)

    jobs = {"`vlmc`, `predict_proba`": predict}
    for kind in sc.Predictor, sc.ContextTree, sc.MarkovChain, sc.ContextTreeWeighting:
        update, river, top = trained(kind())
        jobs[f"{kind.__name__}, `update`"] = update
        jobs[f"{kind.__name__}, `predict_proba_one` and `learn_one`"] = river
        if kind is sc.Predictor:
            jobs["Predictor, `top(5)` and `update`"] = top
    blocks = common.disk_blocks().tolist()
    jobs["Predictor, `update`, 49,000 symbols"] = stepper(sc.Predictor(), blocks[-runs * n :])[0]
    wide = sc.Predictor()
    wide.learn_sequence(blocks[: -runs * n])
    jobs["Predictor, `top(5)` and `update`, 49,000 symbols"] = stepper(wide, blocks[-runs * n :])[2]
    seconds = common.medians(jobs, runs)
    for name, spent in seconds.items():
        yield name, f"{spent / n * 1e9:,.0f}", f"{spent / next(iter(seconds.values())):.2f}"


def start_up():
    def python(*arguments, **environment):
        command = ["env", *(f"{k}={v}" for k, v in environment.items()), sys.executable, *arguments]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    first = "import streamctx as sc; m = sc.Predictor(); m.update_many('ab' * 500); m.top()"
    with tempfile.TemporaryDirectory() as cache:
        job = python("-c", first, NUMBA_CACHE_DIR=cache)
        seconds = common.medians({"First use, compiling": job}, 1, time.perf_counter)
        jobs = {
            "Process start to first prediction": job,
            "`streamctx --help`": python("-m", "streamctx", "--help"),
        }
        seconds |= common.medians(jobs, 5, time.perf_counter)
    return [(name, f"{spent:.2f}") for name, spent in seconds.items()]


if __name__ == "__main__":
    rivals = ["Data", "Predictor", "High effort", "PPMd, best order", "zpaq -m5"]
    speeds = ["Job", "Bits", "ns a symbol", "Time over the peer's"]
    calls = ["Call", "ns", "Time over `vlmc`'s"]
    common.run(
        accuracy=common.table("Bits a symbol", rivals, accuracy),
        bulk=common.table("The Bible in bulk", speeds, bulk),
        high=common.table("Calgary at high effort", speeds, high_effort),
        single=common.table("One symbol at a time", calls, single_calls),
        start=common.table("Start-up", ["Job", "Seconds"], start_up),
    )
