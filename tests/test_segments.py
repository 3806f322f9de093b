"""Change points against exhaustive search and R's BCT, and the commands that rank stretches."""

import json
import math
import random

import naive
import numpy as np
import pytest
from pytest import approx

import streamctx as sc
from streamctx.cli import main
from streamctx.events import Batch
from streamctx.reports import windows
from streamctx.reports.curve import Curve


def nats(symbols, start, stop, depth, size):
    model = sc.ContextTreeWeighting(depth, alphabet=range(size))
    bits = model.update_many(symbols[start:stop], context=symbols[start - depth : start])
    return -bits.sum() * math.log(2)


def test_the_posterior_equals_exhaustive_search():
    for seed in range(12):
        depth, size, n = seed % 4, 2 + seed % 3, 30
        symbols = naive.markov_source(seed, n, size)
        expected = np.zeros(n)
        for at in range(depth + 1, n):
            both = nats(symbols, depth, at, depth, size) + nats(symbols, at, n, depth, size)
            expected[at] = (at - depth + 1) * (n - at + 1) * math.exp(both)
        found = sc.change_points(symbols, depth, range(size))
        assert found.posterior == approx(expected / expected.sum())


@pytest.mark.parametrize("size", [2, 1500])
def test_odds_beyond_a_float_stay_exact(size):
    rng = random.Random(0)
    symbols = [0, 0, 1, 1] * 2000 + rng.choices([0, 1], k=3000) + [0, 1, 1] * 3000
    found = sc.change_points(symbols, 3, range(size))
    start, stop, bits = max(found.segments, key=lambda segment: segment.stop - segment.start)
    start = max(start, 3)
    assert -bits * (stop - start) * math.log(2) == approx(nats(symbols, start, stop, 3, size))


@pytest.mark.parametrize("name", ["el_nino", "three_changes"])
def test_agrees_with_r_bct(shared, name):
    peer = json.loads((shared / "answers/bct_more.json").read_text())["change_points"][name]
    text, depth = (shared / f"answers/{name}.txt").read_text().strip(), peer["depth"]
    found = sc.change_points(text, depth)
    theirs = np.array(peer["log_post"][depth:-1])  # R's last has an empty second segment
    theirs = np.exp(theirs - theirs.max())
    assert found.posterior[depth + 1 :] == approx(theirs / theirs.sum(), rel=1e-6)
    truth = [278] if name == "el_nino" else [2500, 3500, 4000]
    assert found.positions == approx(truth, abs=40)


def test_stationary_sources_have_no_change():
    sources = (naive.markov_source(seed, 2000, 2 + seed % 4, 1 + seed % 3) for seed in range(50))
    assert sum(bool(sc.change_points(source).positions) for source in sources) <= 1


def test_an_insert_that_no_single_cut_shows():
    rng = np.random.default_rng(0)
    symbols = rng.integers(4, size=200_000)
    symbols[120_000:120_600] = np.cumsum(rng.integers(2, size=600)) % 4
    found = sc.change_points(symbols)
    assert found.positions == approx([120_000, 120_600], abs=20)
    assert all(low <= at <= high for at, (low, high) in zip(found.positions, found.intervals))


def test_alternating_sources_with_gaps():
    rng = random.Random(0)
    symbols = [s for i in range(8) for s in rng.choices("ab", [1 + 4 * (i % 2), 2], k=600)]
    symbols[::50] = [None] * len(symbols[::50])
    assert sc.change_points(symbols).positions == approx(range(600, 4800, 600), abs=60)


def test_sides_that_share_no_context():
    rng = random.Random(0)
    assert sc.change_points("ab" * 300 + "aab" * 300 + "c" * 300).positions == approx(
        [600, 1500], abs=5
    )
    assert sc.change_points(
        rng.choices("abc", k=900) + rng.choices("xyz", k=500)
    ).positions == approx([900], abs=1)


def test_streams_that_end_have_a_models_evidence():
    symbols = [s for s in naive.markov_source(0, 400, 3) for s in ([s] if s else [s, sc.END])]
    model = sc.ContextTreeWeighting(4, alphabet=[0, 1, 2, sc.END])
    bits = model.update_many(symbols[4:], context=symbols[:4])
    assert sc.change_points(symbols, 4).segments == [approx((0, len(symbols), bits.mean()))]


def test_bad_samples_are_named():
    with pytest.raises(ValueError, match="too short: it has 6 symbols"):
        sc.change_points("ababab")
    with pytest.raises(ValueError, match=r"'c' is not in the alphabet.*position 2"):
        sc.change_points("abcabcabc", alphabet="ab")
    assert sc.change_points("a" * 100).positions == []


def test_segment_prints_and_draws(tmp_path, capsys):
    (tmp_path / "song.txt").write_text("$x$\n$x$\n<b>\n" * 100 + "<b>\n$x$\n" * 100)
    picture = tmp_path / "song.svg"
    main(["segment", str(tmp_path / "song.txt"), "--format=lines", "--json", f"--plot={picture}"])
    report = json.loads(capsys.readouterr().out)
    assert report["positions"] == approx([300], abs=3)
    assert report["segments"][1]["line"] == report["positions"][0] + 1
    assert "<b>" not in picture.read_text()


def test_segment_takes_interleaved_cases_whole(tmp_path, capsys):
    rng, rows = random.Random(0), []
    for case in range(200):
        steps = "abcd" if rng.random() < (0.95 if case < 120 else 0.05) else "acbd"
        rows += [
            (case + 5 * rng.random() * bool(at) + 5 * at, case, s) for at, s in enumerate(steps)
        ]
    lines = [f"{case},{step}" for _, case, step in sorted(rows)]
    (tmp_path / "log.csv").write_text("\n".join(["case,step", *lines]))
    main(["segment", str(tmp_path / "log.csv"), "--symbol=step", "--by=case", "--json"])
    assert json.loads(capsys.readouterr().out)["positions"] == approx([600], abs=15)


def test_windows_do_not_depend_on_the_batches():
    rng = np.random.default_rng(0)
    for n, width, size in (100, 7, 3), (100, 7, 100), (5, 7, 2), (98, 7, 14), (40, 1, 9):
        bits = rng.random(n)

        def rows(sliding, bits=bits, width=width, size=size):
            parts = np.split(bits, range(size, len(bits), size))
            scored = ((Batch([0] * len(p), lines=[1] * len(p)), p) for p in parts)
            return windows.window_rows(scored, width, sliding, Curve())

        tiles = [bits[at : at + width].mean() for at in range(0, n, width)]
        assert [row["mean_bits"] for row in rows(False)] == approx(tiles)
        means = [bits[at : at + width].mean() for at in range(max(n - width + 1, 1))]
        best, *others = windows.most_surprising(rows(True), 3)
        assert (best["first_event"] - 1, best["mean_bits"]) == approx(
            (np.argmax(means), max(means))
        )
        assert all(abs(row["first_event"] - best["first_event"]) >= width for row in others)


def test_score_finds_a_foreign_stretch(tmp_path, capsys):
    rng = random.Random(0)
    host = "".join(rng.choices("ACGT", [3, 2, 2, 3], k=60_000))
    insert = "".join(rng.choices("ACGT", [2, 3, 3, 2], k=2000))
    (tmp_path / "genome.txt").write_text(host[:41_000] + insert + host[41_000:])
    options = ["--window=2000", "--top=1", "--json", f"--plot={tmp_path / 'windows.png'}"]
    assert main(["score", str(tmp_path / "genome.txt"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["first_event"] == approx(41_000, abs=300)
