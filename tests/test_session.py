"""What a state file holds besides its model, and the state files of format 1."""

import json
import shutil
from pathlib import Path

import pytest

import streamctx as sc
from streamctx.cli import main
from streamctx.live import Event, watch
from streamctx.session import MAX_SOURCES, Session


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A folder of state files that format 1's release wrote, and the files that it read."""
    shutil.copytree(Path(__file__).parent / "snapshots" / "sessions", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_an_old_state_keeps_its_recipe_and_quantizer(released):
    model = sc.load("learned.snapshot")
    assert model.metadata == {"mine": 1}
    reader = Session(model).reader()
    assert (reader.recipe.symbol, reader.recipe.quantize) == (("change",), 3)
    again = sc.Quantizer(3)
    again.update_many(
        float(row.split(",")[1]) for row in Path("readings.csv").read_text().split()[1:]
    )
    assert reader.stages.quantizer.edges == again.edges
    assert main(["learn", "readings.csv", "--state", "learned.snapshot"]) == 0
    assert sc.load("learned.snapshot").n_seen == 240


def test_an_old_watcher_goes_on_with_its_position_streams_and_clock(released, capsys):
    before = sc.load("watched.snapshot")
    assert before.metadata == {} and set(before.open_keys) == {"slow", "100"}
    with open("requests.csv", "a") as file:
        file.write("100,work,340\n100,done,360\n")
    assert main(["watch", "requests.csv", "--state", "watched.snapshot", "--once", "--json"]) == 0
    reports = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [each["key"] for each in reports if each["kind"] == "timeout"] == ["slow"]
    after = sc.load("watched.snapshot")
    assert after.open_keys == []
    assert Session(after).get("watch")["counts"]["events"] == 304


def test_an_old_state_of_a_log_still_reads_whole_lines(released):
    with open("app.log", "a") as file:
        file.write("worker 0 ready\n")
    assert main(["watch", "app.log", "--state", "lines.snapshot", "--once"]) == 0
    model = sc.load("lines.snapshot")
    assert (model.n_seen, set(model.symbols)) == (21, {"worker 0 ready", "worker 1 ready"})


def test_an_old_quantizer_goes_on(released):
    old, new = sc.load("quantizer.snapshot"), sc.Quantizer(cuts=["25%", 0, "75%"])
    new.update_many(range(-40, 60))
    assert old.update_many(range(-90, 90)) == new.update_many(range(-90, 90))


def test_metadata_is_the_users_alone(tmp_path):
    model, mine = sc.Predictor(), {"watch": "note", "reading": ["a book"]}
    model.metadata.update(mine)
    for _ in range(2):
        watch(lambda after: [Event(0, "a")], print, tmp_path / "state", model)
    saved = sc.load(tmp_path / "state")
    assert (saved.metadata, saved.n_seen) == (mine, 2)


def test_parts_are_kept_by_name_and_positions_are_bounded():
    model = sc.Predictor()
    session = Session(model)
    session.put("outbox", [1, 2])
    for number in range(MAX_SOURCES + 1):
        session.keep_position(f"source {number}", number, 1)
    loaded = Session(sc.from_bytes(model.to_bytes()))
    assert loaded.get("outbox") == [1, 2]
    assert len(loaded.positions()) == MAX_SOURCES and "source 0" not in loaded.positions()
