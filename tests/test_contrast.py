"""`contrast` and `streamctx diff`."""

import json
import random

import naive
import pytest
from pytest import approx
from scipy import stats

import streamctx as sc
from streamctx.cli import main


def learned(streams, make=sc.Predictor):
    model = make()
    model.learn_sequence([symbol for stream in streams for symbol in (*stream, sc.END)])
    return model


def tickets(seed, refunds=0.1, by_phone=0.5):
    """Phone tickets are escalated more often, two steps later."""
    rng = random.Random(seed)
    for _ in range(1000):
        channel = "phone" if rng.random() < by_phone else "mail"
        step = "escalate" if rng.random() < (0.7 if channel == "phone" else 0.1) else "answer"
        yield [channel, "read", step, "check", "refund" if rng.random() < refunds else "close"]


def test_one_context_gives_the_g_test():
    before, after = sc.MarkovChain(0), sc.MarkovChain(0)
    before.learn_sequence("a" * 70 + "b" * 30)
    after.learn_sequence("a" * 80 + "b" * 120)
    g = stats.chi2_contingency([[70, 30], [80, 120]], False, "log-likelihood").statistic
    change = sc.contrast(before, after)[0]
    assert change[:2] == ((), "b") and change[2:] == approx((0.3, 0.6, g / 2 / 0.6931471805599))


def test_a_planted_change_is_all_that_is_reported():
    found = sc.contrast(learned(tickets(0)), learned(tickets(1, refunds=0.25), sc.ContextTree))
    assert [change[:2] for change in found] == [(("check",), "refund"), (("check",), "close")]
    assert (found[0].before, found[0].after) == approx((0.1, 0.25), abs=0.03)


def test_a_change_upstream_is_not_reported_downstream():
    found = sc.contrast(learned(tickets(0)), learned(tickets(1, by_phone=0.8)))
    assert {change.context for change in found} == {(sc.START,)}


def test_the_same_source_gives_nothing():
    alarms = 0
    for seed in range(20):
        symbols = naive.markov_source(seed, 6000, 2 + seed % 5, order=1 + seed % 3)
        alarms += bool(sc.contrast(learned([symbols[:2000]]), learned([symbols[2000:]])))
    assert alarms <= 1


def test_halves_of_a_real_log_give_nothing(shared):
    cases = [line.split() for line in (shared / "data/sepsis.txt").read_text().splitlines()]
    rng, alarms = random.Random(0), 0
    for _ in range(20):
        rng.shuffle(cases)
        alarms += bool(sc.contrast(learned(cases[::2]), learned(cases[1::2])))
    assert alarms <= 1


@pytest.mark.parametrize("burst", ["a" * 60, "ab" * 30])
def test_a_burst_of_symbols_that_both_samples_have_is_listed_once(burst):
    noise = "".join(random.Random(0).choices("abcd", k=6000))
    [change] = sc.contrast(learned([noise[:3000]]), learned([noise[3000:] + burst]))
    assert "".join((*change.context, change.symbol)) in burst
    assert change.before == 0 and change.after > 0.5


def test_models_that_cannot_be_compared_are_named():
    with pytest.raises(TypeError, match="not a FractalMachine"):
        sc.contrast(sc.FractalMachine(), sc.Predictor())
    with pytest.raises(ValueError, match="learned no symbols"):
        sc.contrast(learned(["ab"]), sc.Predictor())


def test_diff_takes_files_and_states(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, cases in ("old.txt", tickets(0)), ("new.txt", tickets(1, refunds=0.25)):
        (tmp_path / name).write_text("".join(" ".join(case) + "\n" for case in cases))
    main(["learn", "old.txt", "--format=sequences", "--state=old.sctx"])
    capsys.readouterr()
    for sides in ["old.txt", "new.txt", "--format=sequences"], ["old.sctx", "new.txt"]:
        assert main(["diff", *sides, "--json"]) == 0
        first = json.loads(capsys.readouterr().out)["changes"][0]
        assert (first["context"], first["symbol"]) == (["check"], "refund")
    assert main(["diff", "old.txt", "old.sctx"]) == 0
    assert capsys.readouterr().out == "Nothing changed beyond chance.\n"


def test_diff_cuts_both_files_numbers_at_the_same_edges(tmp_path, capsys):
    rng = random.Random(0)
    for name, mean in ("old.txt", 0), ("new.txt", 1):
        (tmp_path / name).write_text("".join(f"{rng.gauss(mean):.3f}\n" for _ in range(2000)))
    files = [str(tmp_path / "old.txt"), str(tmp_path / "new.txt")]
    assert main(["diff", *files, "--format=lines", "--quantize=4", "--json"]) == 0
    first = json.loads(capsys.readouterr().out)["changes"][0]
    assert first["symbol"] == 3 and (first["before"], first["after"]) == approx(
        (0.25, 0.63), abs=0.05
    )


def test_diff_lists_a_burst_that_only_one_side_has(tmp_path, capsys):
    usual = "open work close " * 200
    (tmp_path / "old.txt").write_text(usual + usual)
    (tmp_path / "new.txt").write_text(usual + "fatal " * 30 + usual + "rare")
    files = [str(tmp_path / "old.txt"), str(tmp_path / "new.txt")]
    for sides, side in (files, "after"), (files[::-1], "before"):
        assert main(["diff", *sides, "--format=words", "--json"]) == 0
        [change] = json.loads(capsys.readouterr().out)["changes"]
        assert (change["context"], change["symbol"]) == ([], "fatal")
        assert change[side] == approx(30 / 1231)
