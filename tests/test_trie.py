"""The trie against brute force."""

import itertools
import random

import naive
import pytest

import streamctx as sc
from streamctx.kernels.trie import arrays
from streamctx.models.trie_model import counts_of
from streamctx.trees import survey

SEEDS = range(150)


def test_counts_equal_brute_force_with_keys_gaps_and_ends():
    for seed in SEEDS:
        symbols, keys = naive.events(seed, size=20 if seed % 5 == 0 else 4)
        model = sc.Predictor(max_depth=seed % 9)
        model.update_many(symbols, keys)
        assert naive.trie_counts(model) == naive.Counts(seed % 9).update_many(symbols, keys).table


def test_counts_stay_exact_with_contexts_and_unlearned_symbols():
    for seed in SEEDS:
        rng, depth = random.Random(seed), 1 + seed % 7
        model, truth = sc.Predictor(depth, alphabet=[*"abcd", sc.END]), naive.Counts(depth)
        for symbol, key in zip(*naive.events(seed)):
            context, luck = tuple(rng.choices("abcd", k=rng.randrange(10))), rng.random()
            if luck < 0.1 and symbol is not None:
                model.learn_one({"context": context}, symbol)
                truth.count(context, symbol)
            elif luck < 0.2:
                model.update_many([symbol], context=context)
                truth.pasts[None] = context
                truth.update(symbol)
            else:
                model.update(symbol, key, learn=luck < 0.7)
                truth.update(symbol, key, learn=luck < 0.7)
        assert naive.trie_counts(model) == truth.table


def test_there_are_at_most_two_nodes_a_symbol():
    model = sc.Predictor(max_depth=500)
    model.learn_sequence(random.Random(0).choices("ab", k=3000))
    assert model.sizes["contexts"] <= 2 * 3000 + 2


@pytest.mark.parametrize("many_symbols", [False, True])
def test_counts_after_evictions_are_never_too_high(many_symbols):
    for seed in SEEDS:
        rng, depth = random.Random(seed), 1 + seed % 8
        model, truth = sc.Predictor(depth), naive.Counts(depth)
        for symbol, key in zip(*naive.events(seed, n=300, size=26 if many_symbols else 3)):
            if key not in model.open_keys:
                truth.pasts.pop(key, None)
            model.update(symbol, key)
            truth.update(symbol, key)
            if rng.random() < 0.03:
                engine = model._engine
                engine.budget.shrink(int(engine.budget.used * rng.uniform(0.3, 1)))
                engine.streams.settle_evicted()
        for context, counts in naive.trie_counts(model).items():
            assert all(count <= truth.table[context][s] for s, count in counts.items())
        assert sc.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()


def test_merged_counts_equal_one_pass_in_any_order():
    for seed in SEEDS:
        rng, depth = random.Random(seed), seed % 8
        symbols = naive.events(seed, n=300, size=12 if seed % 3 else 3)[0]
        cuts = [0, *sorted(rng.choices(range(len(symbols) + 1), k=rng.randint(1, 5))), len(symbols)]
        models = []
        for start, stop in itertools.pairwise(cuts):
            models.append(sc.Predictor(depth))
            models[-1].learn_sequence(symbols[start:stop], context=[sc.START, *symbols[:start]])
        while len(models) > 1:
            rng.shuffle(models)
            models[0].merge(models.pop())
        merged, truth = models[0], naive.Counts(depth).update_many(symbols)
        assert naive.trie_counts(merged) == truth.table
        more, keys = naive.events(seed + 1)
        merged.update_many(more, keys)
        assert naive.trie_counts(merged) == truth.update_many(more, keys).table


def test_merging_recovers_kneser_ney_counts():
    symbols = naive.markov_source(0, 3000)
    whole, merged = sc.Predictor(4), sc.Predictor(4)
    whole.learn_sequence(symbols)
    merged.merge(whole)

    def repeats(model):
        rows = counts_of(model._engine).rows(survey.EVERYTHING)
        notes, totals = arrays.read_notes(model._engine.store, rows["node"])
        return sorted(zip(rows["depth"], totals, notes["repeats"]))

    assert repeats(merged) == repeats(whole)
