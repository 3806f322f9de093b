"""The watch command, with real processes, signals and a Redis server."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from following import PASSWORD, Cluster, Server, wait_for

import streamctx as sc
from streamctx.cli import main
from streamctx.live import FileSource
from streamctx.session import Session

COMMAND = [sys.executable, "-c", "import sys, streamctx.cli as c; sys.exit(c.main())", "watch"]
FIELDS = ["--symbol", "event", "--by", "request"]
OPTIONS = [*FIELDS, "--end", "done", "--idle", "300", "--alarm-rate", "1%", "--json"]


def records(n):
    rng = random.Random(0)
    names = rng.choices(["a", "b", "c", "d", "done"], [50, 25, 12, 1, 10], k=n)
    return [{"event": e, "request": f"r{i // 50 + rng.randrange(9)}"} for i, e in enumerate(names)]


def jsonl(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def routine(n):
    return [{"event": e, "request": r} for r in range(n) for e in ("open", "work", "done")]


def n_events(state):
    return sc.load(state).attachments["watch"]["counts"]["events"] if state.exists() else 0


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main(["watch", *map(str, arguments)])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(*arguments, **streams):
            streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
            process = subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **streams)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


def kill_20_times(source, items, add, start, folder, *options):
    """Each kill comes at a random moment while events arrive, and saves are frequent."""
    rng, state = random.Random(0), folder / "killed.sctx"
    outputs = [folder / f"{number}.out" for number in range(20)]
    for number, path in enumerate(outputs):
        saved, part = n_events(state), items[number * 2000 :][:2000]
        add(part[:100])
        with open(path, "w") as file:
            process = start(source, *options, "--state", state, "--save-every", 0.02, stdout=file)
        wait_for(lambda: n_events(state) > saved or process.poll())  # noqa: B023
        last = rng.randrange(1, 20)
        for piece in range(1, 20):
            add(part[piece * 100 :][:100])
            if piece <= last:
                time.sleep(rng.random() / 100)
            if piece == last:
                process.kill()
        assert process.wait() == -signal.SIGKILL, process.stderr.read()
    add(items[40_000:])
    return state, outputs


def survives_20_kills(source, add, start, run, folder):
    items = records(42_000)
    state, outputs = kill_20_times(source, items, add, start, folder, *OPTIONS)
    rest = run(source, "--state", state, "--once", "--json")[1]
    unbroken = run(source, *OPTIONS, "--state", folder / "unbroken.sctx", "--once")[1]
    printed = {line for path in outputs for line in path.read_text().split("\n")[:-1]}
    assert printed | set(rest.splitlines()) == set(unbroken.splitlines())
    assert unbroken.count('"alarm"') > 150 and '"incident",' in unbroken
    assert n_events(state) == len(items)
    assert state.read_bytes() == (folder / "unbroken.sctx").read_bytes()


def test_killed_while_following_a_file(start, run, tmp_path):
    log = tmp_path / "app.jsonl"

    def add(items):
        text = jsonl(items)
        with open(log, "a") as file:
            file.write(text[:1001])
            file.flush()
            file.write(text[1001:])

    survives_20_kills(log, add, start, run, tmp_path)


def test_killed_while_following_redis(server, start, run, tmp_path):
    survives_20_kills(server.url, server.add, start, run, tmp_path)


def test_killed_while_following_kafka(start, run, tmp_path):
    """Partitions interleave as they please, so the bytes differ. The counts must not."""
    items = [f"m{number % 997}" for number in range(42_000)]
    options = "--format", "lines", "--model", "markov", "--order", 0, "--learn", "all"
    with Cluster() as cluster:
        state, _ = kill_20_times(cluster.url, items, cluster.add, start, tmp_path, *options)
        assert "lost" not in run(cluster.url, "--state", state, "--once")[2]
        assert cluster.committed() == [10_500] * 4
    model, expected = sc.load(state), sc.MarkovChain(0)
    expected.update_many(items)
    assert model.n_seen == len(items)
    assert model.score(items[:997]) == pytest.approx(expected.score(items[:997]))


def test_kafka_commits_only_what_is_saved_and_keeps_its_secrets(start, run, tmp_path):
    state, config = tmp_path / "app.sctx", tmp_path / "kafka.properties"
    config.write_text(f"sasl.username = me\nsasl.password = {PASSWORD}\n")
    with Cluster() as cluster:
        cluster.add(map(json.dumps, routine(4)))
        options = cluster.url, *FIELDS, "--kafka-config", config, "--kafka-group", "ours"
        code, out, errors = run(*options, "--once")
        assert code == 0 and max(cluster.committed("ours")) < 0
        process = start(*options, "--state", state, "--save-every", 0)
        wait_for(lambda: cluster.committed("ours") == [3] * 4 or process.poll())
        assert n_events(state) == 12
        process.terminate()
        assert PASSWORD not in out + errors + "".join(process.communicate())
    assert process.returncode == 0 and PASSWORD.encode() not in state.read_bytes()


def test_several_files_are_told_apart_in_reports(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, text in ("a", jsonl(routine(500))), ("b", ""):
        os.mkdir(folder)
        (tmp_path / folder / "app.jsonl").write_text(text)
    options = "*/app.jsonl", *FIELDS, "--end=done", "--state=app.sctx", "--once", "--json"
    run(*options)
    (tmp_path / "b/app.jsonl").write_text(jsonl([{"event": "hack", "request": "x"}]))
    reports = map(json.loads, run(*options)[1].splitlines())
    assert [each["position"] for each in reports if each["kind"] == "alarm"] == ["b/app.jsonl:1"]
    assert "events: 0," in run("b/app.jsonl", "a/app.jsonl", *options[1:])[2]
    assert "No file matches" in run("c/*.jsonl", *options[1:])[2]
    assert "Only files" in run("-", *options)[2]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_standard_input_answers_at_once_and_saves_on_a_signal(number, start, run, tmp_path):
    state = tmp_path / "app.sctx"
    process = start("-", *FIELDS, "--end", "done", "--state", state, "--json")
    process.stdin.write(jsonl([*routine(500), {"event": "hack", "request": "x"}]))
    process.stdin.flush()
    alarm = json.loads(process.stdout.readline())
    assert alarm["bits"] > alarm["threshold"] and alarm["expected"][0][0] == "open"
    shown = [alarm[name] for name in ("kind", "position", "key", "symbol", "context", "new")]
    assert shown == ["alarm", 1501, "x", "hack", ["<START>"], True]
    code, _, errors = run("-", "--state", state)
    assert code == 1 and "Another process is writing" in errors
    process.send_signal(number)
    assert process.wait() == 0 and n_events(state) == 1501


def test_text_output_timeouts_and_bad_lines(run, tmp_path):
    log, state = tmp_path / "app.jsonl", tmp_path / "app.sctx"
    odd = [{"event": "\x1b[2J", "request": "\x1b[31m"}]
    log.write_text(jsonl(routine(500)) + "oops\n" + jsonl(odd + routine(5)) + '{"event": "op')
    code, out, errors = run(log, *FIELDS, "--end=done", "--idle=5", "--state", state, "--once")
    alarm, line, opened, timeout, _ = out.splitlines()
    assert json.loads(line) == odd[0] and opened.endswith(r"opened: new \x1b[2J after <START>")
    assert code == 0 and alarm.startswith(r"1502: alarm in \x1b[31m: \x1b[2J (new), ")
    assert "after <START>; expected open" in alarm
    assert timeout.startswith(r"1508: timeout in \x1b[31m: nothing after \x1b[2J; expected")
    assert "line 1501 is not one whole JSON object" in errors and "skipped: 1." in errors
    assert "left for the next run" in errors
    assert "events: 0," in run(log, "--state", state, "--once")[2]
    assert "events: 1,516," in run(log, "--state", state, "--once", "--rewind")[2]


def test_a_learned_state_is_watched_frozen_and_stays_usable(run, tmp_path):
    old, new, state = tmp_path / "old.jsonl", tmp_path / "new.jsonl", str(tmp_path / "app.sctx")
    old.write_text(jsonl(routine(300)))
    new.write_text(jsonl([*routine(300), {"event": "work", "request": "x"}]))
    assert main(["learn", str(old), *FIELDS, "--complete", "--state", state]) == 0
    _, out, _ = run(new, "--state", state, "--learn", "none", "--end", "done", "--once")
    assert "901: alarm in x: work" in out
    run(old, "--state", state, "--once")
    assert sc.load(state).n_seen == 1200
    assert main(["predict", "--state", state, "open"]) == main(["info", state]) == 0


def test_event_time_and_a_numeric_end_symbol(run, tmp_path):
    log, state = tmp_path / "app.jsonl", tmp_path / "app.sctx"

    def add(*rows):
        with open(log, "a") as file:
            file.write(
                jsonl({"event": e, "request": r, "t": f"2024-01-31T{t}"} for e, r, t in rows)
            )

    add((1, "a", "09:00"), (1, "b", "09:00"), (200, "b", "09:01"))
    run(log, *FIELDS, "--end=200", "--idle-time=5m", "--time=t", "--state", state, "--once")
    add((1, "c", "09:05"), (1, "c", "09:06"))
    out = run(log, "--state", state, "--once")[1]
    assert out.startswith("5 at 2024-01-31 09:06:00: timeout in a: nothing for 6.0m after 1; exp")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--symbol evnt", "Every line was bad"),
        ("--symbol event --per stream", "give --end or --idle"),
        ("--symbol event --idle-time 5", "needs --time"),
        ("--symbol event --learn none", "learned nothing"),
        ("--symbol event --encoding utf-16", "iconv"),
        ("--symbol event --alarm-rate 90%", "alarm_rate must be"),
        ("--format fasta", "not read line by line"),
    ],
)
def test_a_mistake_is_named_and_saves_nothing(options, message, run, tmp_path):
    log, state = tmp_path / "app.jsonl", tmp_path / "app.sctx"
    log.write_text(jsonl(routine(3)))
    code, _, errors = run(log, "--state", state, "--once", *options.split())
    assert code == 1 and message in errors and not state.exists()


@pytest.mark.parametrize(
    "text, message",
    [
        ("evnt,request\na,1\n", 'has no column "event"'),
        ("evnt,request\n" + "a,1\n" * 100, 'has no column "event"'),
        ("event,request\ra,1\r", "CR alone"),
    ],
    ids=["short", "long", "cr"],
)
def test_a_table_that_cannot_be_read_says_why(text, message, run, tmp_path):
    log, state = tmp_path / "app.csv", tmp_path / "app.sctx"
    log.write_text(text)
    code, _, errors = run(log, *FIELDS, "--state", state, "--once")
    assert code == 1 and message in errors and not state.exists()


def test_a_lost_connection_is_retried(server, start, tmp_path):
    state = tmp_path / "app.sctx"
    process = start(server.url, *FIELDS, "--state", state, "--save-every", 0)
    server.add(routine(10))
    wait_for(lambda: n_events(state) == 30)
    server.client.save()
    server.stop()
    while "Trying again" not in (errors := process.stderr.readline()):
        assert errors
    server.start()
    bad, *_ = server.add([{"other": b"\xff"}, *routine(10)])
    wait_for(lambda: n_events(state) == 60)
    process.terminate()
    errors += process.communicate()[1]
    assert process.returncode == 0 and f'entry {bad} has no field "event"' in errors
    assert PASSWORD not in errors and PASSWORD.encode() not in state.read_bytes()


def test_no_error_shows_a_password(server, run, monkeypatch):
    place = f"127.0.0.1:{server.port}"
    for url, message in [
        (f"redis://:hidden@{place}/events", "Cannot read"),
        (f"redis://{place}/events?password=hidden", "Cannot read"),
        (f"redis://:hidden@{place}", "address is"),
        (f"redis://:hidden@{place}/0", "address is"),
        (f"redis://:hidden/x@{place}/events", "address is"),
        (f"redis://:hidden#x@{place}/events", "address is"),
        (f"redis://{place}/hidden@{place}/events", "address is"),
        (f"reddis://:hidden@{place}/events", "address is"),
    ]:
        code, out, errors = run(url, *FIELDS)
        assert code == 1 and message in errors and "hidden" not in out + errors
    monkeypatch.setitem(os.environ, "REDISCLI_AUTH", PASSWORD)
    server.add(routine(1))
    assert "events: 3," in run(f"redis://{place}/0/events", *FIELDS, "--once")[2]


def test_a_partition_that_is_ahead_times_out_no_stream_of_another(run):
    def timed(name, start, step):
        events = [(f"{name}{r}", e) for r in range(4000) for e in ("open", "work", "done")]
        rows = (
            {"request": r, "event": e, "t": start + i * step} for i, (r, e) in enumerate(events)
        )
        return list(map(json.dumps, rows))

    with Cluster() as cluster:
        slow, fast = timed("s", 1.7e9, 1), timed("f", 1.7e9 + 50_000, 2)
        for start in range(0, 12_000, 1000):  # each lot ends amid a stream
            cluster.add(slow[start:][:1000], partition=0)
            cluster.add(fast[start:][:1000], partition=1)
        options = "--end=done", "--time=t", "--idle-time=10s", "--once"
        code, out, errors = run(cluster.url, *FIELDS, *options)
    assert (code, out) == (0, "") and "events: 24,000" in errors and "Ignored" not in errors


def test_options_that_would_do_nothing_are_refused(tmp_path, run):
    log = tmp_path / "app.jsonl"
    log.write_text(jsonl(routine(5)))
    code, _, errors = run(log, *FIELDS, "--with", "request", "--once")
    assert code == 1 and "Leave out --with" in errors
    code, _, errors = run("-", *FIELDS, "--rotated-in", tmp_path)
    assert code == 1 and "--rotated-in needs" in errors
    code, _, errors = run(log, "--symbol", "event,request", "--end", "done", "--once")
    assert code == 1 and "--end needs a value for each of event,request" in errors
    with pytest.raises(ValueError, match="Leave out fields="):
        FileSource(log, symbol="event", fields=["request"])


def test_a_model_that_was_taught_fields_is_watched_without_them(tmp_path, run):
    past, log, state = tmp_path / "past.jsonl", tmp_path / "app.csv", tmp_path / "app.sctx"
    past.write_text(jsonl(each | {"who": "x"} for each in routine(5)))
    log.write_text("event,request\nopen,7\nwork,7\n")
    assert main(["learn", str(past), *FIELDS, "--with", "who", "--state", str(state)]) == 0
    code, _, errors = run(log, "--state", state, "--once")
    assert code == 0 and "taught --with who" in errors and n_events(state) == 2
    assert Session(sc.load(state)).reader().recipe.fields == ("who",)
