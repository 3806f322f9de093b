"""The default model: against its plain twin, and trained once and then asked."""

import functools
import gzip
import itertools
import random
from collections import Counter

import naive
import numpy as np
import pytest
from pytest import approx
from twin import Twin

import streamctx as sc
from streamctx.kernels import surprise
from streamctx.kernels.jit import kernel
from streamctx.measures import block_distances


def test_the_blend_equals_its_plain_twin():
    for seed in range(40):
        rng, depth = random.Random(seed), [0, 1, 3, 6, 32][seed % 5]
        model, twin = sc.Predictor(depth), Twin(depth)
        events = [(*pair, rng.random() < 0.9) for pair in zip(*naive.events(seed, n=250, size=9))]
        expected = [twin.update(*event) for event in events]
        np.testing.assert_allclose([model.update(*e) for e in events], expected, 2e-3, 2e-3)


def test_bits_are_the_logarithm_one_at_a_time_and_in_bulk():
    rng = np.random.default_rng(0)
    powers = 2.0 ** -np.arange(90)
    chances = np.concatenate([powers, 2 ** -rng.uniform(0, 90, 5000), 1 - rng.random(5000) ** 9])
    in_bulk = chances.copy()
    kernel(lambda values: surprise.all_bits(values))(in_bulk)
    one_by_one = kernel(lambda chance: surprise.bits(chance))
    assert in_bulk.tolist() == [one_by_one(chance) for chance in chances]
    assert in_bulk[:90].tolist() == list(range(90))
    np.testing.assert_allclose(in_bulk, -np.log2(chances), rtol=1e-15)


def ended(cases):
    return [symbol for case in cases for symbol in (*case, sc.END)]


def generated_cases(n, seed):
    """Tickets with a common path, loops and some rare first steps."""
    rng = random.Random(seed)
    firsts = rng.choices(["assign", "insert", "take", "wait"], [950, 30, 15, 5], k=n)
    middles = (rng.choices(["take", "wait", "fix"], [6, 1, 3], k=rng.randint(1, 4)) for _ in firsts)
    return [[first, *middle, "close"] for first, middle in zip(firsts, middles)]


def check_order_of_training(train, test, learn):
    def held_out(model, cases):
        getattr(model, learn)(ended(cases))
        return model.score(ended(test)).mean()

    model = sc.Predictor()
    in_order, shuffled = held_out(model, sorted(train)), held_out(sc.Predictor(), train)
    assert in_order == approx(shuffled, rel=0.03)
    assert in_order <= 1.01 * min(held_out(sc.MarkovChain(k), train) for k in range(1, 7))
    [(first, count)] = Counter(case[0] for case in train).most_common(1)
    for where in {"context": [sc.START]}, {"key": "a new case"}:
        assert model.top(**where) == [(first, approx(count / len(train), abs=0.02))]


@pytest.mark.parametrize("learn", ["learn_sequence", "update_many"])
def test_the_order_of_training_does_not_matter(learn):
    check_order_of_training(generated_cases(3000, 0), generated_cases(1000, 1), learn)


@pytest.fixture(params=["helpdesk.txt.gz", "sepsis.txt", "bpi12.txt.gz"])
def log(request, shared):
    opener = gzip.open if request.param.endswith(".gz") else open
    with opener(shared / "data" / request.param, "rt") as file:
        cases = [line.split() for line in file]
    random.Random(0).shuffle(cases)
    return cases[: len(cases) * 4 // 5], cases[len(cases) * 4 // 5 :]


def test_the_order_of_a_real_log_does_not_matter(log):
    check_order_of_training(*log, "update_many")


def test_a_model_taught_by_contexts_does_not_depend_on_their_order():
    train, test, bits = generated_cases(1000, 0), ended(generated_cases(500, 1)), []
    for cases in train, sorted(train):
        model = sc.Predictor()
        for x, y in sc.with_context(({}, symbol) for symbol in ended(cases)):
            model.learn_one(x, y)
        pairs = sc.with_context(({}, symbol) for symbol in test)
        bits.append(np.mean([model.surprise(y, context=x["context"]) for x, y in pairs]))
    assert bits[1] == approx(bits[0], rel=0.03)


@pytest.mark.parametrize("k", range(1, 6))
def test_a_short_context_is_as_good_as_a_chain_of_that_order(log, k):
    train, test = log
    pairs = [(case[i - k : i], y) for case in test[:150] for i, y in enumerate(case) if i >= k]
    bits = []
    for model in sc.Predictor(), sc.MarkovChain(k):
        model.learn_sequence(ended(train))
        bits.append(np.mean([model.surprise(y, context=context) for context, y in pairs]))
    assert bits[0] <= 1.02 * bits[1]


def test_a_short_context_gives_the_frequencies_after_it():
    cases, model = generated_cases(3000, 0), sc.Predictor()
    model.learn_sequence(ended(cases))
    after = Counter(b for case in cases for a, b in itertools.pairwise(case) if a == "take")
    expected = {symbol: count / after.total() for symbol, count in after.items()}
    assert dict(model.top(len(after), context=["take"])) == approx(expected, abs=0.01)


def test_every_unknown_symbol_in_a_row_is_surprising():
    model = sc.Predictor()
    model.learn_sequence(ended([["open", "work", "close"]] * 3000))
    assert model.score(["open", "x", "y", "z", "x"])[1:].min() >= 9


@pytest.mark.parametrize("n", [65_536, 200_001, 260_000])
def test_samples_keep_the_blocks_of_the_period_doubling_sequence(n):
    sequence, model = [(i & -i).bit_length() % 2 for i in range(1, n + 1)], sc.Predictor()
    model.learn_sequence(sequence)
    assert block_distances(sequence, model.sample(260_000, seed=0), 30)[-1] <= 0.015


def test_a_word_is_not_read_as_its_letters():
    model = sc.Predictor()
    model.learn_sequence(["Open", "Close", "a"] * 9)
    for call in model.top, model.novelty, functools.partial(model.score, ["Open"]):
        for word in "Open", "Opne":
            with pytest.raises(ValueError, match=rf"write \['{word}'\]"):
                call(context=word)
    assert model.top(context="a") == model.top(context=["a"])


@pytest.mark.parametrize("labels", ["abc", ["cart", "pay"], [1, 2, 3]])
def test_a_field_of_the_users_own_called_context_is_refused(labels):
    model = sc.Predictor()
    with pytest.raises(ValueError, match="field of your own, rename it"):
        for label in itertools.islice(itertools.cycle(labels), 8):
            model.learn_one({"context": "checkout"}, label)
