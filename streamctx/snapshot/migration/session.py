"""What format 1 kept in a model's `metadata`: how files were read, and the watcher's place."""

from __future__ import annotations

from typing import Any


def upgrade(model: dict[str, Any]) -> dict[str, Any]:
    return model
