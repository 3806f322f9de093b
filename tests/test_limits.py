"""Running for a long time: the cap, forgetting, huge counts, threads and interrupts."""

import concurrent.futures
import gc
import itertools
import math
import os
import random
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import naive
import numpy as np
import pytest
from models import FACTORIES, every_model
from pytest import approx

import streamctx as sc

CAP = 1  # MiB


def flood(kind, n=24_000):
    rng = np.random.default_rng(0)
    letters, fresh = rng.integers(12, size=n).tolist(), [f"id{i}" for i in range(n)]
    mixed = [name if i % 3 else letter for i, (name, letter) in enumerate(zip(fresh, letters))]
    keys = rng.zipf(1.1, n).tolist()
    return {"symbols": (mixed, [0] * n), "keys": (letters, fresh), "all": (mixed, keys)}[kind]


@every_model
@pytest.mark.parametrize("kind", ["symbols", "keys", "all"])
def test_the_cap_holds_whatever_the_chunking_and_reloading(make, kind):
    symbols, keys = flood(kind)
    whole, pieces, rng, start = make(max_size=CAP), make(max_size=CAP), random.Random(0), 0
    expected = whole.update_many(symbols, keys)
    while start < len(symbols):
        stop = start + rng.randrange(2500)
        pairs = zip(symbols[start:stop], keys[start:stop])
        if rng.random() < 0.5:
            surprises = [pieces.update(*pair) for pair in pairs]
        else:
            surprises = pieces.update_many(symbols[start:stop], keys[start:stop])
        np.testing.assert_array_equal(surprises, expected[start:stop])
        assert pieces.n_bytes <= CAP * 2**20
        pieces, start = sc.from_bytes(pieces.to_bytes()), stop
    assert pieces.to_bytes() == whole.to_bytes()
    assert whole.sizes["evicted_streams" if kind == "keys" else "evicted_symbols"] > 0
    assert set(range(12)) <= set(whole.symbols)
    assert sum(whole.predict_proba_one({}).values()) == approx(1)


def test_the_longest_idle_streams_go_first_and_start_again():
    model = sc.Predictor(max_size=CAP)
    for key in range(6000):
        model.update_many("ab", keys=[key, "busy"])
    assert model.open_keys[-2:] == [5999, "busy"] and 0 not in model.open_keys
    assert model.top(key=0) == model.top(context=[sc.START])


def test_surprise_is_what_update_returns_across_evictions():
    model = sc.Predictor(max_size=0.1)
    for i, symbol in enumerate(naive.markov_source(0, 6000, concentration=2)):
        assert model.surprise(symbol) == model.update(symbol, learn=i % 9 > 0)
    assert model.sizes["evicted_contexts"] > 0


def test_a_symbol_too_large_for_the_cap_costs_nothing():
    model = sc.Predictor(max_size=0.2)
    model.update_many("abab")
    before = model.to_bytes()
    with pytest.raises(ValueError, match="too large for max_size"):
        model.update("x" * 500_000)
    assert model.to_bytes() == before and model.update("a") < 2


@every_model
def test_merging_obeys_the_cap(make):
    model, other = make(max_size=CAP), make()
    other.update_many(*flood("all", 12_000))
    model.merge(other)
    assert model.n_bytes <= CAP * 2**20 and math.isfinite(model.update(1))


@pytest.mark.parametrize(
    "name", ["Predictor", "ContextTree", "MarkovChain", "ContextTreeWeighting", "FractalMachine"]
)
def test_an_empty_model_is_small(name):
    model = getattr(sc, name)()
    assert max(model.n_bytes, len(model.to_bytes())) < 100_000


@every_model
def test_forgetting_catches_up_with_a_new_source(make):
    old, new = naive.markov_source(1, 200_000), naive.markov_source(2, 50_000)
    model = make(half_life=5000)
    model.update_many(old)
    fresh = make(half_life=5000).update_many(new)[20_000:].mean()
    assert model.update_many(new)[20_000:].mean() < 1.05 * fresh


def test_counts_halve_in_a_half_life():
    model = sc.MarkovChain(order=0, half_life=100)
    model.update_many("a" * 1550 + "b" * 100)  # counts are rescaled after 1,600
    counts = model.explain()[0].counts
    assert counts["a"] == approx(counts["b"], rel=1e-3)


@every_model
def test_counts_stay_exact_near_a_million_million(make):
    model = make()
    model.update_many("aab" * 8)
    for _ in range(36):
        model.merge(model)
    n = 24 * 2**36
    model = sc.from_bytes(model.to_bytes())
    assert np.isfinite(model.update_many("aab" * 100)).all()
    assert model.n_seen == n + 300 > 10**12
    assert model.top(context="baa")[0][0] == "b"
    if hasattr(model, "champions"):
        assert model.champions()[0].leaves == {(): {"a": n // 3 * 2 + 200, "b": n // 3 + 100}}


@pytest.mark.parametrize("effort", ["normal", "high"])
def test_surprises_survive_underflow(effort):
    rare = (np.random.default_rng(5).random(70_000) < 0.002).astype(int).tolist()
    for depth, symbols in (128, [0] * 123 + [2, 0, 0, 0, 2, 0]), (32, rare + [0] * 40 + [2]):
        for alphabet in None, range(3):
            surprises = sc.Predictor(depth, alphabet=alphabet, effort=effort).update_many(
                symbols * 2
            )
            assert np.isfinite(surprises).all() and not np.signbit(surprises).any()


@every_model
def test_very_long_contexts(make):
    model = make(**{make()._MUST_MATCH[0]: 2000})
    assert np.isfinite(model.update_many("a" * 5000 + "b")).all()
    assert "a" in sc.from_bytes(model.to_bytes()).debug_one({"context": "a" * 2000})


@every_model
def test_threads_share_a_model(make):
    model, symbols = make(max_size=CAP), naive.markov_source(0, 3000, size=9, concentration=3)

    def work(key):
        for start in range(0, 3000, 100):
            model.update_many(symbols[start : start + 50], keys=[key] * 50)
            for symbol in symbols[start + 50 : start + 100]:
                model.update(symbol, key), model.top(2, key)
            model.score(symbols[:20]), model.forecast(2, key), sc.from_bytes(model.to_bytes())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert model.n_seen == 12_000 and sorted(model.open_keys) == [0, 1, 2, 3]


def test_ctrl_c_leaves_the_model_of_a_prefix():
    symbols = np.random.default_rng(0).zipf(1.3, 20_000_000)
    sc.Predictor(max_size=0.1).update_many(symbols[:5000])  # so that no compilation is interrupted
    for delay in 0.01, 0.05, 0.13:
        model, twin = sc.Predictor(max_size=CAP), sc.Predictor(max_size=CAP)
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model.learn_sequence(symbols)
        twin.learn_sequence(symbols[: model.n_seen])
        more = symbols[model.n_seen :][:500]
        np.testing.assert_array_equal(model.update_many(more), twin.update_many(more))
        assert model.to_bytes() == twin.to_bytes()


def test_runs_where_no_cache_can_be_written(tmp_path):
    # Even root cannot make a folder inside a file, and numba is told to look nowhere else.
    (tmp_path / "file").touch()
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    program = "import streamctx as sc; print(sc.MarkovChain(alphabet='ab').update('a'))"
    run = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert run.stdout == "1.0\n", run.stderr


def test_no_array_reserves_far_more_than_the_cap():
    model = sc.Predictor(max_size=16)
    model.update_many(np.arange(40_000) % 7, keys=np.arange(40_000))
    store = model._engine.store
    assert max(getattr(store, name).nbytes for name in store.columns) <= 2 * 16 * 2**20


def run_python(program, **environment):
    command = [sys.executable, "-c", program]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_address_space_follows_what_is_used():
    program = f"""
import resource, streamctx as sc
text = open({str(Path(__file__).parents[1] / "examples/genesis.txt")!r}).read()
sc.Predictor().update_many(text[:999])
reserved = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (reserved + 700 * 2**20,) * 2)
models = [sc.Predictor() for _ in range(30)]
print(sum(len(model.update_many(text[:100_000])) for model in models))
"""
    if not os.path.exists("/proc/self/statm"):
        pytest.skip("needs Linux")
    assert run_python(program) == "3000000\n"


def test_a_damaged_cache_costs_only_a_compilation(tmp_path):
    program = "import streamctx as sc; print(sc.Templates().update('took 12 ms'))"
    expected = run_python(program, NUMBA_CACHE_DIR=str(tmp_path))
    for pattern, contents in ("*.nbi", b""), ("*.nbc", b"junk"):
        for path in (paths := list(tmp_path.rglob(pattern))):
            path.write_bytes(contents)
        assert paths and run_python(program, NUMBA_CACHE_DIR=str(tmp_path)) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", [sc.Predictor, sc.FractalMachine])
def test_a_child_forked_while_another_thread_learns_can_use_the_model(kind):
    model, stop = kind(max_size=CAP), threading.Event()
    symbols = (f"id{i}" if i % 9 == 0 else i % 5 for i in itertools.count())
    sc.from_bytes(model.to_bytes()).learn_sequence(itertools.islice(symbols, 30_000))
    endless = itertools.takewhile(lambda _: not stop.is_set(), symbols)
    (thread := threading.Thread(target=model.learn_sequence, args=[endless])).start()
    try:
        for _ in range(5):
            time.sleep(0.02)
            if not (child := os.fork()):
                try:
                    signal.alarm(120)
                    model.update_many(["child", 1, 2])
                    os._exit("child" not in sc.from_bytes(model.to_bytes()).symbols)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()


def test_a_model_is_freed_as_soon_as_it_is_dropped():
    gc.disable()
    try:
        for make in FACTORIES.values():
            model = make()
            model.learn_sequence("abracadabra" * 9)
            store = weakref.ref(model._engine.store)
            del model
            assert store() is None
    finally:
        gc.enable()
