"""Eviction and fading, which are spread over the steps."""

import random

import naive
import numpy as np
import pytest
from models import every_model
from pytest import approx

import streamctx as sc
from streamctx import index
from streamctx.engine import budget
from streamctx.engine.budget import Phase


@pytest.fixture
def thin_slices(monkeypatch):
    """So that even a small model spends many steps in every phase."""
    monkeypatch.setattr(budget, "FEWEST_SLICES", 120)


def shifting_flood(seed, n=3000):
    """Contexts fill the model, and then new keys and new symbols take their room."""
    rng = random.Random(seed)
    symbols, keys = naive.markov_source(seed, 3 * n, concentration=2), [0] * n
    keys += [rng.randrange(n // 4) for _ in range(2 * n)]
    for place in range(2 * n, 3 * n, 2):
        symbols[place] = rng.choice([f"id{rng.randrange(n)}"] * 8 + [None, sc.END])
    return symbols, keys


@every_model
@pytest.mark.parametrize("half_life", [None, 150])
def test_reloading_in_the_middle_of_a_sweep_changes_nothing(make, half_life, thin_slices):
    symbols, keys = shifting_flood(0)
    max_size = 0.7 if "high" in repr(make) else 0.3
    whole, resumed = (make(max_size=max_size, half_life=half_life) for _ in range(2))
    expected, phases = whole.update_many(symbols, keys), set()
    for place, (symbol, key) in enumerate(zip(symbols, keys)):
        phase = resumed._engine.budget.state()["sweep"]["phase"]
        if phase not in phases or (phase != Phase.IDLE and place % 29 == 0):
            phases.add(phase)
            resumed = sc.from_bytes(resumed.to_bytes())
            known = sum(2 ** -resumed.surprise(each, key) for each in resumed.symbols)
            assert known + resumed.novelty(key) == approx(1, abs=1e-3)
        np.testing.assert_array_equal(resumed.update(symbol, key), expected[place])
        assert resumed.n_bytes <= resumed.max_size * 2**20
    assert resumed.to_bytes() == whole.to_bytes()
    assert {Phase.CHOOSE, Phase.SCRUB} <= phases


def test_counts_are_never_too_high_in_the_middle_of_a_sweep(thin_slices):
    for seed in range(3):
        model, truth = sc.Predictor(12, max_size=0.15), naive.Counts(12)
        for place, (symbol, key) in enumerate(zip(*shifting_flood(seed, 1500))):
            if key not in model.pasts():
                truth.pasts.pop(key, None)
            model.update(symbol, key), truth.update(symbol, key)
            if place % 250 == 0:
                merged = sc.Predictor(12)
                merged.merge(model)
                table = naive.trie_counts(model)
                assert naive.trie_counts(merged) == table
                for context, counts in table.items():
                    assert all(count <= truth.table[context][s] for s, count in counts.items())
        assert (
            min(model.sizes[f"evicted_{what}"] for what in ("contexts", "symbols", "streams")) > 0
        )


def test_the_tries_memory_goes_back_when_streams_need_it():
    model, rng = sc.Predictor(max_size=8), np.random.default_rng(0)

    def trie_bytes():
        store = model._engine.store
        return store.pools["top"] @ [32, 16] + 16 * store.entries_top

    model.update_many(rng.integers(4, size=400_000))
    assert trie_bytes() > 6 * 2**20
    model.update_many(rng.integers(4, size=100_000), keys=np.arange(100_000))
    assert trie_bytes() < 4.6 * 2**20


def test_the_contexts_of_evicted_symbols_do_not_pile_up():
    model = sc.Predictor(max_size=2)
    model.update_many(range(100_000))
    assert model.sizes["evicted_symbols"] > 90_000
    assert model.sizes["contexts"] < 1.5 * model.sizes["symbols"]


def test_blocks_that_all_grow_at_once_waste_little():
    model = sc.MarkovChain(1)
    model.update_many(np.random.default_rng(0).integers(1500, size=600_000))
    store = model._engine.store
    assert store.entries_top < 1.5 * store.n_entries


def test_an_overflowing_index_changes_nothing(monkeypatch):
    symbols, keys = shifting_flood(1)
    plain = sc.Predictor(max_size=0.3)
    plain.update_many(symbols, keys)
    monkeypatch.setattr(index, "MOST_IN_FIRST", 5)
    model = sc.Predictor(max_size=0.3)
    model.update_many(symbols[:-500], keys[:-500])
    for pair in zip(symbols[-500:], keys[-500:]):
        model.update(*pair)
    assert model.to_bytes() == plain.to_bytes()


def test_counts_stay_exact_as_they_outgrow_float32():
    model, symbols = sc.MarkovChain(1), np.zeros(9_000_000, np.uint8)
    symbols[::1_000_000] = 1
    for _ in range(2):
        model.learn_sequence(symbols)
    assert naive.trie_counts(model)[0,] == {0: 18_000_000 - 36, 1: 17}


def test_faded_counts_equal_their_sums():
    symbols, model = naive.markov_source(0, 2500, size=3), sc.MarkovChain(1, half_life=50)
    model.update_many(symbols)
    weights = 0.5 ** (np.arange(len(symbols), 0, -1) / 50)
    before, after = np.array(symbols[:-1]), np.array(symbols[1:])
    table = naive.trie_counts(model)
    for context in range(3):
        for symbol, count in table[context,].items():
            expected = weights[1:][(before == context) & (after == symbol)].sum()
            assert count == approx(expected, rel=5e-3, abs=1e-3)


def test_a_sweep_that_moves_many_nodes_ends_within_its_slices(monkeypatch):
    """If their copies counted against the cap, the rest would have to be done in one pause."""
    pauses = []
    monkeypatch.setattr(budget.Budget, "make_room", lambda self, _: pauses.append(self.finish()))
    model = sc.Predictor(max_size=16)
    model.update_many(np.random.default_rng(0).integers(27, size=600_000))
    assert model.sizes["evicted_contexts"] > 0
    assert not pauses
