"""Draws from tables that are too wide to scan."""

import numpy as np
import pytest

import streamctx as sc


@pytest.mark.parametrize("make", [lambda: sc.MarkovChain(0), lambda: sc.Predictor(0)])
def test_draws_follow_the_distribution(make):
    model, n = make(), 400_000
    skewed = 3000 * np.random.default_rng(0).random(40_000) ** 3
    model.update_many(np.append(skewed.astype(int), np.arange(3000)))
    drawn = np.bincount(model.sample(n, seed=0)[1:], minlength=3000)
    chances = model.predict_proba_one({"context": []})
    expected = n * np.array([chances[symbol] for symbol in range(3000)])
    assert np.mean((drawn - expected) ** 2 / expected) == pytest.approx(1, abs=0.1)


def test_a_reload_after_evictions_changes_no_draw():
    model = sc.Predictor(1, max_size=1)
    model.update_many(np.arange(2000))
    model.update_many(np.repeat(np.arange(1000, 1010), 30))
    model.update_many(np.arange(2000, 30_000))
    assert model.sizes["evicted_symbols"]
    assert sc.from_bytes(model.to_bytes()).sample(3000, seed=0) == model.sample(3000, seed=0)
