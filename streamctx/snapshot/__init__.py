"""Snapshots: versioned, checksummed msgpack, written atomically. See docs/snapshots.md."""

from streamctx.snapshot.container import SnapshotError, require
from streamctx.snapshot.saving import Snapshotted, contents_of, rebuild, restore

__all__ = ["SnapshotError", "Snapshotted", "contents_of", "rebuild", "require", "restore"]
