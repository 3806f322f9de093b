"""The blank figure that every plot starts from. Importing this needs the `plot` extra."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

from streamctx.text import shortened, show

try:
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError(
        'Pictures need matplotlib. In the streamctx folder, run: pip install ".[plot]"'
    ) from error

OTHERS = "0.85"  # the colour of symbols that have none of their own
_PALETTE = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i != 15]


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


def symbol_colours(symbols: Sequence[Any]) -> dict[Any, Any]:
    """A colour for each of the first symbols, in the order of their names.

    So two pictures of the same few symbols agree.
    """
    return dict(zip(sorted(symbols[: len(_PALETTE)], key=_natural), _PALETTE))


def _natural(symbol: Any) -> tuple[bool, Any]:
    return (False, symbol) if isinstance(symbol, int | float) else (True, show(symbol))


def symbol_legend(
    picture: Picture,
    colours: Mapping[Any, Any],
    place: Any,
    n_columns: int = 1,
    more: bool = False,
    longest: int = 30,
) -> None:
    """With `more`, there is an entry for the other symbols. Names are cut to `longest`."""
    names = [literal(shortened(show(symbol), longest)) for symbol in colours] + ["others"] * more
    patches = [Patch(color=colour) for colour in [*colours.values(), OTHERS][: len(names)]]
    if names:
        picture.legend(patches, names, loc=place, ncols=n_columns, fontsize=8, frameon=False)
