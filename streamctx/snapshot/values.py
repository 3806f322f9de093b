"""The Python values that msgpack lacks, as extension types."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from streamctx.symbols import END, START, Mark

_TUPLE, _BIG_INT, _MARK, _ARRAY, _UUID = 1, 2, 3, 4, 5
_MARKS = START, END
_TUPLE_HEAD = msgpack.ExtType(_TUPLE, b"")
_ARRAY_TYPES = {"|b1", "|u1", "|i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8"}


class Deferred:
    """Bytes that are made only as they are written, so that saving holds one such part at a time.

    They come back as an array. `numpy.asarray` takes either.
    """

    def __init__(self, make: Callable[[], np.ndarray]) -> None:
        self._make = make

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self._make()


def pack(value: Any) -> tuple[bytes, list[np.ndarray | Deferred]]:
    """msgpack in which arrays are only named, and the bytes of those arrays, uncopied."""
    buffers: list[np.ndarray | Deferred] = []

    def encode(item: Any) -> Any:
        if type(item) is tuple:
            return [_TUPLE_HEAD, *item]
        if type(item) is int:
            size = item.bit_length() // 8 + 1
            return msgpack.ExtType(_BIG_INT, item.to_bytes(size, "little", signed=True))
        if isinstance(item, Mark):
            return msgpack.ExtType(_MARK, bytes([_MARKS.index(item)]))
        if type(item) is uuid.UUID:
            return msgpack.ExtType(_UUID, item.bytes)
        if isinstance(item, np.generic) and item.dtype.str in _ARRAY_TYPES:
            return item.item()
        if isinstance(item, np.ndarray) and item.dtype.str in _ARRAY_TYPES:
            buffers.append(np.ascontiguousarray(item).reshape(-1).view(np.uint8))
            name = [len(buffers) - 1, item.dtype.str, item.shape]
            return msgpack.ExtType(_ARRAY, json.dumps(name).encode())
        if isinstance(item, Deferred):
            buffers.append(item)
            return msgpack.ExtType(_ARRAY, json.dumps([len(buffers) - 1, "|u1", [-1]]).encode())
        raise TypeError(f"A snapshot cannot hold a {type(item).__name__}.")

    packed = msgpack.packb(value, default=encode, strict_types=True, unicode_errors="surrogatepass")
    return packed, buffers


def unpack(packed: bytes, buffers: list[np.ndarray]) -> Any:
    def decode(code: int, data: bytes) -> Any:
        if code == _TUPLE:
            return _TUPLE_HEAD
        if code == _BIG_INT:
            return int.from_bytes(data, "little", signed=True)
        if code == _MARK:
            return _MARKS[data[0]]
        if code == _UUID:
            return uuid.UUID(bytes=data)
        if code == _ARRAY:
            index, kind, shape = json.loads(data)
            if kind in _ARRAY_TYPES:
                return buffers[index].view(kind).reshape(shape)
        raise ValueError("it holds a value of an unknown type")

    return msgpack.unpackb(
        packed,
        ext_hook=decode,
        list_hook=lambda items: tuple(items[1:]) if items and items[0] is _TUPLE_HEAD else items,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )
