"""Each fault once. benchmarks/faults.py runs more rounds, with several faults at a time."""

import gc
import socket
import threading
from contextlib import suppress

import dask
import pytest

from landloom.store.folder import Folder, as_os_errors
from support import faults


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with faults.rig(tmp_path_factory.mktemp("faults")) as rig:
        yield rig


def test_a_job_outlives_a_worker_and_failed_reads(rig):
    report = rig.round(1, ["kill a worker", "fail reads"], "local", "disk")
    assert report.failed_reads > 5 and report.redone == 0


def test_a_job_that_loses_a_worker_and_then_its_client_resumes(rig):
    report = rig.round(2, ["kill a worker", "kill the client"], "local", "disk")
    assert report.kept and report.redone


def test_a_job_resumes_once_the_disk_has_room(rig):
    assert rig.round(3, ["fill the disk"], "threads", "disk").redone


def test_a_job_resumes_after_s3_restarts_and_its_client_is_killed(rig, s3, monkeypatch):
    monkeypatch.setattr(rig, "s3", s3)
    monkeypatch.setattr("landloom.store.lease.SILENCE_SECONDS", 2.0)
    assert rig.round(4, ["restart S3", "kill the client"], "threads", "s3").redone


def test_a_server_that_hangs_up_on_uploads_gives_one_error_and_no_tracebacks(caplog):
    def hang_up():
        with suppress(OSError):
            while True:
                server.accept()[0].close()

    with socket.create_server(("127.0.0.1", 0), backlog=500) as server, dask.config.set({"landloom.retries": 0}):
        threading.Thread(target=hang_up, daemon=True).start()
        options = {"key": "a", "secret": "b", "endpoint_url": f"http://127.0.0.1:{server.getsockname()[1]}"}
        folder = Folder("s3://bucket/store", options | {"config_kwargs": {"retries": {"max_attempts": 0}}})
        folder.resolve()[0].retries = 1
        with pytest.raises(OSError), as_os_errors():
            folder.put({str(number): b"chunk" for number in range(100)})
        gc.collect()
    assert "never retrieved" not in caplog.text
