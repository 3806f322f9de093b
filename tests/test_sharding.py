import json
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from naive import trie_counts

import streamctx as sc
from streamctx.cli import main
from streamctx.events import files, read
from streamctx.sharding import ShardError, cut_by_key, cut_files, cut_sequence, executors
from streamctx.sharding.shards import Piece
from streamctx.tally import stable_hash


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def new_model():
    return sc.Predictor(max_depth=4)


def same_counts(model, other):
    return (model.n_seen, trie_counts(model)) == (other.n_seen, trie_counts(other))


def one_pass(symbols, keys=None):
    model = new_model()
    model.learn_sequence(symbols, keys)
    return model


def sample(seed, n=400):
    rng = random.Random(seed)
    symbols = rng.choices([*"abc", sc.END, None], [20, 10, 5, 1, 1], k=n)
    return symbols, rng.choices([1, 2, "x", "y", (1, "z")], k=n)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 50])
@pytest.mark.parametrize("seed", range(3))
def test_any_cut_and_any_merge_order_equal_one_pass(threads, seed, n):
    symbols, keys = sample(seed, 40 if n == 50 else 400)
    for shards, whole in [
        (cut_sequence(symbols, n), one_pass(symbols)),
        (cut_by_key(symbols, keys, n), one_pass(symbols, keys)),
    ]:
        random.Random(seed).shuffle(shards)
        merged = sc.learn_sharded(new_model(), shards, threads)
        assert same_counts(merged, whole)
        assert set(merged.open_keys) == set(whole.open_keys)
        for model in merged, whole:  # the streams stand where they should, so learning goes on
            model.update_many(symbols[:30], keys[:15] + [None] * 15)
        assert same_counts(merged, whole)


@pytest.mark.parametrize("criterion", ["bic", "kt", "context"])
def test_trees_are_identical(threads, criterion):
    text = "".join(random.Random(0).choices(["abc", "abd", "ca", "dd"], k=2000))
    whole = sc.ContextTree(6, criterion)
    whole.learn_sequence(text)
    merged = sc.learn_sharded(sc.ContextTree(6, criterion), cut_sequence(text, 5), threads)
    assert len(whole.tree) > 4
    assert merged.tree.contexts == whole.tree.contexts


def test_fractal_machines_are_given_the_same_corners(threads, monkeypatch):
    orders, merge = [], sc.FractalMachine.merge

    def spy(self, other):
        orders.extend([self.symbols, other.symbols])
        merge(self, other)

    monkeypatch.setattr(sc.FractalMachine, "merge", spy)
    merged = sc.learn_sharded(sc.FractalMachine(8), ["abcd" * 99, "dbca" * 99], threads)
    assert orders == [list("abcd")] * 2
    assert (merged.n_seen, merged.top(context="dabc")[0][0]) == (792, "d")


def test_what_the_model_knew_counts_once_and_its_streams_go_on(threads):
    symbols, keys = sample(5)
    symbols[-1] = sc.END
    model = one_pass(symbols[:150], keys[:150])
    model.metadata["mine"] = 1
    before = model.to_bytes()
    merged = sc.learn_sharded(model, cut_by_key(symbols[150:], keys[150:], 3), threads)
    whole = one_pass(symbols, keys)
    assert same_counts(merged, whole)
    assert (set(merged.open_keys), merged.metadata) == (set(whole.open_keys), {"mine": 1})
    assert model.to_bytes() == before == sc.learn_sharded(model, [], threads).to_bytes()


def test_plain_paths_and_sequences_are_separate_streams(threads, tmp_path):
    for name in "one.txt", "two":
        (tmp_path / name).write_text("abcab")
    shards = [tmp_path / "one.txt", str(tmp_path / "two"), "bca", np.array(["c", "c"])]
    whole = one_pass("abcab" * 2 + "bcacc", [1] * 5 + [2] * 5 + [3] * 3 + [4] * 2)
    assert same_counts(sc.learn_sharded(new_model(), shards, threads), whole)
    with pytest.raises(FileNotFoundError):
        sc.learn_sharded(new_model(), [str(tmp_path / "missing.txt")], threads)


@pytest.mark.parametrize("n", [2, 5])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.txt", {}),
        ("t.txt", {"format": "sequences"}),
        ("t.txt", {"format": "words", "complete": True}),
        ("t.fa", {}),
        ("t.csv", {"symbol": "s"}),
        ("t.csv", {"symbol": "s", "by": "k", "complete": True}),
        ("t.csv", {"symbol": "x", "quantize": 3}),
    ],
)
def test_files_cut_anywhere_equal_one_pass(threads, tmp_path, monkeypatch, name, options, n):
    monkeypatch.setattr(files, "BLOCK", 64)
    rng, paths = random.Random(0), [tmp_path / f"{size}{name}" for size in (200, 20, 90)]
    for path, size in zip(paths, (200, 20, 90)):
        if name == "t.csv":
            rows = [f"{rng.choice('abc')},{rng.randrange(9)},{rng.random()}\n" for _ in range(size)]
            path.write_text("s,k,x\n" + "".join(rows))
        else:
            parts = ["a ", "b ", "c\n"] if name == "t.txt" else [*"AACCGTN\n", "\n>x\n"]
            path.write_text(">x\n" + "".join(rng.choices(parts, k=size)))
    whole = new_model()
    for batch in read(paths, **options):
        batch.feed(whole)
    shards = cut_files(paths, n, **options)
    merged = sc.learn_sharded(new_model(), shards, threads)
    assert len(shards) == n
    assert same_counts(merged, whole)
    assert set(merged.open_keys) == set(whole.open_keys)


def test_the_hash_is_stable_and_agrees_with_equality():
    code = "from streamctx.tally import stable_hash as h; print(h('case'), h((1, 'a')))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.split() == [str(stable_hash("case")), str(stable_hash((1, "a")))]
    assert len({stable_hash(key) for key in (1, 1.0, True, np.int8(1))}) == 1


def test_a_failed_shard_is_named(threads, tmp_path):
    with pytest.raises(ShardError, match=r"Shard 2 \(3 symbols\) failed: 'z' is not in"):
        sc.learn_sharded(sc.Predictor(alphabet="ab"), ["ab", "abz", "ba"], threads)
    (tmp_path / "empty.txt").touch()
    with pytest.raises(ShardError, match=r"Shard 1 \(.*empty.txt\) failed: .* is empty"):
        sc.learn_sharded(new_model(), [tmp_path / "empty.txt"], threads)


@dataclass
class Fatal(Piece):
    """Kills the first worker that learns it, after the learning and before the result."""

    marker: Path = Path()

    def teach(self, model, pasts):
        account = super().teach(model, pasts)
        if not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return account


def test_a_dead_local_worker_is_an_error(tmp_path):
    with pytest.raises(ShardError, match="Shard 1"), executors.local_processes(1) as executor:
        sc.learn_sharded(new_model(), [Fatal("ab", marker=tmp_path / "killed")], executor)


def test_a_killed_dask_worker_changes_nothing(client, tmp_path):
    symbols, _ = sample(1, 2000)
    shards = cut_sequence(symbols, 6)
    shards[3] = Fatal(**vars(shards[3]), marker=tmp_path / "killed")
    merged = sc.learn_sharded(new_model(), shards, client.get_executor())
    assert (tmp_path / "killed").exists()
    assert same_counts(merged, one_pass(symbols))


def test_a_dead_dask_scheduler_is_named():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster.scheduler_address, timeout=5) as client,
    ):
        threading.Timer(0.5, cluster.close).start()
        with pytest.raises(ConnectionError, match=r"scheduler at tcp://\S+ has stopped"):
            sc.learn_sharded(new_model(), ["ab", "ba"], client)


@pytest.mark.parametrize("engine", ["processes", "dask"])
def test_the_command(request, tmp_path, monkeypatch, capsys, engine):
    options = ["--jobs", "3"]
    if engine == "dask":
        options = ["--scheduler", request.getfixturevalue("client").scheduler.address]
    monkeypatch.chdir(tmp_path)
    rows = [f"{n % 7},{s}\n" for n, s in enumerate(random.Random(0).choices("abc", k=500))]
    Path("t.csv").write_text("k,s\nbad\n" + "".join(rows))
    line = "learn t.csv --symbol s --by k --max-depth 4 --skip-bad --json --state"
    for _ in range(2):  # the second time, the cases go on
        assert main([*line.split(), "whole.sctx"]) == 0
        capsys.readouterr()
        assert main([*line.split(), "merged.sctx", *options]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["symbols"], json.loads(out)["streams"]) == (1000, 7)
    assert err.count("line 2 has 1 cell") == 1
    whole, merged = sc.load("whole.sctx"), sc.load("merged.sctx")
    assert same_counts(merged, whole)
    assert merged.attachments == whole.attachments


def test_a_missing_path_is_not_learned_as_text(tmp_path):
    with ThreadPoolExecutor(1) as executor, pytest.raises((OSError, ShardError), match="part-0001"):
        sc.learn_sharded(sc.MarkovChain(), [str(tmp_path / "part-0001")], executor)
