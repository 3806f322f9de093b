"""Symbols as kernels know them, and the few names that every kernel shares."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

State: TypeAlias = Any  # a store, on either side of the compiler
Record: TypeAlias = Any  # one item of a column, by reference

GAP = -1
UNKNOWN = 0  # also marks an empty place in a table
START_CODE = 1
END_CODE = 2
FIRST_CODE = 3  # users' symbols count up from here

TINY = 1e-30  # no probability is smaller, so no surprise is infinite
NEVER = 1 << 62

SYMBOL = np.dtype(
    [
        ("count", "f8"),  # in the empty context
        ("retired", "i8"),  # the clock when this code was last taken from a symbol
        ("size", "i4"),  # bytes charged for it
        ("stamp", "i4"),  # n_seen when it last came, modulo 2**32
        ("waiting", "i4"),  # streams that were passed in as contexts, and stand after it
        ("held", "i1"),  # 1 if the model has it. Python offers codes before that.
        ("known", "i1"),  # 1 if it has a probability. Others have only been in a context.
        ("condemned", "i1"),  # 1 while a sweep is removing it. Coming again saves it.
    ],
    align=True,
)
