"""The default model: against its plain twin, and trained once and then asked."""

import random

import naive
import numpy as np
from twin import Twin

import streamctx as sc


def test_the_blend_equals_its_plain_twin():
    for seed in range(40):
        rng, depth = random.Random(seed), [0, 1, 3, 6, 32][seed % 5]
        model, twin = sc.Predictor(depth), Twin(depth)
        events = [(*pair, rng.random() < 0.9) for pair in zip(*naive.events(seed, n=250, size=9))]
        expected = [twin.update(*event) for event in events]
        np.testing.assert_allclose([model.update(*e) for e in events], expected, 2e-3, 2e-3)
