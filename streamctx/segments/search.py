"""Find any number of changes: cut where the evidence asks for it, then check every cut."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamctx.segments.stretches import Stretches

LEAST_EVIDENCE = math.log(50)  # the Bayes factor that a change needs
_FINER = 8  # each length of block is this many times shorter than the last
_SHORTEST_BLOCK = 64
_MOST_SWEEPS = 5


class Span(NamedTuple):
    """A stretch, with the log probability of each of its prefixes and suffixes."""

    start: int
    prefixes: np.ndarray
    suffixes: np.ndarray

    @property
    def stop(self) -> int:
        return self.start + len(self.prefixes) - 1


class Cut(NamedTuple):
    """One change in a span. `posterior[i]` is the chance that it is at `start + i`."""

    start: int
    posterior: np.ndarray
    evidence: float  # the log Bayes factor for one change over none

    @property
    def position(self) -> int:
        return self.start + int(self.posterior.argmax())

    @property
    def stop(self) -> int:
        return self.start + len(self.posterior)


def span_of(stretches: Stretches, start: int, stop: int) -> Span:
    return Span(start, stretches.prefixes(start, stop), stretches.suffixes(start, stop))


def cut_of(span: Span) -> Cut:
    """The prior is that of Lungu, Papageorgiou and Kontoyiannis (2022): short segments are rare."""
    n = span.stop - span.start
    posterior = np.zeros(n)
    if n < 2:
        return Cut(span.start, posterior, -math.inf)
    before = np.arange(1.0, n)
    prior = (before + 1) * (n + 1 - before)
    nats = span.prefixes[1:-1] + span.suffixes[1:-1] - span.prefixes[-1]
    best = nats.max()
    posterior[1:] = prior * np.exp(nats - best)
    total = posterior.sum()
    return Cut(span.start, posterior / total, float(best + math.log(total / prior.sum())))


def find_changes(stretches: Stretches, whole: Span, first: Cut) -> list[Cut]:
    """Each change, as the one change between its neighbours. `first` is the cut of the whole."""
    positions = _proposals(stretches, whole, first)
    known = {(whole.start, whole.stop): first}
    cuts: list[Cut] = []
    for _ in range(_MOST_SWEEPS):
        cuts, start = [], whole.start
        for stop in [*positions, whole.stop][1:]:
            cut = known.get((start, stop)) or cut_of(span_of(stretches, start, stop))
            if _is_change(stretches, cut):
                cuts.append(cut)
                start = cut.position
        known = {(cut.start, cut.stop): cut for cut in cuts}
        before, positions = positions, [cut.position for cut in cuts]
        if positions == before:
            break
    return cuts


def _is_change(stretches: Stretches, cut: Cut) -> bool:
    """One tree can explain two sides that share no context, but only as a source that never
    returns to the first. That is a change too."""
    return cut.evidence > LEAST_EVIDENCE or stretches.are_apart(cut.start, cut.position, cut.stop)


def _proposals(stretches: Stretches, whole: Span, first: Cut) -> list[int]:
    positions, todo = [], [whole]
    while todo:
        span = todo.pop()
        cut = first if span is whole else cut_of(span)
        position = cut.position if _is_change(stretches, cut) else _odd_block(stretches, span)
        if position is not None:
            positions.append(position)
            n = position - span.start
            left = Span(
                span.start, span.prefixes[: n + 1], stretches.suffixes(span.start, position)
            )
            right = Span(position, stretches.prefixes(position, span.stop), span.suffixes[n:])
            todo += [left, right]
    return sorted(positions)


def _odd_block(stretches: Stretches, span: Span) -> int | None:
    """The middle of a block that predicts itself better than either side predicts it.

    No single cut shows an insert in a long stretch, since each side is still mostly the same
    source. A cut within the insert lets both its ends be found, and is then dropped.
    """
    n = length = span.stop - span.start
    while (length := length // _FINER) >= _SHORTEST_BLOCK:
        edges = np.arange(0, n + 1, length)
        outside = np.maximum(np.diff(span.prefixes[edges]), -np.diff(span.suffixes[edges]))
        gains = stretches.blocks(span.start + edges, shallow=True) - outside
        if gains.max() > LEAST_EVIDENCE + math.log(len(gains)):
            return span.start + int(edges[gains.argmax()]) + length // 2
    return None
