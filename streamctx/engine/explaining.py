"""Which contexts carried a prediction."""

from __future__ import annotations

from typing import NamedTuple

from streamctx import text
from streamctx.engine.engine import Engine
from streamctx.engine.fields.influence import describe_fields
from streamctx.kernels import queries
from streamctx.symbols import Symbol


class Evidence(NamedTuple):
    """A context that took part in a prediction."""

    context: tuple[Symbol, ...]
    weight: float  # its share of the probability
    total: float  # how often it occurred
    counts: dict[Symbol, float]  # of its commonest successors

    @property
    def kind(self) -> str:
        return "context"


class Neighbours(Evidence):
    """What comes near the context's one symbol, before or after it. Nearer ones count for more."""

    kind = "neighbours"


class Repeat(Evidence):
    """The guess that the context's one symbol comes again; with none, that the stream ends."""

    kind = "repeat"


def explain(engine: Engine, slot: int) -> list[Evidence]:
    store = engine.store
    past = engine.streams.past(slot)
    queries.weigh.call(engine.address, slot)
    evidence = engine.rule.evidence(engine)
    for level in range(store.n_levels):
        if (mass := queries.level_mass.call(engine.address, level)) > 0:
            context = tuple(engine.alphabet.decode(engine.rule.name(level, past)))
            counts = commonest(engine, store.path.item(level), 5)
            evidence.append(Evidence(context, mass, store.totals.item(level) / store.unit, counts))
    return sorted(evidence, key=lambda item: -item.weight)


def commonest(engine: Engine, node: int, k: int) -> dict[Symbol, float]:
    store = engine.store
    store.reserve("choices", min(k, store.n_codes))
    n_best = queries.commonest.call(engine.address, node, k)
    counts = (store.chances[:n_best] / store.unit).tolist()
    return dict(zip(engine.alphabet.decode(store.choices[:n_best].tolist()), counts))


def describe(best: list[tuple[Symbol, float]], evidence: list[Evidence]) -> str:
    if not evidence:
        return "No context has counts yet."
    rows = [("weight", "context", "seen", "followed by")]
    for item in evidence[:1] + [item for item in evidence[1:8] if item.weight >= 0.005]:
        counts = ", ".join(f"{text.show(s)}: {_rounded(n)}" for s, n in item.counts.items())
        context = text.show_context(item.context)
        if isinstance(item, Repeat):
            cells = f"{context} again" if item.context else "the end", "", ""
        else:
            context = f"near {context}" if isinstance(item, Neighbours) else context
            cells = context, _rounded(item.total), counts
        rows.append((f"{item.weight:.1%}", *cells))
    guesses = ", ".join(f"{text.show(symbol)} {chance:.1%}" for symbol, chance in best)
    return f"Next: {guesses}\n{text.table(rows, '><><')}"


def influence(engine: Engine, slot: int) -> str:
    """More lines for `describe`, if fields or times took part."""
    if engine.fields is None:
        return ""
    engine.queries.weigh.call(engine.address, slot)
    return describe_fields(engine.fields, engine.alphabet.symbols)


def _rounded(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 or count.is_integer() else f"{count:.3g}"
