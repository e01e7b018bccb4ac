"""Making a cluster's workers fit for a job: the right version, bounded libraries, and the client's storage settings."""

import copy
import ipaddress
import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
import fsspec.config
from distributed import Client, Worker, WorkerPlugin
from distributed.comm import get_address_host
from distributed.versions import get_versions
from fsspec.registry import registry
from threadpoolctl import threadpool_limits

import landloom
from landloom import limits
from landloom.clusters.memory import reusing_memory
from landloom.errors import LandloomError

PATIENCE_SECONDS = 20  # before saying that the job waits for a worker

# Variables that only work together. A worker that has one of a group keeps its own, and gets none of the client's.
# Those that name a file, a profile or a role mean nothing on another machine, and are left out.
STORAGE_VARIABLES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"),
    ("AWS_REGION", "AWS_DEFAULT_REGION"),
    ("AWS_EC2_METADATA_DISABLED",),
    (
        "AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_CONNECTION_STRING",
        "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_TENANT_ID", "AZURE_STORAGE_CLIENT_ID", "AZURE_STORAGE_CLIENT_SECRET",
    ),
    ("PC_SDK_SUBSCRIPTION_KEY",),
)  # fmt: skip

# Tasks are the only parallelism. Each library would otherwise start a thread per core in every task.
ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "GDAL_NUM_THREADS", "PJRT_NPROC")

_PROCESS = uuid.uuid4().hex
_APPLIED: list[dict[str, Any]] = []  # on a worker: the settings in force, if any
_UNDO = ExitStack()


@contextmanager
def prepared(client: Client) -> Iterator[None]:
    """Check a cluster, and set up its present and future workers until the block ends."""
    check_versions(client)
    with installed(client, Setup(_is_private(client.scheduler.address)), f"landloom-setup-{uuid.uuid4().hex}"):
        yield


@contextmanager
def installed(client: Client, plugin: WorkerPlugin, name: str) -> Iterator[None]:
    """Keep a plugin on every worker until the block ends."""
    try:
        try:
            client.register_plugin(plugin, name)
        except OSError:  # a worker died as it was told, and the scheduler has dropped it by now
            client.register_plugin(plugin, name)
        yield
    finally:
        if client.status == "running":
            with suppress(Exception):  # a cluster that is breaking up must not hide the job's own outcome
                client.unregister_worker_plugin(name)


def check_versions(client: Client) -> None:
    """Wait for one worker, and raise unless the scheduler and all workers have this version of landloom."""
    # A task, unlike plain waiting, makes an empty adaptive cluster grow. This one needs only dask.
    first = client.submit(get_versions, pure=False)
    try:
        first.result(timeout=PATIENCE_SECONDS)
    except TimeoutError:
        logging.getLogger("landloom").warning("Waiting for the cluster's first worker…")
        first.result()
    found: Any = client.get_versions(packages=["landloom"])
    places = {f"Worker {address}": versions for address, versions in found["workers"].items()}
    for place, versions in (places | {"The scheduler": found["scheduler"]}).items():
        if versions["packages"]["landloom"] != found["client"]["packages"]["landloom"]:
            raise version_error(place, versions["packages"]["landloom"], landloom.__version__)


def version_error(place: str, found: str | None, wanted: str) -> LandloomError:
    has = "does not have landloom" if found is None else f"has landloom {found}"
    return LandloomError(
        f"{place} {has}, and this process has {wanted}. Start the cluster from an image or environment with "
        f"landloom=={wanted}; on Dask Gateway or Kubernetes, choose it with ll.cluster(..., image=...)."
    )


class Setup(WorkerPlugin):
    """Bounds a worker's libraries and lends it the client's settings. The last one to leave restores both."""

    def __init__(self, with_storage: bool) -> None:
        self.origin = _PROCESS
        chosen = dask.config.get("landloom", {})
        self.settings = {f"landloom.{name}": value for name, value in chosen.items() if name != "memory"}
        groups = [{name: os.environ[name] for name in group if name in os.environ} for group in STORAGE_VARIABLES]
        self.variables = dict(zip(STORAGE_VARIABLES, groups, strict=True)) if with_storage else {}
        self.protocols = copy.deepcopy(fsspec.config.conf) if with_storage else {}

    def setup(self, worker: Worker) -> None:
        if self.origin == _PROCESS:  # a worker inside the client's process, whose settings are the user's to choose
            return
        if vars(self) in _APPLIED:
            return
        _UNDO.close()  # so that the newest keys win, as over those of a client that was killed
        _APPLIED.append(vars(self))
        _UNDO.callback(_APPLIED.clear)
        _UNDO.callback(_forget_file_systems)
        _forget_file_systems()
        _UNDO.enter_context(threadpool_limits(1))
        _UNDO.enter_context(reusing_memory(worker.memory_manager.memory_limit))
        gdal_cache = limits.gdal_cache_memory(worker.memory_manager.memory_limit)
        _UNDO.enter_context(_defaults(os.environ, dict.fromkeys(ONE_THREAD, "1") | {"GDAL_CACHEMAX": str(gdal_cache)}))
        _UNDO.enter_context(_defaults(fsspec.config.conf, self.protocols))
        for group, values in self.variables.items():
            if not any(name in os.environ for name in group):
                _UNDO.enter_context(_defaults(os.environ, values))
        _UNDO.enter_context(dask.config.set(self.settings))

    def teardown(self, worker: Worker) -> None:
        if not any(isinstance(plugin, Setup) and plugin is not self for plugin in worker.plugins.values()):
            _UNDO.close()


@contextmanager
def _defaults(settings: Any, values: Mapping[str, Any]) -> Iterator[None]:
    added = {name: value for name, value in values.items() if name not in settings}
    settings.update(added)
    try:
        yield
    finally:
        for name in added:
            settings.pop(name, None)


def _forget_file_systems() -> None:
    # fsspec reuses file systems, and they keep the keys that they started with.
    for kind in list(registry.values()):
        kind.clear_instance_cache()


def _is_private(address: str) -> bool:
    """Whether nobody else can read what is sent to this scheduler: the link is encrypted or stays on this machine."""
    if address.startswith(("tls://", "gateway://", "wss://", "inproc://")):
        return True
    host = get_address_host(address)
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
