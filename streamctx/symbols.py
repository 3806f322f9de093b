"""What may be a symbol or a key, and the two marks that begin and end a stream."""

from __future__ import annotations

import contextlib
import enum
import functools
import reprlib
import uuid
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias

import numpy as np

Symbol: TypeAlias = Any

MAX_SYMBOL_BYTES = 1 << 20
MAX_NESTING = 32
_ASCII_BYTES = 56  # of a text, besides its characters
_FLOATS = (float, np.floating)


class Mark(str):
    """The edges of a stream. They equal no user's symbol, not even the text "<END>".

    They are text, so that JSON and dataframes can hold them. START sorts before every symbol of
    any type, and END after.
    """

    __slots__ = ()
    __hash__ = object.__hash__
    __repr__ = str.__str__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __lt__(self, other: object) -> bool:
        return self is START and other is not START

    def __gt__(self, other: object) -> bool:
        return self is END and other is not END

    def __le__(self, other: object) -> bool:
        return not self > other

    def __ge__(self, other: object) -> bool:
        return not self < other

    def __reduce__(self) -> str:
        return self.strip("<>")  # its name in this module, so that a copy is the mark itself


START, END = Mark("<START>"), Mark("<END>")


class Context(tuple[Symbol, ...]):
    """A stream's latest symbols, which can supply earlier ones to a model that needs them."""

    is_unkeyed = False  # it comes from a `History` that takes all samples as one stream

    @functools.cached_property
    def source(self) -> tuple[list[Symbol], int]:
        """A list that only grows, and its length at the time. `History` sets it to a longer one."""
        return list(self), len(self)

    def latest(self, length: int) -> tuple[Symbol, ...]:
        if length <= len(self):
            return self if length == len(self) else self[-length:]
        past, stop = self.source
        return tuple(past[max(stop - length, 0) : stop])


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
        plain, size = value, _ASCII_BYTES + len(value)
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


def plain_sizes(values: Sequence[Any]) -> np.ndarray | None:
    """The sizes that `checked` gives, if the values are all ASCII texts, or all ints, and pass."""
    kinds = set(map(type, values))
    if kinds == {str} and all(map(str.isascii, values)):
        sizes = _ASCII_BYTES + np.fromiter(map(len, values), np.int64, len(values))
    elif kinds == {int}:
        sizes = _int_size(np.fromiter(map(int.bit_length, values), np.int64, len(values)))
    else:
        return None
    return sizes if sizes.max() <= MAX_SYMBOL_BYTES else None


def _int_size(n_bits: Any) -> Any:
    return 32 + n_bits // 7


def checked_symbol(value: object, alphabet: Container[Symbol] | None = None) -> tuple[Symbol, int]:
    """`checked` for a symbol that arrives in a stream. A gap comes back as None.

    `alphabet` holds all that may arrive, or is None if any symbol may.
    """
    if value is START:
        raise ValueError("START is not a symbol to learn or score: streams begin there.")
    if type(value) is not str and is_gap(value):
        return None, 0
    symbol, size = checked(value)
    if alphabet is not None and symbol not in alphabet:
        raise ValueError(
            f"{reprlib.repr(symbol)} is not in the alphabet. List it in alphabet=, or leave "
            "that out to accept any symbol."
        )
    return symbol, size


def checked_key(value: object) -> tuple[Symbol, int]:
    """`checked` for a stream's key. None is that of the default stream."""
    return (None, 0) if value is None else checked(value, "key")


def refusals(
    symbols: Sequence[Symbol], keys: Sequence[Symbol] | None, alphabet: Container[Symbol] | None
) -> dict[int, Exception]:
    """The error of each event that a model would refuse, by its index."""
    found = _errors(symbols, lambda symbol: checked_symbol(symbol, alphabet))
    if keys is not None and not _are_plain(keys):
        found |= _errors(keys, checked_key)
    return found


def _are_plain(values: Sequence[Any]) -> bool:
    """A quick yes for the usual keys, of which too many differ to check them one by one."""
    kinds = set(map(type, values))
    if kinds == {str}:
        return max(map(len, values)) < MAX_SYMBOL_BYTES // 8
    return kinds == {int} and min(values) > -(2**64) and max(values) < 2**64


def _errors(values: Sequence[Any], check: Callable[[Any], Any]) -> dict[int, Exception]:
    with contextlib.suppress(TypeError, ValueError):
        for value in set(values):
            check(value)
        return {}
    found: dict[int, Exception] = {}
    for index, value in enumerate(values):
        try:
            check(value)
        except (TypeError, ValueError) as error:
            found[index] = error
    return found


def _plain(value: Any, role: str, nesting: int) -> tuple[Symbol, int]:
    kind = type(value)
    if kind is int or kind is bool:
        return value, _int_size(value.bit_length())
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
    if kind is uuid.UUID:
        return value, 104
    if isinstance(value, enum.Enum) and isinstance(value, str | int):
        return _plain(value.value, role, nesting)
    raise TypeError(
        f"{reprlib.repr(value)} ({kind.__name__}) cannot be a {role} or part of one. "
        "Use a str, int, bool, bytes, UUID, a float other than NaN, or a tuple of these."
    )
