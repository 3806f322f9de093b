"""Corrupt a watcher's snapshots, and run whatever loads. Run with numba's bounds checks on."""

import random
import sys

from fuzzing import repaired

import streamctx as sc
from streamctx.live import Events, Watcher
from streamctx.snapshot import container


def source(start, stop):
    rng, span = random.Random(start), range(start, stop)
    symbols = [rng.choice("aabbcz" if n < 900 else "abcxyz") for n in span]
    keys = [n // 20 + rng.randrange(3) for n in span]
    return lambda after: [Events(stop, span, symbols, keys, [n + rng.random() for n in span])]


def damage(value, rng):
    """Change one leaf of a nest of dicts, lists and arrays."""
    place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if hasattr(value[place], "__len__") and len(value[place]) and not isinstance(value[place], str):
        if rng.random() < 0.97:
            return damage(value[place], rng)
    numbers = [0, 1, 2, -1, 100, 10**6, 2**31 - 1, float("nan"), float("inf"), 1e300]
    value[place] = rng.choice([*numbers, None, "x", []])


def main(n):
    rng, n_loaded = random.Random(0), 0
    for options in {}, {"idle_time": 9, "per": "stream"}:
        watcher = Watcher(sc.MarkovChain(max_size=1), end="z", warm_up=20, **options)
        watcher.run(source(0, 1000), id)
        data = watcher.model.to_bytes()
        for _ in range(n):
            model = sc.from_bytes(data)
            try:
                damage(model.attachments["watch"]["detector"]["scanner"], rng)
            except (TypeError, ValueError, OverflowError):
                continue
            try:
                watcher = Watcher(model)
            except sc.SnapshotError:
                continue
            n_loaded += 1
            try:
                watcher.run(source(1000, 1200), id)
            except Exception as error:
                import traceback
                print(repr(error), traceback.extract_tb(error.__traceback__)[-1])
    print(n_loaded)


if __name__ == "__main__":
    main(int(sys.argv[1]))
