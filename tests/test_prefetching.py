"""Loading records ahead of the steps changes no result, and reads nothing that is not there."""

import numpy as np
import pytest

import streamctx as sc
from streamctx.kernels.trie import prefetching


def surprises(n_events, n_keys):
    """Of a large model and then a small, capped one, which inherits the other's walkers."""
    rng = np.random.default_rng(0)
    symbols = rng.choice(
        np.array([*"abcdefghijklmnopqrstuvw", sc.END, None], object), 3 * n_events // 2
    )
    keys = rng.integers(n_keys, size=len(symbols))
    models = sc.Predictor(), sc.Predictor(5, max_size=0.6)
    results = [
        models[0].update_many(symbols[:n_events], keys[:n_events]),
        models[1].update_many(symbols[n_events:], keys[n_events:]),
    ]
    return np.concatenate(results), all(model._engine.store.prefetchers for model in models)


@pytest.mark.parametrize("n_keys", [1, 40])
def test_walkers_and_climbers_change_nothing(monkeypatch, n_keys, n_events=60_000):
    monkeypatch.setattr(prefetching, "FEWEST_STEPS", 1)
    monkeypatch.setattr(prefetching, "CACHED_BYTES", 1 << 60)
    expected, has_walkers = surprises(n_events, n_keys)
    assert not has_walkers
    monkeypatch.setattr(prefetching, "CACHED_BYTES", 0)
    found, has_walkers = surprises(n_events, n_keys)
    assert has_walkers
    np.testing.assert_array_equal(found, expected)
