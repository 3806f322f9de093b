"""A probability as bits."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.codes import TINY
from streamctx.kernels.jit import inline

_MANTISSA_BITS = 52
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SCALE = 2 / math.log(2)


@inline
def bits(probability: float) -> float:
    """`-math.log2`, to within a few units in the last place, with no call and no jump.

    The mantissa x is brought near 1, where log x = 2 (s + s**3 / 3 + ...) for s = (x-1) / (x+1).
    """
    raw = np.float64(min(max(TINY, probability), 1.0)).view(np.int64)
    exponent = (raw - _ROOT_OF_HALF) >> _MANTISSA_BITS
    x = np.int64(raw - (exponent << _MANTISSA_BITS)).view(np.float64)
    s = (x - 1) / (x + 1)
    square = s * s
    firsts = seconds = 0.0  # alternate terms, so that neither sum waits for the other
    for power in range(17, 0, -4):
        firsts = firsts * (square * square) + _SCALE / power
        seconds = seconds * (square * square) + _SCALE / (power + 2)
    return -exponent - s * (firsts + square * seconds)


@inline
def all_bits(probabilities: np.ndarray) -> None:
    """In place, several at a time. NaN stays."""
    for i in range(len(probabilities)):
        probability = probabilities[i]
        probabilities[i] = bits(probability) if probability == probability else probability
