"""Columns of numbers, each as narrow as its values allow.

Whole numbers are stored as their distances from a base, or from the value before them. The few
that would need a wider type are listed apart.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from streamctx.snapshot.container import require

_WHOLE = ("<i1", "<i2", "<i4", "<i8")
_REAL = ("<f4", "<f8")
_OUTLIER_BYTES = 12
_WORTH_TRYING = 64  # bytes of a column, below which another form would save too little
_EDGES = np.array([0, 1, -(2**7), 2**7, -(2**15), 2**15, -(2**31), 2**31])  # of widths 0, 1, 2, 4


def pack(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Bytes, as an array."""
    packed = msgpack.packb({name: _packed(values) for name, values in columns.items()})
    return np.frombuffer(packed, np.uint8)


def unpack(data: Any, kinds: Mapping[str, Any], most: int) -> dict[str, np.ndarray]:
    """The columns named, as those types. None may be longer than `most`."""
    data = np.asarray(data)
    require(data.dtype == np.uint8, "a table is not made of bytes")
    saved = msgpack.unpackb(data.data)
    return {name: _unpacked(saved[name], kind, most) for name, kind in kinds.items()}


def _packed(values: np.ndarray) -> dict[str, Any]:
    values = np.ascontiguousarray(values)
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            whole = values.astype(np.int32)
            narrow = values.astype("<f4")
        if not np.array_equal(whole, values):
            kept = narrow if np.array_equal(narrow, values) else values.astype("<f8")
            return {"type": kept.dtype.str, "values": kept.data}
        values = whole
    return _packed_whole(
        values if values.dtype == np.int64 else values.astype(np.int32, copy=False)
    )


def _packed_whole(values: np.ndarray) -> dict[str, Any]:
    """The form is chosen on a sample. Differences wrap round, as their sums do."""
    stride = max(len(values) // 256, 1) | 1
    sample = values[1::stride]
    form = *_narrowest(sample), False
    if form[0] * stride > _WORTH_TRYING:
        form = min(form, (*_narrowest(sample - values[:-1:stride]), True))
    _, base, width, are_steps = form
    rest = values - base
    if are_steps:
        rest[1:] -= values[:-1]
    narrow = rest.astype(f"<i{width}") if width else np.zeros(0, np.int8)
    outliers = (narrow != rest if width else rest).nonzero()[0]
    return {
        "type": f"<i{width or 1}",
        "length": len(values),
        "bits": 8 * values.itemsize,
        "steps": are_steps,
        "base": base,
        "values": narrow.data,
        "places": outliers.astype("<u4").data,
        "outliers": rest[outliers].astype("<i8").data,
    }


def _narrowest(sample: np.ndarray) -> tuple[int, int, int]:
    """The bytes that a sample takes; its base; and its width, which is 0 if most are the base."""
    if not len(sample):
        return 0, 0, 0
    ordered = np.sort(sample)
    base = ordered.item(len(ordered) // 2)
    edges = (ordered - base).searchsorted(_EDGES).tolist()  # it wraps only for absurd values
    sizes = {8: 8 * len(sample)}
    for width, low, high in zip((0, 1, 2, 4), edges[::2], edges[1::2]):
        sizes[width] = width * len(sample) + _OUTLIER_BYTES * (len(sample) - (high - low))
    size, width = min((size, width) for width, size in sizes.items())
    return size, base, width


def _unpacked(saved: dict[str, Any], kind: Any, most: int) -> np.ndarray:
    require(saved["type"] in _WHOLE + _REAL, "a column's type is unknown")
    narrow = np.frombuffer(saved["values"], saved["type"])
    if saved["type"] in _REAL:
        require(len(narrow) <= most and np.dtype(kind).kind == "f", "a column is malformed")
        with np.errstate(invalid="ignore", over="ignore"):  # the caller checks the values
            return narrow.astype(kind)
    require(0 <= saved["length"] <= most and saved["bits"] in (32, 64), "a column is malformed")
    values = np.zeros(saved["length"], f"i{saved['bits'] // 8}")
    values[: len(narrow)] = narrow
    values[np.frombuffer(saved["places"], "<u4")] = np.frombuffer(saved["outliers"], "<i8")
    values += values.dtype.type(saved["base"])
    if saved["steps"]:
        np.cumsum(values, out=values)
    return values.astype(kind, copy=False)
