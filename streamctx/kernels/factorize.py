"""Number an array's distinct values, so that Python looks each up only once."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import kernel


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `firsts` and `picks` of `factorize`."""
    picks, firsts = np.empty((2, len(values)), np.int32)
    table = np.zeros(2 << len(values).bit_length(), np.int32)
    return firsts[: factorize(values, table, picks, firsts)], picks


@kernel
def factorize(values: np.ndarray, table: np.ndarray, picks: np.ndarray, firsts: np.ndarray) -> int:
    """Make `values[firsts[picks]]` equal `values`, with `firsts` rising. Returns its length.

    `table` is zeros, a power of two in length, and longer than `values`.
    """
    mask, n_distinct = len(table) - 1, 0
    for i in range(len(values)):
        value = values[i]
        place = ((value ^ value >> 32) * 0x2545F4914F6CDD1D >> 32) & mask
        while table[place] and values[firsts[table[place] - 1]] != value:
            place = (place + 1) & mask
        if not table[place]:
            firsts[n_distinct] = i
            n_distinct += 1
            table[place] = n_distinct
        picks[i] = table[place] - 1
    return n_distinct
