"""Reading a log's files in order, each line once."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_intdigest as digest

from streamctx.events import Batch, Problem
from streamctx.events.files import BLOCK
from streamctx.live.lines import Lines, ParsedSource, empty, numbered
from streamctx.live.logs.cursor import UNREADABLE, Cursor, Mark
from streamctx.live.logs.names import Names
from streamctx.live.logs.rotation import Part, Review

GRACE = 3.0  # seconds that a rotated file must be quiet, for its writer to be taken as gone
REFILL = 1.0  # seconds that a log may take to be written again as a longer copy of itself
KEPT = 8  # of the latest files stay open, for writers that never move on


class Log:
    """The file under one name, and those that it has been rotated to.

    An event's position is its line, counted over all the files, after `label` if there is one.
    """

    def __init__(
        self, source: ParsedSource, title: str, archives: Iterable[Path] = (), label: str = ""
    ) -> None:
        self.title = title
        self.path = Path(os.path.abspath(title))
        self.names = Names(self.path, archives)
        self.since: float = math.inf  # a rotated file that was last written earlier is old
        self._source = source
        self._label = label
        self._parts: list[Part] = []
        self._past: list[int] = []
        self._latest = Lines(source, title)  # what a new file inherits, such as a header
        self._n_lines = 0
        self._live_inode = 0
        self._seen: Any = None  # the log's status at the last review; None asks for another
        self._has_backlog = False  # of rotated files that are yet to be opened
        self._refill_due: float | None = None
        self._unreadable: set[Path] = set()

    def poll(self) -> Iterator[Batch | Problem]:
        """Read one block, if there is any. A change of state always yields a batch."""
        if not self._has_backlog and (self._seen is None or self._seen != self._glance()):
            yield from self._review()
        for part in self._parts:
            if part.cursor and (items := self._read(part, part.cursor)):
                yield from items
                return
        for part in list(self._parts):
            if part.cursor and not part.is_live:
                yield from self._wind_up(part, part.cursor)
        if self._has_backlog:
            yield from self._review()

    def _glance(self) -> tuple[int, ...]:
        """It changes when the log is replaced, or is written to while no part follows it."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            return ()
        if any(part.is_live for part in self._parts):
            return (status.st_ino,)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self, part: Part, cursor: Cursor) -> list[Batch | Problem]:
        try:
            data = cursor.read(BLOCK)
        except UNREADABLE as error:
            if not cursor.is_packed:
                raise
            self._retire(part, cursor)
            message = f"A compressed file of {self.title} is damaged, and the rest of it is lost"
            return [Problem(None, f"{message}: {error}"), empty(self.title)]
        if data is None:
            self._has_backlog = False
            self._seen = None
            return [empty(self.title)]
        if not data:
            return []
        if part.lines is None:
            part.lines = self._latest = self._latest.successor()
        part.mark = cursor.mark()
        part.is_finished = False
        if part.is_live:
            self.since = part.mark.modified
        shift = self._n_lines - part.lines.n_lines
        return [self._placed(part.lines.take(data), part.lines, shift)]

    def _placed(self, batch: Batch, lines: Lines, shift: int) -> Batch:
        self._n_lines = shift + lines.n_lines
        return numbered(batch, shift, self._label)

    def _finish(self, part: Part) -> Batch:
        part.is_finished = True
        if part.lines is None:
            return empty(self.title)
        shift = self._n_lines - part.lines.n_lines
        return self._placed(part.lines.finish(), part.lines, shift)

    def finish(self) -> Iterator[Batch]:
        """What is held back, for a reader that will never come again."""
        return map(self._finish, self._parts)

    def _wind_up(self, part: Part, cursor: Cursor) -> Iterator[Batch]:
        """End a rotated file's last line, and let go of the file, once no more is likely."""
        n_later = len(self._parts) - 1 - self._parts.index(part)
        is_quiet = abs(time.time() - cursor.status.st_mtime) > GRACE
        is_over = cursor.is_packed or (is_quiet and not cursor.status.st_nlink)
        is_waiting = part.lines and part.lines.held and self._source.follow and not is_quiet
        if not part.is_finished and (is_over or (n_later and not is_waiting)):
            yield self._finish(part)
        if is_over or (is_quiet and n_later >= KEPT):
            self._retire(part, cursor)
            yield empty(self.title)

    def _retire(self, part: Part, cursor: Cursor) -> None:
        self._parts.remove(part)
        self._past = [*self._past, digest(cursor.head)]
        cursor.close()

    def _review(self) -> Iterator[Batch | Problem]:
        self._seen = None
        glance = self._glance()
        try:
            review = Review(self.path, self.names, self._parts)
        except PermissionError as error:
            if not (self._source.follow and self.is_open):
                raise
            yield from self._complain({self.path: error})  # logrotate sets a new file's mode late
            return
        with contextlib.closing(review):
            review.locate()
            review.sort(self._past, self.since, self._live_inode)
            is_steady = review.is_steady()
            gone = self._accept(review, glance) if is_steady else []
        if is_steady:
            yield from self._complain(review.unreadable)
        for part in gone:
            if not part.is_finished:
                yield self.loss()
            batch = self._finish(part)
            self._parts.remove(part)
            yield batch
        if self._refill_due is None:
            yield empty(self.title)

    def _complain(self, unreadable: dict[Path, Exception]) -> Iterator[Problem]:
        for path in unreadable.keys() - self._unreadable:
            reason = getattr(unreadable[path], "strerror", None) or unreadable[path]
            yield Problem(None, f"Cannot read {path}, so its lines are left out for now: {reason}.")
        self._unreadable = set(unreadable)

    def _accept(self, review: Review, glance: tuple[int, ...]) -> list[Part]:
        """Take up the review's new files, and return the parts that are gone for good."""
        live = review.live
        gone = [part for part in review.lost if not part.cursor]
        if live and not review.new and self._is_refilling(live, review.lost):
            return []
        self._refill_due = None
        self._past = review.past
        self._parts += [Part(cursor.mark(), cursor) for cursor in review.new]
        self._has_backlog = not review.is_complete
        if self._has_backlog:
            return gone
        if self.since == math.inf:
            self.since = live.status.st_mtime_ns if live else time.time_ns()
        self._live_inode = live.status.st_ino if live else 0
        if live and live.head and not any(part.is_live for part in self._parts):
            self._parts.append(Part(live.mark(), live, is_live=True))
        if any(part.is_live for part in self._parts):
            self._seen = (self._live_inode,)
            return gone
        self._seen = glance
        return gone if review.new else []  # an empty log may yet be filled with a copy

    def _is_refilling(self, live: Cursor, lost: list[Part]) -> bool:
        """Whether the log is, for now, the start of what it held before."""
        if not (live.head and lost and self._source.follow and lost[-1].is_longer_than(live)):
            return False
        self._refill_due = self._refill_due or time.monotonic() + REFILL
        return time.monotonic() < self._refill_due

    def loss(self) -> Problem:
        return Problem(
            None,
            f"{self.title} was truncated, replaced or deleted, and no copy of the old file was "
            "found. Any lines of that which were still unread are lost. If rotated files are "
            "kept elsewhere, name the folder with --rotated-in.",
        )

    @property
    def is_open(self) -> bool:
        return any(part.cursor for part in self._parts)

    @property
    def is_missing_lines(self) -> bool:
        return any(not (part.cursor or part.is_finished) for part in self._parts)

    @property
    def lines(self) -> Lines:
        """Those of the latest file."""
        return self._latest

    def n_unread(self) -> int:
        return sum(part.cursor.n_unread() for part in self._parts if part.cursor)

    def finds_its_place(self) -> bool:
        """Whether a restored position belongs to these files."""
        with contextlib.closing(Review(self.path, self.names, self._parts)) as review:
            review.locate()
        return self.is_open

    def state(self) -> dict[str, Any]:
        parts = [
            [list(part.mark), part.lines and part.lines.state(), part.is_finished]
            for part in self._parts
        ]
        is_in_parts = any(part.lines is self._latest for part in self._parts)
        return {
            "parts": parts,
            "latest": None if is_in_parts else self._latest.state(),
            "past": self._past,
            "since": self.since,
            "inode": self._live_inode,
            "habits": self.names.habits,
            "n_lines": self._n_lines,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for mark, lines, is_finished in state["parts"]:
            part = Part(Mark(*mark), is_finished=is_finished)
            if lines:
                part.lines = self._latest = Lines(self._source, self.title, lines)
            self._parts.append(part)
        if state["latest"]:
            self._latest = Lines(self._source, self.title, state["latest"])
        self._past = list(state["past"])
        self.since = state["since"]
        self._live_inode = state["inode"]
        self.names.habits = [list(habit) for habit in state["habits"]]
        self._n_lines = state["n_lines"]

    def close(self) -> None:
        for part in self._parts:
            if part.cursor:
                part.cursor.close()


def upgraded(resume: Mapping[str, Any]) -> dict[str, Any]:
    """A log's state from the position that format 1 saved, which was in a single file."""
    mark = Mark(*resume["mark"])
    n_earlier, n_lines = resume["lines"]["counts"]
    lines = {**resume["lines"], "n_lines": n_lines}
    return {
        "parts": [[list(mark), lines, False]] if mark.head_length else [],
        "latest": None,
        "past": [],
        "since": mark.modified + 1,
        "inode": mark.inode,
        "habits": [],
        "n_lines": n_earlier + n_lines,
    }
