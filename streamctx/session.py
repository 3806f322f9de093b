"""What a state file holds besides its model, and apart from the user's `metadata`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from streamctx.events import Reader, Recipe
from streamctx.events.recipe import STAGE_OPTIONS
from streamctx.snapshot import SnapshotError

MAX_SOURCES = 256  # whose positions one state remembers

_FREE = ("time", "dates")  # options that a live source may change for good
_READING = "reading"  # the recipe and the stages
_POSITIONS = "positions"  # for each source's name: where to resume, and its events so far


class Session:
    """A view of a model's `attachments`, which `model.save` writes in the same snapshot.

    It holds how events are read, where each live source stands, and any further parts, which
    their owners keep by name with `get` and `put`.
    """

    def __init__(self, model: Any) -> None:
        self._parts: dict[str, Any] = model.attachments

    def get(self, name: str, default: Any = None) -> Any:
        """A part as it was saved. It comes from a file, so its owner must check it."""
        return self._parts.get(name, default)

    def put(self, name: str, part: Any) -> None:
        """Keep a part, made of the types that a snapshot can hold. None removes it."""
        if part is None:
            self._parts.pop(name, None)
        else:
            self._parts[name] = part

    def reader(self) -> Reader | None:
        """A new reader that goes on as the model's events were read; None if none were."""
        if _READING not in self._parts:
            return None
        try:
            return Reader.from_state(self._parts[_READING])
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise SnapshotError(f"The model's record of reading is damaged: {error}") from error

    def keep_reader(self, reader: Reader) -> None:
        self._parts[_READING] = reader.state()

    def in_saved_format(self, recipe: Recipe) -> Recipe:
        """A source's recipe, but a model that has learned whole lines goes on with whole lines."""
        saved = self.reader()
        if saved and saved.recipe.format == "lines" and recipe.format == "log":
            return replace(recipe, format="lines")
        return recipe

    def reader_for(self, recipe: Recipe, frozen: bool) -> Reader:
        """The reader for a live source, if the source's symbols mean what the model's do."""
        reader = self.reader() or Reader(recipe)
        saved = reader.recipe
        for name in saved.conflicts(recipe):
            if not frozen or name in STAGE_OPTIONS:
                raise ValueError(
                    f"The model has learned with {name}={getattr(saved, name)!r}, but the "
                    f"source has {name}={getattr(recipe, name)!r}. Use another state file."
                )
        if not frozen:
            changed = {name: value for name in _FREE if (value := getattr(recipe, name))}
            reader.recipe = replace(saved, **changed)
        reader.frozen = frozen
        return reader

    def positions(self) -> dict[str, tuple[Any, int]]:
        """For each source's name: what to resume it with, and the number of its events so far."""
        try:
            saved = self._parts.get(_POSITIONS, {})
            return {name: (resume, int(n_events)) for name, (resume, n_events) in saved.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise SnapshotError(f"The model's record of positions is damaged: {error}") from error

    def keep_position(self, name: str, resume: Any, n_events: int) -> None:
        """The sources that were watched longest ago make room."""
        positions = self.positions()
        positions.pop(name, None)
        positions[name] = (resume, n_events)
        self._parts[_POSITIONS] = dict(list(positions.items())[-MAX_SOURCES:])

    def adopt(self, other: Session) -> None:
        """Take a copy of each of another's parts, in place of any of the same name."""
        self._parts.update(copy.deepcopy(other._parts))

    def merge(self, inputs: Iterable[Session], own: Session | None = None) -> list[str]:
        """Become the session of a model merged from `inputs`, and name the sources left out.

        `own` is the input whose file is being replaced, if any. Each part is its own, or else the
        first input's; but the reading is always the first's, as the merged symbols' meaning is.

        The merged model has learned all that its inputs have read, so their positions hold for it.
        But a source is known only by its name, which two machines may share. Where positions
        differ, only the replaced file's own is sure to belong to the source that it will follow.
        """
        sessions = list(inputs)
        agreed, disputed = _agreed([session.positions() for session in sessions])
        own_positions = _resumable(own.positions()) if own else {}
        parts: dict[str, Any] = {}
        for session in reversed(sessions):
            parts |= session._parts
        if own:
            parts |= {name: part for name, part in own._parts.items() if name != _READING}
        if _POSITIONS in parts:
            parts[_POSITIONS] = agreed | own_positions
        self._parts.update(parts)
        return [name for name in disputed if name not in own_positions]


def _resumable(positions: Mapping[str, tuple[Any, int]]) -> dict[str, tuple[Any, int]]:
    """A pipe has no position."""
    return {name: place for name, place in positions.items() if place[0] is not None}


def _agreed(all_positions: list[dict[str, Any]]) -> tuple[dict[str, Any], list[str]]:
    """The positions on which all who have one agree, and the names of the others."""
    first: dict[str, Any] = {}
    disputed: dict[str, None] = {}
    for positions in all_positions:
        for name, place in _resumable(positions).items():
            if first.setdefault(name, place) != place:
                disputed[name] = None
    return {name: place for name, place in first.items() if name not in disputed}, list(disputed)
