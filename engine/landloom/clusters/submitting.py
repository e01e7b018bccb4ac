"""The sliding window on a dask cluster. Jobs have no dependencies, so nothing moves between workers.

A scheduler handles about a thousand tasks a second, so jobs that prove quick travel several to a parcel. A worker
hands back those that it has not begun when the parcel's time is up, so slow jobs never queue behind each other.
"""

import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import count, islice
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from landloom.clusters.parcels import Delivery, Parcel, Run, open_parcel
from landloom.clusters.sharing import Shared, pack
from landloom.clusters.workers import PATIENCE_SECONDS, installed, prepared
from landloom.errors import LandloomError

Key = TypeVar("Key")
Result = TypeVar("Result")

# In parcels. An adaptive cluster grows with the backlog that it sees, so this is well past what keeps it busy.
LEAST_WINDOW = 128
WINDOW_PER_THREAD = 4
RECOUNT_SECONDS = 2.0
PARCELS_PER_MESSAGE = 64
PARCELS_PER_SECOND = 400  # to ask of the scheduler
LEAST_PARCEL_SECONDS = 0.1
MOST_JOBS_PER_PARCEL = 16

_MORE_MEMORY = "Give the workers more memory or fewer threads, and run the job again to resume it."


def on_cluster(
    jobs: Iterable[tuple[Key, Callable[[], Result]]], client: Client
) -> Generator[tuple[Key, Result], None, None]:
    """`running.run` on a Client."""
    with ExitStack() as stack:
        window = _Window(client, iter(jobs), stack)
        try:
            while window.refill():
                yield from window.collect()
        except (Exception, KeyboardInterrupt):
            yield from window.salvage()
            raise


class _Window(Generic[Key]):
    """The parcels that the scheduler knows of. `stack` undoes all that they leave on the cluster."""

    def __init__(self, client: Client, waiting: Iterator[tuple[Key, Callable[[], Any]]], stack: ExitStack) -> None:
        self.client, self.waiting, self.stack = client, waiting, stack
        self.name, self.numbers = f"landloom-{uuid.uuid4().hex}", count()
        self.sent: dict[Future, list[tuple[Key, bytes]]] = {}
        self.ended: SimpleQueue[Future] = SimpleQueue()
        self.handed_back: deque[tuple[Key, bytes]] = deque()
        self.shared: dict[str, Shared[Any]] = {}
        self.delivered: int | None = None  # how many of those the workers have; None until they are prepared
        self.threads, self.counted_at = 0, -RECOUNT_SECONDS
        self.job_seconds: float | None = None  # a moving average

    def refill(self) -> bool:
        """Submit parcels until the window is full, and say whether any is left to wait for."""
        if time.monotonic() - self.counted_at > RECOUNT_SECONDS:
            self.threads, self.counted_at = sum(self.client.nthreads().values()), time.monotonic()
        size = LEAST_WINDOW + WINDOW_PER_THREAD * self.threads
        if size - len(self.sent) >= size // 8:  # a message costs far more than a parcel in it
            while batch := self._draw(min(PARCELS_PER_MESSAGE, size - len(self.sent))):
                self._submit(batch)
        return bool(self.sent)

    def collect(self) -> Iterator[tuple[Key, Any]]:
        """Wait for a parcel to end, and yield the results of all that have."""
        ended = [self._next_ended(), *(self.ended.get() for _ in range(self.ended.qsize()))]
        # A result is lost if its worker dies before it is fetched. Gathering then waits for the parcel to run again.
        failed = [future for future in ended if future.status in ("error", "cancelled")]
        try:
            yield from self._results([future for future in ended if future not in failed])
            self.client.gather(failed)
        except KilledWorker as error:
            deaths = f"{error.allowed_failures + 1} workers died while running the same tile"
            raise LandloomError(f"{deaths}, most likely for lack of memory. {_MORE_MEMORY}") from None
        except FutureCancelledError as error:
            raise LandloomError(f"The cluster dropped the job ({error.reason}). Run it again to resume.") from None

    def salvage(self) -> list[tuple[Key, Any]]:
        """Drop the unfinished parcels, and return the results that can still be had."""
        finished = {future for future in self.sent if future.status == "finished"}
        self._release([future for future in self.sent if future not in finished])
        with suppress(Exception):  # the error that stopped the job is the one to report
            return list(self._results(list(finished)))
        return []

    @property
    def _parcel_seconds(self) -> float:
        return max(LEAST_PARCEL_SECONDS, self.threads / PARCELS_PER_SECOND)

    def _draw(self, parcels: int) -> list[list[tuple[Key, bytes]]]:
        """The contents of up to this many parcels."""
        fitting = 1 if self.job_seconds is None else int(self._parcel_seconds / max(self.job_seconds, 1e-6))
        each = min(max(fitting, 1), MOST_JOBS_PER_PARCEL)
        wanted = max(parcels, 0) * each
        jobs = [self.handed_back.popleft() for _ in range(min(wanted, len(self.handed_back)))]
        jobs += [(key, pack(job, self.shared)) for key, job in islice(self.waiting, wanted - len(jobs))]
        return [jobs[start : start + each] for start in range(0, len(jobs), each)]

    def _submit(self, batch: list[list[tuple[Key, bytes]]]) -> None:
        self._equip_workers()
        parcels = [Parcel(self.name, [job for _, job in jobs], 2 * self._parcel_seconds) for jobs in batch]
        names = [f"{self.name}-{next(self.numbers):012}" for _ in batch]  # dask orders independent tasks by name
        for future, jobs in zip(self.client.map(open_parcel, parcels, key=names), batch, strict=True):
            self.sent[future] = jobs
            future.add_done_callback(self.ended.put)

    def _equip_workers(self) -> None:
        if self.delivered is None:  # not sooner: a job with nothing to do should not wait for workers
            self.stack.enter_context(prepared(self.client))
            self.stack.enter_context(installed(self.client, Run(), self.name))
            self.stack.callback(lambda: self._release(list(self.sent)))
        for handle in list(self.shared.values())[self.delivered :]:
            self.stack.enter_context(installed(self.client, Delivery(self.name, handle), f"{self.name}-{handle.token}"))
        self.delivered = len(self.shared)

    def _next_ended(self) -> Future:
        """Wait for a parcel to end. dask itself would wait silently for workers that are gone or out of memory."""
        stuck = warned = False
        while True:
            with suppress(Empty):
                return self.ended.get(timeout=PATIENCE_SECONDS)
            workers = self.client.scheduler_info()["workers"].values()
            if not workers and not warned:
                logging.getLogger("landloom").warning("The cluster has no workers left. Waiting for new ones…")
                warned = True
            was_stuck, stuck = stuck, bool(workers) and all(map(_is_stuck, workers))
            if stuck and was_stuck:
                raise LandloomError(f"Every worker has paused, since its memory is full. {_MORE_MEMORY}")

    def _results(self, futures: list[Future]) -> Iterator[tuple[Key, Any]]:
        for future, (results, seconds) in zip(futures, self.client.gather(futures), strict=True):
            future.release()
            jobs = self.sent.pop(future)
            self.handed_back += jobs[len(results) :]
            if results:
                latest = seconds / len(results)
                self.job_seconds = latest if self.job_seconds is None else 0.9 * self.job_seconds + 0.1 * latest
            yield from zip((key for key, _ in jobs), results, strict=False)

    def _release(self, futures: list[Future]) -> None:
        for future in futures:
            del self.sent[future]
            future.release()


def _is_stuck(worker: dict[str, Any]) -> bool:
    return worker["status"] == "paused" and not worker["metrics"]["task_counts"].get("executing")
