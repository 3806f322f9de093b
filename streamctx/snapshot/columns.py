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
    places = np.arange(1, len(values), max(len(values) // 256, 1) | 1)
    forms = [
        (*_narrowest(sample), are_steps)
        for sample, are_steps in [
            (values[places], False),
            (values[places] - values[places - 1], True),
        ]
    ]
    _, base, width, are_steps = min(forms)
    rest = (np.diff(values, prepend=values[:1] * 0) if are_steps else values) - values.dtype.type(
        base
    )
    narrow = rest.astype(f"<i{width}") if width else np.zeros(0, np.int8)
    outliers = np.flatnonzero(narrow != rest if width else rest != 0)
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
    base = np.sort(sample)[len(sample) // 2] if len(sample) else 0
    rest = sample - base
    sizes = {0: _OUTLIER_BYTES * np.count_nonzero(rest)}
    for width in 1, 2, 4, 8:
        n_outliers = np.count_nonzero(rest.astype(f"i{width}") != rest)
        sizes[width] = width * len(rest) + _OUTLIER_BYTES * n_outliers
    width = min(sizes, key=sizes.__getitem__)
    return int(sizes[width]), int(base), width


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
