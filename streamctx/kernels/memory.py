"""Arrays that can grow without ever holding two copies of themselves."""

from __future__ import annotations

import contextlib
import mmap
from typing import Any

import numpy as np

MIB = 1 << 20
STRIDE = 4 * MIB  # the most that an array takes beyond its need, and what is copied at a time
_SMALL = MIB // 4  # below this, arrays come from the heap
_HUGE_PAGE = 2 * MIB
_PRIVATE: dict[str, Any] = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}


def allocate(length: int, dtype: Any) -> np.ndarray:
    """Zeros. A large array is a private mapping, whose pages cost nothing until written."""
    size = length * np.dtype(dtype).itemsize
    return np.zeros(length, dtype) if size <= _SMALL else np.frombuffer(_map(size), dtype, length)


class Room:
    """The bytes of one array. Address space is taken in doublings, and memory only as used."""

    def __init__(self, array: np.ndarray) -> None:
        self._bytes: Any = array.view(np.uint8)
        self._size = array.nbytes

    def items(self, dtype: np.dtype) -> np.ndarray:
        return np.frombuffer(self._bytes, dtype, self._size // dtype.itemsize)

    def resize(self, size: int) -> None:
        """Bytes past the size are always zeros."""
        if size < self._size:
            self._clear(size)
        elif size > len(self._bytes) and not self._remap(2 * size):
            self._move(_map(2 * size) if size > _SMALL else np.zeros(size, np.uint8))
        self._size = size

    def _clear(self, start: int) -> None:
        stop = min(_rounded(start, mmap.PAGESIZE), self._size)
        if not _advise(self._bytes, "MADV_DONTNEED", stop, self._size) or not hasattr(
            mmap,
            "MADV_HUGEPAGE",  # only Linux gives such pages back as zeros
        ):
            stop = self._size
        np.frombuffer(self._bytes, np.uint8)[start:stop] = 0

    def _remap(self, size: int) -> bool:
        """Linux can move a mapping's pages, if no array is looking at them."""
        if not isinstance(self._bytes, mmap.mmap):
            return False
        try:
            self._bytes.resize(_rounded(size, _HUGE_PAGE))
        except (BufferError, OSError, SystemError):
            return False
        _prefer_huge_pages(self._bytes)
        return True

    def _move(self, larger: Any) -> None:
        old = np.frombuffer(self._bytes, np.uint8)[: self._size]
        new = np.frombuffer(larger, np.uint8)[: self._size]
        for start in range(0, self._size, STRIDE):
            new[start : start + STRIDE] = old[start : start + STRIDE]
            _advise(self._bytes, "MADV_DONTNEED", start, min(start + STRIDE, self._size))
        self._bytes = larger


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _map(size: int) -> mmap.mmap:
    try:
        mapping = mmap.mmap(-1, _rounded(size, _HUGE_PAGE), **_PRIVATE)
    except OSError as error:
        raise MemoryError(f"The system has no room for {size / MIB:,.0f} MiB more.") from error
    _prefer_huge_pages(mapping)
    return mapping


def _prefer_huge_pages(mapping: mmap.mmap) -> None:
    if len(mapping) > _HUGE_PAGE:  # tries are read at random
        _advise(mapping, "MADV_HUGEPAGE", 0, len(mapping))


def _advise(mapping: Any, advice: str, start: int, stop: int) -> bool:
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, advice) and start < stop:
        with contextlib.suppress(OSError):  # advice is optional, and some kernels decline it
            mapping.madvise(getattr(mmap, advice), start, stop - start)
            return True
    return False
