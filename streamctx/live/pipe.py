"""Standard input, or any other pipe."""

from __future__ import annotations

import contextlib
import os
import select
import sys
from collections.abc import Iterator
from typing import Any

from streamctx.events import Batch, Problem
from streamctx.events.files import BLOCK, name_of
from streamctx.live.lines import Lines, ParsedSource, numbered

WAIT = 0.1  # seconds


class PipeSource(ParsedSource):
    """Reads once, to the end. A pipe cannot be read again, so each run starts at line 1.

    `path` is "-" for standard input. `options` are the fields of `streamctx.readers.Recipe`.
    """

    name = "pipe"
    is_replayable = False

    def __init__(self, path: str | os.PathLike[str] = "-", **options: Any) -> None:
        super().__init__([name_of(path)], False, options)
        self.path = path

    def __call__(self, resume: Any) -> Iterator[Batch | Problem | None]:
        lines = Lines(self, self.title)
        with contextlib.ExitStack() as stack:
            file = sys.stdin if self.path == "-" else stack.enter_context(open(self.path, "rb"))
            while True:
                if not select.select([file], [], [], WAIT)[0]:
                    yield lines.doubt()
                elif data := os.read(file.fileno(), BLOCK):
                    yield numbered(lines.take(data))
                else:
                    if b"\r" in lines.held:
                        yield lines.doubt()
                    yield numbered(lines.finish())
                    return
