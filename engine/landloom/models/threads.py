"""Fitting several models at once, without each also claiming every core."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from landloom import limits

T = TypeVar("T")
_share: ContextVar[int | None] = ContextVar("share", default=None)


def cores() -> int:
    """The threads that one fit may use."""
    return _share.get() or limits.threads()


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    from threadpoolctl import threadpool_limits

    items = list(items)
    share = max(1, cores() // max(1, len(items)))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores(), initializer=_share.set, initargs=(share,)) as pool:
        return list(pool.map(function, items))
