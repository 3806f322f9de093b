"""Next activity, river's wrappers, and History's cost. Run: python -m bench.with_river"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any

from river import bandit, drift, ensemble, imblearn, linear_model, model_selection, optim

import streamctx as sc
from bench import common
from bench.live import markov_source


def next_activity() -> None:
    rows = []
    for title, name in ("Sepsis", "sepsis"), ("Helpdesk", "helpdesk"), ("BPI 2012", "bpi12"):
        symbols = common.ended(f"{name}.txt")
        ours = sc.evaluate(sc.Predictor(), symbols)
        fixed = [sc.evaluate(sc.MarkovChain(order), symbols) for order in range(11)]
        surest = max(range(len(fixed)), key=lambda order: fixed[order].accuracy)
        least = min(range(len(fixed)), key=lambda order: fixed[order].bits)
        accuracies = f"{ours.accuracy:.2%}", f"{fixed[surest].accuracy:.2%} ({surest})"
        rows.append([title, *accuracies, f"{ours.bits:.3f}", f"{fixed[least].bits:.3f} ({least})"])
    header = ["Log", "Accuracy", "Best fixed order's", "Bits", "Best fixed order's"]
    common.print_table("Next activity", header, rows)


def wrappers(make: Callable[[], Any], shares: dict[Any, float]) -> dict[str, Any]:
    """`shares` is the mix of labels that the samplers aim for."""
    softmax = linear_model.SoftmaxRegression(optim.SGD(0.1))
    policy = bandit.EpsilonGreedy(0.1, seed=1)
    return {
        "BaggingClassifier": ensemble.BaggingClassifier(make(), 5, seed=1),
        "ADWINBaggingClassifier": ensemble.ADWINBaggingClassifier(make(), 5, seed=1),
        "LeveragingBaggingClassifier": ensemble.LeveragingBaggingClassifier(make(), 5, seed=1),
        "AdaBoostClassifier": ensemble.AdaBoostClassifier(make(), 5, seed=1),
        "VotingClassifier": ensemble.VotingClassifier([make(), make()]),
        "StackingClassifier": ensemble.StackingClassifier([make(), make()], softmax, False),
        "RandomSampler": imblearn.RandomSampler(make(), shares, seed=1),
        "RandomUnderSampler": imblearn.RandomUnderSampler(make(), shares, seed=1),
        "RandomOverSampler": imblearn.RandomOverSampler(make(), shares, seed=1),
        "HardSamplingClassifier": imblearn.HardSamplingClassifier(make(), 30, 0.2, seed=1),
        "BanditClassifier": model_selection.BanditClassifier(
            [make(), make()], sc.LogLoss(), policy
        ),
        "DriftRetrainingClassifier": drift.DriftRetrainingClassifier(make()),
    }


def late_loss(model: Any, pairs: Iterable[Any], delay: int = 0, skipped: int = 1000) -> float:
    """Bits a symbol after the first `skipped`, when each label comes `delay` samples late."""
    metric, waiting = sc.LogLoss(), collections.deque[Any]()
    for index, (x, y) in enumerate(pairs):
        if index >= skipped:
            metric.update(y, model.predict_proba_one(x))
        waiting.append((x, y))
        if len(waiting) > delay:
            model.learn_one(*waiting.popleft())
    return metric.get()


def wrapped_losses(make: Callable[[], Any], n: int = 3000) -> dict[str, float]:
    pairs: list[Any] = [({}, symbol) for symbol in markov_source(n)]
    shares = {y: count / n for y, count in collections.Counter(y for _, y in pairs).items()}
    losses = {"Bare model": late_loss(make(), pairs)}
    for name, wrapper in wrappers(make, shares).items():
        losses[name] = late_loss(sc.History() | wrapper, pairs)
    losses["Labels 50 late, `with_context`"] = late_loss(make(), sc.with_context(pairs), delay=50)
    return losses


def wrapped() -> None:
    models = {
        "Predictor": sc.Predictor,
        "ContextTree": sc.ContextTree,
        "MarkovChain(2)": lambda: sc.MarkovChain(2),
        "ContextTreeWeighting": sc.ContextTreeWeighting,
        "FractalMachine": lambda: sc.FractalMachine(seed=0),
    }
    columns = [wrapped_losses(make) for make in models.values()]
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    common.print_table("Bits a symbol inside river's wrappers", ["Wrapper", *models], rows)


def behind_history(n: int = 20_000) -> None:
    symbols, rows = markov_source(n, 8), []

    def steps(make: Callable[[], Any], n_keys: int) -> Callable[[], None]:
        def job() -> None:
            model = make()
            for index, y in enumerate(symbols):
                x = {"case": index % n_keys}
                model.predict_proba_one(x)
                model.learn_one(x, y)

        return job

    for n_keys, by in (1, None), (50, "case"):
        bare = steps(lambda by=by: sc.Predictor(by=by), n_keys)  # type: ignore[misc]
        piped = steps(lambda by=by: sc.History(by=by) | sc.Predictor(), n_keys)  # type: ignore[misc]
        piped()
        alone, behind = common.medians({"bare": bare, "piped": piped}).values()
        microseconds = f"{alone / n * 1e6:.1f}", f"{behind / n * 1e6:.1f}"
        rows.append([n_keys, *microseconds, f"{behind / alone:.1f}"])
    header = ["Streams", "Bare, µs", "Behind `History`, µs", "Ratio"]
    common.print_table("A river step", header, rows)


if __name__ == "__main__":
    common.run(activity=next_activity, wrappers=wrapped, history=behind_history)
