"""The loops of two recommenders that `compare` runs beside the models.

Each takes a batch of events. It scores the symbols that may come next, judges the one that came,
and then learns it, if told to. Symbols and streams are numbered from 1, and 0 stands for none.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from streamctx.kernels.jit import inline, kernel

REACH = 10  # a rule joins symbols that are at most this far apart
WINDOW = 20  # the events of a stream that its neighbours are found by
SAMPLED = 500  # the latest streams that share a symbol, among which
NEAREST = 100  # so many are neighbours

EVENT = np.dtype([("symbol", "i4"), ("stream", "i4"), ("previous", "i4")])  # in the same stream
RULE = np.dtype([("symbol", "i4"), ("weight", "f8"), ("next", "i4")], align=True)
# A symbol's first sighting in a stream, linked to that symbol's and that stream's earlier ones.
VISIT = np.dtype([("symbol", "i4"), ("stream", "i4"), ("of_symbol", "i4"), ("of_stream", "i4")])
STREAM = np.dtype([("last_visit", "i4"), ("n_visits", "i4"), ("overlap", "i4")])


class Tally(NamedTuple):
    """One event's scores, and what is needed to judge them."""

    scores: np.ndarray  # by symbol; all zero between events
    scored: np.ndarray  # the symbols that have a score
    is_excluded: np.ndarray  # by symbol
    outcomes: np.ndarray  # how often the symbol that came had no score, and had one


@inline
def _add_score(tally: Tally, n_scored: int, symbol: int, amount: float) -> int:
    if tally.scores[symbol] == 0:
        tally.scored[n_scored] = symbol
        n_scored += 1
    tally.scores[symbol] += amount
    return n_scored


@inline
def _judge(tally: Tally, n_scored: int, symbol: int, learn: bool) -> tuple[float, int]:
    """The symbol's probability and its rank. The scores are cleared.

    Symbols with a score share the frequency with which such a symbol has come, in proportion to
    their scores. The others share the rest equally, and rank after all that have one.
    """
    own, total, rank = tally.scores[symbol], 0.0, 0
    for other in tally.scored[:n_scored]:
        score = tally.scores[other]
        total += score
        is_ahead = score > own or (score == own and other < symbol)
        rank += is_ahead and not tally.is_excluded[other]
        tally.scores[other] = 0
    n_unscored = len(tally.scores) - 1 - n_scored
    chance = own / total if own else 1 / n_unscored
    if n_scored and n_unscored:
        outcome = 1 if own else 0
        chance *= tally.outcomes[outcome] / (tally.outcomes[0] + tally.outcomes[1])
        tally.outcomes[outcome] += learn
    return chance, rank if own else np.iinfo(np.int32).max


@kernel
def new_index() -> Any:
    """An empty map from a pair of numbers, packed in one, to its place in a table."""
    index = {np.int64(0): np.int32(0)}
    index.clear()
    return index


@kernel
def sequential_rules(
    events: np.ndarray,
    first: int,
    tally: Tally,
    rules: np.ndarray,
    last_rules: np.ndarray,
    index: Any,
    learn: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and ranks of the events from `first` on."""
    chances, ranks = np.empty(len(events) - first), np.empty(len(events) - first, np.int32)
    for at in range(first, len(events)):
        symbol, earlier = events[at].symbol, events[at].previous
        n_scored, place = 0, last_rules[events[earlier].symbol]
        while place:
            n_scored = _add_score(tally, n_scored, rules[place].symbol, rules[place].weight)
            place = rules[place].next
        chances[at - first], ranks[at - first] = _judge(tally, n_scored, symbol, learn)
        distance = 1
        while learn and earlier and distance <= REACH:
            cause = events[earlier].symbol
            pair = (np.int64(cause) << 32) | symbol
            if pair not in index:
                index[pair] = place = np.int32(len(index) + 1)
                rules[place].symbol = symbol
                rules[place].next = last_rules[cause]
                last_rules[cause] = place
            rules[index[pair]].weight += 1 / distance
            earlier = events[earlier].previous
            distance += 1
    return chances, ranks


@kernel
def _sharing_streams(
    events: np.ndarray, at: int, visits: np.ndarray, last_visits: np.ndarray, streams: np.ndarray
) -> np.ndarray:
    """Other streams that have one of this one's latest symbols. `overlap` says how many."""
    window, n_symbols = np.zeros(WINDOW, np.int32), 0
    sharing, n_sharing = np.empty(WINDOW * SAMPLED, np.int32), 0
    earlier = events[at].previous
    for _ in range(WINDOW):
        symbol, earlier = events[earlier].symbol, events[earlier].previous
        if not symbol or symbol in window[:n_symbols]:
            continue
        window[n_symbols] = symbol
        n_symbols += 1
        place, n_taken = last_visits[symbol], 0
        while place and n_taken < SAMPLED:
            other, place = visits[place].stream, visits[place].of_symbol
            if other != events[at].stream:
                sharing[n_sharing] = other
                n_sharing += streams[other].overlap == 0
                streams[other].overlap += 1
                n_taken += 1
    return sharing[:n_sharing]


@kernel
def _nearest(sharing: np.ndarray, streams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest of the latest streams, and their cosines but for a common factor."""
    latest = sharing if len(sharing) <= SAMPLED else np.partition(sharing, -SAMPLED)[-SAMPLED:]
    cosines = np.empty(len(latest))
    for place, other in enumerate(latest):
        tiebreak = 1 + other * 1e-13  # for the later stream
        cosines[place] = tiebreak * streams[other].overlap / np.sqrt(streams[other].n_visits)
    for other in sharing:
        streams[other].overlap = 0
    if len(latest) <= NEAREST:
        return latest, cosines
    is_near = cosines >= np.partition(cosines, -NEAREST)[-NEAREST]
    return latest[is_near], cosines[is_near]


@kernel
def session_knn(
    events: np.ndarray,
    first: int,
    tally: Tally,
    visits: np.ndarray,
    last_visits: np.ndarray,
    streams: np.ndarray,
    index: Any,
    end: int,
    learn: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and ranks of the events from `first` on. `end` is never a visit."""
    chances, ranks = np.empty(len(events) - first), np.empty(len(events) - first, np.int32)
    for at in range(first, len(events)):
        symbol, stream = events[at].symbol, events[at].stream
        sharing, n_scored = _sharing_streams(events, at, visits, last_visits, streams), 0
        for other, cosine in zip(*_nearest(sharing, streams)):
            place = streams[other].last_visit
            while place:
                n_scored = _add_score(tally, n_scored, visits[place].symbol, cosine)
                place = visits[place].of_stream
        chances[at - first], ranks[at - first] = _judge(tally, n_scored, symbol, learn)
        pair = (np.int64(stream) << 32) | symbol
        if learn and symbol != end and pair not in index:
            index[pair] = place = np.int32(len(index) + 1)
            visit = visits[place]
            visit.symbol, visit.stream = symbol, stream
            visit.of_symbol, last_visits[symbol] = last_visits[symbol], place
            visit.of_stream, streams[stream].last_visit = streams[stream].last_visit, place
            streams[stream].n_visits += 1
    return chances, ranks
