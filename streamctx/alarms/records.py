"""Arrays of named fields, and their form in a snapshot."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamctx.snapshot import require


def record(**fields: Any) -> np.dtype[Any]:
    """A dtype whose fields read as attributes, in kernels and in Python alike.

    No field may share a name with an attribute of numpy's scalars, such as `size` or `flags`.
    In Python an attribute takes microseconds, so frequent code writes `row["name"]`.
    """
    return np.dtype((np.record, list(fields.items())), align=True)


def columns(rows: np.ndarray, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    return {name: rows[name].copy() for name in names or rows.dtype.names or ()}


def fill(rows: np.ndarray, where: Any, saved: dict[str, np.ndarray]) -> None:
    """The reverse of `columns(rows[where])`."""
    for name, column in saved.items():
        rows[name][where] = column


def grown(rows: np.ndarray, length: int) -> np.ndarray:
    more = np.zeros(length, rows.dtype)
    more[: len(rows)] = rows
    return more


def sparse(counts: np.ndarray) -> list[np.ndarray]:
    """The places and values of the counts that are not zero."""
    places = np.flatnonzero(counts)
    return [places.astype(np.int32), counts.reshape(-1)[places]]


def fill_sparse(counts: np.ndarray, saved: list[np.ndarray]) -> None:
    places, values = saved
    require_within(values, 0, 1e18, "a count")
    counts.reshape(-1)[places] = values


def require_within(values: Any, least: float, below: float, name: str) -> None:
    require(np.all((least <= values) & (values < below)), f"{name} is out of range")
