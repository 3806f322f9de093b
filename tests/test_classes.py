"""`SequenceClassifier`, for river, scikit-learn and the command line."""

import json
import math
import random
from collections import Counter

import fuzzing
import naive
import numpy as np
import pytest
from pytest import approx
from river import checks
from sklearn import model_selection

import streamctx as sc
from streamctx.classes.runs import Runs
from streamctx.cli import main
from streamctx.sklearn import SequenceClassifier

each_memory = pytest.mark.parametrize("model", [None, sc.MarkovChain(1)], ids=["runs", "clones"])


def labelled(n, length=20, seed=0, n_classes=3):
    """Pieces of some first-order sources, sorted by class."""
    sources = [
        naive.markov_source(c, 40_000, 4, order=1, concentration=8) for c in range(n_classes)
    ]
    rng = random.Random(seed)
    starts = [(rng.randrange(39_000), c) for c in range(n_classes) for _ in range(n)]
    return [sources[c][at : at + length] for at, c in starts], [c for _, c in starts]


def taught(samples, labels, **settings):
    classifier = sc.SequenceClassifier(**settings)
    for sample, label in zip(samples, labels):
        classifier.learn_one({"sequence": sample}, label)
    return classifier


def plain_nats(learned, label, sample, weight):
    runs, pool = Counter(), Counter()
    for each, its_label in learned:
        each = (sc.START, *each, sc.END)
        for stop in range(1, len(each) + 1):
            pool[each[stop - 1]] += each[stop - 1] is not None
            for run in (each[start:stop] for start in range(max(stop - 9, 0), stop)):
                runs[run] += its_label == label and None not in run
            runs[()] += its_label == label and each[stop - 1] is not None
    sample, nats = (sc.START, *sample, sc.END), 0
    for at in range(1, len(sample)):
        if chance := pool[sample[at]] / pool.total():
            for start in range(at, max(at - 9, -1), -1):
                found, total = runs[sample[start : at + 1]], runs[sample[start:at]]
                chance = (found + weight * chance) / (total + weight)
            nats += math.log(chance)
    return nats


def test_runs_equal_plain_counting_and_leave_one_out_exactly():
    for seed in range(8):
        rng = random.Random(seed)
        draws = [rng.choices(["a", "b", 3, None], [40, 6, 2, 1], k=40) for _ in range(30)]
        learned, runs = [(draw, rng.randrange(3)) for draw in draws], Runs(8)
        for sample, label in learned:
            runs.learn(runs.encode(sample), label)
        sample = [*draws[0][:20], "new", *draws[1]]
        expected = [plain_nats(learned, label, sample, 16) for label in range(3)]
        assert runs.nats(runs.encode(sample), 3, 7, 0).sum(axis=1) == approx(expected)
        expected = [plain_nats(learned[1:], label, draws[0], 1) for label in range(3)]
        held_out = runs.held_out(runs.encode(draws[0]), learned[0][1], 3, 4)
        assert held_out[1].sum(axis=1) == approx(expected)


def test_probabilities_are_calibrated():
    samples, labels = labelled(300)
    repeated = [sample * 3 for sample in samples]  # the same evidence thrice must not count thrice
    tests, truths = labelled(300, seed=1)
    chances = SequenceClassifier().fit(repeated, labels).predict_proba([t * 3 for t in tests])
    accuracy = np.mean(chances.argmax(axis=1) == truths)
    assert 0.55 < accuracy < 0.97 and chances.max(axis=1).mean() == approx(accuracy, abs=0.06)


@each_memory
def test_a_resumed_classifier_equals_an_unbroken_one(model):
    samples, labels = labelled(30)
    first = taught(samples[:50], labels[:50], model=model, max_size=1)
    first.predict_one({"sequence": samples[0]})
    second = sc.from_bytes(first.to_bytes())
    for sample, label in zip(samples[50:], labels[50:]):  # a new class comes among these
        x = {"sequence": sample}
        assert first.predict_proba_one(x) == second.predict_proba_one(x)
        first.learn_one(x, label)
        second.learn_one(x, label)
    assert first.to_bytes() == second.to_bytes() and first.classes == {0: 30, 1: 30, 2: 30}


@pytest.mark.parametrize("model", [None, sc.Predictor(8)], ids=["runs", "clones"])
def test_all_classes_share_one_cap(model):
    rng, classifier = np.random.default_rng(0), sc.SequenceClassifier(model, max_size=2)
    for label in [*range(6)] * 3:
        sample = np.append(rng.integers(30, size=6000), [100 + label] * 200)
        classifier.learn_one({"sequence": sample}, label)
        assert classifier.n_bytes <= 2 * 2**20
    assert [classifier.predict_one({"sequence": [100 + c] * 9}) for c in range(6)] == [*range(6)]


@each_memory
def test_symbols_that_no_class_knows_favour_none(model):
    classifier = taught(["abab" * 50, "cdcd"], "xy", model=model)
    few, many = (classifier.predict_proba_one({"sequence": "?" * n}) for n in (5, 40))
    assert many == approx(few, abs=0.01)


@each_memory
def test_a_fragment_is_not_taken_for_the_class_of_short_sequences(model):
    samples = ["ab" * 5, "abc" + "ab" * 200 + "c"] * 20
    classifier = taught(samples, ["short", "long"] * 20, model=model)
    assert classifier.predict_one({"sequence": "ab" * 5}) == "short"
    assert classifier.predict_one({"sequence": "ba" * 3 + "b"}) == "long"


@each_memory
def test_bad_input_changes_nothing(model):
    classifier = taught(["ab", "ba"], "xy", model=model)
    before = classifier.to_bytes()
    for x, label, cause in [
        ({"text": "ab"}, "z", "no field 'sequence'"),
        ({"sequence": ["a", ["b"]]}, "z", "position 1"),
        ({"sequence": 5}, "z", "must be a sequence"),
        ({"sequence": "ab"}, None, "cannot be a label"),
        ("ab", "z", "must be a dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            classifier.learn_one(x, label)
    assert classifier.to_bytes() == before


def test_a_damaged_snapshot_is_refused_or_runs():
    source, n_refused = taught(*labelled(2, length=6), max_size=1).to_bytes(), 0
    for seed in range(400):
        try:
            classifier = sc.from_bytes(
                fuzzing.repaired(fuzzing.corrupted(source, random.Random(seed)))
            )
        except sc.SnapshotError:
            n_refused += 1
            continue
        x = {classifier.on: [0, 1, 2, 9]}
        classifier.learn_one(x, 1)
        assert sum(classifier.predict_proba_one(x).values()) == approx(1)
    assert 0 < n_refused < 400


def test_the_deciding_stretch_is_the_motif():
    rng = random.Random(0)
    noise = ["".join(rng.choices("ACGT", k=60)) for _ in range(201)]
    marked = [each[:30] + "GATTACAGATTA" + each[42:] for each in noise[100:]]
    classifier = taught(noise[:100] + marked[:100], [False] * 100 + [True] * 100)
    x = {"sequence": marked[100]}
    assert classifier.predict_one(x) is True and abs(classifier.stretches(x)[0].start - 30) <= 4
    assert "For True over False" in classifier.debug_one(x)


def test_rivers_checks():
    checks.check_estimator(sc.SequenceClassifier())


def test_scikit_learns_searches():
    samples, labels = labelled(20, length=200)
    names = np.array(["b", "c", "a"])[labels]
    assert model_selection.cross_val_score(SequenceClassifier(), samples, names).mean() > 0.9
    estimator = SequenceClassifier(sc.MarkovChain())
    search = model_selection.GridSearchCV(estimator, {"model__order": [1, 6]}, cv=2)
    assert search.fit(samples, names).best_params_ == {"model__order": 1}
    fitted = SequenceClassifier().partial_fit(samples[:20], names[:20], classes=["b", "d"])
    fitted.partial_fit(samples[20:], names[20:])
    assert fitted.classes_.tolist() == ["a", "b", "c", "d"]
    assert fitted.predict_proba(samples[:1])[0] == approx([0, 1, 0, 0], abs=0.05)


def test_protein_families(shared):
    labels, samples = zip(*map(str.split, (shared / "data/pfam8.tsv").read_text().splitlines()))
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    scores = model_selection.cross_val_score(SequenceClassifier(), samples, labels, cv=folds)
    assert scores.mean() > 0.98


UP, DOWN = "abcd" * 5, "dcba" * 5
CASES = [f"{case},{s},{case[:-1]}" for case, run in (("up1", UP), ("down1", DOWN)) for s in run]
FILES = {
    "a file each": (
        {"up.fa": ">1\n" + "ACGT" * 9, "down.fa": ">2\n" + "TGCA" * 9, "new.fa": ">3\nTGCATGCA"},
        "new.fa --train up.fa --train down.fa",
    ),
    "cases": (
        {
            "old.csv": "\n".join(["case,step,kind", *CASES]),
            "new.csv": "case,step\n7,d\n7,c\n7,b\n7,a\n",
        },
        "new.csv --train old.csv --symbol step --by case --label kind",
    ),
    "a row each": (
        {"old.csv": f"kind,text\nup,{UP}\ndown,{DOWN}\n", "new.csv": "text\ndcbadcba\n"},
        "new.csv --train old.csv --symbol text --label kind --letters",
    ),
    "label first": (
        {"old.tsv": f"up\t{UP.upper()}\ndown\t{DOWN.upper()}\n", "new.faa": ">1\nDCBADCBA\n"},
        "new.faa --train old.tsv --format sequences --label-first --letters",
    ),
    "label first, whatever the name": (
        {"old.tsv": f"up\t{UP}\ndown\t{DOWN}\n", "new.tsv": "dcbadcba\n"},
        "new.tsv --train old.tsv --label-first --letters",
    ),
}


@pytest.mark.parametrize(("files", "command"), FILES.values(), ids=FILES)
def test_the_command(files, command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["classify", *command.split(), "--state=c.sctx", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert row["class"] == "down" and sc.load("c.sctx").classes == {"up": 1, "down": 1}
    assert main(["classify", command.split()[0], "--state=c.sctx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == row


@pytest.mark.parametrize(
    ("separator", "option", "advice"),
    [("\t", "--csv", "add --letters"), (",", "--letters", "line 1 has a class but no sequence")],
)
def test_the_command_refuses_lines_that_teach_nothing(separator, option, advice, tmp_path, capsys):
    old = tmp_path / "old.txt"
    old.write_text(f"up{separator}{UP}\ndown{separator}{DOWN}\n")
    assert main(["classify", f"--train={old}", "--label-first", option]) == 1
    assert advice in capsys.readouterr().err


def test_the_command_lists_saved_classes_and_joins_letters(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.txt").write_text(f"up {UP}\ndown {DOWN}\n")
    (tmp_path / "new.txt").write_text(DOWN)
    command = "classify new.txt --train old.txt --label-first --letters --state c.sctx"
    assert main(command.split()) == 0 and "dcba" in capsys.readouterr().out
    assert main(["classify", "--state=c.sctx", "--csv"]) == 0
    assert capsys.readouterr().out.split() == ["class,sequences", "up,1", "down,1"]
