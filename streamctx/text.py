"""Symbols and contexts as text that is safe to print."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Hashable, Iterable, Sequence


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def show(symbol: object) -> str:
    """One symbol on one line. Text is quoted only where it would otherwise be hard to see."""
    if isinstance(symbol, str) and symbol and symbol == symbol.strip():
        return printable(symbol)
    if isinstance(symbol, int) and symbol.bit_length() > 4096:
        return hex(symbol)  # Python refuses to write very long integers in decimal
    return printable(repr(symbol))


def show_context(context: Iterable[object]) -> str:
    """A context, oldest symbol first."""
    names = [show(symbol) for symbol in context]
    return separator(names).join(names) or "(empty)"


def separator(names: Iterable[str]) -> str:
    """What to put between symbols, so that it is clear where each ends."""
    return ", " if any(len(name) > 3 and " " in name for name in names) else " "


def shortened(name: str, length: int) -> str:
    """With the middle left out, if it is longer."""
    return name if len(name) <= length else f"{name[: length // 2]}...{name[3 - length // 2 :]}"


def short_names(symbols: Iterable[Hashable], length: int) -> dict[Hashable, str]:
    """Names that are about so long at most. No two are alike.

    >>> list(short_names(["app: disk one is full", "app: disk two is full", "ok"], 12).values())
    ['one is full', 'two is full', 'ok']
    """
    names = {symbol: show(symbol) for symbol in symbols}
    long = [name for name in names.values() if len(name) > length]
    shared = _shared_words(long) if len(long) > 1 else ""
    cut = {symbol: shortened(name.removeprefix(shared), length) for symbol, name in names.items()}
    taken: set[str] = set()
    n_clashes: collections.Counter[str] = collections.Counter()
    for symbol in sorted(names, key=lambda each: cut[each] != names[each]):  # whole ones first
        name = stem = cut[symbol]
        while name in taken:
            n_clashes[stem] += 1
            name = f"{stem} #{n_clashes[stem] + 1}"
        taken.add(name)
        names[symbol] = name
    return names


def _shared_words(names: list[str]) -> str:
    """Those with which all begin, each with its blank."""
    columns = zip(*(name.split(" ")[:-1] for name in names))
    shared = itertools.takewhile(lambda words: len(set(words)) == 1, columns)
    return "".join(f"{words[0]} " for words in shared)


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Columns of text. `align` has a "<" or ">" for each."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip()
        for row in rows
    )
