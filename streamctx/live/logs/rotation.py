"""After a rotation: which file is which, which are new, and which are gone."""

from __future__ import annotations

import contextlib
import errno
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_intdigest as digest

from streamctx.live.lines import Lines
from streamctx.live.logs.cursor import UNREADABLE, Cursor, Mark
from streamctx.live.logs.names import File, Names

MAX_NEW = 32  # rotated files opened in one review
_SLACK = 2 * 10**9  # nanoseconds; some programs round a file's time when they copy it


@dataclass(eq=False)
class Part:
    """A file of the log that is being read, or that a writer may still add to."""

    mark: Mark
    cursor: Cursor | None = None  # None while the marked place is in no file
    lines: Lines | None = None  # None until it is first read
    head: bytes = b""  # its first bytes, if it has been open since the watcher started
    is_live: bool = False  # it is under the log's own name
    is_finished: bool = False  # it was read to its end, after its writer had begun a later file

    def is_longer_than(self, cursor: Cursor) -> bool:
        """Whether that file is a copy of this one's start, which ends before the marked place."""
        is_alike = cursor.begins_as(self.mark) or self.head.startswith(cursor.head)
        return is_alike and not cursor.bytes_at(max(self.mark.offset - 1, 0), 1)


class Review:
    """One look at a log's files. It finds each part's file, and sorts the rest into old and new.

    `past` holds digests of the heads of files that are done with. A file that was last written
    before `since` is old too. Files may move meanwhile: the result holds only if `is_steady`.
    """

    def __init__(self, path: Path, names: Names, parts: list[Part]) -> None:
        self._path = path
        self._names = names
        self._parts = parts
        self._listed = names.rotated()
        self._free = list(self._listed)  # those that no part has claimed
        self._opened = [part.cursor for part in parts if part.cursor]
        self._errors: dict[Path, Exception] = {}
        self.unreadable: dict[Path, Exception] = {}  # of the files that may be new
        self.lost: list[Part] = []
        self.new: list[Cursor] = []
        self.past: list[int] = []
        self.is_complete = True  # else more files are new than were opened
        self.live: Cursor | None = None
        with contextlib.suppress(FileNotFoundError):
            self.live = self._open(path)

    def locate(self) -> None:
        """Give each part a cursor in the file that now holds its place, if any does."""
        moved = [part for part in self._parts if not self._is_in_place(part)]
        self.lost = [part for part in moved if not self._find_copy(part)]

    def _is_in_place(self, part: Part) -> bool:
        """Whether it is still the same file, under its own name or a rotated one."""
        part.head = part.cursor.head if part.cursor else part.head
        if part.cursor and not part.cursor.is_intact():
            part.cursor = None
        part.is_live = False
        if self.live and self.live.status.st_ino == part.mark.inode:
            part.is_live = bool(part.cursor) or self._move(part, self._path)
            return part.is_live
        for file in self._free:
            if file.inode == part.mark.inode and (part.cursor or self._move(part, file.path)):
                self._free.remove(file)
                return True
        return False

    def _find_copy(self, part: Part) -> bool:
        for file in _recent(self._free, part.mark):
            if self._move(part, file.path):
                self._free.remove(file)
                return True
        # A numbered file is a rotation. Any other is a backup, if the log itself is a copy too.
        strays = _recent(self._names.strays(part.mark.inode), part.mark)
        strays = [file for file in strays if file not in self._listed]
        numbered = [file for file in strays if any(map(str.isdigit, file.path.name))]
        if self._find_stray(part, numbered):
            return True
        if part is self._parts[-1] and not any(each.is_live for each in self._parts):
            part.is_live = self._move(part, self._path, is_final=True)
        return part.is_live or self._find_stray(part, strays)

    def _find_stray(self, part: Part, files: list[File]) -> bool:
        is_telling = part.lines and part.lines.n_lines > 1  # more than a header, which others share
        for file in files:
            if (is_telling or file.inode == part.mark.inode) and self._move(part, file.path):
                self._names.learn(file.path)
                return True
        return False

    def _move(self, part: Part, path: Path, is_final: bool = False) -> bool:
        """A deleted file that is still open may get late lines, so it beats an equal copy."""
        with self._opening(path):
            cursor = self._open(path)
            if not cursor.go_to(part.mark):
                cursor.close()
                return False
            old = part.cursor
            if not old or is_final or (cursor.has_more() and not old.has_more()):
                part.cursor = cursor
                part.mark = cursor.mark()
            return True
        return False

    def _open(self, path: Path) -> Cursor:
        self._opened.append(Cursor(path))
        return self._opened[-1]

    @contextlib.contextmanager
    def _opening(self, path: Path) -> Iterator[None]:
        """A file that cannot be read is noted and passed over, unless the fault is our own."""
        try:
            yield
        except UNREADABLE as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                raise
            self._errors[path] = error

    def sort(self, past: Iterable[int], since: float, live_inode: int) -> None:
        """`live_inode` is that of the file that was under the log's name when last seen."""
        known = Counter(past)
        original = self.live if self.live and self.live.status.st_ino == live_inode else None
        for file in self._free:
            with self._opening(file.path):
                cursor = self._open(file.path)
                head = digest(cursor.head)
                if known[head]:
                    known[head] -= 1
                    self.past.append(head)
                elif not cursor.head or (original and cursor.is_start_of(original)):
                    pass  # a part may need it, once the log is truncated
                elif file.modified < since or any(
                    each.is_longer_than(cursor) for each in self.lost
                ):
                    self.past.append(head)
                elif len(self.new) < MAX_NEW:
                    self.new.append(cursor)
                    continue
                else:
                    self.is_complete = False
                cursor.close()
            if file.path in self._errors and file.modified >= since:
                self.unreadable[file.path] = self._errors[file.path]

    def is_steady(self) -> bool:
        def places(files: list[File]) -> set[tuple[Path, int]]:
            return {(file.path, file.inode) for file in files}

        inode = None
        with contextlib.suppress(FileNotFoundError):
            inode = self._path.stat().st_ino
        cursors = [self.live, *(part.cursor for part in self._parts)]
        return (
            places(self._names.rotated()) == places(self._listed)
            and inode == (self.live.status.st_ino if self.live else None)
            and all(cursor.is_intact() for cursor in cursors if cursor)
        )

    def close(self) -> None:
        """Close the files that no part has taken."""
        used = [part.cursor for part in self._parts]
        for cursor in self._opened:
            if cursor not in used:
                cursor.close()


def _recent(files: list[File], mark: Mark) -> list[File]:
    """Those that are not too old to hold the marked place, the likeliest first."""
    recent = [file for file in files if file.modified > mark.modified - _SLACK]
    return sorted(recent, key=lambda file: file.modified < mark.modified)
