"""Where a log's rotated files may be, going by their names."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from streamctx.live.logs.cursor import UNPACKERS

_AFTER = r"[-._]\d[-\d._:T]*(\.(old|log|txt))?"  # the log's whole name
_INSIDE = r"(?:\.\d+|[-._]\d{4}[-._]?\d\d[-\d._:T]*)(\.[^.\d]+)"  # before its extension


class File(NamedTuple):
    age: tuple[int, int, str]  # the oldest is least
    path: Path
    inode: int

    @property
    def modified(self) -> int:
        return self.age[0]


@functools.lru_cache(1 << 14)
def originals(name: str) -> frozenset[str]:
    """The logs that rotation commonly gives this name. app-2.log is likelier a log of its own.

    >>> ["app.log" in originals(name) for name in ("app.log.2.gz", "app.1.log", "app-2.log")]
    [True, True, False]
    """
    name = _unpacked(name)
    found = {name}
    for separator in re.finditer(r"[-._]\d", name):
        before, after = name[: separator.start()], name[separator.start() :]
        if re.fullmatch(_AFTER, after) and (after[-1].isdigit() or "." in before):
            found.add(before)
        if inside := re.fullmatch(_INSIDE, after):
            found.add(before + inside[1])
    return frozenset(found)


class Names:
    """The usual names beside the log, and those like any under which one of its files turned up."""

    def __init__(self, log: Path, archives: Iterable[Path]) -> None:
        self._log = log
        self._archives = list(archives)
        self.habits: list[list[str]] = []  # a folder, relative to the log's, and a name's shape

    def learn(self, path: Path) -> None:
        if self._habit(path) not in self.habits:
            self.habits = [*self.habits, self._habit(path)][-8:]

    def _habit(self, path: Path) -> list[str]:
        return [os.path.relpath(path.parent, self._log.parent), self._shape(path.name)]

    def _shape(self, name: str) -> str:
        """Numbers are masked, but not those of the log's own name, as in worker-1.log."""
        stem = self._log.stem if name.startswith(self._log.stem) else ""
        return stem + re.sub(r"\d+", "#", _unpacked(name).removeprefix(stem))

    def _has_shape(self, shape: str, name: str) -> bool:
        return self._shape(name) == shape

    def is_learned(self, path: Path) -> bool:
        return self._habit(path) in self.habits

    def rotated(self) -> list[File]:
        """The log's rotated files, oldest first."""
        logs = {path.name for path in self._paths()}
        folders = self._folders(path.parent for path in self._paths())
        found = _files(folders, lambda name: not logs.isdisjoint(originals(name)))
        for folder, shape in self.habits:
            home = Path(os.path.normpath(self._log.parent / folder))
            found += _files([home], functools.partial(self._has_shape, shape))
        return self._distinct(found)

    def strays(self, inode: int) -> list[File]:
        """Where to look for a file that is not among the rotated ones. Only content can tell."""
        stems = tuple(re.split(r"[-._\d]", path.name)[0] or path.name for path in self._paths())
        parents = [path.parent for path in self._paths()]
        folders = self._folders([*parents, *(parent.parent for parent in parents)])
        renamed = [file for file in _files(parents, lambda name: True) if file.inode == inode]
        return self._distinct(renamed + _files(folders, lambda name: name.startswith(stems)))

    def _paths(self) -> list[Path]:
        return list(dict.fromkeys([self._log, Path(os.path.realpath(self._log))]))

    def _folders(self, parents: Iterable[Path]) -> list[Path]:
        """Those and the ones in them, but for any that holds another log of the same name."""
        folders = []
        for parent in dict.fromkeys(parents):
            folders += [parent, *(Path(each.path) for each in _entries(parent) if each.is_dir())]
        own = [path.parent for path in self._paths()]
        others = [each for each in folders if not os.path.lexists(each / self._log.name)]
        return list(dict.fromkeys([*own, *self._archives, *others]))

    def _distinct(self, files: list[File]) -> list[File]:
        """Without links to the same file, the log itself, or a file that is still being packed."""
        paths = {file.path for file in files} | set(filter(os.path.exists, self._paths()))
        by_inode: dict[int, File] = {}
        for file in sorted(files):
            is_packing = file.path.suffix in UNPACKERS and file.path.with_suffix("") in paths
            if not is_packing:
                by_inode.setdefault(file.inode, file)
        with contextlib.suppress(FileNotFoundError):
            by_inode.pop(self._log.stat().st_ino, None)
        return [file for file in by_inode.values() if file.path not in self._paths()]


def _unpacked(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix in UNPACKERS else name


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        yield from list(os.scandir(folder))


def _files(folders: Iterable[Path], is_wanted: Callable[[str], bool]) -> list[File]:
    found = []
    for entry in (each for folder in folders for each in _entries(folder) if is_wanted(each.name)):
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := entry.stat()).st_mode):
                # Times tie within a tick of the clock. Then app.log.2 is older than app.log.1.
                number = re.search(r"\.(\d{1,3})(\.[a-z]+)?$", _unpacked(entry.name))
                age = status.st_mtime_ns, -int(number[1]) if number else 0, entry.name
                found.append(File(age, Path(entry.path), status.st_ino))
    return found
