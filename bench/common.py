"""Data, timing and tables for the benchmarks."""

from __future__ import annotations

import argparse
import gzip
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import streamctx as sc

DATA = Path(os.environ.get("STREAMCTX_DATA", Path(__file__).resolve().parents[2] / "shared/data"))


def path(name: str) -> Path:
    """A data file, with or without `.gz`."""
    for candidate in DATA / name, DATA / f"{name}.gz":
        if candidate.exists():
            return candidate
    raise SystemExit(f"{name} is not in {DATA}. Set STREAMCTX_DATA; see docs/benchmarks.md.")


def read(name: str) -> bytes:
    file = path(name)
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def bible() -> tuple[str, str]:
    """The King James Bible without Genesis, and Genesis."""
    return read("kjv_train.txt").decode(), read("kjv_genesis.txt").decode()


def calgary() -> dict[str, bytes]:
    names = sorted(file.name.removesuffix(".gz") for file in path("calgary").iterdir())
    return {name: read(f"calgary/{name}") for name in names}


def ecoli() -> str:
    return "".join(read("ecoli536.fasta").decode().splitlines()[1:])


def streams(name: str) -> list[list[str]]:
    """A file of one stream a line."""
    return [line.split() for line in read(name).decode().splitlines() if line.strip()]


def ended(name: str) -> list[Any]:
    """Those streams one after another, each with its END."""
    return [symbol for stream in streams(name) for symbol in (*stream, sc.END)]


def disk_blocks() -> np.ndarray:
    rows = read("cache_cloudphysics.csv").decode().splitlines()[1:]
    return np.array([int(row.rsplit(",", 1)[1]) for row in rows])


def medians(
    jobs: dict[str, Callable[[], Any]],
    runs: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Each job's median seconds. The jobs take turns, so that noise falls on all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(runs):
        for name, job in jobs.items():
            start = clock()
            result = job()
            seconds[name].append(clock() - start)
            del result
    return {name: statistics.median(times) for name, times in seconds.items()}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def run(plot: Callable[[], Any] | None = None, /, **parts: Callable[[], Any]) -> None:
    """Run the parts that the command line names, or else all. `--plot` draws the docs' pictures."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    if plot:
        parser.add_argument("--plot", action="store_true", help="write to docs/images")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(parts)}")
    if plot and arguments.plot:
        plot()
        return
    for name in arguments.parts or parts:
        parts[name]()


def table(
    title: str, header: Sequence[str], rows: Callable[[], Iterable[Sequence[object]]]
) -> Callable[[], None]:
    """A part that prints one table."""
    return lambda: print_table(title, header, rows())
