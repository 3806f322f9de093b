"""FractalMachine's accuracy, speed and memory on the Bible, beside faiss and river."""

from __future__ import annotations

import functools
import itertools
import string

import numpy as np

import streamctx as sc
from bench.common import bible, medians, print_table, run
from streamctx.measures import normalized_log_loss

LETTERS = " " + string.ascii_lowercase
SIZES = 100, 500, 1000, 3000


def trained(n_contexts: int, method: str, text: str, **settings: object) -> sc.FractalMachine:
    model = sc.FractalMachine(n_contexts, **settings)
    getattr(model, method)(text)
    return model


def accuracy(train: str, test: str) -> None:
    rows = []
    for name, settings in [
        ("Sequential, open alphabet", {}),
        ("Mini-batches of 256, closed alphabet", {"alphabet": LETTERS, "batch_size": 256}),
    ]:
        models = (trained(size, "update_many", train, **settings) for size in SIZES)
        rows.append([name, *(f"{normalized_log_loss(m.score(test), 27):.3f}" for m in models)])
    print_table("Other ways to learn the Bible online", ["Contexts", *map(str, SIZES)], rows)


def merging(train: str, test: str) -> None:
    rows = []
    for size, alphabet in itertools.product((100, 1000), (LETTERS, None)):
        learn = functools.partial(trained, size, "learn_sequence", alphabet=alphabet)
        whole, row = learn(train).score(test).mean(), [size, "same" if alphabet else "different"]
        for n_shards in 2, 4:
            length = len(train) // n_shards + 1
            shards = [learn(train[start:][:length]) for start in range(0, len(train), length)]
            while len(shards) > 1:
                shards[0].merge(shards[1])
                shards = [*shards[2:], shards[0]]
            row.append(f"{shards[0].score(test).mean() / whole - 1:+.1%}")
        rows.append(row)
    print_table("Log-loss after merging", ["Contexts", "Corners", "2 shards", "4 shards"], rows)


def bulk_speed(train: str) -> None:
    import faiss

    faiss.omp_set_num_threads(1)
    points = sc.FractalMachine(alphabet=LETTERS).points(train).astype(np.float32)

    def with_faiss() -> None:
        means = faiss.Kmeans(points.shape[1], 3000, niter=20)
        means.train(points)
        means.index.search(points, 1)

    jobs = {"faiss K-means and assignment": with_faiss} | {
        f"`{method}`": functools.partial(trained, 3000, method, train, alphabet=LETTERS)
        for method in ("update_many", "learn_sequence")
    }
    seconds = medians(jobs, runs=3)
    peer = next(iter(seconds.values()))
    rows = [[name, f"{time:.2f}", f"{peer / time:.1f}"] for name, time in seconds.items()]
    print_table("3,000 contexts on the Bible", ["Call", "Seconds", "Times as fast"], rows)


def single_speed(text: str) -> None:
    from river import cluster

    points = [dict(enumerate(p)) for p in sc.FractalMachine(alphabet=LETTERS).points(text).tolist()]

    def with_river() -> None:
        means = cluster.KMeans(100, seed=0)
        for point in points:
            means.learn_one(point)

    def with_streamctx() -> None:
        model = sc.FractalMachine(100, alphabet=LETTERS)
        for symbol in text:
            model.learn_one({}, symbol)

    jobs = {"river `KMeans.learn_one`": with_river, "`FractalMachine.learn_one`": with_streamctx}
    seconds = medians(jobs, runs=3)
    peer = next(iter(seconds.values()))
    rows = [[name, f"{t / len(text) * 1e6:.2f}", f"{peer / t:.0f}"] for name, t in seconds.items()]
    print_table("100 contexts, a symbol at a time", ["Call", "µs", "Times as fast"], rows)


def memory(train: str) -> None:
    model, rows = sc.FractalMachine(3000, alphabet=LETTERS), []
    for _ in range(3):
        model.update_many(train)
        rows.append([f"{model.n_seen:,}", f"{model.n_bytes / 2**20:.2f}"])
    print_table("Memory with 3,000 contexts", ["Symbols", "MiB"], rows)


if __name__ == "__main__":
    train, test = bible()
    run(
        accuracy=lambda: accuracy(train, test),
        merging=lambda: merging(train, test),
        bulk=lambda: bulk_speed(train),
        single=lambda: single_speed(train[:50_000]),
        memory=lambda: memory(train),
    )
