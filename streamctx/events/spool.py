"""Batches kept on disk, for work that needs a second pass. Standard input cannot be read twice."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator
from typing import Self

from streamctx.events.batch import Batch


class Spool:
    """Append batches, and then iterate as often as needed. The file is private and has no name."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        self._n_batches = self.n_events = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, batch: Batch) -> None:
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        self._n_batches += 1
        self.n_events += len(batch)

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._n_batches))
