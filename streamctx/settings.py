"""Checks of the arguments that users give."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any


def whole(name: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    if type(value) is int and least <= value <= most:  # abstract classes are slow to ask
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}.")
    return int(number(name, value, least, most))


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    """A finite number from `least` to `most`, both included."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {reprlib.repr(value)}.")
    plain = int(value) if isinstance(value, numbers.Integral) else float(value)
    if not least <= plain <= most or plain == math.inf:
        span = (
            f"from {least:,} to {most:,}" if most < math.inf else f"finite and at least {least:,}"
        )
        raise ValueError(f"{name} must be {span}, not {value}.")
    return plain


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {reprlib.repr(value)}.")
    return str(value)


def field(x: Any, name: Any, argument: str) -> Any:
    """The field of river's `x` that an argument such as `by` names."""
    try:
        return x[name]
    except KeyError:
        fields = ", ".join(map(repr, x)) or "none"
        raise ValueError(
            f"x has no field {name!r}, which {argument}= names. Its fields are: {fields}."
        ) from None
