"""The baselines of `compare` against plain versions, and the report's measures."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

import streamctx as sc
from streamctx.evaluation import LEFT_OUT, Report
from streamctx.kernels import baselines
from streamctx.reports.recency import Recency
from streamctx.reports.recommenders import SequentialRules, SessionKNN

ALPHABET = [*range(40), sc.END]
KINDS = [SequentialRules, SessionKNN, lambda alphabet: Recency(len(alphabet))]


def events(n, seed=0):
    rng = random.Random(seed)
    weights = [1 / (3 + symbol) for symbol in range(40)]
    return rng.choices([*ALPHABET, None], [*weights, 0.5, 0.02], k=n), rng.choices("abc", k=n)


def rule_scores(streams, own):
    scores = Counter()
    for stream in streams:
        for at, cause in enumerate(stream):
            if [cause] == own[-1:]:
                for distance, symbol in enumerate(stream[at + 1 : at + 11], 1):
                    scores[symbol] += 1 / distance
    return scores


def knn_scores(streams, own):
    mine = set(own[-baselines.WINDOW :])
    others = [set(stream) - {sc.END} for stream in reversed(streams) if stream is not own]
    near = [(len(mine & other) / math.sqrt(len(other)), other) for other in others if mine & other]
    scores = Counter()
    for cosine, other in sorted(near, key=lambda pair: -round(pair[0], 9))[: baselines.NEAREST]:
        scores.update(dict.fromkeys(other, cosine))
    return scores


@pytest.mark.parametrize(
    ("kind", "scores_of"), [(SequentialRules, rule_scores), (SessionKNN, knn_scores)]
)
def test_ranks_are_those_of_the_plain_method(kind, scores_of):
    symbols, keys = events(1500)
    model, exclude = kind(ALPHABET), {sc.END, 1}
    parts = (slice(at, at + 400) for at in range(0, 1500, 400))
    ranks = np.concatenate(
        [model.evaluate(symbols[p], keys[p], True, 9, exclude).ranks for p in parts]
    )
    streams, by_key = [], defaultdict(list)
    for symbol, key, rank in zip(symbols, keys, ranks):
        own = by_key[key]
        if symbol is None or symbol in exclude:
            assert rank == LEFT_OUT
        elif score := (scores := scores_of(streams, own))[symbol]:
            rivals = [scores[other] for other in scores.keys() - exclude - {symbol}]
            ahead, level = (sum(each > score + slack for each in rivals) for slack in (1e-6, -1e-6))
            assert min(ahead, 9) <= rank <= level
        else:
            assert rank == 9
        if symbol is not None:
            streams += [own] * (not own)
            own.append(symbol)
        if symbol is None or symbol is sc.END:
            del by_key[key]


@pytest.mark.parametrize("kind", KINDS)
def test_frozen_probabilities_sum_to_one_and_change_nothing(kind):
    model, twin = kind(ALPHABET), kind(ALPHABET)
    for each in model, twin:
        each.evaluate(*events(500))
    surprises = [model.evaluate([3, 0, symbol], learn=False).surprises[-1] for symbol in ALPHABET]
    assert np.exp2(np.negative(surprises)).sum() == pytest.approx(1)
    np.testing.assert_array_equal(*(m.evaluate(*events(200, 1)).surprises for m in (model, twin)))


def test_a_report_measures_only_what_was_ranked():
    surprises = np.array([1, 2, 3, 4, 5, np.nan])
    report = Report.of(surprises, np.array([0, 1, 4, 70, 0, 0]), np.arange(6) > 3, k=5)
    assert (report.n, report.n_ranked, report.bits) == (5, 4, 3)
    assert (report.accuracy, report.top3, report.recall) == (0.25, 0.5, 0.75)
    assert report.mrr == pytest.approx((1 + 1 / 2 + 1 / 5) / 4)
    assert "recall@5 75.0%" in repr(report)
