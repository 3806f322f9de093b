"""The `streamctx` command."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from streamctx import __version__
from streamctx.cli import commands, output
from streamctx.text import printable

COMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]

_EXAMPLES = """examples:
  streamctx learn events.csv --symbol activity --by case --state tickets.sctx
  streamctx predict --state tickets.sctx Open Assign
  streamctx score today.csv --state tickets.sctx --per stream --top 10
  streamctx tree genome.fasta.gz --output tree.svg

Each command has its own --help.
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 failed, 2 wrong usage, 130 interrupted, 141 output closed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parse(sys.argv[1:] if argv is None else list(argv))
    try:
        with warnings.catch_warnings(), output.compile_notice():
            warnings.showwarning = lambda message, *_, **__: output.note(str(message))
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    except KeyboardInterrupt:
        output.note("Interrupted.")
        return 130
    except Exception as error:
        if os.environ.get("STREAMCTX_TRACEBACK"):
            raise
        output.note(_explained(error))
        return 1
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote file names that a wildcard brought in


def _parse(argv: list[str]) -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="streamctx",
        description="Learn streams of symbols: what comes next, and how surprising each one was.",
        epilog=_EXAMPLES,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"streamctx {__version__}")
    parsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    is_named = bool(argv) and argv[0] in COMMANDS
    for name in argv[:1] if is_named else COMMANDS:
        module = importlib.import_module(f"streamctx.cli.commands.{name}")
        summary, _, examples = (module.__doc__ or "").partition("\n")
        command = parsers.add_parser(
            name, help=summary, description=summary, epilog=examples, formatter_class=layout
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON")
        command.set_defaults(run=module.run)
    if is_named:  # lets files and symbols stand on both sides of options
        args = parsers.choices[argv[0]].parse_intermixed_args(argv[1:])
        if args.json and getattr(args, "csv", False):
            parsers.choices[argv[0]].error("choose one of --csv and --json")
        return args
    return parser.parse_args(argv or ["--help"])


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use a smaller --max-size."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"Unexpected {error!r}. Set STREAMCTX_TRACEBACK=1 to see where, and please report it."
