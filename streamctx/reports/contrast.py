"""What changed between two samples, beyond chance.

Each observation belongs to one stratum: its longest context in the samples' joint tree. Within a
stratum the past no longer matters, so if nothing changed, each symbol's observations fall to the
two samples as the stratum's do. A context's evidence adds up the departures of all the strata at
and below it, as the Cochran-Mantel-Haenszel test does. So a context is not reported merely because
the ways of reaching it have changed.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamctx.symbols import Symbol
from streamctx.trees.joint import JointTree, Level, sums

MAX_DEPTH = 12
FALSE_RATE = 0.01  # of reporting anything at all when nothing changed


class Change(NamedTuple):
    """How often a symbol follows a context in each sample, and the evidence for a change."""

    context: tuple[Symbol, ...]
    symbol: Symbol
    before: float
    after: float
    bits: float


def contrast(a: Any, b: Any) -> list[Change]:
    """Where the counts of two models disagree by more than chance, the weightiest first.

    A change is listed once, under the context that shows it best.

    >>> import streamctx as sc
    >>> march, april = sc.Predictor(), sc.Predictor()
    >>> march.learn_sequence("open pay ship open pay ship".split() * 50)
    >>> april.learn_sequence("open pay ship open pay refund".split() * 50)
    >>> change = contrast(march, april)[0]
    >>> change.context[-1], change.symbol
    ('pay', 'refund')
    """
    for model in a, b:
        if not hasattr(model, "counts"):
            raise TypeError(
                f"contrast needs models that count every context, not a {type(model).__name__}. "
                "Use a Predictor, ContextTree, ContextTreeWeighting or MarkovChain."
            )
    samples = [model.counts() for model in (a, b)]
    if not all(counts.n for counts in samples):
        raise ValueError("contrast needs two samples, but one model has learned no symbols.")
    depths = [model.order if hasattr(model, "order") else model.max_depth for model in (a, b)]
    tree = JointTree(samples, min(MAX_DEPTH, *depths))
    margins = _margins(tree)
    n_tests = sum(len(level.nodes) for level in tree.levels)
    least = math.log(n_tests / FALSE_RATE)
    changes = _pick(tree, margins, least)
    listed = {change.symbol for change in changes}
    for burst in _bursts(tree, least):
        if listed.isdisjoint((*burst.context, burst.symbol)):
            listed.add(burst.symbol)
            changes.append(burst)
    return sorted(changes, key=lambda change: (_rank(change.bits), change.before - change.after))


def _bursts(tree: JointTree, least: float) -> Iterator[Change]:
    """Symbols, and runs of one or two, that are common in one sample and that the other lacks.

    They come shortest first. Nearly all of a burst is in strata that the samples do not share.
    """
    sizes = tree.levels[0].counts.sum(axis=1)
    for length, level in enumerate(tree.levels):
        nats = -np.log(sizes / sizes.sum()) @ level.counts
        shares = level.shares
        for cell in np.flatnonzero((level.counts.min(axis=0) == 0) & (nats > least)):
            context = tree.context(length, level.nodes[cell])
            symbol = tree.names[level.symbols[cell]]
            if _is_run((*context, symbol)):
                before, after = shares[:, cell].tolist()
                yield Change(context, symbol, before, after, nats.item(cell) / math.log(2))


def _is_run(symbols: tuple[Symbol, ...]) -> bool:
    """Whether they are all the same, or are two that take turns at least twice."""
    return len(set(symbols)) == 1 or (len(symbols) >= 4 and symbols[2:] == symbols[:-2])


def _margins(tree: JointTree) -> list[np.ndarray]:
    """Five sums for each cell, over the strata at and below it that both samples have.

    The first is how far the second sample exceeds its expected count of the symbol. Then come
    each sample's expected count of the symbol, and each one's expected count of all others.
    """
    found: list[np.ndarray] = []
    below: tuple[Level, np.ndarray] | None = None
    for level, kept in zip(tree.levels[::-1], tree.kept[::-1]):
        is_kept = kept[level.nodes]
        left = level.counts
        margins = np.zeros((5, len(level.nodes)))
        if below:
            longer, taken = below
            left = np.maximum(left - sums(longer.above, taken, len(level.nodes)), 0)
            margins = sums(longer.above, found[-1], len(level.nodes))
        totals = sums(level.nodes, left, len(kept))[:, level.nodes]
        hits = left.sum(axis=0)
        misses = totals.sum(axis=0) - hits
        shares = totals / np.maximum(totals.sum(axis=0), 1e-300)
        is_telling = is_kept & (np.minimum(hits, misses) > 1e-9) & (totals.min(axis=0) > 1e-9)
        own = np.vstack([left[1] - hits * shares[1], hits * shares, misses * shares])
        found.append(margins + own * is_telling)
        below = level, level.counts * is_kept
    return found[::-1]


def _nats(margins: np.ndarray) -> np.ndarray:
    """The log likelihood ratio of the two-by-two table that has that excess."""
    expected = np.maximum(margins[1:], 1e-300)
    observed = np.maximum(expected + np.multiply.outer([-1, 1, 1, -1], margins[0]), 1e-300)
    return (observed * np.log(observed / expected)).sum(axis=0)


def _pick(tree: JointTree, margins: list[np.ndarray], least: float) -> list[Change]:
    """Take the weightiest cell, and leave its strata out of all the others for that symbol.

    A context has nearly the same evidence as its suffixes if the change is all its own. So the
    order favours a large shift a little.
    """
    shares = [level.shares for level in tree.levels]
    favours = [1 + np.abs(after - before) / 4 for before, after in shares]
    waiting = []
    for length, weights in enumerate(map(_nats, margins)):
        for cell in np.flatnonzero(weights > least).tolist():
            waiting.append((_rank(weights[cell] * favours[length][cell]), length, cell))
    heapq.heapify(waiting)
    taken: set[tuple[int, int]] = set()
    changes = []
    while waiting:
        rank, length, cell = heapq.heappop(waiting)
        suffixes = list(_suffixes(tree, length, cell))
        nats = float(_nats(margins[length][:, cell]))
        if nats <= least or not taken.isdisjoint(suffixes):
            continue
        if (lower := _rank(nats * favours[length][cell])) > rank:  # some strata have been taken
            heapq.heappush(waiting, (lower, length, cell))
            continue
        taken.add((length, cell))
        for shorter, place in suffixes:
            margins[shorter][:, place] -= margins[length][:, cell]
        level = tree.levels[length]
        context = tree.context(length, level.nodes[cell])
        before, after = shares[length][:, cell].tolist()
        symbol = tree.names[level.symbols[cell]]
        changes.append(Change(context, symbol, before, after, nats / math.log(2)))
    return changes


def _rank(evidence: float) -> float:
    return -round(evidence, 6)


def _suffixes(tree: JointTree, length: int, cell: int) -> Iterator[tuple[int, int]]:
    while length:
        cell = tree.levels[length].above.item(cell)
        length -= 1
        yield length, cell
