"""What makes one model differ from another, as the engine sees it."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from streamctx.kernels.codes import NEVER, State
from streamctx.kernels.core import CORE
from streamctx.kernels.jit import Entry, Layout


class Rule:
    """A rule names its kernels, and overrides the hooks that it needs.

    A hook that needs the engine is given it. A rule that kept it would make a circle of references,
    and a large model's memory would outlive the model.

    depth
        The trie's.
    entries
        Its kernels, by the names that `kernels.core` and `kernels.trie.records` give them.
    """

    layout: Layout = CORE
    note_ranges: dict[str, tuple[float, float]] = {}  # noqa: RUF012  # for each field of `notes`
    counts_repeats = False
    takes_fields = False
    memory = 1  # streams remember this many codes, or `depth` if that is more
    code_columns: tuple[str, ...] = ()  # its own, that have an item for each code
    n_pinned = 0  # the most nodes that there can be of those that are never evicted

    def __init__(self, depth: int, **entries: Entry) -> None:
        self.depth = depth
        self.entries = entries
        self.store: State = None  # set by the engine, before `prepare`

    def prepare(self, max_bytes: int, half_life: float | None) -> int:
        """Set up the rule's own columns. Returns the most bytes that they will take."""
        return 0

    def unfilled_bytes(self) -> int:
        """How much of that is not yet needed, and takes no memory."""
        return 0

    def name(self, level: int, past: list[int]) -> list[int]:
        """The context that a level of a stream's path stands for: the shortest of them."""
        return past[-1 - int(self.store.depths[level - 1]) :] if level else []

    def evidence(self, engine: Any) -> list[Any]:
        """After `queries.weigh`: what took part in the prediction besides the levels."""
        return []

    # Periodic work

    def due(self) -> int:
        """The `n_seen` at which `maintain` is to be called."""
        return NEVER

    def maintain(self, engine: Any) -> None:
        """Work in Python, such as pruning."""

    def sampling(self, engine: Any) -> contextlib.AbstractContextManager[Any]:
        """Around `learn_sequence`."""
        return contextlib.nullcontext()

    def expect(self, engine: Any, n_symbols: int) -> None:
        """A chunk of so many is about to be stepped through."""

    def note_copy(self, n_before: int) -> None:
        """An event is about to be learned that has just been learned so many times."""

    def recover(self, engine: Any) -> None:
        """The thread that was within `sampling` is gone."""

    # Sweeps

    def rescale(self, factor: float) -> None:
        """`unit` was multiplied: do the same to the rule's own sums of it."""

    def thin(self, allowance: int) -> None:
        """A rule that pins its nodes must forget counts until the rest fit in so many bytes."""

    def follow_nodes(self) -> None:
        """Nodes have been condemned or moved: see `sweeping.find_survivors`."""

    def scrub(self, codes: slice) -> None:
        """Drop the condemned codes from what is filed under these. Every code's turn comes."""

    def scrub_work(self) -> int:
        """What that takes for each code, where looking at a node is 1."""
        return 0

    def forget_condemned(self) -> None:
        """The codes that are `condemned` now are about to be retired, and given out again."""

    # Merging

    def absorb(self, engine: Any, other: Any, code_map: np.ndarray, node_map: np.ndarray) -> None:
        """Take in the state of another engine's rule.

        The maps give its codes' and nodes' numbers here. Its trie has been added, unless the rule
        pins its nodes: then that is left to the rule, and the map of nodes is empty.
        """

    def merged(self, engine: Any) -> None:
        """The merge is complete and within the cap."""

    # Snapshots

    def state(self) -> dict[str, Any]:
        """What a snapshot must keep besides the trie, the alphabet and the streams."""
        return {}

    def restore(self, saved: dict[str, Any]) -> None:
        """The reverse. It is untrusted."""
