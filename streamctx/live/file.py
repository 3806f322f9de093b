"""Files that grow and are rotated."""

from __future__ import annotations

import glob
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from streamctx.events import Batch, Problem
from streamctx.live.lines import ParsedSource, empty
from streamctx.live.logs.cursor import UNPACKERS
from streamctx.live.logs.log import Log, upgraded
from streamctx.live.logs.names import originals

POLL = 0.02  # seconds
SEARCH = 1.0  # seconds between looks for new files that match a pattern

Name = str | os.PathLike[str]


class FileSource(ParsedSource):
    """Follows files from their start, through any rotation.

    Each path is a file, or a pattern such as "logs/*.log" that later files may match too.
    Without `follow` it stops once it has caught up, and leaves a last line that has no line end
    for the next run, unless this one `is_final`. `rotated_in` lists further folders that hold
    rotated files, and `options` are the fields of `streamctx.events.Recipe`.
    """

    lag_unit = "bytes"

    def __init__(
        self,
        path: Name,
        *paths: Name,
        follow: bool = True,
        is_final: bool = False,
        rotated_in: Iterable[Name] = (),
        **options: Any,
    ) -> None:
        names = [os.fspath(each) for each in (path, *paths)]
        super().__init__(telling_names(names), follow, options)
        self.title = ", ".join(names)
        self.is_final = is_final
        self.patterns = [each for each in names if _is_pattern(each)]
        self.files = [each for each in names if each not in self.patterns]
        self.archives = [Path(folder).absolute() for folder in rotated_in]
        for folder in self.archives:
            os.listdir(folder)  # a mistyped one is an error now, not a loss later
        self.name = f"files {', '.join(sorted(map(os.path.abspath, names)))}"

    def find(self, positions: Mapping[str, Any]) -> dict[str, Any] | None:
        """Each file's latest position, whichever command saved it, and wherever it was then."""
        saved: dict[str, Any] = {}
        for name, resume in positions.items():
            if name.startswith("file ") and resume:  # format 1 kept no folder
                saved[name.removeprefix("file ")] = upgraded(resume)
            elif name.startswith("files ") and resume:
                saved = {path: saved[path] for path in saved if path not in resume} | resume
        own = list(positions.get(self.name) or ())  # they may be missing just now
        paths = dict.fromkeys([*own, *map(os.path.abspath, self.files + _matches(self.patterns))])
        linked = {os.path.realpath(path): saved[path] for path in saved if os.path.isabs(path)}
        found = {
            path: saved.get(path)
            or linked.get(os.path.realpath(path))
            or self._moved(path, saved, len(paths))
            for path in paths
        }
        return {path: state for path, state in found.items() if state} or None

    def _moved(self, path: str, saved: dict[str, Any], n_paths: int) -> Any:
        """The position of the same log under an earlier path, if its content bears that out."""
        name = os.path.basename(path)
        namesakes = [old for old in reversed(saved) if os.path.basename(old) == name]
        if namesakes == [name] and n_paths == 1:
            return saved[name]  # if its place is gone, that is a loss to report
        for old in namesakes:
            if old == name or not os.path.exists(old):
                log = Log(self, path, self.archives)
                log.restore(saved[old])
                is_found = log.finds_its_place()
                log.close()
                if is_found:
                    return saved[old]
        return None

    def __call__(self, resume: Any) -> Iterator[Batch | Problem | None]:
        following = _Following(self, resume or {})
        try:
            yield from following.run()
        finally:
            for log in following.logs.values():
                log.close()


def telling_names(names: list[str]) -> list[str]:
    """The names by which to choose a format: those given, and those that patterns match."""
    return names + _matches(filter(_is_pattern, names))


def _matches(patterns: Iterable[str]) -> list[str]:
    found = {path for pattern in patterns for path in glob.glob(pattern, recursive=True)}
    return sorted(filter(os.path.isfile, found))


def _is_pattern(name: str) -> bool:
    return glob.escape(name) != name and not os.path.exists(name)


class _Following:
    """One run over a source's logs, which take turns."""

    def __init__(self, source: FileSource, resume: Mapping[str, Any]) -> None:
        self._source = source
        self._states = dict(resume)
        self._forget_due = 0.0
        self.logs: dict[str, Log] = {}

    def run(self) -> Iterator[Batch | Problem | None]:
        yield from self._start()
        search_due = time.monotonic() + SEARCH
        while True:
            began = time.monotonic()
            is_busy = False
            for log in list(self.logs.values()):
                for item in self._resumable(log, log.poll()):
                    is_busy = True
                    yield item
            self._source.lag = sum(log.n_unread() for log in self.logs.values()) if is_busy else 0
            if self._source.patterns and time.monotonic() > search_due:
                yield from self._search(_matches(self._source.patterns))
                search_due = time.monotonic() + SEARCH
            elif not is_busy and not self._source.follow:
                yield from self._last_words()
                return
            elif not is_busy:
                busy_time = time.monotonic() - began
                yield from filter(None, (log.lines.doubt() for log in self.logs.values()))
                yield None
                time.sleep(min(max(POLL, 20 * busy_time), 0.5))

    def _start(self) -> Iterator[Batch | Problem]:
        source = self._source
        names = source.files + _matches(source.patterns)
        titles = {os.path.abspath(name): name for name in names}
        for path in list(self._states):
            yield from self._add(titles.get(path, path))
        for name in source.files:
            is_new = os.path.abspath(name) not in self.logs
            if is_new and not stat.S_ISREG(os.stat(name).st_mode):
                raise ValueError(f"{name} is not a regular file, so it cannot be followed.")
        yield from self._search(names)
        for name in source.files:
            if Path(name).suffix in UNPACKERS and _originals(name).isdisjoint(self.logs):
                raise ValueError(f"{name} is gzipped or otherwise packed. Pipe it through zcat.")
        if not self.logs:
            if not source.follow:
                raise ValueError(f"No file matches {source.title}.")
            yield Problem(None, f"No file matches {source.title} yet.")

    def _search(self, names: list[str]) -> Iterator[Batch | Problem]:
        """Follow those that are new."""
        if time.monotonic() > self._forget_due:
            yield from self._forget()
        new = [name for name in names if os.path.abspath(name) not in self.logs]
        with_history = {path for name in new for path in _originals(name)}
        followed = set(map(os.path.realpath, self.logs)) if new else set()
        for name in sorted(new, key=len):  # a log's own name is shorter than its rotated ones
            if os.path.realpath(name) not in followed and not self._is_rotated(name):
                followed.add(os.path.realpath(name))
                yield from self._add(name, os.path.abspath(name) in with_history)

    def _forget(self) -> Iterator[Batch | Problem]:
        """Drop the patterns' logs of which no file is left."""
        self._forget_due = time.monotonic() + 60 * SEARCH
        named = set(map(os.path.abspath, self._source.files))
        for path, log in list(self.logs.items()):
            if not (path in named or log.is_open or os.path.exists(path) or log.names.rotated()):
                del self.logs[path]
                self._states.pop(path, None)
                if log.is_missing_lines:
                    yield log.loss()
                yield empty(log.title, self._states.copy())

    def _is_rotated(self, name: str) -> bool:
        path = Path(os.path.abspath(name))
        if path.suffix in UNPACKERS or not _originals(name).isdisjoint(self.logs):
            return True
        return any(log.names.habits and log.names.is_learned(path) for log in self.logs.values())

    def _add(self, title: str, with_history: bool = False) -> Iterator[Batch | Problem]:
        source = self._source
        label = title if source.patterns or len(source.files) > 1 else ""
        log = Log(source, title, source.archives, label)
        self.logs[str(log.path)] = log
        if str(log.path) in self._states:
            log.restore(self._states[str(log.path)])
        elif with_history:
            log.since = 0
        yield from self._resumable(log, log.poll())

    def _resumable(self, log: Log, items: Iterable[Batch | Problem]) -> Iterator[Batch | Problem]:
        for item in items:
            if isinstance(item, Batch):
                self._states[str(log.path)] = log.state()
                item.resume = self._states.copy()
            yield item

    def _last_words(self) -> Iterator[Batch | Problem]:
        for log in self.logs.values():
            if self._source.is_final and b"\r" not in log.lines.held.rstrip():
                yield from self._resumable(log, log.finish())
            if doubt := log.lines.doubt():
                raise ValueError(doubt.message)
            if log.lines.held:
                message = "has no line end yet, so it is left for the next run."
                yield Problem(None, f"The last line of {log.title} {message}")


def _originals(name: str) -> set[str]:
    """The logs of which that may be a rotated file: beside it, or else in the folder above."""
    path = Path(os.path.abspath(name))
    names = originals(path.name) - {path.name}
    has_own = any((path.parent / each).exists() for each in names)
    folders = [path.parent] if has_own else [path.parent, path.parent.parent]
    return {str(folder / each) for folder in folders for each in names}
