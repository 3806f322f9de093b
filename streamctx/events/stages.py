"""The steps between a format and a model that remember the events before."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import streamctx as sc
from streamctx.events.batch import Batch
from streamctx.events.recipe import Recipe
from streamctx.symbols import Symbol

MAX_SERIES = 100_000  # whose last values are kept; the longest idle make room


class Stages:
    """Those that a recipe asks for, in order. Each rewrites a batch's symbols, one for one."""

    def __init__(self, recipe: Recipe) -> None:
        self.changes = Changes(recipe.change) if recipe.change else None
        self.quantizer: Any = None
        if recipe.quantize is not None:
            self.quantizer = sc.Quantizer(recipe.quantize, recipe.cuts or None)

    def apply(self, batch: Batch, learn: bool = True) -> Batch:
        if self.changes:
            batch.symbols = self.changes.of(batch)
        if self.quantizer is not None:
            batch.symbols = self.quantizer.update_many(batch.symbols, learn=learn)
        return batch

    def ranges(self) -> dict[int, str]:
        """Each bin's numbers, in words. There are none without a quantizer."""
        if self.quantizer is None or not self.quantizer.edges:
            return {}
        edges = [f"{edge:.6g}" for edge in self.quantizer.edges]
        middle = [f"{low} to {high}" for low, high in itertools.pairwise(edges)]
        return dict(enumerate([f"under {edges[0]}", *middle, f"{edges[-1]} and over"]))

    def state(self) -> dict[str, Any]:
        state = {} if self.quantizer is None else {"quantizer": self.quantizer.to_bytes()}
        return state | ({"changes": list(self.changes.last.items())} if self.changes else {})

    def restore(self, state: Mapping[str, Any]) -> None:
        if self.changes:
            self.changes.last = {key: float(value) for key, value in state["changes"]}
        if self.quantizer is not None:
            self.quantizer = sc.from_bytes(state["quantizer"])


class Changes:
    """Each number's change since the last one of its stream. A stream's first is a gap."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.last: dict[Symbol, float] = {}

    def of(self, batch: Batch) -> Any:
        last = self.last
        if batch.opens is not None:
            last.pop(None, None)
        before = []
        for key, value in zip(batch.keys or itertools.repeat(None), batch.symbols):
            if not math.isfinite(value):
                before.append(math.nan)
                continue
            before.append(last.pop(key, math.nan))
            last[key] = value
            if len(last) > 2 * MAX_SERIES:
                last = self.last = dict(list(last.items())[-MAX_SERIES:])
        with np.errstate(all="ignore"):
            changes = np.subtract(batch.symbols, before)
            if self.kind.endswith("return"):
                changes /= np.abs(before)
        changes[np.isinf(changes)] = math.nan  # a return from zero
        return np.abs(changes) if self.kind.startswith("abs-") else changes
