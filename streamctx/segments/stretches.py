"""The evidence of any stretch of one sequence."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import evidence
from streamctx.kernels.factorize import factorize
from streamctx.trees.posterior import log_go

GAP = 0  # as a code; symbols count from 1
MOST_GRAMS = 1 << 27  # 4 GiB
_SHALLOW = 3  # a depth
_FEWEST_APART = 50  # symbols on each side
_REPEATS = 10  # of a gram, on average


class Stretches:
    """Each stretch is a source of its own, whose first contexts are the symbols before it."""

    def __init__(self, codes: np.ndarray, n_symbols: int, max_depth: int, end: int) -> None:
        """No context reaches back past a gap, or past the code `end`."""
        self._counted = codes != GAP
        codes = np.append(np.int32(GAP), codes)
        is_last = (codes == GAP) | (codes == end)
        self._grams, longest = _index(codes, is_last, n_symbols + 1, max_depth + 1)
        before = np.where(is_last, longest[0], longest)[:-1]
        suffixes = self._grams["suffix"].copy()
        self._longest = longest[1:]
        self._deep = self._shallow = self._longest, suffixes[before]
        for _ in range(max_depth - _SHALLOW):
            self._shallow = suffixes[self._shallow[0]], suffixes[self._shallow[1]]
        self._length = max_depth + 1
        self._n_readings = 0
        going = log_go(None, n_symbols)
        log_odds = max(math.log1p(-math.exp(going)) - going, 0)
        scale, rest = divmod(log_odds, math.log(evidence.STEP))
        self._prior = math.exp(rest), int(scale), n_symbols / 2

    def prefixes(self, start: int, stop: int) -> np.ndarray:
        """Item i is the log probability of the symbols from `start` up to `start + i`."""
        return self._read(np.array([start, stop]), 1)

    def suffixes(self, start: int, stop: int) -> np.ndarray:
        """Item i is the log probability of the symbols from `start + i` up to `stop`."""
        return self._read(np.array([stop, start]) - 1, -1)[::-1]

    def blocks(self, edges: np.ndarray, shallow: bool = False) -> np.ndarray:
        """The log probability of each stretch between two edges. `shallow` trees are quicker."""
        return np.diff(self._read(edges, 1, shallow)[edges - edges[0]])

    def are_apart(self, start: int, position: int, stop: int) -> bool:
        """Whether, at some length, each side keeps repeating its own grams and has no other's."""
        margin = 2 * self._length  # about the position, where the grams are mixed
        sides = (
            self._longest[start : max(position - margin, 0)],
            self._longest[position + margin : stop],
        )
        if min(map(len, sides)) < _FEWEST_APART:
            return False
        left, right = map(np.unique, sides)
        while not len(np.intersect1d(left, right, assume_unique=True)):
            if len(sides[0]) >= _REPEATS * len(left) and len(sides[1]) >= _REPEATS * len(right):
                return True
            left, right = (np.unique(self._grams["suffix"][side]) for side in (left, right))
        return False

    def _read(self, edges: np.ndarray, step: int, shallow: bool = False) -> np.ndarray:
        nats = np.empty(abs(edges[-1] - edges[0]) + 1)
        sequence = self._grams, *(self._shallow if shallow else self._deep), self._counted
        evidence.read(*sequence, edges, step, self._n_readings + 1, self._prior, nats)
        self._n_readings += len(edges)
        return nats


def _index(
    codes: np.ndarray, is_last: np.ndarray, n_codes: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Number the grams of up to that length, the empty one 0. Also the longest at each place."""
    n = len(codes)
    older = np.append(np.zeros(length, np.int32), np.where(is_last, GAP, codes))
    letters = codes
    ending = np.zeros(n, np.int64)
    suffixes, n_grams = [np.zeros(1, np.int32)], 1
    picks, firsts = np.empty((2, n), np.int32)
    for age in range(1, length + 1):
        words = ending * n_codes + letters
        letters = older[length - age :][:n] * (letters != GAP)
        most = min(len(suffixes[-1]) * n_codes, n)
        n_new = factorize(words, np.zeros(2 << most.bit_length(), np.int32), picks, firsts)
        suffixes.append(ending[firsts[:n_new]].astype(np.int32))
        np.add(picks, n_grams, out=ending)
        n_grams += n_new
        if n_grams > MOST_GRAMS:
            raise ValueError(
                f"The sample has over {MOST_GRAMS:,} different contexts. Use a smaller max_depth."
            )
    grams = np.zeros(n_grams, evidence.GRAM)
    grams["suffix"] = np.concatenate(suffixes)
    return grams, ending.astype(np.int32)
