"""A file that grows and is rotated."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import sleep
from typing import Any

from streamctx.events import Batch, Problem
from streamctx.events.files import BLOCK
from streamctx.live import rotation
from streamctx.live.lines import Lines, ParsedSource
from streamctx.live.rotation import Cursor, Mark

POLL = 0.02  # seconds


class FileSource(ParsedSource):
    """Follows a file from its start, through renaming and through copying and truncation.

    Without `follow` it stops once it has caught up. `time` names the column of event times, and
    `options` are the fields of `streamctx.readers.Recipe`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        follow: bool = True,
        time: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(os.fspath(path), time, options)
        self.path, self.follow = Path(path).absolute(), follow
        self.name = f"file {self.path.name}"  # its folder may move

    def __call__(self, resume: Any) -> Iterator[Batch | Problem | None]:
        lines = Lines(self)
        cursor, mark = self._open(resume, lines)

        def placed(events: Batch) -> Batch:
            return replace(events, resume={"mark": list(mark), "lines": lines.state()})

        try:
            while True:
                data = cursor.read(BLOCK) if cursor else b""
                mark = cursor.mark() if cursor else mark
                if data:
                    yield placed(lines.take(data))
                elif cursor and data is None:
                    cursor.close()
                    cursor = rotation.find(self.path, mark)
                elif later := rotation.following(self.path, mark, is_lost=not cursor):
                    if cursor and cursor.has_more:  # written just before the rotation
                        later.close()
                        continue
                    cursor, old, mark = later, cursor, later.mark()
                    if old:
                        old.close()
                    else:
                        yield Problem(None, self._loss())
                    yield placed(lines.finish())
                elif self.follow:
                    yield lines.doubt()
                    sleep(POLL)
                else:
                    if doubt := lines.doubt():
                        raise ValueError(doubt.message)
                    if lines.held:
                        message = "has no line end yet, so it is left for the next run."
                        yield Problem(None, f"The last line of {self.title} {message}")
                    return
        finally:
            if cursor:
                cursor.close()

    def _open(self, resume: Any, lines: Lines) -> tuple[Cursor | None, Mark]:
        """The cursor is None while the marked place is in no file."""
        if resume is not None:
            lines.restore(resume["lines"])
            mark = Mark(*resume["mark"])
            return rotation.find(self.path, mark), mark
        if not stat.S_ISREG(self.path.stat().st_mode):
            raise ValueError(f"{self.title} is not a regular file, so it cannot be followed.")
        cursor = Cursor(self.path)
        return cursor, cursor.mark()

    def _loss(self) -> str:
        return (
            f"{self.title} was truncated or replaced, and there is no plain copy of the old file "
            "beside it. Any lines of that which were still unread are lost."
        )
