"""A value for each open stream, in fixed memory."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from streamctx.symbols import Symbol, checked_key

OVERHEAD = 280  # bytes for a key's place in the dict, its entry and a small value


class Entry:
    __slots__ = ("size", "value")

    def __init__(self, value: Any, size: int) -> None:
        self.value, self.size = value, size


class KeyTable:
    """Entries by key, longest idle first. While `excess` is positive, the owner must `evict`."""

    def __init__(self, max_size: float) -> None:
        self.entries: OrderedDict[Symbol, Entry] = OrderedDict()
        self._cap = int(max_size * 2**20)
        self.excess = -self._cap  # bytes over the cap

    @property
    def n_bytes(self) -> int:
        return self._cap + self.excess

    def use(self, key: Symbol, default: Any) -> Entry:
        """A key's entry, which becomes the latest. A new one holds `default`."""
        entry = self.entries.get(key)
        if entry is None:
            key, size = checked_key(key)
            entry = self.entries[key] = Entry(default, size + OVERHEAD)
            self.excess += entry.size
        else:
            self.entries.move_to_end(key)
        return entry

    def charge(self, entry: Entry, n_bytes: int) -> None:
        """Note that an entry's value has grown or shrunk."""
        entry.size += n_bytes
        self.excess += n_bytes

    def pop(self, key: Symbol) -> Any:
        """Remove a key and return its value, or None if it has none."""
        entry = self.entries.pop(key, None)
        if entry is None:
            return None
        self.excess -= entry.size
        return entry.value

    def clear(self) -> None:
        for key in list(self.entries):
            self.pop(key)

    def evict(self) -> Iterator[tuple[Symbol, Any]]:
        """Remove and yield the longest idle, until the rest fit."""
        while self.excess > 0:
            key = next(iter(self.entries))
            yield key, self.pop(key)

    def state(self) -> list[list[Any]]:
        return [[key, entry.value] for key, entry in self.entries.items()]
