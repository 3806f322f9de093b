"""One factory for each way that a model can work. The contract tests run on them all."""

import functools

import pytest

import streamctx as sc

FACTORIES = {
    "predictor": sc.Predictor,
    "high effort": functools.partial(sc.Predictor, effort="high"),
    "tree": sc.ContextTree,
    "bic": functools.partial(sc.ContextTree, criterion="bic"),
    "prequential": functools.partial(sc.ContextTree, criterion="prequential"),
    "smc": functools.partial(sc.ContextTree, criterion="smc"),
    "markov": functools.partial(sc.MarkovChain, order=2),
    "fractal": functools.partial(sc.FractalMachine, n_contexts=32),
    "mini-batch": functools.partial(sc.FractalMachine, n_contexts=12, batch_size=7),
    "weighting": sc.ContextTreeWeighting,
}

every_model = pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
