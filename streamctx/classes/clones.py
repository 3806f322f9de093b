"""The classifier's memory when it is given a model: one copy of it for each class."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx import loading, sequences
from streamctx.models.base import Model
from streamctx.snapshot import contents_of, require
from streamctx.symbols import END, Symbol, refusals


class Clones:
    """Has the methods of `Runs`. The copies share the cap equally, among a power of two of them."""

    SMOOTHINGS = np.zeros(1)  # a model has its own

    def __init__(self, prototype: Model, max_size: float) -> None:
        self._prototype = prototype
        self._max_size = max_size
        self._models: list[Model] = []
        self._alphabet = None if prototype.alphabet is None else set(prototype.symbols)

    @property
    def n_bytes(self) -> int:
        return sum(model.n_bytes for model in self._models)

    def encode(self, symbols: Any) -> list[Symbol]:
        """The sequence, with an END unless a closed alphabet lacks it."""
        for index, error in sorted(refusals(symbols, None, self._alphabet).items()):
            raise sequences.BadItem(index, error)
        has_end = len(symbols) and symbols[-1] is END
        may_end = self._alphabet is None or END in self._alphabet
        return list(symbols) if has_end else [*symbols, END if may_end else None]

    def learn(self, symbols: list[Symbol], label: int) -> None:
        if label == len(self._models):
            self._add_model()
        self._models[label].learn_sequence(symbols)
        self._models[label].close()

    def _add_model(self) -> None:
        n = len(self._models)
        share = self._max_size / (1 << n.bit_length())
        try:
            blank = self._prototype.clone({"max_size": share})
        except ValueError as error:
            raise ValueError(
                f"max_size={self._max_size} is too small for {n + 1} classes, as each gets only "
                f"{share:.3g} MiB. Raise it."
            ) from error
        for index, model in enumerate(self._models):
            if model.max_size > share:
                smaller = blank.clone()
                smaller.merge(model)
                self._models[index] = smaller
        self._models.append(blank)

    def nats(self, symbols: list[Symbol], n_labels: int, block: int, smoothing: int) -> np.ndarray:
        """A class's chance of a new symbol is shared among those that only other classes know."""
        alphabets = [set(model.symbols) for model in self._models]
        everyones = set().union(*alphabets)
        is_known = np.array([symbol in everyones for symbol in symbols])
        starts = np.arange(0, len(symbols), block)
        nats = np.zeros((n_labels, len(starts)))
        for line, model, own in zip(nats, self._models, alphabets):
            is_new = np.array([symbol not in own for symbol in symbols])
            bits = model.score(symbols) + is_new * math.log2(len(everyones) - len(own) + 1)
            line[:] = np.add.reduceat(np.where(is_known, bits, 0), starts) * -math.log(2)
        return nats

    def example(
        self, symbols: list[Symbol], n_labels: int, length: int, n_parts: int
    ) -> np.ndarray:
        """A model cannot leave a sequence out later, so it is scored before it is learned."""
        part = symbols[:length]
        return self.nats(part, n_labels, -(-len(part) // n_parts), 0)

    def held_out(
        self, example: np.ndarray, label: int, n_labels: int, n_parts: int
    ) -> np.ndarray | None:
        """None unless its class and a rival were known at the time. Later ones are no rivals."""
        if len(example) <= max(label, 1):
            return None
        later = np.full((n_labels - len(example), example.shape[1]), -1e30)
        return np.vstack([example, later])[None]

    def state(self) -> dict[str, Any]:
        return {"models": [contents_of(model) for model in self._models]}

    def restore(self, state: dict[str, Any], examples: list[np.ndarray]) -> None:
        self._models = [loading.from_contents(contents) for contents in state["models"]]
        require(all(isinstance(model, Model) for model in self._models), "a class has no model")
        for example in examples:
            is_nats = example.ndim == 2 and len(example) <= len(self._models)
            require(is_nats and np.isfinite(example).all(), "an example is malformed")
