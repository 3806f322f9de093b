"""Files as batches of symbols, keys and line numbers.

`read` is the short way in. A `Recipe` says how a file is read, a `Reader` follows one over whole
files, and `line_parser` does the same for lines that arrive from anywhere else.
"""

from streamctx.readers.batch import BadLine, Batch
from streamctx.readers.notes import Notes
from streamctx.readers.parsers import LineParser
from streamctx.readers.reader import Reader, line_parser, read
from streamctx.readers.recipe import FORMATS, Recipe, recipe_for
from streamctx.readers.sources import MAX_LINE
from streamctx.readers.tables import TableParser

__all__ = [
    "FORMATS",
    "MAX_LINE",
    "BadLine",
    "Batch",
    "LineParser",
    "Notes",
    "Reader",
    "Recipe",
    "TableParser",
    "line_parser",
    "read",
    "recipe_for",
]
