"""A place in a log file, and how to find it again once the log has been rotated."""

from __future__ import annotations

import contextlib
import math
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_intdigest as digest

WINDOW = 4096  # bytes at a file's start, and before the place, by which it is recognised


class Mark(NamedTuple):
    """A place as a snapshot holds it."""

    inode: int
    modified: int  # nanoseconds
    offset: int
    head_length: int
    head: int  # digests
    tail: int


class Cursor:
    """An open file and a place in it."""

    def __init__(self, path: Path, offset: int = 0, head_length: int = WINDOW) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._descriptor = self._file.fileno()
        self.status, self.offset = os.fstat(self._descriptor), offset
        self._head, self._tail = self._windows(head_length)

    def _windows(self, head_length: int) -> tuple[bytes, bytes]:
        start = max(self.offset - WINDOW, 0)
        tail = os.pread(self._descriptor, self.offset - start, start)
        return os.pread(self._descriptor, head_length, 0), tail

    def read(self, size: int) -> bytes | None:
        """The next bytes; or None if the file no longer holds what was read before."""
        data = os.pread(self._descriptor, size, self.offset)
        status = os.fstat(self._descriptor)
        if self._windows(len(self._head)) != (self._head, self._tail):
            return None
        if len(self._head) < min(self.offset + len(data), WINDOW):
            self._head = (self._head[: self.offset] + data)[:WINDOW]
        self._tail = (self._tail + data[-WINDOW:])[-WINDOW:]
        self.status, self.offset = status, self.offset + len(data)
        return data

    @property
    def has_more(self) -> bool:
        return os.fstat(self._descriptor).st_size > self.offset

    def mark(self) -> Mark:
        place = self.status.st_ino, self.status.st_mtime_ns, self.offset
        return Mark(*place, len(self._head), digest(self._head), digest(self._tail))

    def close(self) -> None:
        self._file.close()


class _Found(NamedTuple):
    age: tuple[float, float, str]  # the oldest is least
    path: Path
    inode: int
    size: int


def find(path: Path, mark: Mark) -> Cursor | None:
    """The marked place: in the same file under any name in its folder, or else in a copy."""
    files = _files(path)
    copies = [file for file in reversed(files) if _is_of_log(file.path, path) and mark.head_length]
    for file in [file for file in files if file.inode == mark.inode] + copies:
        with contextlib.suppress(FileNotFoundError):
            cursor = Cursor(file.path, mark.offset, mark.head_length)
            if cursor.mark()[3:] == mark[3:]:
                return cursor
            cursor.close()
    return None if _names(files, path) == _names(_files(path), path) else find(path, mark)


def following(path: Path, mark: Mark, is_lost: bool) -> Cursor | None:
    """The start of the log's next file that holds anything, if there is one yet."""
    with contextlib.suppress(FileNotFoundError):
        if not is_lost and path.stat().st_ino == mark.inode:
            return None
    files = _files(path)
    ours = [file.age for file in files if file.inode == mark.inode and not is_lost]
    since = min(ours, default=(mark.modified, math.inf, ""))
    for file in files:
        if file.size and file.age > since and _is_of_log(file.path, path):
            with contextlib.suppress(FileNotFoundError):
                cursor = Cursor(file.path)
                if is_lost and file.path != path and _begins_alike(file.path, mark):
                    cursor.close()  # a copy made before the last that we read
                    continue
                is_steady = _names(files, path) == _names(_files(path), path)
                if is_steady and cursor.status.st_ino == file.inode:
                    return cursor
                cursor.close()
            return following(path, mark, is_lost)  # it is being rotated right now
    return None


def _begins_alike(path: Path, mark: Mark) -> bool:
    with open(path, "rb") as file:
        return bool(mark.head_length) and digest(file.read(mark.head_length)) == mark.head


def _is_of_log(file: Path, log: Path) -> bool:
    """For app.log: itself, app.log.1, app.log-20240131, app.log.2024-01-31_09 and the like."""
    return bool(re.fullmatch(re.escape(log.name) + r"([-._]\d[-\d._:T]*)?", file.name))


def _names(files: list[_Found], log: Path) -> set[tuple[Path, int]]:
    return {(file.path, file.inode) for file in files if _is_of_log(file.path, log)}


def _files(log: Path) -> list[_Found]:
    """The files in the log's folder, oldest first. The one under the log's own name is newest."""
    found = []
    for path in log.parent.iterdir():
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := path.stat()).st_mode):
                # Times tie within a tick of the clock. Then app.log.2 is older than app.log.1.
                number = int(path.suffix[1:]) if re.fullmatch(r"\.\d{1,4}", path.suffix) else 0
                age = math.inf if path == log else status.st_mtime_ns, -number, path.name
                found.append(_Found(age, path, status.st_ino, status.st_size))
    return sorted(found)
