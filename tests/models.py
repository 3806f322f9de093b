"""One factory for each way that a model can work. The contract tests run on them all."""


import pytest

import streamctx as sc

FACTORIES = {
    "predictor": sc.Predictor,
}

every_model = pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
