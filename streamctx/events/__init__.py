"""Files and lines as batches of events.

`read` is the short way in. A `Recipe` says how a file is read, a `Reader` follows one over whole
files, and `line_parser` does the same for lines that arrive from anywhere else.
"""

from streamctx.events.batch import Batch, Problem
from streamctx.events.files import MAX_LINE
from streamctx.events.formats.parsers import LineParser
from streamctx.events.formats.tables import TableParser
from streamctx.events.notes import Notes
from streamctx.events.reader import Reader, line_parser, read
from streamctx.events.recipe import FORMATS, Recipe, recipe_for

__all__ = [
    "FORMATS",
    "MAX_LINE",
    "Batch",
    "LineParser",
    "Notes",
    "Problem",
    "Reader",
    "Recipe",
    "TableParser",
    "line_parser",
    "read",
    "recipe_for",
]
