"""Raw logs beside Drain3 on its defaults: how lines are grouped, and how fast."""

from __future__ import annotations

import contextlib
import io
import logging
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import streamctx as sc
from bench import common
from streamctx.cli import main as streamctx

REPEATS = 25  # of each log, for the timings


def grouping_accuracy(groups: Sequence[Any], labels: Sequence[Any]) -> float:
    """The share of lines whose group holds just the lines that have their label."""
    in_group, with_label = Counter(groups), Counter(labels)
    pairs = Counter(zip(groups, labels, strict=True))
    right = [n for (group, label), n in pairs.items() if n == in_group[group] == with_label[label]]
    return sum(right) / len(labels)


def drain(lines: Sequence[str]) -> list[int]:
    from drain3 import TemplateMiner

    logging.getLogger("drain3").setLevel(logging.ERROR)
    miner = TemplateMiner()
    return [miner.add_log_message(line)["cluster_id"] for line in lines]


def watch(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if streamctx(["watch", str(path), "--once"]):
            raise SystemExit(f"watch failed on {path}")


def measure(name: str, folder: str) -> list[float]:
    """Our accuracy and Drain3's, and microseconds a line for the three jobs."""
    lines = common.read(f"logs/{name}.log").decode().splitlines()
    labels = common.read(f"logs/{name}.labels").split()
    templates, many = sc.Templates(), lines * REPEATS
    path = Path(folder, f"{name}.log")
    path.write_text("\n".join(many) + "\n")
    jobs = {
        "Templates": lambda: templates.update_many(many),
        "watch": lambda: watch(path),
        "Drain3": lambda: drain(many),
    }
    groupings = templates.update_many(lines), drain(lines)
    accuracies = [grouping_accuracy(groups, labels) for groups in groupings]
    return accuracies + [1e6 * time / len(many) for time in common.medians(jobs, runs=3).values()]


def main() -> None:
    names = sorted(path.name.split(".")[0] for path in common.path("logs").glob("*.log*"))
    with tempfile.TemporaryDirectory() as folder:
        results = {name: measure(name, folder) for name in names}
    results["Mean"] = [sum(column) / len(names) for column in zip(*results.values())]
    rows = []
    for name, (ours, theirs, templating, watching, draining) in results.items():
        figures = ours, theirs, templating, watching, draining
        ratios = draining / templating, draining / watching
        rows.append([name, *(f"{x:.2f}" for x in figures), *(f"{x:.1f}" for x in ratios)])
    header = ["Log", "Grouped rightly", "By Drain3", "`Templates`, µs a line", "`watch`", "Drain3"]
    header += ["`Templates` is faster by", "`watch` is faster by"]
    common.print_table("Raw logs", header, rows)


if __name__ == "__main__":
    main()
