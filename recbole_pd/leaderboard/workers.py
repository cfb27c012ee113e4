"""Running jobs in other processes: local ones, or a Dask cluster's."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from threading import Thread

from recbole_pd.errors import InputError
from recbole_pd.leaderboard.jobs import Job, reason, run_job

type Failures = dict[tuple[str, str], str]
"""The reason for each (dataset, row) that failed."""

DIED = "Its process was killed, most likely for lack of memory."


def run_jobs(jobs: list[Job], processes: int, scheduler: str | None, tick: Callable[[], None]) -> Failures:
    """Run every job, calling `tick` about once a second."""
    failures: Failures = {}
    if not jobs:
        return failures
    with _dask(scheduler) if scheduler else _local(min(processes, len(jobs))) as pool:
        futures = [pool.submit(run_job, job) for job in jobs]
        while wait(futures, timeout=1).not_done:
            tick()
    for job, future in zip(jobs, futures, strict=True):
        error = future.exception()
        if isinstance(error, BrokenProcessPool) and len(jobs) > 1:
            # One death breaks the whole pool. Running each job alone finds whose it was.
            failures |= run_jobs([job], 1, None, tick)
        elif error:
            why = DIED if isinstance(error, BrokenProcessPool) else reason(error)
            failures |= {(job.dataset_name, row.name): why for row in job.rows}
        else:
            failures |= {(job.dataset_name, row): why for row, why in future.result().items()}
    return failures


@contextmanager
def _local(processes: int) -> Iterator[Executor]:
    earlier = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield pool
    finally:
        for child in set(multiprocessing.active_children()) - earlier:
            child.terminate()
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it ends."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it from a checkout with: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
