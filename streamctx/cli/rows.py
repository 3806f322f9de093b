"""Rows in whichever form the options ask for."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

from streamctx.cli import output


def print_rows(args: argparse.Namespace, rows: Iterable[output.Row]) -> None:
    """JSON lines, CSV, or a table, which leaves out the file's name if there is only one."""
    if args.json:
        for row in rows:
            output.print_json(row)
    elif args.csv:
        output.print_csv(rows)
    else:
        hidden = {"number", "file"} if len(args.files) == 1 else {"number"}
        output.print_table({name: row[name] for name in row if name not in hidden} for row in rows)
