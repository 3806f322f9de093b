"""The fractal machine against slow definitions, and the first paper's figures."""

import gzip
import io
import math
import os
import random
import string
import subprocess
import sys
from collections import Counter
from pathlib import Path

import naive
import numpy as np
import pytest
from pytest import approx

import streamctx as sc
from streamctx.measures import block_distances, normalized_log_loss
from streamctx.models.codebook import book, fitting
from streamctx.snapshot import container, contents_of

LETTERS = " " + string.ascii_lowercase


def chaos_game(model, context):
    symbols, k = model.symbols, model.contraction
    n_dims = max(math.ceil(math.log2(len(symbols))), 1)
    point = np.full(n_dims, 0.5)
    for symbol in context[-model.max_depth :]:
        point = k * point + (1 - k) * (symbols.index(symbol) >> np.arange(n_dims) & 1)
    return point


def nearest_centroid(model, centroids, context):
    gaps = np.array([centroid.point for centroid in centroids]) - chaos_game(model, context)
    return int((gaps**2).sum(axis=1).argmin())


def total_counts(model):
    return sum((Counter(centroid.counts) for centroid in model.centroids), Counter())


@pytest.fixture(scope="module")
def feigenbaum():
    """The period-doubling sequence: its nth symbol tells how often 2 divides n."""
    sequence = np.array([(n & -n).bit_length() % 2 for n in range(1, 460_001)])
    return sequence[:260_000], sequence[260_000:]


@pytest.fixture(scope="module")
def bible(shared):
    train = gzip.decompress((shared / "data/kjv_train.txt.gz").read_bytes()).decode()
    return train, (shared / "data/kjv_genesis.txt").read_text()


# The definition


@pytest.mark.parametrize(("size", "depth", "k"), [(2, 30, 0.5), (5, 3, 0.5), (300, 70, 0.2)])
def test_points_are_the_chaos_game(size, depth, k):
    symbols = np.random.default_rng(0).integers(size, size=90).tolist()
    model = sc.FractalMachine(max_depth=depth, contraction=k, alphabet=range(size)[::-1])
    expected = [chaos_game(model, symbols[: i + 1]) for i in range(90)]
    np.testing.assert_allclose(model.points(symbols), expected, atol=1e-14)
    np.testing.assert_array_equal(model.points([0, None, *symbols])[2:], model.points(symbols))


@pytest.mark.parametrize("n", [1, 2, 8, 9, 64, 65, 700])
def test_the_search_is_exact_and_the_first_wins_ties(n):
    rng = np.random.default_rng(n)
    for n_dims in 1, 3, 17:
        members, questions = rng.integers(5, size=(2, n, n_dims)) / 4
        distances = ((questions[:, None] - members) ** 2).sum(axis=2)
        np.testing.assert_array_equal(book.nearest(members, questions), distances.argmin(axis=1))
        apart = ((members[:, None] - members) ** 2).sum(axis=2) + 99 * np.eye(n)
        np.testing.assert_array_equal(book.nearest(members), apart.argmin(axis=1))


@pytest.mark.parametrize("batch_size", [1, 50])
def test_the_nearest_centroid_predicts_while_the_codebook_moves(batch_size):
    symbols = naive.markov_source(0, 6000, size=11, concentration=1)
    model = sc.FractalMachine(90, batch_size=batch_size, alphabet=range(11))
    for stop in range(97, 6000, 97):
        model.update_many(symbols[stop - 97 : stop])
        centroids, seen = model.centroids, Counter(symbols[:stop])
        counts = centroids[nearest_centroid(model, centroids, symbols[:stop])].counts
        total = sum(counts.values())
        escape = max(min(len(counts), total), 1)
        for symbol, chance in model.predict_proba_one({}).items():
            overall = (seen[symbol] + len(seen) / 11) / (stop + len(seen))
            assert chance == approx((counts.get(symbol, 0) + escape * overall) / (total + escape))


def test_a_centroid_is_the_mean_of_its_points_as_of_the_last_batch():
    symbols = naive.markov_source(1, 500)
    single, batched = (sc.FractalMachine(1, batch_size=n, alphabet=range(6)) for n in (1, 10))
    moves = 0
    for symbol in symbols:
        before = batched._book.centroids.copy()
        single.update(symbol), batched.update(symbol)
        if (batched._book.centroids != before).any():
            moves += 1
            assert batched.centroids[0].point == single.centroids[0].point
    assert 50 <= moves < 100
    assert single.centroids[0].point == approx(single.points(symbols).mean(axis=0), abs=0.02)


@pytest.mark.parametrize("n_keys", [1, 7])
def test_the_batch_construction_counts_with_the_final_codebook(n_keys):
    rng, symbols = random.Random(0), naive.markov_source(2, 1500, concentration=1)
    keys = [rng.randrange(n_keys) for _ in symbols]
    model = sc.FractalMachine(20, max_depth=6)
    model.learn_sequence(iter(symbols), keys)
    centroids, pasts = model.centroids, [[] for _ in range(n_keys)]
    expected = [Counter() for _ in range(20)]
    for symbol, key in zip(symbols, keys):
        expected[nearest_centroid(model, centroids, pasts[key])][symbol] += 1
        pasts[key].append(symbol)
    assert [centroid.counts for centroid in centroids] == expected


def test_a_sample_longer_than_the_tape(monkeypatch):
    symbols, models = naive.markov_source(3, 120_000), []
    for longest in fitting.LONGEST_TAPE, 100_000:
        monkeypatch.setattr(fitting, "LONGEST_TAPE", longest)
        models.append(sc.FractalMachine(50))
        models[-1].learn_sequence(symbols[:100_000])
    whole, parts = (model.score(symbols[100_000:]).mean() for model in models)
    assert parts == approx(whole, rel=0.02) and parts != whole


def test_seeds_repeat_and_a_refused_sample_keeps_its_start():
    snapshots = []
    for seed in None, None, 1:
        model = sc.FractalMachine(9, seed=seed, alphabet=range(6))
        with pytest.raises(ValueError, match="the 900 before it were learned"):
            model.learn_sequence([*naive.markov_source(4, 900), "stranger"])
        assert total_counts(model).total() == 900
        snapshots.append(model.centroids)
    assert snapshots[0] == snapshots[1] != snapshots[2]


# The paper's figures


@pytest.mark.parametrize(("size", "blocks"), [(2, 3), (5, 6), (10, 12), (23, 24)])
def test_feigenbaum(feigenbaum, size, blocks):
    train, test = feigenbaum
    for method, seeds in ("update_many", [None]), ("learn_sequence", range(5)):
        for seed in seeds:  # online learning draws nothing
            model = sc.FractalMachine(size, seed=seed)
            getattr(model, method)(train)
            assert model.score(test, context=train).mean() == approx(2 / blocks, abs=0.002)
        assert max(block_distances(train, model.sample(len(train), seed=0), blocks)) < 0.025


@pytest.mark.parametrize(
    ("size", "alphabet", "most"),
    [(100, LETTERS, 0.612), (3000, LETTERS, 0.425), (500, None, 0.526)],
)
def test_bible(bible, size, alphabet, most):
    model = sc.FractalMachine(size, alphabet=alphabet)
    model.update_many(bible[0])
    assert normalized_log_loss(model.score(bible[1]), 27) <= most


# Change, limits and merging


@pytest.mark.parametrize("batch_size", [1, 64])
def test_idle_centroids_are_reused_after_a_change(batch_size):
    old, new = naive.markov_source(1, 100_000), np.array(naive.markov_source(2, 120_000)) + 8
    model, fresh = (sc.FractalMachine(40, batch_size=batch_size, alphabet=range(14)) for _ in "ab")
    model.update_many(old)
    assert sum(centroid.point[3] > 0.5 for centroid in model.centroids) == 0
    late, fresh_late = (each.update_many(new)[-20_000:].mean() for each in (model, fresh))
    assert sum(centroid.point[3] > 0.5 for centroid in model.centroids) >= 36
    assert late < 1.05 * fresh_late


@pytest.mark.parametrize("method", ["update_many", "learn_sequence"])
def test_more_contexts_than_blocks(method):
    model = sc.FractalMachine(500, max_depth=2)
    getattr(model, method)("abc" * 500)
    assert 3 <= len(model.centroids) <= 5 and model.score("abc" * 50, context="bc").max() < 0.1
    assert {c.suffix for c in model.centroids[:3]} == {("a", "b"), ("b", "c"), ("c", "a")}


def test_a_sample_fades_as_a_stream_does():
    model = sc.FractalMachine(1, half_life=100)
    model.learn_sequence("a" * 1550 + "b" * 100)  # counts are rescaled after 1,600
    counts = model.centroids[0].counts
    assert counts["a"] == approx(counts["b"], rel=1e-3)


@pytest.mark.parametrize("method", ["update_many", "learn_sequence"])
@pytest.mark.parametrize("alphabet", [range(1200), None])
def test_tables_give_way_at_the_cap(method, alphabet):
    rng = np.random.default_rng(0)
    symbols = rng.integers(2, 1200 if alphabet else 50_000, size=(30_000, 5))
    symbols[:, :2] = 0, 1
    model = sc.FractalMachine(150, max_depth=8, alphabet=alphabet, max_size=1.4)
    getattr(model, method)(symbols.ravel())
    assert model.n_bytes <= 1.4 * 2**20 and model.n_seen == symbols.size
    assert total_counts(model).total() < 0.9 * symbols.size
    assert (model.sizes["evicted_symbols"] > 0) == (alphabet is None)
    loaded = sc.from_bytes(model.to_bytes())
    # An evicted symbol would cut a context short, so these hold only symbols that are left.
    contexts = [[0, 1, *row, 0] for row in rng.choice(loaded.symbols[2:], (500, 3))]
    assert sum(loaded.top(context=context)[0][0] == 1 for context in contexts) > 450
    assert model.score(symbols[-500:].ravel())[1::5].mean() < 1.5


@pytest.mark.parametrize(("order", "most"), [(range(6), 1.03), ([3, 4, 5, 2, 1, 0], 1.06)])
def test_merging_adds_counts_and_keeps_accuracy(order, most):
    symbols = naive.markov_source(5, 90_000)
    whole, model = (sc.FractalMachine(200, alphabet=range(6)) for _ in "ab")
    other = sc.FractalMachine(200, alphabet=order)
    whole.learn_sequence(symbols[:80_000])
    model.learn_sequence(symbols[:20_000]), other.learn_sequence(symbols[20_000:80_000])
    model.merge(other)
    assert total_counts(model) == Counter(symbols[:80_000]) and len(model.centroids) <= 200
    assert model.score(symbols[80_000:]).mean() < most * whole.score(symbols[80_000:]).mean()


def test_merging_into_an_empty_model_copies_the_codebook():
    model, other = sc.FractalMachine(30), sc.FractalMachine(30)
    symbols = naive.markov_source(6, 5000)
    other.update_many(symbols)
    model.merge(sc.FractalMachine()), model.merge(other)
    np.testing.assert_allclose(model.score(symbols), other.score(symbols))
    with pytest.raises(ValueError, match="contraction"):
        model.merge(sc.FractalMachine(contraction=0.3))


def run_tampered_codebooks():
    """Give each number of the codebook's state extreme values, under a good checksum."""
    model, symbols = sc.FractalMachine(12, batch_size=7, max_size=0.3), naive.markov_source(0, 700)
    model.update_many(symbols)
    outcomes = Counter()
    for name, saved in model._engine.rule.state().items():
        for value in -(2**31), -1, 0, 1, 2, 7, 2**31 - 1, 1e30, math.nan, None:
            contents, changed = contents_of(model), value
            if isinstance(saved, np.ndarray):
                with np.errstate(invalid="ignore"):
                    changed = (
                        saved[1:] if value is None else (saved * 0.0 + value).astype(saved.dtype)
                    )
            contents["state"]["rule"][name] = changed
            try:
                container.write(contents, file := io.BytesIO())
                loaded = sc.from_bytes(file.getvalue())
            except sc.SnapshotError:
                outcomes["refused"] += 1
                continue
            loaded.merge(loaded) if value == 1 else loaded.update_many(symbols)
            loaded.learn_sequence(symbols[:50]), loaded.centroids, loaded.sample(5)
            assert np.isfinite(loaded.update_many(range(1500))).all()
            outcomes["ran"] += 1
    assert min(outcomes["refused"], outcomes["ran"]) > 30, outcomes


def test_a_tampered_codebook_is_refused_or_runs_within_bounds():
    program = "import test_fractal; test_fractal.run_tampered_codebooks()"
    run = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize(
    "bad",
    [
        *({"contraction": k} for k in (0, -1, 0.51, math.nan, "half")),
        *({name: 0} for name in ("n_contexts", "max_depth", "batch_size")),
        {"seed": -1},
        {"max_size": 1, "n_contexts": 3000},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(bad))} must be"):
        sc.FractalMachine(**bad)


@pytest.mark.parametrize("alphabet", [["$x^", "\x1b$"], "abcd", LETTERS])
def test_plots_show_every_centroid_and_keep_text_literal(alphabet):
    model = sc.FractalMachine(6, alphabet=alphabet)
    assert not model.centroids and not model.plot("").axes[0].collections
    model.learn_sequence(symbols := random.Random(0).choices(alphabet[:4], k=300))
    before = model.to_bytes()
    for picture, n_points in (model.plot(), 48), (model.plot(symbols), 300):
        axes = picture.axes[0]
        assert [len(dots.get_offsets()) for dots in axes.collections] == [n_points, 6]
        assert axes.texts and all(label.get_text().isprintable() for label in axes.texts)
        assert picture._repr_png_()
    assert model.to_bytes() == before


# The measures


def test_block_distances_match_counting():
    rng = random.Random(0)
    first, second = (rng.choices(["a", 1, (2,), None], [5, 3, 2, 1], k=k) for k in (200, 300))

    def shares(symbols, n):
        blocks = [tuple(symbols[i : i + n]) for i in range(len(symbols) - n + 1)]
        counts = Counter(block for block in blocks if None not in block)
        return Counter({block: count / counts.total() for block, count in counts.items()})

    pairs = [(shares(first, n), shares(second, n)) for n in range(1, 7)]
    expected = [sum(abs(p[block] - q[block]) for block in p | q) for p, q in pairs]
    assert block_distances(first, iter(second), 6) == approx(expected)
    with pytest.raises(ValueError, match="no block of 3 symbols"):
        block_distances("ab", "abab", 3)


def test_guessing_has_a_normalized_log_loss_of_one():
    model = sc.FractalMachine(alphabet=LETTERS)
    assert normalized_log_loss(model.score(["a", None, "b"]), 27) == approx(1)
    with pytest.raises(ValueError, match="no surprises"):
        normalized_log_loss([], 2)


def test_a_mini_batch_resumes_exactly_after_a_merge():
    for seed in range(120):
        model, other = (sc.FractalMachine(6, batch_size=16) for _ in range(2))
        for each, offset in (model, 0), (other, 1):
            each.update_many(naive.events(2 * seed + offset, n=200)[0])
        model.merge(other)
        resumed, more = sc.from_bytes(model.to_bytes()), naive.markov_source(seed, 200)
        np.testing.assert_array_equal(resumed.update_many(more), model.update_many(more))
