"""Jobs on worker processes. Most tests share one cluster that the user made, with a Client of their own."""

import itertools
import logging
import os
import platform
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_client

import landloom as ll
from landloom import limits
from landloom.clusters import submitting
from landloom.clusters.running import active_client, run
from landloom.clusters.sharing import Shared
from landloom.clusters.workers import _is_private
from landloom.plan import Cost
from support import jobs
from support.archives import write_tif
from support.services import free_ports, wait_for

GIB = 2**30
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
LOCAL |= {"threads_per_worker": 1, "memory_limit": GIB}


@pytest.fixture(scope="module")
def pool():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1, "distributed.nanny.pre-spawn-environ": {}}),
        LocalCluster(n_workers=2, **LOCAL) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(pool):
    with Client(pool) as client:
        client.wait_for_workers(2)
        yield client


def result_of(job):
    [(_, result)] = run([(None, job)])
    return result


def leftovers(pool):
    return [*pool.scheduler.tasks, *(name for name in pool.scheduler.worker_plugins if name.startswith("landloom"))]


def test_the_scheduler_sees_only_a_window_of_a_long_job_and_nothing_stays(client, pool, monkeypatch):
    monkeypatch.setattr(submitting, "LEAST_WINDOW", 24)
    drawn, results = [], {}
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def lazily():
        for number in range(3000):
            drawn.append(number)
            yield number, partial(jobs.square, number)

    for number, result in run(lazily()):
        assert len(drawn) - len(results) <= 32 * submitting.MOST_JOBS_PER_PARCEL
        results[number] = result
    assert results == {number: number**2 for number in range(3000)}
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) - before < 1000
    wait_for(lambda: not leftovers(pool), "the scheduler to forget the job")
    assert set(client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values()) == {0}


def test_slow_jobs_that_follow_quick_ones_are_spread_over_the_workers(client, tmp_path, monkeypatch):
    monkeypatch.setattr(submitting, "LEAST_WINDOW", 0)
    shared = Shared(jobs.Weights(tmp_path / "log"))
    seconds = [0] * 200 + [0.25] * 8
    results = list(run((number, partial(jobs.weigh, shared, number, wait)) for number, wait in enumerate(seconds)))
    assert sorted((number, value) for number, (_, value) in results) == [(n, n) for n in range(208)]
    assert len({pid for number, (pid, _) in results if seconds[number]}) == 2


def test_threads_can_be_chosen_while_a_client_is_active(client):
    assert active_client() is client
    with ll.cluster("threads"):
        assert result_of(os.getpid) == os.getpid()
    assert result_of(os.getpid) != os.getpid()


def test_jobs_inside_a_job_stay_on_its_worker(client):
    def outer():
        get_client()
        return os.getpid(), list(run([("inner", os.getpid)]))

    pid, inner = result_of(outer)
    assert inner == [("inner", pid)]


def test_an_error_keeps_its_type_and_nothing_runs_after_it_is_raised(client, pool, tmp_path):
    slow = [(name, partial(jobs.touch_slowly, tmp_path, name, 0.3)) for name in range(200)]
    slow.insert(3, ("bad", partial(jobs.fail_once_begun, tmp_path, ll.ReadError("b04.tif is gone"))))
    yielded = []
    with pytest.raises(ll.ReadError, match=r"b04\.tif"):
        yielded.extend(run(slow))
    began, ended = ({path.stem for path in tmp_path.glob(f"*.{stage}")} for stage in ("began", "ended"))
    assert began == ended
    assert yielded and len(began) < 100
    wait_for(lambda: not leftovers(pool), "the scheduler to forget the job")


def test_a_job_is_not_printed_in_the_logs_when_it_fails(client, pool):
    client.run(lambda: logging.getLogger("distributed.worker").setLevel(logging.INFO))
    with pytest.raises(TypeError):
        result_of(partial(jobs.square, 1, secret="hunter2"))
    logs = str(client.get_worker_logs())
    assert "Compute Failed" in logs and "hunter2" not in logs


def test_a_killed_worker_costs_nothing_and_its_successor_gets_the_shared_value_once(client, tmp_path, monkeypatch):
    shared, results = Shared(jobs.Weights(tmp_path / "log")), {}
    monkeypatch.setattr(submitting, "LEAST_WINDOW", 0)
    before = set(client.run(os.getpid).values())

    def until_a_newcomer_has_worked():
        for number in range(100_000):
            if {pid for pid, _ in results.values()} - before:
                return
            yield number, partial(jobs.weigh, shared, number, 0.005)

    for number, result in run(until_a_newcomer_has_worked()):
        if not results:
            os.kill(result[0], signal.SIGKILL)
        results[number] = result
    assert {number: value for number, (_, value) in results.items()} == {n: n for n in range(len(results))}
    deliveries = (tmp_path / "log").read_text().split()
    assert len(deliveries) == len(set(deliveries)) == 3


def test_a_shared_value_works_in_the_users_own_graph(pool, tmp_path):
    lazy = dask.delayed(jobs.weigh)(Shared(jobs.Weights(tmp_path / "log")), 7)
    assert lazy.compute() == (os.getpid(), 7)
    with Client(pool):
        pid, value = lazy.compute()
    assert value == 7 and pid != os.getpid()


def test_a_tile_that_kills_its_workers_is_reported_with_the_way_out(client):
    with pytest.raises(ll.LandloomError, match=r"2 workers died.*more memory"):
        result_of(jobs.die)


def test_workers_that_stay_paused_end_the_job_instead_of_hanging_it(client, monkeypatch):
    def pause_above(share):
        client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", share))

    def lazily():
        for number in range(10_000):
            if number == 2 * submitting.LEAST_WINDOW:
                pause_above(0.001)
            yield number, partial(jobs.square, number)

    monkeypatch.setattr(submitting, "PATIENCE_SECONDS", 0.3)
    try:
        with pytest.raises(ll.LandloomError, match="Every worker has paused"):
            list(run(lazily()))
    finally:
        pause_above(0.8)


def test_workers_are_bounded_and_lent_the_clients_keys_for_the_job_only(client, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "lent")
    monkeypatch.setenv("UNRELATED_SECRET", "kept")
    with dask.config.set({"landloom.task_memory": "12MiB"}):
        seen = result_of(jobs.surroundings)
    assert (seen["threads"], seen["library_threads"], seen["memory"]) == (1, {1}, GIB)
    assert (seen["task_memory"], seen["cache_memory"]) == (12 * limits.MEGABYTE, GIB // 10)
    assert seen["gdal_cache"] == GIB // 40
    assert seen["environment"]["AZURE_STORAGE_ACCOUNT_KEY"] == "lent"
    assert "UNRELATED_SECRET" not in seen["environment"]
    assert "AZURE_STORAGE_ACCOUNT_KEY" not in client.submit(jobs.surroundings, pure=False).result()["environment"]


def test_a_workers_memory_levels_off_within_its_share_over_500_files(client, tmp_path):
    first = write_tif(tmp_path / "first.tif", np.full((1024, 1024), 7, "u2"), blockxsize=1024, blockysize=1024)
    hrefs = [str(tmp_path / f"{number}.tif") for number in range(500)]
    for href in hrefs:
        os.link(first, href)
    sizes = result_of(partial(jobs.memory_while_reading, hrefs))
    assert sizes[-1] - sizes[0] < GIB / 10 + 48 * limits.MEGABYTE  # of the 1000 MB that were decoded


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="dask only tunes glibc's allocator")
def test_a_worker_reuses_freed_memory_during_a_job_and_gives_it_back_after():
    settings = {"distributed.nanny.pre-spawn-environ": {"MALLOC_TRIM_THRESHOLD_": 65536}}  # dask's default
    with dask.config.set(settings), LocalCluster(n_workers=1, **LOCAL) as cluster, Client(cluster) as client:
        usual = client.submit(jobs.page_faults_of_temporaries).result()
        assert result_of(jobs.page_faults_of_temporaries) < usual / 10
        result_of(jobs.use_a_buffer)
        assert client.submit(jobs.spare_buffers).result() == 0


def test_workers_that_cannot_see_the_store_are_refused(client):
    with pytest.raises(ll.InputError, match="worker"):
        ll.write(jobs.ramp(32, 32), "memory://unshared.zarr")
    with pytest.raises(ll.InputError):
        ll.open("memory://unshared.zarr")


def test_a_job_that_is_stopped_midway_skips_its_finished_tiles_next_time(client, tmp_path, monkeypatch):
    plan, checks = jobs.ramp(128, 128, log=tmp_path / "log", seconds=0.02), itertools.count()

    def interrupt(lease):
        if threading.current_thread() is threading.main_thread() and next(checks) == 20:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("landloom.store.lease._OsLock.check", interrupt)
        ll.write(plan, tmp_path / "out.zarr")
    before = plan.log.read_text()
    time.sleep(0.2)
    assert plan.log.read_text() == before, "Tiles were still being computed after `write` had returned."
    written = ll.write(plan, tmp_path / "out.zarr")
    assert written.kept >= 20 and written.tiles == plan.log.read_text().count("\n") - before.count("\n")
    np.testing.assert_array_equal(ll.open(tmp_path / "out.zarr")["ramp"], plan.expected())


def test_keys_that_change_inside_a_cluster_block_reach_the_next_job(pool, monkeypatch):
    with ll.cluster(pool.scheduler_address):
        for key in ("first", "renewed"):
            monkeypatch.setenv("PC_SDK_SUBSCRIPTION_KEY", key)
            assert result_of(partial(os.getenv, "PC_SDK_SUBSCRIPTION_KEY")) == key


def test_a_workers_own_keys_are_not_mixed_with_the_clients(client, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "the client's")
    client.run(lambda: os.environ.update(AZURE_STORAGE_ACCOUNT_NAME="own"))
    environment = result_of(jobs.surroundings)["environment"]
    client.run(lambda: os.environ.pop("AZURE_STORAGE_ACCOUNT_NAME"))
    assert environment["AZURE_STORAGE_ACCOUNT_NAME"] == "own" and "AZURE_STORAGE_ACCOUNT_KEY" not in environment


def test_keys_are_lent_only_over_private_links():
    assert all(map(_is_private, ["tls://10.0.0.5:1", "gateway://hub:443/a", "tcp://localhost:1", "tcp://[::1]:1"]))
    assert not any(map(_is_private, ["tcp://10.0.0.5:8786", "tcp://scheduler.dask:8786", "ws://10.0.0.5:1"]))


def test_memory_is_judged_by_the_workers(client):
    assert ll.dry_run(jobs.ramp(64, 64)).threads == 1
    with pytest.raises(ll.InputError, match=r"a worker has 1\.00 GiB"):
        ll.dry_run(jobs.ramp(64, 64, task_cost=Cost(memory_bytes=2 * GIB)))


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_borrowed_cluster_is_left_running(pool, error):
    with pytest.raises(error), ll.cluster(pool.scheduler_address):
        raise error
    assert active_client() is None and not leftovers(pool)
    with ll.cluster(pool.scheduler_address.removeprefix("tcp://")):
        assert result_of(os.getpid) != os.getpid()


def test_an_address_where_nothing_answers():
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(ll.LandloomError, match="No dask scheduler answers"), ll.cluster(address, timeout=0.3):
        pass


def test_a_script_with_no_main_guard_uses_jax_then_workers_with_one_jax_thread_and_leaves_none(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import os, psutil, signal, time, landloom as ll
from landloom.clusters.running import run
from support.jobs import multiply_with_jax

print("once")
os.setpgid(0, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
assert multiply_with_jax(600)[0] == 600
del os.environ["PJRT_NPROC"]
try:
    with ll.cluster("local", workers=(0, 1)):
        [(_, (pid, result))] = run([(0, lambda: (os.getpid(), multiply_with_jax(600)))])
        os.killpg(0, signal.SIGINT)  # as Ctrl-C does
        time.sleep(60)
except KeyboardInterrupt:
    print(result[0], result[1] <= 1, psutil.pid_exists(pid))
""")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], env=environment, text=True, capture_output=True, timeout=300)
    assert (done.stdout, done.stderr) == ("once\n600.0 True False\n", "")
