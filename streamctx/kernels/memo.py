"""A cache from codes to slots, with one place for each code.

`table` holds slots, and is a power of two in length. `owners` has each slot's code.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import inline, kernel


@inline
def _place(table: np.ndarray, code: int) -> int:
    """Neighbouring codes do not collide."""
    return (code + (((code >> 17) * 0x2545F4914F6CDD1D) >> 32)) & (len(table) - 1)


@kernel
def recall(
    table: np.ndarray, owners: np.ndarray, codes: np.ndarray, slots: np.ndarray, unknown: np.ndarray
) -> int:
    """Fill in `slots`, and list the indices at which they are wrong. Returns how many are."""
    n_unknown = 0
    for i in range(len(codes)):
        slots[i] = table[_place(table, codes[i])]
        unknown[n_unknown] = i
        n_unknown += int(owners[slots[i]] != codes[i])
    return n_unknown


@kernel
def note(table: np.ndarray, owners: np.ndarray, codes: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(codes)):
        owners[slots[i]] = codes[i]
        table[_place(table, codes[i])] = slots[i]
