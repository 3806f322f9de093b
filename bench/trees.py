"""Context trees: accuracy, recovery of a known tree, and speed beside PyPI's `vlmc`."""

from __future__ import annotations

import json
import math
from pathlib import Path

import numpy as np
import vlmc

import streamctx as sc
from bench import common

SOURCE = {(1,): 1.0, (1, 0): 0.3, (1, 0, 0): 0.2, (0, 0, 0): 0.25}  # P(0) after each context
RIVALS = {
    "loo, the default": {},
    "bic": {"criterion": "bic"},
    'bic, cost="df"': {"cost": "df"},
    "prequential": {"criterion": "prequential"},
}


def fitted(symbols, **settings):
    model = sc.ContextTree(**settings)
    model.learn_sequence(symbols)
    return model


def source_sample(rng, n):
    symbols = [0, 0, 0]
    for luck in rng.random(n):
        chance = next(p for c, p in SOURCE.items() if tuple(symbols[-len(c) :]) == c)
        symbols.append(int(luck >= chance))
    return symbols[3:]


def held_out(genesis, tree6):
    samples = {
        "fifa, the first 125,000": common.ended("fifa.txt")[:125_000],
        "Genesis": genesis,
        "Sepsis": common.ended("sepsis.txt"),
        "tree6": tree6 + common.read("tree6_test.txt").decode(),
        "Noise, 100 symbols": np.random.default_rng(0).integers(100, size=50_000),
    }
    for name, symbols in samples.items():
        cut = len(tree6) if name == "tree6" else int(0.8 * len(symbols))
        models = (fitted(symbols[:cut], **settings) for settings in RIVALS.values())
        yield name, *(f"{m.score(symbols[cut:]).mean():.4f} ({len(m.tree):,})" for m in models)


def accuracy(train, genesis, tree6):
    champion = fitted(train, max_depth=30, n_contexts=3000).tree
    yield (
        "Genesis, frozen, champion of 3,000 leaves (base 27)",
        f"{champion.score(genesis).mean() / math.log2(27):.4f}",
    )
    online = sc.ContextTree()
    online.update_many(tree6)
    truth = json.loads(common.read("tree6_truth.json"))["oracle_bits_test"]
    excess = online.score(common.read("tree6_test.txt").decode()).mean() - truth
    yield "tree6, default, online, bits over the true model on the test part", f"{excess:.5f}"
    for criterion in "loo", "bic", "aic", "mdl", "kt", "smc", "prequential", "context", "psa":
        bits = sc.ContextTree(criterion=criterion).update_many(genesis).mean()
        yield f"Genesis alone, online, {criterion} (bits)", f"{bits:.3f}"
    for criterion in "loo", "bic", "prequential":
        bits = fitted(train, criterion=criterion).update_many(genesis).mean()
        yield f"Genesis after the rest of the Bible, online, {criterion} (bits)", f"{bits:.3f}"
    found = {"loo": 0, "bic": 0, "smc": 0}
    for seed in range(50):
        symbols = source_sample(np.random.default_rng(seed), 10_006)
        for criterion in found:
            model = sc.ContextTree(max_depth=6, criterion=criterion, seed=seed)
            model.learn_sequence(symbols[6:], context=symbols[:6])
            found[criterion] += model.tree.leaves.keys() == SOURCE.keys()
    for criterion, times in found.items():
        yield f"{{1, 10, 100, 000}} found in 50 samples of 10,000, {criterion}", times


def beside_vlmc(name, text, depth, runs):
    letters, codes = np.unique(np.frombuffer(text.encode(), np.uint8), return_inverse=True)
    rows = [codes.tolist()]
    ours, theirs = common.medians(
        {
            "ours": lambda: fitted(text, max_depth=depth, criterion="bic"),
            "vlmc": lambda: vlmc.VLMC(len(letters), max_depth=depth, method="bic").fit(rows),
        },
        runs=runs,
    ).values()
    return (
        f"BIC tree of {name}, depth {depth}",
        f"{ours:.2f}",
        f"{theirs / ours:.1f} times as fast as `vlmc`",
    )


def speed(bible, tree6):
    yield beside_vlmc("tree6", tree6, 10, 5)
    yield beside_vlmc("the Bible's first million", bible[:1_000_000], 8, 1)

    def count():
        counted[:] = [sc.MarkovChain(30)]
        counted[0].learn_sequence(bible)

    counted = []
    counting, path = common.medians(
        {"count": count, "path": lambda: counted[0].champions()}, 1
    ).values()
    yield (
        "All champions of the Bible, depth 30",
        f"{path:.2f}",
        f"{path / counting:.2f} times the counting",
    )
    folha = common.read("../answers/folha.txt").decode().strip()
    model = fitted(folha, max_depth=4)
    jobs = {
        "All champions": model.champions,
        "SMC, 200 resamples,": lambda: model.champions().smc(folha, 0),
    }
    for name, seconds in common.medians(jobs).items():
        yield f"{name} of folha, depth 4", f"{seconds:.4f}", ""
    jobs = {c: lambda c=c: sc.ContextTree(criterion=c).update_many(tree6) for c in ("loo", "bic")}
    loo, bic = common.medians(jobs, 3).values()
    yield "`update_many` of tree6 with loo", f"{loo:.2f}", f"{loo / bic:.2f} times bic's"


def draw(genesis):
    """The pictures in the docs."""
    images = Path(__file__).parents[1] / "docs" / "images"
    fitted(common.ended("sepsis.txt")).tree.draw(24).savefig(images / "tree.png")
    fitted(genesis, criterion="prequential").champions().plot(genesis).savefig(images / "path.png")


if __name__ == "__main__":
    train, genesis = common.bible()
    tree6 = common.read("tree6_train.txt").decode()
    rivals = ["Bits held out (leaves)", *RIVALS]
    results = ["Test", "Result"]
    times = ["Job", "Seconds", "Compared"]
    common.run(
        lambda: draw(genesis),
        criteria=common.table("Criteria", rivals, lambda: held_out(genesis, tree6)),
        accuracy=common.table(
            "Accuracy of trees", results, lambda: accuracy(train, genesis, tree6)
        ),
        speed=common.table("Speed of trees", times, lambda: speed(train + genesis, tree6)),
    )
