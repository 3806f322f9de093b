"""What a class gets for saying what its state is."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import os
from collections.abc import Callable
from typing import Any, BinaryIO, Self

from streamctx.snapshot import container, migration
from streamctx.snapshot.files import write_atomically


class Snapshotted:
    """Snapshots, pickles and copies, all in one format. Goes before river's class in the bases."""

    def _state(self) -> dict[str, Any]:
        """msgpack's types, tuples, integers of any size, START, END and numeric arrays."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        """The reverse. The state is untrusted: check it with `require`."""
        raise NotImplementedError

    def locked(self) -> contextlib.AbstractContextManager[Any]:
        """A context manager that keeps other threads from changing the state."""
        return contextlib.nullcontext()

    def to_bytes(self) -> bytes:
        """A snapshot, for `streamctx.from_bytes`."""
        file = io.BytesIO()
        with self.locked():
            container.write(contents_of(self), file)
        return file.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot, for `streamctx.load`. A failure leaves the old file whole."""
        with self.locked():
            write_atomically(path, functools.partial(container.write, contents_of(self)))

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """A fresh copy with the same settings, or with `include_attributes` a full one."""
        if not include_attributes:
            return super().clone(new_params)  # type: ignore[misc]
        if new_params:
            raise ValueError("What was learned cannot be copied under other settings.")
        return copy.deepcopy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.to_bytes())


def contents_of(saved: Snapshotted) -> dict[str, Any]:
    """What its snapshot holds, for one state to hold within itself."""
    ours = (cls for cls in type(saved).__mro__ if cls.__module__.startswith("streamctx."))
    return {"kind": next(ours).__name__, "state": saved._state()}


def rebuild(contents: dict[str, Any], find_class: Callable[[str], type[Snapshotted]]) -> Any:
    """The reverse. `find_class` raises KeyError for a kind that it does not know."""
    return find_class(contents["kind"])._from_state(contents["state"])


def restore(file: BinaryIO, name: str, find_class: Callable[[str], type[Snapshotted]]) -> Any:
    """The object in a snapshot of any released format."""
    version, contents = container.read(file, name)
    try:
        return rebuild(migration.upgrade(contents) if version == 1 else contents, find_class)
    except KeyError as error:
        raise container.damaged(name, f"{error} is missing or unknown") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise container.damaged(name, error) from error


def _unpickle(cls: type[Snapshotted], data: bytes) -> Any:
    return restore(io.BytesIO(data), "The pickle", lambda kind: cls)
