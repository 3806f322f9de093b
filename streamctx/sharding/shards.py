"""What one worker is given to learn."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamctx import sequences
from streamctx.engine.engine import MAX_DEPTH
from streamctx.events import Batch, Notes, Reader
from streamctx.session import Session
from streamctx.symbols import START, Symbol
from streamctx.tally import Tally, stable_hash

OVERLAP = MAX_DEPTH  # symbols of uncounted context; a model takes only as many as it needs


@dataclass
class Account:
    """What workers report besides their models."""

    tally: Tally = field(default_factory=Tally)
    notes: Notes = field(default_factory=Notes)
    resumed: set[Symbol] = field(default_factory=set)  # streams that the first model had open

    def absorb(self, other: Account) -> None:
        self.tally.absorb(other.tally)
        self.notes.absorb(other.notes)
        self.resumed |= other.resumed


class Shard:
    @property
    def name(self) -> str:
        """What an error calls it."""
        raise NotImplementedError

    def teach(self, model: Any, pasts: Mapping[Symbol, list[Symbol]]) -> Account:
        """Make an empty model learn the shard. Keys in `pasts` go on from those contexts."""
        raise NotImplementedError

    def chunks(self) -> Iterator[Iterable[Symbol]]:
        """Its symbols, unless another shard gives the same ones."""
        raise NotImplementedError


@dataclass
class Piece(Shard):
    """Symbols that travel to the worker."""

    symbols: Any
    keys: Any = None
    context: list[Symbol] | None = None
    is_last: bool = True  # of its sequence, whose stream then stays open

    @property
    def name(self) -> str:
        return f"{len(self.symbols):,} symbols"

    def teach(self, model: Any, pasts: Mapping[Symbol, list[Symbol]]) -> Account:
        account = Account()
        if self.keys is not None:
            _resume(model, self.keys, pasts, account)
        model.learn_sequence(self.symbols, self.keys, self.context)
        if not self.is_last:
            model.close()
        return account

    def chunks(self) -> Iterator[Iterable[Symbol]]:
        for chunk, _ in sequences.paired_chunks(self.symbols, None, 1 << 16):
            yield sequences.as_list(chunk)


@dataclass
class FileShard(Shard):
    """One of `parts` shares of files that the worker reads for itself, from end to end.

    Reading everything costs far less than learning it, and is what lets gzip, quoted line
    breaks and a quantizer be cut like anything else.
    """

    paths: Sequence[str]
    reading: dict[str, Any]  # a `Reader`'s state
    part: int = 0
    parts: int = 1
    skip_bad: bool = False
    is_guess: bool = False

    @property
    def name(self) -> str:
        share = f"part {self.part + 1} of {self.parts} of " if self.parts > 1 else ""
        more = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return f"{share}{self.paths[0]}{more}"

    def teach(self, model: Any, pasts: Mapping[Symbol, list[Symbol]]) -> Account:
        account, reader = Account(), self._reader()
        batches = reader.read(self.paths)
        if not self.part:  # all parts see the same, so one speaks for them
            reader.notes, batches = account.notes, account.tally.counting_streams(batches)
        if reader.recipe.has_keys:
            for batch in self._own_keys(batches):
                _resume(model, batch.keys or (), pasts, account)
                account.tally.add(batch.feed(model))
        else:
            for batch in self._own_stretches(batches, model):
                account.tally.add(batch.feed(model))
        Session(model).keep_reader(reader)
        return account

    def chunks(self) -> Iterator[Iterable[Symbol]]:
        for batch in () if self.part else self._reader().read(self.paths):
            yield batch.symbols

    def _reader(self) -> Reader:
        reader = Reader.from_state(self.reading)
        reader.skip_bad = self.skip_bad
        reader.is_guess = self.is_guess
        reader.notes = Notes()
        return reader

    def _own_keys(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            parts = parts_of(batch.keys or [], self.parts)
            if places := [at for at, part in enumerate(parts) if part == self.part]:
                yield batch.take(places)

    def _own_stretches(self, batches: Iterable[Batch], model: Any) -> Iterator[Batch]:
        """Each batch goes to the part that has had least, with the symbols before it as context."""
        loads, in_step = [0] * self.parts, True
        before: collections.deque[Symbol] = collections.deque(maxlen=OVERLAP)
        for batch in batches:
            if batch.opens is not None:
                before.clear()
                before.append(START)
            part = loads.index(min(loads))
            loads[part] += len(batch)
            if part == self.part:
                if not in_step:
                    model.update_many([], context=list(before))
                yield batch
            in_step = part == self.part
            before.extend(batch.symbols[-OVERLAP:])
        if not in_step:
            model.close()


def parts_of(keys: Sequence[Symbol], parts: int) -> list[int]:
    """The part that each key belongs to."""
    table = {key: stable_hash(key) % parts for key in set(keys)}
    return list(map(table.__getitem__, keys))


def pasts_of(model: Any) -> dict[Symbol, list[Symbol]]:
    """The latest symbols of each stream that is open under a key."""
    return {key: past for key, past in model.pasts().items() if key is not None}


def _resume(
    model: Any, keys: Iterable[Symbol], pasts: Mapping[Symbol, list[Symbol]], account: Account
) -> None:
    for key in dict.fromkeys(keys) if pasts else ():
        if key in pasts and key not in account.resumed:
            model.resume(key, pasts[key])
            account.resumed.add(key)
