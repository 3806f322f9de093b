"""Questions about the next symbol. The caller holds the lock."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from streamctx.engine.engine import Engine
from streamctx.symbols import END, Symbol

_INSERTION_SORTED = 64  # beyond this k, `top` sorts the whole distribution


def novelty(engine: Engine, slot: int) -> float:
    return engine.queries.weigh.call(engine.address, slot)


def likeliest(engine: Engine, slot: int) -> Symbol:
    if engine.queries.top.call(engine.address, slot, 1, 0):
        return engine.alphabet.symbols[engine.store.choices.item(0)]
    return None


def exclusions(engine: Engine, exclude: Iterable[Symbol] | None) -> Sequence[Symbol]:
    """The `exclude=` argument as a list. A lone `str` is one symbol, or else some letters."""
    if isinstance(exclude, str):
        is_one = exclude is END or exclude in engine.alphabet.codes
        return [exclude] if is_one else [exclude, *exclude]
    return () if exclude is None else list(exclude)


def set_excluded(engine: Engine, exclude: Sequence[Symbol]) -> int:
    """Put the codes of those that have one in `store.excluded`, and say how many."""
    codes = sorted(filter(None, map(engine.alphabet.codes.get, exclude)))
    engine.store.reserve("excluded", len(codes))
    engine.store.excluded[: len(codes)] = codes
    return len(codes)


def top(
    engine: Engine, slot: int, k: int, among: Iterable[Symbol] | None, exclude: Any
) -> list[tuple[Symbol, float]]:
    exclude = () if exclude is None else exclusions(engine, exclude)
    symbols = engine.alphabet.symbols
    if among is None and k <= _INSERTION_SORTED:
        n_excluded = set_excluded(engine, exclude) if exclude else 0
        k = engine.queries.top.call(engine.address, slot, k, n_excluded)
        codes = engine.store.choices.data
        likeliest = engine.store.chances.data
        best = []
        for place in range(k):
            best.append((symbols[codes[place]], likeliest[place]))
        return best
    if among is None:
        chances = engine.distributions.at(slot)
    else:
        codes = sorted(code for code in set(map(engine.alphabet.code, among)) if code > 0)
        engine.queries.weigh.call(engine.address, slot)
        pairs = ((code, engine.queries.chance_of.call(engine.address, code)) for code in codes)
        chances = {symbols[code]: chance for code, chance in pairs if chance}
    for symbol in exclude:
        chances.pop(symbol, None)
    return sorted(chances.items(), key=lambda item: -item[1])[:k]
