"""The mixture of recent symbols and their neighbours, and the questions that recommenders ask."""

import copy
import json
import math
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import streamctx as sc
from streamctx.cli import main
from streamctx.kernels.codes import NEVER
from streamctx.kernels.neighbours import lists, mixture
from streamctx.models import neighbour_lists
from streamctx.reports.recommenders import SessionKNN

SETTINGS = {
    "default": {},
    "high effort": {"effort": "high"},
    "closed": {"alphabet": [*range(1500), sc.END]},
    "capped": {"max_size": 0.4},
    "fading": {"half_life": 300},
}
every_setting = pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)


def clicks(n, seed=0, n_shelves=150, first=0):
    """Three shoppers at a time, each on one shelf of ten items. Item `first` is seen everywhere."""
    rng = random.Random(seed)
    shelves, symbols, keys = {}, [], []
    for key in rng.choices("abc", k=n):
        shelf = shelves.setdefault(key, rng.randrange(n_shelves))
        item = first + (10 * shelf + rng.randrange(10)) * (rng.random() < 0.93)
        symbols.append(sc.END if rng.random() < 0.12 else item)
        keys.append(key)
        if symbols[-1] is sc.END:
            del shelves[key]
    return symbols, keys


def trained(n=6000, seed=0, **settings):
    model = sc.Predictor(**settings)
    model.update_many(*clicks(n, seed))
    return model


def unmixed(**settings):
    model = sc.Predictor(**settings)
    model._engine.rule.sleep(NEVER, NEVER)
    return model


def is_mixing(model, item=0):
    return any(each.kind == "repeat" for each in model.explain(context=[item]))


class PlainMixture:
    def __init__(self):
        self.lists = defaultdict(list)  # of [strength, neighbour]
        self.trusts = defaultdict(lambda: 1.0)
        self.rates = defaultdict(lambda: mixture.START_RATE)
        self.lead = mixture.WORST_LEAD
        self.has_end = False

    def total(self, symbol):
        return sum(strength for strength, _ in self.lists[symbol])

    def size(self, symbol):
        return (2 * self.total(symbol) // lists.UNIT).bit_length()

    def shares(self, symbol):
        listed = self.lists[symbol]
        discount = int(lists.INHERITED * listed[-1][0]) * (len(listed) == lists.LONGEST)
        mass = self.total(symbol) - discount * len(listed)
        return {other: (strength - discount) / mass for strength, other in listed}

    def guesses(self, sightings):
        """Each one's prior, its distribution, its kind, and its kind of size."""
        if sightings:
            last = next(iter(sightings))
            if self.has_end:
                yield 1, {sc.END: 1}, "end", ("end", self.size(last))
            far = [pair for pair in self.lists[last] if pair[1] not in sightings]
            for strength, other in far[: mixture.FAR]:
                yield (
                    strength / self.total(last),
                    self.shares(other),
                    "far",
                    ("far", self.size(last)),
                )
        for place, (symbol, n) in enumerate(sightings.items()):
            yield 1, {symbol: 1}, ("again", place), ("again", min(n, 4), self.size(symbol))
            if place < mixture.NEAR and self.lists[symbol]:
                yield 1, self.shares(symbol), ("near", place), ("near", self.size(symbol))

    def update(self, past, symbol, by_trie):
        sightings = Counter(past[::-1][: mixture.WINDOW])
        length = sightings.total()
        repeats = [n > 1 for n in [*sightings.values(), 0, 0][:2]]
        situation = min(length, length.bit_length() + 2), *repeats
        own = 1 / mixture.PRIOR, {symbol: by_trie}, "trie", self.size(past[-1]) if past else 0
        guesses = [own, *self.guesses(sightings)]
        rows = [((kind, situation), size) for _, _, kind, size in guesses]
        weights = np.array(
            [g[0] * self.trusts[a] * self.trusts[b] for g, (a, b) in zip(guesses, rows)]
        )
        weights /= weights.sum()
        given = weights * [chances.get(symbol, 0) for _, chances, _, _ in guesses]
        result = given.sum() if self.lead > 0 else by_trie
        gain = math.log2(given.sum() / by_trie) - mixture.MARGIN
        self.lead = max(self.lead + gain, mixture.WORST_LEAD)
        for pair, gradient in zip(rows, given / given.sum() - weights):
            for row in pair:
                self.rates[row] = (self.rates[row] ** -2 + mixture.RATE_DECAY * gradient**2) ** -0.5
                step = self.rates[row] * gradient
                self.trusts[row] *= 1 + step + step**2 / 2
        self.has_end |= symbol is sc.END
        if symbol is not sc.END and symbol not in sightings:
            for distance, earlier in enumerate(list(sightings)[: mixture.NEAR], 1):
                self.add(earlier, symbol, 1 / distance)
                self.add(symbol, earlier, mixture.BACKWARD / distance)
        return result

    def add(self, owner, symbol, closeness):
        amount = int(lists.UNIT * closeness / (1 + self.total(symbol) / mixture.COMMON) ** 0.25)
        listed = self.lists[owner]
        if symbol not in (others := [other for _, other in listed]):
            listed += [[0, symbol]] * (len(listed) < lists.LONGEST)
        strength, _ = listed.pop(others.index(symbol) if symbol in others else -1)
        listed.insert(0, [strength + amount, symbol])
        listed.sort(key=lambda pair: -pair[0])


def test_it_equals_a_plain_version():
    symbols, keys = clicks(3000, n_shelves=40)
    plain, pasts, expected = PlainMixture(), defaultdict(list), []
    for symbol, key, bits in zip(symbols, keys, unmixed().update_many(symbols, keys)):
        expected.append(-math.log2(plain.update(pasts[key], symbol, 2**-bits)))
        pasts[key] = [] if symbol is sc.END else [*pasts[key], symbol]
    assert plain.lead > 0 and len(plain.lists[0]) == lists.LONGEST
    model = sc.Predictor()
    model._engine.rule.wake()
    model._engine.maintain()
    assert model.update_many(symbols, keys) == approx(expected, abs=1e-3)


@every_setting
def test_every_question_agrees_with_update(settings):
    model = trained(4000, **settings)
    for step, (symbol, key) in enumerate(zip(*clicks(1500, 1))):
        if step % 60:
            model.update(symbol, key)
            continue
        novelty = model.novelty(key)
        chances = {each: 2 ** -model.surprise(each, key) for each, _ in model.top(9999, key)}
        assert sum(chances.values()) + novelty == approx(1, abs=1e-4)
        assert sum(each.weight for each in model.explain(key)) + novelty <= 1 + 1e-4
        exclude = [sc.END, "never seen", *list(chances)[2:5]]
        rest = sorted((p for each, p in chances.items() if each not in exclude), reverse=True)
        best = model.top(20, key, exclude=exclude)
        assert [p * (1 - novelty) for _, p in best] == approx(rest[:20], rel=1e-3)
        assert [chances[each] for each, _ in best] == approx(rest[:20], rel=1e-3)
        assert len(set(dict(best)) - set(exclude)) == 20
        assert model.surprise(symbol, key) == model.update(symbol, key)
    assert is_mixing(model)


def test_samples_and_forecasts_follow_the_mixture():
    model = sc.Predictor(by="key")
    model.update_many(*clicks(1500, n_shelves=8))
    assert is_mixing(model)
    context = [sc.START, 11, 12]
    first, second = model.forecast(2, context=context)
    drawn = Counter(model.sample(1, seed, context=context)[0] for seed in range(4000))
    assert {each: drawn[each] / 4000 for each in first} == approx(first, abs=0.025)
    expected = Counter({sc.END: first.pop(sc.END)})
    for symbol, chance in first.items():
        expected.update({s: chance * p for s, p in model.top(99, context=[*context, symbol])})
    assert second == approx(expected, abs=1e-6)
    assert "near 12" in model.debug_one({"context": context})


@every_setting
def test_chunks_questions_and_snapshots_change_nothing(settings, tmp_path):
    symbols, keys = clicks(9000)
    whole, cut = sc.Predictor(**settings), sc.Predictor(**settings)
    expected, found = whole.update_many(symbols, keys), []
    for start in range(0, 9000, 750):
        part = slice(start, start + 750)
        found += cut.top_many(symbols[part], keys[part], k=2).bits.tolist()
        cut.save(tmp_path / "cut")
        cut = sc.load(tmp_path / "cut")
        assert cut.n_bytes <= cut.max_size * 2**20
    assert found == expected.tolist()
    whole.save(tmp_path / "whole")
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "cut").read_bytes()


@pytest.mark.parametrize("settings", [{"max_size": 0.6}, {"half_life": 4000}], ids=str)
def test_it_follows_a_catalogue_that_changes(settings):
    model, rival = sc.Predictor(**settings), unmixed(**settings)
    for season in range(8):
        events = clicks(10_000, season, n_shelves=40, first=1000 * season)
        gain = (rival.update_many(*events) - model.update_many(*events))[5000:].mean()
        assert gain > 0.5 and model.n_bytes <= model.max_size * 2**20


def test_old_neighbours_fade():
    model = trained(half_life=500)
    pairs = [symbol for _ in range(20) for symbol in (15, 999, sc.END)]
    model.update_many(*clicks(9000, first=2000))
    model.update_many(pairs)
    evidence = model.explain(context=[15])
    assert [list(e.counts) for e in evidence if (e.kind, e.context) == ("neighbours", (15,))] == [
        [999]
    ]


def test_it_stays_out_of_the_way_until_it_pays():
    rng = random.Random(0)
    letters = rng.choices("acgt", [4, 2, 1, 1], k=50_000)
    model, rival = sc.Predictor(), unmixed()
    np.testing.assert_array_equal(model.update_many(letters), rival.update_many(letters))
    assert model.n_bytes == rival.n_bytes
    events = clicks(30_000)
    assert (rival.update_many(*events) - model.update_many(*events))[-5000:].mean() > 1


@pytest.mark.parametrize("settings", [{}, {"half_life": 20_000}], ids=str)
def test_merged_shards_predict_about_as_well_as_one_model(settings):
    merged, one = sc.Predictor(**settings), sc.Predictor(**settings)
    for seed in range(3):
        merged.merge(shard := trained(5000, seed, **settings))
        one.update_many(*clicks(5000, seed))
    bits = [model.score(*clicks(2000, 9)).mean() for model in (merged, one, shard)]
    assert bits[0] < min(1.04 * bits[1], bits[2])


def test_lists_that_outgrow_the_cap_in_a_merge_keep_their_strongest():
    rng = random.Random(0)
    large, small = sc.Predictor(), sc.Predictor(max_size=1)
    large.update_many(*clicks(20_000, n_shelves=60))
    large.update_many(
        [each for _ in range(15_000) for each in (*rng.sample(range(600), 2), sc.END)]
    )
    large.update_many(*clicks(5000, 1, n_shelves=60))
    small.merge(large)
    assert small.n_bytes <= 2**20 < 4 * large._engine.store.rule_bytes
    for model in small, large:
        assert set(dict(model.top(8, context=[15, 16], exclude=[sc.END, 0]))) <= set(range(10, 20))
    twin, test = copy.deepcopy(small), clicks(2000, 9)
    np.testing.assert_array_equal(small.update_many(*test), twin.update_many(*test))


@pytest.mark.parametrize(
    "make",
    [sc.Predictor, lambda: sc.Predictor(max_size=0.25), lambda: sc.MarkovChain(1)],
    ids=["default", "capped", "markov"],
)
def test_top_many_and_evaluate_equal_single_calls(make):
    symbols, keys = clicks(2500)
    symbols[700] = None
    model, exclude, rows, ranks = make(), [sc.END, 0], [], []
    for symbol, key in zip(symbols, keys):
        rows.append([*model.top(7, key, exclude=exclude), *[(None, 0.0)] * 7][:7])
        if symbol not in [None, *exclude]:
            ranks.append([*(each for each, _ in rows[-1]), symbol].index(symbol))
        model.update(symbol, key)
    guesses = make().top_many(symbols, keys, k=7, exclude=exclude)
    assert [list(zip(*row)) for row in zip(guesses.symbols, guesses.probabilities)] == rows
    np.testing.assert_array_equal(guesses.bits, make().update_many(symbols, keys))
    report = sc.evaluate(make(), symbols, keys, k=7, exclude=exclude)
    assert report.recall == approx(np.mean(np.array(ranks) < 7))
    assert report.mrr == approx(np.mean([(rank < 7) / (rank + 1) for rank in ranks]))


def test_frozen_top_many_changes_nothing():
    model, test = trained(), clicks(300, 1)
    twin = copy.deepcopy(model)
    guesses = model.top_many(*test, learn=False)
    np.testing.assert_array_equal(guesses.bits, twin.score(*test))
    np.testing.assert_array_equal(model.update_many(*test), twin.update_many(*test))
    assert model.top_many([]).symbols.shape == (0, 5)


def test_tuples_stay_whole_in_a_dataframe():
    pytest.importorskip("pandas")
    table = sc.Predictor().top_many([(1, 2), (3, 4)] * 9, k=1).to_pandas()
    assert list(table) == ["guess_1", "probability_1", "bits"]
    assert table["guess_1"].tolist()[-2:] == [(1, 2), (3, 4)]


def test_a_lone_word_or_end_is_one_symbol_to_exclude():
    model = sc.Predictor()
    model.update_many(["ab", "a", "b", sc.END])
    for exclude, left in [
        ("ab", {"a", "b", sc.END}),
        ("ba", {"ab", sc.END}),
        (sc.END, {*"ab", "ab"}),
    ]:
        for options in {"k": 9}, {"k": 99}, {"k": 9, "among": model.symbols}:
            assert set(dict(model.top(exclude=exclude, **options))) == left


def test_the_commands_rank_as_the_library_does(tmp_path, capsys):
    symbols, _ = clicks(3000, n_shelves=20)
    lines = " ".join(map(str, symbols)).split("<END>")
    path = tmp_path / "sessions.txt"
    path.write_text("\n".join(lines))
    events = [symbol for line in lines if line.split() for symbol in (*line.split(), sc.END)]
    options = [str(path), "--format", "sequences", "--exclude", "END,0", "--json"]
    main(["score", *options, "--per", "event", "--guesses", "2"])
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    expected = sc.Predictor().top_many(events, k=2, exclude=[sc.END, "0"])
    assert [[row["guess_1"], row["guess_2"]] for row in rows] == expected.symbols.tolist()
    main(["compare", *options, "-k", "10", "--models", "order-1,session-knn"])
    rows = {row["model"]: row for row in json.loads(capsys.readouterr().out)["models"]}
    alphabet = [*sorted(set(events) - {sc.END}), sc.END]
    for name, report in {
        "order-1": sc.evaluate(
            sc.MarkovChain(1, alphabet=alphabet), events, k=10, exclude=[sc.END, "0"]
        ),
        "session-knn": SessionKNN(alphabet).evaluate(events, k=10, exclude={sc.END, "0"}),
    }.items():
        assert (rows[name]["recall"], rows[name]["mrr"]) == approx((report.recall, report.mrr))


@pytest.mark.parametrize(
    ("column", "value"),
    [("length", 65), ("length", -1), ("neighbour", 0), ("neighbour", 10**6), ("strength", 0)],
)
def test_a_snapshot_with_a_damaged_list_is_refused(column, value, monkeypatch):
    def damaged(columns, pack=neighbour_lists.columns.pack):
        if "neighbour" in columns:
            columns[column][5] = value
        return pack(columns)

    monkeypatch.setattr(neighbour_lists.columns, "pack", damaged)
    with pytest.raises(sc.SnapshotError, match="neighbours"):
        sc.from_bytes(trained(500).to_bytes())


def test_a_model_of_the_first_format_starts_to_mix():
    model = sc.load(Path(__file__).parent / "snapshots" / "v1-predictor.snapshot")
    model.update_many(*clicks(3000))
    assert is_mixing(model)


def test_compare_gives_fields_to_the_models_that_take_them(tmp_path, capsys):
    rng = random.Random(0)
    rows = [
        f"{case},{step},{way}"
        for case in range(1500)
        for way in rng.choice("xy")
        for step in ("a", way)
    ]
    path = tmp_path / "events.csv"
    path.write_text("\n".join(["case,step,way", *rows]))
    options = "--symbol step --by case --with way --holdout 20% --models predictor,order-1 --json"
    main(["compare", str(path), *options.split()])
    found = {row["model"]: row["accuracy"] for row in json.loads(capsys.readouterr().out)["models"]}
    assert found["predictor"] == 1 and found["order-1"] < 0.8


def test_a_frozen_session_keeps_its_neighbours_past_an_unknown_item():
    model = trained()
    session = [31, 32, "never seen"]
    model.update_many(session, ["new"] * 3, learn=False)
    guesses = model.top(5, "new", exclude=[sc.END, 0])
    assert all(item // 10 == 3 for item, _ in guesses)
    assert model.top(5, context=[sc.START, *session], exclude=[sc.END, 0]) == guesses
    assert sc.from_bytes(model.to_bytes()).top(5, "new", exclude=[sc.END, 0]) == guesses
    assert model.top(5, context=[31, 32, None]) == model.top(5, context=[])
