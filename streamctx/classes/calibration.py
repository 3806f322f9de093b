"""Turn the classes' log-likelihoods into probabilities that are right as often as they say.

A sequence's symbols are not the independent evidence that a model takes them for, so likelihoods
alone are too sure. They are divided by a temperature, which is fitted on held-out sequences.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_TEMPERATURES = 2 ** np.arange(0, 6.5, 0.5)  # at the median length
_POWERS = 0.0, 0.5  # of the length, by which the temperature may grow
_DOUBT = 1e-3  # the least probability that the loss sees, so that one wrong label cannot rule it


class Calibration(NamedTuple):
    smoothing: int = 0  # which of the memory's
    scale: float = 1.0
    power: float = 0.0

    def temperature(self, length: float | np.ndarray) -> np.ndarray:
        return np.maximum(self.scale * np.power(length, self.power), 1.0)


class HeldOut(NamedTuple):
    label: int
    length: int
    nats: np.ndarray  # by smoothing, class and part


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    weights = np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)


def fit(examples: list[HeldOut], log_priors: np.ndarray) -> Calibration:
    """The least log-loss on the sequences and, for as much again, on their parts."""
    if not examples:
        return Calibration()
    n_parts = np.array([each.nats.shape[2] for each in examples])
    parts = np.concatenate([each.nats for each in examples], axis=2)
    wholes = np.add.reduceat(parts, np.cumsum(n_parts) - n_parts, axis=2)
    nats = np.concatenate([wholes, parts], axis=2)
    owners = np.append(np.arange(len(examples)), np.repeat(np.arange(len(examples)), n_parts))
    sizes = np.append(np.ones(len(examples)), np.repeat(1 / n_parts, n_parts))
    lengths = np.array([each.length for each in examples])
    truths = np.array([each.label for each in examples])[owners], np.arange(len(owners))
    median = float(np.median(lengths))

    def loss(candidate: Calibration) -> float:
        temperatures = candidate.temperature(lengths[owners] * sizes)
        chances = softmax(nats[candidate.smoothing] / temperatures + log_priors[:, None])[truths]
        return float(-sizes @ np.log(chances + _DOUBT)) + 0.5 * bool(candidate.smoothing)

    candidates = (
        Calibration(smoothing, float(temperature / median**power), power)
        for smoothing in range(len(nats))
        for power in _POWERS
        for temperature in _TEMPERATURES
    )
    return min(candidates, key=loss)
