"""The file format, and what it must survive."""

import errno
import io
import json
import os
import random
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import fuzzing
import msgpack
import naive
import numpy as np
import pytest
from models import FACTORIES, every_model

import streamctx as sc
from streamctx.snapshot import columns, container

FIXTURES = Path(__file__).parent / "snapshots"


@pytest.fixture
def model():
    model = sc.Predictor()
    model.update_many(*naive.events(3))
    return model


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.snapshot")), ids=lambda path: path.stem)
def test_released_snapshots_go_on_as_recorded(path):
    model, expected = sc.load(path), json.loads(path.with_suffix(".json").read_text())
    if isinstance(model, sc.Predictor):  # which predicts new streams by other factors now
        model.update(expected["symbols"][0], expected["keys"][0])
        n_first = expected["keys"].count(expected["keys"][0])
        surprises = model.update_many(expected["symbols"][1:n_first], expected["keys"][1:n_first])
        bounds = {"atol": 0.1} if model.effort == "high" else {"rtol": 5e-3}  # its mixer is new
        np.testing.assert_allclose(surprises, expected["surprises"][1:n_first], **bounds)
        return
    assert model.predict_proba_one({"context": "ab"})["a"] == pytest.approx(
        expected["a_after_ab"], rel=1e-4
    )
    surprises = model.update_many(expected["symbols"], expected["keys"])
    np.testing.assert_allclose(surprises, expected["surprises"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["evicted", "faded", "closed", "wide", "huge"])
def test_released_snapshots_open_whole(name):
    expected = json.loads((FIXTURES / "models/expected.json").read_text())[name]
    model = sc.load(FIXTURES / f"models/{name}.snapshot")
    for _ in range(2):
        assert (model.n_seen, model.open_keys) == (expected["n_seen"], expected["open_keys"])
        assert [each for each in model.symbols if each is not sc.END] == expected["symbols"]
        assert model.metadata == {"note": name}
        path = model.champions()
        assert path[0].leaves[()] == pytest.approx(dict(expected["root"]), rel=1e-12)
        assert path[-1].log_likelihood == pytest.approx(expected["log_likelihood"], rel=1e-6)
        if name != "evicted":
            top = dict(model.top(3, key=model.open_keys[-1]))
            assert top == pytest.approx(dict(expected["top"]), rel=1e-5)
        model = sc.from_bytes(model.to_bytes())
    assert np.isfinite(model.update_many([0, 1, 2] * 2000)).all()
    assert model.n_bytes <= model.max_size * 2**20


def test_every_released_model_has_a_fixture():
    names = {f"v1-{name.replace(' ', '-')}" for name in FACTORIES.keys() - {"tree"}}
    assert names <= {path.stem for path in FIXTURES.iterdir()}


def test_columns_come_back_and_are_narrow():
    rng = np.random.default_rng(0)
    rare = np.where(rng.random(5000) < 0.01, 2**40, rng.integers(200, size=5000))
    for values, most_bytes in [
        (np.zeros(0, np.int32), 200),
        (np.full(5000, 7), 200),
        (np.arange(2**31 - 99, 2**31 + 4901).astype(np.int32), 200),
        (rare, 6000),
        (rng.integers(9, size=5000).astype(float), 5200),
        (rng.random(5000).astype(np.float32).astype(float), 20_200),
        (rng.random(5000), 40_200),
        (rng.integers(-(2**63), 2**63 - 1, size=5000), 40_200),
    ]:
        data = columns.pack({"x": values})
        np.testing.assert_array_equal(columns.unpack(data, {"x": values.dtype}, 5000)["x"], values)
        assert len(data) <= most_bytes


def test_a_snapshot_is_one_msgpack_map(model):
    data = model.to_bytes()
    frame = msgpack.unpackb(data)
    assert (frame["format"], frame["version"], frame["length"]) == ("streamctx", 2, len(data))
    assert fuzzing.repaired(data) == data


def test_large_arrays_come_back_and_can_grow():
    model, symbols = sc.Predictor(), np.random.default_rng(0).integers(9, size=200_000)
    model.update_many(symbols[:40_000])
    loaded = sc.from_bytes(model.to_bytes())
    np.testing.assert_array_equal(loaded.update_many(symbols), model.update_many(symbols))
    assert loaded.to_bytes() == model.to_bytes()


def test_metadata_keeps_its_types(model):
    model.metadata["note"] = {"list": [1, (2, [3])], 4: 2**80, "mark": sc.END}
    assert sc.from_bytes(model.to_bytes()).metadata == model.metadata
    model.metadata["note"] = {1, 2}
    with pytest.raises(TypeError, match="cannot hold a set"):
        model.to_bytes()


def test_three_kinds_of_bad_file_have_three_messages(model, monkeypatch):
    data = model.to_bytes()
    monkeypatch.setattr(container, "VERSION", 3)
    newer = model.to_bytes()
    monkeypatch.undo()
    for bad, message in [
        (b"case,activity\n", "not a streamctx snapshot"),
        (b"", "it is empty"),
        (data + b"\n", "damaged"),
        (data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged: its checksum"),
        (newer, "newer version"),
    ]:
        with pytest.raises(sc.SnapshotError, match=message):
            sc.from_bytes(bad)


@pytest.mark.parametrize("kind", ["load", "Model", "os.system", "__class__", 7, ["Predictor"]])
def test_a_snapshot_can_name_only_a_model(kind):
    container.write({"kind": kind, "state": {}}, file := io.BytesIO())
    with pytest.raises(sc.SnapshotError):
        sc.from_bytes(file.getvalue())


@every_model
def test_every_truncation_is_refused(make):
    data = fuzzing.original(make, 2)
    for length in range(len(data)):
        with pytest.raises(sc.SnapshotError):
            sc.from_bytes(data[:length])


def test_every_truncation_of_a_released_snapshot_is_refused():
    data = (FIXTURES / "v1-markov.snapshot").read_bytes()
    for length in range(len(data)):
        with pytest.raises(sc.SnapshotError):
            sc.from_bytes(data[:length])


def test_corruptions_are_refused_or_run_within_bounds():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, fuzzing.__file__, "10000"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert (run.returncode, run.stderr) == (0, "")
    refused, ran = map(int, run.stdout.split())
    assert refused > 5000 and ran > 500


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_while_saving_leaves_a_snapshot_that_loads(model, tmp_path):
    path, rng, counts = tmp_path / "model.sctx", random.Random(0), set()
    model.save(path)
    for _ in range(200):
        if not (child := os.fork()):
            try:
                for _ in range(10_000):
                    model.update("a")
                    model.save(path)
            finally:
                os._exit(1)
        time.sleep(rng.uniform(0.002, 0.02))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        counts.add(sc.load(path).n_seen)
    assert len(counts) > 1


@pytest.mark.parametrize(("call", "code"), [("fsync", errno.ENOSPC), ("replace", errno.EROFS)])
def test_a_failed_save_leaves_the_old_file_alone(model, tmp_path, monkeypatch, call, code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    model.save(path := tmp_path / "model.sctx")
    before = path.read_bytes()
    model.update("a")
    monkeypatch.setattr(os, call, fail)
    with pytest.raises(OSError, match=rf"Cannot save .*model.sctx: {os.strerror(code)}"):
        model.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_saving_keeps_permissions_and_links(model, tmp_path):
    path, link = tmp_path / "model.sctx", tmp_path / "latest.sctx"
    path.touch(0o600)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes() == model.to_bytes()
    for place, cause in (tmp_path, "not a regular file"), (tmp_path / "no" / "m", "No such file"):
        with pytest.raises(OSError, match=cause):
            model.save(place)
