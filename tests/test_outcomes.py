"""`chance`, `remaining` and `predict --open`, against processes whose answers are known."""

import csv
import json

import numpy as np
import pytest

import streamctx as sc
from streamctx import cli

DAY = 86_400


def looping(n, seed=0):
    """After each Work: 60% Work again, 10% Refund, 30% Pay. So a quarter end in a refund."""
    rng = np.random.default_rng(seed)
    for _ in range(n):
        yield from ["Open", *["Work"] * rng.geometric(0.4)]
        yield from ["Refund" if rng.random() < 0.25 else "Pay", sc.END]


def orders(n, seed=0):
    """A barge takes 8 to 12 days and is refunded 80% of the time; a van 1 to 3 days and 10%."""
    rng = np.random.default_rng(seed)
    for case in range(n):
        slow = rng.random() < 0.4
        start = case * 3600.0
        end = start + DAY * (rng.uniform(8, 12) if slow else rng.uniform(1, 3))
        noise = {"clerk": f"c{rng.integers(9)}", "size": rng.random()}
        yield "Ship", case, {"carrier": "barge" if slow else "van"} | noise, start
        yield "Deliver", case, {}, (start + end) / 2
        yield "Refund" if rng.random() < (0.8 if slow else 0.1) else "Pay", case, {}, end
        yield sc.END, case, {}, None


def taught(events, **settings):
    model = sc.Predictor(**settings)
    for symbol, key, fields, time in events:
        model.update(symbol, key, fields=fields, time=time)
    return model


def check_carriers(model):
    for carrier, chance, days, spread in ("barge", 0.8, 10, 1.6), ("van", 0.1, 2, 0.8):
        model.update("Ship", carrier, learn=False, fields={"carrier": carrier}, time=0)
        left = model.remaining(carrier)
        assert model.chance("Refund", carrier) == pytest.approx(chance, abs=0.08)
        assert model.chance({"Refund", "Pay"}, carrier) > 0.99
        for symbol, at_once in model.top(9, carrier):
            assert model.chance(symbol, carrier) >= at_once - 1e-9
        assert left.steps == 2 and left.seconds / DAY == pytest.approx(days, abs=0.6)
        assert np.divide(left.interval, DAY) == pytest.approx(
            [days - spread, days + spread], abs=0.7
        )


@pytest.mark.parametrize("kind", [sc.Predictor, sc.MarkovChain, sc.ContextTree])
def test_a_model_without_fields_follows_its_own_predictions(kind):
    model = kind()
    model.update_many(looping(4000))
    saved = model.to_bytes()
    place = {"context": [sc.START, "Open", "Work"]}
    assert model.chance("Refund", **place) == pytest.approx(0.25, abs=0.04)
    assert model.chance("Work", **place) == pytest.approx(0.6, abs=0.05)
    assert model.chance(["Refund", "Pay"], **place) > 0.99
    assert model.chance("Open", **place) < 0.01 < 0.99 < model.chance("Open")
    assert model.chance("never seen") == model.chance(set()) == 0
    assert model.chance(sc.END) == pytest.approx(1)
    assert tuple(model.remaining(**place)) == (2, None, None)
    assert model.remaining(context=["Work", "Pay"]).steps == 0
    assert model.to_bytes() == saved


def test_chance_matches_the_share_of_samples():
    rng = np.random.default_rng(0)
    model = sc.Predictor()
    model.update_many(
        sc.END if symbol > 25 else int(symbol) for symbol in rng.integers(30, size=5000)
    )
    share = np.mean([7 in model.sample(500, seed, context=[3]) for seed in range(1500)])
    assert model.chance(7, context=[3]) == pytest.approx(share, abs=0.04)


def test_both_need_ends():
    model = sc.Predictor()
    model.update_many("abab", times=range(4))
    for question in model.remaining, lambda: model.chance("a"):
        with pytest.raises(ValueError, match="END"):
            question()


@pytest.mark.parametrize("settings", [{}, {"max_size": 8}])
def test_fields_and_times_inform_the_answers(settings):
    model = taught(orders(1500), **settings)
    check_carriers(model)
    saved = model.to_bytes()
    assert model.chance("Refund", "not open") == pytest.approx(0.38, abs=0.05)
    assert model.remaining("not open").steps == 3
    assert model.remaining(context=["Ship", "Deliver"]).interval[1] < 6 * DAY
    assert model.to_bytes() == saved
    assert sc.from_bytes(saved).remaining("van") == model.remaining("van")
    model.update("never seen", "van", learn=False, time=5)
    assert model.remaining("van").seconds >= 0


def test_merged_models_keep_their_cases():
    model = taught(event for event in orders(1500) if event[1] % 2)
    model.merge(taught(event for event in orders(1500) if not event[1] % 2))
    check_carriers(model)
    empty = sc.Predictor()
    empty.merge(model)
    check_carriers(empty)


def test_more_open_streams_than_the_casebook_holds():
    by_step = sorted(enumerate(orders(4000)), key=lambda each: each[0] % 4)
    model = taught((event for _, event in by_step), half_life=1000)
    model.update("Ship", "new", learn=False, fields={"carrier": "barge"}, time=0)
    assert model.remaining("new").steps == 2 and model.remaining("new").seconds > 6 * DAY


def test_predict_lists_the_open_cases(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{key},{symbol},{time},{fields.get('carrier', '')}\n"
        for symbol, key, fields, time in orders(600)
        if symbol is not sc.END
    ]
    header = "case,activity,time,carrier\n"
    (tmp_path / "closed.csv").write_text(header + "".join(rows))
    (tmp_path / "open.csv").write_text(header + "=a,Ship,5,barge\nb,Ship,5,van\nb,Deliver,86400,\n")

    def run(command):
        assert not cli.main(command.split())
        return capsys.readouterr().out

    reading = "--symbol activity --by case --time time --with carrier"
    run(f"learn closed.csv {reading} --complete --state s.sctx")
    ask = "predict --state s.sctx --chance Refund --open"
    slow, fast = map(json.loads, run(f"{ask} open.csv --json").splitlines())
    assert (slow["stream"], slow["next"], slow["steps_left"]) == ("=a", "Deliver", 2)
    assert (fast["last"], fast["next"], fast["steps_left"]) == ("Deliver", "Pay", 1)
    assert slow["chance_Refund"] > 0.6 > 0.25 > fast["chance_Refund"]
    assert slow["seconds_low"] < slow["seconds_left"] < slow["seconds_high"]
    assert " days" in run(f"{ask} open.csv") and run(ask) == ""
    run("learn open.csv --no-complete --state s.sctx")
    assert [row["stream"] for row in csv.DictReader(run(f"{ask} --csv").splitlines())] == [
        "'=a",
        "b",
    ]
