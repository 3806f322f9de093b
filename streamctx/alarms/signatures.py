"""How common each signature is, and whether it is surging.

A signature is a symbol together with the one before it. Each has a row, and so has each symbol:
row `n` is that of the symbol numbered `n`, and stands for all that follows it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamctx import sequences
from streamctx.alarms import records
from streamctx.alarms.block import (
    END_ID,
    FIRST_ID,
    IS_FIRST,
    IS_WATCHED,
    START_ID,
    SURGES,
    UNTRACKED,
)
from streamctx.kernels.jit import inline, kernel
from streamctx.snapshot import require
from streamctx.symbols import END, START, Symbol, checked, checked_symbol

SURGE = 8  # a signature is tested for being this many times as common as usual
PROOF = 24.0  # bits of evidence that make a surge, on a source that seldom has one
WARINESS = 1.4  # each surge of a known signature multiplies the proof by this,
CALM = 250_000  # and what that has added fades over this many events
BRIEF = 32  # hits; a surge that ends sooner was only a burst
LEAST_TRIALS = 100
MOST_TRIALS = 1 << 22  # beyond this, the past weighs half
MOST_USUAL = 0.3  # a signature that is commoner cannot surge
SETTLED = 16  # visits for each successor, after which a new successor is odd
SYMBOL_BYTES = 1024  # of the room for symbols, for each

_LOOKED_AT = 200  # characters
_GRAVE = re.compile(r"(?<![a-z])(fatal|panic|critical|severe|emerg)(?![a-z])", re.IGNORECASE)

ROW = records.record(
    previous="i4",  # UNTRACKED in a free row, and in a symbol's
    symbol="i4",
    n_successors="i4",  # of a symbol
    is_surging="i2",
    is_watched="i2",
    visits="i8",  # of a symbol; in a signature's row, the previous symbol's when it last came
    born="i8",  # the event at which it first came
    hits="f8",
    trials="f8",
    new_hits="f8",  # since the evidence was last zero; they may yet prove to be a surge
    new_trials="f8",
    evidence="f8",
    peak="f8",  # the highest since it was last zero
    highest="f8",  # of the peaks that came to nothing; a surge needs twice as much
)
TOTALS = records.record(proof="f8", next_row="i8", has_forgotten="i8")


class Signatures:
    """When rows run out, newcomers go untracked until `make_room` forgets the rarer half."""

    def __init__(self, n_rows: int) -> None:
        self.rows = np.zeros(n_rows, ROW)
        self.n_symbols = n_rows // 4
        self.symbols: list[Symbol] = [None] * self.n_symbols  # by number
        self.symbols[START_ID], self.symbols[END_ID] = START, END
        self.is_grave = np.zeros(self.n_symbols, bool)  # its text has a log's highest level in it
        self._n_arrivals = 0  # of symbols, since `take_arrivals`
        self._n_grave = 0  # of those
        self._index = np.zeros(2 << n_rows.bit_length(), np.int32)
        self._totals = np.zeros(1, TOTALS)
        self._totals["proof"] = PROOF
        self._take_stock()

    def _take_stock(self) -> None:
        """Derive all else from `symbols` and `rows`."""
        numbers = range(FIRST_ID, self.n_symbols)
        self.numbers = {self.symbols[n]: n for n in numbers if self.symbols[n] is not None}
        self._room = self.n_symbols * SYMBOL_BYTES - sum(checked(s)[1] for s in self.numbers)
        self.numbers[END] = END_ID
        self._free = [number for number in reversed(numbers) if self.symbols[number] is None]
        self._totals["next_row"] = self.n_symbols
        self._watched = np.flatnonzero(self.rows["is_watched"]).tolist()
        self._index[:] = 0
        if self.rows["previous"].any():
            _index_rows(self.rows, self._index)

    @property
    def n_bytes(self) -> int:
        return self.rows.nbytes + self._index.nbytes + self.n_symbols * SYMBOL_BYTES - self._room

    def _admit(self, symbol: Symbol) -> int:
        symbol, size = checked_symbol(symbol)
        if symbol is None or not self._free or size > self._room:
            return UNTRACKED
        number = self.numbers[symbol] = self._free.pop()
        self.symbols[number] = symbol
        self._room -= size
        self.is_grave[number] = is_grave = _is_grave(symbol)
        self._n_arrivals += 1
        self._n_grave += is_grave
        return number

    def encode(self, symbols: Sequence[Symbol]) -> Any:
        if len(symbols) == 1:
            return self.numbers.get(symbols[0]) or self._admit(symbols[0])
        return sequences.translate(symbols, self.numbers, self._admit)  # type: ignore[arg-type]

    def count(self, events: np.ndarray, first: int, learns: bool) -> None:
        """Fill in each event's signature, and flag those that are surging or first."""
        _count(self._totals, self.rows, self._index, events, first, learns)

    def row(self, previous: Symbol, symbol: Symbol) -> int:
        """A signature's row, or 0 if it has none."""
        numbers = self.number(previous), self.number(symbol)
        return _row(self.rows, self._index, *numbers)

    def came_before(self, previous: Symbol, symbol: Symbol, now: int) -> bool:
        row = self.row(previous, symbol)
        return bool(row and self.rows[row].born < now)

    def number(self, symbol: Symbol) -> int:
        return START_ID if symbol is START else self.numbers.get(symbol, UNTRACKED)

    def start_over(self, row: Any) -> None:
        """Learn afresh how common a signature is."""
        for name in "hits", "trials", "new_hits", "new_trials", "evidence", "peak", "is_surging":
            self.rows[name][row] = 0

    def watch(self, rows: list[int]) -> None:
        """Flag the events of these signatures, and of no others."""
        if rows or self._watched:
            self.rows["is_watched"][self._watched] = 0
            self._watched = [row for row in rows if row]
            self.rows["is_watched"][self._watched] = 1

    def calm_down(self, n_events: int) -> None:
        proof = self._totals["proof"]
        proof[0] = PROOF + (proof.item() - PROOF) * math.exp(-n_events / CALM)

    def take_arrivals(self) -> tuple[int, int]:
        """How many symbols have come for the first time since the last call, and how many grave."""
        arrivals = self._n_arrivals, self._n_grave
        self._n_arrivals = self._n_grave = 0
        return arrivals

    def make_room(self) -> np.ndarray:
        """Returns the rows that it has emptied."""
        rows, n_symbols = self.rows, self.n_symbols
        lacks_symbols = not self._free or self._room < n_symbols * SYMBOL_BYTES // 8
        lacks_rows = rows["previous"][-1] != UNTRACKED
        if not (lacks_symbols or lacks_rows):
            return np.zeros(0, int)
        is_dropped = np.zeros(len(rows), bool)
        if lacks_symbols:
            numbers = np.array([number for number in self.numbers.values() if number >= FIRST_ID])
            for number in _rarer_half(np.sort(numbers), rows["visits"]).tolist():
                self.symbols[number] = None
                is_dropped[number] = True
            is_dropped |= is_dropped[rows["previous"]] | is_dropped[rows["symbol"]]
        if lacks_rows:
            used = np.flatnonzero(rows["previous"])
            is_dropped[_rarer_half(used, rows["hits"] + rows["new_hits"])] = True
            is_dropped[-1] = True  # rows fill in order, so this one tells when all are full
        rows[is_dropped] = 0
        self._totals["has_forgotten"] = 1
        self._take_stock()
        return np.flatnonzero(is_dropped)

    def state(self) -> dict[str, Any]:
        used = np.flatnonzero(self.rows["visits"]).astype(np.int32)
        return {
            "symbols": sorted([number, symbol] for symbol, number in self.numbers.items())[1:],
            "used": used,
            "rows": records.columns(self.rows[used]),
            "proof": self._totals["proof"].item(),
            "has_forgotten": self._totals["has_forgotten"].item(),
            "arrivals": self._n_arrivals,
            "grave": self._n_grave,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for number, symbol in state["symbols"]:
            require(number >= FIRST_ID, "a symbol's number is taken")
            self.symbols[number] = checked_symbol(symbol)[0]
            self.is_grave[number] = _is_grave(symbol)
        records.fill(self.rows, state["used"], state["rows"])
        for name in "previous", "symbol":
            records.require_within(self.rows[name], 0, self.n_symbols, "a signature")
        for name in "hits", "trials", "new_hits", "new_trials", "evidence":
            records.require_within(self.rows[name], 0, math.inf, "a signature's count")
        self._totals["proof"] = state["proof"]
        self._totals["has_forgotten"] = state["has_forgotten"]
        self._n_arrivals = int(state["arrivals"])
        self._n_grave = int(state["grave"])
        self._take_stock()


def _is_grave(symbol: Symbol) -> bool:
    if type(symbol) is tuple:
        return any(map(_is_grave, symbol))
    return type(symbol) is str and bool(_GRAVE.search(symbol, 0, _LOOKED_AT))


def _rarer_half(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return rows[np.argsort(counts[rows], kind="stable")[: (len(rows) + 1) // 2]]


@kernel
def _count(
    cell: np.ndarray,
    rows: np.ndarray,
    index: np.ndarray,
    events: np.ndarray,
    first: int,
    learns: bool,
) -> None:
    totals = cell[0]
    for place_in_block in range(len(events)):
        event = events[place_in_block]
        if event.previous == UNTRACKED:
            continue
        before = rows[event.previous]
        before.visits += 1
        if event.symbol == UNTRACKED:
            continue
        place = _place(rows, index, event.previous, event.symbol)
        if not index[place]:
            while totals.next_row < len(rows) and rows[totals.next_row].previous != UNTRACKED:
                totals.next_row += 1
            if totals.next_row == len(rows):
                continue
            index[place] = totals.next_row
            rows[totals.next_row].previous = event.previous
            rows[totals.next_row].symbol = event.symbol
            rows[totals.next_row].born = first + place_in_block
            if totals.has_forgotten:  # it may have come before
                rows[totals.next_row].visits = before.visits - 1
            elif before.visits > SETTLED * max(before.n_successors, 1):
                event.signs |= IS_FIRST
            before.n_successors += 1
        event.signature = index[place]
        row = rows[event.signature]
        _weigh(totals, row, before.visits - row.visits - 1, learns)
        row.visits = before.visits
        if row.is_surging:
            event.signs |= SURGES
        if row.is_watched:
            event.signs |= IS_WATCHED


@inline
def _weigh(totals: Any, row: Any, n_misses: int, learns: bool) -> None:
    """CUSUM of "SURGE times as common" against "as usual", over some misses and then a hit."""
    row.new_trials += n_misses
    if row.evidence > 0:
        usual = _usual(row)
        row.evidence += n_misses * math.log2((1 - _raised(usual)) / (1 - usual))
    if not row.evidence > 0:
        _settle(row, learns)
    row.new_hits += 1
    row.new_trials += 1
    if row.trials >= LEAST_TRIALS and _usual(row) <= MOST_USUAL:
        usual = _usual(row)
        row.evidence += math.log2(_raised(usual) / usual)
        row.peak = max(row.peak, row.evidence)
        is_known = row.trials >= 2 * LEAST_TRIALS  # until then, only its peaks are noted
        if is_known and not row.is_surging and row.evidence >= max(totals.proof, 2 * row.highest):
            row.is_surging = 1
            if row.hits:
                totals.proof *= WARINESS
        if row.is_surging:  # so that its end shows soon
            row.evidence = min(row.evidence, PROOF / 2)


@inline
def _settle(row: Any, learns: bool) -> None:
    """What came since the evidence was last zero was either a surge, or usual."""
    if learns and not row.is_surging:
        row.hits += row.new_hits
        row.trials += row.new_trials
        if row.trials > MOST_TRIALS:
            row.hits /= 2
            row.trials /= 2
    if learns and (not row.is_surging or row.new_hits < BRIEF):
        row.highest = max(row.highest, row.peak)
    row.peak = 0
    row.new_hits = 0
    row.new_trials = 0
    row.evidence = 0
    row.is_surging = 0


@inline
def _usual(row: Any) -> float:
    """The most that the share can plausibly be. Too low a guess would make false surges."""
    return (row.hits + 2 * math.sqrt(row.hits) + 3) / row.trials


@inline
def _raised(usual: float) -> float:
    return min(SURGE * usual, 0.9)


@inline
def _place(rows: np.ndarray, index: np.ndarray, previous: int, symbol: int) -> int:
    """Where in the index a signature is, or belongs."""
    mask = len(index) - 1
    place = (((int(previous) << 16) + int(symbol)) * 2654435761 >> 12) & mask
    while index[place]:
        row = rows[index[place]]
        if row.previous == previous and row.symbol == symbol:
            break
        place = (place + 1) & mask
    return place


@kernel
def _row(rows: np.ndarray, index: np.ndarray, previous: int, symbol: int) -> int:
    return int(index[_place(rows, index, previous, symbol)])


@kernel
def _index_rows(rows: np.ndarray, index: np.ndarray) -> None:
    for number in range(len(rows)):
        row = rows[number]
        if row.previous != UNTRACKED:
            index[_place(rows, index, row.previous, row.symbol)] = number
