"""How a file is read: a small value that travels in a model's snapshot."""

from __future__ import annotations

import dataclasses
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

FORMATS = ("chars", "bytes", "words", "lines", "sequences", "csv", "jsonl", "fasta")
TABLES = ("csv", "jsonl", "table")  # a "table" is either of the others, as its first line shows
SUFFIXES = {
    ".txt": "chars",
    ".bin": "bytes",
    ".log": "lines",
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".fasta", ".fa", ".fna", ".faa", ".ffn", ".fas"], "fasta"),
}

Source = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The fields are the command line's reading options, and mean the same."""

    format: str = "chars"
    symbol: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    order_by: str | None = None
    complete: bool = False
    quantize: int | None = None
    residues: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    time: str | None = None
    fields: tuple[str, ...] = ()  # --with

    def __post_init__(self) -> None:
        for name in ("symbol", "by", "fields"):
            columns = getattr(self, name)
            object.__setattr__(self, name, (columns,) if type(columns) is str else tuple(columns))
        if self.format not in FORMATS + TABLES:
            raise ValueError(f'There is no format "{self.format}". Use {", ".join(FORMATS)}.')
        if self.columns and self.format not in TABLES:
            raise ValueError(
                f"The format {self.format} has no columns for --symbol, --by, --with, --time or "
                "--order-by. Leave them out, or use --format csv or jsonl."
            )
        if self.quantize is not None and (
            len(self.symbol) > 1 or self.format not in (*TABLES, "lines", "words")
        ):
            raise ValueError(
                "--quantize needs one column of numbers: one --symbol in a table, "
                "or --format lines or words."
            )
        if self.residues not in (None, "dna", "protein"):
            raise ValueError(f'--residues is "dna" or "protein", not "{self.residues}".')
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'--decimal is "." or ",", not "{self.decimal}".')
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(
                f'There is no encoding "{self.encoding}". Usual ones are utf-8, utf-16 and cp1252.'
            ) from None

    @property
    def columns(self) -> list[str]:
        """All that are read, in this order."""
        times = [name for name in (self.time, self.order_by) if name]
        return [*self.symbol, *self.by, *self.fields, *times]

    @property
    def has_ends(self) -> bool:
        """Whether each stream closes with END."""
        return self.complete or self.format == "sequences"

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Recipe:
        names = [each.name for each in dataclasses.fields(cls)]
        return cls(**{name: saved[name] for name in names if name in saved})

    def conflicts(self, other: Recipe) -> list[str]:
        """The fields by which the two would give symbols or keys of different meanings."""
        ours, theirs = self._meaning(), other._meaning()
        return [name for name in ours if ours[name] != theirs[name]]

    def _meaning(self) -> dict[str, Any]:
        return {
            "format": "table" if self.format in TABLES else self.format,
            "symbol": [folded(name) for name in self.symbol],
            "by": [folded(name) for name in self.by],
            "quantize": self.quantize,
            "residues": self.residues,
        }


def folded(name: str) -> str:
    """A column's name without regard to letter case or stray spaces."""
    return " ".join(name.split()).casefold()


def format_by_name(path: Source) -> str | None:
    return SUFFIXES.get(PurePath(os.fspath(path).lower().removesuffix(".gz")).suffix)


def recipe_for(paths: Iterable[Source], saved: Recipe | None = None, **options: Any) -> Recipe:
    """Each field from `options` unless None, or else from `saved`, or else from the files' names.

    >>> recipe_for(["events.CSV.gz"], symbol="activity").format
    'csv'
    """
    given = {name: value for name, value in options.items() if value is not None}
    if "format" not in given:
        named = {format_by_name(path) or "" for path in paths} - {""}
        given["format"] = _default_format(named, saved, bool(given.get("symbol")))
    if saved is None:
        return Recipe(**given)
    inherited = saved.to_dict()
    if given["format"] not in TABLES:
        inherited.update(symbol=(), by=(), fields=(), time=None, order_by=None)
    return Recipe(**inherited | given)


def _default_format(named: set[str], saved: Recipe | None, has_columns: bool) -> str:
    if has_columns or (saved and saved.format in TABLES):
        named &= set(TABLES)
        if len(named) == 1:
            return named.pop()
        return saved.format if saved and saved.format in TABLES and not named else "table"
    # ".txt" and ".log" say little, but a table or a genome read as text would be nonsense.
    if saved and (saved.format == "bytes" or named <= {"chars", "lines", saved.format}):
        return saved.format
    if len(named) > 1:
        raise ValueError(
            f"The files' names suggest different formats: {', '.join(sorted(named))}. "
            "Choose one with --format."
        )
    return named.pop() if named else "chars"
