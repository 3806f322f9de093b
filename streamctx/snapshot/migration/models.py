"""A model's state."""

from __future__ import annotations

from typing import Any

KINDS = ("Predictor", "ContextTree", "ContextTreeWeighting", "FractalMachine", "MarkovChain")


def upgrade(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    return state | {"attachments": {}}
