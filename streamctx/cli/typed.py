"""Symbols typed on the command line, read as the model's files were."""

from __future__ import annotations

import argparse
import difflib
import json
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import streamctx as sc
from streamctx.cli import arguments, output, reading
from streamctx.text import show

if TYPE_CHECKING:
    from streamctx.events import Reader, Recipe


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("symbols", nargs="*", metavar="SYMBOL", help="the stream so far")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--key", help="go on from this open stream of the model")
    group.add_argument(
        "--midway", action="store_true", help="the symbols are not the start of their stream"
    )


def place(args: argparse.Namespace, model: Any) -> dict[str, Any]:
    """Where `add_options`' options stand, as the `key` or `context` argument of a model's calls."""
    reader = reading.saved_reader(model)
    past = symbols(args.symbols, model, reader)
    if args.key is not None:
        keys = _by_spelling(model.open_keys)
        if args.key not in keys:
            raise ValueError(
                f'The model has no open stream "{args.key}". Leave --key out to start a new one.'
            )
        model.update_many(past, [keys[args.key]] * len(past), learn=False)
        return {"key": keys[args.key]}
    one_long_stream = reader and not reader.recipe.has_keys and not reader.recipe.has_ends
    if args.midway or (one_long_stream and past):
        return {"context": past}
    return {} if one_long_stream else {"context": [sc.START, *past]}


def symbols(words: Sequence[str], model: Any, reader: Reader | None) -> list[Any]:
    known = _by_spelling(model.symbols)
    if reader and reader.stages.quantizer:
        return _bins(words, reader)
    past = [known.get(word, word) for word in _split(words, reader.recipe if reader else None)]
    for word in dict.fromkeys(past):
        if isinstance(word, str) and word not in known:
            near = difflib.get_close_matches(word, known, n=1)
            advice = f' Did you mean "{near[0]}"?' if near else ""
            output.note(f'The model has never seen "{word}".{advice}')
    return past


def alphabet(text: str, recipe: Recipe | None) -> list[Any]:
    listed: list[Any]
    if recipe and recipe.format in ("chars", "bytes", "fasta", "fastq"):
        listed = _split([text], recipe)
    else:
        listed = arguments.names(text)
        if recipe and recipe.quantize:
            listed = [int(word) if word.isdecimal() else word for word in listed]
    return [*listed, sc.END] if recipe and recipe.has_ends else listed


def _split(words: Sequence[str], recipe: Recipe | None) -> list[Any]:
    from streamctx.events.files import tidy
    from streamctx.events.formats.values import trimmed

    if recipe and (recipe.format == "log" or recipe.templates):
        return sc.Templates().update_many(list(map(tidy, words)))
    text = tidy(" ".join(words))
    match recipe.format if recipe else None:
        case "bytes":
            return list(os.fsencode(" ".join(words)))
        case "chars":
            return list(text)
        case "fasta" | "fastq":
            return list("".join(text.upper().split()))
        case "words" | "sequences":
            return text.split()
        case None:
            return list(words)
    return [trimmed(word) or None for word in words]


def _bins(words: Sequence[str], reader: Reader) -> list[Any]:
    from streamctx.events import Batch

    batch = Batch(_numbers(words, reader.recipe), opens="the command")
    bins = list(reader.stages.apply(batch, learn=False).symbols)
    return bins[1:] if reader.recipe.change else bins  # the first number is no change yet


def _numbers(words: Sequence[str], recipe: Recipe) -> list[float]:
    from streamctx.events.formats.values import Numbers

    faults: dict[int, str] = {}
    numbers = Numbers(recipe.decimal).column(_split(words, recipe), faults)
    if faults:
        raise ValueError(f"The model takes numbers, and the command {faults[min(faults)]}")
    return numbers


def _by_spelling(values: Iterable[Any]) -> dict[str, Any]:
    """Where the text "7" and the number 7 are both known, the text wins."""
    return {_spelling(each): each for each in sorted(values, key=lambda each: type(each) is str)}


def _spelling(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_spelling, value))
    if isinstance(value, bool):
        return json.dumps(value)
    return value if isinstance(value, str) else show(value)
