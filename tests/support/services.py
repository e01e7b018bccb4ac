"""Real servers on loopback: SeaweedFS for S3, and Dask Gateway. `.ci/services` installs the programs."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

TESTS = Path(__file__).parents[1]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
KEY, SECRET = "test-key-id", "test-secret-7f3a9c"


def program(name):
    """The path of a program, or a skipped test."""
    found = shutil.which(name, path=PATH)
    if found is None:
        pytest.skip(f'{name} is not installed: export PATH="$PATH:$(bash .ci/services)"')
    return found


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, what, seconds=120):
    """The first true value of `condition`, which may raise OSError until then."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"Gave up waiting for {what}.")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(command, log, **options):
    with open(log, "ab") as output:
        return subprocess.Popen([str(part) for part in command], stdout=output, stderr=output, **options)


def kill(process):
    """End a process that a test started, and its descendants."""
    with suppress(psutil.NoSuchProcess):
        family = [] if process.poll() is not None else psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def background(command, log, **options):
    process = start(command, log, **options)
    try:
        yield process
    finally:
        kill(process)


class S3:
    """A SeaweedFS server with one bucket. `options` are fsspec's storage options, and `environment` says the same.

    It holds writes back for its first 15 seconds, and lists folders that have become empty.
    """

    bucket = "s3://landloom"

    def __init__(self, folder):
        self.folder, self.process = Path(folder), None
        self.folder.mkdir(parents=True, exist_ok=True)
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
        self.environment = {
            "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }  # fmt: skip

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        if self.process:
            kill(self.process)
        for name, port in self.ports.items():  # no option moves these sockets
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    @property
    def fs(self):
        import s3fs

        return s3fs.S3FileSystem(use_listings_cache=False, **self.options)

    def start(self):
        command = [
            program("weed"), "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
            "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=40", "-volume.preStopSeconds=0",
            "-volume.minFreeSpace=0", "-master.electionTimeout=500ms", "-master.heartbeatInterval=100ms",
            "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
            *(f"-{name}={port}" for name, port in self.ports.items()),
        ]  # fmt: skip
        self.process = start(command, self.folder / "log", cwd=self.folder, env=os.environ | self.environment)
        wait_for(lambda: listening(self.ports["s3.port"]), "SeaweedFS to listen")
        wait_for(self._serves, "SeaweedFS to store an object")

    def restart(self):
        """Crash, and start again with the same objects."""
        kill(self.process)
        self.start()

    def _serves(self):
        if not self.fs.exists(self.bucket):
            self.fs.mkdir(self.bucket)
        self.fs.pipe_file(f"{self.bucket}/ready", b"yes")
        return self.fs.cat_file(f"{self.bucket}/ready") == b"yes"


@contextmanager
def gateway(folder):
    """A Dask Gateway server that runs clusters as local processes. Gives the dask settings that a hub would.

    Its one cluster option is `threads`, and its workers inherit none of the test's environment.
    """
    pytest.importorskip("dask_gateway")  # now, or leaving `dask.config.set` would take its defaults away
    public, private = free_ports(2)
    environment = {"PYTHONPATH": str(TESTS), "AWS_EC2_METADATA_DISABLED": "true"}
    Path(folder, "gateway.py").write_text(f"""
from dask_gateway_server.options import Integer, Options
c.DaskGateway.address = "127.0.0.1:{private}"
c.Proxy.address = "127.0.0.1:{public}"
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.UnsafeLocalBackend.clusters_directory = {str(folder)!r}
threads = Integer("threads", 1, min=1, max=2)
c.Backend.cluster_options = Options(threads, handler=lambda options: dict(worker_threads=options.threads))
c.ClusterConfig.environment = {environment!r}
c.ClusterConfig.scheduler_cmd = ["dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["dask", "worker"]
c.ClusterConfig.adaptive_period = 0.5
""")
    command = [program("dask-gateway-server"), "--config", Path(folder, "gateway.py")]
    with background(command, Path(folder, "log"), cwd=folder, env=os.environ | {"PATH": PATH}):
        import requests

        address = f"http://127.0.0.1:{public}"
        wait_for(lambda: requests.get(f"{address}/api/health", timeout=5).ok, "Dask Gateway")
        yield {"gateway.address": address}


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server
