"""What a reader has to say about files that it could read all the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

KEPT = 10  # messages about skipped lines


@dataclass
class Notes:
    """Doubts, and the first few skipped lines. `echo` is given each message as it comes."""

    echo: Callable[[str], Any] | None = None
    doubts: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    n_skipped: int = 0

    def doubt(self, message: str) -> None:
        self._keep(self.doubts, message)

    def skip(self, message: str) -> None:
        self.n_skipped += 1
        if len(self.skipped) < KEPT:
            self._keep(self.skipped, message)

    def absorb(self, other: Notes) -> None:
        for message in other.doubts:
            self.doubt(message)
        for message in other.skipped:
            self.skip(message)
        self.n_skipped += other.n_skipped - len(other.skipped)

    def _keep(self, messages: list[str], message: str) -> None:
        messages.append(message)
        if self.echo:
            self.echo(message)
