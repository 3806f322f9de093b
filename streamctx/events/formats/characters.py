"""The formats whose symbols are single characters or bytes: chars, bytes and fasta."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamctx.events.batch import Batch
from streamctx.text import printable

MAX_NAME = 200  # characters kept of a record's name

_KNOWN = {"dna": "ACGTU", "protein": "ACDEFGHIKLMNOPQRSTUVWY"}
_UNKNOWN = {"dna": "BDHKMNRSVWXY-.?", "protein": "BJXZ-.?*"}
_DESCRIPTION = re.compile(r"\n([>;][^\n]*)")
_BLANKS = b" \t"


def char_batches(texts: Iterable[tuple[str, int]]) -> Iterator[Batch]:
    for text, first in texts:
        yield Batch(text, None, _line_numbers([len(line) + 1 for line in text.split("\n")], first))


def byte_batches(blocks: Iterable[bytes]) -> Iterator[Batch]:
    first = 1
    for block in blocks:
        lengths = [len(line) + 1 for line in block.split(b"\n")]
        yield Batch(block, None, _line_numbers(lengths, first))
        first += len(lengths) - 1


def _line_numbers(lengths: list[int], first: int) -> Any:
    """Each character's line. `lengths` count a line end after every line, the last included."""
    return np.repeat(np.arange(first, first + len(lengths)), lengths)[:-1]


class Fasta:
    """Each record is a stream of capital letters, in which unknown ones are gaps.

    N is an unknown base but a known residue, so `residues` is settled once, by the first block.
    """

    def __init__(self, name: str, residues: str | None) -> None:
        self.name, self.residues = name, residues

    def batches(self, texts: Iterable[tuple[str, int]]) -> Iterator[Batch]:
        opens: str | None = None
        started = False
        for text, line in _whole_descriptions(texts):
            parts = _DESCRIPTION.split(text)  # letters, description, letters, ...
            self.residues = self.residues or _guess_residues("".join(parts[::2]))
            for description, letters in zip(["", *parts[1::2]], parts[::2]):
                line += bool(description)
                if description.startswith(">"):
                    opens, started = "".join(description[1:].split()[:1]) or f"line {line}", True
                if letters and not letters.isspace():
                    if not started:
                        raise ValueError(
                            f'{self.name} does not begin with a ">" line, as FASTA does. '
                            "For bare letters, use --format chars."
                        )
                    yield self._batch(letters, line, opens)
                    opens = None
                line += letters.count("\n")

    def _batch(self, letters: str, first: int, opens: str | None) -> Batch:
        assert self.residues
        data = letters.encode("ascii", "backslashreplace").upper().translate(None, _BLANKS)
        rows = data.split(b"\n")
        lines = np.arange(first, first + len(rows)).repeat(list(map(len, rows)))
        data = b"".join(rows)
        symbols: Any = data.decode()
        known, unknown = _KNOWN[self.residues], _UNKNOWN[self.residues]
        if others := data.translate(None, known.encode()):
            if others.translate(None, unknown.encode()):
                raise self._stray(letters, first)
            table = np.array([chr(code) if chr(code) in known else None for code in range(128)])
            symbols = table[np.frombuffer(data, np.uint8)].tolist()
        return Batch(symbols, None, lines, opens=opens)

    def _stray(self, letters: str, first: int) -> ValueError:
        assert self.residues
        allowed = _KNOWN[self.residues] + _UNKNOWN[self.residues]
        allowed += allowed.lower() + " \t\n"
        place = next(index for index, letter in enumerate(letters) if letter not in allowed)
        line = first + letters.count("\n", 0, place)
        remedy = ", or use --residues protein" if self.residues == "dna" else ""
        return ValueError(
            f'{self.name}, line {line} has "{printable(letters[place])}", '
            f"which is not a {self.residues} letter. Correct it{remedy}."
        )


def _whole_descriptions(texts: Iterable[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    """Cut the blocks again, so that each ">" line comes whole and after a line end."""
    held, line = "\n", 0
    for text, _ in texts:
        text, held = held + text, ""
        last = text.rfind("\n")
        if last >= 0 and text[last + 1 : last + 2] in ("", ">", ";"):
            text, held = text[:last], text[last : last + MAX_NAME]
        yield text, line
        line += text.count("\n")


def _guess_residues(letters: str) -> str | None:
    letters = "".join(letters.upper().split()).replace("-", "")
    if not letters:
        return None
    bases = sum(map(letters.count, "ACGTUNX")) / len(letters)
    only_proteins_have = any(letter in letters for letter in "EFIJLOPQZ")
    return "dna" if bases >= (0.9 if only_proteins_have else 0.5) else "protein"
