"""Which contexts carried a prediction."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from streamctx import text
from streamctx.kernels import mixture
from streamctx.symbols import Symbol

if TYPE_CHECKING:
    from streamctx.models.base import Model


class Evidence(NamedTuple):
    """A context that took part in a prediction."""

    context: tuple[Symbol, ...]
    weight: float  # its share of the probability
    total: float  # how often it occurred
    counts: dict[Symbol, float]  # of its commonest successors


def explain(model: Model, slot: int) -> list[Evidence]:
    store = model._store
    mixture.weigh.call(model._address, slot)
    mixture.masses.call(model._address)
    nodes = store.levels["node"][: store.n_levels].tolist()
    masses = store.weights["count"][: store.n_levels].tolist()
    past = tuple(model._decoded(model._streams.past(slot)))
    evidence = []
    for node, mass in zip(nodes, masses):
        if mass > 0:
            n_best = mixture.commonest.call(model._address, node, 5)
            counts = (store.chances[:n_best] / store.unit).tolist()
            best = dict(zip(model._decoded(store.choices[:n_best].tolist()), counts))
            total = store.nodes["total"].item(node) / store.unit
            evidence.append(Evidence(model._name(node, past), mass, total, best))
    return sorted(evidence, key=lambda item: -item.weight)


def describe(best: list[tuple[Symbol, float]], evidence: list[Evidence]) -> str:
    if not evidence:
        return "No context has counts yet."
    rows = [("weight", "context", "seen", "followed by")]
    for item in evidence[:1] + [item for item in evidence[1:8] if item.weight >= 0.005]:
        counts = ", ".join(f"{text.show(s)}: {_rounded(n)}" for s, n in item.counts.items())
        cells = f"{item.weight:.1%}", text.show_context(item.context), _rounded(item.total)
        rows.append((*cells, counts))
    guesses = ", ".join(f"{text.show(symbol)} {chance:.1%}" for symbol, chance in best)
    return f"Next: {guesses}\n{text.table(rows, '><><')}"


def _rounded(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 or count.is_integer() else f"{count:.3g}"
