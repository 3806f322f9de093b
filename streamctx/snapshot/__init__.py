"""Snapshots: versioned, checksummed msgpack, written atomically. See docs/snapshots.md."""

from streamctx.snapshot.container import SnapshotError, require
from streamctx.snapshot.saving import Snapshotted, contents_of, rebuild, restore
from streamctx.snapshot.values import Deferred

__all__ = [
    "Deferred",
    "SnapshotError",
    "Snapshotted",
    "contents_of",
    "rebuild",
    "require",
    "restore",
]
