"""Keep a model under its cap, and drop what has faded, without a pause.

Near the cap, or every few half-lives, a sweep begins. It is cut into slices, and one is done each
time the model has grown or learned a little more. When that happens depends on the symbols alone.
"""

from __future__ import annotations

import dataclasses
import enum
import math
from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine.alphabet import Alphabet
from streamctx.engine.distributions import Distributions
from streamctx.engine.rule import Rule
from streamctx.engine.streams import Streams
from streamctx.kernels import streams as stream_kernels
from streamctx.kernels.codes import FIRST_CODE, NEVER, State
from streamctx.kernels.memory import MIB
from streamctx.kernels.trie import arrays, rows, sweeping
from streamctx.snapshot import require

# Shares of the budget
CROWDED = 0.97  # a sweep begins above this,
KEPT = 0.9  # keeps this much of what is there,
GROWTH = 0.022  # and is over before this much more has come

HALF_LIVES = 16  # between two sweeps, at most
SLICE_BYTES = MIB  # of the model, for each slice
FEWEST_SLICES = 4
LONGEST_WAIT = 4096  # symbols between two slices
HORIZON = 1 / 16  # symbols for each context; see `Sweep.node_horizon`
SAMPLE = 4096  # nodes or symbols, on which the bar for staying is set
RETIRING = 64  # the work of retiring a symbol, where looking at one is 1
KEEP_ALL = -2.0  # as a bar; at -1, only what has faded goes


class Phase(enum.IntEnum):
    IDLE = 0
    CONDEMN_SYMBOLS = 1
    CHOOSE = 2
    LOWER = 3
    SCRUB = 4
    SCRUB_ROOT = 5
    RETIRE = 6


@dataclasses.dataclass
class Sweep:
    """A sweep's plan, and how far it has got."""

    phase: int = Phase.IDLE.value
    cursor: int = 0
    work: int = 0  # in each slice, and likewise:
    pace_bytes: int = 0
    pace_steps: int = 0
    stream_quota: int = 0
    stream_excess: int = 0  # bytes still to be closed
    node_bar: float = KEEP_ALL  # what stays is worth more
    node_horizon: float = 1.0  # added to each age, so that the young are not worth everything
    symbol_bar: float = KEEP_ALL
    symbol_horizon: float = 1.0
    sparse_pools: int = 0
    moved_bytes: int = 0
    scrubbed_since: int = 0  # the clock
    next_bytes: int = 0  # a slice is due above this,
    next_step: int = 0  # or at this n_seen

    @property
    def is_active(self) -> bool:
        return self.phase != Phase.IDLE or self.stream_excess > 0


class Budget:
    def __init__(
        self,
        store: State,
        alphabet: Alphabet,
        distributions: Distributions,
        streams: Streams,
        rule: Rule,
        half_life: float | None,
    ) -> None:
        self._store = store
        self._alphabet = alphabet
        self._distributions = distributions
        self._streams = streams
        self._rule = rule
        self._period = min(math.ceil(HALF_LIVES * (half_life or NEVER)), NEVER)
        self._sweep = Sweep()
        self._fade_at = self._period  # an n_seen
        self.evicted = {"contexts": 0, "symbols": 0, "streams": 0}

    @property
    def used(self) -> int:
        store = self._store
        trie_bytes = arrays.used_bytes(store) - store.moved_bytes
        return trie_bytes + store.symbol_bytes + store.stream_bytes + store.rule_bytes

    @property
    def has_swept(self) -> bool:
        """Whether the trie may lack something that it once had."""
        return self._store.freed_at > 0 or self._sweep.phase > Phase.CHOOSE

    def schedule(self) -> None:
        store = self._store
        sweep = self._sweep
        store.ceiling = sweep.next_bytes if sweep.is_active else int(CROWDED * store.budget)
        store.due = min(sweep.next_step if sweep.is_active else self._fade_at, self._rule.due())

    def attend(self) -> bool:
        """Do a slice if one is due, and say whether it was."""
        store = self._store
        sweep = self._sweep
        if sweep.is_active:
            if self.used <= sweep.next_bytes and store.n_seen < sweep.next_step:
                return False
        elif (is_crowded := self.used > CROWDED * store.budget) or store.n_seen >= self._fade_at:
            self._plan(int(KEPT * store.budget) if is_crowded else NEVER)
        else:
            return False
        self._slice()
        return True

    def finish(self) -> None:
        while self._sweep.is_active:
            self._slice()

    def shrink(self, allowance: int) -> None:
        """A whole sweep at once."""
        self.finish()
        self._plan(allowance)
        self.finish()

    def make_room(self, attempt: int) -> None:
        """For what could not wait for the slices. Each attempt gives up more."""
        if self._sweep.is_active:
            self.finish()
        else:
            self.shrink(int(min(self._store.budget, self.used) * KEPT ** (1 + attempt)))

    def absorb(self, other: Budget, n_seen: int) -> None:
        """Another model, which has learned so many symbols, is being merged in."""
        self._fade_at = min(self._fade_at + n_seen, NEVER)
        for name, count in other.evicted.items():
            self.evicted[name] += count

    # Planning

    def _plan(self, allowance: int) -> None:
        """The trie, the alphabet and the streams share it equally, unless one needs less."""
        store = self._store
        trie_bytes = arrays.used_bytes(store)
        symbol_bytes = store.symbol_bytes * store.is_open
        allowance -= store.symbol_bytes - symbol_bytes + store.rule_bytes
        share = _equal_share(allowance, [trie_bytes, symbol_bytes, store.stream_bytes])
        n_slices = max(self.used // SLICE_BYTES, FEWEST_SLICES)
        sweep = self._sweep = Sweep()
        sweep.pace_bytes = int(GROWTH * store.budget / n_slices)
        sweep.pace_steps = min(self._period // (4 * n_slices) + 1, LONGEST_WAIT)
        sweep.stream_excess = max(store.stream_bytes - share, 0)
        sweep.stream_quota = sweep.stream_excess // n_slices + 1
        if max(trie_bytes, symbol_bytes) <= share and store.n_seen < self._fade_at:
            return
        n_retiring = self._set_symbol_bar(symbol_bytes - share)
        if self._rule.n_pinned:
            self._rule.thin(share)
        else:
            self._set_node_bar(trie_bytes - share)
        sweep.sparse_pools = arrays.sparse_pools(store)
        n_passes = 4 if sweep.sparse_pools else 2
        work = n_passes * arrays.n_numbers(store) + store.n_entries
        work += 3 * store.n_codes + RETIRING * n_retiring
        work += self._rule.scrub_work() * store.n_codes * (sweep.symbol_bar > 0)
        sweep.work = work // n_slices + RETIRING
        self._enter(Phase.CONDEMN_SYMBOLS)

    def _set_node_bar(self, excess: int) -> None:
        store = self._store
        sweep = self._sweep
        sweep.node_horizon = HORIZON * arrays.n_contexts(store) + 1
        numbers = _spread(arrays.n_numbers(store))
        worths, sizes = np.zeros((2, len(numbers)))
        sweeping.appraise(store.address, numbers, sweep.node_horizon, self._youth, worths, sizes)
        sweep.node_bar = _bar(worths, sizes * (arrays.n_numbers(store) / len(numbers)), excess)

    def _set_symbol_bar(self, excess: int) -> int:
        """Returns about how many will go."""
        store = self._store
        sweep = self._sweep
        sweep.symbol_horizon = store.n_codes / 4 + 1
        codes = _spread(store.n_codes)
        records = store.symbols[codes]
        worths = self._worths(records)
        scale = store.n_codes / len(codes)
        sweep.symbol_bar = _bar(worths, records["size"] * records["held"] * scale, excess)
        return int(np.count_nonzero((worths <= sweep.symbol_bar) * records["held"]) * scale)

    def _worths(self, symbols: np.ndarray) -> np.ndarray:
        """As for nodes: their counts over their ages."""
        ages = np.uint32(self._store.n_seen % 2**32) - symbols["stamp"].view(np.uint32)
        counts = np.where(symbols["count"] > 0, symbols["count"] / self._store.unit, 1)
        return np.where(ages > 1, counts / (ages + self._sweep.symbol_horizon), np.inf)

    @property
    def _youth(self) -> int:
        """The age up to which a context stays, though it has no counts.

        Evicted symbols leave their contexts empty, and those would crowd out the living ones.
        """
        if self._sweep.symbol_bar > 0:
            return min(self._period // 2, int(self._sweep.symbol_horizon))
        return self._period // 2

    # Slices

    def _slice(self) -> None:
        store = self._store
        sweep = self._sweep
        if sweep.stream_excess:
            before = store.stream_bytes
            self.evicted["streams"] += self._streams.evict(
                min(sweep.stream_quota, sweep.stream_excess)
            )
            left = sweep.stream_excess - (before - store.stream_bytes)
            sweep.stream_excess = max(left, 0) if store.stream_bytes else 0
        work = sweep.work
        while work > 0 and sweep.phase != Phase.IDLE:
            work -= getattr(self, f"_{Phase(sweep.phase).name.lower()}")(work)
        arrays.compact(store)
        store.n_levels = 0
        sweep.next_bytes = self.used + sweep.pace_bytes
        sweep.next_step = store.n_seen + sweep.pace_steps
        if not sweep.is_active:
            self._sweep = Sweep()

    def _enter(self, phase: Phase, cursor: int = 0) -> None:
        """Give the step the kernels that it must call in a phase."""
        store = self._store
        self._sweep.phase = int(phase)
        self._sweep.cursor = cursor
        notices = {Phase.CHOOSE: sweeping.notice_choosing, Phase.SCRUB: sweeping.notice_scrubbing}
        store.notice = notices[phase].address if phase in notices else 0
        store.rescale_path = 0
        store.mend_before = NEVER if store.has_victims else max(store.freed_at, store.retired_at)
        if store.mend_before:
            store.mend = stream_kernels.mend.address

    def _next_codes(self, work: int) -> slice:
        start = self._sweep.cursor
        self._sweep.cursor = min(start + work, self._store.n_codes)
        return slice(start, self._sweep.cursor)

    def _condemn_symbols(self, work: int) -> int:
        store = self._store
        sweep = self._sweep
        codes = self._next_codes(work)
        if sweep.symbol_bar > 0:
            records = store.symbols[max(codes.start, FIRST_CODE) : codes.stop]
            records["condemned"] = (self._worths(records) <= sweep.symbol_bar) * records["held"]
        if sweep.cursor == store.n_codes:
            self._enter(Phase.CHOOSE)
            self._begin_era()
        return codes.stop - codes.start

    def _begin_era(self) -> None:
        store = self._store
        self._fade_at = min(store.n_seen + self._period, NEVER)
        if store.unit >= 2:
            factor = 2.0 ** -math.floor(math.log2(store.unit))
            sweeping.begin_era.call(store.address, factor)
            store.rescale_path = sweeping.rescale_path.address
            self._rule.rescale(factor)

    def _choose(self, work: int) -> int:
        store = self._store
        sweep = self._sweep
        start = sweep.cursor
        terms = sweep.node_bar, sweep.node_horizon, self._youth
        sweep.cursor = sweeping.choose.call(store.address, start, work, *terms)
        done = sweep.cursor - start
        if sweep.cursor == arrays.n_numbers(store):
            sweeping.condemn_rest.call(store.address)
            self._rule.follow_nodes()
            self._enter(Phase.LOWER, sweep.cursor if sweep.sparse_pools else 0)
        return done

    def _lower(self, work: int) -> int:
        store = self._store
        sweep = self._sweep
        start = sweep.cursor
        if start:
            before = arrays.used_bytes(store)
            sweep.cursor = sweeping.lower.call(store.address, start, work + 1, sweep.sparse_pools)
            sweep.moved_bytes += arrays.used_bytes(store) - before
            store.moved_bytes = sweep.moved_bytes
        done = 2 * (start - sweep.cursor)
        if not sweep.cursor:
            store.clock += 1
            sweep.scrubbed_since = store.clock
            self._enter(Phase.SCRUB)
        return done

    def _scrub(self, work: int) -> int:
        store = self._store
        sweep = self._sweep
        stop = arrays.n_numbers(store)
        store.work_left = work
        while store.work_left > 0 and sweep.cursor < stop:
            arrays.reserve(store, store.widest)
            sweep.cursor = sweeping.scrub.call(store.address, sweep.cursor, stop)
        if sweep.cursor == stop:
            self._enter(Phase.SCRUB_ROOT)
        return work - store.work_left

    def _scrub_root(self, work: int) -> int:
        store = self._store
        cost = 1 + self._rule.scrub_work() * (self._sweep.symbol_bar > 0)
        codes = self._next_codes(-(-work // cost))
        sweeping.scrub_root.call(store.address, codes.start, codes.stop)
        if self._sweep.symbol_bar > 0:
            self._rule.scrub(codes)
        if codes.stop == store.n_codes:
            self._rule.follow_nodes()
            self.evicted["contexts"] += sweeping.free_victims.call(store.address)
            store.moved_bytes = self._sweep.moved_bytes = 0
            store.freed_at = self._sweep.scrubbed_since
            arrays.trim(store)
            self._rule.forget_condemned()
            self._enter(Phase.RETIRE if self._sweep.symbol_bar > 0 else Phase.IDLE)
        return cost * (codes.stop - codes.start)

    def _retire(self, work: int) -> int:
        store = self._store
        span = self._next_codes(work)
        codes = span.start + np.flatnonzero(store.symbols["condemned"][span])
        if len(codes) > (most := work // RETIRING + 1):
            self._sweep.cursor = int(codes[most])
            codes = codes[:most]
        done = self._sweep.cursor - span.start + RETIRING * len(codes)
        if len(codes):
            store.clock += 1
            store.retired_at = store.clock
            self._alphabet.retire(codes)
            self._distributions.forget()
            self.evicted["symbols"] += len(codes)
        is_done = self._sweep.cursor == store.n_codes
        self._enter(Phase.IDLE if is_done else Phase.RETIRE, self._sweep.cursor)
        return done

    # Snapshots

    def state(self) -> dict[str, Any]:
        clocks = {"freed_at": self._store.freed_at, "retired_at": self._store.retired_at}
        own = {"fade_at": self._fade_at, "evicted": self.evicted}
        return own | clocks | {"sweep": dataclasses.asdict(self._sweep)}

    def restore(self, saved: dict[str, Any]) -> None:
        """After the trie's rows are loaded, and before they are checked."""
        store = self._store
        most = min(store.n_seen + self._period, NEVER)
        self._fade_at = settings.whole("fade_at", saved["fade_at"], 0, most)
        self.evicted = {name: settings.whole(name, saved["evicted"][name]) for name in self.evicted}
        store.freed_at = settings.whole("freed_at", saved["freed_at"], 0, store.clock)
        store.retired_at = settings.whole("retired_at", saved["retired_at"], 0, store.clock)
        sweep = self._sweep = Sweep(**saved["sweep"])
        for name, default in vars(Sweep()).items():
            if isinstance(default, float):
                settings.number(name, getattr(sweep, name), KEEP_ALL, 1e30)
            else:
                settings.whole(name, getattr(sweep, name), 0, NEVER)
        phase = Phase(sweep.phase)
        by_node = Phase.CHOOSE <= phase <= Phase.SCRUB
        end = arrays.n_numbers(store) if by_node else store.n_codes
        can_end = sweep.work >= (phase != Phase.IDLE) and sweep.stream_quota >= (
            sweep.stream_excess > 0
        )
        is_sound = can_end and sweep.cursor <= end and sweep.scrubbed_since <= store.clock
        require(
            is_sound and min(sweep.node_horizon, sweep.symbol_horizon) >= 1, "its sweep is amiss"
        )
        require(not self._rule.n_pinned or sweep.node_bar == KEEP_ALL, "its sweep is amiss")
        store.has_victims = Phase.LOWER <= phase <= Phase.SCRUB_ROOT
        most_moved = arrays.used_bytes(store) * store.has_victims
        store.moved_bytes = settings.whole("moved_bytes", sweep.moved_bytes, 0, most_moved)
        if phase != Phase.CHOOSE and not store.has_victims:
            arrays.clear_flags(store)
        self._enter(phase, sweep.cursor)

    def check(self) -> None:
        """Once the trie has been checked."""
        if self._sweep.phase == Phase.CHOOSE:
            rows.keep_ancestors(self._store.address)


def _spread(n: int) -> np.ndarray:
    """All the numbers below n, or a sample of them that matches no period."""
    return np.arange(n) if n <= SAMPLE else (np.arange(SAMPLE) * 0.6180339887 % 1 * n).astype(int)


def _bar(worths: np.ndarray, sizes: np.ndarray, excess: int) -> float:
    """The worth up to which things take that many bytes."""
    if excess <= 0:
        return -1.0
    order = np.argsort(worths, kind="stable")
    place = min(int(np.searchsorted(np.cumsum(sizes[order]), excess)), len(order) - 1)
    return min(float(worths[order[place]]), 1e30)


def _equal_share(allowance: int, needs: list[int]) -> int:
    for index, need in enumerate(sorted(needs)):
        share = allowance // (len(needs) - index)
        if need > share:
            break
        allowance -= need
    return max(share, 0)
