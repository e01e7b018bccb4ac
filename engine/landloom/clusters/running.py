"""Running many independent jobs through a sliding window, so that memory does not grow with their number."""

import sys
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from landloom import limits
from landloom.spreading import counted

if TYPE_CHECKING:
    from distributed import Client

Key = TypeVar("Key")
Result = TypeVar("Result")


def active_client() -> "Client | None":
    """The Client that dask would compute with now, if there is one."""
    if "distributed" not in sys.modules:  # then there can be no Client, and the import takes a while
        return None
    if limits.current_worker():  # a task that waited for other tasks could hold up its whole cluster
        return None
    from dask.base import get_scheduler
    from distributed import Client

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def ready_workers() -> AbstractContextManager[None]:
    """For a graph that is computed without `run`: check and set up the active Client's workers, if any."""
    client = active_client()
    if client is None:
        return nullcontext()
    from landloom.clusters.workers import prepared

    return prepared(client)


def run(
    jobs: Iterable[tuple[Key, Callable[[], Result]]], *, remote: bool = False
) -> Generator[tuple[Key, Result], None, None]:
    """Yield each job's key and result as it finishes, on the active Client or else on threads.

    Jobs are drawn as room appears, and start in about the order given. After an error or an interrupt nothing more
    starts, running jobs are waited for, the results in hand are yielded, and then the error is raised. A caller whose
    own loop may raise should close the generator (`contextlib.closing`), which also stops and waits.

    `remote` says that jobs mostly wait for a network, so that more threads than cores pay off.
    """
    client = active_client()
    if client is None:
        return _on_threads(jobs, limits.concurrent_tasks(remote))
    from landloom.clusters.submitting import on_cluster

    return on_cluster(jobs, client)


def _on_threads(
    jobs: Iterable[tuple[Key, Callable[[], Result]]], threads: int
) -> Generator[tuple[Key, Result], None, None]:
    waiting = iter(jobs)
    keys: dict[Future[Result], Key] = {}
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="landloom")
    try:
        while True:
            # A job waits behind each running one, so that no thread idles while the caller handles a result.
            for key, job in islice(waiting, 2 * threads - len(keys)):
                future = pool.submit(counted()(job))
                keys[future] = key
                future.add_done_callback(finished.put)
            if not keys:
                return
            future = finished.get()
            result = future.result()
            yield keys.pop(future), result
    except (Exception, KeyboardInterrupt):
        pool.shutdown(cancel_futures=True)
        for future, key in keys.items():
            if not future.cancelled() and future.exception() is None:
                yield key, future.result()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
