"""The blank figure that every plot starts from. Importing this needs the `plot` extra."""

from __future__ import annotations

import io
from typing import Any

try:
    from matplotlib import colormaps as colormaps
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError(
        'Pictures need matplotlib. In the streamctx folder, run: pip install ".[plot]"'
    ) from error


class Picture(Figure):
    """A matplotlib figure that notebooks show without pyplot. `savefig(path)` writes it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def canvas(width: float = 7.5, height: float = 4.5, **grid: Any) -> tuple[Picture, Any]:
    """A picture of that size in inches, and its axes. `grid` goes to `Figure.subplots`."""
    picture = Picture(figsize=(width, height), dpi=110, layout="constrained")
    return picture, picture.subplots(**grid)


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")
