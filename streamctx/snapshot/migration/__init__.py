"""The contents of a format-1 snapshot, rewritten as those of format 2."""

from __future__ import annotations

from typing import Any

from streamctx.snapshot.migration import detector, models, session


def upgrade(contents: dict[str, Any]) -> dict[str, Any]:
    """The contents are untrusted, and the result is checked as any other snapshot's is."""
    kind, state = contents["kind"], contents["state"]
    if kind in models.KINDS:
        state = session.upgrade(models.upgrade(kind, state))
    elif "model" in state:
        state = state | {"model": upgrade(state["model"])}
    if kind == "SurpriseDetector":
        state = state | {"detector": detector.upgrade(state["detector"])}
    return {"kind": kind, "state": state}
