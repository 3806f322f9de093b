"""Find the finished cases that are most like a stream, for the question that is being asked.

They start as those with the same last symbol. Each test is a way of being like the stream. The
test that best tells the outcomes apart is applied, and then the next, while the difference is
beyond chance. That is one branch of a decision tree, grown only when it is needed.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.fields.layout import MAX_FIELDS, RANKS
from streamctx.kernels.fields.remembering import WATCHES_A_DAY
from streamctx.kernels.jit import kernel

MOST, FEWEST = 1024, 20  # precedents
DEEPEST = 6  # tests applied
SIGNIFICANCE = 3.5  # standard errors
SHRINKAGE = 50  # streams that a narrower group needs to count as much as the one before
CAUTION = 3.0  # standard errors
NEAR_RANKS = 10
MOST_SYMBOL_TESTS = 24
RECENT_PARTS = (1 / 3, 1 / 10)
SETTLED = 0.9  # the share of recent cases that must have ended, or the short ones would mislead

PREVIOUS, UNLIKE, LENGTH, AGE, GAP, DAY, HOUR, FIRST_FIELD = range(8)  # what is compared


@kernel
def choose(
    cases: np.ndarray, found: np.ndarray, newest: int, needs_time: bool
) -> tuple[np.ndarray, np.ndarray]:
    """An even sample of the finished cases among those found, and tests of how recent they are."""
    mask = len(cases) - 2
    found = found[:: 1 + len(found) // (4 * MOST)]
    ages = np.empty(len(found), np.int64)  # of their streams, in events of the casebook
    usable = np.empty(len(found), np.int64)
    n_usable = 0
    for place, index in enumerate(found):
        case = cases[index]
        ages[place] = ((newest - index) & mask) + case.since_start
        usable[n_usable] = place
        n_usable += case.to_end >= 0 and not (needs_time and np.isnan(case.seconds))
    n_chosen = min(n_usable, MOST)
    chosen = np.empty(n_chosen, np.int64)
    recent = np.zeros((len(RECENT_PARTS), n_chosen), np.bool_)
    for test, part in enumerate(RECENT_PARTS):
        oldest = part * min(newest, mask)
        n_recent = n_ended = 0
        for place, index in enumerate(found):
            n_recent += ages[place] <= oldest
            n_ended += (ages[place] <= oldest) & (cases[index].to_end >= 0)
        for i in range(n_chosen):
            place = usable[int(i * (n_usable / n_chosen))]
            chosen[i] = found[place]
            recent[test, i] = (ages[place] <= oldest) & (n_ended >= SETTLED * n_recent)
    return chosen, recent


@kernel
def _near(tests: np.ndarray, n_tests: int, values: np.ndarray, low: int, high: int) -> int:
    """Add the test that a value is in a range, unless it would tell nothing. Returns how many."""
    n_passed = 0
    for i in range(len(values)):
        passes = (low <= values[i]) & (values[i] <= high)
        tests[n_tests, i] = passes
        n_passed += passes
    return n_tests + (FEWEST <= n_passed < len(values))


@kernel
def compare(
    cases: np.ndarray, briefs: np.ndarray, n_fields: int, chosen: np.ndarray, is_whole: bool
) -> np.ndarray:
    """A row for each test, which says of each precedent whether it is like the last case.

    Unless the stream's past `is_whole`, its length and the symbols so far are not known.
    """
    own = cases[-1]
    tests = np.empty((16 + MOST_SYMBOL_TESTS + n_fields, len(chosen)), np.bool_)
    columns = np.empty((FIRST_FIELD + n_fields, len(chosen)), np.int64)
    varying = 0
    for i, index in enumerate(chosen):
        case = cases[index]
        columns[PREVIOUS, i] = case.previous
        columns[UNLIKE, i] = case.seen ^ own.seen
        columns[LENGTH, i] = case.length
        columns[AGE, i] = case.age
        columns[GAP, i] = case.gap
        columns[DAY, i] = case.watch // WATCHES_A_DAY
        columns[HOUR, i] = case.watch % WATCHES_A_DAY
        for field in range(n_fields):
            columns[FIRST_FIELD + field, i] = briefs[index * MAX_FIELDS + field]
        varying |= columns[UNLIKE, i]
    n = _near(tests, 0, columns[PREVIOUS], own.previous, own.previous)
    if is_whole:
        n = _near(tests, n, columns[UNLIKE], 0, 0)
        for bit in range(63):
            if (varying >> bit) & 1 and n < MOST_SYMBOL_TESTS:
                n = _near(tests, n, (columns[UNLIKE] >> bit) & 1, 0, 0)
        n = _scale_tests(tests, n, columns[LENGTH], own.length)
    if not np.isnan(own.time):
        n = _scale_tests(tests, n, columns[AGE], own.age)
        n = _scale_tests(tests, n, columns[GAP], own.gap)
        day, hour = divmod(own.watch, WATCHES_A_DAY)
        n = _near(tests, n, columns[DAY], day, day)
        n = _near(tests, n, columns[HOUR], hour, hour)
    for field in range(n_fields):
        value = np.int64(briefs[(len(cases) - 1) * MAX_FIELDS + field])
        if value > RANKS:
            n = _near(tests, n, columns[FIRST_FIELD + field], value, value)
        elif value:
            low, high = max(value - NEAR_RANKS, 1), min(value + NEAR_RANKS, RANKS)
            n = _near(tests, n, columns[FIRST_FIELD + field], low, high)
    return tests[:n]


@kernel
def _scale_tests(tests: np.ndarray, n: int, values: np.ndarray, octave: int) -> int:
    """About as small or smaller, about as large or larger, about the same, and the same."""
    own = np.int64(octave)
    for low, high in (0, own + 1), (own - 1, 127), (own - 1, own + 1), (own, own):
        n = _near(tests, n, values, low, high)
    return n


@kernel
def narrow(tests: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """How many of the applied tests each precedent passed. Outcomes are small whole numbers."""
    depths = np.zeros(len(outcomes), np.int64)
    inside = np.ones(len(outcomes), np.int32)
    values = outcomes.astype(np.int32)  # 0 for those outside
    for _ in range(DEEPEST):
        size = inside.sum()
        mean = values.sum() / size
        variance = (values * values).sum() / size - mean * mean
        best = -1
        most = SIGNIFICANCE**2 * max(variance, 1e-9)
        for test in range(len(tests)):
            count = total = 0
            for i in range(len(values)):
                count += tests[test, i] * inside[i]
                total += tests[test, i] * values[i]
            if FEWEST <= count < size:
                explained = (total - count * mean) ** 2 / (count * (1 - count / size))
                if explained > most:
                    best = test
                    most = explained
        if best < 0:
            break
        inside *= tests[best]
        values *= tests[best]
        depths += inside
    return depths


@kernel
def _n_streams(depths: np.ndarray, ends: np.ndarray, depth: int) -> int:
    """Cases of one stream have one outcome between them, so streams are what counts."""
    is_counted = np.zeros(ends.max() + 1, np.bool_)
    n_streams = 0
    for i in range(len(ends)):
        is_new = (depths[i] >= depth) & ~is_counted[ends[i]]
        is_counted[ends[i]] |= is_new
        n_streams += is_new
    return n_streams


@kernel
def frequency(tests: np.ndarray, hits: np.ndarray, ends: np.ndarray) -> float:
    """The share of hits, drawn towards that of each narrower group by how many streams it has."""
    depths = narrow(tests, hits)
    estimate = hits.mean()
    for depth in range(1, depths.max() + 1):
        n_streams = _n_streams(depths, ends, depth)
        share = hits[depths >= depth].mean()
        estimate += (share - estimate) * n_streams / (n_streams + SHRINKAGE)
    return estimate


@kernel
def quantiles(
    tests: np.ndarray, values: np.ndarray, order: np.ndarray, ends: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Each narrower group moves an estimate only to the edge of its own confidence interval.

    `order` sorts the values.
    """
    ranks = np.zeros(len(values), np.int32)
    for place in range(1, len(order)):
        is_tied = values[order[place]] == values[order[place - 1]]
        ranks[order[place]] = ranks[order[place - 1]] if is_tied else place
    depths = narrow(tests, ranks)
    estimates = np.zeros(len(levels))
    sorted_values = values[order]
    sorted_depths = depths[order]
    for depth in range(depths.max() + 1):
        group = sorted_values[sorted_depths >= depth]
        caution = CAUTION / np.sqrt(_n_streams(depths, ends, depth)) if depth else 0.0
        for i, level in enumerate(levels):
            margin = caution * np.sqrt(level * (1 - level))
            low = group[int(max(level - margin, 0.0) * (len(group) - 1) + 0.5)]
            high = group[int(min(level + margin, 1.0) * (len(group) - 1) + 0.5)]
            estimates[i] = min(max(estimates[i], low), high)
    return estimates


@kernel
def followed(cases: np.ndarray, chosen: np.ndarray, targets: np.ndarray, or_is: bool) -> np.ndarray:
    """1 for each precedent that has one of the target cases later in its stream."""
    size = len(cases) - 1
    nearest = np.full(size, size, np.int32)  # at each stream's end: how far back a target is
    for index in targets:
        distance = cases[index].to_end
        if distance >= 0:
            end = (index + distance) & (size - 1)
            nearest[end] = min(nearest[end], distance)
    hits = np.empty(len(chosen), np.int32)
    for i, index in enumerate(chosen):
        distance = cases[index].to_end
        hits[i] = nearest[(index + distance) & (size - 1)] < distance + or_is
    return hits
