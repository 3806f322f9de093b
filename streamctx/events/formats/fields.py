"""The columns of `--with`, whose cells are quantities or categories."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterable
from typing import Any

from streamctx.events.formats.values import (
    Faults,
    Numbers,
    as_symbols,
    each,
    is_missing,
    is_number,
    quoted,
)
from streamctx.events.recipe import split_field

_LABELLING = re.compile(
    r"(^|[^a-z])(?i:id|code|key|no|resource|user|group|role|zip|postcode|sku|status|port)$"
    r"|[a-z](Id|ID|Code)$"
)
_UNKNOWN = re.compile(r"[-+]?inf(inity)?|#[A-Z/0]+[!?]", re.IGNORECASE)  # as in #DIV/0!
_WITH_UNIT = re.compile(r"[$€£¥] ?[\d.,]+|\d[\d.,]*( ?[$€£¥%]| [^\d\s]{1,3})")
_PADDED = re.compile(r"0\d")


class Field:
    """A number is a quantity, as a float, and anything else a category.

    Numbers that only label things are categories: those with a zero in front, and those of a
    column named like `user_id` or `resource`. `NAME:text` and `NAME:number` overrule that.
    """

    def __init__(self, spelling: str, numbers: Numbers) -> None:
        self.name, kind = split_field(spelling)
        self._kind = kind or ("text" if _LABELLING.search(self.name) else None)
        self._numbers = numbers
        self.doubt: str | None = None  # about the first cell that may have been meant as a number

    def column(self, cells: list[Any], faults: Faults) -> list[Any]:
        cells = as_symbols(cells, faults)
        if self._kind == "text":
            return [cell if cell is None else str(cell) for cell in cells]
        if self._kind == "number":
            return [_known(number) for number in self._numbers.column(cells, faults)]
        texts = dict.fromkeys(cell for cell in cells if type(cell) is str)
        numbers = {text: None for text in texts if is_number(text) and not _PADDED.match(text)}
        self._numbers.settle(list(numbers))
        if all(text in numbers or _is_unknown(text) for text in texts):
            numbers = texts  # among numbers NA is missing, but among regions it is one
        else:
            self._doubt(texts, numbers)

        def value(cell: Any) -> Any:
            if cell in numbers and _is_unknown(cell):
                return None
            if cell in numbers or type(cell) in (int, float):
                return _known(self._numbers.one(cell))
            return str(cell) if type(cell) is bool else cell

        return each(value, cells, faults)

    def _doubt(self, texts: Iterable[str], numbers: Container[str]) -> None:
        for text in () if self.doubt else texts:
            is_other = numbers and not (text in numbers or is_number(text) or _is_unknown(text))
            if is_other or _WITH_UNIT.fullmatch(text):
                self.doubt = (
                    f"has {quoted(text)} in {quoted(self.name)}, which is read as a category. "
                    f"If it is a quantity, leave only the number; if not, use {self.name}:text."
                )
                return


def _is_unknown(text: str) -> bool:
    return is_missing(text) or bool(_UNKNOWN.fullmatch(text))


def _known(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
