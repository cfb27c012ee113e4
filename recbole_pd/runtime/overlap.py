"""Using a second core while the first is busy with compiled code."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import Protocol

import torch
from threadpoolctl import threadpool_limits

_unwanted = ContextVar[Event | None]("unwanted", default=None)


def overlapped[T, R](work: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
    """`map`, but each part is made while the one before is worked on. `work` must need one thread, and free the GIL."""
    if torch.get_num_threads() == 1:
        yield from map(work, parts)
        return
    waiting: list[Future[R]] = []
    with _torch_threads(1):  # Torch's idle threads would spin on the worker's core.
        try:
            for part in parts:
                waiting.append(_worker_of(os.getpid()).submit(work, part))
                if len(waiting) > 2:
                    yield waiting.pop(0).result()
            yield from (each.result() for each in waiting)
        finally:
            wait(waiting)


@cache
def _worker_of(_process: int) -> ThreadPoolExecutor:
    """It is kept, as a new thread shares its parent's core for some milliseconds. A fork does not inherit it."""
    return ThreadPoolExecutor(1)


class Start(Protocol):
    def __call__[R](self, job: Callable[[], R], /) -> Callable[[], R]:
        """Start a job. Calling what this returns waits for its result."""


def at_once[R](job: Callable[[], R]) -> Callable[[], R]:
    """The `Start` that needs no other thread."""
    result = job()
    return lambda: result


@contextmanager
def on_the_side() -> Iterator[Start]:
    """Jobs that are started here run in turn on half of torch's threads, while the block runs on the others.

    Work of many small steps gains more from that than from sharing out every step. Leaving the block ends each job at
    its next `stop_if_unwanted`.
    """
    left = Event()
    with (
        _torch_threads(max(1, torch.get_num_threads() // 2)),
        threadpool_limits(1, "blas"),  # This limit is the whole process's, so two threads would undo each other's.
        ThreadPoolExecutor(1, initializer=_unwanted.set, initargs=(left,)) as worker,
    ):
        try:
            yield lambda job: worker.submit(job).result
        finally:
            left.set()
            worker.shutdown(cancel_futures=True)


def stop_if_unwanted() -> None:
    if (left := _unwanted.get()) and left.is_set():
        raise CancelledError


@contextmanager
def _torch_threads(number: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(number)
    try:
        yield
    finally:
        torch.set_num_threads(before)
