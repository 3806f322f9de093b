"""A detector's own state, apart from its model's."""

from __future__ import annotations

from typing import Any


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    return state
