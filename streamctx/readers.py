"""Read files from Python: `read` for whole files, and `line_parser` for lines from elsewhere."""

from streamctx.events import FORMATS, Batch, Problem, Reader, Recipe, line_parser, read, recipe_for

BadLine = Problem

__all__ = ["FORMATS", "BadLine", "Batch", "Reader", "Recipe", "line_parser", "read", "recipe_for"]
