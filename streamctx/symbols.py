"""What may be a symbol or a key, and the two marks that begin and end a stream."""

from __future__ import annotations

import enum
import reprlib
from typing import Any, TypeAlias

import numpy as np

Symbol: TypeAlias = Any

MAX_SYMBOL_BYTES = 1 << 20
MAX_NESTING = 32
_FLOATS = (float, np.floating)


class Mark(enum.Enum):
    """The edges of a stream. They equal no user's symbol, not even the text "END"."""

    START = 0
    END = 1

    __hash__ = object.__hash__  # Enum's own runs in Python, on every lookup

    def __repr__(self) -> str:
        return f"<{self.name}>"

    __str__ = __repr__


START, END = Mark.START, Mark.END


def is_gap(value: object) -> bool:
    """None, NaN, and the missing value of pandas' nullable columns."""
    if isinstance(value, _FLOATS):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"


def checked(value: object, role: str = "symbol") -> tuple[Symbol, int]:
    """The plain Python form of a symbol or key, and the bytes that holding it takes.

    The size depends on the value alone, never on the interpreter, because it decides when a
    model evicts.
    """
    if type(value) is str and value.isascii():
        plain, size = value, 56 + len(value)
    elif type(value) is Mark:
        return value, 0
    else:
        plain, size = _plain(value, role, MAX_NESTING)
    if size > MAX_SYMBOL_BYTES:
        raise ValueError(
            f"The {role} {reprlib.repr(value)} takes more than the limit of "
            f"{MAX_SYMBOL_BYTES:,} bytes. Shorten it, or use a hash of it."
        )
    return plain, size


def _plain(value: Any, role: str, nesting: int) -> tuple[Symbol, int]:
    kind = type(value)
    if kind is int or kind is bool:
        return value, 32 + value.bit_length() // 7
    if kind is str:
        return value, 80 + len(value) * (1 if value.isascii() else 4)
    if kind is bytes:
        return value, 40 + len(value)
    if kind is float and value == value:
        return value, 32
    if kind is tuple:
        if not nesting:
            raise ValueError(f"A {role} may nest tuples at most {MAX_NESTING} deep.")
        parts, size = [], 48
        for item in value:
            part, more = _plain(item, role, nesting - 1)
            parts.append(part)
            size += 8 + more
            if size > MAX_SYMBOL_BYTES:
                break
        return tuple(parts), size
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        item = value.item()
        if not isinstance(item, np.generic):  # a long double has no Python value
            return _plain(item, role, nesting)
    raise TypeError(
        f"{reprlib.repr(value)} ({kind.__name__}) cannot be a {role} or part of one. "
        "Use a str, int, bool, bytes, a float other than NaN, or a tuple of these."
    )
