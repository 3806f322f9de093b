"""Loading records ahead of the steps changes no result, and reads nothing that is not there."""

import numpy as np
import pytest

import streamctx as sc
from streamctx.kernels.trie import climbers


def surprises(n_events, n_keys):
    """Of a large model and then a small, capped one, which inherits the other's climbers."""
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
    return np.concatenate(results), all(model._engine.store.climbers for model in models)


@pytest.mark.parametrize("n_keys", [1, 40])
def test_prefetching_changes_nothing(monkeypatch, n_keys, n_events=60_000):
    monkeypatch.setattr(climbers, "FEWEST_STEPS", 1)
    monkeypatch.setattr(climbers, "CACHED_BYTES", 1 << 60)
    expected, has_climbers = surprises(n_events, n_keys)
    assert not has_climbers
    monkeypatch.setattr(climbers, "CACHED_BYTES", 0)
    found, has_climbers = surprises(n_events, n_keys)
    assert has_climbers
    np.testing.assert_array_equal(found, expected)
