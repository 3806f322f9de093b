"""What a second worker gains, what merging costs in time and in bits, and a projection."""

from __future__ import annotations

import copy
import math
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import streamctx as sc
from bench import common
from streamctx.sharding import cut_sequence

WORKERS, BACKLOG = 100, 10**11


def command(path: Path, jobs: int) -> None:
    options = ["--max-depth", "8", "--jobs", str(jobs), "--state", f"{path}.sctx"]
    Path(options[-1]).unlink(missing_ok=True)
    line = [sys.executable, "-m", "streamctx", "learn", str(path), *options]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def workers(n: int, runs: int) -> float:
    """Returns one worker's seconds a symbol. The clock is the wall's, and start-up is included."""
    genome = common.ecoli()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "genome.txt")
        path.write_text(genome)
        command(path, 2)  # compiles, if need be
        path.write_text((genome * math.ceil(n / len(genome)))[:n])
        jobs = {str(each): lambda each=each: command(path, each) for each in (1, 2)}
        seconds = common.medians(jobs, runs, time.perf_counter)
    common.print_table(
        f"`learn --max-depth 8 --jobs N` on {n:,} symbols (E. coli, repeated)",
        ["Workers", "Seconds", "Speed-up"],
        [(name, f"{each:.1f}", f"{seconds['1'] / each:.2f}") for name, each in seconds.items()],
    )
    return seconds["1"] / n


def merging(text: str, runs: int) -> float:
    """Returns the seconds that one step of the merge tree takes for each MiB of its result."""
    rows = []
    for n in len(text) // 20, len(text) // 2:
        first, second = sc.Predictor(), sc.Predictor()
        first.learn_sequence(text[:n])
        second.learn_sequence(text[n : 2 * n])
        alone, whole = [], []
        for _ in range(runs):
            began = time.process_time()
            ours, theirs = copy.deepcopy(first), copy.deepcopy(second)  # by way of snapshots
            loaded = time.process_time()
            ours.merge(theirs)
            alone.append(time.process_time() - loaded)
            whole.append(time.process_time() - began)
        nodes, merge, step = second.sizes["contexts"], *map(statistics.median, (alone, whole))
        rows.append(
            (f"{n:,}", f"{nodes:,}", f"{merge:.2f}", f"{merge / nodes * 1e9:.0f}", f"{step:.2f}")
        )
    common.print_table(
        "Merging two `Predictor`s of the Bible, depth 32",
        ["Symbols in each", "Nodes added", "`merge`, s", "ns a node", "With snapshots, s"],
        rows,
    )
    return step / (ours.n_bytes / 2**20)


def quality(text: str, test: str) -> None:
    rows = []
    for model in sc.Predictor(), sc.FractalMachine(1000, seed=0):
        whole = model.clone()
        whole.learn_sequence(text)
        bits = whole.score(test).mean()
        row = [type(model).__name__, f"{bits:.3f}"]
        for n in 2, 8:
            with ThreadPoolExecutor(1) as executor:
                merged = sc.learn_sharded(model, cut_sequence(text, n), executor).score(test).mean()
            row.append(f"{merged:.3f} ({merged / bits - 1:+.1%})")
        rows.append(row)
    title = "Bits a symbol on Genesis, frozen, after the rest of the Bible"
    common.print_table(title, ["Model", "One pass", "2 shards", "8 shards"], rows)


def projection(symbol_seconds: float, mib_seconds: float) -> None:
    alone, rounds = BACKLOG * symbol_seconds, math.ceil(math.log2(WORKERS))
    rows = []
    for mib in 16, 1024:
        learn, merge = alone / WORKERS, rounds * mib * mib_seconds
        rows.append(
            (
                f"{mib:,}",
                f"{alone:,.0f}",
                f"{learn:,.0f}",
                f"{merge:,.0f}",
                f"{alone / (learn + merge):.0f}",
            )
        )
    common.print_table(
        f"Projection, not measured: {WORKERS} workers, {BACKLOG:,} symbols",
        ["Model, MiB", "One worker, s", "Learning, s", "Merging, s", "Speed-up"],
        rows,
    )


def speed(n: int = 30_000_000) -> None:
    projection(workers(n, runs=1), merging(common.bible()[0], runs=1))


if __name__ == "__main__":
    common.run(speed=speed, quality=lambda: quality(*common.bible()))
