"""One writer at a time, on a disk and on object stores."""

import errno
import shutil
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

import landloom as ll
from landloom.store import lease as leases
from landloom.store.lease import lease
from support.jobs import ramp
from support.services import wait_for


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(leases, "SILENCE_SECONDS", 1.0)


@pytest.fixture(params=["disk", "disk without locks", "memory", "s3"])
def store(request, tmp_path, monkeypatch):
    if request.param == "s3":
        return request.getfixturevalue("s3").fs, f"landloom/{uuid.uuid4().hex}.zarr"
    if request.param == "disk without locks":

        def refuse(*arguments):
            raise OSError(errno.ENOSYS, "Function not implemented")

        monkeypatch.setattr("fcntl.flock", refuse)
    return fsspec.filesystem("memory" if request.param == "memory" else "file"), str(tmp_path / "out.zarr")


object_stores = pytest.mark.parametrize("store", ["memory", "s3"], indirect=True)


def fall_silent(held):
    """Stop the beats, as when the holder is killed or its laptop sleeps."""
    held.leaving.set()
    held.beating.join()


def test_a_second_job_is_refused_and_a_clean_end_leaves_nothing(store):
    fs, path = store
    with lease(fs, path) as held:
        with pytest.raises(ll.InputError, match="Another job is writing"), lease(fs, path):
            pass
        held.check()
    with pytest.raises(ZeroDivisionError), lease(fs, path):
        raise ZeroDivisionError
    assert not fs.glob(f"{path}/**/lease*")


def test_of_jobs_that_start_together_exactly_one_gets_the_store(store):
    together = threading.Barrier(4, timeout=60)

    def attempt(_):
        together.wait()
        try:
            with lease(*store):
                together.wait()
                return True
        except ll.InputError:
            together.wait()
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(attempt, range(4))) == 1


def test_a_second_write_cannot_touch_a_store_that_is_being_written(tmp_path):
    first, out = ramp(64, 64, log=tmp_path / "log", seconds=0.05), tmp_path / "out.zarr"
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(ll.write, first, out)
        wait_for(first.log.exists, "the first job to begin")
        with pytest.raises(ll.InputError, match="Another job is writing"):
            ll.write(ramp(8, 8), out, overwrite=True)
        writing.result()
    assert (ll.open(out)["ramp"] == first.expected()).all()


def test_a_killed_job_does_not_hold_a_disk_store(tmp_path):
    script = f"""
import fsspec, os
from landloom.store.lease import lease
with lease(fsspec.filesystem("file"), {str(tmp_path)!r}):
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with lease(fsspec.filesystem("file"), str(tmp_path)) as held:
        held.check()
    assert not list(tmp_path.rglob("lease*"))


def test_a_job_notices_that_its_folder_was_replaced(tmp_path):
    fs, path = fsspec.filesystem("file"), str(tmp_path / "out.zarr")
    with lease(fs, path) as first:
        shutil.rmtree(path)
        with lease(fs, path), pytest.raises(ll.LandloomError, match="took it over"):
            first.check()


@object_stores
def test_a_silent_job_is_replaced_and_stops_when_it_wakes(store):
    with lease(*store) as sleeper:
        fall_silent(sleeper)
        with lease(*store) as successor:
            with pytest.raises(ll.LandloomError, match="took it over"):
                sleeper.check()
            sleeper.release()
            successor._renew()
            successor.check()
    assert not store[0].glob(f"{store[1]}/**/lease*")


@object_stores
def test_a_sleeper_stops_even_if_its_successor_has_come_and_gone(store):
    with lease(*store) as sleeper:
        fall_silent(sleeper)
        with lease(*store):
            pass
        with lease(*store), pytest.raises(ll.LandloomError, match="took it over"):
            sleeper.check()


@object_stores
def test_a_pause_with_no_rival_costs_nothing(store):
    with lease(*store) as held:
        fall_silent(held)
        held.renewed_at -= 3600
        held.check()
        assert not held.lost


def test_a_dead_jobs_last_beat_may_arrive_late(tmp_path):
    fs, path = fsspec.filesystem("memory"), str(tmp_path)
    with lease(fs, path) as dead:
        fall_silent(dead)
        threading.Timer(0.2, dead._renew).start()
        with lease(fs, path) as successor:
            successor.check()


def test_a_beat_that_lands_just_as_a_rival_moves_in_wins(tmp_path, monkeypatch):
    fs, path = fsspec.filesystem("memory"), str(tmp_path)
    await_silence = leases._Heartbeat._await_silence
    with lease(fs, path) as holder:
        fall_silent(holder)

        def then_beat(rival, number):
            last = await_silence(rival, number)
            holder._renew()
            return last

        monkeypatch.setattr(leases._Heartbeat, "_await_silence", then_beat)
        with pytest.raises(ll.InputError), lease(fs, path):
            pass
        holder._renew()
        holder.check()


def test_a_dead_holders_late_beat_is_cleared_away(monkeypatch):
    monkeypatch.setattr("landloom.store.lease.SILENCE_SECONDS", 0.1)
    fs, dead = fsspec.filesystem("memory"), "/late.zarr/_landloom/lease-0"
    fs.pipe_file(dead, b"a beat")
    with lease(fs, "/late.zarr"):
        fs.pipe_file(dead, b"its last beat")
    assert not fs.find("/late.zarr")
