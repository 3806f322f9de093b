import csv
import io
import json
import os
import pickle
import pty
import random
import subprocess
import sys
import termios
import uuid
from pathlib import Path
from xml.etree import ElementTree

import numba
import numpy as np
import pytest

import streamctx as sc
from streamctx import tally
from streamctx.cli import COMMANDS, main, modelling, output
from streamctx.events import FORMATS, Batch
from streamctx.locking import lock_state
from streamctx.reports.curve import Curve
from streamctx.reports.recency import Recency
from streamctx.session import Session

BY_CASE = "--symbol activity --by case"
HOSTILE = ['"', "<b>", "=1+1", "\x1b[2J", "$x_$"]
COMMAND = [sys.executable, "-m", "streamctx"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Forty tickets, each Open, Assign, Close, two at a time; and the same with a strange one."""
    monkeypatch.chdir(tmp_path)
    rows = [
        f"T{first + n},{step}\n"
        for first in range(0, 40, 2)
        for step in ("Open", "Assign", "Close")
        for n in (0, 1)
    ]
    Path("events.csv").write_text("case,activity\n" + "".join(rows))
    Path("today.csv").write_text("case,activity\n" + "".join(rows[:12]) + "X,Open\nX,Close\n")
    Path("text.txt").write_text("the cat sat on the mat. " * 40)


@pytest.fixture
def run(capsys):
    """Runs a command line that must succeed, and returns what it printed."""

    def run(line, *more):
        code = main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert code == 0, err
        run.err = err
        return json.loads(out) if "--json" in line and out.count("\n") == 1 else out

    return run


@pytest.fixture
def fail(capsys):
    """Runs a command line that must fail, and returns its message."""

    def fail(line):
        assert main(line.split()) == 1
        message = capsys.readouterr().err.splitlines()[-1]
        assert "Unexpected" not in message
        return message

    return fail


@pytest.fixture
def tickets(run):
    return run(f"learn events.csv {BY_CASE} --complete --state t.sctx --json")


def test_learn_equals_the_python_calls(run):
    facts = run("learn text.txt --state t.sctx --json")
    model = sc.Predictor()
    bits = model.update_many(Path("text.txt").read_text()).mean()
    assert (facts["symbols"], facts["alphabet"], facts["streams"]) == (960, 11, 1)
    assert facts["bits_per_symbol"] == pytest.approx(bits)
    assert sc.load("t.sctx").top(3) == model.top(3)


def test_learn_goes_on_and_remembers_how_to_read(run, tickets):
    assert (tickets["symbols"], tickets["alphabet"], tickets["streams"]) == (160, 4, 40)
    Path("more.jsonl").write_text('{"Case": "Z", "activity": "Open"}\n')
    facts = run("learn more.jsonl --state t.sctx --max-depth 32 --json")
    assert (facts["symbols"], facts["new_symbols"]) == (162, 2)
    facts = run("info t.sctx --json")
    assert (facts["symbols"], facts["alphabet"], facts["reading"]["by"]) == (162, 4, ["case"])
    lines = [" ".join(line.split()) for line in run("info t.sctx").splitlines()]
    assert {"symbols 162", "evicted contexts 0"} <= set(lines)
    assert "symbol=activity" in lines[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("events.csv --max-depth 3", "max_depth=32, not --max-depth 3"),
        ("events.csv --model markov", "holds a Predictor"),
        ("events.csv --order 2", "has no --order"),
        ("events.csv --symbol case", "--symbol activity, but this asks for --symbol case"),
        ("events.csv --quantize 4", "no --quantize"),
        ("text.txt --format chars", "--format csv"),
        ("events.csv missing.csv", "missing.csv: No such file"),
        ("events.csv bad.csv", "bad.csv, line 3 has 3 cells"),
    ],
)
def test_a_failed_run_leaves_the_state_as_it_was(fail, tickets, arguments, message):
    Path("bad.csv").write_text("case,activity\n1,a\n1,a,b\n")
    before = Path("t.sctx").read_bytes()
    assert message in fail(f"learn {arguments} --state t.sctx")
    assert Path("t.sctx").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn events.csv", "--symbol. Its columns are: case, activity."),
        ("learn events.csv --symbol activty", 'no column "activty"'),
        ("learn text.txt --format xml", "no format"),
        ("learn text.txt --encoding klingon", "no encoding"),
        ("learn text.txt --max-depth -1", "max_depth"),
        ("learn text.txt --order 2", "--order needs --model markov"),
        ("learn text.txt --alphabet abc", "text.txt, counting from line 1: 't' is not in"),
        ("learn text.txt --state no/such.sctx", "folder does not exist"),
        ("learn text.txt --state text.txt", "text.txt is not a"),
        ("learn text.txt events.csv", "different formats"),
        ("learn .", "Is a directory"),
        ("learn - --jobs 2", "standard input"),
        ("predict --state none.sctx", "streamctx learn FILE"),
        ("tree", "either files"),
        ("compare text.txt --models lstm", 'no model "lstm"'),
    ],
)
def test_errors_name_the_cause(fail, line, message):
    assert message in fail(line)


@pytest.mark.parametrize(
    "line", ["lurn", "learn", "predict a", "score a --plot b.txt", "score a --csv --json"]
)
def test_wrong_usage_exits_with_2(line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())


def test_bad_lines_can_be_skipped(run):
    Path("bad.csv").write_text("case,activity\n" + "1,a\n2\n" * 12)
    assert run(f"learn bad.csv {BY_CASE} --skip-bad --json")["symbols"] == 12
    assert run.err.count("has 1 cell") == 10
    assert "Skipped 12 bad lines" in run.err


def test_a_second_writer_is_refused(fail, tickets):
    with lock_state("t.sctx"):
        assert "Another process" in fail("learn events.csv --state t.sctx")
        assert "Another process" in fail("merge t.sctx t.sctx --state t.sctx")


def test_predict(run, tickets):
    assert run("predict --state t.sctx --json")["next"][0]["symbol"] == "Open"
    result = run("predict Open --state t.sctx --top 1 --horizon 3 --rest --json")
    assert [row["symbol"] for row in result["forecast"]] == ["Assign", "Close", "<END>"]
    assert result["rest"] == ["Assign", "Close", "<END>"]
    assert run("predict --state t.sctx --midway Assign").splitlines()[1].startswith("Close")
    run("predict --state t.sctx Opne")
    assert 'Did you mean "Open"?' in run.err


def test_predict_from_a_file_and_an_open_stream(run, fail):
    line = f"predict --train events.csv {BY_CASE} --json"
    assert run(line, "Open", "Assign")["next"][0]["symbol"] == "Close"
    Path("events.csv").write_text(Path("events.csv").read_text() + "New,Open\n")
    assert run(f"{line} --key New")["next"][0]["symbol"] == "Assign"
    assert 'no open stream "Old"' in fail(f"{line} --key Old")


@pytest.mark.parametrize(
    ("content", "options", "typed", "expected"),
    [
        ("the cat. " * 20, "--format chars", "the c", "a"),
        ("the cat. " * 20, "--format bytes", "the c", ord("a")),
        ("a b c " * 20, "--format words", "a b", "c"),
        (">x\n" + "ACCGT" * 20, "--format fasta", "cc", "G"),
        ('{"s": 1}\n{"s": 2}\n' * 20, "--symbol s", "1", 2),
        ("s,t\n" + "a,x\nb,y\n" * 20, "--symbol s,t", "a,x", ["b", "y"]),
        ("s\n" + "0,5\n9,5\n" * 50, "--symbol s --quantize 2", "0,25", 1),
    ],
    ids=range(7),
)
def test_typed_symbols_are_read_as_the_file_was(run, content, options, typed, expected):
    Path("data").write_text(content)
    run(f"learn data {options} --state t.sctx")
    assert run("predict --state t.sctx --json", typed)["next"][0]["symbol"] == expected


def test_a_model_saved_from_python_works(run):
    model = sc.Predictor()
    model.learn_sequence([1, 2, 3, sc.END] * 9)
    model.save("t.sctx")
    assert run("predict --state t.sctx 1 2 --json")["next"][0]["symbol"] == 3
    assert run("info t.sctx --json")["symbols"] == 36


def test_score_is_frozen_and_starts_new_streams(run):
    run(f"learn events.csv {BY_CASE} --state t.sctx")
    before = Path("t.sctx").read_bytes()
    rows = list(
        csv.DictReader(io.StringIO(run("score today.csv --state t.sctx --per event --csv")))
    )
    keys, symbols = zip(*[line.split(",") for line in Path("today.csv").read_text().split()[1:]])
    expected = sc.load("t.sctx").score(symbols, keys)
    assert [float(row["bits"]) for row in rows] == expected.tolist()
    summary = run("score today.csv --state t.sctx --json")
    assert (summary["bits_per_symbol"], summary["streams"]) == (pytest.approx(expected.mean()), 5)
    assert Path("t.sctx").read_bytes() == before


def test_score_finds_the_strangest(run, tickets):
    event = run("score today.csv --state t.sctx --top 1 --plot events.png --json")
    assert (event["line"], event["stream"], event["symbol"]) == (15, "X", "Close")
    stream = run("score today.csv --state t.sctx --per stream --top 1 --plot streams.svg --json")
    assert (stream["stream"], stream["line"], stream["events"]) == ("X", 14, 3)
    assert (stream["worst_line"], stream["worst_bits"]) == (15, event["bits"])
    assert Path("events.png").read_bytes().startswith(b"\x89PNG")
    assert "line 14, X" in Path("streams.svg").read_text()


def test_streams_without_keys_are_lines_or_records(run):
    Path("s.txt").write_text("a b c\n" * 30)
    Path("new.txt").write_text("a b c\n\na c\na b c\n")
    row = run("score new.txt --train s.txt --format sequences --per stream --top 1 --json")
    assert (row["line"], row["worst_symbol"]) == (3, "c")
    Path("g.fa").write_text(">one\nACGT\n>two\nANC\n")
    rows = map(json.loads, run("score g.fa --per stream --json").splitlines())
    assert [(row["stream"], row["events"]) for row in rows] == [("one", 4), ("two", 2)]


def test_every_line_of_sequences_has_the_same_columns(run):
    Path("s.txt").write_text("a b c\n" * 3)
    printed = run("score s.txt s.txt --format sequences --per stream --csv")
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [(row["line"], row["events"]) for row in rows] == [(line, "4") for line in "123123"]
    assert "stream" not in rows[0]


def test_a_column_without_values_gets_a_warning(run):
    Path("blank.csv").write_text("case,activity\n1,\n2,\n")
    assert run(f"learn blank.csv {BY_CASE} --json")["gaps"] == 2
    assert "Every event of blank.csv is a gap" in run.err


def test_wrong_usage_spells_out_escapes(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["info", "a.sctx", "\x1b[2J.sctx"])
    assert "unrecognized arguments: \\x1b[2J.sctx" in capsys.readouterr().err


def test_sample(run, tickets):
    assert run("sample --state t.sctx --seed 1 --json") == {
        "samples": [["Open", "Assign", "Close", "<END>"]]
    }
    line = "sample --train text.txt -n 20 --count 3 --seed 5"
    assert run(line) == run(line)
    assert [len(each) for each in run(line).splitlines()] == [20] * 3


def test_merge(run, fail, tickets):
    run(f"learn today.csv {BY_CASE} --complete --state u.sctx")
    assert run("merge t.sctx u.sctx --state both.sctx --json")["symbols"] == 160 + 19
    assert run("score today.csv --state both.sctx --json")["streams"] == 5
    assert "both.sctx exists" in fail("merge t.sctx u.sctx --state both.sctx")
    assert run("merge both.sctx u.sctx --state both.sctx --json")["symbols"] == 160 + 38
    run("learn text.txt --state text.sctx")
    assert "different --format" in fail("merge t.sctx text.sctx --state x.sctx")
    run(f"learn today.csv {BY_CASE} --max-depth 2 --state shallow.sctx")
    assert "max_depth" in fail("merge t.sctx shallow.sctx --state x.sctx")
    assert not Path("x.sctx").exists()


def test_a_merged_model_resumes_each_source_that_its_inputs_watched(run):
    run(f"learn today.csv {BY_CASE} --state learned.sctx")
    for name in "events", "today":
        run(f"watch {name}.csv {BY_CASE} --once --state {name}.sctx")
    run("merge learned.sctx events.sctx today.sctx --state all.sctx")
    for name in "events", "today":
        run(f"watch {name}.csv --once --state all.sctx")
        assert "events: 0," in run.err


def test_merge_does_not_guess_between_sources_of_one_name(run):
    for host, name in ("a", "events.csv"), ("b", "today.csv"):
        Path(name).replace("app.csv")  # as on two machines
        run(f"watch app.csv {BY_CASE} --once --state {host}.sctx")
    run("merge a.sctx b.sctx --state new.sctx")
    assert "different places in" in run.err and "app.csv" in run.err
    assert Session(sc.load("new.sctx")).positions() == {}
    run("merge a.sctx b.sctx --state b.sctx")  # its own position still holds
    run("watch app.csv --once --state b.sctx")
    assert run.err.startswith("streamctx: events: 0,")


@pytest.mark.parametrize("kind", modelling.MODELS)
def test_every_model_learns_and_predicts(run, kind):
    run(f"learn events.csv {BY_CASE} --model {kind} --state t.sctx")
    assert run("predict --state t.sctx Open --json")["next"][0]["symbol"] == "Assign"
    assert set(modelling.arguments_of(kind)) - {"by", "use"} <= set(modelling.SETTINGS)


def test_tree(run, tickets):
    model = sc.ContextTree()
    model.learn_sequence(Path("text.txt").read_text())
    assert run("tree text.txt") == f"{model.tree}\n"
    assert run("tree text.txt --json")["leaves"] == len(model.tree)
    run("tree text.txt --output t.dot")
    assert Path("t.dot").read_text() == model.tree.to_dot()
    champions = run("tree text.txt --champions --output path.png --json")["champions"]
    assert [row["leaves"] for row in champions] == list(map(len, model.champions()))
    assert run("tree --state t.sctx --json")["leaves"] > 1
    assert run("tree --state t.sctx --n-contexts 1 --json")["leaves"] == 1
    assert run("tree text.txt --model ctw --max-depth 2 --json")["depth"] <= 2


def test_compare_scores_every_model_under_one_alphabet(run):
    result = run("compare text.txt --plot curves.svg --json")
    rows = {row["model"]: row for row in result["models"]}
    assert len(rows) == 9  # one long stream has no use for session-kNN
    assert all(name in Path("curves.svg").read_text() for name in rows)
    text = Path("text.txt").read_text()
    report = sc.evaluate(sc.MarkovChain(1, alphabet=sorted(set(text))), text)
    found = [rows["order-1"][name] for name in ("bits_per_symbol", "accuracy", "top3")]
    assert found == pytest.approx([report.bits, report.accuracy, report.top3])
    assert rows["predictor"]["bits_per_symbol"] < report.bits


@pytest.mark.parametrize("layout", ["keys", "lines", "one stream"])
def test_holdout_is_frozen_and_unseen(run, layout):
    rng = random.Random(0)
    streams = [rng.choices("abc", k=5) for _ in range(20)]
    if layout == "keys":
        rows = [f"{key},{stream[at]}\n" for at in range(5) for key, stream in enumerate(streams)]
        content, options = "case,activity\n" + "".join(rows), BY_CASE
        train = [(s[at], k) for at in range(5) for k, s in enumerate(streams) if k % 4 != 3]
        test = [(symbol, key) for key in range(3, 20, 4) for symbol in streams[key]]
    elif layout == "lines":
        content, options = "\n".join(map(" ".join, streams)), "--format sequences"
        train = [(s, 0) for k, each in enumerate(streams) if k % 4 != 3 for s in [*each, sc.END]]
        test = [(symbol, 0) for stream in streams[3::4] for symbol in [*stream, sc.END]]
    else:
        content, options = "".join(map("".join, streams)), ""
        train, test = [(s, 0) for s in content[:75]], [(s, 0) for s in content[75:]]
    Path("data").write_text(content)
    result = run(f"compare data {options} --holdout 25% --models predictor --json")
    model = sc.Predictor(alphabet=[*"abc", sc.END][: result["alphabet"]])
    model.update_many(*zip(*train))
    assert result["symbols"] == len(test)
    assert result["models"][0]["bits_per_symbol"] == pytest.approx(model.score(*zip(*test)).mean())


@pytest.mark.parametrize("n_symbols", [3, 40])
def test_the_recency_baseline_is_a_distribution(n_symbols):
    past = random.Random(0).choices(range(n_symbols), k=200)
    model = Recency(n_symbols)
    model.evaluate(past, None)
    reports = [model.evaluate([*past, each], None, learn=False) for each in range(n_symbols)]
    assert sum(2 ** -report.surprises[-1] for report in reports) == pytest.approx(1)
    assert reports[past[-1]].ranks[-1] == 0


def test_a_curve_keeps_means_and_peaks():
    values, curve = np.random.default_rng(0).random(10_000), Curve()
    for part in np.array_split(values, 7):
        curve.extend(part)
    points = curve.points()
    assert points["peak"] == pytest.approx(values.reshape(-1, curve.width).max(axis=1))
    assert points["mean_so_far"][-1] == pytest.approx(values.mean())


def test_very_many_streams_are_estimated(monkeypatch):
    monkeypatch.setattr(tally, "EXACT_KEYS", 2000)
    totals, batch = tally.Tally(), Batch(["a"] * 50_000, list(range(50_000)), range(50_000))
    list(totals.counting_streams([batch, batch]))
    assert totals.streams == pytest.approx(50_000, rel=0.1)


def test_hostile_symbols_stay_text(run):
    with open("h.csv", "w", newline="") as file:
        csv.writer(file).writerows([["s", "k"], *[[each, "@x\x07"] for each in HOSTILE] * 30])
    run("learn h.csv --symbol s --by k --model tree --state t.sctx")
    for line in (
        "predict --state t.sctx --rest",
        "sample --state t.sctx",
        "tree --state t.sctx",
        "score h.csv --state t.sctx --per event",
    ):
        printed = run(line)
        assert printed.replace("\n", "").isprintable()
        assert all(each in printed for each in ["<b>", "\\x1b[2J"])
    rows = list(csv.DictReader(io.StringIO(run("score h.csv --state t.sctx --per event --csv"))))
    assert [row["symbol"] for row in rows[:4]] == ['"', "<b>", "'=1+1", "\\x1b[2J"]
    assert rows[0]["stream"] == "'@x\\x07"
    run("score h.csv --symbol s --top 8 --plot s.svg")
    run("tree --state t.sctx --output t.svg")
    for name in "s.svg", "t.svg":
        assert not [each for each in ElementTree.parse(name).iter() if each.tag.endswith("}b")]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    printed = capsys.readouterr().out
    assert f"streamctx {command} " in printed.partition("example")[2]
    assert command != "learn" or all(name in printed for name in FORMATS)


def test_help_loads_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "examples:" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "numba", "river"))


def test_compiling_is_announced_once(capsys):
    with output.compile_notice():
        assert not capsys.readouterr().err
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_closed_pipe_is_silent(run):
    run("learn text.txt --state t.sctx")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    line = ["score", "-", "--state", "t.sctx", "--per", "event"]
    with subprocess.Popen(COMMAND + line, **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"the cat" * 2000)
        process.stdin.close()
        errors = [line for line in process.stderr if b"Compiling" not in line]
    assert (errors, process.returncode) == ([], 141)


def test_progress_shows_on_a_terminal_alone(run, monkeypatch):
    run("learn text.txt")
    assert "%" not in run.err
    monkeypatch.setattr(output, "BAR_DELAY", 0)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with open(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        run("learn text.txt")
        assert b"%" in os.read(ours, 4096)
    os.close(ours)


def test_predict_recommends_for_typed_and_listed_sessions(run):
    Path("old.txt").write_text("tent mat\n" * 30 + "tent stove\n" * 10 + "tent\n" * 60)
    Path("new.txt").write_text("tent\n\ntent kayak\n")
    run("learn old.txt --format sequences --state s.sctx")
    ask = "predict --state s.sctx --top 2 --exclude END --json"
    result = run(f"{ask} tent --horizon 1")
    for table in "next", "forecast":
        assert [row["symbol"] for row in result[table]] == ["mat", "stove"]
    first, second = map(json.loads, run(f"{ask} --open new.txt").splitlines())
    assert (first["stream"], first["next"], first["next_2"]) == (1, "mat", "stove")
    assert second["stream"] == 3 and 'never seen "kayak"' in run.err


def test_json_spells_out_a_uuid(run):
    model = sc.Predictor()
    model.learn_sequence([uuid.UUID(int=7), sc.END] * 5)
    model.save("s.sctx")
    symbols = [row["symbol"] for row in run("predict --state s.sctx --json")["next"]]
    assert symbols == [str(uuid.UUID(int=7)), "<END>"]


@pytest.mark.parametrize("command", ["segment", "diff today.csv", "classify --train"])
def test_commands_that_use_no_fields_refuse_them(command, fail):
    assert "Leave out --with" in fail(f"{command} events.csv --symbol activity --with case")


def test_joined_batches_keep_a_source_for_each_event():
    mixed = Batch("ab", source=["x", "y"])
    assert Batch.joined([mixed, Batch("c", source="z")]).source == ["x", "y", "z"]
    assert Batch.joined([mixed, mixed]).source == ["x", "y", "x", "y"]


def test_long_keys_are_counted_without_being_kept():
    totals = tally.Tally()
    keys = [f"{n % 500:02000}" for n in range(1000)]
    list(totals.counting_streams([Batch(["a"] * 1000, keys, range(1000))]))
    assert totals.streams == 500 and len(pickle.dumps(totals)) < 20_000


def write_orders():
    rows = [(n, step, 7 + n * n % 7 % 2) for n in range(300) for step in ("Order", "")]
    rows = [(n, step or ("Ship", "Refund")[depot - 7], depot) for n, step, depot in rows]
    lines = [",".join(map(str, row)) for row in [("case", "activity", "depot"), *rows]]
    Path("orders.csv").write_text("\n".join(lines))
    Path("open.csv").write_text("case,activity,depot\nx,Order,7\ny,Order,8\n")
    return zip(*rows)


def test_a_model_from_python_is_asked_with_its_fields(run):
    cases, steps, depots = write_orders()
    model = sc.Predictor()
    model.learn_sequence(steps, cases, end=True, fields={"depot": depots}, times=range(600))
    assert (model.field_kinds, model.has_times) == ({"depot": str}, True)
    model.save("orders.sctx")
    rows = run(f"predict --state orders.sctx --open open.csv {BY_CASE} --csv").splitlines()[1:]
    assert [row.split(",")[2] for row in rows] == ["Ship", "Refund"]
    assert "--time" in run.err and '--with ""' in run.err
    run(f"watch open.csv {BY_CASE} --once --state orders.sctx")
    assert "--time" not in run.err
    rows = run("predict --state orders.sctx --open open.csv --csv").splitlines()[1:]
    assert [row.split(",")[2] for row in rows] == ["Ship", "Refund"]


def test_diff_takes_a_state_that_was_taught_fields(run):
    write_orders()
    run(f"learn orders.csv {BY_CASE} --complete --with depot --state orders.sctx")
    assert not sc.load("orders.sctx").has_times
    assert "Nothing changed" in run("diff orders.sctx orders.csv")
