"""What `effort="high"` adds. The contract, limit and snapshot tests run on it too."""

from pathlib import Path

import numpy as np
import pytest

import streamctx as sc


def records(n, seed=0, width=7, size=12):
    """Rows in which each column mostly keeps its value. Only the period foretells that."""
    rng = np.random.default_rng(seed)
    symbols = rng.integers(size, size=n)
    for i in np.flatnonzero(rng.random(n) < 0.7):
        symbols[i] = symbols[i - width]
    return symbols.tolist()


def with_rare_symbols(symbols):
    """One in ten becomes any of 2,000 others, so that there are more symbols than classes."""
    rng = np.random.default_rng(1)
    return np.where(rng.random(len(symbols)) < 0.1, rng.integers(2000, size=len(symbols)), symbols)


def assert_questions_agree_with_update(model, symbols):
    for symbol in symbols:
        every = dict(model.top(10**6))
        assert sum(every.values()) == pytest.approx(1, abs=1e-5)
        best = model.top(5)
        assert [p for _, p in best] == pytest.approx(sorted(every.values())[:-6:-1], rel=1e-5)
        assert dict(best) == pytest.approx({each: every[each] for each, _ in best}, rel=1e-5)
        assert model.predict_proba_one({}) == pytest.approx(every, rel=1e-5)
        assert 2 ** -model.update(symbol) == pytest.approx(every[symbol], rel=1e-4)


def test_it_finds_the_period():
    symbols = records(6000)
    normal, high = (sc.Predictor(effort=e).update_many(symbols).mean() for e in ("normal", "high"))
    assert high < 0.8 * normal


@pytest.mark.parametrize("size", [12, 256, 2000])
def test_questions_agree_with_update(size):
    symbols = (with_rare_symbols(records(6000)) % size).tolist()
    model = sc.Predictor(effort="high", alphabet=range(size))
    model.update_many(symbols[:-30])
    assert model._engine.store.refine
    assert_questions_agree_with_update(model, symbols[-30:])


def test_questions_agree_with_update_beside_neighbours():
    symbols = with_rare_symbols(records(6000)).tolist()
    model = sc.Predictor(effort="high", alphabet=range(2000))
    model.update_many(symbols[:-30])
    model._engine.rule.wake()
    model._engine.store.lead = 1000.0
    model.update(symbols[-30])
    assert model._engine.store.refine and model._engine.store.mix_in
    assert_questions_agree_with_update(model, symbols[-29:])


def test_samples_follow_the_refined_distribution():
    model = sc.Predictor(effort="high")
    model.update_many(with_rare_symbols(records(6000)))
    assert model._engine.store.refine
    drawn = [model.sample(1, seed)[0] for seed in range(3000)]
    for symbol, p in model.top(4):
        assert drawn.count(symbol) / len(drawn) == pytest.approx(p, abs=0.03)


def test_it_stands_down_until_it_pays():
    noise = np.random.default_rng(0).zipf(1.3, 20_000) % 2000
    normal, high = sc.Predictor(), sc.Predictor(effort="high")
    for model in normal, high:
        model.update_many(noise[:10_000])
    np.testing.assert_allclose(high.score(noise[10_000:]), normal.score(noise[10_000:]), 1e-2)
    assert not high._engine.store.refine
    loaded = sc.from_bytes(high.to_bytes())
    symbols = records(20_000)
    surprises = high.update_many(symbols)
    assert surprises[-5000:].mean() < 0.85 * normal.update_many(symbols)[-5000:].mean()
    np.testing.assert_array_equal(loaded.update_many(symbols), surprises)


def test_it_wakes_from_a_long_rest():
    model = sc.Predictor(effort="high")
    model.update_many(np.random.default_rng(0).integers(12, size=80_000))
    assert not model._engine.store.refine
    assert model.update_many(records(30_000))[-5000:].mean() < 2.1


def test_a_released_snapshot_keeps_its_period_and_counters():
    """Version 0.1 learned the first 3,000 at `max_depth=2`. It scored the rest as given here."""
    model = sc.load(Path(__file__).parent / "snapshots/models/records.snapshot")
    symbols = records(3500)[3000:]
    assert model.score(symbols).mean() < 1.05 * 1.998
    assert model.update_many(symbols).mean() < 1.03 * 1.892
