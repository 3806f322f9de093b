import math
import random

import numpy as np
import pytest
from models import every_model

import streamctx as sc
from bench import common
from bench import live as bench


def positions(detector, symbols, keys=None):
    return [alarm.position for alarm in detector.update_many(symbols, keys)]


def eventful(n=6000):
    """Interleaved streams with gaps and ends, then an incident, then a lasting change."""
    rng = random.Random(0)
    symbols, keys = bench.markov_source(n), [index // 12 + index % 3 for index in range(n)]
    for index in range(n):
        if rng.random() < 0.1:
            symbols[index] = rng.choice([sc.END, sc.END, sc.END, None])
        elif index > n * 0.8 or (index > n / 2 and rng.random() < 0.05):
            symbols[index] = rng.randrange(3, 9)
    return symbols, keys


@every_model
def test_alarms_start_and_then_stop(make):
    found = positions(sc.SurpriseDetector(make()), "ab" * 500 + "cd" * 500)
    assert found and 1000 <= found[0] <= 1002 and found[-1] < 1700


def test_alarms_start_and_then_stop_through_rivers_calls():
    detector, found = sc.SurpriseDetector(), []
    for index, symbol in enumerate("ab" * 500 + "cd" * 500):
        if detector.score_one({"symbol": symbol}) > detector.threshold:
            found.append(index)
        detector.learn_one({"symbol": symbol})
    assert found[0] == 1000 and found[-1] < 1700


@pytest.mark.parametrize("rate", [0.001, 0.01])
@pytest.mark.parametrize("learn", ["normal", "all"])
def test_the_rate_is_the_one_asked_for(rate, learn):
    n = round(100 / rate)
    for name, symbols in bench.stationary_sources(n, seed=5).items():
        ratio = len(positions(sc.SurpriseDetector(alarm_rate=rate, learn=learn), symbols)) / 100
        assert ratio <= 2 and (ratio >= 0.5 or "ties" in name), name


@every_model
def test_the_rate_holds_for_every_model(make):
    found = positions(sc.SurpriseDetector(make(), alarm_rate=0.01), bench.markov_source(20_000, 8))
    assert 100 <= len(found) <= 400


def test_the_rate_by_stream():
    symbols = bench.markov_source(100_000, 8)
    streams = [symbols[start : start + 10] for start in range(0, len(symbols), 10)]
    found = bench.alarmed(sc.SurpriseDetector(alarm_rate=0.01, per="stream"), streams)
    assert 0.005 <= found.mean() <= 0.02


def test_a_frozen_model_settles_a_threshold_and_keeps_it():
    symbols, model = bench.markov_source(60_000, 8), sc.Predictor()
    model.learn_sequence(symbols[:20_000])
    detector = sc.SurpriseDetector(model, alarm_rate=0.01, learn="none")
    assert 200 <= len(positions(detector, symbols[20_000:])) <= 800
    threshold = detector.threshold
    assert len(positions(detector, np.random.default_rng(0).integers(0, 8, 20_000))) > 4000
    assert (detector.threshold, model.n_seen) == (threshold, 20_000)


def test_after_a_gap_only_a_rare_or_new_symbol_is_an_alarm():
    detector = sc.SurpriseDetector()
    detector.update_many("abcd" * 1000)
    assert positions(detector, [None, "c", "d", None, "b", "c", None, "z"]) == [7]


def test_there_is_no_alarm_in_the_warm_up():
    detector = sc.SurpriseDetector(warm_up=1000)
    assert positions(detector, "a" * 998 + "b") == [] and detector.threshold == math.inf
    assert positions(detector, "a" * 50 + "c") == [50]


@pytest.mark.parametrize("every", [800, 1000, 5000])
def test_a_repeated_fault_is_not_learned(every):
    symbols = list("abcd" * 10_000)
    faults = list(range(2000, len(symbols), every))
    for index in faults:
        symbols[index] = "c"
    assert set(faults) <= set(positions(sc.SurpriseDetector(), symbols))


@pytest.mark.parametrize("learn, is_learned", [("normal", False), ("all", True)])
def test_only_learning_everything_learns_a_fault(learn, is_learned):
    detector = sc.SurpriseDetector(per="stream", learn=learn)
    bench.alarmed(detector, ["abcd", "abbcd"] * 2500)
    assert bench.alarmed(detector, (["abcd", "abbcd"] * 16 + ["ad"]) * 40)[32]
    assert (detector.model.surprise("d", context=[sc.START, "a"]) < 10) == is_learned


@pytest.mark.parametrize("share", [1, 0.2, 0.02])
def test_a_lasting_change_is_learned_in_the_end(share):
    detector, rng = sc.SurpriseDetector(), random.Random(0)
    detector.update_many("abcd" * 10_000)
    changed = "".join("acbd" if rng.random() < share else "abcd" for _ in range(60_000))
    found = positions(detector, changed)
    assert len(found) >= 10 and found[0] < 1000
    assert sum(position > 200_000 for position in found) <= 2 * 0.001 * 40_000


def test_a_change_to_a_noisier_source_moves_the_threshold():
    detector = sc.SurpriseDetector()
    detector.update_many("abcd" * 10_000)
    found = positions(detector, np.random.default_rng(0).geometric(0.05, 220_000))
    assert found[0] == 0 and 100 <= sum(position > 40_000 for position in found) <= 360


def test_an_alarm_explains_itself():
    detector = sc.SurpriseDetector(per="stream")
    bench.alarmed(detector, [["open", "pay", "ship"]] * 1000)
    events = [("open", "x"), ("open", "y"), ("pay", "x"), ("hack", "y"), (sc.END, "x")]
    strange, early = detector.update_many(*zip(*events, ("hack", "y"), (sc.END, "y")))
    assert (strange.position, strange.key, strange.symbol, strange.new) == (3, "y", "hack", True)
    assert (early.position, early.key, early.symbol, early.new) == (4, "x", sc.END, False)
    assert early.context[-1] == "pay" and early.expected[0][0] == "ship"
    assert early.bits > early.threshold and early.event == 4004


@every_model
@pytest.mark.parametrize("per", ["event", "stream"])
def test_cutting_and_reloading_change_nothing(make, per):
    symbols, keys = eventful()
    settings = {"alarm_rate": 0.02, "per": per, "warm_up": 50, "patience": 5}
    whole, pieces = (sc.SurpriseDetector(make(), **settings) for _ in range(2))
    times = np.cumsum(np.random.default_rng(0).lognormal(0, 2, len(keys)))
    expected = whole.update_many(symbols, keys, times)
    rng, done, found = random.Random(1), 0, []
    while done < len(symbols):
        stop = done + rng.choice([1, 2, 30, 400])
        alarms = pieces.update_many(symbols[done:stop], keys[done:stop], times[done:stop])
        found += [alarm._replace(position=done + alarm.position) for alarm in alarms]
        pieces, done = sc.from_bytes(pieces.to_bytes()), stop
    assert len(expected) > 5 and found == expected
    assert pieces.to_bytes() == whole.to_bytes()


def test_endless_keys_take_fixed_memory_however_they_are_cut():
    keys = [f"key {index // 2}" for index in range(12_000)]
    whole, pieces = (sc.SurpriseDetector(sc.Predictor(max_size=1), per="stream") for _ in range(2))
    whole.update_many("ab" * 6000, keys)
    for start in range(0, len(keys), 250):
        pieces.update_many("ab" * 125, keys[start : start + 250])
    assert pieces.to_bytes() == whole.to_bytes()
    assert whole.scanner.n_bytes < 2**19 and whole.threshold < math.inf


def test_a_refused_event_is_named_and_nothing_is_taken():
    detector = sc.SurpriseDetector(sc.Predictor(alphabet="ab"))
    before = detector.to_bytes()
    with pytest.raises(ValueError, match=r"'c' is not in .* position 1,000"):
        detector.update_many("ab" * 500 + "c")
    with pytest.raises(TypeError, match=r"cannot be a key.* position 1"):
        detector.update_many("ab", [1, [2]])
    with pytest.raises(ValueError, match="2 symbols but 1 keys"):
        detector.update_many("ab", [1])
    with pytest.raises(ValueError, match="no field 'symbol'"):
        detector.learn_one({"event": "a"})
    with pytest.raises(TypeError, match=r"times\[1\] is 'noon'"):
        detector.update_many("ab", times=[1, "noon"])
    assert detector.score_one({"symbol": None}) == 0
    assert detector.to_bytes() == before


@pytest.mark.parametrize(
    "settings",
    [{"alarm_rate": 0}, {"alarm_rate": 5}, {"per": "key"}, {"learn": True}, {"model": "tree"}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        sc.SurpriseDetector(**settings)


@pytest.mark.parametrize("name", ["sepsis", "helpdesk", "bpi12"])
def test_next_activity_beats_every_fixed_order(shared, name):
    symbols = common.ended(f"{name}.txt")
    ours = sc.evaluate(sc.Predictor(), symbols)
    for order in range(9):
        fixed = sc.evaluate(sc.MarkovChain(order), symbols)
        assert ours.accuracy > fixed.accuracy and ours.bits < fixed.bits


def test_a_first_fatal_line_stands_out_where_new_lines_are_common_unless_fatal_ones_are_too():
    def alarmed(level):
        lines = [f"{level} kind {n}" if n % 50 == 0 else f"INFO step {n % 3}" for n in range(1000)]
        detector = sc.SurpriseDetector()
        detector.update_many(lines)
        detector = sc.from_bytes(detector.to_bytes())
        alarms = detector.update_many(["INFO nonfatal", "INFO step 2", "sshd: Fatal: no memory"])
        return [(alarm.position, alarm.cause) for alarm in alarms]

    assert alarmed("INFO") == [(2, "new")]
    assert alarmed("FATAL") == []


def test_one_earlier_fatal_line_does_not_excuse_another():
    lines = [f"INFO kind {n}" if n % 50 == 0 else f"INFO step {n % 3}" for n in range(1000)]
    lines[870] = "fatal: disk full"
    alarms = sc.SurpriseDetector().update_many([*lines, "fatal: no memory"])
    assert (alarms[-1].position, alarms[-1].cause) == (1000, "new")
