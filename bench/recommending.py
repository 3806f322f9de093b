"""Predictor as a recommender, beside session-kNN and sequential rules, on Diginetica."""

from __future__ import annotations

import heapq
import math
import time
from collections import Counter, defaultdict

import numpy as np

import streamctx as sc
from bench import common
from streamctx.evaluation import Report
from streamctx.kernels.baselines import NEAREST, SAMPLED
from streamctx.kernels.codes import NEVER
from streamctx.reports.recommenders import SequentialRules, SessionKNN

K = 20
N_PLAIN = 2000  # test rows that the plain session-kNN is timed on


class PlainKNN:
    """Session-kNN as it is usually written, with Python's sets."""

    def __init__(self, sessions):
        self.sessions = [set(session) for session in sessions]
        self.having = defaultdict(list)
        for number, session in enumerate(self.sessions):
            for item in session:
                self.having[item].append(number)

    def top(self, past):
        own = set(past)
        sharing = set().union(*(self.having[item][-SAMPLED:] for item in own))
        others = (self.sessions[number] for number in sorted(sharing, reverse=True)[:SAMPLED])
        near = [(len(own & other) / math.sqrt(len(other)), other) for other in others]
        scores = Counter()
        for cosine, other in heapq.nlargest(NEAREST, near, key=lambda pair: pair[0]):
            for item in other:
                scores[item] += cosine
        return scores.most_common(K)


def timed(job):
    start = time.process_time()
    result = job()
    return result, time.process_time() - start


def contexts_alone():
    """A Predictor whose mixture sleeps for good."""
    model = sc.Predictor()
    model._engine.rule.sleep(NEVER, NEVER)
    return model


def main():
    train, rows = common.ended("diginetica_train.txt"), common.streams("diginetica_test.txt")
    items = [item for row in rows for item in row]
    keys = [number for number, row in enumerate(rows) for _ in row]
    lasts = np.cumsum([len(row) for row in rows]) - 1
    asked = {"learn": False, "k": K, "exclude": [sc.END]}

    def quality(report):
        final = Report(report.surprises[lasts], report.ranks[lasts], K)
        return f"{final.recall:.1%}", f"{final.mrr:.1%}"

    def trained(model):
        model.update_many(train)
        return model

    sc.Predictor().top_many(train[:5000], k=K)  # loads the compiled code
    makers = {"Predictor": sc.Predictor, "Its contexts alone": contexts_alone}
    learning = common.medians(
        {name: lambda m=make: trained(m()) for name, make in makers.items()}, 3
    )
    table, asking = [], {}
    for name, make in makers.items():
        model = trained(make())
        asking[name] = timed(lambda m=model: m.top_many(items, keys, **asked))[1] / len(items)
        learned = f"{learning[name] / len(train) * 1e9:,.0f}"
        table.append((name, *quality(sc.evaluate(model, items, keys, **asked)), learned))
    for name, kind in ("Session-kNN, compiled", SessionKNN), ("Sequential rules", SequentialRules):
        model = kind(list(dict.fromkeys(train)))
        model.evaluate(train)
        report, seconds = timed(lambda m=model: m.evaluate(items, keys, **asked))
        asking[name] = seconds / len(items)
        table.append((name, *quality(report), ""))
    plain = PlainKNN(common.streams("diginetica_train.txt"))
    pasts = [row[:end] for row in rows[:: len(rows) // N_PLAIN] for end in range(len(row))]
    peer = "Session-kNN, plain Python"
    asking[peer] = timed(lambda: list(map(plain.top, pasts)))[1] / len(pasts)
    table.append((peer, "", "", ""))
    common.print_table(
        "Recommending",
        ["Method", f"Recall@{K}", f"MRR@{K}", "ns to learn a click", "µs a prediction", "Speed"],
        [
            (*row, f"{asking[row[0]] * 1e6:,.1f}", f"{asking[peer] / asking[row[0]]:,.1f}")
            for row in table
        ],
    )


if __name__ == "__main__":
    main()
