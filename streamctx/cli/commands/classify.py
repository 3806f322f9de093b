"""Learn classes of whole sequences, and say which class each new sequence fits best.

A sequence is a FASTA record, a line of --format sequences, a case of --by, or else a whole file.
Without --label or --label-first, each training file is one class, named after the file.

examples:
  streamctx classify reads.fastq --train human.fasta --train ecoli.fasta
  streamctx classify --train cases.csv --symbol activity --by case --label outcome --state c.sctx
  streamctx classify today.csv --state c.sctx --csv
  streamctx classify --train families.tsv --label-first --letters --state f.sctx
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import streamctx as sc
from streamctx.cli import modelling, reading
from streamctx.cli.rows import print_rows
from streamctx.text import show, show_context

_LONG_WORD = 8  # characters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_files(parser, nargs="*")
    add = parser.add_argument
    add("--train", action="append", default=[], metavar="FILE", help="learn this file first")
    add("--state", help="the classifier's file; with --train it is made or added to")
    label = parser.add_mutually_exclusive_group().add_argument
    label("--label", metavar="COLUMN", help="the training files' column of classes")
    label("--label-first", action="store_true", help="a training sequence begins with its class")
    add(
        "--letters",
        action="store_true",
        help="a cell or word holds a whole sequence: split it into its characters",
    )
    add("--csv", action="store_true", help="print CSV")
    modelling.add_settings(parser, ["max_size"])
    reading.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from streamctx.locking import lock_state
    from streamctx.session import Session

    reading.refuse_fields(args)
    if not (args.train or args.state):
        raise ValueError("Give --train FILE to learn classes, or a saved --state.")
    saves = args.state and args.train
    with lock_state(args.state) if saves else contextlib.nullcontext():
        classifier = _open(args)
        session = Session(classifier)
        if args.letters and classifier.classes and not session.get("letters") and args.train:
            raise ValueError(f"{args.state} has learned without --letters. Leave that out.")
        args.letters = args.letters or bool(session.get("letters"))
        if _reads_lines(args, session.reader()):
            args.format = "sequences"
        if args.train:
            session.keep_reader(_train(args, classifier))
            session.put("letters", args.letters)
        if saves:
            classifier.save(args.state)
    sizes = ({"class": name, "sequences": n} for name, n in classifier.classes.items())
    print_rows(args, _verdicts(args, classifier) if args.files else sizes)


def _open(args: argparse.Namespace) -> Any:
    if args.train and not (args.state and os.path.exists(args.state)):
        return sc.SequenceClassifier(max_size=args.max_size)
    classifier = sc.load(args.state)
    if not isinstance(classifier, sc.SequenceClassifier):
        kind = type(classifier).__name__
        raise ValueError(f"{args.state} holds a {kind}. Name a state that `classify` saved.")
    if args.max_size not in (None, classifier.max_size):
        raise ValueError(f"{args.state} was made with another --max-size. Leave that out.")
    return classifier


def _reads_lines(args: argparse.Namespace, saved: Any) -> bool:
    """Whether each line is a sequence, although a name such as ".tsv" suggests a table."""
    from streamctx.events.recipe import format_by_name

    paths = args.train or args.files
    is_plain = all(format_by_name(path) in (None, "chars", "csv") for path in paths)
    if args.format or args.symbol or not is_plain:
        return False
    if not saved:
        return bool(args.label_first)
    has_commas = any(path.lower().removesuffix(".gz").endswith(".csv") for path in paths)
    return saved.recipe.format == "sequences" and not has_commas


def _train(args: argparse.Namespace, classifier: Any) -> Any:
    """Returns the reader, for later files that have no labels."""
    from streamctx.events.recipe import TABLES

    reader = reading.reader_for(args, args.train, classifier)
    recipe = reader.recipe
    lacks_letters = not (args.letters or classifier.classes)
    if args.label:
        if recipe.format not in TABLES:
            raise ValueError(f"The format {recipe.format} has no columns. Try --label-first.")
        reader.recipe = dataclasses.replace(recipe, fields=(f"{args.label}:text",))
    for paths in [args.train] if args.label else [[path] for path in args.train]:
        for sequence in _sequences(args, reader, paths):
            symbols, label = sequence.symbols, sequence.label
            if args.label_first:
                label, *symbols = symbols
                if symbols == [sc.END] and recipe.format == "sequences":
                    raise ValueError(
                        f"{sequence.file}, line {sequence.line} has a class but no sequence. "
                        "Put a blank or a tab between them."
                    )
            elif not args.label:
                label = Path(paths[0].removesuffix(".gz")).stem
            elif label is None:
                raise ValueError(f"{sequence.file}, line {sequence.line}: {args.label} is empty.")
            lacks_letters = lacks_letters and _is_one_long_word(symbols)
            classifier.learn_one({classifier.on: _spelled(args, symbols)}, label)
    reader.recipe = recipe
    if lacks_letters:
        raise ValueError(
            "Each training sequence is one long word, so there is no order to learn. "
            "To split words into their characters, add --letters."
        )
    if len(classifier.classes) < 2 and args.files:
        found = ", ".join(map(show, classifier.classes)) or "none"
        raise ValueError(
            f"Classifying needs two classes or more, and there is only this: {found}. "
            "Give a --train FILE for each class, or use --label or --label-first. "
            "A table also needs --by, or --letters if each row holds a whole sequence."
        )
    classifier.calibrate()
    return reader


def _is_one_long_word(symbols: list[Any]) -> bool:
    words = [symbol for symbol in symbols[:3] if symbol is not sc.END]
    return len(words) == 1 and len(str(words[0])) >= _LONG_WORD


def _verdicts(args: argparse.Namespace, classifier: Any) -> Iterator[dict[str, Any]]:
    from streamctx.events import Reader, recipe_for
    from streamctx.events.recipe import GENETIC, format_by_name

    if args.letters and format_by_name(args.files[0]) in GENETIC:  # which are letters already
        reader = Reader(recipe_for(args.files, residues=args.residues))
    else:
        reader = reading.reader_for(args, args.files, classifier, learns=False)
    for sequence in _sequences(args, reader, args.files):
        x = {classifier.on: _spelled(args, sequence.symbols)}
        chances = classifier.predict_proba_one(x)
        best = max(chances, key=chances.get)
        stretches = classifier.stretches(x, 3 if args.json else 1)
        row = {"file": sequence.file, "line": sequence.line, "stream": sequence.name}
        row |= {"class": best, "probability": chances[best]}
        if args.json:
            row["probabilities"] = list(chances.items())
            row["stretches"] = [stretch._asdict() for stretch in stretches]
        elif not stretches:
            row["decided_by"] = None
        elif args.letters:
            row["decided_by"] = "".join(map(show, stretches[0].symbols))
        else:
            row["decided_by"] = show_context(stretches[0].symbols)
        yield row


def _sequences(args: argparse.Namespace, reader: Any, paths: list[str]) -> Iterator[Any]:
    from streamctx.events.recipe import TABLES
    from streamctx.reports.gathering import gathered

    recipe = reader.recipe
    by_row = args.letters and recipe.format in (*TABLES, "lines") and not recipe.by
    return gathered(reading.batches(reader, paths), by_row, recipe.format != "sequences")


def _spelled(args: argparse.Namespace, symbols: list[Any]) -> Any:
    if not args.letters:
        return symbols
    return "".join(str(symbol) for symbol in symbols if symbol not in (None, sc.END))
