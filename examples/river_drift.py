"""A river pipeline that starts a new model when a drift detector sees its errors rise."""

import random

from river import drift, evaluate, metrics

import streamctx as sc


def samples(n=8000):
    """Each symbol mostly follows from the last two, by a rule that changes half-way."""
    rng, past = random.Random(0), (0, 1)
    for index in range(n):
        rule = (past[0] + past[1] + (1 if index < n // 2 else 3)) % 5
        past = past[1], rule if rng.random() < 0.9 else rng.randrange(5)
        yield {}, past[1]


chain = sc.MarkovChain(order=2)
retraining = drift.DriftRetrainingClassifier(chain.clone(), drift.binary.DDM())
for name, model in ("Plain", chain), ("Retrained", sc.History() | retraining):
    accuracy, loss = metrics.Accuracy(), sc.LogLoss()
    evaluate.progressive_val_score(samples(), model, accuracy + loss)
    print(f"{name}: accuracy {accuracy.get():.1%}, {loss.get():.2f} bits a symbol")

# A model's surprises are also a signal for any drift detector.
model, detector = sc.Predictor(), drift.PageHinkley(mode="up", delta=0.5)
for index, (_, symbol) in enumerate(samples()):
    detector.update(model.update(symbol))
    if detector.drift_detected:
        print(f"The source changed shortly before symbol {index}")
