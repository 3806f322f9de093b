"""The posterior over trees, against exhaustive search and R's BCT."""

import itertools
import json
import math
import random
from collections import Counter

import naive
import numpy as np
import pytest
from pytest import approx

import streamctx as sc
from streamctx.cli import main


def complete_trees(size, depth, context=()):
    """Every complete tree, as its leaves."""
    yield [context]
    if len(context) < depth:
        options = [list(complete_trees(size, depth, (s, *context))) for s in range(size)]
        for choice in itertools.product(*options):
            yield [leaf for leaves in choice for leaf in leaves]


def exhaustive(symbols, size, depth, beta):
    """Each tree's posterior. The observations that no leaf holds open the stream: one each."""
    table, weights = naive.Counts(depth).update_many(symbols).table, {}
    for leaves in complete_trees(size, depth):
        n_inner = (len(leaves) - 1) // (size - 1)
        prior = (1 - beta) ** n_inner * beta ** sum(len(leaf) < depth for leaf in leaves)
        counts = [Counter(table.get(leaf, {})) for leaf in leaves]
        n_openings = len(symbols) - sum(each.total() for each in counts)
        likelihood = math.exp(sum(naive.log_kt(each, size) for each in counts)) / size**n_openings
        weights[frozenset(leaves)] = prior * likelihood
    total = sum(weights.values())
    return {leaves: weight / total for leaves, weight in weights.items()}


def small_case(seed):
    rng = random.Random(seed)
    size, depth = rng.choice([(2, 0), (2, 3), (2, 3), (3, 2), (3, 1)])
    beta, symbols = rng.uniform(0.5, 0.9), naive.markov_source(seed, rng.choice([2, 9, 60]), size)
    model = sc.ContextTreeWeighting(depth, beta, alphabet=range(size))
    model.learn_sequence(symbols)
    return model, exhaustive(symbols, size, depth, beta)


def test_top_trees_equal_exhaustive_search():
    for seed in range(40):
        model, truth = small_case(seed)
        trees = model.map_trees(100)  # more than there are
        assert {frozenset(tree.leaves): tree.posterior for tree in trees} == approx(truth)
        ranked = sorted(truth.values(), reverse=True)
        assert [tree.posterior for tree in trees] == approx(ranked)
        assert [tree.posterior for tree in model.map_trees(4)] == approx(ranked[:4])


def test_drawn_trees_follow_the_posterior():
    for seed in range(12):
        model, truth = small_case(seed)
        trees = model.sample_trees(2000, seed=seed)
        assert trees[:20] == model.sample_trees(2000, seed=seed)[:20]
        for tree, times in Counter(trees).items():
            assert tree.posterior == approx(truth[frozenset(tree.leaves)])
            assert times / 2000 == approx(tree.posterior, abs=0.045)


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="k must be"):
        sc.ContextTreeWeighting().map_trees(0)
    with pytest.raises(ValueError, match=r"beta of at least 0\.5"):
        sc.ContextTreeWeighting(beta=0.3).map_trees(2)
    with pytest.raises(ValueError, match="no symbols have been learned"):
        sc.ContextTreeWeighting().entropy_rate()


@pytest.mark.parametrize("name", ["pewee", "SP500"])
def test_top_trees_agree_with_r_bct(shared, name):
    peer = json.loads((shared / "answers/bct_more.json").read_text())["top_trees"][name]
    text, depth = (shared / f"answers/{name}.txt").read_text().strip(), peer["depth"]
    model = sc.ContextTreeWeighting(depth, alphabet=sorted(set(text)))
    model.learn_sequence(text[depth:], context=text[:depth])
    trees = model.map_trees(peer["k"] + 5)  # room for ties
    ours = {frozenset("".join(leaf[::-1]) for leaf in tree.leaves): tree for tree in trees}
    for rank, (contexts, result) in enumerate(zip(peer["contexts"], peer["results"])):
        tree = ours[frozenset(contexts)]
        assert tree.posterior == approx(trees[rank].posterior) == approx(result["posterior"])
        assert (tree.aic, tree.bic) == approx((result["AIC"], result["BIC"]), rel=1e-9)


def source(rng, leaves, n):
    """A sample of a binary source with those leaves, and its entropy rate by a full chain."""
    ones, depth = {leaf: rng.uniform(0.05, 0.95) for leaf in leaves}, max(map(len, leaves))
    states = list(itertools.product((0, 1), repeat=depth))
    chance = {s: next(p for leaf, p in ones.items() if s[-len(leaf) :] == leaf) for s in states}
    moves = np.zeros((len(states), len(states)))
    for index, state in enumerate(states):
        moves[index, states.index((*state[1:], 1))] = chance[state]
        moves[index, states.index((*state[1:], 0))] = 1 - chance[state]
    p = np.array(list(chance.values()))
    bits = -p * np.log2(p) - (1 - p) * np.log2(1 - p)
    symbols = [0] * depth
    for luck in rng.random(n).tolist():
        symbols.append(int(luck < chance[tuple(symbols[-depth:])]))
    return symbols, np.linalg.matrix_power(moves, 4096)[0] @ bits


# The next leaf does not follow from the present one here: after 1, 0 it needs older symbols.
OPEN_LEAVES = [(1,), (0, 0), (0, 1, 0), (0, 1, 1, 0), (1, 1, 1, 0)]


def test_the_entropy_rate_closes_in_on_the_truth():
    for seed in range(3):
        symbols, truth = source(np.random.default_rng(seed), OPEN_LEAVES, 200_000)
        model = sc.ContextTreeWeighting(5)
        model.learn_sequence(symbols)
        rate = model.entropy_rate(seed=0)
        assert rate.mean == approx(truth, abs=0.005) and np.ptp(rate.interval) < 0.01
    assert model.entropy_rate(seed=0).interval == rate.interval


def test_the_entropy_rate_covers_the_truth():
    covered = 0
    for seed in range(20):
        symbols, truth = source(np.random.default_rng(seed), OPEN_LEAVES, 1000)
        model = sc.ContextTreeWeighting(4, alphabet=(0, 1))
        model.learn_sequence(symbols)
        low, high = model.entropy_rate(seed=0).interval
        covered += low < truth < high
    assert covered >= 18


def test_the_entropy_rate_of_streams_that_end():
    rng = random.Random(0)
    model = sc.ContextTreeWeighting(3)
    model.learn_sequence([s for _ in range(3000) for s in ("a", rng.choice("ab"), "b", sc.END)])
    assert model.entropy_rate(seed=0).mean == approx(1 / 4, abs=0.01)


def test_the_command_shows_the_posterior(tmp_path, capsys):
    symbols = "".join(map(str, naive.markov_source(0, 300, size=2)))
    (tmp_path / "song.txt").write_text(symbols)
    model = sc.ContextTreeWeighting(3, alphabet="01")
    model.learn_sequence(symbols[3:], context=symbols[:3])
    command = ["tree", str(tmp_path / "song.txt"), "--max-depth=3", "--first-as-context"]
    asked = ["--top=3", "--draws=50", "--entropy-rate", "--seed=1"]
    assert main([*command, *asked, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(tree["posterior"], tree["bic"]) for tree in report["top"]] == [
        approx((tree.posterior, tree.bic)) for tree in model.map_trees(3)
    ]
    assert sum(tree["times"] for tree in report["drawn"]) == 50
    assert report["entropy_rate"]["mean"] == approx(model.entropy_rate(1).mean)
    assert main([*command, *asked]) == 0 and "Tree 3: " in capsys.readouterr().out
    assert main([*command, "--rooted", f"--output={tmp_path / 'tree.png'}"]) == 0
