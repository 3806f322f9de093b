"""The headline figures, on real data."""

import gzip
import math
from pathlib import Path

import numpy as np
import pytest

import streamctx as sc


def read(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.fixture(scope="module")
def bible(shared):
    return read(shared / "data/kjv_train.txt.gz"), read(shared / "data/kjv_genesis.txt")


def test_the_bundled_text():
    text = (Path(__file__).parents[1] / "examples/genesis.txt").read_text()
    assert sc.Predictor().update_many(text).mean() <= 1.51


def test_bible(bible):
    model = sc.Predictor()
    training = model.update_many(bible[0])
    assert model.score(bible[1]).mean() <= 1.445
    assert np.append(training, model.update_many(bible[1])).mean() <= 1.27
    assert model.n_bytes <= 48 * model.n_seen and len(model.to_bytes()) <= 28 * model.n_seen
    tree = model.champions().with_size(3000)
    assert tree.score(bible[1]).mean() / math.log2(27) <= 0.418


@pytest.mark.parametrize(("max_size", "bits"), [(16, 1.32), (64, 1.27)])
def test_bible_under_a_cap(bible, max_size, bits):
    assert sc.Predictor(max_size=max_size).update_many(b"".join(bible)).mean() <= bits


@pytest.mark.parametrize(("effort", "bits"), [("normal", 2.02), ("high", 1.89)])
def test_calgary(shared, effort, bits):
    files = map(read, (shared / "data/calgary").iterdir())
    models = iter(lambda: sc.Predictor(alphabet=range(256), effort=effort), None)
    assert np.mean([model.update_many(file).mean() for file, model in zip(files, models)]) <= bits


def test_a_genome_and_a_noisy_tree(shared):
    genome = b"".join(read(shared / "data/ecoli536.fasta.gz").splitlines()[1:])
    assert sc.Predictor().update_many(genome).mean() <= 1.935
    assert sc.Predictor().update_many(read(shared / "data/tree6_train.txt.gz")).mean() <= 1.608


def test_prequential_beats_bic_on_text(bible):
    bic, prequential = (
        sc.ContextTree(criterion=c).update_many(bible[1]).mean() for c in ("bic", "prequential")
    )
    assert prequential < 0.9 * bic


def test_a_merged_predictor_is_nearly_as_good(bible):
    text, size = bible[0][:1_000_000], 250_000
    whole, merged = sc.Predictor(), sc.Predictor()
    whole.learn_sequence(text)
    for start in range(0, len(text), size):
        shard = sc.Predictor()
        shard.learn_sequence(text[start : start + size], context=text[:start][-32:])
        merged.merge(shard)
    assert merged.score(bible[1]).mean() < 1.015 * whole.score(bible[1]).mean()
