"""The next activity from fields and times, beside LightGBM and river's softmax regression.

On these logs that is river's best: its Hoeffding tree and its adaptive forest lose more bits.
The peers get their features ready-made, and the time to make them is not counted.
"""

from __future__ import annotations

import math
import time

import numpy as np
from river import linear_model, optim

import streamctx as sc
from bench import common
from bench._event_logs import LOGS, arguments, boosted, event_log, situations

LEAST = 1e-4  # a peer's probability counts as no smaller, so a new activity is not infinitely bad


def by_river(table, activities):
    model = linear_model.SoftmaxRegression(optim.AdaGrad(0.1))
    rows = [
        {(name, v if type(v) is str else int(v)): 1 for name, v in row.items() if v and v == v}
        | {"bias": 1}
        for row in table.to_dict("records")
    ]
    bits, hits = [], []
    start = time.process_time()
    for x, activity in zip(rows, activities):
        chances = model.predict_proba_one(x)
        model.learn_one(x, activity)
        bits.append(-math.log2(max(chances.get(activity, 0), LEAST)))
        hits.append(max(chances, key=chances.get, default=None) == activity)
    return np.array(bits), np.array(hits), time.process_time() - start


def by_lightgbm(table, activities, cut):
    names, codes = np.unique(activities, return_inverse=True)
    start = time.process_time()
    chances = boosted("multiclass", table[:cut], codes[:cut], num_class=len(names)).predict(
        table[cut:], num_threads=1
    )
    seconds = time.process_time() - start
    bits = -np.log2(np.maximum(chances[np.arange(len(chances)), codes[cut:]], LEAST))
    return bits, chances.argmax(axis=1) == codes[cut:], seconds


def by_predictor(given):
    report = sc.evaluate(sc.Predictor(), **given)
    return report.surprises, report.ranks == 0


def scored(bits, hits):
    return f"{bits.mean():.3f}, {hits.mean():.1%}"


def compared(name, log):
    informed = arguments(log)
    plain = {"symbols": log.activity, "keys": log.case}
    ways = {"`Predictor`": plain, "`Predictor`, fields and times": informed}
    results = {way: by_predictor(given) for way, given in ways.items()}
    seconds = common.medians(
        {
            way: lambda given=given: sc.Predictor().update_many(**given)
            for way, given in ways.items()
        }
    )
    table = situations(log).groupby(log.case).shift()
    activities = log.activity.astype(str).to_numpy()
    way = "river's softmax regression"
    *results[way], seconds[way] = by_river(table, activities)
    cut = int(0.7 * len(log))
    for way, (bits, hits) in results.items():
        late = scored(bits[cut:], hits[cut:])
        yield name, way, scored(bits, hits), late, f"{seconds[way] / len(log) * 1e6:.2f}"
    bits, hits, took = by_lightgbm(table, activities, cut)
    yield (
        name,
        "LightGBM, fitted on the first 70%",
        "",
        scored(bits, hits),
        f"{took / len(log) * 1e6:.2f}",
    )


def with_noise(name, log):
    rng = np.random.default_rng(0)
    noise = {f"category {n}": rng.integers(n, size=len(log)) for n in (2, 3, 5, 20, 100, 1000)}
    noise |= {f"quantity {n}": rng.normal(0, 100.0**n, len(log)) for n in range(4)}
    given = arguments(log)
    before = sc.Predictor().update_many(**given).mean()
    after = sc.Predictor().update_many(**given | {"fields": given["fields"].assign(**noise)}).mean()
    return name, f"{after / before - 1:+.2%}"


def main():
    logs = {name: event_log(name) for name in LOGS}
    common.print_table(
        "Fields and times",
        ["Log", "Model", "Online: bits, accuracy", "On the last 30%", "µs an event"],
        (row for each in logs.items() for row in compared(*each)),
    )
    rows = [with_noise(*each) for each in logs.items()]
    common.print_table("Ten more fields, of pure noise", ["Log", "Change in bits"], rows)


if __name__ == "__main__":
    main()
