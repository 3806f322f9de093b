"""The fixed-order baseline."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamctx import settings
from streamctx.engine import MAX_DEPTH, Rule
from streamctx.kernels.rules import markov
from streamctx.models.trie_model import TrieModel
from streamctx.symbols import Symbol


class FixedOrder(Rule):
    def name(self, level: int, past: list[int]) -> list[int]:
        return past if self.depth else []


class MarkovChain(TrieModel):
    """Predicts from the last `order` symbols, adding 1/2 to each count.

    Nearer than that to a start or a gap, it uses the symbols that there are. In an open alphabet,
    "a new symbol" gets a half too. See `Model` for the other arguments.

    >>> model = MarkovChain(order=1, alphabet="ab")
    >>> model.learn_sequence("abababa")
    >>> model.predict_proba_one({})
    {'a': 0.125, 'b': 0.875}
    """

    _MUST_MATCH = ("order",)

    def __init__(
        self,
        order: int = 1,
        by: Any = None,
        alphabet: Iterable[Symbol] | None = None,
        max_size: float = 1024,
        half_life: float | None = None,
    ) -> None:
        self.order = settings.whole("order", order, 0, MAX_DEPTH)
        self._build(FixedOrder(self.order, weigh=markov.weigh), by, alphabet, max_size, half_life)
