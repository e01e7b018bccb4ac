"""`cluster`: choosing where a block of code runs its tasks."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.config

from landloom.errors import InputError, unknown

if TYPE_CHECKING:
    from distributed import Client

PLACES = ("threads", "local", "gateway", "kubernetes")
MOST_WORKERS = 10_000  # past what one scheduler can feed, so surely a slip
MOST_THREADS = 1024

Workers = int | tuple[int, int] | str | None


class Size(NamedTuple):
    """The workers of a cluster, which adapts to its backlog if the two differ."""

    least: int
    most: int

    @property
    def adaptive(self) -> bool:
        return self.least != self.most


@contextmanager
def cluster(where: str = "local", workers: Workers = None, **options: Any) -> Iterator["Client | None"]:
    """Run the block's `write` and `compute` calls on a cluster, and give its dask Client (None for threads).

    A cluster that this starts is closed when the block ends, also by an error or an interrupt. One that is given by
    its address is left running.

    Args:
        where: "local" for processes on this machine, "gateway" for Dask Gateway as a JupyterHub configures it,
            "kubernetes" for the Dask operator, a scheduler's address such as "tcp://10.0.0.5:8786", or "threads" for
            this process.
        workers: How many workers, or `(least, most)` for a cluster that adapts. "8" and "2:40" mean the same.
            With "threads", the number of threads.
        **options: For "local", `threads` and `memory` of each worker, as in `threads=2, memory="4GiB"`.
            For "gateway", the cluster options that the hub offers, such as `image`.
            For "kubernetes", `image`, `namespace`, `threads`, `memory`, `secret` and `service_account`.
            For an address, arguments of `distributed.Client`, such as `security`.
    """
    size = parse_size(workers)
    place = _parse_place(where)
    if place == "threads":
        with _threads(size, options):
            yield None
        return
    from landloom.clusters.starting import connected

    with connected(place, size, options) as client:
        yield client


def parse_size(workers: Workers) -> Size | None:
    if workers is None:
        return None
    parts: Any = workers.split(":") if isinstance(workers, str) else workers
    parts = parts if isinstance(parts, tuple | list) else [parts]
    whole = all(isinstance(part, Integral | str) and re.fullmatch(r"[0-9]{1,9}", str(part).strip()) for part in parts)
    if whole and len(parts) in (1, 2):
        size = Size(int(parts[0]), int(parts[-1]))
        if size.least <= size.most and 1 <= size.most <= MOST_WORKERS:
            return size
    raise InputError(
        f"Cannot use {workers!r} as the number of workers. Give a whole number from 1 to {MOST_WORKERS:,}, "
        "or MIN:MAX such as 2:40 for a cluster that adapts."
    )


def _parse_place(where: str) -> str:
    text = str(where).strip()
    if text.lower() in PLACES:
        return text.lower()
    if re.fullmatch(r"((tcp|tls|wss?|ucxx?)://)?[^/\s]+:\d{1,5}", text):
        return text
    raise unknown("cluster", where, [*PLACES, "tcp://HOST:PORT"])


def _threads(size: Size | None, options: dict[str, Any]) -> dask.config.set:
    if options:
        raise InputError(f"Threads take no {', '.join(options)}. Use the cluster 'local' for worker processes.")
    if size is not None and (size.adaptive or size.most > MOST_THREADS):
        raise InputError(
            f"Cannot run {size.least}:{size.most} threads. Give one number up to {MOST_THREADS}, or name a cluster."
        )
    settings: dict[str, Any] = {} if size is None else {"num_workers": size.most}
    if "distributed" in sys.modules:  # there may be a Client, which would otherwise get the tasks
        settings["scheduler"] = "threads"
    return dask.config.set(settings)
