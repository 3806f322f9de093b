"""Raw logs: templates, times, keys and stack traces."""

import datetime
import gzip
import json
import random
import tracemalloc

import msgpack
import pytest

import streamctx as sc
from bench.logs import grouping_accuracy
from streamctx.cli import main
from streamctx.events import Recipe, line_parser, read
from streamctx.kernels.templates import MAX_TEMPLATE

template = sc.Templates().update


def parsed(text, **options):
    return line_parser(Recipe("log", **options), "app.log").parse(text.splitlines())


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (
            "2024-01-31 09:30:00,123 INFO ready",
            "2025-12-01 23:00:59,000 INFO ready",
            "* INFO ready",
        ),
        ("Jan  1 09:30:00 web cron[1]: go", "Feb 11 09:30:00 db2 cron[77]: go", "* cron[*]: go"),
        ("took 5 ms", "took 1.5 s", "took *"),
        ("read /var/a.txt", "read notes.txt", "read *"),
        ("from 10.0.0.1:80 to [fe80::ab:cd]", "from example.com to [a@b.org]", "from * to [*]"),
        ("commit deadbeef", "commit 0a1b2c3d", "commit *"),
        ("hit key=aef", "hit key=a1f", "hit key=*"),
        ("ids [1, 2, 3]", "ids [4]", "ids [*]"),
        ("peer 10.0.0.1 (a.com) left", "peer 10.0.0.2 () left", "peer * left"),
        ("api [req-1 - -] done", "api [-] done", "api [*] done"),
        ("user ada logged in", "user grace logged in", "user * logged in"),
        ("paid order_id=abc", "paid order_id=7", "paid order_id=*"),
        ("\x1b[31mERROR\x1b[0m  job\t7", "ERROR job 8\r", "ERROR job *"),
        ("用户12登录", "用户345登录", "用户*登录"),
    ],
)
def test_what_varies_becomes_a_star(one, other, expected):
    assert template(one) == template(other) == expected


@pytest.mark.parametrize(
    "line",
    [
        "09:30:00 job 7 {}",
        "09:30:00 job-7:{}",
        "09:30:00 user {} at 5",
        "09:30:00 status={} id=5",
        "09:30:00 order.payment.{} 5",
        "Jan  1 09:30:00 {} backup: done",
        '{{"time": 5, "result": "{}"}}',
    ],
)
def test_outcomes_stay_apart(line):
    assert template(line.format("succeeded")) != template(line.format("failed"))


def test_server_errors_and_exceptions_stay_apart():
    request = '10.0.0.1 - - [31/Jan/2024:09:30:00 +0000] "GET /a HTTP/1.1" {} 512'
    assert len({template(request.format(status)) for status in (200, 304, 500)}) == 2
    assert template("GET /a 200 5ms") != template("GET /a 503 5ms")
    assert template("09:30:00 E41") != template("09:30:00 E42")
    assert template("got java.io.IOException") != template("got java.io.EOFException")


def test_a_line_of_one_word_stays_as_it_is():
    words = ["E42", "17", "api:v2", "/index.html", "click(3)", "Jan", "é1"]
    assert sc.Templates().update_many([f" {word} " for word in words]) == words


def test_the_transformer():
    templates = sc.from_bytes(sc.Templates(on="message").to_bytes())
    x = {"message": "job 7 done", "host": "web 1"}
    assert templates.transform_one(x) == x | {"message": "job * done"}
    assert templates.update_many([None, float("nan"), " ", "a\nb 1"]) == [None, None, None, "a b *"]
    with pytest.raises(TypeError, match="lines of text"):
        templates.update(b"job 7")


def test_junk_and_long_lines_give_short_templates_however_they_are_cut():
    rng = random.Random(0)
    pieces = [*"\x00\x1b[]().:=\"' \t/1a用é\ud800", "user", "failed", "Jan", "for", "2024-01-31"]
    lines = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(5000)]
    lines += ["ab " * 5_000_000, "x" * 2**24, "1 " * 1_000_000, "(1" * 100_000]
    templates = sc.Templates().update_many(lines)
    assert templates == list(map(template, lines))
    assert max(len(each or "") for each in templates) < MAX_TEMPLATE + 30
    batch = line_parser(Recipe("log"), "junk").parse_bytes(rng.randbytes(100_000))
    assert len(batch) > 300 and not batch.problems


def test_distinct_templates_take_no_memory():
    templates, letters = sc.Templates(), str.maketrans("0123456789", "ghijklmnop")
    templates.update("warm up")
    tracemalloc.start()
    templates.update_many(f"saw {n}x".translate(letters) for n in range(20_000))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-01-31T09:30:00.500Z",
        "2024-01-31 09:30:00,500",
        "INFO [2024-01-31T10:30:00.5+01:00]",
        "2024/01/31 09:30:00.5",
        "10.0.0.1 - - [31/Jan/2024:04:30:00.5 -0500]",
        "[Wed Jan 31 09:30:00.500000 2024]",
        "1:M 31 Jan 2024 09:30:00.500",
        "\x1b[32m2024-01-31\xa009:30:00.5\x1b[0m",
        "20240131-09:30:00.5|",
        "1706693400.5",
        "[1706693400500]",
    ],
)
def test_times_in_their_usual_spellings(stamp):
    assert parsed(f"no time yet\n{stamp} due 2030-01-01\nnor here").times == [
        None,
        1706693400.5,
        1706693400.5,
    ]


def test_syslog_times_go_on_over_the_new_year():
    before, after = parsed("Dec 31 23:59:59 web a: b\nJan  1 00:00:01 web a: b").times
    assert after - before == 2
    assert 0 < datetime.datetime.now(datetime.UTC).timestamp() + 86_400 - before < 367 * 86_400


def test_android_times_have_a_month_and_a_day():
    before, after = parsed("03-31 23:59:59.5  17 D a: b\n04-01 00:00:01.0  17 D a: b").times
    assert after - before == 1.5
    assert parsed("pages 10-12 were sent\nrange 13-40 09:30:00").times is None


def test_an_android_process_is_not_a_year():
    before, after = parsed("03-17 16:13:38.5 1702 D a: b\n03-17 16:13:39.5 2001 D a: b").times
    assert after - before == 1


@pytest.mark.parametrize(
    "line",
    [
        "order 20240131-0042 shipped",
        "saved backup-20240131-093000.tar",
        "rows 10-12 153045 bytes",
        "won 10-12 1530 2024",
        "05-01-24 09:30:00 has its day and its month in doubt",
    ],
)
def test_numbers_with_a_dash_are_not_times(line):
    assert parsed(line).times is None


def test_keys_by_pattern():
    text = "start req=a1\nidle now\nstop req=b2"
    assert parsed(text, by_pattern=r"req=(\w+)").keys == ["a1", None, "b2"]
    assert parsed(text, by_pattern=r"[ab]\d").keys == ["a1", None, "b2"]
    with pytest.raises(ValueError, match="--by-pattern is not a regular expression"):
        Recipe("log", by_pattern="(")


PYTHON = """Traceback (most recent call last):
  File "a.py", line 1, in <module>
    go()
KeyError: 1

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "a.py", line 3, in <module>
app.Broken: no
"""
JAVA = """java.lang.IllegalStateException: no
\tat com.shop.Cart.add(Cart.java:7)
Caused by: java.io.IOException
\t... 3 more
"""
GO = "panic: no\n\ngoroutine 1 [running]:\nmain.main()\n\t/app/main.go:5 +0x1d\nexit status 2\n"


@pytest.mark.parametrize("stamp", ["", "2024-01-31 09:30:00 "])
@pytest.mark.parametrize("trace", [PYTHON, JAVA, GO], ids=["python", "java", "go"])
def test_a_stack_trace_is_one_event_wherever_the_lines_are_cut(trace, stamp):
    text = f"{stamp}ERROR lost\n{trace}{stamp}INFO fine again\n{trace}{stamp}INFO fine again\n"
    whole = parsed(text)
    lost, fine = f"{stamp}ERROR lost", f"{stamp}INFO fine again"
    assert whole.texts == [lost, fine, trace.splitlines()[0], fine]
    state, found = None, []
    for number, line in enumerate(text.splitlines(), 1):
        parser = line_parser(Recipe("log"), "app.log")
        if state:
            parser.restore(msgpack.unpackb(state))
        found += parser.parse([line], number).lines
        state = msgpack.packb(parser.state())
    assert found == list(whole.lines)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('{{"msg": "job {0} done", "id": "{0}"}}', {"templates": True}),
        ('level=info msg="job {0} done" id={0}', {"format": "log"}),
    ],
)
def test_a_message_field_is_templated(tmp_path, line, options):
    path = tmp_path / "app.log"
    path.write_text("\n".join(map(line.format, range(2))) + "\n")
    (batch,) = read(path, symbol="msg", by="id", **options)
    assert (batch.symbols, batch.keys) == (["job * done"] * 2, ["0", "1"])


@pytest.fixture
def log(tmp_path):
    steps = ["INFO request {} opened", "DEBUG took {} ms", "INFO request {} closed"] * 400
    steps[1000] = "FATAL disk {} is full"
    path = tmp_path / "app.log"
    lines = (f"2024-01-31 09:{n // 60:02}:{n % 60:02} {s.format(n)}\n" for n, s in enumerate(steps))
    path.write_text("".join(lines))
    return str(path)


def test_watch_alarms_on_a_fatal_line(log, capsys):
    assert main(["watch", log, "--once", "--json"]) == 0
    out, err = capsys.readouterr()
    alarm = next(each for each in map(json.loads, out.splitlines()) if each["kind"] == "alarm")
    assert (alarm["position"], alarm["symbol"]) == (1001, "* FATAL disk * is full")
    assert "Nearly every" not in err


@pytest.mark.parametrize("command", [["learn"], ["watch", "--once"]])
def test_a_notice_when_nearly_every_symbol_is_new(log, capsys, command):
    assert main([*command, log, "--format", "lines"]) == 0
    err = capsys.readouterr().err
    assert err.count("Nearly every symbol is new") == 1 and "--format log" in err


@pytest.mark.parametrize("command", [["learn"], ["watch", "--once"]])
@pytest.mark.parametrize(
    "pattern, notice", [(r"job=(\d)", "matches none of"), (r"job (\d)", "No time was found")]
)
def test_a_notice_when_a_log_has_no_keys_or_no_times(tmp_path, capsys, command, pattern, notice):
    (path := tmp_path / "app.log").write_text("".join(f"job {n} done\n" for n in range(200)))
    assert main([*command, str(path), "--by-pattern", pattern]) == 0
    assert capsys.readouterr().err.count(notice) == 1


def test_one_notice_does_not_hide_another(tmp_path, capsys):
    words = ("".join(chr(ord("g") + int(digit)) for digit in f"{n:03}") for n in range(200))
    (path := tmp_path / "app.log").write_text("".join(f"job 1 x{word}\n" for word in words))
    assert main(["learn", str(path), "--by-pattern", r"job (\d)"]) == 0
    err = capsys.readouterr().err
    assert "Nearly every symbol is new" in err and "No time was found" in err


@pytest.mark.parametrize("options", [[], ["--by-pattern", r"request (\d)"], ["--model", "markov"]])
def test_a_log_is_learned_in_shards_as_in_one_pass(log, capsys, options):
    found = []
    for jobs in "12":
        assert main(["learn", log, "--jobs", jobs, "--json", *options]) == 0
        facts = json.loads(capsys.readouterr().out)
        found.append((facts["symbols"], facts["alphabet"]))
    assert found == [(1200, 4)] * 2


def test_real_logs_are_grouped_as_labelled(shared):
    scores = []
    for path in (shared / "data" / "logs").glob("*.log.gz"):
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()
        labels = gzip.decompress(path.with_name(path.name.replace("log", "labels")).read_bytes())
        scores.append(grouping_accuracy(sc.Templates().update_many(lines), labels.split()))
    assert sum(scores) / len(scores) > 0.935
