import copy
import json
import math
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
from models import every_model
from river import (
    active,
    anomaly,
    base,
    checks,
    compose,
    dummy,
    ensemble,
    evaluate,
    linear_model,
    metrics,
    multiclass,
    optim,
)

import streamctx as sc
from bench import live as bench
from bench import with_river

SHARES = dict.fromkeys(range(4), 0.25)
RESAMPLERS = [
    name
    for name in with_river.wrappers(sc.MarkovChain, SHARES)
    if not name.startswith(("Voting", "Stacking", "Drift"))
]


def context(history, **x):
    return history.transform_one(x)["context"]


def test_history_follows_each_stream_through_gaps_and_ends():
    history = sc.History(depth=3, by="case")
    for case, label in [(1, "a"), (2, "x"), (1, "b"), (3, "p"), (3, None), (4, "q"), (4, sc.END)]:
        history.learn_one({"case": case}, label)
    expected = [(sc.START, "a", "b"), (sc.START, "x"), (), (sc.START,)]
    assert [context(history, case=case) for case in (1, 2, 3, 4)] == expected
    history.learn_one({"case": 1}, "c")
    assert context(history, case=1) == ("a", "b", "c")
    history.close(1)
    assert context(history, case=1) == (sc.START,)


def test_history_names_bad_input_and_is_unchanged():
    history = sc.History(by="case")
    before = history.to_bytes()
    with pytest.raises(ValueError, match="no field 'case'"):
        history.learn_one({"kase": 1}, "a")
    with pytest.raises(TypeError, match="cannot be a symbol"):
        history.learn_one({"case": 1}, ["a"])
    with pytest.raises(TypeError, match="cannot be a key"):
        history.transform_one({"case": [1]})
    assert history.to_bytes() == before


def test_history_stays_under_its_cap_and_resumes_exactly():
    def teach(history, numbers):
        for number in numbers:
            history.learn_one({"k": f"key {number // 3}"}, str(number) * (number % 200))
            history.learn_one({"k": "busy"}, number)

    history = sc.History(depth=4, by="k", max_size=0.25)
    teach(history, range(3000))
    resumed = sc.from_bytes(history.to_bytes())
    for each in history, resumed:
        teach(each, range(3000, 6000))
    assert resumed.to_bytes() == history.to_bytes()
    assert history._raw_memory_usage < 0.25 * 2**20
    assert context(history, k="busy") == (5996, 5997, 5998, 5999)
    assert context(history, k="key 0") == (sc.START,)


@every_model
def test_history_in_front_changes_no_prediction(make):
    bare, piped = make(by="case"), sc.History(by="case") | make()
    for index, symbol in enumerate(bench.markov_source(300)):
        x, y = {"case": index % 3}, sc.END if index % 17 == 0 else symbol
        assert piped.predict_proba_one(x) == pytest.approx(bare.predict_proba_one(x), abs=0.02)
        bare.learn_one(x, y)
        piped.learn_one(x, y)


@pytest.mark.parametrize(
    "make",
    [
        sc.Predictor,
        sc.ContextTree,
        lambda **s: sc.MarkovChain(3, **s),
        lambda **s: sc.FractalMachine(8, **s),
    ],
)
def test_kept_places_change_nothing_even_through_sweeps(make):
    rng = random.Random(0)
    lean = sc.History(by="case") | make(max_size=0.1)
    plain = compose.Pipeline(*lean.clone().steps.values())
    history, slow = lean.clone().steps.values()
    for index in range(3000):
        x = {"case": rng.randrange(5) if index % 600 < 400 else 0}
        y = rng.choices([*"abc", f"{index:200}", None, sc.END], [50, 30, 20, 8, 1, 1])[0]
        asked = {"context": list(context(history, **x))}
        slow._engine.spare.expire()
        assert lean.predict_proba_one(x) == plain.predict_proba_one(x)
        assert lean.predict_proba_one(x) == slow.predict_proba_one(asked)
        slow._engine.spare.expire()
        for each, sample in (lean, x), (plain, x), (history, x), (slow, asked):
            each.learn_one(sample, y)
        if index % 700 == 0:
            lean = pickle.loads(pickle.dumps(lean))
        if index % 50 == 0:
            lean[0].learn_one(x, "a"), plain[0].learn_one(x, "a"), history.learn_one(x, "a")
    assert slow.sizes["evicted_symbols"] and lean[1].to_bytes() == slow.to_bytes()


def test_a_context_that_is_rebuilt_from_its_items_still_serves():
    """`dataclasses.asdict` and other walkers of nested data copy a tuple so."""
    history, model = sc.History(), sc.Predictor()
    history.learn_one({}, "a")
    model.update_many("abab")
    given = context(history)
    expected = model.predict_proba_one({"context": given})
    assert model.predict_proba_one({"context": type(given)(given)}) == expected


def test_history_and_a_model_make_an_ordinary_pipeline():
    piped = sc.History() | sc.Predictor()
    assert repr(piped) == repr(compose.Pipeline(sc.History(), sc.Predictor()))
    longer = (lambda x: {"case": x["user"]}) | (sc.History(by="case") | sc.Predictor())
    for y in "abababa":
        longer.learn_one({"user": 1}, y)
    assert longer.predict_one({"user": 1}) == "b" and len(longer.clone()) == 3


def test_history_and_a_model_can_follow_another_pipeline():
    front = compose.Renamer({"user": "case"}) | compose.Select("case")
    back = sc.History(by="case") | sc.Predictor()
    piped = front | back
    for y in "abababa":
        piped.learn_one({"user": 1}, y)
    assert piped.predict_one({"user": 1}) == back.predict_one({"case": 1}) == "b"


@pytest.mark.parametrize("is_bagged", [False, True])
def test_a_key_that_history_lacks_is_refused(is_bagged):
    model = sc.Predictor(by="case")
    last = ensemble.BaggingClassifier(model, n_models=9, seed=0) if is_bagged else model
    piped = sc.History() | last
    for y in "ab":
        with pytest.raises(ValueError, match="Give by='case' to History"):
            piped.learn_one({"case": 1}, y)
    piped = sc.History(by="case") | last
    for case, y in zip([1, 2] * 9, "ab" * 9):
        piped.learn_one({"case": case}, y)
    assert [piped.predict_one({"case": case}) for case in (1, 2)] == ["a", "b"]


def test_answers_that_are_held_never_change():
    model, held, copies = sc.Predictor(alphabet="abc"), [], []
    for index, y in enumerate("abcabcaab" * 5):
        answer = model.predict_proba_one({})
        if index % 4 == 0:
            held.append(answer if index % 8 else list(answer.values()))
            copies.append(repr(held[-1]))
        else:
            answer["z"] = answer.pop("a")
        model.learn_one({}, y)
    assert list(map(repr, held)) == copies
    assert model.predict_proba_one({}) == pytest.approx(dict(model.top(3)))


@every_model
def test_wrapped_models_stay_near_the_bare_one(make):
    losses = with_river.wrapped_losses(make, n=2000)
    bare = losses.pop("Bare model")
    # Six copies of each sample are proof of the longest context, to an exact posterior.
    if isinstance(make(), sc.ContextTreeWeighting):
        assert losses.pop("LeveragingBaggingClassifier") < bare + 0.75
    assert {name: loss for name, loss in losses.items() if loss > bare + 0.25} == {}


def test_copies_of_an_event_do_not_grow_the_default_tree():
    once, often = sc.ContextTree(), sc.ContextTree()
    for x, y in sc.with_context(({}, y) for y in bench.markov_source(1000)):
        for model in once, *[often] * 6:
            model.learn_one(x, y)
    assert len(sc.from_bytes(often.to_bytes()).reprune()) <= len(once.reprune()) < 30


@pytest.mark.parametrize("name", RESAMPLERS)
@pytest.mark.parametrize(
    "make",
    [
        sc.Predictor,
        lambda: sc.History() | sc.Predictor(),
        lambda: sc.ProbabilityFeatures() | linear_model.SoftmaxRegression(),
    ],
    ids=["model", "history", "features"],
)
def test_a_history_inside_a_resampler_is_refused(make, name):
    wrapper = with_river.wrappers(make, SHARES)[name]
    with pytest.raises(ValueError, match=rf"streamctx.History\(\) \| {name}"):
        for symbol in bench.markov_source(50):
            wrapper.learn_one({}, symbol)


def test_other_wrappers_are_refused_or_allowed():
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        multiclass.OneVsRestClassifier(sc.Predictor()).learn_one({}, "a")
    with pytest.raises(ValueError, match="protect_anomaly_detector=False"):
        anomaly.ThresholdFilter(sc.SurpriseDetector(), 5).learn_one({"symbol": "a"})
    with pytest.raises(ValueError, match="protect_anomaly_detector=False"):
        anomaly.QuantileFilter(sc.SurpriseDetector(), 0.9).learn_one({"symbol": "a"})
    detector, members = sc.SurpriseDetector(), [sc.Predictor(), sc.MarkovChain()]
    anomaly.QuantileFilter(detector, 0.9, False).learn_one({"symbol": "a"})
    ensemble.VotingClassifier(members).learn_one({}, "a")
    assert [model.n_seen for model in (detector.model, *members)] == [1, 1, 1]


def test_history_is_deep_enough_for_high_effort():
    rng = random.Random(0)
    column = [rng.randrange(8) for _ in range(100)]
    symbols = [rng.randrange(8) if n % 2 else column[n % 100] for n in range(5000)]
    pairs = [({}, symbol) for symbol in symbols]
    bare = with_river.late_loss(sc.Predictor(effort="high"), pairs)
    assert with_river.late_loss(sc.History() | sc.Predictor(effort="high"), pairs) < bare + 0.03
    assert (
        with_river.late_loss(sc.Predictor(effort="high"), list(sc.with_context(pairs)))
        < bare + 0.03
    )
    assert with_river.late_loss(sc.History(32) | sc.Predictor(effort="high"), pairs) > bare + 0.3


def test_a_users_own_context_field_is_refused_or_right():
    pairs = [({"context": "checkout"}, word) for word in ["cart", "pay", "ship"] * 100]
    try:
        accuracy = evaluate.progressive_val_score(pairs, sc.Predictor(), metrics.Accuracy())
    except (TypeError, ValueError) as error:
        assert "context" in str(error)
    else:
        assert accuracy.get() > 0.9


def test_a_model_under_active_learning_is_refused_or_right():
    pairs = [({}, symbol) for symbol in "abcde" * 200]
    with pytest.raises(ValueError, match=r"EntropySampler skips .* streamctx.with_context"):
        active.EntropySampler(sc.Predictor()).learn_one(*pairs[0])
    sampler = active.EntropySampler(sc.Predictor(), seed=0)
    for x, y in sc.with_context(pairs):
        if len(sampler.classifier.symbols) < 5 or sampler.query_one(x)[1]:
            sampler.learn_one(x, y)
    assert sampler.classifier.n_seen < 500
    assert all(sampler.predict_one(x) == y for x, y in sc.with_context(pairs))


class Flagged(base.AnomalyDetector):
    def learn_one(self, x):
        pass

    def score_one(self, x):
        return x["flag"]


def test_a_model_behind_an_anomaly_filter_is_refused_or_right():
    pairs = [({"flag": n % 7 == 3}, symbol) for n, symbol in enumerate("abcde" * 200)]
    with pytest.raises(ValueError, match=r"streamctx.History\(\) \| ThresholdFilter"):
        (anomaly.ThresholdFilter(Flagged(), 0.5) | sc.Predictor()).learn_one(*pairs[0])
    pipeline = sc.History() | anomaly.ThresholdFilter(Flagged(), 0.5) | sc.Predictor()
    assert evaluate.progressive_val_score(pairs, pipeline, metrics.Accuracy()).get() > 0.98


def test_the_detector_in_a_filter_stops_only_the_odd_events():
    symbols = [*"abcd" * 500, "z"]
    gate = anomaly.ThresholdFilter(sc.SurpriseDetector(), 5, protect_anomaly_detector=False)
    pipeline = gate | (step := dummy.PriorClassifier())
    for symbol in symbols:
        pipeline.learn_one({"symbol": symbol}, symbol)
    assert step.n > 1990 and "z" not in step.counts


@pytest.mark.parametrize("part", [sc.History, sc.ProbabilityFeatures, sc.SurpriseDetector])
def test_the_memory_figure_is_near_the_size_of_the_state(part):
    estimator = part(by="case") if part is sc.History else part()
    for n, symbol in enumerate(bench.markov_source(20_000, 8)):
        estimator.learn_one(
            *({"symbol": symbol, "case": n % 99}, symbol)[: 1 + estimator._supervised]
        )
    assert 1 < estimator._raw_memory_usage / len(estimator.to_bytes()) < 20


def test_released_parts_go_on_as_recorded():
    def released(name):
        path = Path(__file__).parent / "snapshots" / "parts" / f"v1-{name}"
        return sc.load(f"{path}.snapshot"), json.loads(Path(f"{path}.json").read_text())

    history, expected = released("history")
    history.learn_one({"case": 1}, "d")
    for case, past in expected["contexts"]:
        assert repr(context(history, case=case)) == past
    features, expected = released("features")
    features.learn_one({}, "a")
    assert features.transform_one({}) == pytest.approx(expected["after a"], rel=1e-3)


def test_stamped_samples_survive_rivers_delay():
    pairs = [({}, symbol) for symbol in bench.markov_source(2000)]
    prompt = evaluate.progressive_val_score(pairs, sc.Predictor(), sc.LogLoss()).get()
    stamped, bare = (
        evaluate.progressive_val_score(each, sc.Predictor(), sc.LogLoss(), delay=20).get()
        for each in (sc.with_context(pairs), pairs)
    )
    assert stamped < prompt + 0.25 < bare
    assert pairs[0][0] == {}


def test_other_fields_can_help_the_probabilities():
    symbols = bench.markov_source(4000)
    flips = [symbol == 0 for symbol in bench.markov_source(4000, seed=1, sharpness=50)]
    pairs = [({"flip": float(f)}, "fault" if f else s) for s, f in zip(symbols, flips)]

    def loss(features):
        return with_river.late_loss(
            features | linear_model.SoftmaxRegression(optim.SGD(0.1)), pairs
        )

    both = loss(sc.ProbabilityFeatures() + compose.Select("flip"))
    assert both < min(loss(sc.ProbabilityFeatures()), loss(compose.Select("flip"))) - 0.2


@every_model
def test_features_are_the_models_probabilities_and_survive_a_snapshot(make):
    features = sc.ProbabilityFeatures(make(), k=2, prefix="p")
    for symbol in [1, "1", 1, "1", 1, 2, 1, "1", 1]:
        features.learn_one({}, symbol)
    expected = {f"p={symbol!r}": chance for symbol, chance in features.model.top(2)}
    assert features.transform_one({"other": 1}) == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(features)).to_bytes() == features.to_bytes()


def test_log_loss_is_in_bits_and_charges_for_a_missing_label():
    metric = sc.LogLoss()
    metric.update("a", {"a": 0.25, "b": 0.75})
    metric.update(None, {"a": 1.0})
    assert metric.get() == 2
    metric.update("c", {"a": 1.0})
    assert metric.get() == pytest.approx((2 - math.log2(1e-15)) / 2)
    metric.revert("c", {"a": 1.0})
    assert metric.get() == pytest.approx(2)
    assert metric.works_with(sc.Predictor()) and metric.clone().get() == 0
    assert not (metric + metrics.Accuracy()).requires_labels


@pytest.mark.parametrize("part", [sc.History, sc.ProbabilityFeatures, sc.SurpriseDetector])
def test_rivers_checks(part):
    for settings in part._unit_test_params():
        estimator = part(**settings)
        for check in checks.yield_checks(estimator):
            needs_download = part is sc.SurpriseDetector and hasattr(check, "keywords")
            if not needs_download:
                check(estimator.clone())


@pytest.mark.parametrize(
    "name",
    [
        "check_learn_one",
        "check_pickling",
        "check_shuffle_features_no_impact",
        "check_predict_one_pure",
        "check_predict_one_before_any_learn",
        "check_no_state_aliasing_with_input",
        "check_clone_is_independent",
        "check_bounded_memory_growth",
    ],
)
def test_rivers_checks_of_a_detector_on_generated_data(name):
    dataset = [({"symbol": symbol, "other": 1}, 0) for symbol in bench.markov_source(600)]
    getattr(checks.common, name)(sc.SurpriseDetector(), copy.deepcopy(dataset))


def test_only_the_metric_imports_rivers_metrics():
    code = (
        "import sys, streamctx as sc, streamctx.live;"
        "[getattr(sc, name) for name in sc.__all__ if name != 'LogLoss'];"
        "assert 'river.metrics' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
