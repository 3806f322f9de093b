"""The part of `Predictor`'s rule that mixes in recent symbols and their neighbours.

Awake, it is on trial until it gains a lead. If it gains none it sleeps, at no cost, and is tried
again later. It starts asleep, so that a small job does not even wait for its compiled code.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import settings
from streamctx.engine import Engine, Rule
from streamctx.engine.alphabet import OVERHEAD
from streamctx.engine.explaining import Evidence, Neighbours, Repeat
from streamctx.engine.saving import refill
from streamctx.kernels.codes import END_CODE, NEVER
from streamctx.kernels.neighbours import lists, mixture
from streamctx.kernels.neighbours.lists import PAGE_BYTES
from streamctx.models import neighbour_lists

SHARE = 0.25  # of the cap, at most, for the lists' pages
LARGEST_GRANT = 512  # pages. A sweep must keep pace with the growth.
FIRST_SIZE = 48  # known symbols, at which it first wakes
TICKS = 8  # in a half-life

# In symbols learned
TRIAL = 2048  # the shortest
TRIAL_PER_SYMBOL = 16  # for each one known, since lists say little until they have filled
LONGEST_TRIAL = 1 << 20
LONGEST_SLEEP = 128  # trials
REVIEW_ASLEEP = 8 * TRIAL  # at most, between two looks at the alphabet's size

_SPARED = 1 << 17  # bytes that the fixed tables and the least of a trie need
_COUNTERS = ("led_at", "hand", "wants_pages")


class Neighbourly(Rule):
    """A rule whose `predict` and `adapt` are wrapped by the mixture's while that is awake."""

    code_columns = ("lists", "bonuses")

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        store = self.store
        self._most_pages = int(SHARE * max(max_bytes - _SPARED, 0)) // PAGE_BYTES
        self._review_at = FIRST_SIZE
        self._woke_at = 0
        self._wake_at = TRIAL  # the n_seen at which it wakes, or 0 if it is awake;
        self._wake_size = FIRST_SIZE  # or else the number of known symbols
        store.predict_unmixed = self.entries.pop("predict").address
        store.adapt_unmixed = self.entries.pop("adapt").address
        store.free_page = lists.ABSENT
        store.lead = mixture.WORST_LEAD
        store.tick_length = int(min(max((half_life or NEVER) // TICKS, 1), NEVER))
        store.fading = 2 ** (-store.tick_length / half_life) if half_life else 1.0
        columns = {
            "trusts": np.ones(mixture.ROWS, np.float32),
            "trust_rates": np.full(mixture.ROWS, mixture.START_RATE, np.float32),
            "recent": np.zeros(mixture.WINDOW, mixture.RECENT),
            "guesses": np.zeros(mixture.MOST_GUESSES, mixture.GUESS),
            "favoured": np.zeros(mixture.MOST_FAVOURED + 1, np.int32),
        }
        for name, column in columns.items():
            store.put(name, column)
        self._connect()
        return sum(column.nbytes for column in columns.values())

    def _connect(self) -> None:
        store = self.store
        if self._wake_at:
            store.predict = store.predict_unmixed
            store.adapt = store.adapt_unmixed
        else:
            store.predict = mixture.predict.address
            store.adapt = mixture.adapt.address
            store.mix_in_address = mixture.mix_in.address
        store.mix_in = store.mix_in_address if store.lead > 0 else 0

    # Periodic work

    def due(self) -> int:
        return self.store.n_seen if self._lacks_pages() else self._review_at

    def maintain(self, engine: Engine) -> None:
        if self.store.n_seen >= self._review_at:
            self._review()
        if self._lacks_pages():
            self._grant_pages(engine)

    def _review(self) -> None:
        store = self.store
        now = store.n_seen
        trial = min(max(TRIAL_PER_SYMBOL * store.n_known, TRIAL), LONGEST_TRIAL)
        if self._wake_at:
            if now >= self._wake_at or store.n_known >= self._wake_size:
                self.wake()
        elif store.lead <= 0 and now - max(store.led_at, self._woke_at) >= trial:
            wake_at = now + min(4 * (now - store.led_at), LONGEST_SLEEP * trial)
            self.sleep(wake_at, 2 * store.n_known + FIRST_SIZE)
        next_look = min(now + min(now // 2 + 1, REVIEW_ASLEEP), self._wake_at)
        self._review_at = next_look if self._wake_at else now + TRIAL
        store.wants_pages = not self._wake_at

    def wake(self) -> None:
        self._wake_at = 0
        self._woke_at = self.store.n_seen
        self.store.wants_pages = 1
        self._connect()

    def sleep(self, n_seen: int, n_known: int) -> None:
        """Until so many symbols have been learned, or so many are known."""
        self._wake_at = n_seen
        self._wake_size = n_known
        if not self.store.led_at:  # it has never paid, so the trie has better use for the memory
            neighbour_lists.clear(self.store)
        self._connect()

    def _lacks_pages(self) -> bool:
        store = self.store
        return store.wants_pages and store.n_granted - store.n_filled < mixture.MOST_NEW_PAGES

    def _grant_pages(self, engine: Engine) -> None:
        """If there are none to be had, it asks again at the next review."""
        store = self.store
        most = self._most_pages
        wanted = min(store.n_granted // 8, most // 64, LARGEST_GRANT) + mixture.MOST_NEW_PAGES
        room = store.budget - engine.budget.used
        if not store.led_at:  # a mere trial must leave alone what evicted symbols still take
            room -= (store.n_codes - store.n_known) * OVERHEAD
        affordable = min(most - store.n_granted, room // PAGE_BYTES)
        neighbour_lists.grant(store, store.n_granted + max(min(wanted, affordable), 0))
        store.wants_pages = affordable > wanted

    def scrub(self, codes: slice) -> None:
        if self.store.n_filled:
            lists.scrub.call(self.store.address, codes.start, codes.stop)

    def scrub_work(self) -> int:
        return self.store.n_filled * lists.PAGE // (2 * self.store.n_codes)

    def evidence(self, engine: Engine) -> list[Evidence]:
        store = self.store
        evidence: list[Evidence] = []
        for guess in store.guesses[1 : store.n_guesses if store.mix_in else 0]:
            symbol = engine.alphabet.symbols[guess["code"]]
            weight = float(guess["weight"])
            if guess["is_list"]:
                total, codes, strengths = neighbour_lists.strongest(store, guess["code"], 5)
                counts = dict(zip(engine.alphabet.decode(codes), strengths))
                evidence.append(Neighbours((symbol,), weight, total, counts))
            else:
                context = () if guess["code"] == END_CODE else (symbol,)
                evidence.append(Repeat(context, weight, 1.0, {symbol: 1.0}))
        return evidence

    # Merging

    def absorb(
        self, engine: Engine, other: Engine, code_map: np.ndarray, node_map: np.ndarray
    ) -> None:
        store = self.store
        theirs = other.store
        our_pairs = neighbour_lists.pairs(
            store, store.n_seen - theirs.n_seen, np.arange(store.n_codes)
        )
        their_pairs = neighbour_lists.pairs(theirs, theirs.n_seen, code_map)
        keys, strengths = map(np.concatenate, zip(our_pairs, their_pairs))
        neighbour_lists.rebuild(store, keys, strengths, self._most_pages)
        tables = [(each.trusts, each.trust_rates) for each in (store, theirs)]
        merge_factors(tables[0], tables[1], mixture.START_RATE, store.slowest)
        store.lead = max(store.lead, theirs.lead)
        store.led_at = store.n_seen if store.led_at or theirs.led_at else 0
        if store.led_at:
            self.wake()
        self._review()

    # Snapshots

    def state(self) -> dict[str, Any]:
        store = self.store
        own = {name: getattr(store, name) for name in ("trusts", "trust_rates", "lead", *_COUNTERS)}
        clocks = [self._review_at, self._woke_at, self._wake_at, self._wake_size]
        pages = {"lists": neighbour_lists.state(store), "n_granted": store.n_granted}
        return {"neighbours": own | pages | {"clocks": clocks}}

    def restore(self, saved: dict[str, Any]) -> None:
        store = self.store
        if (own := saved["neighbours"]) is None:  # the model has yet to try them
            self._review()
            return
        refill(store.trusts, own["trusts"], 0.5 / mixture.MOST_TRUST, 2 * mixture.MOST_TRUST)
        refill(store.trust_rates, own["trust_rates"], 1e-5, 1)
        store.lead = settings.number("lead", own["lead"], mixture.WORST_LEAD, mixture.BEST_LEAD)
        for name in _COUNTERS:
            setattr(store, name, settings.whole(name, own[name], 0, NEVER))
        clocks = (settings.whole("clock", clock, 0, NEVER) for clock in own["clocks"])
        self._review_at, self._woke_at, self._wake_at, self._wake_size = clocks
        n_granted = settings.whole("pages", own["n_granted"], 0, self._most_pages)
        neighbour_lists.restore(store, own["lists"], n_granted)
        self._connect()


def merge_factors(
    ours: tuple[np.ndarray, np.ndarray],
    theirs: tuple[np.ndarray, np.ndarray],
    start_rate: float | np.ndarray,
    slowest: float,
) -> None:
    """Each is a table of factors and their rates. Ours move toward theirs by the evidence.

    AdaGrad's rate is one over the root of the evidence behind a factor.
    """
    factors, rates = ours
    prior = start_rate**-2
    own, added = (np.maximum(each**-2 - prior, 0) for each in (rates, theirs[1]))
    factors *= (theirs[0] / factors) ** (added / (own + added + 1e-3))
    rates[:] = np.maximum((own + added + prior) ** -0.5, slowest)
