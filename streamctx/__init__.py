"""Learn live streams of symbols: what comes next, and how surprising each arrival was.

>>> import streamctx as sc
>>> model = sc.Predictor()
>>> model.learn_sequence("abracadabra abracadabr")
>>> model.top()[0][0]
'a'
"""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.2.0"

# Each name is imported on first use, so that `streamctx --help` need not wait for numba.
_HOMES = {
    "END": "symbols",
    "START": "symbols",
    "SnapshotError": "snapshot",
    "from_bytes": "loading",
    "load": "loading",
    "Model": "models.base",
    "Predictor": "models.predictor",
    "ContextTree": "models.context_tree",
    "ContextTreeWeighting": "models.weighting",
    "FractalMachine": "models.fractal",
    "MarkovChain": "models.markov",
    "ChampionPath": "trees.path",
    "Tree": "trees.tree",
    "evaluate": "evaluation",
    "History": "pipeline.history",
    "with_context": "pipeline.history",
    "LogLoss": "pipeline.logloss",
    "ProbabilityFeatures": "pipeline.features",
    "Alarm": "alarms.reports",
    "Incident": "alarms.reports",
    "SurpriseDetector": "alarms.detector",
    "Quantizer": "pipeline.quantizer",
    "Templates": "events.templates",
    "SequenceClassifier": "classes.classifier",
    "change_points": "segments.changes",
    "contrast": "reports.contrast",
    "learn_sharded": "sharding",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamctx' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"streamctx.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
