"""MarkovChain and ContextTreeWeighting against their formulas, and other programs' answers."""

import json
import math
import random
from collections import Counter

import naive
import numpy as np
import pytest
from pytest import approx

import streamctx as sc


def log_mixture(table, depth, beta, size, context=()):
    counts = table.get(context, {})
    own = naive.log_kt(counts, size)
    if len(context) == depth or not counts or context[:1] == (sc.START,):
        return own
    older = [sc.START, *range(size)]
    below = sum(log_mixture(table, depth, beta, size, (s, *context)) for s in older)
    return np.logaddexp(math.log(beta) + own, math.log(1 - beta) + below)


def test_weighting_is_the_mixture_of_all_trees():
    for seed in range(40):
        rng = random.Random(seed)
        size, depth, beta = rng.randint(2, 3), rng.randint(0, 6), rng.uniform(0.1, 0.9)
        symbols = naive.markov_source(seed, 80, size)
        model = sc.ContextTreeWeighting(depth, beta, alphabet=range(size))
        truth = naive.Counts(depth).update_many(symbols)
        evidence = log_mixture(truth.table, depth, beta, size)
        assert -model.update_many(symbols).sum() * math.log(2) == approx(evidence, abs=1e-9)
        merged = model.clone()
        merged.merge(model)
        context = tuple(rng.choices(range(size), k=depth))
        truth.count(context, 0)
        expected = (evidence - log_mixture(truth.table, depth, beta, size)) / math.log(2)
        assert model.surprise(0, context=context) == approx(expected, abs=1e-9)
        assert merged.surprise(0, context=context) == approx(expected, abs=1e-9)


def test_weighting_works_where_the_default_beta_rounds_to_one():
    model = sc.ContextTreeWeighting(2, alphabet=range(100))
    assert model.update_many(list(range(100)) * 300)[-100:].mean() < 0.3
    assert len(model.map_tree()) == 100


def test_markov_chain_adds_a_half():
    for seed in range(20):
        order, symbols = seed % 4, naive.markov_source(seed, 100, size=3)
        model, truth = sc.MarkovChain(order, alphabet=range(3)), naive.Counts(order)
        for i, symbol in enumerate(symbols):
            counts = Counter(truth.table.get((sc.START, *symbols[:i])[-order:] if order else ()))
            expected = (counts[symbol] + 0.5) / (counts.total() + 1.5)
            assert 2 ** -model.update(symbol) == approx(expected)
            truth.update(symbol)


def answer(shared, name):
    peer = json.loads((shared / "answers" / f"{name}.json").read_text())
    return peer, (shared / "answers" / peer["input"]).read_text().strip()


def names(contexts):
    return sorted(map("".join, contexts))


@pytest.mark.parametrize("name", ["SP500", "el_nino", "gene_s", "pewee"])
def test_agrees_with_r_bct(shared, name):
    peer, text = answer(shared, f"bct_{name}")
    depth = peer["depth"]
    for run in peer["runs"]:
        beta = None if run["is_default_beta"] else run["beta"]
        model = sc.ContextTreeWeighting(depth, beta, alphabet=peer["alphabet"])
        nats = -model.update_many(text[depth:], context=text[:depth]).sum() * math.log(2)
        assert nats == approx(run["ctw_log_prior_predictive_nats"], abs=1e-6, rel=0)
        tree = model.map_tree()
        assert names(tree.leaves) == sorted(run["map_contexts"])
        assert tree.posterior == approx(run["map"]["posterior"], rel=1e-6)
        assert tree.log_likelihood == approx(run["map"]["max_log_lik"])


@pytest.mark.parametrize("name", ["OZrain_binary", "bnrf1EB", "pewee"])
def test_agrees_with_r_vlmc(shared, name):
    peer, text = answer(shared, f"vlmc_{name}")
    model = sc.ContextTree(max_depth=100, criterion="context")
    model.learn_sequence(text)
    contexts = {"".join(context): counts for context, counts in model.tree.contexts.items()}
    nodes = {node["context"]: node for node in peer["nodes"]}
    # R does not list a context that has all its children, though it holds the first symbols.
    lacking = [c for c in contexts if nodes[c]["n_children"] < len(peer["alphabet"])]
    assert sorted(lacking) == sorted(peer["contexts"])
    assert (model.tree.df, model.tree.aic) == approx((peer["df"], peer["AIC"]), rel=1e-9)
    for context in lacking:
        assert [contexts[context].get(s, 0) for s in peer["alphabet"]] == nodes[context]["counts"]


def test_agrees_with_g4l_smc(shared):
    peer, text = answer(shared, "g4l_folha")
    model = sc.ContextTree(max_depth=4)
    model.learn_sequence(text[4:], context=text[:4])
    path = model.champions()
    for champion in peer["champions"][:-1]:
        tree = path.with_size(champion["n_contexts"])
        assert names(tree.leaves) == sorted(champion["contexts"])
        assert tree.log_likelihood == approx(champion["loglik_nats"], rel=1e-12)
