"""Types for argparse."""

from __future__ import annotations

import argparse
import csv
import os
from collections.abc import Callable


def names(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def cuts(text: str) -> list[float | str]:
    try:
        return [cut if cut.endswith("%") else float(cut) for cut in names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"needs edges such as 25%,0,75%, not {text!r}") from None


def spelled(value: object) -> str:
    """An option's value as it is typed."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def share(text: str) -> float:
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"needs a share such as 0.2 or 20%, not {text!r}")
    return value


def output_file(*suffixes: str) -> Callable[[str], str]:
    """A file to write, checked before the work rather than after it."""

    def checked(path: str) -> str:
        if not path.lower().endswith(suffixes):
            raise argparse.ArgumentTypeError(f"needs a name that ends in {', '.join(suffixes)}")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise argparse.ArgumentTypeError(f"the folder of {path!r} does not exist")
        return path

    return checked


PICTURES = (".png", ".svg", ".pdf")
picture = output_file(*PICTURES)
