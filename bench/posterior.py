"""The posterior over trees, and change points: how often they are right, and their speed."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import streamctx as sc
from bench import common


def source(seed, n):
    """A sample of a random chain of order 1 to 3 on 2 to 4 symbols, and its entropy rate."""
    rng = np.random.default_rng(seed)
    size, order = 2 + seed % 3, 1 + seed // 3 % 3
    chances = rng.dirichlet(np.ones(size), size**order)
    moves = np.zeros((len(chances), len(chances)))
    for state, row in enumerate(chances):
        moves[state, (state * size + np.arange(size)) % len(chances)] = row
    rate = np.linalg.matrix_power(moves, 4096)[0] @ -(chances * np.log2(chances)).sum(axis=1)
    edges, state, symbols = chances.cumsum(axis=1).tolist(), 0, []
    for luck in rng.random(n).tolist():
        symbols.append(sum(luck > edge for edge in edges[state][:-1]))
        state = (state * size + symbols[-1]) % len(chances)
    return symbols, rate


def answer(name):
    return common.read(f"../answers/{name}.txt").decode().strip()


def accuracy():
    covered = alarms = 0
    for seed in range(100):
        symbols, rate = source(seed, 3000)
        model = sc.ContextTreeWeighting(5)
        model.learn_sequence(symbols)
        low, high = model.entropy_rate(seed).interval
        covered += low < rate < high
        alarms += bool(sc.change_points(symbols).positions)
    yield "Of 100 sources, those whose entropy rate is in its 95% interval", covered
    yield "Of the same, those that are given a change", alarms
    found = sc.change_points(answer("three_changes")).positions
    yield "Changes found where the truth is 2500, 3500 and 4000", ", ".join(map(str, found))


def speed():
    tree6 = common.read("tree6_train.txt").decode()
    for n in 100_000, 1_000_000:
        text = tree6[: 6 * n // 10] + tree6[6 * n // 10 : n][::-1]
        jobs = {
            "changes": lambda text=text: sc.change_points(text, 10),
            "pass": lambda text=text: sc.ContextTreeWeighting(10).update_many(text),
        }
        ours, one = common.medians(jobs, 3).values()
        yield f"One change in {n:,}, depth 10", f"{ours:.3f}", f"{ours / one:.1f} passes"
    for name, text in ("pewee", answer("pewee")), ("tree6", tree6):
        model = sc.ContextTreeWeighting(10)
        model.learn_sequence(text)
        jobs = {"ten": lambda m=model: m.map_trees(10), "one": model.map_tree}
        ten, one = common.medians(jobs).values()
        yield f"`map_trees(10)` of {name}", f"{ten:.4f}", f"{ten / one:.1f} times `map_tree`"
        seconds = common.medians({"rate": model.entropy_rate}, 3)["rate"]
        yield f"`entropy_rate` of {name}", f"{seconds:.3f}", ""


def draw():
    """The pictures in the docs."""
    images = Path(__file__).parents[1] / "docs" / "images"
    song = answer("pewee")
    model = sc.ContextTreeWeighting(10, alphabet="012")
    model.learn_sequence(song[10:], context=song[:10])
    model.map_tree().draw(layout="rooted").savefig(images / "rooted.png")
    sc.change_points(answer("three_changes")).plot().savefig(images / "segments.png")


if __name__ == "__main__":
    common.run(
        draw,
        accuracy=common.table("The posterior and change points", ["Test", "Result"], accuracy),
        speed=common.table("Their speed", ["Job", "Seconds", "Compared"], speed),
    )
