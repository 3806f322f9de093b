"""Fields and times: what they teach, what they must not, and that every route agrees."""

import datetime
import json
import math
import os
import random
import subprocess
import sys

import fuzzing
import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamctx as sc

N = 3000
both_models = pytest.mark.parametrize("kind", [sc.Predictor, sc.ContextTree])


def steered(n=N, n_symbols=4, seed=0):
    """Random symbols, and with each a hint at the next."""
    symbols = np.random.default_rng(seed).integers(n_symbols, size=n + 1).tolist()
    return symbols[:-1], [f"to {symbol}" for symbol in symbols[1:]]


def messy(n=600, n_symbols=5, seed=0):
    """Arguments of `update_many` with ends, gaps, missing values and a field that starts late."""
    rng = np.random.default_rng(seed)

    def sometimes(values, otherwise=None):
        return [otherwise if rng.random() < 0.1 else value for value in values]

    symbols, hints = steered(n, n_symbols, seed)
    late = [None] * (n // 2) + rng.integers(3, size=n - n // 2).tolist()
    fields = {"late": late, "hint": sometimes(hints), "size": sometimes(rng.random(n).tolist())}
    return {
        "symbols": [*symbols[:5], None, *sometimes(symbols[6:], sc.END)],
        "keys": (np.arange(n) // 7 % 3).tolist(),
        "fields": {name: [None] * 20 + column[20:] for name, column in fields.items()},
        "times": [None] * 30 + sometimes(rng.exponential(900, n - 30).cumsum().tolist()),
    }


def part(events, start, stop):
    cut = {name: events[name][start:stop] for name in ("symbols", "keys", "times")}
    return cut | {"fields": {name: each[start:stop] for name, each in events["fields"].items()}}


def one_by_one(events):
    for i, (symbol, key, time) in enumerate(zip(*map(events.get, ("symbols", "keys", "times")))):
        fields = {name: column[i] for name, column in events["fields"].items()}
        yield {"symbol": symbol, "key": key, "fields": fields, "time": time}


def late_bits(model, symbols, **extras):
    return model.update_many(symbols, **extras)[-len(symbols) // 4 :].mean()


@both_models
@pytest.mark.parametrize("n_symbols", [4, 40, 300])
def test_a_field_tells_the_next_symbol_on_any_alphabet(kind, n_symbols):
    symbols, hints = steered(6000, n_symbols)
    model = kind()
    assert late_bits(model, symbols, fields={"hint": hints}) < 0.3
    for symbol in model.symbols[:: n_symbols // 4]:
        model.update(0, "new", learn=False, fields={"hint": f"to {symbol}"})
        assert model.top(1, "new")[0][0] == symbol


@pytest.mark.parametrize("centre, scale", [(0, 1), (0, 1e-200), (1e12, 0.1), (-1e300, 1e295)])
def test_quantities_of_any_scale(centre, scale):
    values = np.random.default_rng(0).normal(size=N + 1)
    fields = {"x": centre + scale * values[1:]}
    assert late_bits(sc.Predictor(), values[:-1] > 0.4, fields=fields) < 0.15


@pytest.mark.parametrize("cue", ["gap", "hour", "weekday"])
def test_times_tell_the_next_symbol(cue):
    gaps = np.random.default_rng(0).choice([500.0, 200_000.0], N) + np.arange(N) % 997
    times = gaps.cumsum()
    flags = {
        "gap": gaps > 2000,
        "hour": times % 86_400 < 43_200,
        "weekday": times // 86_400 % 7 < 3,
    }
    symbols = np.roll(flags[cue], 1)
    assert (
        late_bits(sc.Predictor(), symbols, times=times) < 0.15 < late_bits(sc.Predictor(), symbols)
    )


@both_models
def test_noise_costs_little_and_an_echo_gains_nothing(kind):
    rng = np.random.default_rng(0)
    flips = rng.integers(2, size=N)
    noise = {i: rng.integers(3**i, size=N) if i % 3 else rng.random(N) for i in range(10)}
    plain = kind().update_many(flips).mean()
    assert kind().update_many(flips, fields=noise).mean() == pytest.approx(plain, rel=0.005)
    assert kind().update_many(flips, fields={"echo": flips}).mean() > 0.995


@both_models
def test_given_fields_and_use_agree(kind):
    symbols, _ = steered(500)
    direct, bulk, river = kind(), kind(), kind(use=["hint"])
    bits = bulk.update_many(symbols, given={"hint": symbols})
    for i, symbol in enumerate(symbols):
        x = {"hint": symbol, "ignored": [i]}
        assert river.predict_proba_one(x) == pytest.approx(
            dict(direct.top(9, given={"hint": symbol}))
        )
        assert direct.surprise(symbol, given={"hint": symbol}) == pytest.approx(bits[i])
        assert direct.update(symbol, given={"hint": symbol}) == bits[i]
        river.learn_one(x, symbol)
    assert [river.predict_one({"hint": symbol}) for symbol in range(4)] == [0, 1, 2, 3]
    assert river.clone().use == ["hint"] and sc.from_bytes(river.to_bytes()).use == ["hint"]
    assert "hint" in river.debug_one({"hint": 2}) and "hint" not in river.debug_one({})
    assert direct.forecast(2, given={"hint": 3})[0][3] > 0.9
    assert direct.sample(1, seed=0, given={"hint": 3}) == [3]


@both_models
def test_a_stream_without_fields_is_predicted_as_if_there_were_none(kind):
    events = messy()
    model, plain = kind(), kind()
    model.update_many(**events)
    plain.update_many(events["symbols"], events["keys"])
    np.testing.assert_array_equal(model.score([1, 2, 3, 1]), plain.score([1, 2, 3, 1]))


@pytest.mark.parametrize("n_symbols", [5, 100])
@pytest.mark.parametrize(
    "make", [sc.Predictor, sc.ContextTree, lambda: sc.Predictor(effort="high", half_life=50)]
)
def test_every_question_agrees_with_update(make, n_symbols):
    events = messy(1500, n_symbols)
    model = make()
    model.update_many(**part(events, 0, 1400))
    for event in one_by_one(part(events, 1400, 1500)):
        symbol, key = event["symbol"], event["key"]
        saved = model.to_bytes() if symbol == 0 else None
        every = model.top(1000, key)
        chances = dict(every)
        assert sum(chances.values()) == pytest.approx(1, abs=1e-9)
        assert [p for _, p in model.top(3, key)] == pytest.approx([p for _, p in every[:3]])
        assert model.top(1, key, among=[symbol]) == [(symbol, pytest.approx(chances[symbol]))]
        assert model.forecast(1, key)[0] == pytest.approx(chances)
        expected = -math.log2(chances[symbol] * (1 - model.novelty(key)))
        assert model.surprise(symbol, key) == pytest.approx(expected, abs=1e-4)
        assert saved is None or saved == model.to_bytes()
        assert model.update(**event) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_symbols", [5, 100])
@pytest.mark.parametrize("settings", [{}, {"half_life": 7}, {"max_size": 1}])
@both_models
def test_chunking_and_reloading_change_nothing(kind, settings, n_symbols):
    events = messy(n_symbols=n_symbols)
    whole, single, resumed = kind(**settings), kind(**settings), kind(**settings)
    bits = whole.update_many(**events)
    np.testing.assert_array_equal([single.update(**event) for event in one_by_one(events)], bits)
    for start in range(0, 600, 150):
        some = resumed.update_many(**part(events, start, start + 150))
        np.testing.assert_array_equal(some, bits[start : start + 150])
        resumed = sc.from_bytes(resumed.to_bytes())
    assert whole.to_bytes() == single.to_bytes() == resumed.to_bytes()


def test_chunking_and_reloading_change_nothing_at_the_cap():
    events = messy(4000, 2000) | {"keys": (np.arange(4000) // 3 % 700).tolist()}
    whole, single = sc.Predictor(max_size=0.4), sc.Predictor(max_size=0.4)
    for event, bits in zip(one_by_one(events), whole.update_many(**events)):
        np.testing.assert_equal(single.update(**event), bits)
        assert single.n_bytes <= 0.4 * 2**20
        if single.n_seen % 331 == 0:
            single = sc.from_bytes(single.to_bytes())
    assert whole.sizes["evicted_symbols"] and whole.sizes["evicted_streams"]
    assert whole.to_bytes() == single.to_bytes()


def test_bulk_guesses_are_those_of_top():
    events = messy(400, 60)
    guesses = sc.Predictor().top_many(**events, k=3, exclude=[sc.END, 7])
    model = sc.Predictor()
    for event, symbols in zip(one_by_one(events), guesses.symbols.tolist()):
        best = [symbol for symbol, _ in model.top(3, event["key"], exclude=[sc.END, 7])]
        assert symbols[: len(best)] == best
        model.update(**event)


def test_scoring_changes_nothing_and_uses_fields():
    symbols, hints = steered()
    model = sc.Predictor()
    model.learn_sequence(symbols, fields={"hint": hints})
    saved = model.to_bytes()
    symbols, hints = steered(300, seed=1)
    fields = {"hint": hints, "never seen": symbols}
    assert model.score(symbols, fields=fields).mean() < 0.1
    assert sc.evaluate(model, symbols, learn=False, fields=fields).accuracy > 0.99
    assert model.to_bytes() == saved


def test_every_kind_of_table_gives_the_same():
    symbols, hints = steered(300)
    rng = np.random.default_rng(0)
    lists = {"hint": [None, *hints[1:]], "size": [None, *rng.random(299).tolist()], "n": symbols}
    frame = pd.DataFrame(lists)
    tables = [
        frame,
        frame.convert_dtypes(),
        frame.astype({"hint": "category", "n": "category"}),
        frame.astype(object),
        pl.DataFrame(lists),
        {name: np.array(column) for name, column in lists.items()},
        {name: iter(column) for name, column in lists.items()},
    ]
    expected = sc.Predictor().update_many(symbols, fields=lists)
    for table in tables:
        np.testing.assert_array_equal(sc.Predictor().update_many(symbols, fields=table), expected)


@pytest.mark.parametrize(
    "learned, asked",
    [([20.0, 70.0], [20, 70]), (["true", "FALSE"], [True, False]), (["7", "112"], [7, 112])],
)
def test_a_value_may_be_asked_about_as_a_dataframe_has_it(learned, asked):
    symbols, _ = steered(600)
    symbols = [symbol % 2 for symbol in symbols]
    model = sc.Predictor()
    model.update_many(symbols, given={"x": [learned[symbol] for symbol in symbols]})
    for symbol in 0, 1:
        assert model.top(2, given={"x": asked[symbol]}) == model.top(
            2, given={"x": learned[symbol]}
        )
    assert model.score(symbols, given={"x": np.array(asked)[symbols]}).mean() < 0.1


def test_a_sample_that_is_newest_first_is_refused():
    model = sc.Predictor()
    with pytest.raises(ValueError, match="100% of the steps in a stream go backwards"):
        model.learn_sequence("cba" * 3, iter("xxxyyyzzz"), times=range(9, 0, -1))
    assert model.n_seen == 0
    model.learn_sequence(["a", "b", sc.END] * 9, times=[1, 2, None] * 9)
    assert model.n_seen == 27


def test_keys_that_outlast_a_sample_are_not_read_to_their_end():
    model, keys = sc.Predictor(), iter(range(1_000_000))
    with pytest.raises(ValueError, match="symbols ran out"):
        model.learn_sequence("abc", keys, times=range(3))
    assert model.open_keys == [0, 1, 2] and next(keys) < 100_000


def test_a_column_of_mixed_types_is_read_as_its_values_are():
    symbols, _ = steered(300)
    column = [[1, 1.0, "1", True][symbol] for symbol in [*symbols[1:], 0]]
    single = sc.Predictor()
    bits = [single.update(symbol, fields={"x": x}) for symbol, x in zip(symbols, column)]
    np.testing.assert_array_equal(sc.Predictor().update_many(symbols, fields={"x": column}), bits)


@pytest.mark.parametrize(
    "extras, message",
    [
        ({"fields": {"who": ["a", "b"]}}, r"fields\['who'\] must have the same length"),
        ({"fields": {"who": ["a", "b", ["c"]]}}, r"fields\['who'\]\[2\]: \['c'\] \(list\)"),
        ({"fields": {"who": ["a", datetime.date.min, "c"]}}, r"fields\['who'\]\[1\]"),
        ({"fields": {"who": "abc"}}, "must be a column"),
        ({"fields": [1, 2, 3]}, "dataframe or a dict"),
        ({"fields": dict.fromkeys(range(65), (1, 2, 3))}, "at most 64"),
        ({"times": [1, 2]}, "times must have the same length"),
        ({"times": [1, "noon", 3]}, r"times\[1\] is 'noon'"),
    ],
)
def test_bad_columns_are_named_and_nothing_is_learned(extras, message):
    model = sc.Predictor()
    saved = model.to_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        model.update_many("abc", **extras)
    assert model.to_bytes() == saved


@pytest.mark.parametrize(
    "call, message",
    [
        ({"fields": {"new": 1, "who": {}}}, r"fields\['who'\]"),
        ({"given": {"who": []}}, r"given\['who'\]"),
        ({"fields": {"new": 1}, "time": "noon"}, "time is 'noon'"),
        ({"fields": {"new": 1}, "symbol": []}, "symbol"),
    ],
)
def test_a_bad_event_is_named_and_changes_nothing(call, message):
    model = sc.Predictor()
    model.update("a", fields={"who": "ann"})
    saved = model.to_bytes()
    with pytest.raises(TypeError, match=message):
        model.update(**{"symbol": "a"} | call)
    assert model.to_bytes() == saved


@pytest.mark.parametrize("kind", [sc.MarkovChain, sc.ContextTreeWeighting, sc.FractalMachine])
def test_other_models_refuse_fields_and_take_times(kind):
    with pytest.raises(ValueError, match="Predictor or ContextTree"):
        kind().update("a", fields={"who": "ann"})
    np.testing.assert_array_equal(
        kind().update_many("abab", times=[1, 2, 3, 4]), kind().update_many("abab")
    )


def test_a_time_that_goes_backwards_is_no_time_passing():
    symbols, _ = steered(200)
    week = 7 * 86_400
    still = sc.Predictor().update_many(symbols, times=[0] * 200)
    backwards = sc.Predictor().update_many(symbols, times=range(0, -200 * week, -week))
    np.testing.assert_array_equal(backwards, still)


def test_floods_of_values_symbols_and_keys_stay_under_the_cap():
    model = sc.Predictor(max_size=2)
    numbers = np.arange(100_000)
    for start in range(0, 500_000, len(numbers)):
        fields = {"id": numbers + start, f"size {start}": numbers / 7}
        bits = model.update_many((numbers + start) // 9, numbers // 3, fields=fields, times=numbers)
        assert np.isfinite(bits).all() and model.n_bytes <= 2 << 20


def test_a_half_life_forgets_what_a_field_meant():
    symbols, hints = steered(n_symbols=2)
    flipped = [1 - symbol for symbol in symbols]
    costs = []
    for model in sc.Predictor(half_life=100), sc.Predictor():
        model.update_many(symbols, fields={"hint": hints})
        model.update_many(symbols, keys=[1] * N)
        model.update(0, learn=False, fields={"hint": "to 1"})
        costs.append(model.surprise(0))
        assert late_bits(model, flipped, fields={"hint": hints}) < 0.5
    assert costs[0] < 2.5 < 4 < costs[1]


@pytest.mark.parametrize("n_symbols", [4, 12])
@pytest.mark.parametrize("max_size", [1024, 16])
def test_merging_keeps_what_each_model_knew_of_its_fields(n_symbols, max_size):
    total = sc.Predictor()
    for seed, name in enumerate("ab"):  # symbols arrive in another order in each
        symbols, hints = steered(N, n_symbols, seed)
        shard = sc.Predictor(max_size=max_size)
        shard.update_many(symbols, [name] * N, fields={name: hints}, times=range(N))
        total.merge(shard)
        assert total.top(1, name)[0][0] == shard.top(1, name)[0][0]
    symbols, hints = steered(500, n_symbols, seed=5)
    for name in "ab":
        assert total.score(symbols, fields={name: hints}, times=range(500)).mean() < 0.4
    assert sc.from_bytes(total.to_bytes()).to_bytes() == total.to_bytes()


def test_a_tree_that_learned_a_sample_does_not_count_its_contexts_twice():
    rng = np.random.default_rng(0)
    symbols = np.cumsum(rng.random(2 * N) < 0.2) % 3
    fields = {"noise": rng.integers(3, size=N)}
    model = sc.ContextTree()
    model.learn_sequence(symbols[:N], fields=fields)
    assert model.score(symbols[N:], fields=fields).mean() < 1.02 * model.score(symbols[N:]).mean()


def answers(model):
    """One of every question, from a model of `messy` events."""
    model.debug_one({"context": [1]}), model.sample(3, seed=0, key=1), model.forecast(2, key=1)
    return [model.top(2, 1)[0][1], model.chance(1, 1), model.remaining(1).steps]


def short_run(n_symbols):
    model = sc.Predictor(max_size=1, half_life=2)
    bits = model.update_many(**messy(130, n_symbols))
    return [np.nansum(bits), *answers(model)]


def test_uncompiled_kernels_agree():
    program = (
        "import json, test_fields; print(json.dumps(list(map(test_fields.short_run, (3, 50)))))"
    )
    path = os.pathsep.join(sys.path)
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": path}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    np.testing.assert_allclose(json.loads(run.stdout), [short_run(3), short_run(50)], atol=0.02)


def test_damaged_fields_are_refused_or_run(n=200):
    events = messy(200, 50)
    model = sc.Predictor(max_size=0.3)
    model.update_many(**events)
    data = model.to_bytes()
    n_refused = 0
    for seed in range(n):
        try:
            loaded = sc.from_bytes(fuzzing.repaired(fuzzing.corrupted(data, random.Random(seed))))
        except sc.SnapshotError:
            n_refused += 1
            continue
        assert not np.isnan(loaded.update_many(**part(events, 100, 200))).any()
        assert np.isfinite(answers(loaded)).all()
        model.clone().merge(loaded)
    assert 0 < n_refused < n


@pytest.mark.parametrize(
    "name, bits, accuracy",
    [("sepsis", 1.345, 0.657), ("helpdesk", 0.565, 0.878), ("bpi13", 0.896, 0.787)],
)
def test_accuracy_on_real_logs(shared, name, bits, accuracy):
    events = pd.read_csv(
        shared / "data" / f"{name}_fields.csv.gz", keep_default_na=False, na_values=""
    )
    columns = ["case", "activity", "time"]
    ends = events.drop_duplicates("case", keep="last")[columns].assign(activity=sc.END)
    log = pd.concat([events, ends]).sort_index(kind="stable")
    fields = log.drop(columns=columns)
    report = sc.evaluate(sc.Predictor(), log.activity, log.case, fields=fields, times=log.time)
    assert report.bits < bits and report.accuracy > accuracy
