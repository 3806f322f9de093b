"""Tell a `str` that is a context of characters from a word, or a field of the user's own."""

from __future__ import annotations

import reprlib

from streamctx.engine.alphabet import Alphabet
from streamctx.kernels.codes import FIRST_CODE
from streamctx.symbols import END, Symbol, is_gap

_SYMBOLS_LOOKED_AT = 32
_TEXTS_REMEMBERED = 256
_MOST_CHANGES = 4  # of the label after one text, whose characters are still not all symbols


def check_text(alphabet: Alphabet, text: str, label: Symbol = None) -> None:
    """A model of words or numbers has no use for a word's characters."""
    if len(text) > 1 and (alphabet.is_known(text) or _has_strangers(alphabet, text)):
        seen = [label, *alphabet.symbols[FIRST_CODE : FIRST_CODE + _SYMBOLS_LOOKED_AT]]
        if alphabet.is_known(text) or not all(map(_could_be_text, seen)):
            raise _refusal(text, "this model's symbols are not characters")


class TextContexts:
    """Notices a field that happens to be called "context", where the labels are characters too."""

    def __init__(self) -> None:
        self._labels: dict[str, tuple[Symbol, int]] = {}  # the latest, and how often it changed

    def check(self, alphabet: Alphabet, text: str, label: Symbol) -> None:
        check_text(alphabet, text, label)
        if _has_strangers(alphabet, text):
            latest, n_changes = self._labels.get(text, (label, 0))
            n_changes += latest != label
            if n_changes > _MOST_CHANGES:
                raise _refusal(text, "its characters never arrive as symbols")
            if len(self._labels) == _TEXTS_REMEMBERED:
                self._labels.clear()
            self._labels[text] = label, n_changes


def _has_strangers(alphabet: Alphabet, text: str) -> bool:
    return not all(map(alphabet.is_known, set(text)))


def _could_be_text(symbol: Symbol) -> bool:
    return symbol is END or is_gap(symbol) or (isinstance(symbol, str) and len(symbol) == 1)


def _refusal(text: str, reason: str) -> ValueError:
    shown = reprlib.repr(text)
    return ValueError(
        f"The context {shown} would be read as {len(text)} characters, but {reason}. A context is "
        f'a list of symbols: write [{shown}]. If "context" is a field of your own, rename it.'
    )
