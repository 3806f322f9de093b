"""What every model promises."""

import copy
import itertools
import math
import pickle
import random
from collections import Counter

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import every_model
from pytest import approx
from river import checks, evaluate, metrics

import streamctx as sc

pytestmark = every_model
SETTINGS = [{}, {"alphabet": [*"dcbaz", sc.END]}, {"half_life": 4}]


def trained(make, seed):
    model = make(**SETTINGS[seed % 3])
    model.update_many(*naive.events(seed))
    return model


def test_passes_rivers_checks(make):
    assert not make()._unit_test_skips()
    checks.check_estimator(make())


def test_progressive_validation(make):
    pairs = [({"case": i % 2}, "abc"[i // 2 % 3]) for i in range(600)]
    assert evaluate.progressive_val_score(pairs, make(by="case"), metrics.Accuracy()).get() > 0.9


def test_one_by_one_equals_bulk_under_any_chunking(make):
    for seed in range(24):
        rng, (symbols, keys) = random.Random(seed), naive.events(seed, n=400)
        single, bulk = make(**SETTINGS[seed % 3]), make(**SETTINGS[seed % 3])
        cuts = [0, *sorted(rng.choices(range(len(symbols)), k=4)), len(symbols)]
        for start, stop in itertools.pairwise(cuts):
            learn, part = rng.random() < 0.8, (symbols[start:stop], keys[start:stop])
            expected = [single.update(symbol, key, learn) for symbol, key in zip(*part)]
            np.testing.assert_array_equal(bulk.update_many(*part, learn), expected)
        assert single.to_bytes() == bulk.to_bytes()


def test_reloading_after_every_symbol_changes_nothing(make):
    for seed in range(6):
        unbroken, resumed = make(**SETTINGS[seed % 3]), make(**SETTINGS[seed % 3])
        for i, (symbol, key) in enumerate(zip(*naive.events(seed))):
            resumed = sc.from_bytes(resumed.to_bytes())
            pair = [model.update(symbol, key, i % 7 > 0) for model in (resumed, unbroken)]
            np.testing.assert_array_equal(*pair)
        assert resumed.to_bytes() == unbroken.to_bytes()


def test_copies_and_pickles_are_snapshots(make):
    model = trained(make, 0)
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.clone(None, True):
        assert twin.to_bytes() == model.to_bytes()
        twin.update("a")
        assert twin.n_seen == model.n_seen + 1


def test_every_answer_comes_from_one_distribution(make):
    for seed in range(30):
        model = trained(make, seed)
        model.update("a")
        chances, novelty = model.predict_proba_one({}), model.novelty()
        assert set(chances) == set(model.symbols)
        assert sum(chances.values()) == approx(1, abs=1e-12)
        raw = {symbol: 2 ** -model.surprise(symbol) for symbol in chances}
        assert sum(raw.values()) + novelty == approx(1, abs=1e-5)
        assert chances == approx({s: p / sum(raw.values()) for s, p in raw.items()}, rel=1e-4)
        assert dict(model.top(99)) == approx(chances) == dict(model.top(50))
        assert [p for _, p in model.top(2)] == approx(sorted(chances.values())[::-1][:2])
        assert model.predict_one({}) == model.top()[0][0]
        assert model.top(5, among=["a", None]) == [("a", approx(chances["a"]))]
        assert model.forecast(1) == [approx(chances)]
        if model.alphabet is None:
            assert 2 ** -model.surprise("new") == approx(novelty, rel=1e-4)
        else:
            assert novelty == 0


def test_top_is_exact_on_a_large_alphabet(make):
    rng = np.random.default_rng(0)
    model, symbols = make(), rng.zipf(1.2, 20_000) % 3000
    for part in np.split(symbols, 40):
        model.update_many(part)
        chances = model.predict_proba_one({})
        best = model.top(7)
        assert [p for _, p in best] == approx(sorted(chances.values())[::-1][:7])
        assert dict(best) == approx({symbol: chances[symbol] for symbol, _ in best})


def test_surprise_is_what_update_returns(make):
    for seed in range(12):
        model = make(**SETTINGS[seed % 3])
        for i, (symbol, key) in enumerate(zip(*naive.events(seed))):
            expected = model.surprise(symbol, key)
            np.testing.assert_array_equal(model.update(symbol, key, i % 5 > 0), expected)
            assert math.isnan(expected) if symbol is None else 0 <= expected < 100


def test_a_prediction_depends_on_the_context_alone(make):
    for seed in range(12):
        model, symbols = trained(make, seed), naive.events(seed, n=60)[0]
        expected = [
            model.surprise(s, context=[sc.START, *symbols[:i]]) for i, s in enumerate(symbols)
        ]
        np.testing.assert_array_equal(model.score(symbols), expected)
        np.testing.assert_array_equal(model.update_many(symbols, learn=False), expected)


def test_queries_leave_the_snapshot_unchanged(make):
    model = trained(make, 3)
    before = model.to_bytes()
    for where in {}, {"key": 1}, {"key": "absent"}, {"context": "abq"}:
        model.top(3, **where), model.surprise("q", **where), model.novelty(**where)
        model.forecast(3, **where), model.sample(9, **where), model.complete(limit=9, **where)
        model.explain(**where)
    for x in {}, {"context": "ba"}:
        model.predict_proba_one(x), model.predict_one(x), model.debug_one(x)
    model.score("abqa", keys=[1, 7, 1, 1]), model.score("ab", context="q")
    sc.evaluate(model, "abq", learn=False)
    assert model.to_bytes() == before


def test_forecast_sums_over_every_path(make):
    model = make()
    model.learn_sequence(naive.events(4, n=400, gaps=0)[0] + ["a", "b"])
    paths = {("b",): 1.0}
    for chances in model.forecast(4, context="b"):
        longer, expected = {}, Counter()
        for path, p in paths.items():
            step = {sc.END: 1} if path[-1] is sc.END else model.predict_proba_one({"context": path})
            for symbol, q in step.items():
                longer[(*path, symbol)] = p * q
                expected[symbol] += p * q
        assert chances == approx(expected)
        paths = longer


def test_samples_follow_the_distribution(make):
    model = make(alphabet="abcde")
    model.learn_sequence("abacabadabac")
    drawn = Counter(model.sample(1, seed)[0] for seed in range(2000))
    assert {s: drawn[s] / 2000 for s in "abcde"} == approx(model.predict_proba_one({}), abs=0.04)
    assert model.sample(600, seed=1) == model.sample(600, seed=1) != model.sample(600, seed=2)
    assert [len(model.sample(n)) for n in (0, 1, 2, 700)] == [0, 1, 2, 700]


def test_a_seed_is_anything_that_numpy_takes(make):
    model = make(alphabet="ab")
    for seed in np.int64(3), 2**70, [1, 2], np.random.SeedSequence(1):
        assert model.sample(99, seed) == model.sample(500, seed)[:99] != model.sample(99)
    rng = np.random.default_rng(0)
    assert model.sample(99, rng) != model.sample(99, rng)
    with pytest.raises(ValueError, match="negative"):
        model.sample(1, -1)


def test_completion_is_typical_and_ends(make):
    model = make()
    model.learn_sequence([*"abc", sc.END] * 200)
    model.update("a", key="case")
    assert model.complete(key="case") == ["b", "c", sc.END]


def test_streams_open_and_close(make):
    model = make()
    model.update_many(["a", "b", sc.END, "c"], keys=[1, 2, 1, 3])
    assert model.open_keys == [2, 3]
    model.close(2), model.close("never opened")
    assert (model.open_keys, model.n_seen) == ([3], 4)
    model.learn_sequence("abab", keys="xyyx", end=True)
    assert (model.open_keys, model.n_seen) == ([3], 10)


def test_a_context_in_x_leaves_the_stream_where_it_was(make):
    model = make(by="case")
    model.learn_one({"context": "ab"}, "c")
    assert (model.open_keys, model.symbols, model.n_seen) == ([], ["c"], 1)


def test_update_until_stops_before_learning(make):
    model, twin = make(), make()
    for each in model, twin:
        each.update_many("ab" * 300)
    surprises = model.update_until(4, "ababzab", keys=[None] * 6 + ["later"])
    assert len(surprises) == 5 and surprises[-1] > 4 > surprises[:-1].max()
    twin.update_many("abab")
    assert model.to_bytes() == twin.to_bytes()


@pytest.mark.parametrize("symbols", [list("ab\u00e9\U0001f600a" * 99), [3, 1, -7, 2**40] * 99])
def test_any_container_gives_the_same_result(make, symbols):
    forms = [tuple, iter, np.array, pd.Series, pl.Series, lambda s: pd.Series(s, dtype="category")]
    forms += ["".join] if isinstance(symbols[0], str) else []
    expected = make()
    expected.update_many(symbols)
    for form in forms:
        model = make()
        model.update_many(form(symbols))
        assert model.to_bytes() == expected.to_bytes()


def test_evaluate_agrees_with_single_calls(make):
    symbols, keys = naive.events(2, n=400, size=9)
    model, hits, bits = make(), [], []
    for symbol, key in zip(symbols, keys):
        guesses = [guess for guess, _ in model.top(3, key)]
        surprise = model.update(symbol, key)
        if symbol is not None:
            hits.append((guesses[:1] == [symbol], symbol in guesses))
            bits.append(surprise)
    report = sc.evaluate(make(), symbols, keys)
    assert (report.accuracy, report.top3, report.bits) == approx((*np.mean(hits, 0), np.mean(bits)))
    assert f"{report.bits:.3f} bits" in str(report)


def test_merging_matches_symbols_and_leaves_the_other_alone(make):
    model, other = make(), make()
    model.update_many("ab" * 200, keys=["x"] * 400)
    other.update_many("zyb" * 200, keys=["y"] * 600)
    before = other.to_bytes()
    model.merge(other)
    assert other.to_bytes() == before
    assert (model.n_seen, set(model.symbols), model.open_keys) == (1000, set("abyz"), ["x", "y"])
    assert model.top(context="zybzy")[0][0] == model.top(context="ababa")[0][0] == "b"
    assert model.top(context="zybz")[0][0] == "y"
    assert sc.from_bytes(model.to_bytes()).update("a") == model.update("a")


def test_a_refused_merge_changes_nothing(make):
    model, stranger = make(alphabet="ab"), make()
    model.update_many("ab"), stranger.update_many("abc")
    before = model.to_bytes()
    with pytest.raises(ValueError, match="'c' is not in the alphabet"):
        model.merge(stranger)
    name = model._MUST_MATCH[0]
    with pytest.raises(ValueError, match=name):
        model.merge(make(**{name: 3}))
    with pytest.raises(TypeError, match="cannot be merged"):
        model.merge("ab")
    assert model.to_bytes() == before


# What users of other packages have run into


def test_an_unseen_context_gives_a_distribution(make):
    for text, context in ("abc", "ca"), ("abac", "c"), ("aaaa", "a"):
        model = make()
        model.learn_sequence(text)
        assert sum(model.predict_proba_one({"context": context}).values()) == approx(1)


def test_an_unknown_symbol_is_scored_but_not_added(make):
    model = make()
    model.learn_sequence("abab")
    assert model.score("ab")[1] < model.score("az")[1] < math.inf
    assert model.symbols == ["a", "b"]


def test_an_empty_model(make):
    model = make()
    before = model.to_bytes()
    model.learn_sequence([], end=True)
    assert (model.predict_proba_one({}), model.predict_one({}), model.top()) == ({}, None, [])
    assert (model.sample(3), model.complete(), model.forecast(2)) == ([], [], [{}, {}])
    assert model.update_many([]).shape == (0,) and model.novelty() == 1
    assert model.to_bytes() == before


@pytest.mark.parametrize("gap", [None, math.nan, np.float32("nan"), pd.NA])
def test_gaps_teach_nothing(make, gap):
    model = make()
    assert np.isnan(model.update_many(["a", gap, "b", gap])).tolist() == [False, True] * 2
    assert (model.symbols, model.n_seen) == (["a", "b"], 2)


def test_listed_symbols_are_possible_from_the_start(make):
    model = make(alphabet="abc")
    assert model.predict_proba_one({}) == approx(dict.fromkeys("abc", 1 / 3))
    model.learn_sequence("abab")
    assert model.predict_proba_one({})["c"] > 0


def test_odd_symbols_stay_distinct(make):
    symbols = [1, "1", b"1", (1, 2), 2**70, -(2**70), "", "<s>", "END", 1.5, ((),), "\ud800"]
    model = make()
    model.update_many([*symbols, True, np.int8(1), np.str_("1")], keys=[(1, b"k")] * 15)
    loaded = sc.from_bytes(model.to_bytes())
    assert list(map(repr, loaded.symbols)) == list(map(repr, symbols))
    assert loaded.open_keys == [(1, b"k")]


# Bad input


@pytest.mark.parametrize(
    "bad", [[1], {}, object(), (1, [2]), (math.nan,), 1j, np.datetime64(1, "s")]
)
def test_bad_symbols_are_refused_on_arrival(make, bad):
    model, twin = make(), make()
    with pytest.raises(TypeError, match=r"cannot be a symbol.*the 2 before it were learned"):
        model.update_many(["a", "b", bad, "c"])
    with pytest.raises(TypeError, match=r"cannot be a key.*the 0 before"):
        model.update_many("x", keys=[bad])
    for call in model.update, model.surprise, lambda key: model.update("y", key):
        with pytest.raises(TypeError, match="cannot be a"):
            call(bad)
    twin.update_many("ab")
    assert model.to_bytes() == twin.to_bytes()


def test_errors_name_their_cause(make):
    deep = ()
    for _ in range(10_000):
        deep = (deep,)
    for call, cause in [
        (lambda: make(by="case").learn_one({"cas": 1}, "a"), "no field 'case'.*'cas'"),
        (lambda: make().update_many("abc", keys=[1]), "3 symbols and 1 keys"),
        (lambda: make().update_many(iter("abc"), keys=[1]), "keys ran out.*the 1 before"),
        (lambda: make().update_many(np.zeros((2, 2))), "one dimension"),
        (lambda: make(alphabet="ab").update_many("ab" * 200 + "c"), "'c' is not in.*400 before"),
        (lambda: make(alphabet="ab").learn_sequence("ab", end=True), "<END> is not in"),
        (lambda: make(alphabet=[]), "alphabet must list"),
        (lambda: make().update(sc.START), "START is not a symbol"),
        (lambda: make().update("x" * 2**21), "limit of 1,048,576 bytes"),
        (lambda: make().update(deep), "nest tuples at most 32"),
        (lambda: make(**{make()._MUST_MATCH[0]: -1}), "must be from . to 10,000, not -1"),
        (lambda: make(max_size=0), "max_size must be at least"),
        (lambda: make(half_life=0), "half_life must be"),
        (lambda: make().top(-1), "k must be"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_contexts_in_x_give_what_a_stream_gives_whatever_is_asked_between(make):
    for seed in range(8):
        rng, past = random.Random(seed), (sc.START,)
        bare, asked, unasked = (make(**SETTINGS[seed % 2]) for _ in range(3))
        for symbol in naive.events(seed)[0]:
            x = {"context": past}
            assert asked.predict_proba_one(x) == bare.predict_proba_one({})
            rng.choice([asked.top, asked.sample])(2, context=rng.choice([past, "ba"]))
            asked.learn_one(x, symbol), bare.learn_one({}, symbol)
            unasked.learn_one({"context": [*past]}, symbol)
            past += (symbol,)
        assert asked.to_bytes() == unasked.to_bytes()


def test_each_end_comes_straight_after_its_streams_last_symbol(make):
    model, inline = make(), make()
    model.learn_sequence(iter([*"abab", sc.END, "c"]), keys=iter("xyxzyw"), end=True)
    inline.learn_sequence([*"aba", sc.END, "b", sc.END, sc.END, "c", sc.END], keys="xyxxzzyww")
    assert model.to_bytes() == inline.to_bytes()
    with pytest.raises(ValueError, match="2 symbols and 1 keys"):
        model.learn_sequence("ab", keys="x", end=True)


def test_numpy_scalars_stand_for_their_values_in_contexts(make):
    model, near = make(), np.float32(0.1)
    model.update_many([0.1, "a", near, "b"] * 50)
    assert [model.top(context=c)[0][0] for c in ((near,), (0.1,), np.str_("a"))] == [
        "b",
        "a",
        float(near),
    ]
