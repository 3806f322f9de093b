"""Sums and maxima over all context trees, on a survey's rows.

A context's value is the log of prior times likelihood, over the trees that can hang from it: their
sum, or with `best` their maximum. A row stands for a chain of contexts that have the same counts.
`own[row]` is their log probability in a leaf, and `below[row]` the value of all that lies under
the longest. Row i's children are `firsts[i] : firsts[i + 1]`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamctx.kernels.jit import inline, kernel


class Prior(NamedTuple):
    log_go: float  # log(1 - beta)
    log_stop: float  # log(beta), which is not charged at full depth
    n_branches: int
    max_depth: int
    best: bool


@inline
def log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@inline
def _unseen(prior: Prior, length: int) -> float:
    """The value of a context that never occurred. The priors of all its trees sum to 1."""
    return prior.log_stop if prior.best and length < prior.max_depth else 0.0


@inline
def _chain(prior: Prior, own: float, below: float, n_lengths: int) -> float:
    """The value of the shortest of so many contexts of a row that has children."""
    through = below + n_lengths * prior.log_go
    if prior.best:
        unseen = (n_lengths - 1) * (prior.n_branches - 1) * prior.log_stop
        return max(own + prior.log_stop, through + unseen)
    return log_add(own + math.log(-math.expm1(n_lengths * prior.log_go)), through)


@kernel
def fold(
    prior: Prior, rows: np.ndarray, firsts: np.ndarray, own: np.ndarray, below: np.ndarray
) -> float:
    """The root's value. `below` comes in as the log probability of what no child holds."""
    value = 0.0
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        shortest = rows[row.parent].depth + 1 if index else 0
        if row.optional:
            value = own[index]
        elif firsts[index] == firsts[index + 1]:  # all its trees have the same likelihood
            value = own[index] + _unseen(prior, shortest)
        else:
            n_unseen = prior.n_branches
            for child in range(firsts[index], firsts[index + 1]):
                n_unseen -= not rows[child].optional
            below[index] += n_unseen * _unseen(prior, row.depth + 1)
            value = _chain(prior, own[index], below[index], row.depth - shortest + 1)
        if index:
            below[row.parent] += value
    return value


@kernel
def odds(
    prior: Prior,
    rows: np.ndarray,
    firsts: np.ndarray,
    own: np.ndarray,
    below: np.ndarray,
    chosen: np.ndarray,
    length: int,
    result: np.ndarray,
) -> None:
    """For the chosen rows' contexts of one length, their value if split less that as a leaf.

    A negative row is a context that never occurred.
    """
    unseen = _unseen(prior, length + 1)
    for place in range(len(chosen)):
        index = chosen[place]
        if length == prior.max_depth or not prior.n_branches:
            gain = -math.inf
        elif index < 0 or firsts[index] == firsts[index + 1]:
            gain = prior.n_branches * unseen
        elif length == rows[index].depth:
            gain = below[index] - own[index]
        else:
            child = _chain(prior, own[index], below[index], rows[index].depth - length)
            gain = child + (prior.n_branches - 1) * unseen - own[index]
        result[place] = gain + prior.log_go - prior.log_stop
