"""How long each step takes, and so what is slow and when a stream has hung.

Each row of `Signatures` has a histogram of delays, on a log scale.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamctx.alarms import records
from streamctx.alarms.block import IS_FAR_TOO_SLOW, IS_SLOW, SLOWNESS_SURGES
from streamctx.alarms.signatures import PROOF, SURGE
from streamctx.kernels.jit import inline, kernel, outline

STEPS = 8  # bins in a doubling
SHORTEST = 2.0**-14  # seconds
BINS = 42 * STEPS
LEAST_DELAYS = 100
SPAN = 8  # a step is judged once it has been watched for this many times its longest delay
MEMORY = 40  # the past weighs half after as many delays as make this many slow ones
FAR_SHARE = 1e-6
SUSPECT = 7.0  # bits of evidence for a surge of slow steps, beyond which no delay is learned

TIMER = records.record(
    n="f8",
    due="f8",  # the `n` at which the limits are next worked out
    born="f8",  # the clock at the first delay
    slow="f8",  # a longer delay is an alarm; 0 until that is known
    far="f8",  # and a longer one than this is no chance
    evidence="f8",
)


class Delays:
    def __init__(self, n_rows: int) -> None:
        self.grain = math.inf  # how finely times are written; a delay may be off by as much
        self.share = 0.0  # of ordinary steps that may be called slow
        self._timers = np.zeros(n_rows, TIMER)
        self._counts = np.zeros((n_rows, BINS), np.float32)

    @property
    def n_bytes(self) -> int:
        return int(np.count_nonzero(self._timers["n"])) * (4 * BINS + TIMER.itemsize)

    def time(self, events: np.ndarray, learns: bool) -> None:
        """Flag the slow events, and learn from the others."""
        _time(self._timers, self._counts, events, self.share, self.grain, learns)

    def renew(self, timeouts: np.ndarray) -> bool:
        """Set each symbol's time after which nothing is to be expected. Did any have none?"""
        return _renew(self._timers, self.grain, timeouts)

    def start_over(self, rows: Any) -> None:
        rows = np.asarray(rows, int)
        rows = rows[self._timers["n"][rows] > 0]  # the others' pages are not even mapped
        self._timers[rows] = 0
        self._counts[rows] = 0

    def state(self) -> dict[str, Any]:
        used = np.flatnonzero(self._timers["n"]).astype(np.int32)
        timers, counts = records.columns(self._timers[used]), records.sparse(self._counts[used])
        scales = [self.grain, self.share]
        return {"scales": scales, "used": used, "timers": timers, "counts": counts}

    def restore(self, state: dict[str, Any]) -> None:
        self.grain, self.share = map(float, state["scales"])
        records.fill(self._timers, state["used"], state["timers"])
        counts = self._counts[state["used"]]
        records.fill_sparse(counts, state["counts"])
        self._counts[state["used"]] = counts


@kernel
def _renew(timers: np.ndarray, grain: float, timeouts: np.ndarray) -> bool:
    has_gained = False
    for symbol in range(len(timeouts)):
        timeout = timers[symbol].far + grain if timers[symbol].far > 0 else math.inf
        has_gained |= timeout < math.inf and timeouts[symbol] == math.inf
        timeouts[symbol] = timeout
    return has_gained


@kernel
def _time(
    timers: np.ndarray,
    counts: np.ndarray,
    events: np.ndarray,
    share: float,
    grain: float,
    learns: bool,
) -> None:
    for event in events:
        if not (event.signature and event.delay >= 0):
            continue
        timer = timers[event.signature]
        if timer.slow:
            event.signs |= _judge(timer, event.delay - grain, share)
        if learns and timer.evidence < SUSPECT and not event.signs & IS_FAR_TOO_SLOW:
            step = int(min(STEPS * math.log2(max(event.delay / SHORTEST, 1.0)), BINS - 1))
            for row in event.signature, event.previous:
                counts[row, step] += 1
                timers[row].n += 1
                if timers[row].n >= timers[row].due:
                    _review(timers[row], counts[row], share, event.clock)


@inline
def _judge(timer: Any, delay: float, share: float) -> int:
    """The flags of a delay. Slow ones are tested for a surge as signatures are."""
    if delay <= timer.slow:
        timer.evidence = max(timer.evidence - (SURGE - 1) * share / math.log(2), 0.0)
        return 0
    timer.evidence = min(timer.evidence + math.log2(SURGE), PROOF)
    flags = (IS_SLOW | IS_FAR_TOO_SLOW) if delay > timer.far else IS_SLOW
    return (flags | SLOWNESS_SURGES) if timer.evidence >= PROOF else flags


@outline
def _review(timer: Any, counts: np.ndarray, share: float, clock: float) -> None:
    if not timer.due:
        timer.born = clock
    if timer.n * share > MEMORY:
        timer.n /= 2
        for step in range(BINS):
            counts[step] = counts[step] / 2 if counts[step] > 0.01 else 0
    timer.due = max(timer.n * 17 / 16, LEAST_DELAYS)
    n_used = BINS
    while n_used > 1 and not counts[n_used - 1]:
        n_used -= 1
    counts = counts[:n_used]
    longest = _above(counts, 0.4)
    # At first only the quick steps have had time to finish.
    if timer.n >= LEAST_DELAYS and (timer.slow or abs(clock - timer.born) >= SPAN * longest):
        timer.slow = max(_quantile(counts, share * timer.n), 2 * _above(counts, timer.n / 2))
        timer.far = 2 * max(_quantile(counts, FAR_SHARE * timer.n), longest, timer.slow)


@outline
def _quantile(counts: np.ndarray, n_above: float) -> float:
    """Beyond the data, each halving of the share stretches the delay as the last three did."""
    if n_above >= 4:
        return _above(counts, n_above)
    known = _above(counts, 4.0)
    stretch = (known / _above(counts, 32.0)) ** (math.log2(4 / n_above) / 3)
    return known * min(stretch, 16.0)


@outline
def _above(counts: np.ndarray, n_above: float) -> float:
    """The least edge of a bin that at most so many delays pass."""
    step = len(counts) - 1
    total = float(counts[step])
    while step and total <= n_above:
        step -= 1
        total += counts[step]
    return SHORTEST * 2.0 ** ((step + 1) / STEPS)
