"""Users' sequences, cut into chunks and turned into arrays of integers."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeAlias

import numpy as np

from streamctx.coded import Coded
from streamctx.kernels.factorize import distinct
from streamctx.symbols import END, Context

Chunk: TypeAlias = "str | list[Any] | tuple[Any, ...] | np.ndarray | Coded"

_MISSING = -2
_WORTH_FACTORIZING = 256
_WORTH_TAKING_TOGETHER = 16
_NUMBER_WIDTHS = (11, 21, 32)  # characters that numpy allows an int32, an int64 and a float


class BadItem(ValueError):
    """An item of a chunk was refused. Those before it are good."""

    def __init__(self, index: int, error: Exception) -> None:
        super().__init__(error)
        self.index = index
        self.error = error

    def placed(self) -> Exception:
        """The item's own error, with its position."""
        return type(self.error)(f"{self.error} It is at position {self.index:,}.")


def sliceable(items: Any, name: str) -> Any:
    """A str, list, tuple or one-dimensional array where that is cheap, or else an iterator."""
    if type(items) in (str, list, tuple, Coded):
        return items
    if isinstance(items, str):
        return str.__str__(items)
    if isinstance(items, bytes | bytearray):
        return np.frombuffer(items, np.uint8)
    if len(getattr(items, "shape", (0,))) != 1:
        raise ValueError(f"{name} must have one dimension, but its shape is {items.shape}.")
    if isinstance(items, np.ma.MaskedArray):
        return _ends_restored(items.tolist())
    if isinstance(getattr(items, "dtype", None), np.dtype):
        _refuse_numbers_as_text(array := np.asarray(items), name)
        return array
    for method in "to_list", "to_pylist":  # dataframe columns; missing values become gaps
        if hasattr(items, method):
            return _ends_restored(getattr(items, method)())
    if not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a sequence, not {type(items).__name__}.")
    return iter(items)


def _refuse_numbers_as_text(array: np.ndarray, name: str) -> None:
    """END is text to numpy, which turns the numbers beside it into text of a telling width."""
    width = array.itemsize // 4
    if array.dtype.kind != "U" or width not in _NUMBER_WIDTHS or not len(array):
        return
    is_numeric = array[0].lstrip("-").replace(".", "", 1).isdecimal()
    if is_numeric and repr(END) in array and np.char.str_len(array).max() < width:
        raise ValueError(
            f"numpy has turned the numbers in {name} into text, because END is among them. "
            "Make the array with dtype=object, or use a list."
        )


def paired_chunks(symbols: Any, keys: Any, size: int) -> Iterator[tuple[Chunk, Chunk | None]]:
    """Chunks of two results of `sliceable`, side by side. `keys` may be None."""
    if keys is None:
        return zip(_chunks(symbols, size), itertools.repeat(None))
    if isinstance(symbols, Sized) and isinstance(keys, Sized) and len(symbols) != len(keys):
        raise ValueError(
            f"keys must have the same length as symbols: there are {len(symbols):,} symbols "
            f"and {len(keys):,} keys."
        )
    return _pairs(_chunks(symbols, size), _chunks(keys, size))


def _pairs(symbols: Iterator[Chunk], keys: Iterator[Chunk]) -> Iterator[tuple[Chunk, Chunk]]:
    for left, right in itertools.zip_longest(symbols, keys, fillvalue=()):
        shared = min(len(left), len(right))
        yield left[:shared], right[:shared]
        if len(left) != len(right):
            next(symbols if len(left) == shared else keys, None)  # it may have an error to raise
            fewer = "symbols" if len(left) == shared else "keys"
            raise ValueError(f"keys must have the same length as symbols, but {fewer} ran out.")


def _chunks(items: Any, size: int) -> Iterator[Chunk]:
    if isinstance(items, Sized):
        for start in range(0, len(items), size):
            yield items[start : start + size]  # type: ignore[index]
        return
    while True:
        chunk: list[Any] = []
        try:
            chunk.extend(itertools.islice(items, size))
        except Exception:
            yield chunk  # what the iterator gave before it failed is not lost
            raise
        if not chunk:
            return
        yield chunk


def as_list(chunk: Chunk) -> Any:
    """Python's values of an array. Dates are left as they are, to be refused and not misread."""
    if isinstance(chunk, np.ndarray):
        if chunk.dtype.kind in "UTO":
            return _ends_restored(chunk.tolist())
        return list(chunk) if chunk.dtype.kind in "mM" else chunk.tolist()
    return chunk.tolist() if type(chunk) is Coded else chunk


def _ends_restored(items: list[Any]) -> list[Any]:
    """An array or column of text holds END as its text, and so does any that is made from it."""
    text = repr(END)
    with contextlib.suppress(TypeError):  # one cannot be hashed
        if {text}.isdisjoint(items):
            return items
    return [END if type(item) is str and item == text else item for item in items]


def listed(items: Any, name: str) -> Any:
    """A whole sequence as Python's values, in a str, list or tuple."""
    items = sliceable(items, name)
    return list(items) if isinstance(items, Iterator) else as_list(items)


def tail(context: Any, length: int) -> tuple[Any, ...]:
    """A context's last `length` symbols."""
    if type(context) is tuple:
        return context[-length:]
    if type(context) is Context:
        return context.latest(length)
    items = sliceable(context, "context")
    return tuple(as_list((list(items) if isinstance(items, Iterator) else items)[-length:]))


def with_ends(symbols: Any, keys: Any) -> tuple[Any, Any, list[int]]:
    """Put END straight after each key's last symbol. Also returns the places of those ENDs.

    Ends learned in one burst after the sample would teach a model that everything now ends.
    """
    symbols, keys = listed(symbols, "symbols"), listed(keys, "keys")
    try:
        lasts = {key: place for place, (_, key) in enumerate(zip(symbols, keys, strict=True))}
    except (TypeError, ValueError):
        return symbols, keys, []  # they will be refused, with the cause
    ended: tuple[list[Any], list[Any]] = [], []
    places: list[int] = []
    start = 0
    for last in sorted(lasts.values()):
        n_ends = symbols[last] is not END
        ended[0].extend((*symbols[start : last + 1], *[END] * n_ends))
        ended[1].extend((*keys[start : last + 1], *[keys[last]] * n_ends))
        places += [len(ended[0]) - 1] * n_ends
        start = last + 1
    return *ended, places


def translate(
    chunk: Chunk,
    table: dict[Any, int],
    otherwise: Callable[[Any], int],
    together: Callable[[list[Any]], Any] | None = None,
) -> np.ndarray:
    """Each item's number in a table. `otherwise` gets those that it lacks, in order of arrival.

    If they are many, `together` is first offered them all. It returns their numbers, or None.
    """
    words = _as_words(chunk) if len(chunk) >= _WORTH_FACTORIZING else None
    if words is None:
        return _look_up(as_list(chunk), table, otherwise, together)
    firsts, picks = distinct(words)
    is_array = isinstance(chunk, np.ndarray | Coded)
    items = chunk[firsts] if is_array else [chunk[i] for i in firsts.tolist()]
    try:
        return _look_up(as_list(items), table, otherwise, together).take(picks)
    except BadItem as bad:
        raise BadItem(int(firsts[bad.index]), bad.error) from None


def _as_words(chunk: Chunk) -> np.ndarray | None:
    """The items' bits as integers, if they have eight bytes or fewer."""
    if isinstance(chunk, Coded):
        return chunk.codes
    if isinstance(chunk, str):
        chunk = np.frombuffer(chunk.encode("utf-32-le", "surrogatepass"), np.uint32)
    if isinstance(chunk, np.ndarray) and chunk.dtype.kind in "biufSU":
        return (
            chunk.view(f"u{chunk.itemsize}").astype(np.int64)
            if chunk.itemsize in (1, 2, 4, 8)
            else None
        )
    return None


def _look_up(
    items: Any, table: dict[Any, int], otherwise: Callable[[Any], int], together: Any
) -> np.ndarray:
    try:
        numbers = np.fromiter(
            map(table.get, items, itertools.repeat(_MISSING)), np.int32, len(items)
        )
    except TypeError:  # one is unhashable; `otherwise` will say so
        numbers = np.full(len(items), _MISSING, np.int32)
    places = (numbers == _MISSING).nonzero()[0]
    if together and len(places) >= _WORTH_TAKING_TOGETHER:
        lacking = items if len(places) == len(items) else [items[i] for i in places.tolist()]
        if (found := together(lacking)) is not None:
            numbers[places] = found
            return numbers
    missing = places.tolist()
    try:  # an item that comes again is in the table by then
        found = [table.get(items[index]) or otherwise(items[index]) for index in missing]
    except (TypeError, ValueError):
        for index in missing:
            try:
                otherwise(items[index])
            except (TypeError, ValueError) as error:
                raise BadItem(index, error) from None
        raise
    if missing:
        numbers[missing] = found
    return numbers
