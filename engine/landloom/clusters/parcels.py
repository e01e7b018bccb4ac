"""What travels to a worker: parcels of jobs, and the plugins that they rely on there."""

import asyncio
import time
from typing import Any

import cloudpickle
from distributed import Worker, WorkerPlugin, get_worker

import landloom
from landloom.clusters.sharing import Shared, unpack
from landloom.clusters.workers import version_error


class Parcel:
    """Pickled jobs. dask neither searches through them nor prints their contents, which may hold keys, in a log."""

    def __init__(self, run: str, jobs: list[bytes], seconds: float) -> None:
        self.run, self.jobs, self.seconds, self.version = run, jobs, seconds, landloom.__version__


def open_parcel(parcel: Parcel) -> tuple[list[Any], float]:
    """The results of a parcel's first jobs, and the time that they took. No job starts once its time is up."""
    worker, started = get_worker(), time.monotonic()
    results: list[Any] = []
    if parcel.version != landloom.__version__:  # this worker joined after the check
        raise version_error(f"Worker {worker.name}", landloom.__version__, parcel.version)
    run = worker.plugins.get(parcel.run)
    if isinstance(run, Run):
        run.open_parcels.add(parcel)
        try:
            for job in parcel.jobs:
                if run.stopped or (results and time.monotonic() - started > parcel.seconds):
                    break
                results.append(unpack(job, run.shared)())
        finally:
            run.open_parcels.discard(parcel)
    return results, time.monotonic() - started


class Run(WorkerPlugin):
    """What a worker knows of one call of `running.run`."""

    def __init__(self) -> None:
        self.shared: dict[str, Shared[Any]] = {}
        self.open_parcels: set[Parcel] = set()
        self.stopped = False

    async def teardown(self, worker: Worker) -> None:
        # dask cannot stop a running task. Waiting for it means that nothing is written after the job has returned.
        self.stopped = True
        while self.open_parcels and worker.status.name in ("running", "paused"):
            await asyncio.sleep(0.02)


class Delivery(WorkerPlugin):
    """Brings a shared value to every worker. The scheduler keeps plugins for those that join later."""

    def __init__(self, run: str, handle: Shared[Any]) -> None:
        self.run, self.pickled = run, cloudpickle.dumps(handle)

    def setup(self, worker: Worker) -> None:
        handle, self.pickled = cloudpickle.loads(self.pickled), b""
        run: Any = worker.plugins[self.run]
        run.shared[handle.token] = handle
