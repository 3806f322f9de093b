"""Open a snapshot of any kind."""

from __future__ import annotations

import io
import os
from typing import Any

import streamctx
from streamctx.snapshot import Snapshotted, rebuild, restore


def load(path: str | os.PathLike[str]) -> Any:
    """The object saved in a file. It goes on exactly where it stopped."""
    with open(os.fspath(path), "rb") as file:
        return restore(file, os.fspath(path), find_class)


def from_bytes(data: bytes) -> Any:
    """The object that `to_bytes` was called on."""
    return restore(io.BytesIO(data), "The data", find_class)


def from_contents(contents: dict[str, Any]) -> Any:
    """The object that `snapshot.contents_of` was called on."""
    return rebuild(contents, find_class)


def find_class(kind: str) -> type[Snapshotted]:
    """A snapshot may name one of the package's own classes, and nothing else."""
    found = getattr(streamctx, kind) if kind in streamctx.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Snapshotted)) or kind == "Model":
        raise KeyError(kind)
    return found
