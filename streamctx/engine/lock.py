"""A model's lock."""

from __future__ import annotations

import threading
from typing import Any


class Lock:
    """An `RLock` whose methods are bound once. `with` would otherwise bind two at every call."""

    __slots__ = ("__enter__", "__exit__", "acquire", "release")

    def __init__(self) -> None:
        lock = threading.RLock()
        self.__enter__: Any = lock.__enter__
        self.__exit__: Any = lock.__exit__
        self.acquire = lock.acquire
        self.release = lock.release
