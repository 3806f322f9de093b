"""What may be a symbol or a key, and how the marks get on with other libraries."""

import copy
import enum
import json
import pickle
import uuid

import numpy as np
import pytest
from river import metrics

import streamctx as sc

TRUTH, GUESSES = ["b", "a", sc.END, sc.END], ["b", sc.END, sc.END, sc.END]


@pytest.mark.parametrize("mark", [sc.START, sc.END])
def test_a_mark_is_only_itself(mark):
    text = str(mark)
    assert type(text) is str and text == repr(mark) == f"{mark}"
    assert mark != text and text != mark and mark not in [text] and text not in [mark]
    assert len({mark, text, text.strip("<>")}) == 3
    assert pickle.loads(pickle.dumps(mark)) is copy.deepcopy(mark) is mark


def test_a_model_tells_end_from_its_text():
    model = sc.Predictor()
    model.update_many(["<END>", sc.END] * 3)
    assert sc.from_bytes(model.to_bytes()).symbols == ["<END>", sc.END]


@pytest.mark.parametrize("symbols", [["", "~"], [-1, 2.5], [(1,), (2,)], [b"a", b"b"]])
def test_marks_sort_first_and_last(symbols):
    expected = [sc.START, *symbols, sc.END]
    assert sorted([*symbols, sc.END, sc.START]) == sorted([sc.END, sc.START, *symbols]) == expected


def test_end_in_json_and_in_rivers_report():
    assert json.dumps({sc.END: [sc.END]}) == '{"<END>": ["<END>"]}'
    report = metrics.ClassificationReport()
    for pair in zip(TRUTH, GUESSES):
        report.update(*pair)
    assert "<END>" in repr(report) and "<END>" in repr(report.cm)


def test_end_in_scikit_learns_metrics():
    scores = pytest.importorskip("sklearn.metrics")
    assert scores.accuracy_score(TRUTH, GUESSES) == 0.75
    report = scores.classification_report(TRUTH, GUESSES, output_dict=True, zero_division=0)
    assert report["<END>"]["recall"] == 1


def test_end_in_dataframes():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    frame = pandas.DataFrame({"next": TRUTH}).sort_values("next")
    assert frame.groupby("next").size().max() == 2 and "<END>" in frame.to_json()
    for labels in TRUTH, TRUTH[::-1]:
        assert polars.DataFrame({"next": labels}).write_csv().count("<END>") == 2


def test_end_comes_back_from_every_array_and_column():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    arrays = [np.array(TRUTH), np.array(TRUTH, "T"), np.array(TRUTH, "U21"), np.ma.array(TRUTH)]
    columns = [pandas.Series(TRUTH), pandas.Series(TRUTH).astype(object), polars.Series(TRUTH)]
    for symbols in *arrays, *columns, *(column.to_numpy() for column in columns):
        model = sc.Predictor()
        model.update_many(symbols)
        assert (model.symbols, model.open_keys) == (["b", "a", sc.END], [])


@pytest.mark.parametrize("numbers", [[1, 2], [0.5, 2.0], np.array([1, 2], np.int32)])
def test_numbers_that_numpy_turned_into_text_for_an_end_are_refused(numbers):
    model = sc.Predictor()
    with pytest.raises(ValueError, match="dtype=object"):
        model.update_many(np.append(numbers, sc.END))
    model.update_many(np.array([*numbers, sc.END], object))
    model.update_many(np.array(["404", sc.END]))
    assert set(model.symbols) == {*numbers, "404", sc.END}


def test_uuids_and_enums_are_symbols_and_keys():
    step, level = enum.StrEnum("Step", "OPEN"), enum.IntEnum("Level", "LOW")
    symbols, key = [step.OPEN, level.LOW, uuid.UUID(int=7)], uuid.UUID(int=1)
    detector, history = sc.SurpriseDetector(), sc.History(by="case")
    detector.update_many(symbols * 9, [key] * 27)
    for symbol in symbols:
        detector.update(symbol, key)
        history.learn_one({"case": key}, symbol)
    model = sc.from_bytes(detector.to_bytes()).model
    assert (model.symbols, model.open_keys) == (symbols, [key])
    assert model.top(key=key)[0][0] == step.OPEN
    stamped = sc.from_bytes(history.to_bytes()).transform_one({"case": key})
    assert stamped["context"] == (sc.START, *symbols)
