"""Generate symbols from a model.

examples:
  streamctx sample --state book.sctx -n 300 "and the lord"
  streamctx sample --state tickets.sctx --count 5 --seed 1
"""

from __future__ import annotations

import argparse
import random
from typing import Any

import streamctx as sc
from streamctx.cli import arguments, modelling, output, reading, typed
from streamctx.text import printable, show, show_context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    modelling.add_source(parser)
    typed.add_options(parser)
    add = parser.add_argument
    add("-n", "--length", type=arguments.positive, default=100, help="at most (default: 100)")
    add("--count", type=arguments.positive, default=1, help="how many samples (default: 1)")
    reading.add_options(parser)
    modelling.add_options(parser)


def run(args: argparse.Namespace) -> None:
    seeds, args.seed = random.Random(args.seed), None  # here the seed is the samples'
    model = modelling.source_model(args)
    place, reader = typed.place(args, model), reading.saved_reader(model)
    samples = (
        model.sample(args.length, seed=seeds.getrandbits(32), **place) for _ in range(args.count)
    )
    if args.json:
        output.print_json({"samples": list(samples)})
        return
    for sample in samples:
        print(_as_text(sample, reader.recipe.format if reader else None))


def _as_text(sample: list[Any], format: str | None) -> str:
    symbols = [symbol for symbol in sample if symbol is not sc.END]
    match format:
        case "bytes":
            text = bytes(symbols).decode("ascii", "backslashreplace")
        case "chars" | "fasta" | "fastq":
            text = "".join(symbols)
        case "lines" | "log":
            return "\n".join(map(show, symbols))
        case "words" | "sequences":
            return " ".join(map(show, symbols))
        case _:
            return show_context(sample)
    return "\n".join(map(printable, text.split("\n")))
