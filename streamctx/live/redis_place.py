"""A place in a Redis stream, and how to tell whether a stream is still the same one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_64_intdigest

START = "0-0"
_STRIDES = [16**power for power in range(5)]

Entry = tuple[str, dict[str, str]]


@dataclass
class Place:
    """`trail` holds the serial number, ID and digest of a few entries taken, the latest last.

    They thin out into the past, so that a replica which is behind is still known by some.
    `n_passed` counts the entries taken or known to be gone, where Redis gives such counts.
    """

    id: str = START
    n_passed: int | None = None
    trail: list[list[Any]] = field(default_factory=list)
    parser: dict[str, Any] | None = None

    def advance(self, entries: Sequence[Entry]) -> None:
        before = self.trail[-1][0] if self.trail else 0
        last = before + len(entries)
        kept = {1} | {last - last % step - back for step in _STRIDES for back in (0, step)}
        self.trail = [each for each in self.trail if each[0] in kept]
        for serial in sorted(each for each in kept if each > before):
            entry = entries[serial - before - 1]
            self.trail.append([serial, entry[0], _digest(entry)])
        self.id = entries[-1][0]
        if self.n_passed is not None:
            self.n_passed += len(entries)

    def is_at(self, entry: Entry) -> bool:
        return entry[0] == self.id and self.trail[-1][2] in (_digest(entry), None)

    def is_in(self, client: Any, stream: str) -> bool | None:
        """Whether the stream holds the entries of the trail as they were; None if it has none."""
        verdicts = [
            digest in (_digest(entry), None)
            for _, entry_id, digest in self.trail
            for entry in client.xrange(stream, entry_id, entry_id)
        ]
        return all(verdicts) if verdicts else None

    def reconcile(self, client: Any, stream: str, info: Mapping[str, Any]) -> str | None:
        """The last entry taken is not in the stream. Mend the place, and say what has happened."""
        is_same = self.is_in(client, stream)
        is_behind = order(info["last-generated-id"]) < order(self.id)
        if is_same and is_behind:
            self.id = info["last-generated-id"]
            self.n_passed = info.get("entries-added")
            self.trail = [each for each in self.trail if order(each[1]) <= order(self.id)]
            return (
                "has lost its latest entries, as after a failover. Any that were unread are lost."
            )
        has_earlier = info["length"] and order(info["first-entry"][0]) <= order(self.id)
        may_be_deleted = order(info.get("max-deleted-entry-id", self.id)) >= order(self.id)
        if is_same or (is_same is None and has_earlier and may_be_deleted):
            return None  # single entries were deleted
        n_removed = count_removed(info)
        n_lost = None if n_removed is None or self.n_passed is None else n_removed - self.n_passed
        if has_earlier or is_behind or (n_lost or 0) < 0:
            self.id = START
            self.n_passed = n_removed
            self.trail = []
            return "was made again, so it is read from its start. Any unread old entries are lost."
        if n_lost is not None:
            return self.pass_over(n_lost)
        self.n_passed = n_removed
        if info["last-generated-id"] == self.id:
            return None
        return f"was trimmed past {self.id}, the last entry taken. Any unread entries are lost."

    def pass_over(self, n_lost: int) -> str | None:
        if n_lost <= 0 or self.n_passed is None:
            return None
        self.n_passed += n_lost
        entries = "1 entry" if n_lost == 1 else f"{n_lost:,} entries"
        return f"has had unread entries trimmed or deleted: {entries} lost."


def count_removed(info: Mapping[str, Any]) -> int | None:
    """Redis keeps count from version 7."""
    return info["entries-added"] - info["length"] if "entries-added" in info else None


def order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))


def _digest(entry: Entry) -> int:
    return xxh3_64_intdigest(ascii(entry[1]).encode())
