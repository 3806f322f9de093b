"""A store as an uncompiled kernel sees it: with Python's numbers, which wrap round when stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.kernels.jit.store import PLAIN_STORES


def _stored(value: Any, kind: np.dtype) -> Any:
    if kind.kind == "f":
        return value
    return np.uint64(int(value) & (2**64 - 1)).astype(kind)


class PlainRecord:
    def __init__(self, item: np.void) -> None:
        vars(self)["item"] = item

    def __getattr__(self, name: str) -> Any:
        value = self.item[name]
        return value if value.ndim else value.item()

    def __setattr__(self, name: str, value: Any) -> None:
        self.item[name] = _stored(value, self.item.dtype[name])


class PlainColumn:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int) -> Any:
        item = self.array[self._checked(index)]
        return PlainRecord(item) if item.dtype.names else item.item()

    def __setitem__(self, index: int, value: Any) -> None:
        kind = self.array.dtype
        self.array[self._checked(index)] = value.item if kind.names else _stored(value, kind)

    def _checked(self, index: int) -> int:
        if index < 0:
            raise IndexError(f"A column has no item {index}.")
        return int(index)


class PlainView:
    def __init__(self, layout: Any, address: int) -> None:
        vars(self).update(layout=layout, store=PLAIN_STORES[address])

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.store, name)
        kind = self.layout.columns.get(name)
        return value if kind is None else PlainColumn(value.view(kind))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.store, name, self.layout.fields[name](value))
