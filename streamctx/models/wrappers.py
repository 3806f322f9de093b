"""Notice river wrappers that would wreck a history kept inside them."""

from __future__ import annotations

import inspect

_RESAMPLERS = (
    "river.ensemble.bagging",
    "river.ensemble.boosting",
    "river.ensemble.streaming_random_patches",
    "river.imblearn",
    "river.model_selection.bandit",
    "river.multiclass",
)
_FILTERS = ("river.anomaly.filter", "river.base.anomaly_detector")


def refuse_resampling() -> None:
    """Raise if the call came through a wrapper that repeats, skips or relabels samples."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_RESAMPLERS + _FILTERS):
            continue
        wrapper = frame.f_locals.get("self")
        name = type(wrapper).__name__
        if module.startswith(_RESAMPLERS):
            raise ValueError(
                f"{name} repeats, skips or relabels samples, so nothing inside it can keep a "
                f"stream's history. Keep that in front of it: streamctx.History() | {name}(...)."
            )
        if getattr(wrapper, "protect_anomaly_detector", False):
            raise ValueError(
                f"{name} hides anomalies from the detector, which then loses its place in the "
                "stream. Pass protect_anomaly_detector=False: SurpriseDetector protects itself."
            )
