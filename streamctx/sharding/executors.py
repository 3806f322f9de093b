"""Local processes and Dask clusters, as executors."""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import Any

CONNECT_SECONDS = 10


@contextlib.contextmanager
def local_processes(n: int) -> Iterator[Executor]:
    """Workers that stop at once on an error or Ctrl-C, and never outlive this process."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(n, initializer=_follow_parent) as executor:
        try:
            yield executor
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _follow_parent() -> None:
    def exit_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_after_parent, daemon=True).start()


class DaskExecutor(Executor):
    """Dask's own executor leaves a task pending for ever if its result is lost on the way."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._address = client.scheduler.address if client.scheduler else "its address"
        self._executor = client.get_executor(pure=False)

    def submit(self, task: Any, /, *arguments: Any, **options: Any) -> Future[Any]:
        self.check()
        return self._executor.submit(task, *arguments, **options)

    def check(self, wait: float = 0.0) -> None:
        """Raise if the scheduler is gone. A task's failure may be the first sign, so `wait`."""
        time.sleep(wait)
        if self._client.status != "running":
            raise ConnectionError(
                f"The Dask scheduler at {self._address} has stopped or cannot be reached, so "
                "nothing was learned. Start it again, and run this again."
            )


@contextlib.contextmanager
def dask_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor, and the number of threads that the cluster has now."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            '--scheduler needs Dask. In the streamctx folder, run: pip install ".[dask]"'
        ) from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(
            f"No Dask scheduler answers at {address}. Check that it runs, and its address, "
            "which looks like tcp://host:8786."
        ) from error
    with _without_logging(), client:
        if not (n_threads := sum(client.nthreads().values())):
            raise OSError(f"The scheduler at {address} has no workers. Run: dask worker {address}")
        yield DaskExecutor(client), n_threads


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    """Dask logs a traceback for each connection that it loses."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
