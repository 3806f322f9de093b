"""The default model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamctx import settings
from streamctx.engine import MAX_DEPTH
from streamctx.models.blending import Blend
from streamctx.models.effort import RefinedBlend
from streamctx.models.trie_model import TrieModel
from streamctx.symbols import Symbol

_RULES = {"normal": Blend, "high": RefinedBlend}


class Predictor(TrieModel):
    """Blends every context length up to `max_depth`, and needs no tuning.

    How far to trust each kind of context is learned from the stream itself. Where it pays, as on
    clicks, a stream's recent symbols and their neighbours are mixed in too. With `effort="high"`
    it also uses contexts that skip symbols or repeat with a period, which pays on records, tables
    and signals. See `Model` for the other arguments.

    >>> model = Predictor()
    >>> bits = model.update_many("to be or not to be or not to b")
    >>> model.predict_one({})
    'e'
    >>> model.surprise("e") < 1 < model.surprise("o")
    True
    """

    _MUST_MATCH = ("max_depth", "effort")

    def __init__(
        self,
        max_depth: int = 32,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
        effort: str = "normal",
        use: Iterable[Any] | None = None,
    ) -> None:
        self.max_depth = settings.whole("max_depth", max_depth, 0, MAX_DEPTH)
        self.effort = settings.one_of("effort", effort, _RULES)
        self._build(_RULES[self.effort](self.max_depth), by, alphabet, max_size, half_life, use)
