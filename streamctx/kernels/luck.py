"""Random numbers for `sample`. Seeding one of numpy's generators takes as long as 50 draws."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import kernel

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_SHIFTS, _FACTORS = np.array(_ROUNDS, np.uint64).T.copy()


@kernel
def fill(seed: int, first: int, uniforms: np.ndarray) -> None:
    """A seed's numbers in [0, 1), from the `first` on: SplitMix64, of Steele, Lea and Flood."""
    for i in range(len(uniforms)):
        word = np.uint64(seed) + np.uint64(first + i + 1) * _STRIDE
        for turn in range(len(_SHIFTS)):
            word = (word ^ (word >> _SHIFTS[turn])) * _FACTORS[turn]
        uniforms[i] = (word >> np.uint64(11)) * 2.0**-53
