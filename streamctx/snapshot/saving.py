"""What a class gets for saying what its state is."""

from __future__ import annotations

import contextlib
import copy
import io
import os
from collections.abc import Callable
from typing import Any, BinaryIO, Self

from streamctx.snapshot import container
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

    def _still(self) -> contextlib.AbstractContextManager[Any]:
        """Keeps other threads from changing the state while it is written."""
        return contextlib.nullcontext()

    def _contents(self) -> dict[str, Any]:
        ours = (cls for cls in type(self).__mro__ if cls.__module__.startswith("streamctx."))
        return {"kind": next(ours).__name__, "state": self._state()}

    def to_bytes(self) -> bytes:
        """A snapshot, for `streamctx.from_bytes`."""
        with self._still():
            return b"".join(container.pieces(self._contents()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot, for `streamctx.load`. A failure leaves the old file whole."""
        with self._still():
            write_atomically(path, container.pieces(self._contents()))

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """A fresh copy with the same settings, or with `include_attributes` a full one."""
        if not include_attributes:
            return super().clone(new_params)  # type: ignore[misc]
        if new_params:
            raise ValueError("What was learned cannot be copied under other settings.")
        return copy.deepcopy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.to_bytes())


def restore(file: BinaryIO, name: str, find_class: Callable[[str], type[Snapshotted]]) -> Any:
    """The object in a snapshot. `find_class` raises KeyError for a kind that it does not know."""
    contents = container.read(file, name)
    try:
        return find_class(contents["kind"])._from_state(contents["state"])
    except KeyError as error:
        raise container.damaged(name, f"{error} is missing or unknown") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise container.damaged(name, error) from error


def _unpickle(cls: type[Snapshotted], data: bytes) -> Any:
    return restore(io.BytesIO(data), "The pickle", lambda kind: cls)
