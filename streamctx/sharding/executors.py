"""The two executors of `streamctx learn`."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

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
    with client:
        if not (n_threads := sum(client.nthreads().values())):
            raise OSError(f"The scheduler at {address} has no workers. Run: dask worker {address}")
        yield client.get_executor(pure=False), n_threads
