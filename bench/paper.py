"""The three experiments of Tiňo and Dorffner (NIPS 1999). `--plot` redraws their pictures."""

from __future__ import annotations

import argparse
import datetime
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import streamctx as sc
from bench.common import bible, print_table, read
from bench.fractal import LETTERS, SIZES
from streamctx.measures import block_distances, normalized_log_loss

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
BATCH, ONLINE = "Fractal machine, batch", "Fractal machine, online"
CHAMPIONS, PSA, MARKOV = "VLMM, champions", "VLMM, psa", "Markov chain"
SAME_BLOCKS = 0.025  # the L1 distance within which a sample has captured a block length
N_TRAIN, N_VALIDATION, N_TEST = 1100, 600, 600  # days in each part of an epoch

Curves = dict[str, list[tuple[float, float]]]


def sized(family: str, sizes: Sequence[int], sample: Any, **settings: Any) -> Iterator[sc.Model]:
    """A family's model of each size: at most so many contexts, or that order."""
    if family in (CHAMPIONS, PSA):
        model = sc.ContextTree(criterion="psa" if family == PSA else "bic", **settings)
        model.learn_sequence(sample)
    for size in sizes:
        if family in (CHAMPIONS, PSA):
            cut_to_size(model, size)
        else:
            if family == MARKOV:
                model = sc.MarkovChain(size, alphabet=settings["alphabet"])
            elif family == "Predictor":
                model = sc.Predictor(**settings)
            else:
                model = sc.FractalMachine(size, **settings)
            (model.update_many if family == ONLINE else model.learn_sequence)(sample)
        yield model


def cut_to_size(model: sc.ContextTree, size: int) -> None:
    """Bisect for the least gain, in nats a symbol, that leaves at most `size` contexts."""

    def fits(gain: float) -> bool:
        if model.criterion == "psa":
            model.cutoff = gain
        else:
            model.alpha = gain * model.n_seen / math.log(model.n_seen)
        return len(model.reprune()) <= size and count_contexts(model) <= size

    low, high = 0.01 / size, min(4 / size, 1)
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fits(middle) else (middle, high)
    fits(high)


def feigenbaum_sequence(length: int) -> str:
    shorter, longer = "2", "21"
    while len(longer) < length:
        shorter, longer = longer, longer + 2 * shorter
    return longer[:length]


def feigenbaum() -> Curves:
    sequence = feigenbaum_sequence(460_000)
    train, test, rows, curves = sequence[:260_000], sequence[260_000:], [], {}

    def measure(model: sc.Model) -> tuple[float, int]:
        distances = block_distances(train, model.sample(len(train), seed=0), 30)
        captured = int(np.cumprod(np.array(distances) <= SAME_BLOCKS).sum())
        return normalized_log_loss(model.score(test, context=train), 2), captured

    for family, sizes in {
        BATCH: [2, 5, 10, 23],
        ONLINE: [2, 5, 10, 23],
        CHAMPIONS: [2, 4, 6, 8, 10],
        PSA: [2, 4, 6, 8, 10],
        MARKOV: [1, 3, 6, 12],
        "Predictor": [0],
    }.items():
        settings = {"max_depth": 30, "alphabet": "12"}
        for size, model in zip(sizes, sized(family, sizes, train, **settings)):
            loss, captured = measure(model)
            for seed in range(1, 5) if family == BATCH else ():
                (other,) = sized(family, [size], train, seed=seed, **settings)
                loss = max(loss, normalized_log_loss(other.score(test, context=train), 2))
            n_contexts = count_contexts(model)
            rows.append(
                [
                    family,
                    n_contexts or "all",
                    f"{loss:.4f}",
                    f"1-{captured}" if captured else "none",
                ]
            )
            curves.setdefault(family, []).append((n_contexts, loss))
    print_table("Feigenbaum", ["Model", "Contexts", "Log-loss", "Blocks captured"], rows)
    return curves | {"Paper's machine": [(2, 0.6666), (5, 0.3333), (8, 0.1666), (23, 0.0833)]}


def count_contexts(model: sc.Model) -> int:
    """0 for a model that uses every context."""
    if isinstance(model, sc.FractalMachine):
        return len(model.centroids)
    if isinstance(model, sc.ContextTree):  # a sample's first symbols leave stray single counts
        return sum(sum(counts.values()) > 1 for counts in model.tree.contexts.values())
    return len(model.symbols) ** model.order if isinstance(model, sc.MarkovChain) else 0


def genesis() -> Curves:
    train, test = bible()
    rows, curves = [], {}
    families = dict.fromkeys((BATCH, ONLINE, CHAMPIONS, PSA), SIZES)
    for family, sizes in {**families, MARKOV: range(4), "Predictor": [0]}.items():
        curves[family] = [
            (count_contexts(model), normalized_log_loss(model.score(test), 27))
            for model in sized(family, sizes, train, max_depth=30, alphabet=LETTERS)
        ]
        cells = [f"{loss:.3f} ({f'{n:,}' if n else 'all'})" for n, loss in curves[family]]
        rows.append([family, *[""] * (4 - len(cells)), *cells])
    print_table("Bible", ["Model", "Log-loss (contexts)", "", "", ""], rows)
    return curves | {"Paper's machine": list(zip(SIZES, (0.622, 0.518, 0.510, 0.435)))}


def epochs() -> list[np.ndarray]:
    """Twelve evenly spaced runs of daily returns. Early Saturdays only repeat Friday."""
    rows = (line.split(",") for line in read("djia.csv").decode().splitlines()[1:])
    prices = [
        float(close)
        for day, close in rows
        if "1918-02-01" <= day <= "1997-04-01" and datetime.date.fromisoformat(day).weekday() < 5
    ]
    returns, length = np.diff(np.log(prices)), N_TRAIN + N_VALIDATION + N_TEST + 1
    starts = np.linspace(0, len(returns) - length, 12).astype(int)
    return [returns[start : start + length] for start in starts]


def directions_right(model: sc.Model, past: list[int], days: list[int]) -> float:
    """The percentage of days on which the frozen model gave over half to the right direction."""
    model.update_many([], learn=False, context=past)
    hits = 0
    for symbol in days:
        chances = model.predict_proba_one({})
        hits += chances[symbol] + chances[symbol ^ 1] > 0.5
        model.update(symbol, learn=False)
    return 100 * hits / len(days)


def best_on_test(family: str, sizes: Sequence[int], returns: np.ndarray) -> float:
    """The test score of the size and the quantile that do best on the validation days."""
    changes, best, result = np.diff(returns**2), -1.0, math.nan
    for quantile in range(5, 50, 5):
        quantizer = sc.Quantizer(cuts=[f"{quantile}%", 0, f"{100 - quantile}%"])
        quantizer.update_many(changes[:N_TRAIN])
        days = quantizer.update_many(changes, learn=False)
        train, validation, test = days[:N_TRAIN], days[N_TRAIN:-N_TEST], days[-N_TEST:]
        for model in sized(family, sizes, train, max_depth=10, alphabet=range(4)):
            if (score := directions_right(model, train, validation)) > best:
                best, result = score, directions_right(model, validation, test)
    return result


def median_rule(returns: np.ndarray) -> float:
    """The plain baseline: a rise follows a squared return that is under its 60-day median."""
    squares = returns**2
    windows = np.lib.stride_tricks.sliding_window_view(squares[:-1], 60)[-N_TEST:]
    guesses = windows[:, -1] < np.median(windows, axis=1)
    return 100 * float(np.mean(guesses == (np.diff(squares)[-N_TEST:] >= 0)))


def dow_jones() -> dict[str, np.ndarray]:
    real, rng = epochs(), np.random.default_rng(0)
    shuffled = [rng.permutation(returns) for returns in real]
    families = dict.fromkeys((BATCH, ONLINE, CHAMPIONS, PSA), (4, 8, 16, 64, 256))
    scores = {
        family: np.array(
            [[best_on_test(family, sizes, r) for r in runs] for runs in (real, shuffled)]
        )
        for family, sizes in {**families, MARKOV: range(1, 5), "Predictor": [0]}.items()
    }
    scores["Median rule"] = np.array([list(map(median_rule, runs)) for runs in (real, shuffled)])

    def mean(gaps: np.ndarray) -> str:
        return f"{gaps.mean():+.1f} ± {gaps.std(ddof=1) / math.sqrt(len(gaps)):.1f}"

    rows = [[family, *(f"{x:.1f}" for x in ours[0])] for family, ours in scores.items()]
    print_table("Dow Jones by epoch", ["Percent right", *map(str, range(1, 13))], rows)
    header = ["Model", "Real", "Shuffled", "Real less shuffled", "Real less Markov chain"]
    rows = [
        [family, f"{a.mean():.1f}", f"{b.mean():.1f}", mean(a - b), mean(a - scores[MARKOV][0])]
        for family, (a, b) in scores.items()
    ]
    print_table("Dow Jones, mean of the epochs", header, rows)
    return scores


def draw_curves(curves: Curves, axes: Any) -> None:
    for (name, points), marker in zip(curves.items(), "oxs^d.*"):
        if points[0][0]:
            style = {"color": "black", "linestyle": ":"} if name.startswith("Paper") else {}
            axes.plot(*zip(*points), marker=marker, fillstyle="none", label=name, **style)
        else:
            axes.axhline(points[0][1], color="grey", linestyle="--", label=name)
    axes.set(xscale="log", xlabel="contexts", ylabel="normalised log-loss")
    axes.legend()


def draw_scores(scores: dict[str, np.ndarray], axes: Any) -> None:
    for side, name in enumerate(["real returns", "shuffled returns"]):
        values = np.array([both[side] for both in scores.values()])
        heights = np.arange(len(scores)) + 0.25 * side - 0.125
        dots = axes.plot(values.ravel(), heights.repeat(values.shape[1]), ".", label=name)
        axes.plot(values.mean(axis=1), heights, "|", markersize=18, color=dots[0].get_color())
    axes.set_yticks(range(len(scores)), scores)
    axes.set(
        xlabel="percent right on test days: each epoch, and the mean", ylim=(len(scores), -0.5)
    )
    axes.legend(loc="lower center", ncols=2)


EXPERIMENTS: dict[str, tuple[Callable[[], Any], Callable[[Any, Any], None]]] = {
    "feigenbaum": (feigenbaum, draw_curves),
    "dow-jones": (dow_jones, draw_scores),
    "bible": (genesis, draw_curves),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(EXPERIMENTS))
    parser.add_argument("--plot", action="store_true", help="write to docs/images")
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(EXPERIMENTS):
        parser.error(f"choose from {', '.join(EXPERIMENTS)}")
    for name in arguments.parts or EXPERIMENTS:
        run, draw = EXPERIMENTS[name]
        results = run()
        if arguments.plot:
            from streamctx.plotting import canvas

            picture, axes = canvas()
            draw(results, axes)
            picture.savefig(IMAGES / f"paper-{name}.png")


if __name__ == "__main__":
    main()
