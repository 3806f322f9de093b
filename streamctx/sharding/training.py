"""Shards to one model: each learned by a worker, and merged by the workers in pairs."""

from __future__ import annotations

import copy
import itertools
import os
import queue
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future
from typing import Any, NamedTuple, TypeVar

import streamctx as sc
from streamctx.events import Reader, recipe_for
from streamctx.events.recipe import format_by_name
from streamctx.session import Session
from streamctx.sharding.cutting import file_shards, in_memory
from streamctx.sharding.executors import DaskExecutor
from streamctx.sharding.shards import Account, Piece, Shard, pasts_of
from streamctx.symbols import Symbol, is_gap

M = TypeVar("M")

_POLL = 0.5  # seconds between looks at a Dask scheduler


class ShardError(ValueError):
    """A shard could not be learned or merged. The message names it, and `__cause__` says why."""


class _Learned(NamedTuple):
    snapshot: bytes
    account: Account


def learn_sharded(model: M, shards: Iterable[Any], executor: Executor) -> M:
    """A new model that knows what `model` knew, and the shards. `model` itself is unchanged.

    A shard is a file's path, a sequence of symbols, or an item from `cut_sequence`, `cut_by_key`
    or `cut_files`. Paths and sequences are each learned apart, from START. Files are read as
    the model's earlier ones were, or else as their names suggest.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> with ThreadPoolExecutor(2) as executor:
    ...     model = learn_sharded(sc.Predictor(), ["abcab", "bcabc"], executor)
    >>> model.n_seen
    10
    """
    if not isinstance(model, sc.Model):
        raise TypeError(f"learn_sharded needs a streamctx model, not a {type(model).__name__}.")
    if isinstance(shards, str | bytes | os.PathLike):
        raise TypeError(
            "shards must be a list. To cut one thing up, use cut_files or cut_sequence."
        )
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = DaskExecutor(executor)
    return train(model, _as_shards(list(shards), model), executor)[0]


def train(
    model: Any,
    shards: Sequence[Shard],
    executor: Executor,
    progress: Callable[[int], Any] = lambda n_shards: None,
) -> tuple[Any, Account]:
    """`learn_sharded`, with the workers' account of what they read."""
    if not shards:
        return copy.deepcopy(model), Account()
    names = [f"Shard {number} ({shard.name})" for number, shard in enumerate(shards, 1)]
    blank, pasts = _blank(model, shards, names, executor), pasts_of(model)
    results = _run(executor, _learn, [(blank, shard, pasts) for shard in shards], names, progress)
    width = 1
    while len(results) > 1:
        width *= 2
        pairs = list(zip(results[::2], results[1::2]))
        starts = range(0, len(shards), width)
        names = [f"Merging shards {at + 1} to {min(at + width, len(shards))}" for at in starts]
        results = _run(executor, _merge, pairs, names) + results[2 * len(pairs) :]
    snapshot, account = results.pop()
    merged = sc.from_bytes(snapshot)
    reader = Session(merged).reader()
    if model.n_seen or model.open_keys:
        merged = _followed_by(copy.deepcopy(model), merged, account)
    merged.metadata = copy.deepcopy(model.metadata)
    Session(merged).adopt(Session(model))
    if reader:
        Session(merged).keep_reader(reader)
    return merged, account


def _as_shards(items: list[Any], model: Any) -> list[Shard]:
    paths = [item for item in items if _is_path(item)]
    saved = Session(model).reader()
    recipe = recipe_for(paths, saved.recipe if saved else None)
    reader = Reader(recipe, saved.stages if saved else None)
    shards: list[Shard] = []
    for item in items:
        if _is_path(item):
            shards += file_shards([item], 1, reader)
        else:
            shards.append(item if isinstance(item, Shard) else Piece(in_memory(item)))
    return shards


def _is_path(item: Any) -> bool:
    """A str means its characters, unless it is plainly meant as a file's name."""
    if isinstance(item, str) and len(item) < 4096 and "\n" not in item:
        is_one_word = item.split() == [item]
        looks_like_one = format_by_name(item) or (is_one_word and set(item) & set("/\\"))
        return bool(looks_like_one or (set(item) & set("./\\") and os.path.isfile(item)))
    return isinstance(item, os.PathLike)


def _blank(model: Any, shards: Sequence[Shard], names: list[str], executor: Executor) -> bytes:
    """The empty model that every worker starts from.

    A symbol's corner in a fractal machine goes by its first arrival, and codebooks merge best in
    one space. So all symbols arrive here first, as contexts, which teach nothing.
    """
    blank = model.clone()
    if isinstance(model, sc.FractalMachine) and model.alphabet is None:
        found = _run(executor, _list_symbols, [(shard,) for shard in shards], names)
        for symbol in dict.fromkeys(itertools.chain(model.symbols, *found)):
            blank.update_many([], context=[symbol])
        blank.close()
    return blank.to_bytes()


def _run(
    executor: Executor,
    task: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    names: Sequence[str],
    progress: Callable[[int], Any] = lambda n_done: None,
) -> list[Any]:
    """The results in order. The first failure cancels the calls that have not begun."""
    futures = {executor.submit(task, *call): name for call, name in zip(calls, names)}
    check = executor.check if isinstance(executor, DaskExecutor) else lambda wait=0.0: None
    ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    try:
        for future in futures:
            future.add_done_callback(ended.put)
        for _ in futures:
            future = _next_ended(ended, check)
            if error := CancelledError() if future.cancelled() else future.exception():
                check(_POLL)
                reason = "its executor cancelled it, as Dask does when its scheduler stops."
                reason = reason if future.cancelled() else str(error) or repr(error)
                raise ShardError(f"{futures[future]} failed: {reason}") from error
            progress(1)
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


def _next_ended(ended: queue.SimpleQueue[Future[Any]], check: Callable[[], None]) -> Future[Any]:
    while True:
        try:
            return ended.get(timeout=_POLL)
        except queue.Empty:
            check()


def _list_symbols(shard: Shard) -> list[Symbol]:
    """By first arrival."""
    seen: dict[Symbol, None] = {}
    for chunk in shard.chunks():
        seen.update((each, None) for each in dict.fromkeys(chunk) if not is_gap(each))
    return list(seen)


def _learn(blank: bytes, shard: Shard, pasts: Mapping[Symbol, list[Symbol]]) -> _Learned:
    model = sc.from_bytes(blank)
    account = shard.teach(model, pasts)
    return _Learned(model.to_bytes(), account)


def _merge(earlier: _Learned, later: _Learned) -> _Learned:
    model, other = sc.from_bytes(earlier.snapshot), sc.from_bytes(later.snapshot)
    account = Account()  # a new one, since an executor may run a task twice on the same objects
    account.absorb(earlier.account)
    account.absorb(later.account)
    Session(model).adopt(Session(other))
    return _Learned(_followed_by(model, other, later.account).to_bytes(), account)


def _followed_by(model: Any, later: Any, account: Account) -> Any:
    """Merge, leaving each stream where the later model has it, or closed if that one ended it."""
    for key in *later.open_keys, *account.resumed:
        model.close(key)
    model.merge(later)
    return model
