"""Lending idle threads to the tasks of a small job, and to the last tasks of any job."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import pairwise
from typing import TypeVar

from landloom import limits

T = TypeVar("T")

_running: set[object] = set()


@contextmanager
def counted() -> Iterator[None]:
    """Count a task as running in this process. Until one is, nothing is spread."""
    _running.add(task := object())
    try:
        yield
    finally:
        _running.discard(task)


def spread(work: Callable[[slice], T], count: int, least: int = 1) -> list[T]:
    """The results of `work` on consecutive slices of `count` things: one of at least `least` for each free thread."""
    # A worker's other threads may be busy with tasks that are not counted here.
    running = 0 if limits.current_worker() else len(_running)
    threads = min(limits.threads() // running, count // least) if running else 1
    if threads < 2:
        return [work(slice(0, count))]
    first, *others = (slice(*ends) for ends in pairwise(count * n // threads for n in range(threads + 1)))
    with ThreadPoolExecutor(len(others)) as pool:
        helped = [pool.submit(copy_context().run, work, part) for part in others]
        return [work(first), *(future.result() for future in helped)]
