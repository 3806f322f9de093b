"""How a file is read: a small value that travels in a model's snapshot."""

from __future__ import annotations

import dataclasses
import io
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from streamctx.events import kinds

TEXTS = ("chars", "bytes", "words", "lines", "sequences", "log")
GENETIC = ("fasta", "fastq")
LETTERS = ("chars", "bytes", *GENETIC)  # a symbol is one character or byte
WHOLE_TABLES = ("xes", "parquet", "xlsx")  # which cannot be read line by line
FORMATS = (*TEXTS, "csv", "jsonl", "logfmt", *WHOLE_TABLES, *GENETIC)
TABLES = ("csv", "jsonl", "logfmt", *WHOLE_TABLES, "table")  # a "table" shows which it is
STAGE_OPTIONS = ("quantize", "cuts", "change")

_CHOICES = {
    "residues": ("dna", "protein"),
    "decimal": (".", ","),
    "dates": ("dmy", "mdy"),
    "change": ("difference", "return", "abs-return"),
}
# The options that only some formats have, and those formats.
_ONLY_FOR = {
    **dict.fromkeys(["symbol", "by", "order_by", "time", "fields", "templates"], TABLES),
    "by_pattern": ("log",),
    "both_strands": GENETIC,
    "sheet": ("xlsx", "table"),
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
    dates: str | None = None
    templates: bool = False
    by_pattern: str | None = None
    change: str | None = None
    cuts: tuple[float | str, ...] = ()
    both_strands: bool = False
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name in ("symbol", "by", "fields", "cuts"):
            items = getattr(self, name)
            object.__setattr__(self, name, (items,) if type(items) is str else tuple(items))
        if self.cuts and self.quantize is None:
            object.__setattr__(self, "quantize", len(self.cuts) + 1)
        self._check_names()
        self._check_format()
        try:
            re.compile(self.by_pattern or "")
        except re.error as error:
            raise ValueError(f"--by-pattern is not a regular expression: {error}.") from None

    def _check_names(self) -> None:
        if self.format not in FORMATS + TABLES:
            raise ValueError(f'There is no format "{self.format}". Use {", ".join(FORMATS)}.')
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                allowed = " or ".join(f'"{choice}"' for choice in choices)
                raise ValueError(f'{option(name)} is {allowed}, not "{value}".')
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(
                f'There is no encoding "{self.encoding}". Usual ones are utf-8, utf-16 and cp1252.'
            ) from None

    def _check_format(self) -> None:
        for name, formats in _ONLY_FOR.items():
            if getattr(self, name) and self.format not in formats:
                lack = "has no columns for" if formats is TABLES else "has no use for"
                raise ValueError(
                    f"The format {self.format} {lack} {option(name)}. "
                    f"Leave that out, or use --format {formats[0]}."
                )
        if self.quantize is not None and (
            len(self.symbol) > 1 or self.format not in (*TABLES, "lines", "words")
        ):
            raise ValueError(
                "--quantize needs one column of numbers: one --symbol in a table, "
                "or --format lines or words."
            )
        if self.change and self.quantize is None:
            raise ValueError("--change gives numbers, so it needs --quantize or --cuts.")

    @property
    def columns(self) -> list[str]:
        """All that are read, in this order."""
        fields = [split_field(spelling)[0] for spelling in self.fields]
        times = [name for name in (self.time, self.order_by) if name]
        return [*self.symbol, *self.by, *fields, *times]

    @property
    def has_keys(self) -> bool:
        """Whether events say which stream they belong to."""
        return bool(self.by or self.by_pattern)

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
        exact = (*STAGE_OPTIONS, "residues", "templates", "by_pattern")
        return {
            "format": _family(self.format),
            "symbol": [folded(name) for name in self.symbol],
            "by": [folded(name) for name in self.by],
        } | {name: getattr(self, name) for name in exact}


def option(name: str) -> str:
    """A field's name on the command line."""
    return "--with" if name == "fields" else "--" + name.replace("_", "-")


def folded(name: str) -> str:
    """A column's name without regard to letter case or stray spaces."""
    return " ".join(name.split()).casefold()


def split_field(spelling: str) -> tuple[str, str | None]:
    """The column of a `--with`, and its kind if that is given, as in zip:text or age:number."""
    name, _, kind = spelling.rpartition(":")
    return (name, kind) if name and kind in ("text", "number") else (spelling, None)


def format_by_name(path: Source) -> str | None:
    return kinds.SUFFIXES.get(kinds.suffix_of(path))


def recipe_for(paths: Iterable[Source], saved: Recipe | None = None, **options: Any) -> Recipe:
    """Each field from `options` unless None, or else from `saved`, or else from the files' names.

    >>> recipe_for(["events.CSV.gz"], symbol="activity").format
    'csv'
    """
    paths = list(paths)
    given = {name: value for name, value in options.items() if value is not None}
    if given.get("format") == "log" and given.get("symbol"):
        given |= {"format": "table", "templates": True}
    if "format" not in given:
        given["format"] = _default_format(paths, saved, given)
    format = given["format"]
    inherited = {
        name: value
        for name, value in (saved.to_dict() if saved else {}).items()
        if value and format in _ONLY_FOR.get(name, (format,))
    }
    implied = {} if "symbol" in inherited else _implied(paths, format)
    return Recipe(**inherited | implied | given)


def _implied(paths: list[Source], format: str) -> dict[str, Any]:
    """The options that go without saying."""
    if format == "xes":
        return {"symbol": "activity", "by": "case", "time": "time"}
    if format == "fastq":
        return {"residues": "dna"}
    named = {kinds.RESIDUES.get(kinds.suffix_of(path)) for path in paths} - {None}
    return {"residues": named.pop()} if format == "fasta" and len(named) == 1 else {}


def _family(format: str) -> str:
    """The formats of one family give symbols of the same meaning."""
    return "table" if format in TABLES else "fasta" if format in GENETIC else format


def _default_format(paths: list[Source], saved: Recipe | None, given: Mapping[str, Any]) -> str:
    named = {format_by_name(path) or "" for path in paths} - {""}
    if given.get("symbol") or (saved and saved.format in TABLES):
        named &= set(TABLES)
        if len(named) == 1:
            return named.pop()
        is_kept = saved and saved.format in TABLES and saved.format not in WHOLE_TABLES
        return saved.format if saved and is_kept and not named else "table"
    # ".txt" and ".log" say little, but a table or a genome read as text would be nonsense.
    if saved and (saved.format == "bytes" or named <= {"chars", "log", saved.format}):
        return saved.format
    if len(named) > 1:
        raise ValueError(
            f"The files' names suggest different formats: {', '.join(sorted(named))}. "
            "Choose one with --format."
        )
    if named == {"log"} and (given.get("quantize") or given.get("cuts")):
        return "lines"
    return named.pop() if named - {"chars"} else "log" if given.get("by_pattern") else "chars"
