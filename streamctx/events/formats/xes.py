"""XES, the XML of process mining, as a table with a row for each event."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from xml.parsers import expat

from streamctx.events.files import MAX_LINE
from streamctx.events.formats.cells import Cells, listing
from streamctx.events.formats.values import quoted
from streamctx.events.recipe import folded

MAX_NESTING = 100

_CASE = "case:concept:name"  # a trace's attributes have "case:" in front
_STANDARD = {
    "concept:name": ("activity",),
    _CASE: ("case",),
    "time:timestamp": ("time", "timestamp"),
    "lifecycle:transition": ("lifecycle",),
}
_LISTED = 100  # names of attributes that are kept for a message


class Xes:
    """An attribute is wanted by its key, with or without its prefix, or by its everyday name."""

    def __init__(self, name: str, wanted: Sequence[str]) -> None:
        self._name = name
        self._wanted = list(wanted)
        self._places = functools.lru_cache(10_000)(self._find_places)
        self._seen: dict[str, None] = {}
        self._found: set[int] = set()
        self._path: list[str] = []  # the open elements
        self._trace: list[Any] = [None] * len(wanted)  # the cells that the trace gives its events
        self._rows: list[list[Any]] = []
        self._lines: list[int] = []
        self._trace_start = 0  # its first event's place in `_rows`
        self._is_named = True  # whether the open trace, if any, has given its name
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype

    def cells(self, blocks: Iterable[bytes]) -> Iterator[Cells]:
        n_bytes = 0
        for block in blocks:
            self._parse(block)
            n_bytes += len(block)
            if n_bytes - self._parser.CurrentByteIndex > MAX_LINE:
                raise self._refusal(f"has a tag longer than the limit of {MAX_LINE:,} bytes")
            if self._is_named:
                yield self._finished()
        self._parse(b"")
        yield self._finished()
        for place, name in enumerate(self._wanted):
            if place not in self._found and name != "time":  # a log need not have times
                raise ValueError(
                    f"{self._name} has no attribute {quoted(name)}. "
                    f"Its attributes are: {listing(list(self._seen)) or 'none'}."
                )

    def _parse(self, block: bytes) -> None:
        try:
            self._parser.Parse(block, not block)
        except (expat.ExpatError, LookupError) as error:
            fault = f"is not well-formed XML ({error})" if block else "is cut short"
            raise ValueError(f"{self._name} {fault}. Export or copy it again.") from None

    def _finished(self) -> Cells:
        """The rows of the events that have closed."""
        n = len(self._rows) - ("event" in self._path[1:3])
        cells = Cells([list(column) for column in zip(*self._rows[:n])], self._lines[:n], {})
        del self._rows[:n], self._lines[:n]
        self._trace_start = 0
        return cells

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        path = self._path
        parent = path[-1] if path else None
        path.append(tag := tag.rpartition(":")[2])
        if parent == "event" and len(path) <= 4:
            self._note(self._rows[-1], attributes.get("key", ""), attributes)
        elif tag == "event" and len(path) <= 3:
            self._rows.append(self._trace.copy())
            self._lines.append(self._parser.CurrentLineNumber)
        elif parent == "trace":
            self._note_for_trace(f"case:{attributes.get('key', '')}", attributes)
        elif tag == "trace":
            self._trace_start = len(self._rows)
            self._is_named = False
        elif parent is None and tag != "log":
            raise self._refusal(f"begins with {quoted(tag)}, so it is XML but not XES")
        elif len(path) > MAX_NESTING:
            raise self._refusal(f"nests deeper than the limit of {MAX_NESTING}")

    def _end(self, _: str) -> None:
        if self._path.pop() == "trace":
            if not self._is_named:
                line = self._parser.CurrentLineNumber
                name = f"{self._name}:{line}:{self._parser.CurrentColumnNumber}"
                self._note_for_trace(_CASE, {"value": name})
            self._trace = [None] * len(self._wanted)

    def _note_for_trace(self, key: str, attributes: dict[str, str]) -> None:
        self._is_named |= key == _CASE
        for row in self._trace, *(self._rows[self._trace_start :] if self._places(key) else ()):
            self._note(row, key, attributes)

    def _note(self, row: list[Any], key: str, attributes: dict[str, str]) -> None:
        for place in self._places(key):
            row[place] = attributes.get("value")

    def _find_places(self, key: str) -> list[int]:
        if len(self._seen) < _LISTED:
            self._seen[key] = None
        names = {folded(key), *_STANDARD.get(key, ())}
        if key not in _STANDARD:
            names.add(folded(key.removeprefix("case:").removeprefix("org:")))
        places = [place for place, name in enumerate(self._wanted) if folded(name) in names]
        if key not in _STANDARD:  # an attribute called "time" must not displace the timestamp
            standard = {name for everyday in _STANDARD.values() for name in everyday}
            places = [place for place in places if self._wanted[place] not in standard]
        self._found.update(places)
        return places

    def _refuse_doctype(self, *_: Any) -> None:
        raise self._refusal("has a DOCTYPE, which XES never needs and an XML bomb does")

    def _refusal(self, fault: str) -> ValueError:
        return ValueError(f"{self._name}, line {self._parser.CurrentLineNumber} {fault}.")
