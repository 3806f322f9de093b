"""What an operator asks of the watcher that holds a state file, and its answers.

Both are small files in the folder `STATE.orders`, so whoever may write the state may give orders.
"""

from __future__ import annotations

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamctx.alarms.detector import SurpriseDetector
from streamctx.alarms.reports import Incident
from streamctx.snapshot import values
from streamctx.snapshot.files import write_atomically

STALE = 600  # seconds, after which nobody is waiting for an answer


class Orders:
    def __init__(self, state: str | os.PathLike[str]) -> None:
        self._state = Path(state).resolve()
        self._folder = Path(f"{self._state}.orders")

    def post(self, accept: list[int], keep: list[int]) -> Path:
        """With no ids, the order only asks for the incidents."""
        self._folder.mkdir(exist_ok=True)
        if os.name == "posix":
            with contextlib.suppress(OSError):  # under sudo, the watcher could not answer in it
                os.lchown(self._folder, self._state.stat().st_uid, -1)
        order = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex}.order"
        _write(order, [accept, keep])
        return order

    def answer_to(self, order: Path) -> list[Incident] | None:
        """The incidents, once the order has been carried out. Raises if it was refused."""
        try:
            refusal, incidents = _read(answer := order.with_suffix(".answer"))
        except FileNotFoundError:
            return None
        answer.unlink()
        if refusal:
            raise ValueError(refusal)
        return [Incident(*each) for each in incidents]

    def waiting(self) -> list[Path]:
        """None in a folder where they could be neither answered nor removed."""
        return sorted(self._folder.glob("*.order")) if os.access(self._folder, os.W_OK) else []

    @contextlib.contextmanager
    def carried_out(self, order: Path, detector: SurpriseDetector) -> Iterator[bool]:
        """Gives whether the detector has changed. Save it then: the answer says that it is safe."""
        refusal, has_changed = "", False
        try:
            accept, keep = _read(order)
            carry_out(detector, accept, keep)
            has_changed = bool(accept or keep)
        except (ValueError, TypeError, OSError) as error:
            refusal = str(error) or "The order is damaged."
        yield has_changed
        with contextlib.suppress(FileNotFoundError):  # its sender has tidied up
            for answer in self._folder.glob("*.answer"):
                if answer.stat().st_mtime < time.time() - STALE:
                    answer.unlink()
        _write(order.with_suffix(".answer"), [refusal, list(map(list, detector.incidents))])
        order.unlink(missing_ok=True)


def carry_out(detector: SurpriseDetector, accept: list[int], keep: list[int]) -> None:
    """If one id is unknown, nothing changes."""
    for id in *accept, *keep:
        detector.scanner.incidents.get(id)
    for id in accept:
        detector.accept(id)
    for id in keep:
        detector.keep(id)


def _write(path: Path, value: Any) -> None:
    write_atomically(path, lambda file: file.write(values.pack(value)[0]))


def _read(path: Path) -> Any:
    return values.unpack(path.read_bytes(), [])
