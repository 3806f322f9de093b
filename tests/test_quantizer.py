import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compose

import streamctx as sc

INF = math.inf


def awkward(seed, n=5000):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(2, n).round(1)
    special = rng.random(n) < 0.1
    values[special] = rng.choice([np.nan, INF, -INF, 0.0, -0.0, 1.7e308], special.sum())
    return values


@pytest.mark.parametrize("settings", [{}, {"n_bins": 7}, {"cuts": ["10%", 0, "90%"]}])
@pytest.mark.parametrize("seed", range(2))
def test_any_chunking_and_reloading_equal_one_by_one(settings, seed):
    values = awkward(seed)
    single, bulk = sc.Quantizer(**settings), sc.Quantizer(**settings)
    expected, found = [single.update(value) for value in values], []
    for part in np.split(values, np.sort(np.random.default_rng(seed).integers(0, 5000, 20))):
        found += bulk.update_many(part)
        bulk = sc.from_bytes(bulk.to_bytes())
    assert found == expected
    assert bulk.to_bytes() == single.to_bytes()


def test_a_symbol_depends_on_the_past_alone():
    values = awkward(0, 400)
    whole = sc.Quantizer().update_many(values)
    for n in 1, 2, 50, 399:
        past = sc.Quantizer()
        assert past.update_many(values[:n]) == whole[:n]
        assert past.update(values[n], learn=False) == whole[n]


def test_bins_hold_equal_shares():
    symbols = sc.Quantizer(5).update_many(np.random.default_rng(0).lognormal(size=100_000))
    assert np.bincount(symbols) / 100_000 == pytest.approx([0.2] * 5, abs=0.005)


@pytest.mark.parametrize("order", [np.sort, lambda values: np.sort(values)[::-1], np.array])
def test_edges_are_true_quantiles_in_any_order_and_memory_stays_small(order):
    values = order(np.random.default_rng(1).random(1_000_000))
    quantizer = sc.Quantizer(10)
    quantizer.update_many(values)
    assert quantizer.edges == pytest.approx(np.arange(1, 10) / 10, abs=0.035)
    assert len(quantizer.to_bytes()) < 100_000


@pytest.mark.parametrize("value", [0, 3.5, INF, -INF])
def test_a_constant_has_one_symbol(value):
    assert sc.Quantizer().update_many([value] * 2000) == [2] * 2000


@pytest.mark.parametrize("sign", [1, -1])
def test_a_heavy_tie_is_kept_apart_from_the_rest(sign):
    rng = np.random.default_rng(0)
    values = sign * np.where(rng.random(5000) < 0.8, 0, 1 + rng.random(5000))
    symbols, values = np.array(sc.Quantizer().update_many(values))[500:], values[500:]
    assert len(set(symbols[values == 0])) == 1
    assert not set(symbols[values == 0]) & set(symbols[values != 0])


def test_gaps_are_not_learned_and_infinities_are_extremes():
    quantizer = sc.Quantizer()
    quantizer.update_many(range(100))
    before = quantizer.to_bytes()
    assert quantizer.update_many([math.nan, None, pd.NA]) == [None] * 3
    assert quantizer.update(math.nan) is None
    assert quantizer.to_bytes() == before
    assert quantizer.update_many([-INF, INF, 10**400, 30]) == [0, 3, 3, 1]


def test_a_fixed_cut_always_gives_the_sign():
    values = np.random.default_rng(0).normal(1.5, size=3000)  # so the 25% quantile is above 0
    symbols = np.array(sc.Quantizer(cuts=["25%", 0, "75%"]).update_many(values))
    assert ((symbols >= 2) == (values >= 0)).all()
    assert sc.Quantizer(cuts=[0, 10]).update_many([-1, 0, 9.9, 10]) == [0, 1, 1, 2]


@pytest.mark.parametrize(
    "settings",
    [
        {"n_bins": 1},
        {"n_bins": 2.5},
        {"n_bins": 10**9},
        {"cuts": []},
        {"cuts": [1, 0]},
        {"cuts": ["75%", 0, "25%"]},
        {"cuts": ["150%"]},
        {"cuts": ["half"]},
        {"cuts": [0], "n_bins": 5},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=r"n_bins|cut"):
        sc.Quantizer(**settings)


def test_text_is_refused_and_nothing_is_learned():
    quantizer = sc.Quantizer()
    with pytest.raises(TypeError, match="takes numbers, not '3'"):
        quantizer.update_many([1, 2, "3"])
    assert quantizer.to_bytes() == sc.Quantizer().to_bytes()


def test_a_snapshot_whose_count_is_wrong_is_refused():
    quantizer = sc.Quantizer()
    quantizer.update_many(range(3000))
    quantizer._series.sketch.n += 1024
    with pytest.raises(sc.SnapshotError, match="do not match"):
        sc.from_bytes(quantizer.to_bytes())


def test_rivers_checks():
    checks.check_estimator(sc.Quantizer())


def test_in_a_pipeline_each_field_has_its_own_bins():
    pipeline = compose.Select("a", "b", "id", "name") | sc.Quantizer(2, on=["a", "b"])
    for n in range(100):
        pipeline.learn_one({"a": n, "b": -n, "id": 7, "name": "x"})
    pipeline = pickle.loads(pickle.dumps(pipeline))
    x = {"a": 10, "b": -10, "id": 7, "name": "x"}
    assert pipeline.transform_one(x) == {"a": 0, "b": 1, "id": 7, "name": "x"}
    with pytest.raises(ValueError, match="no field 'c'"):
        sc.Quantizer(on="c").transform_one(x)


def test_masked_values_are_gaps_and_dates_are_refused():
    assert sc.Quantizer().update_many(np.ma.masked_array([1.0, 2, 3], [0, 1, 0]))[1] is None
    with pytest.raises(TypeError, match="takes numbers"):
        sc.Quantizer().update_many(np.array([1, 2], "datetime64[ns]"))
