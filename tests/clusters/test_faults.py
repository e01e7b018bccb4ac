"""Each fault once. benchmarks/faults.py runs more rounds, with several faults at a time."""

import pytest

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
