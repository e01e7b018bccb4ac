"""Starting or reaching each kind of dask cluster."""

import inspect
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import dask.config
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster
from distributed.deploy.utils import nprocesses_nthreads

from landloom import limits
from landloom.clusters import manifests
from landloom.clusters.opening import Size
from landloom.clusters.workers import prepared
from landloom.errors import InputError, LandloomError, unknown
from landloom.progress import show_link

LEAST_WORKER_MEMORY = 512 * limits.MEGABYTE  # the libraries alone take over half of this
DEFAULT_REMOTE_SIZE = Size(1, 20)

# Ctrl-C reaches every process of a terminal. Workers leave it to the client, which lets their tiles finish.
_IGNORE_INTERRUPTS = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connected(place: str, size: Size | None, options: dict[str, Any]) -> Iterator[Client]:
    """A default Client on a cluster whose workers are checked and set up."""
    with ExitStack() as stack:
        if place in _STARTERS:
            _check_options(_STARTERS[place], place, options)
            client = Client(stack.enter_context(_STARTERS[place](size, **options)))
        else:
            client = _borrowed(place, size, options)
        stack.enter_context(client)
        stack.enter_context(prepared(client))
        if place != "local" or find_spec("bokeh"):  # without it, a local scheduler has no dashboard
            show_link("Dask dashboard", client.dashboard_link)
        yield client


def _borrowed(address: str, size: Size | None, options: dict[str, Any]) -> Client:
    if size is not None:
        raise InputError(f"The cluster at {address} is sized by whoever started it. Leave out the number of workers.")
    try:
        return Client(address, **options)
    except OSError as error:
        raise LandloomError(f"No dask scheduler answers at {address}. Check the address and its firewall.") from error


@contextmanager
def _local(size: Size | None, threads: int | None = None, memory: str | int | None = None) -> Iterator[LocalCluster]:
    cores = limits.threads()
    threads = None if threads is None else _count(threads)
    processes = max(1, cores // threads) if threads else nprocesses_nthreads(cores)[0]
    size = size or Size(processes, processes)
    share = limits.process_memory() // size.most if memory is None else _bytes(memory)
    if share < LEAST_WORKER_MEMORY:
        raise InputError(
            f"Each of {size.most} workers would have {format_bytes(share)} of memory, and one needs at least "
            f"{format_bytes(LEAST_WORKER_MEMORY)}. Ask for fewer workers or more memory."
        )
    # A process forked after jax has started its threads can hang.
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "spawn"}),
        _main_script_hidden(),
        LocalCluster(
            n_workers=size.least,
            threads_per_worker=threads or max(1, cores // size.most),
            memory_limit=share,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,  # errors reach the caller
            preload=[_IGNORE_INTERRUPTS],
        ) as cluster,
    ):
        if size.adaptive:
            cluster.adapt(minimum=size.least, maximum=size.most)
        yield cluster


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """Keep spawned workers from running the user's script again, so that it needs no `__main__` guard.

    multiprocessing skips a main module that is named `__main__`, and dask sends the script's functions by value.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


@contextmanager
def _gateway(size: Size | None, **chosen: Any) -> Iterator[Any]:
    from aiohttp import ClientError

    dask_gateway = _extra("dask_gateway", "gateway")
    if not dask.config.get("gateway.address", None):
        raise InputError(
            "No Dask Gateway is configured here. Set DASK_GATEWAY__ADDRESS, as a JupyterHub with one does."
        )
    size = size or DEFAULT_REMOTE_SIZE
    with _closed_once(dask_gateway.Gateway()) as gateway:
        try:
            cluster = gateway.new_cluster(_hub_options(gateway, chosen))
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"The Dask Gateway at {gateway.address} refused the cluster: {error}") from None
        except (OSError, ClientError, dask_gateway.GatewayServerError, dask_gateway.GatewayClusterError) as error:
            raise LandloomError(f"The Dask Gateway at {gateway.address} started no cluster: {error}") from None
        with _closed_once(cluster.gateway), cluster:
            if size.adaptive:
                cluster.adapt(minimum=size.least, maximum=size.most)
            else:
                cluster.scale(size.most)
            yield cluster


@contextmanager
def _closed_once(gateway: Any) -> Iterator[Any]:
    """A Gateway closes itself again when it is collected, and a second closing prints a traceback."""
    close, gateway.close = gateway.close, lambda: None
    try:
        yield gateway
    finally:
        close()


def _hub_options(gateway: Any, chosen: dict[str, Any]) -> Any:
    """Each hub defines its own cluster options, so none is assumed."""
    options = gateway.cluster_options()
    for name, value in chosen.items():
        if name not in options:
            raise unknown("option of this Dask Gateway", name, list(options) or ["none: it offers no options"])
        options[name] = value
    return options


@contextmanager
def _kubernetes(
    size: Size | None,
    image: str | None = None,
    namespace: str | None = None,
    threads: int = manifests.THREADS,
    memory: str | int = manifests.MEMORY,
    secret: str = manifests.SECRET,
    service_account: str | None = None,
) -> Iterator[Any]:
    _extra("dask_kubernetes", "kubernetes")
    from landloom.clusters.kubernetes import running_cluster

    image = image or dask.config.get("landloom.image", None) or os.environ.get("JUPYTER_IMAGE_SPEC")
    if not image:
        raise InputError(
            "Pods need an image that has landloom. Build one from deploy/Dockerfile, and name it in the variable "
            "DASK_LANDLOOM__IMAGE or with ll.cluster('kubernetes', image=...)."
        )
    size = size or DEFAULT_REMOTE_SIZE
    spec = manifests.dask_cluster(
        manifests.fresh_name(), image, size.least, _count(threads), _bytes(memory), secret, service_account
    )
    with running_cluster(spec, namespace) as cluster:
        if size.adaptive:
            cluster.adapt(minimum=size.least, maximum=size.most)
        yield cluster


_STARTERS: dict[str, Callable[..., Any]] = {"local": _local, "gateway": _gateway, "kubernetes": _kubernetes}


def _check_options(starter: Callable[..., Any], place: str, options: dict[str, Any]) -> None:
    _, *parameters = inspect.signature(starter).parameters.values()
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters]
        for name in options:
            if name not in names:
                raise unknown(f"option of a {place} cluster", name, names)


def _count(threads: Any) -> int:
    if not isinstance(threads, int) or threads < 1:
        raise InputError(f"Cannot give a worker {threads!r} threads. Give a whole number, from 1.")
    return threads


def _bytes(memory: str | int) -> int:
    try:
        return parse_bytes(memory)
    except (ValueError, AttributeError):
        raise InputError(f"Cannot read {memory!r} as an amount of memory. Write it like '8GiB'.") from None


def _extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"The cluster {extra!r} needs an extra: pip install 'landloom[{extra}]'.") from None
