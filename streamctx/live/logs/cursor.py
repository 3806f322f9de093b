"""A place in a file, by which the file is known again when it is renamed, copied or compressed."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import lzma
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest as digest

WINDOW = 4096  # bytes at a file's start, and before the place, by which it is recognised
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError)


class Mark(NamedTuple):
    """A place as a snapshot holds it."""

    inode: int
    modified: int  # nanoseconds
    offset: int
    head_length: int
    head: int  # digests
    tail: int


class Cursor:
    """An open file and a place in it: at first, the start of its text.

    That is after any NULs, which truncation leaves under a writer that does not append.
    """

    def __init__(self, path: Path) -> None:
        with contextlib.ExitStack() as stack:
            self._stored = stack.enter_context(open(path, "rb", buffering=0))
            self._file: Any = self._stored
            self.is_packed = path.suffix in UNPACKERS
            if self.is_packed:
                self._file = stack.enter_context(UNPACKERS[path.suffix](self._stored))
            self.status = os.fstat(self._stored.fileno())
            self.start = self.offset = self._text_start()
            self.head = self.bytes_at(self.start, WINDOW)
            self._tail = self._before(self.offset)
            self.close = stack.pop_all().close

    def _text_start(self) -> int:
        start = 0
        if not self.is_packed:
            with contextlib.suppress(OSError):  # there is no data, or no way to ask
                start = self._stored.seek(0, os.SEEK_DATA)
        while block := self.bytes_at(start, 16 * WINDOW):
            text = block.lstrip(b"\0")
            start += len(block) - len(text)
            if text:
                break
        return start

    def bytes_at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _before(self, offset: int) -> bytes:
        start = max(offset - WINDOW, 0)
        return self.bytes_at(start, offset - start)

    def begins_as(self, mark: Mark) -> bool:
        return bool(self.head) and digest(self.head[: mark.head_length]) == mark.head

    def go_to(self, mark: Mark) -> bool:
        """Move to the marked place, if this file holds the same bytes up to there."""
        if not self.begins_as(mark) or digest(tail := self._before(mark.offset)) != mark.tail:
            return False
        self.head = self.head[: mark.head_length]
        self._tail = tail
        self.offset = mark.offset
        return True

    def is_start_of(self, other: Cursor) -> bool:
        """Whether the other, a plain file, begins with all that this one holds."""
        if other.bytes_at(self.start, len(self.head)) != self.head:
            return False
        end = self._file.seek(0, os.SEEK_END)
        return self._before(end) == other._before(end)

    def read(self, size: int) -> bytes | None:
        """The next bytes; or None if the file no longer holds what was read before."""
        data = self.bytes_at(self.offset, size)
        status = os.fstat(self._stored.fileno())
        if not self.is_intact():
            return None
        n_read = self.offset - self.start
        if len(self.head) < min(n_read + len(data), WINDOW):
            self.head = (self.head[:n_read] + data)[:WINDOW]
        self._tail = (self._tail + data[-WINDOW:])[-WINDOW:]
        self.status = status
        self.offset += len(data)
        return data

    def is_intact(self) -> bool:
        if self.is_packed:
            return True  # nobody writes to it, and looking back would unpack it all again
        head = self.bytes_at(self.start, len(self.head))
        return head == self.head and self._before(self.offset) == self._tail

    def has_more(self) -> bool:
        return bool(self.bytes_at(self.offset, 1))

    def n_unread(self) -> int:
        """Bytes as they are stored."""
        done = self._stored.tell() if self.is_packed else self.offset
        return max(os.fstat(self._stored.fileno()).st_size - done, 0)

    def mark(self) -> Mark:
        place = self.status.st_ino, self.status.st_mtime_ns, self.offset
        return Mark(*place, len(self.head), digest(self.head), digest(self._tail))
