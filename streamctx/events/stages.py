"""The steps between a format and a model that remember the events before."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import streamctx as sc
from streamctx.events.batch import Batch
from streamctx.events.recipe import Recipe


class Stages:
    """Those that a recipe asks for, in order. Each rewrites a batch's symbols, one for one."""

    def __init__(self, recipe: Recipe) -> None:
        self.quantizer: Any = None if recipe.quantize is None else sc.Quantizer(recipe.quantize)

    def apply(self, batch: Batch, learn: bool = True) -> Batch:
        if self.quantizer is not None:
            batch.symbols = self.quantizer.update_many(batch.symbols, learn=learn)
        return batch

    def state(self) -> dict[str, Any]:
        return {} if self.quantizer is None else {"quantizer": self.quantizer.to_bytes()}

    def restore(self, state: Mapping[str, Any]) -> None:
        if self.quantizer is not None:
            self.quantizer = sc.from_bytes(state["quantizer"])
