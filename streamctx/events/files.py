"""A file, gzipped or not, or standard input, as blocks of bytes, of text or of lines."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import importlib
import io
import os
import sys
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streamctx.events.recipe import Source
from streamctx.events.unsplit import Unsplit, count_lines

BLOCK = 1 << 18  # bytes
MAX_LINE = 1 << 24  # characters

_NOT_TEXT = (
    "If it is text, name its encoding, such as --encoding cp1252 or --encoding utf-16. "
    "If it is binary, use --format bytes."
)


def name_of(path: Source) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def library(module: str, extra: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f"Reading {name} needs {module}: pip install 'streamctx[{extra}]'"
        ) from None


@contextlib.contextmanager
def seekable(path: Source) -> Iterator[Any]:
    """The file, for a format that is read from its end. A pipe or gzip is first copied to disk."""
    if os.path.isfile(path) and not os.fspath(path).lower().endswith(".gz"):
        with open(path, "rb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as copy:
        copy.writelines(byte_blocks(path, lambda n_bytes: None))
        copy.seek(0)
        yield copy


def byte_blocks(path: Source, progress: Callable[[int], Any]) -> Iterator[bytes]:
    """`progress` is told how many more of the file's stored bytes have been read."""
    with contextlib.ExitStack() as stack:
        raw: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if not (start := raw.peek(2)):
            raise ValueError(f"{name_of(path)} is empty.")
        stream = gzip.GzipFile(fileobj=raw) if start.startswith(b"\x1f\x8b") else raw
        done = 0
        try:
            while block := stream.read(BLOCK):
                yield block
                position = raw.tell() if raw.seekable() else done + len(block)
                progress(position - done)
                done = position
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{name_of(path)} is a damaged gzip file ({error}). Copy or compress it again."
            ) from error


def text_blocks(
    blocks: Iterable[bytes], name: str, encoding: str, errors: str = "strict"
) -> Iterator[tuple[str, int]]:
    """Text and the number of its first line. Lines end in "\\n", and accents are composed."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    line, held = 1, ""
    for block in _then_empty(blocks):
        try:
            text = held + decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise ValueError(f"{name}, line {line} is not {encoding} text. {_NOT_TEXT}") from None
        if "\0" in text and (errors == "strict" or (line == 1 and "\0" in text.lstrip("\0")[:8])):
            line += text.count("\n", 0, text.index("\0"))
            raise ValueError(f"{name}, line {line} holds a zero byte. {_NOT_TEXT}")
        text, held = tidy(text), ""
        if block and text and text[-1] != "\n":  # its accent may come in the next block
            text, held = text[:-1], text[-1]
        if text:
            yield text, line
            line += count_lines(text.encode("utf-8", "surrogatepass"))


def tidy(text: str) -> str:
    """Drop byte-order marks, which joined files have midway too, and compose accents."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def line_blocks(
    texts: Iterable[tuple[str, int]], name: str, wrap: bool = False
) -> Iterator[tuple[Sequence[str], int]]:
    """Whole lines and the first one's number. `wrap` lets a long line come in parts, by words."""
    rest, number = "", 1
    for text, number in texts:
        first_end = text.find("\n")
        if len(rest) + (len(text) if first_end < 0 else first_end) > MAX_LINE:
            raise ValueError(
                f"{name}, line {number} is longer than the limit of {MAX_LINE:,} characters. "
                "Break it up, or use --format chars or bytes."
            )
        text = rest + text
        end = text.rfind("\n")
        if wrap:
            end = max(end, text.rfind(" ", end + 2), text.rfind("\t", end + 2))
        rest = text[end + 1 :]
        if end >= 0:
            yield (lines := Unsplit.of(text[:end])), number
            number += len(lines) - (text[end] != "\n")
    if rest:
        yield [rest], number


def _then_empty(blocks: Iterable[bytes]) -> Iterator[bytes]:
    yield from blocks
    yield b""
