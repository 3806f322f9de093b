"""The classifier beside logistic regression on k-mers, and `contrast` on halves of real logs."""

from __future__ import annotations

import collections
import itertools
import random
import time

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import streamctx as sc
from bench import common
from streamctx.sklearn import SequenceClassifier

CLASSIFIERS = {
    "SequenceClassifier": SequenceClassifier,
    "With a Predictor for each class": lambda: SequenceClassifier(sc.Predictor()),
    "Logistic regression, counts of 3-mers": lambda: make_pipeline(
        CountVectorizer(analyzer="char", ngram_range=(3, 3)), LogisticRegression(max_iter=1000)
    ),
    "Logistic regression, tf-idf of 1- to 3-mers": lambda: make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(1, 3)),
        LogisticRegression(C=100, class_weight="balanced", max_iter=1000),
    ),
}


def fragments(samples, labels):
    pieces = [
        (sample[at : at + 30], label)
        for sample, label in zip(samples, labels)
        for at in range(0, len(sample) - 29, 30)
    ]
    return tuple(map(np.array, zip(*pieces)))


def families():
    labels, samples = map(np.array, zip(*common.streams("pfam8.tsv")))
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(samples, labels))
    for name, make in CLASSIFIERS.items():
        right, seconds = [[], [], []], []
        for train, test in folds:
            start = time.process_time()
            whole = make().fit(samples[train], labels[train])
            seconds.append(time.process_time() - start)
            pieces, truths = fragments(samples[test], labels[test])
            cut = make().fit(*fragments(samples[train], labels[train]))
            right[0].extend(whole.predict(samples[test]) == labels[test])
            right[1].extend(whole.predict(pieces) == truths)
            right[2].extend(cut.predict(pieces) == truths)
        yield name, *(f"{np.mean(each):.1%}" for each in right), f"{np.median(seconds):.3f}"


def counted(cases):
    model = sc.MarkovChain(12)
    model.learn_sequence([symbol for case in cases for symbol in (*case, sc.END)])
    return model


def planted(case, step, other, rng):
    """Two times in five, the step's second symbol becomes the other."""
    pairs = itertools.pairwise([None, *case])
    return [other if pair == step and rng.random() < 0.4 else pair[1] for pair in pairs]


def halves(name):
    cases, rng = common.streams(f"{name}.txt"), random.Random(0)
    alarms = n_first = 0
    for _ in range(20):
        rng.shuffle(cases)
        alarms += bool(sc.contrast(counted(cases[::2]), counted(cases[1::2])))
    steps = collections.Counter(pair for case in cases for pair in itertools.pairwise(case))
    for step, _ in steps.most_common(10):
        other = rng.choice(sorted({second for _, second in steps} - {step[1]}))
        changed = [planted(case, step, other, rng) for case in cases[1::2]]
        for first in sc.contrast(counted(cases[::2]), counted(changed))[:1]:
            n_first += first.context[-1:] == step[:1] and first.symbol in (step[1], other)
    return name, alarms, n_first


def changes():
    return map(halves, ["sepsis", "helpdesk", "bpi12"])


if __name__ == "__main__":
    scores = ["pfam8", "Whole", "Fragments", "Fragments, trained on fragments", "Seconds to train"]
    reports = ["Log", "Splits with a report, of 20", "Planted changes listed first, of 10"]
    common.run(
        families=common.table("Classifying protein families", scores, families),
        diff=common.table("What changed", reports, changes),
    )
