"""Hold Ctrl-C and forks back while a model is between two valid states."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_CHANGING = threading.RLock()
_HELD_WHILE_FORKING: list[Any] = [_CHANGING]  # in the order in which any thread may take them


def hold_while_forking(lock: Any) -> None:
    """A child has only the thread that forked, so no other may be holding this lock."""
    _HELD_WHILE_FORKING.append(lock)


def after_forking(repair: Callable[[], None]) -> None:
    """Have each child call this, before it does anything else."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def _acquire() -> None:
    for lock in _HELD_WHILE_FORKING:
        lock.acquire()


def _release() -> None:
    for lock in reversed(_HELD_WHILE_FORKING):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    with _CHANGING:
        is_main = threading.current_thread() is threading.main_thread()
        handler = signal.getsignal(signal.SIGINT) if is_main else None
        if not callable(handler):
            yield
            return
        held: list[Any] = []
        signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if held:
                handler(*held[0])
