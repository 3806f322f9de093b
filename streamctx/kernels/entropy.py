"""A context tree as a Markov chain, and that chain's entropy rate."""

from __future__ import annotations

import numpy as np

from streamctx.kernels.jit import inline, kernel

_SETTLED = 1e-7  # the change in one step, in L1, at which a distribution counts as stationary


@kernel
def close(parents: np.ndarray, letters: np.ndarray, inner: np.ndarray, emitters: np.ndarray) -> int:
    """Split leaves until the next leaf follows from the present one and the next letter.

    That holds once each inner context is still inner without its newest letter. The tree comes as
    each node's parent and oldest letter. It leaves as two tables, with a line for each inner
    context and a column for each older letter: the line of that longer context, or 0 if it is a
    leaf, and the node that predicts after it. Returns the number of lines.
    """
    line_of = np.zeros(len(parents), np.int64)
    tails = np.zeros(len(inner), np.int64)  # each line's context without its newest letter
    emitters[0] = 0
    n_lines = 1
    for node in range(1, len(parents)):
        parent = parents[node]
        if parent and not line_of[parent]:
            line_of[parent] = n_lines
            inner[line_of[parents[parent]], letters[parent]] = n_lines
            emitters[n_lines] = parent
            n_lines += 1
        emitters[line_of[parent], letters[node]] = node
    for branch in np.flatnonzero(line_of):
        line = line_of[branch]
        above = line_of[parents[branch]]
        letter = letters[branch]
        while above:
            above = tails[above]
            is_new = not inner[above, letter]
            if is_new:
                inner[above, letter] = n_lines
                emitters[n_lines] = emitters[above, letter]
                n_lines += 1
            tails[line] = inner[above, letter]
            line = tails[line]
            if not is_new:
                break
    return n_lines


@inline
def _lengthened(inner: np.ndarray, state: int, letter: int) -> int:
    width = inner.shape[1]
    line = inner[state // width, state % width]
    return line * width + letter if line else state


@kernel
def link(inner: np.ndarray, successors: np.ndarray) -> None:
    """Fill in the state that follows each state and letter. A state is a cell of `inner`."""
    width = inner.shape[1]
    state_of = np.zeros(len(inner), np.int64)
    for line in range(len(inner)):
        for older in range(width):
            state = line * width + older
            if inner[line, older]:
                state_of[inner[line, older]] = state
            for letter in range(width):
                shorter = successors[state_of[line], letter] if line else letter
                successors[state, letter] = _lengthened(inner, shorter, older)


@kernel
def settle(
    successors: np.ndarray,
    emitters: np.ndarray,
    chances: np.ndarray,
    shares: np.ndarray,
    most_steps: int,
) -> None:
    """Move `shares` toward the stationary distribution. A tenth stays put, to damp any period."""
    moved = np.empty(len(shares))
    for _ in range(most_steps):
        for state in range(len(shares)):
            moved[state] = 0.0
        for state in range(len(shares)):
            if shares[state]:
                for letter in range(successors.shape[1]):
                    flow = shares[state] * chances[emitters[state], letter]
                    moved[successors[state, letter]] += flow
        change = 0.0
        for state in range(len(shares)):
            change += abs(moved[state] - shares[state])
            shares[state] += 0.9 * (moved[state] - shares[state])
        if change < _SETTLED:
            return
