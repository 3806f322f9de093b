"""Arrays that can grow without ever holding two copies of themselves."""

from __future__ import annotations

import contextlib
import mmap
from typing import Any

import numpy as np

MIB = 1 << 20
_SMALL = MIB // 4  # below this, arrays come from the heap
_PIECE = 4 * MIB


def allocate(length: int, dtype: Any) -> np.ndarray:
    """Zeros. A large array is a private mapping, whose pages cost nothing until written."""
    size = length * np.dtype(dtype).itemsize
    if size <= _SMALL:
        return np.zeros(length, dtype)
    mapping = mmap.mmap(-1, -(-size // _PIECE) * _PIECE, access=mmap.ACCESS_COPY)
    _advise(mapping, "MADV_HUGEPAGE", 2 * MIB, len(mapping))  # tries are read at random
    return np.ndarray(length, dtype, mapping)


def widened(array: np.ndarray) -> np.ndarray:
    """An array from `allocate`, or a leading slice of one, with all the room behind it."""
    mapping = _mapping(array)
    if mapping is None:
        return array
    return np.ndarray(len(mapping) // array.itemsize, array.dtype, mapping)


def grown(array: np.ndarray, length: int, ceiling: int) -> np.ndarray:
    """Move an array into one of at least `length` items, reserving up to `ceiling` bytes."""
    size = length * array.itemsize
    if 2 * size <= _SMALL:
        size = min(4 * size, _SMALL)
    else:
        rung = 2 * MIB if size <= 2 * MIB else max(1024 * MIB, 2 * size)
        size = max(min(rung, ceiling), size + size // 2)
    larger = allocate(size // array.itemsize, array.dtype)
    old, new = array.view(np.uint8), larger.view(np.uint8)
    for start in range(0, len(old), _PIECE):
        piece = old[start : start + _PIECE]
        new[start : start + len(piece)] = piece
        _advise(_mapping(array), "MADV_DONTNEED", start, start + _PIECE)
    return larger


def release(array: np.ndarray, length: int) -> None:
    """Give the system back the pages past the first `length` items."""
    start = -(-length * array.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
    _advise(_mapping(array), "MADV_DONTNEED", start, array.nbytes)


def _mapping(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def _advise(mapping: mmap.mmap | None, advice: str, start: int, stop: int) -> None:
    if mapping is not None and hasattr(mmap, advice) and start < min(stop, len(mapping)):
        with contextlib.suppress(OSError):  # advice is optional, and some kernels decline it
            mapping.madvise(getattr(mmap, advice), start, stop - start)
