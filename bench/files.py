"""What reading a file adds to learning it. Start-up is left out: `main` is called in process."""

from __future__ import annotations

import collections
import contextlib
import csv
import io
import sys
import tempfile
from pathlib import Path

import pandas as pd

import streamctx as sc
from bench import common
from streamctx.cli import main as streamctx


def learn(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if streamctx(["learn", *map(str, arguments)]):
            raise SystemExit(1)


def iterate(path: Path) -> None:
    with open(path, newline="") as file:
        collections.deque(csv.reader(file), maxlen=0)


def _interned(column: pd.Series) -> list[str]:
    """The form that `update_many` takes fastest: one object for each distinct value."""
    return list(map(sys.intern, column.tolist()))


def main() -> None:
    header, _, rows = common.read("bpi12_events.csv").partition(b"\n")
    bible, genome = common.bible()[0], common.ecoli()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        table, fasta, text = (Path(folder, name) for name in ("t.csv", "t.fasta", "t.txt"))
        table.write_bytes(header + b"\n" + rows * 10)
        fasta.write_bytes(common.read("ecoli536.fasta"))
        text.write_text(bible)
        frame = pd.read_csv(table, dtype=str)
        parquet = Path(folder, "t.parquet")
        frame.to_parquet(parquet)
        activities, keys = (_interned(frame[name]) for name in ("activity", "case"))
        learn(common.path("kjv_genesis.txt"))  # loads the compiled code
        cases = [
            (
                "BPI 2012 events, 10 times over (CSV)",
                lambda: learn(table, "--symbol", "activity", "--by", "case"),
                "`csv.reader` alone",
                lambda: iterate(table),
            ),
            (
                "The same as Parquet",
                lambda: learn(parquet, "--symbol", "activity", "--by", "case"),
                "`update_many`",
                lambda: sc.Predictor().update_many(activities, keys),
            ),
            (
                "E. coli (FASTA)",
                lambda: learn(fasta),
                "`update_many`",
                lambda: sc.Predictor().update_many(genome),
            ),
            (
                "King James Bible (text)",
                lambda: learn(text),
                "`update_many`",
                lambda: sc.Predictor().update_many(bible),
            ),
        ]
        for name, ours, yardstick, theirs in cases:
            command, other = common.medians({"ours": ours, "theirs": theirs}, runs=3).values()
            results.append(
                (name, f"{command:.2f}", yardstick, f"{other:.2f}", f"{command / other:.2f}")
            )
    header_row = ["File", "`learn`, s", "Beside", "Its time, s", "Ratio"]
    common.print_table("Speed of `learn`", header_row, results)


if __name__ == "__main__":
    main()
