"""The option that keeps symbols out of a ranking."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

import streamctx as sc
from streamctx.cli import arguments
from streamctx.text import show


def add_exclude(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude",
        type=arguments.names,
        action="extend",
        metavar="SYMBOL",
        help="never guess these, as a,b; END is the end of a stream",
    )


def excluded(args: argparse.Namespace, alphabet: Iterable[Any] | None = None) -> set[Any]:
    """The symbols that --exclude names. They must be in the alphabet, if there is one.

    Without one, "7" stands for the number as well as the text.
    """
    if not args.exclude:
        return set()
    spelled = {"END": sc.END, show(sc.END): sc.END}
    spelled |= {each if isinstance(each, str) else show(each): each for each in alphabet or ()}
    if alphabet is not None and (unknown := set(args.exclude).difference(spelled)):
        raise ValueError(f'--exclude names "{min(unknown)}", which is not one of the symbols.')
    numbers = {int(word) for word in args.exclude if alphabet is None and word.isdecimal()}
    return {spelled.get(word, word) for word in args.exclude} | numbers
