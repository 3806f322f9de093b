"""A model's numbers and arrays behind one address, as Python sees them.

numba spends about 45 ns on each array that Python hands it, which would cost more than learning
the symbol. So a model keeps a C struct of its counters and its arrays' addresses. Python reads
`store.n_seen` and `store.symbols`; a kernel takes the address and reads the same names.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from typing import Any, ClassVar

import numpy as np

from streamctx.kernels import memory
from streamctx.kernels.jit.compiling import IS_PLAIN

PLAIN_STORES: weakref.WeakValueDictionary[int, Store] = weakref.WeakValueDictionary()


class Store(ctypes.Structure):
    """Each layout has its own subclass, which has the layout's fields and no others."""

    __slots__ = ("__weakref__", "_rooms")
    columns: ClassVar[dict[str, np.dtype]]

    def __init__(self) -> None:
        super().__init__()
        self.address = ctypes.addressof(self)
        self._rooms: dict[str, memory.Room] = {}
        for name in self.columns:
            self._empty(name)
        if IS_PLAIN:
            PLAIN_STORES[self.address] = self

    def __reduce__(self) -> Any:
        raise TypeError("Addresses mean nothing in a copy. Copy or pickle the model instead.")

    def put(self, name: str, array: np.ndarray) -> None:
        """Make a contiguous array the column of that name."""
        self._rooms.pop(name, None)
        self._point(name, array)

    def allot(self, name: str, length: int) -> None:
        """Replace a column with zeros."""
        self.put(name, memory.allocate(length, self.columns[name]))

    def resize(self, name: str, length: int) -> None:
        """Change a column's length, keeping its items. New ones are zeros.

        A large column grows without being copied, unless a view of it is being held.
        """
        kind = self.columns[name]
        if name not in self._rooms:
            self._rooms[name] = memory.Room(getattr(self, name))
        room = self._rooms[name]
        self._empty(name)
        try:
            room.resize(length * kind.itemsize)
        finally:
            self._point(name, room.items(kind))

    def reserve(self, name: str, length: int) -> None:
        """Let a column hold at least `length` items."""
        if length > len(getattr(self, name)):
            spare = min(length, memory.STRIDE // self.columns[name].itemsize)
            self.resize(name, length + spare)

    def _empty(self, name: str) -> None:
        self._aim(name, *_nothing(self.columns[name]))

    def _point(self, name: str, array: np.ndarray) -> None:
        self._aim(name, array, array.ctypes.data)

    def _aim(self, name: str, array: np.ndarray, address: int) -> None:
        setattr(self, name, array)
        setattr(self, f"{name} address", address)
        setattr(self, f"{name} length", len(array))


@functools.cache
def _nothing(kind: np.dtype) -> tuple[np.ndarray, int]:
    """An empty column and its address, which numpy is slow to give."""
    array = np.zeros(0, kind)
    return array, array.ctypes.data


def store_class(name: str, fields: dict[str, Any]) -> Any:
    """Scalars are given as `int` or `float`, and columns as numpy types."""
    columns: dict[str, np.dtype] = {}
    members: list[tuple[str, Any]] = []
    for field, kind in fields.items():
        if kind is int or kind is float:
            members.append((field, ctypes.c_int64 if kind is int else ctypes.c_double))
        else:
            columns[field] = np.dtype(kind)
            members += [(f"{field} {part}", ctypes.c_int64) for part in ("address", "length")]
    body = {"_fields_": members, "__slots__": tuple(columns), "columns": columns}
    return type(name, (Store,), body)
