"""Context tree weighting over any stretch of one sequence, read in either direction.

The mixture's probability depends only on which symbol followed which context, not on their order.
So reading the pairs backward gives the evidence of every suffix, as reading forward gives that of
every prefix. A gram is a run of symbols. It serves both as a context, and as the count of its
newest symbol after the rest.
"""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels.jit import inline, kernel

GRAM = np.dtype(
    [
        ("odds", "f8"),  # that the context is a leaf, over STEP ** scale
        ("scale", "i4"),
        ("total", "i4"),  # of the symbols after it
        ("count", "i4"),
        ("suffix", "i4"),  # the gram without its oldest symbol
        ("reading", "i4"),  # the one that the counts belong to; older ones stand for zero
    ],
    align=True,
)
STEP = 1e100


@inline
def _refresh(grams: np.ndarray, index: int, reading: int, odds: float, scale: int) -> None:
    gram = grams[index]
    if gram.reading != reading:
        gram.reading = reading
        gram.odds = odds
        gram.scale = scale
        gram.total = 0
        gram.count = 0


@inline
def _mix(grams: np.ndarray, index: int, own: float, below: float) -> float:
    """A context's probability for a symbol, from its own and its child's. Its odds then move."""
    context = grams[index]
    if context.scale:
        mixed = own if context.scale > 0 else below
    else:
        mixed = (context.odds * own + below) / (context.odds + 1)
    context.odds *= own / below
    if context.odds > (STEP if context.scale >= 0 else 1.0):
        context.odds /= STEP
        context.scale += 1
    elif context.odds < (1 / STEP if context.scale <= 0 else 1.0):
        context.odds *= STEP
        context.scale -= 1
    return mixed


@kernel
def read(
    grams: np.ndarray,
    longest: np.ndarray,
    contexts: np.ndarray,
    counted: np.ndarray,
    edges: np.ndarray,
    step: int,
    reading: int,
    prior: tuple[float, int, float],
    nats: np.ndarray,
) -> None:
    """Go from the first edge to the last, and forget everything at each.

    `nats[i]` is the log probability of the first i symbols. Readings are numbered from `reading`.
    `longest[place]` is the gram of `contexts[place]` and the symbol there. `prior` has a fresh
    context's odds and scale, and half the number of symbols.
    """
    odds, scale, half = prior
    nats[0] = 0.0
    n_passed = 1
    for done, place in enumerate(range(edges[0], edges[-1], step)):
        if place == edges[n_passed]:
            n_passed += 1
            reading += 1
        chance = 1.0
        if counted[place]:
            pair = longest[place]
            context = contexts[place]
            is_deepest = True
            while pair:
                _refresh(grams, pair, reading, odds, scale)
                _refresh(grams, context, reading, odds, scale)
                own = (grams[pair].count + 0.5) / (grams[context].total + half)
                chance = own if is_deepest else _mix(grams, context, own, chance)
                is_deepest = False
                grams[pair].count += 1
                grams[context].total += 1
                pair = grams[pair].suffix
                context = grams[context].suffix
        nats[done + 1] = nats[done] + math.log(chance)
