"""`chance` and `remaining`, beside the answers by last activity and LightGBM's.

Each learns the first 80% of a log's cases, and is then asked after every event of the others.
"""

from __future__ import annotations

import time

import numpy as np
import pandas as pd

import streamctx as sc
from bench import common
from bench._event_logs import COLUMNS, LOGS, arguments, boosted, event_log, situations

DAY = 86_400
N_TARGETS = 4


def ours(train, test, targets):
    """The answers after each event, and the mean seconds of `remaining` and of `chance`."""
    model = sc.Predictor()
    model.update_many(**arguments(train))
    rests, chances = [], []
    took = np.zeros(2)
    for event in test.to_dict("records"):
        case, activity, when = map(event.pop, COLUMNS)
        model.update(activity, case, learn=False, fields=event, time=when)
        start = time.process_time()
        rests.append(model.remaining(case))
        middle = time.process_time()
        chances.append([model.chance(target, case) for target in targets])
        took += middle - start, (time.process_time() - middle) / len(targets)
    return rests, np.array(chances), took / len(test)


def compared(name):
    log = event_log(name)
    cases = log.case.unique()
    is_old = log.case.isin(cases[: int(0.8 * len(cases))])
    events = log[log.activity != sc.END]
    old, new = is_old[events.index], ~is_old[events.index]
    days = (events.groupby("case").time.transform("last") - events.time) / DAY
    each = pd.get_dummies(events.activity.astype(str), dtype=int)
    occurs = each.groupby(events.case).transform("sum") > each.groupby(events.case).cumsum()
    occurs = occurs[occurs[old].var().nlargest(N_TARGETS).index]  # the least certain
    table = situations(events)

    rests, chances, took = ours(log[is_old], events[new], list(occurs))
    last = events.activity[new]
    answers = {
        "By last activity": (
            days[old].groupby(events.activity).median().reindex(last).fillna(days[old].median()),
            occurs[old].groupby(events.activity).mean().reindex(last).fillna(occurs[old].mean()),
        ),
        "LightGBM": (
            boosted("l1", table[old], days[old]).predict(table[new]),
            np.transpose(
                [boosted("binary", table[old], occurs[t][old]).predict(table[new]) for t in occurs]
            ),
        ),
        "`Predictor`": ([rest.seconds / DAY for rest in rests], chances),
    }
    lows, highs = np.transpose([rest.interval for rest in rests]) / DAY
    own = [f"{days[new].between(lows, highs).mean():.0%}", *(f"{t * 1e3:.3f}" for t in took)]
    for way, (medians, frequencies) in answers.items():
        error = np.abs(np.asarray(medians) - days[new]).mean()
        brier = np.mean((np.asarray(frequencies) - occurs[new].to_numpy()) ** 2)
        yield name, way, f"{error:.2f}", f"{brier:.4f}", *(own if "Pred" in way else [""] * 3)


def main():
    common.print_table(
        "How a case will end",
        [
            "Log",
            "Model",
            "Days off",
            "Brier score",
            "In the 80% interval",
            "`remaining`, ms",
            "`chance`, ms",
        ],
        (row for name in LOGS for row in compared(name)),
    )


if __name__ == "__main__":
    main()
