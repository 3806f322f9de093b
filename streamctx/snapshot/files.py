"""Replace a file so that a crash at any moment leaves either the old one or the new one."""

from __future__ import annotations

import contextlib
import glob
import os
import secrets
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_ABANDONED_AFTER = 3600  # seconds


def write_atomically(path: str | os.PathLike[str], write: Callable[[BinaryIO], object]) -> None:
    target = Path(os.path.realpath(path))  # a link goes on pointing at the new file
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "it is not a regular file")
        _remove_abandoned_drafts(target)
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            if os.name == "posix":
                with contextlib.suppress(OSError):  # under sudo, a service must keep its own file
                    owner = target.stat()
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        message = f"Cannot save {path}: {error.strerror or error}. What was there is unchanged."
        raise OSError(error.errno, message) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _remove_abandoned_drafts(target: Path) -> None:
    """A process killed while saving leaves its draft behind, and enough of those fill a disk."""
    for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()
