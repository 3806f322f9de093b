"""Short forms of tests that are too slow without the compiler. test_uncompiled.py runs them."""

import math
import random

import naive
import numpy as np
import test_effort
import test_fields
import test_neighbours
import test_prefetching
import test_trie
from pytest import approx
from twin import Twin

import streamctx as sc
from streamctx.engine.budget import Phase
from streamctx.kernels.jit.compiling import IS_PLAIN


def test_nothing_is_compiled():
    assert IS_PLAIN


def test_the_trie(monkeypatch):
    monkeypatch.setattr(test_trie, "SEEDS", [3, 5, 8])
    test_trie.test_counts_equal_brute_force_with_keys_gaps_and_ends()


def test_the_blend_equals_its_twin():
    model, twin = sc.Predictor(6), Twin(6)
    events = [(*pair, i % 9 > 0) for i, pair in enumerate(zip(*naive.events(1, n=80, size=9)))]
    expected = [twin.update(*event) for event in events]
    np.testing.assert_allclose([model.update(*event) for event in events], expected, 2e-3, 2e-3)


def test_a_sweep_with_a_reload_in_the_middle():
    model, truth, has_reloaded = sc.MarkovChain(6, max_size=0.05), naive.Counts(6), False
    for index, letter in enumerate(random.Random(0).choices("abcdef", k=900)):
        symbol = letter if index % 6 else f"id{index}"
        model.update(symbol), truth.update(symbol)
        if not has_reloaded and model._engine.budget.state()["sweep"]["phase"] != Phase.IDLE:
            model, has_reloaded = sc.from_bytes(model.to_bytes()), True
    assert has_reloaded and model.sizes["evicted_symbols"] and model.sizes["evicted_contexts"]
    for context, counts in naive.trie_counts(model).items():
        assert all(count <= truth.table[context][symbol] for symbol, count in counts.items())


def test_loading_early(monkeypatch):
    for n_keys in 1, 40:
        test_prefetching.test_prefetching_changes_nothing(monkeypatch, n_keys, n_events=130)


def test_high_effort():
    symbols = test_effort.records(63, size=20)
    model = sc.Predictor(2, effort="high", alphabet=range(20))
    model.update_many(symbols[:60])
    assert model._engine.store.refine
    test_effort.assert_questions_agree_with_update(model, symbols[60:])
    assert set(model.sample(5, seed=0)) <= set(range(20))


def test_draws_from_a_wide_table():
    model = sc.MarkovChain(0)
    model.update_many(range(600))
    assert np.mean(model.sample(100, seed=0)) == approx(300, abs=60)


def test_a_fractal_machine():
    for method in "update_many", "learn_sequence":
        model = sc.FractalMachine(4, alphabet="abc")
        getattr(model, method)("abc" * 40)
        assert model.score("abcabc", context="abc").mean() < 0.5


def test_river_behind_history():
    bare, piped = sc.MarkovChain(2, by="case"), sc.History(by="case") | sc.MarkovChain(2)
    for index, y in enumerate("abcab" * 8):
        x = {"case": index % 2}
        assert piped.predict_proba_one(x) == approx(bare.predict_proba_one(x))
        bare.learn_one(x, y), piped.learn_one(x, y)


def test_the_detector():
    detector = sc.SurpriseDetector(sc.MarkovChain(), alarm_rate=0.05, warm_up=50)
    symbols = [*"abc" * 70, "a", "c"]
    alarms = detector.update_many(symbols, times=range(len(symbols)))
    assert [alarm.position for alarm in alarms] == [len(symbols) - 1]


def test_fields_in_bulk_and_one_by_one():
    events = test_fields.messy(50)
    single = sc.Predictor(2)
    expected = [single.update(**event) for event in test_fields.one_by_one(events)]
    np.testing.assert_array_equal(sc.Predictor(2).update_many(**events), expected)
    assert not np.allclose(
        sc.Predictor(2).update_many(events["symbols"], events["keys"]), expected, equal_nan=True
    )


def test_neighbours_equal_their_plain_version():
    symbols = random.Random(0).choices(range(25), k=50)
    plain = test_neighbours.PlainMixture()
    by_trie = 2 ** -test_neighbours.unmixed().update_many(symbols)
    model = sc.Predictor()
    model._engine.rule.wake()
    model._engine.maintain()
    plain.lead = model._engine.store.lead = 100.0  # so that the mixture answers from the start
    chances = [plain.update(symbols[:i], symbol, by_trie[i]) for i, symbol in enumerate(symbols)]
    assert model.update_many(symbols) == approx([-math.log2(p) for p in chances], abs=1e-3)
    assert dict(model.top(3)) == approx(dict(model.top(99)[:3]))
