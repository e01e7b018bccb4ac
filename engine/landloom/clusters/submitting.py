"""The sliding window on a dask cluster. Jobs have no dependencies, so nothing moves between workers."""

import asyncio
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import count, islice
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker, Worker, WorkerPlugin, get_worker
from distributed.client import FutureCancelledError

import landloom
from landloom.clusters.sharing import Shared, pack, unpack
from landloom.clusters.workers import installed, prepared, version_error
from landloom.errors import LandloomError

Key = TypeVar("Key")
Result = TypeVar("Result")

# An adaptive cluster grows with the backlog that its scheduler sees, so the window is well past what keeps it busy.
LEAST_WINDOW = 256
WINDOW_PER_THREAD = 4
RECOUNT_SECONDS = 2.0
BATCH = 256  # jobs in one message to the scheduler, at most


def on_cluster(
    jobs: Iterable[tuple[Key, Callable[[], Result]]], client: Client
) -> Generator[tuple[Key, Result], None, None]:
    """`running.run` on a Client."""
    waiting = iter(jobs)
    with ExitStack() as stack:
        window: _Window[Key] = _Window(client, stack)
        try:
            while window.refill(waiting):
                yield from window.collect()
        except (Exception, KeyboardInterrupt):
            yield from window.salvage()
            raise


class _Window(Generic[Key]):
    """The jobs that the scheduler knows of. `stack` undoes all that they leave on the cluster."""

    def __init__(self, client: Client, stack: ExitStack) -> None:
        self.client, self.stack = client, stack
        self.name = f"landloom-{uuid.uuid4().hex}"
        self.keys: dict[Future, Key] = {}
        self.finished: SimpleQueue[Future] = SimpleQueue()
        self.shared: dict[str, Shared[Any]] = {}
        self.numbers = count()
        self.started = False
        self.size, self.counted_at = LEAST_WINDOW, -RECOUNT_SECONDS

    def refill(self, waiting: Iterator[tuple[Key, Callable[[], Any]]]) -> bool:
        """Submit jobs until the window is full, and say whether any is left to wait for."""
        if time.monotonic() - self.counted_at > RECOUNT_SECONDS:
            self.size = LEAST_WINDOW + WINDOW_PER_THREAD * sum(self.client.nthreads().values())
            self.counted_at = time.monotonic()
        # A message costs far more than a job in it, so wait for some room.
        if self.size - len(self.keys) >= self.size // 8:
            while batch := list(islice(waiting, max(0, min(BATCH, self.size - len(self.keys))))):
                self._submit(batch)
        return bool(self.keys)

    def collect(self) -> Iterator[tuple[Key, Any]]:
        """Wait for a job to end, and yield the results of all that have."""
        ended = [self.finished.get()]
        ended += [self.finished.get() for _ in range(self.finished.qsize())]
        # A result is lost if its worker dies before it is fetched. Gathering then waits for the job to run again.
        failed = [future for future in ended if future.status in ("error", "cancelled")]
        try:
            yield from self._results([future for future in ended if future not in failed])
            self.client.gather(failed)
        except KilledWorker as error:
            raise LandloomError(
                f"{error.allowed_failures + 1} workers died while running the same tile, most likely for lack of "
                "memory. Give the workers more memory or fewer threads, and run the job again to resume it."
            ) from None
        except FutureCancelledError as error:
            raise LandloomError(f"The cluster dropped the job ({error.reason}). Run it again to resume.") from None

    def salvage(self) -> list[tuple[Key, Any]]:
        """Drop the unfinished jobs, and return the results that can still be had."""
        finished = [future for future in self.keys if future.status == "finished"]
        self._release([future for future in self.keys if future.status != "finished"])
        with suppress(Exception):  # the error that stopped the job is the one to report
            return list(self._results(finished))
        return []

    def _submit(self, batch: list[tuple[Key, Callable[[], Any]]]) -> None:
        if not self.started:  # not sooner: a job with nothing to do should not wait for workers
            self.stack.enter_context(prepared(self.client))
            self.stack.enter_context(installed(self.client, _Run(self.name), self.name))
            self.stack.callback(lambda: self._release(list(self.keys)))
            self.started = True
        known = len(self.shared)
        parcels = [_Parcel(self.name, pack(job, self.shared)) for _, job in batch]
        for handle in list(self.shared.values())[known:]:
            delivery = _Delivery(self.name, cloudpickle.dumps(handle))
            self.stack.enter_context(installed(self.client, delivery, f"{self.name}-{handle.token}"))
        # dask orders independent tasks by name.
        names = [f"{self.name}-{next(self.numbers):012}" for _ in batch]
        for future, (key, _) in zip(self.client.map(_open, parcels, key=names), batch, strict=True):
            self.keys[future] = key
            future.add_done_callback(self.finished.put)

    def _results(self, futures: list[Future]) -> Iterator[tuple[Key, Any]]:
        for future, result in zip(futures, self.client.gather(futures), strict=True):
            future.release()
            yield self.keys.pop(future), result

    def _release(self, futures: list[Future]) -> None:
        for future in futures:
            del self.keys[future]
            future.release()


class _Parcel:
    """A pickled job. dask neither searches through it nor prints its contents, which may hold keys, in a log."""

    def __init__(self, run: str, packed: bytes) -> None:
        self.run, self.packed, self.version = run, packed, landloom.__version__


class _Run(WorkerPlugin):
    """What a worker knows of one call of `on_cluster`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.shared: dict[str, Shared[Any]] = {}
        self.running: set[_Parcel] = set()

    async def teardown(self, worker: Worker) -> None:
        # dask cannot stop a running task. Waiting for it means that nothing is written after the job has returned.
        while self.running and worker.status.name in ("running", "paused"):
            await asyncio.sleep(0.02)


class _Delivery(WorkerPlugin):
    """Brings a shared value to every worker. The scheduler keeps plugins for those that join later."""

    def __init__(self, run: str, pickled: bytes) -> None:
        self.run, self.pickled = run, pickled

    def setup(self, worker: Worker) -> None:
        handle = cloudpickle.loads(self.pickled)
        worker.plugins[self.run].shared[handle.token] = handle  # type: ignore[attr-defined]
        self.pickled = b""


def _open(parcel: _Parcel) -> Any:
    worker = get_worker()
    if parcel.version != landloom.__version__:  # it joined after the check
        raise version_error(f"Worker {worker.name}", landloom.__version__, parcel.version)
    run = worker.plugins.get(parcel.run)
    if not isinstance(run, _Run):
        return None  # the job was stopped, and nobody waits for this
    run.running.add(parcel)
    try:
        return unpack(parcel.packed, run.shared)() if parcel.run in worker.plugins else None
    finally:
        run.running.discard(parcel)
