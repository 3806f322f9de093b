"""One writer at a time for a state file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock


@contextlib.contextmanager
def lock_state(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold `PATH.lock`, or raise `OSError` at once. The system frees it if the process dies."""
    state = Path(path).resolve()
    if state.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file, such as model.sctx.")
    if not state.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    lock = filelock.FileLock(f"{state}.lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise OSError(
            f"Another process is writing {path}. Wait for it or stop it, or use another state file."
        ) from None
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
