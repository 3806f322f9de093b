"""Corrupt snapshots, and run whatever loads. The test starts this with numba's bounds checks on."""

import itertools
import random
import resource
import sys
from collections import Counter
from pathlib import Path

import naive
import xxhash
from models import FACTORIES

import streamctx as sc
from streamctx.engine import budget

SYMBOLS = [*naive.events(8, n=200)[0], *range(140), *"abab"]
KEYS = [i % 3 for i in range(len(SYMBOLS))]


def original(make, seed):
    model = make(half_life=40 if seed % 2 else None, max_size=1)
    model.update_many(SYMBOLS[-30:] if seed > 1 else SYMBOLS, KEYS[-30:] if seed > 1 else KEYS)
    return model.to_bytes()


def in_a_sweep(make, phase):
    budget.FEWEST_SLICES = 60
    model = make(max_depth=4, max_size=0.25, half_life=900)
    for symbol in itertools.chain.from_iterable((i, i % 5, i % 3) for i in range(9999)):
        model.update(symbol)
        if model._engine.budget.state()["sweep"]["phase"] >= phase:
            return model.to_bytes()
    raise AssertionError(phase)


def corrupted(data, rng):
    """Half of the changes fall among the settings and counters, which come first."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place = rng.randrange(
            rng.choice([min(len(data), 900), len(data), max(len(data) - 32_768, 900)])
        )
        data[place] = rng.choice(
            [0, 1, 2, 3, 127, 255, data[place] ^ 1 << rng.randrange(8), rng.randrange(256)]
        )
    return data


def repaired(data):
    """Format 2 sums its length as zeros."""
    summed = bytes(data[:-18]) if data[30] == 1 else bytes(data[:39] + bytes(8) + data[47:-18])
    return bytes(data[:-8]) + xxhash.xxh3_64_digest(summed)


def exercise(model, rng):
    known = [symbol for symbol in SYMBOLS if model.alphabet is None or symbol in model.symbols]
    model.top(3), model.predict_proba_one({"context": known[:9]} if known else {"context": []})
    model.sample(5, seed=0), model.explain(key=1), model.score(known[:20])
    model.update_many(known[:60], KEYS[: len(known[:60])], learn=rng.random() < 0.8)
    if rng.random() < 0.2:
        model.update_many(known * 2), model.forecast(2)
        if hasattr(model, "champions"):
            str(model.champions()[-1])
        merged = model.clone()
        merged.merge(model)
        merged.update_many(known[:20])
        if model.alphabet is None:
            model.update_many(range(1000, 4000))  # enough to evict


def main(n):
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
    originals = [original(make, seed) for make in FACTORIES.values() for seed in range(3)]
    folder = Path(__file__).parent / "snapshots"
    released = [*folder.glob("v1-*.snapshot"), *folder.glob("models/*.snapshot")]
    originals += [path.read_bytes() for path in sorted(released)]
    originals += map(in_a_sweep, [sc.Predictor, FACTORIES["smc"]] * 3, [2, 3, 4, 4, 6, 2])
    outcomes = Counter()
    for seed in range(n):
        rng = random.Random(seed)
        source = rng.choice(originals)
        data = repaired(corrupted(source, rng)) if seed % 2 else bytes(corrupted(source, rng))
        try:
            model = sc.from_bytes(data)
        except sc.SnapshotError:
            outcomes["refused"] += 1
            continue
        assert seed % 2 or data == source, seed
        try:
            exercise(model, rng)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        outcomes["ran"] += 1
    print(outcomes["refused"], outcomes["ran"])


if __name__ == "__main__":
    main(int(sys.argv[1]))
