"""Dry runs, and the refusal of jobs that cannot be done."""

import dask
import numpy as np
import pytest

import landloom as ll
from landloom.lazy import lazy_cube
from landloom.plan import Cost
from landloom.store.estimate import SAMPLED_TASKS, refuse_impossible
from support.jobs import Ramp, ramp


def test_a_dry_run_counts_the_job_and_runs_no_task(tmp_path):
    cube = lazy_cube(ramp(40, 50, steps=3, log=tmp_path / "log", attrs={"scenes": 7200}))
    with ll.cluster("threads", workers=2):
        estimate = ll.dry_run(cube)
    assert (estimate.tasks, estimate.scenes, estimate.threads) == (3 * 3 * 4, 7200, 2)
    assert estimate.written_bytes == cube["ramp"].nbytes
    assert estimate.read_bytes == 2 * cube["ramp"].size
    assert estimate.task_memory_bytes == 4 * 16 * 16
    assert not (tmp_path / "log").exists()
    for fact in ("50 × 40 pixels of 10 m, EPSG:32654", "7,200", "36 (tiles: 12, steps: 3)", "23.44 kiB"):
        assert fact in str(estimate)


def test_a_cube_from_elsewhere_has_a_dry_run_too():
    cube = lazy_cube(ramp(40, 50, steps=2)) * np.float32(2)
    assert ll.dry_run(cube).written_bytes == cube["ramp"].nbytes


def test_a_continent_is_estimated_from_a_sample(monkeypatch):
    asked = []

    def western_half(plan, step, window):
        asked.append(window)
        return Cost(read_bytes=1000 * (window.col < 256 * 1024))

    monkeypatch.setattr(Ramp, "cost", western_half)
    estimate = ll.dry_run(ramp(512 * 1024, 512 * 1024, steps=12, tile=1024))
    assert len(asked) == SAMPLED_TASKS
    assert estimate.read_bytes == pytest.approx(500 * 12 * 512**2, rel=0.05)


@pytest.mark.parametrize("check", [refuse_impossible, ll.dry_run])
def test_a_resolution_in_the_wrong_unit_is_refused(check):
    with pytest.raises(ll.InputError, match=r"limit is 50,000,000.*units of the CRS"):
        check(ramp(10**9, 10**9, tile=1024))


@pytest.mark.parametrize("check", [refuse_impossible, ll.dry_run])
def test_a_task_larger_than_the_memory_is_refused(check):
    plan = ramp(32, 32, task_cost=Cost(memory_bytes=3 * 2**30))
    with dask.config.set({"landloom.memory": "2GiB"}), pytest.raises(ll.InputError, match=r"3\.00 GiB.*2\.00 GiB"):
        check(plan)
