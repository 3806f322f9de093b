"""FASTA and FASTQ: each record is a stream of capital letters, in which unknown ones are gaps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamctx.events.batch import Batch
from streamctx.text import printable

MAX_NAME = 200  # characters kept of a record's name

_KNOWN = {"dna": "ACGTU", "protein": "ACDEFGHIKLMNOPQRSTUVWY"}
_UNKNOWN = {"dna": "BDHKMNRSVWXY-.?", "protein": "BJXZ-.?*"}
_DESCRIPTION = re.compile(r"\n([>;#][^\n]*)")
_BLANKS = b" \t"
_PAIRED = {"T": bytes.maketrans(b"ACGTU", b"TGCAA"), "U": bytes.maketrans(b"ACGTU", b"UGCAA")}


class Stretch(NamedTuple):
    """Some lines of one record's letters."""

    letters: str
    line: int
    opens: str | None  # the record's name, if these are its first
    neighbours: str = ""  # other letters of the file, which help to tell DNA from protein


def fasta_stretches(texts: Iterable[tuple[str, int]], name: str) -> Iterator[Stretch]:
    opens: str | None = None
    has_started = False
    for text, line in _whole_descriptions(texts):
        parts = _DESCRIPTION.split(text)  # letters, description, letters, ...
        neighbours = "".join(parts[::2])
        for description, letters in zip(["", *parts[1::2]], parts[::2]):
            line += bool(description)
            if description.startswith(">"):
                opens = _record_name(description, line)
                has_started = True
            if letters and not letters.isspace():
                if not has_started:
                    raise ValueError(
                        f'{name} does not begin with a ">" line, as FASTA does. '
                        "For bare letters, use --format chars."
                    )
                yield Stretch(letters, line, opens, neighbours)
                opens = None
            line += letters.count("\n")


def fastq_stretches(blocks: Iterable[tuple[Iterable[str], int]], name: str) -> Iterator[Stretch]:
    """A record is four lines: "@" and a name, the letters, "+", and as many qualities."""
    lines = (pair for block, first in blocks for pair in enumerate(map(str.strip, block), first))
    for number, title in lines:
        if not title:
            continue
        letters, plus, qualities = (next(lines, (0, ""))[1] for _ in range(3))
        if not (title.startswith("@") and plus.startswith("+") and len(letters) == len(qualities)):
            raise ValueError(
                f"{name}, line {number} does not begin a whole FASTQ record: four lines, of "
                '"@" and a name, the letters, "+", and a quality for each letter. '
                "If the file is cut short, copy it again."
            )
        if letters:
            yield Stretch(letters, number + 1, _record_name(title, number))


class Letters:
    """N is an unknown base but a known residue, so `residues` is settled once, at the start."""

    def __init__(self, name: str, residues: str | None) -> None:
        self.name = name
        self.residues = residues

    def batches(self, stretches: Iterable[Stretch], both_strands: bool) -> Iterator[Batch]:
        """With `both_strands`, each record is held, and followed by its reverse complement."""
        record: list[Stretch] = []
        for stretch in stretches:
            self.residues = self.residues or _guess_residues(stretch.neighbours)
            if both_strands:
                if self.residues != "dna":
                    raise ValueError(f"--both-strands is for DNA, and {self.name} holds protein.")
                if stretch.opens is not None:
                    yield from self._other_strand(record)
                    record = []
                record.append(stretch._replace(neighbours=""))
            data, lines = _bare(stretch)
            yield Batch(self._symbols(data, stretch), lines=lines, opens=stretch.opens)
        yield from self._other_strand(record)

    def _other_strand(self, record: list[Stretch]) -> Iterator[Batch]:
        is_rna = any("U" in stretch.letters.upper() for stretch in record)
        for stretch in reversed(record):
            data, lines = _bare(stretch)
            data = data.translate(_PAIRED["U" if is_rna else "T"])[::-1]
            opens = f"{record[0].opens} (reverse)" if stretch is record[-1] else None
            yield Batch(self._symbols(data, stretch), lines=lines[::-1], opens=opens)

    def _symbols(self, data: bytes, stretch: Stretch) -> Any:
        assert self.residues
        known, unknown = _KNOWN[self.residues], _UNKNOWN[self.residues]
        if not (others := data.translate(None, known.encode())):
            return data.decode()
        if others.translate(None, unknown.encode()):
            raise self._stray(stretch, known + unknown)
        table = np.array([chr(code) if chr(code) in known else None for code in range(128)])
        return table[np.frombuffer(data, np.uint8)].tolist()

    def _stray(self, stretch: Stretch, capitals: str) -> ValueError:
        letters, allowed = stretch.letters, capitals + capitals.lower() + " \t\n"
        place = next(index for index, letter in enumerate(letters) if letter not in allowed)
        line = stretch.line + letters.count("\n", 0, place)
        remedy = ", or use --residues protein" if self.residues == "dna" else ""
        return ValueError(
            f'{self.name}, line {line} has "{printable(letters[place])}", '
            f"which is not a {self.residues} letter. Correct it{remedy}."
        )


def _bare(stretch: Stretch) -> tuple[bytes, np.ndarray]:
    """The letters as capitals without blanks, and each one's line."""
    data = stretch.letters.encode("ascii", "backslashreplace").upper().translate(None, _BLANKS)
    rows = data.split(b"\n")
    lines = np.arange(stretch.line, stretch.line + len(rows)).repeat(list(map(len, rows)))
    return b"".join(rows), lines


def _record_name(description: str, line: int) -> str:
    return "".join(description[1:MAX_NAME].split()[:1]) or f"line {line}"


def _whole_descriptions(texts: Iterable[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    """Cut the blocks again, so that each ">" line comes whole and after a line end."""
    held, line = "\n", 0
    for text, _ in texts:
        text, held = held + text, ""
        last = text.rfind("\n")
        if last >= 0 and text[last + 1 : last + 2] in ("", ">", ";", "#"):
            text, held = text[:last], text[last : last + MAX_NAME]
        yield text, line
        line += text.count("\n")


def _guess_residues(letters: str) -> str:
    """DNA has few letters besides its bases and N, though it may be mostly N."""
    letters = "".join(letters.upper().split()).replace("-", "")
    n_bases = sum(map(letters.count, "ACGTUNX"))
    only_proteins_have = any(letter in letters for letter in "EFIJLOPQZ")
    return "dna" if n_bases >= (0.9 if only_proteins_have else 0.7) * len(letters) else "protein"
