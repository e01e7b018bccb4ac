"""Workers whose environment really lacks landloom, or has another version of it."""

import logging
import os
import shutil
import sys
import sysconfig
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import landloom as ll
from landloom.clusters.running import run
from landloom.lazy import lazy_cube
from support import jobs
from support.services import TESTS, background


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        yield client


@contextmanager
def worker(client, folder, version):
    """A worker with all the libraries of this environment, and that version of landloom or none."""
    packages = folder / "packages"
    packages.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "landloom" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    if version:
        shutil.copytree(Path(ll.__file__).parent, packages / "landloom")
        with open(packages / "landloom/__init__.py", "a") as source:
            print(f"__version__ = {version!r}", file=source)
        (packages / f"landloom-{version}.dist-info").mkdir()
        (packages / f"landloom-{version}.dist-info/METADATA").write_text(f"Name: landloom\nVersion: {version}\n")
    command = [sys.executable, "-S", "-m", "dask", "worker", client.scheduler.address, "--no-nanny", "--nthreads=1"]
    command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    with background(command, folder / "log", cwd=folder, env=os.environ | {"PYTHONPATH": f"{packages}:{TESTS}"}):
        yield


@pytest.mark.parametrize(("version", "message"), [(None, "does not have landloom"), ("0.0.9", "has landloom 0.0.9")])
def test_a_wrong_worker_gives_one_clear_error_before_any_work(client, tmp_path, version, message):
    with worker(client, tmp_path, version), pytest.raises(ll.LandloomError, match=f"{message}.*=={ll.__version__}"):
        list(run([("tile", partial(jobs.touch_slowly, tmp_path, "tile", 0))]))
    assert not (tmp_path / "tile.began").exists()


def test_a_cube_that_xarray_made_is_checked_too(client, tmp_path):
    with worker(client, tmp_path, None), pytest.raises(ll.LandloomError, match="does not have landloom"):
        ll.write(lazy_cube(jobs.ramp(32, 32)) + 1, tmp_path / "out.zarr")


def test_a_wrong_worker_that_joins_after_the_check_does_no_work(client, tmp_path, monkeypatch):
    monkeypatch.setattr("landloom.clusters.workers.check_versions", lambda client: None)
    with worker(client, tmp_path, "0.0.9"), pytest.raises(ll.LandloomError, match=r"has landloom 0\.0\.9"):
        list(run([("tile", partial(jobs.touch_slowly, tmp_path, "tile", 0))]))
    assert not (tmp_path / "tile.began").exists()


def test_a_job_with_nothing_to_do_waits_for_no_worker(client):
    assert list(run([])) == []
