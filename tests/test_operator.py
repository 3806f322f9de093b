"""What `streamctx watch` prints in an outage, and the `incidents` command."""

import json
import os
import threading

import pytest
from following import wait_for

import streamctx as sc
from streamctx.cli import main
from streamctx.cli.commands import incidents
from streamctx.live import FileSource, Watcher
from streamctx.live.orders import Orders
from streamctx.locking import lock_state

OPTIONS = ["--symbol", "event", "--by", "request", "--end", "done", "--once"]


def add(log, steps, n):
    with open(log, "a") as file:
        for request in range(n):
            file.writelines(json.dumps({"event": e, "request": request}) + "\n" for e in steps)


@pytest.fixture
def log(tmp_path):
    """An outage of 300 requests, after 2,000 good ones."""
    add(tmp_path / "app.jsonl", ["open", "work", "done"], 2000)
    add(tmp_path / "app.jsonl", ["open", "error", "done"], 300)
    return tmp_path / "app.jsonl"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main(list(map(str, arguments)))
        out, errors = capsys.readouterr()
        return out.splitlines() if code == 0 else errors

    return run


def test_text_shows_an_incident_and_json_every_alarm(log, run):
    add(log, ["open", "work", "done"], 300)
    alarm, line, *rest = run("watch", log, *OPTIONS)
    assert alarm.startswith("6002: alarm in 0: error (new)")
    assert line == '    {"event": "error", "request": 0}'
    assert [each.partition(": ")[2] for each in rest] == [
        "incident 1 opened: new error after open",
        "incident 1 goes on: 10 so far",
        "incident 1 goes on: 100 so far",
        "incident 1 resolved: new error after open (300 in all)",
    ]
    records = list(map(json.loads, run("watch", log, *OPTIONS, "--json")))
    assert sum(each["kind"] == "alarm" and each["incident"] == 1 for each in records) == 300
    changes = [(each["state"], each["count"]) for each in records if each["kind"] == "incident"]
    assert changes == [("open", 1), ("resolved", 300)]


def test_an_incident_is_kept_or_accepted_between_runs(log, run, tmp_path):
    state = tmp_path / "app.sctx"
    run("watch", log, *OPTIONS, "--state", state)
    assert "open, kept" in run("incidents", state, "--keep", 1)[1]
    assert "no incident 7" in run("incidents", state, "--accept", 1, "--keep", 7)
    add(log, ["open", "error", "done"], 3000)
    assert not any("accepted" in line for line in run("watch", log, "--once", "--state", state))
    [record] = map(json.loads, run("incidents", state, "--accept", 1, "--json"))
    assert [record[name] for name in ("id", "symbol", "count", "state")] == [
        *(1, "error", 3300, "accepted")
    ]
    add(log, ["open", "error", "done"], 3000)
    assert run("watch", log, "--once", "--state", state) == []


def test_a_running_watcher_takes_orders(log, run, tmp_path):
    state, changes = tmp_path / "app.sctx", []
    watcher = Watcher(state=state, end="done")
    source = FileSource(log, symbol="event", by="request")
    thread = threading.Thread(target=watcher.run, args=(source, id, False, changes.append))
    with lock_state(state):
        thread.start()
        try:
            wait_for(lambda: watcher.counts["events"] == 6900)
            assert "error after open" in run("incidents", state)[1] and not state.exists()
            assert "no incident 7" in run("incidents", state, "--accept", 7)
            assert "accepted" in run("incidents", state, "--accept", 1)[1]
            assert Watcher(sc.load(state)).detector.incidents[0].state == "accepted"
        finally:
            watcher.stop()
            thread.join()
    assert [each.state for each in changes] == ["open", "accepted"]


def test_an_order_waits_for_a_watcher_that_does_not_answer(log, run, tmp_path, monkeypatch):
    state = tmp_path / "app.sctx"
    run("watch", log, *OPTIONS, "--state", state)
    monkeypatch.setattr(incidents, "PATIENCE", 0.1)
    with lock_state(state):
        assert "open" in run("incidents", state)[1]
        assert "has not answered" in run("incidents", state, "--accept", 1)
    [line] = run("watch", log, "--once", "--state", state)
    assert line.startswith("incident 1 accepted")


def test_a_wrong_file_is_named(run, tmp_path):
    sc.Predictor().save(tmp_path / "model")
    assert "watch has never run" in run("incidents", tmp_path / "model")
    assert "No such file" in run("incidents", tmp_path / "typo")
    assert not (tmp_path / "typo.lock").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_roots_order_leaves_the_folder_to_the_states_owner(tmp_path):
    (state := tmp_path / "app.sctx").touch()
    os.chown(state, 4321, -1)
    assert Orders(state).post([], []).parent.stat().st_uid == 4321


def test_orders_that_cannot_be_answered_do_not_stop_a_watcher(log, run, monkeypatch):
    state = log.with_name("app.sctx")
    order = Orders(state).post([], [])
    order.parent.chmod(0o555)
    if os.geteuid() == 0:  # whom no mode stops
        monkeypatch.setattr(os, "access", lambda path, *_, **__: path != order.parent)
    assert "incident 1 opened" in "".join(run("watch", log, *OPTIONS, "--state", state))
    assert list(order.parent.iterdir()) == [order]
