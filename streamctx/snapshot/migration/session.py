"""What format 1 kept in a model's `metadata`: how files were read, and the watcher's place."""

from __future__ import annotations

from typing import Any

from streamctx.snapshot.migration import detector


def upgrade(model: dict[str, Any]) -> dict[str, Any]:
    """A user's own "reading" or "watch" lacks our keys, and stays where it is."""
    metadata = dict(model["metadata"])
    attachments: dict[str, Any] = {}
    if _has_keys(metadata.get("reading"), "format", "quantizer"):
        recipe = dict(metadata.pop("reading"))
        quantizer = recipe.pop("quantizer")
        stages = {} if quantizer is None else {"quantizer": quantizer}
        attachments["reading"] = {"recipe": recipe, "stages": stages}
    if _has_keys(metadata.get("watch"), "detector", "sources"):
        watch = dict(metadata.pop("watch"))
        attachments["positions"] = watch.pop("sources")
        time = watch.pop("time", None)
        if time and "reading" in attachments:
            attachments["reading"]["recipe"]["time"] = time
        attachments["watch"] = detector.upgrade_watch(watch)
    return model | {"metadata": metadata, "attachments": attachments}


def _has_keys(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)
