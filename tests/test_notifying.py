"""The webhook and the metrics, against receivers on loopback."""

import http.client
import itertools
import json
import random
import socket
from collections import deque

import pytest
from following import PASSWORD, Receiver, free_port, wait_for

import streamctx as sc
from streamctx.cli import main, notifying
from streamctx.live import FileSource, Watcher, webhook
from streamctx.live.metrics import Metrics
from streamctx.live.webhook import Webhook


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.3)
    monkeypatch.setattr(webhook, "LONGEST_RETRY", 0.02)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def ids(receiver):
    """A notice whose answer came too late is posted again."""
    return [each for each, _ in itertools.groupby(notice["id"] for notice in receiver.accepted)]


def test_every_notice_arrives_in_order_through_all_kinds_of_failure():
    port, notes = free_port(), []
    hook = Webhook(f"http://me:p%40ss@127.0.0.1:{port}/{PASSWORD}", deque(), notes.append)
    for number in range(5):
        hook.post({"id": number}, "text")
    wait_for(lambda: notes)
    with Receiver([500, "hang", 200, 302, "hang up", 429, 200, 404], port) as receiver:
        hook.close(300)
    assert ids(receiver) == list(range(5)) and not hook.unsent
    assert receiver.logins == {"Basic bWU6cEBzcw=="}
    assert "refused" in notes[0] and "again" in notes[-1] and PASSWORD not in "".join(notes)


def test_a_notice_that_is_always_refused_is_dropped_aloud_and_holds_up_no_others():
    notes = []
    with Receiver() as receiver:
        hook = Webhook(receiver.url, deque(), notes.append)
        for number, mood in enumerate([200, 400, 403, 200, 200]):
            hook.post({"id": number, "mood": mood}, f"text {number}")
        hook.close(300)
    assert ids(receiver) == [0, 3, 4] and hook.n_dropped == 2 and not hook.unsent
    assert [n for n in range(5) if f"text {n}" in "".join(notes)] == [1, 2]


@pytest.mark.parametrize("n_refusals", [3, 4, 5])
def test_a_receiver_that_refuses_everything_for_a_while_loses_nothing(n_refusals):
    with Receiver([401] * n_refusals) as receiver:
        hook = Webhook(receiver.url, deque(), print)
        for number in range(4):
            hook.post({"id": number}, "text")
        hook.close(300)
    assert ids(receiver)[-4:] == [0, 1, 2, 3] and not hook.n_dropped


def test_log_text_stays_text():
    text = "<!channel> <@U1> @here <https://x.example|a> [b](c) www.x.example & " + "x" * 10**6
    with Receiver() as receiver:
        hook = Webhook(receiver.url, deque(), print)
        hook.post({"id": 1, "text": text}, text)
        hook.close(300)
    notice = receiver.accepted[0]
    assert not any(each in notice["text"] for each in ["<", ">", "@h", "://", "](", "www."])
    assert notice["mrkdwn"] is False and notice["log_text"] == text[:1000] + "..."


def test_the_backlog_is_bounded_aloud(monkeypatch):
    monkeypatch.setattr(webhook, "MAX_UNSENT", 10)
    notes = []
    with Receiver(itertools.repeat(503)) as receiver:
        hook = Webhook(receiver.url, deque(), notes.append)
        for number in range(15):
            hook.post({"id": number}, "text")
        hook.close(0)
    assert (len(hook.unsent), hook.n_dropped) == (10, 5) and "oldest are lost" in "".join(notes)


@pytest.mark.parametrize(
    "url",
    ["", "hidden", "file:///hidden", "http:///hidden", "http://x:hidden/", "http://x/hidden a"],
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(ValueError, match="webhook's URL is") as caught:
        Webhook(url, deque(), print)
    assert "hidden" not in str(caught.value)


def routine(n):
    steps = "INFO request accepted", "DEBUG cache hit", "INFO request completed"
    return "".join(f"2024-01-31 09:00:00 {step} id={i}\n" for i in range(n) for step in steps)


@pytest.fixture
def log(tmp_path):
    log = tmp_path / "app.log"
    faults = [f"2024-01-31 09:00:00 FATAL {what}\n" for what in ("<!channel> down", "disk full")]
    log.write_text(routine(1000).join(["", *faults, ""]))
    return log


def test_incidents_outlast_a_dead_receiver_and_a_restart(log, tmp_path, monkeypatch, capsys):
    port, state = free_port(), tmp_path / "app.sctx"
    command = ["watch", str(log), "--once", "--json", "--state", str(state)]
    monkeypatch.setenv("STREAMCTX_WEBHOOK", f"http://127.0.0.1:{port}/{PASSWORD}")
    monkeypatch.setattr(notifying, "PATIENCE", 0)
    assert main(command) == 0
    out, errors = capsys.readouterr()
    changes = [each for each in map(json.loads, out.splitlines()) if each["kind"] == "incident"]
    assert len(changes) == 4 and "the next run will post to the webhook: 4" in errors
    assert PASSWORD not in out + errors and PASSWORD.encode() not in state.read_bytes()
    monkeypatch.setattr(notifying, "PATIENCE", 300)
    with Receiver([500, "hang"], port) as receiver:
        assert main(command) == 0
    arrived = dict.fromkeys((each["id"], each["state"]) for each in receiver.accepted)
    assert list(arrived) == [(each["id"], each["state"]) for each in changes]
    first = receiver.accepted[0]
    assert "<!channel>" in first["log_text"] and "&lt;!channel&gt;" in first["text"]
    assert not Watcher(sc.load(state)).unsent


def test_notices_that_no_state_file_keeps_are_an_error(log, monkeypatch, capsys):
    monkeypatch.setattr(notifying, "LAST_CHANCE", 0)
    with Receiver(itertools.repeat(503)) as receiver:
        assert main(["watch", str(log), "--once", "--webhook", receiver.url]) == 1
    assert "never took: 4" in capsys.readouterr().err


def test_metrics(log, tmp_path):
    log.write_text(routine(1000) + "2024-01-31 09:00:00 FATAL disk full\n")
    watcher, source = Watcher(state=tmp_path / "app.sctx"), FileSource(log, follow=False)
    port = free_port()
    with Metrics(watcher, source).served(port):
        watcher.run(source, print)
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/metrics")
        rows = connection.getresponse().read().decode().splitlines()
    pairs = (row.removeprefix("streamctx_").split() for row in rows if row[0] != "#")
    figures = {name: float(value) for name, value in pairs}
    names = "events_total", "alarms_total", "open_incidents", "lag_bytes", "model_memory_bytes"
    assert [figures[name] for name in names] == [3001, 1, 1, 0, watcher.model.n_bytes]
    assert figures["last_save_timestamp_seconds"] == watcher.saved_at


def test_metrics_are_on_loopback_by_default_and_a_taken_port_is_named(log, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["watch", str(log), "--once", "--metrics", str(port)]) == 1
    assert f"Cannot serve metrics on 127.0.0.1:{port}" in capsys.readouterr().err


def test_a_huge_line_and_junk_make_small_notices(log, capsys):
    with open(log, "ab") as stream:
        stream.write(b"2024-01-31 09:00:00 ERROR " + b"word " * 4_000_000 + b"\n")
        stream.write(random.Random(0).randbytes(50_000) + b"\n")
    with Receiver() as receiver:
        assert main(["watch", str(log), "--once", "--webhook", receiver.url]) == 0
    assert "skipped: 0" in capsys.readouterr().err
    assert "ERROR word word" in "".join(each["text"] for each in receiver.accepted)
    assert (
        len(receiver.accepted) > 4
        and max(len(json.dumps(each)) for each in receiver.accepted) < 50_000
    )
