"""Notice river wrappers that would wreck a history kept inside them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from river import base

_RESAMPLERS = (
    "river.ensemble.bagging",
    "river.ensemble.boosting",
    "river.ensemble.streaming_random_patches",
    "river.imblearn",
    "river.model_selection.bandit",
    "river.multiclass",
)
_FILTERS = ("river.anomaly.filter", "river.base.anomaly_detector")
_PIPELINE = "river.compose.pipeline"


def refuse_resampling() -> None:
    """Raise if the call came through a wrapper that repeats, skips or relabels samples."""
    inner: list[Any] = []  # what the call has passed through since the current frame
    for module, frame in _callers():
        wrapper = frame.f_locals.get("self")
        name = type(wrapper).__name__
        if module.startswith(_RESAMPLERS):
            raise ValueError(
                f"{name} repeats, skips or relabels samples, so nothing inside it can keep a "
                f"stream's history. Keep that in front of it: streamctx.History() | {name}(...)."
            )
        if module.startswith("river.active"):
            raise ValueError(
                f"{name} skips samples, so nothing inside it can keep a stream's history. Give "
                "each sample its own: streamctx.with_context(samples)."
            )
        if module.startswith(_FILTERS) and getattr(wrapper, "protect_anomaly_detector", False):
            raise ValueError(
                f"{name} hides anomalies from the detector, which then loses its place in the "
                "stream. Pass protect_anomaly_detector=False: SurpriseDetector protects itself."
            )
        if module == _PIPELINE:
            _refuse_earlier_filter(wrapper, inner)
        inner.append(wrapper)


def _refuse_earlier_filter(pipeline: Any, inner: list[Any]) -> None:
    for step in getattr(pipeline, "steps", {}).values():
        if any(step is each for each in inner):
            return
        if isinstance(step, base.AnomalyFilter):
            name = type(step).__name__
            raise ValueError(
                f"{name} skips samples, so nothing after it can keep a stream's history. Keep "
                f"that in front of it: streamctx.History() | {name}(...) | model."
            )


def is_scoring_again() -> bool:
    """Whether a pipeline is asking for the score of the sample that it has just had learned.

    That is how it decides whether the sample passes an anomaly filter.
    """
    frame = sys._getframe(2)
    while frame.f_code.co_name == "score_one" and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_name == "learn_one" and frame.f_globals.get("__name__") == _PIPELINE


def _callers() -> Iterator[tuple[str, FrameType]]:
    """The calls under way in river and streamctx, innermost first, each with its module."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("river.", "streamctx.")):
            yield module, frame
