"""The fast way from bytes to slots gives what the careful way does."""

import json
import random

import numpy as np
import pytest

import streamctx as sc
from streamctx import index
from streamctx.coded import Coded, Pool
from streamctx.events import Recipe, line_parser
from streamctx.events.formats import delimited, records, spans
from streamctx.live import FileSource, Watcher
from streamctx.symbols import checked, plain_sizes

VALUES = ["a", " a", "b\n", "", "é", "e\u0301", '"', "\\", "x" * 40, "\ud800", 7, -0.5, 1e30, 2**70]
VALUES += [None, True, False, [], {}, [1, [{"s": "]"}], {}], {"s": 1, "k": {"": [None]}}]


def outcome(recipe, blocks):
    parser, first, found = line_parser(recipe, "log"), 1, []
    for lines in blocks:
        batch = parser.parse(lines, first)
        found.append((repr(batch.symbols), repr(batch.keys), batch.times, batch.problems))
        first += len(lines)
    return found


def careful_outcome(monkeypatch, recipe, blocks):
    for module in records, delimited:
        monkeypatch.setattr(module, "data_of", lambda lines: None)
    return outcome(recipe, blocks)


def mangled(rng, line, letters):
    at = rng.randrange(len(line))
    return line[:at] + rng.choice(["", *letters]) + line[at + rng.randrange(2) :]


@pytest.mark.parametrize("symbol", ["s", "in.s"])
def test_json_is_read_alike_whether_whole_or_damaged(monkeypatch, symbol):
    rng = random.Random(0)

    def line():
        record = {"t": rng.choice([5, 2.5, None, "6"]), "s": rng.choice(VALUES[:17])}
        record |= {"k": rng.choice(VALUES), "in": {"s": rng.choice(VALUES), "n": -10.25e-7}}
        text = json.dumps(record, ensure_ascii=rng.random() < 0.7, indent=rng.choice([None, "\t"]))
        text = text.replace("\n", "")
        return mangled(rng, text, '{}[]",:\\ \t0.eu-x') if rng.random() < 0.6 else text

    recipe = Recipe("jsonl", symbol=symbol, by="k", time="t")
    blocks = [[line() for _ in range(rng.choice([1, 1, 2]))] for _ in range(2500)]
    monkeypatch.setattr(spans, "POOLED", 8)
    assert outcome(recipe, blocks) == careful_outcome(monkeypatch, recipe, blocks)


@pytest.mark.parametrize("times", [["5", "2.5", "007", '"1,5"'], ["2024-01-31T09:30:00.25Z"]])
def test_csv_is_read_alike_whether_whole_or_damaged(monkeypatch, times):
    rng = random.Random(0)
    cells = ["a", " a ", '"a"', '"a,b"', '"a""b"', "", "\u3000", "é", "s", "k", "x" * 40]

    def line():
        text = ",".join([*rng.choices(cells, k=3), rng.choice(times)])
        text = rng.choice([text] * 8 + ["s,k,x,t", " ,,,"])
        return mangled(rng, text, '", -') if rng.random() < 0.2 else text

    recipe = Recipe("csv", symbol="s", by="k", time="t")
    blocks = [["s,k,x,t"], *([line() for _ in range(rng.choice([1, 2]))] for _ in range(1000))]
    monkeypatch.setattr(spans, "POOLED", 8)
    assert outcome(recipe, blocks) == careful_outcome(monkeypatch, recipe, blocks)


def test_objects_that_share_or_span_lines_are_bad_lines():
    parser = line_parser(Recipe("jsonl", symbol="s"), "log")
    for lines in ['{"s":1}{"s":2}'], ['{"s":1} {"s":2}', '{"s":3,"x":{}', "}"]:
        batch = parser.parse(lines)
        assert (batch.symbols, len(batch.problems)) == ([], len(lines))


@pytest.mark.parametrize("name", ['a"b', "Memory\\Free", "a\tb"])
def test_a_field_may_have_a_name_that_json_escapes(name):
    parser = line_parser(Recipe("jsonl", symbol=name), "log")
    assert parser.parse([json.dumps({name: "x"})]).symbols == ["x"]


def test_ordinary_lines_take_the_fast_way():
    line = json.dumps({"a": {"b": "é\t"}, "k": 7, "t": "2024-01-31 09:30", "x": [1e9, {}, None]})
    parser = line_parser(Recipe("jsonl", symbol="a.b", by="k", time="t"), "log")
    batch = [parser.parse_bytes(line.encode() + b"\r\n") for _ in range(2)][-1]
    assert list(map(type, [batch.symbols, batch.keys, batch.times])) == [Coded, Coded, np.ndarray]
    assert (batch.symbols, batch.keys, batch.texts[0]) == (["é"], [7], line)


def test_times_in_numbers_are_rounded_as_python_does():
    rng = random.Random(0)
    wholes = (rng.randrange(10 ** rng.randrange(1, 16)) for _ in range(20_000))
    times = [f"{whole}.{rng.randrange(10 ** rng.randrange(1, 10))}" for whole in wholes]
    parser = line_parser(Recipe("csv", symbol="s", time="t"), "log")
    parser.parse(["s,t", "a,0.5"])
    batch = parser.parse_bytes("".join(f"a,{time}\n" for time in times).encode())
    assert batch.times.tolist() == list(map(float, times))


def test_plain_sizes_are_those_of_checked():
    for values in ["", "abc"], [0, -1, 127, 128, -(2**70)]:
        assert plain_sizes(values).tolist() == [checked(value)[1] for value in values]
    for values in ["é"], ["a", 1], [True], [sc.END], ["x" * 2**20]:
        assert plain_sizes(values) is None


@pytest.mark.parametrize("most_in_first", [30, 10_000])
def test_coded_keys_follow_streams_that_end_or_are_evicted(monkeypatch, most_in_first):
    monkeypatch.setattr(index, "MOST_IN_FIRST", most_in_first)
    rng = np.random.default_rng(0)
    pools = [Pool(601), Pool(601)]
    for pool in pools:
        pool.extend([f"k{n}" for n in rng.integers(400, size=600)])  # some are there twice
    one_by_one, as_lists, coded = (sc.MarkovChain(2, max_size=0.08) for _ in range(3))
    for turn in range(20):
        keys = Coded(pools[turn // 5 % 2], rng.integers(1, 601, 300))
        symbols = [sc.END if n == 0 else n for n in rng.integers(5, size=300).tolist()]
        expected = list(map(one_by_one.update, symbols, keys))
        assert coded.update_many(symbols, keys).tolist() == expected
        assert as_lists.update_many(symbols, list(keys)).tolist() == expected
    assert coded.open_keys == one_by_one.open_keys
    assert coded.to_bytes() == one_by_one.to_bytes()


@pytest.mark.parametrize("most_in_first", [30, 10_000])
def test_keys_come_and_go_in_bulk_as_they_do_one_by_one(monkeypatch, most_in_first):
    monkeypatch.setattr(index, "MOST_IN_FIRST", most_in_first)
    rng = np.random.default_rng(0)
    one_by_one, bulk = sc.MarkovChain(2), sc.MarkovChain(2)
    kinds = [np.array, np.array, np.ndarray.tolist, lambda keys: [*map(str, keys[1:]), None]]
    kinds += [np.negative, lambda keys: (-keys).astype(np.uint64), lambda keys: keys << 55]
    for kind in kinds * 2:
        keys = kind(rng.integers(400, size=600))
        symbols = [sc.END if n == 0 else n for n in rng.integers(3, size=600).tolist()]
        expected = list(map(one_by_one.update, symbols, keys))
        assert bulk.update_many(symbols, keys).tolist() == expected
    assert bulk.to_bytes() == one_by_one.to_bytes()


def test_a_watcher_reports_alike_either_way(monkeypatch, tmp_path):
    rng, steps, log = random.Random(0), {}, tmp_path / "app.jsonl"
    with open(log, "w") as file:
        for time in range(12_000):
            key = f"r{time // 8 + rng.randrange(40)}"
            steps[key] = (steps.get(key, 0) + 1 + (rng.random() < 0.002)) % 6
            print(json.dumps({"k": key, "s": f"s{steps[key]}", "t": time}), file=file)

    def watched():
        watcher, reports = Watcher(end="s0"), []
        watcher.run(FileSource(log, follow=False, symbol="s", by="k", time="t"), reports.append)
        return reports, watcher.model.to_bytes()

    monkeypatch.setattr("streamctx.live.logs.log.BLOCK", 20_000)
    monkeypatch.setattr(spans, "POOLED", 500)
    monkeypatch.setattr(spans, "MOST_POOLED", 600)
    reports, state = watched()
    monkeypatch.setattr(records, "data_of", lambda lines: None)
    assert reports and (reports, state) == watched()
