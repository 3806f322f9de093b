"""A codebook, as the engine sees it."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx.engine import Engine, Rule
from streamctx.engine import alphabet as alphabets
from streamctx.kernels.codebook import rule
from streamctx.kernels.codebook.layout import CODEBOOK
from streamctx.kernels.codes import FIRST_CODE, NEVER
from streamctx.models.codebook import book, fitting, merging, upkeep


class CodebookRule(Rule):
    layout = CODEBOOK

    def __init__(self, plan: book.Plan) -> None:
        super().__init__(0, place=rule.place, weigh=rule.weigh, adapt=rule.adapt)
        self.memory = min(plan.max_depth, book.reach(plan.contraction))
        self.n_pinned = plan.n_contexts
        self._plan = plan

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        store = self.store
        n_symbols = max_bytes // alphabets.OVERHEAD if store.is_open else store.n_codes - FIRST_CODE
        self.book = book.Codebook(store, self._plan, book.dimensions(n_symbols), half_life)
        self._full_bytes = self.book.n_bytes
        return self._full_bytes

    def unfilled_bytes(self) -> int:
        return self._full_bytes * (self.n_pinned - len(self.book)) // self.n_pinned

    def name(self, level: int, past: list[int]) -> list[int]:
        return self.book.suffix(self.store.cell) if level else []

    def due(self) -> int:
        store = self.store
        return NEVER if store.taping else store.n_seen + upkeep.next_review(self.book) - store.age

    def maintain(self, engine: Engine) -> None:
        upkeep.review(engine, self.book)

    def sampling(self, engine: Engine) -> Any:
        return fitting.taping(engine, self.book)

    def expect(self, engine: Engine, n_symbols: int) -> None:
        if self.store.taping:
            fitting.make_room(engine, self.book, n_symbols)

    def recover(self, engine: Engine) -> None:
        fitting.stop_taping(engine, self.book)

    def thin(self, allowance: int) -> None:
        upkeep.thin(self.book, allowance)

    def forget_condemned(self) -> None:
        """A symbol that is given such a code takes over its corner."""
        store = self.store
        for codes in store.examples, store.tape[: store.tape_length]:
            codes[store.symbols["condemned"][codes] != 0] = 0

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        if isinstance(other.rule, CodebookRule) and other.store.n_seen:
            merging.absorb(self.book, other.rule.book, code_map)

    def state(self) -> dict[str, Any]:
        return self.book.state()

    def restore(self, saved: dict[str, Any]) -> None:
        self.book.restore(saved)
