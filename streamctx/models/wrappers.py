"""Notice river wrappers that would wreck a history kept inside the model."""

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


def refuse_resampling() -> None:
    """Raise if the call came through a wrapper that repeats, skips or relabels samples."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith(_RESAMPLERS):
            name = type(frame.f_locals.get("self")).__name__
            raise ValueError(
                f"{name} repeats, skips or relabels samples, so the model inside it cannot keep its "
                f"own history. Put one in front of it: streamctx.History() | {name}(...)."
            )
