"""Symbols and contexts as text that is safe to print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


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
    separator = ", " if any(len(name) > 3 and " " in name for name in names) else " "
    return separator.join(names) or "(empty)"


def shortened(name: str, length: int) -> str:
    """With the middle left out, if it is longer."""
    return name if len(name) <= length else f"{name[: length // 2]}...{name[3 - length // 2 :]}"


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Columns of text. `align` has a "<" or ">" for each."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip()
        for row in rows
    )
