"""The model inside a river part."""

from __future__ import annotations

from typing import Any

from streamctx.loading import from_contents
from streamctx.models.base import Model
from streamctx.models.predictor import Predictor


def model_or_default(model: Any) -> Model:
    if model is None:
        return Predictor()
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a streamctx model, such as Predictor(), not a {type(model).__name__}."
        )
    return model


def restored_model(contents: dict[str, Any]) -> Model:
    """The model whose contents another snapshot holds."""
    return model_or_default(from_contents(contents))
