"""The sliding window on threads."""

import os
import pickle
import re
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import dask
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landloom as ll
from landloom import limits
from landloom.clusters.opening import Size, parse_size
from landloom.clusters.running import run
from landloom.clusters.sharing import Shared, pack, unpack
from support import jobs
from support.kubernetes import Kubernetes
from support.services import free_ports


@given(count=st.integers(0, 60), threads=st.integers(1, 5))
def test_every_job_gives_its_result_once_and_few_are_drawn_ahead(count, threads):
    drawn, results = [], []

    def lazily():
        for number in range(count):
            drawn.append(number)
            yield number, partial(jobs.square, number)

    with ll.cluster("threads", workers=threads):
        for result in run(lazily()):
            assert len(drawn) - len(results) <= 2 * threads
            results.append(result)
    assert sorted(results) == [(number, number**2) for number in range(count)]


def test_jobs_start_in_the_order_given():
    started = []
    with ll.cluster("threads", workers=1):
        list(run((number, partial(started.append, number)) for number in range(50)))
    assert started == list(range(50))


@pytest.mark.parametrize(("remote", "together"), [(False, 3), (True, 8)])
def test_remote_jobs_get_more_threads(remote, together):
    meeting = threading.Barrier(together, timeout=60)

    def meet():
        meeting.wait()
        return threading.get_ident()

    with ll.cluster("threads", workers="3"):
        threads = {thread for _, thread in run(((number, meet) for number in range(4 * together)), remote=remote)}
    assert len(threads) == together


@pytest.mark.parametrize("error", [ll.ReadError("gone"), KeyboardInterrupt()])
def test_an_error_stops_the_rest_after_running_jobs_have_ended_and_been_yielded(tmp_path, error):
    slow = [(name, partial(jobs.touch_slowly, tmp_path, name, 0.2)) for name in range(50)]
    yielded = set()
    with ll.cluster("threads", workers=2), pytest.raises(type(error)):
        for name, _ in run([("bad", partial(jobs.fail_once_begun, tmp_path, error)), *slow]):
            yielded.add(str(name))
    began, ended = ({path.stem for path in tmp_path.glob(f"*.{stage}")} for stage in ("began", "ended"))
    assert began == ended == yielded
    assert 1 <= len(began) <= 3


def test_a_failure_to_draw_the_next_job_loses_no_result(tmp_path):
    def lazily():
        yield "first", partial(jobs.touch_slowly, tmp_path, "first", 0.1)
        jobs.fail_once_begun(tmp_path, ll.InputError("no more"))

    results = run(lazily())
    assert next(results) == ("first", "first")
    with pytest.raises(ll.InputError):
        next(results)


def test_closing_early_waits_for_running_jobs(tmp_path):
    with closing(run((name, partial(jobs.touch_slowly, tmp_path, name, 0.05)) for name in range(1000))) as results:
        next(results)
    assert len(list(tmp_path.glob("*.began"))) == len(list(tmp_path.glob("*.ended"))) < 1000


def test_threads_need_no_distributed():
    script = """
import sys, landloom as ll
from landloom.clusters.running import run
with ll.cluster("threads", workers="2"):
    assert list(run([(1, int)])) == [(1, 0)]
assert "distributed" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_shared_value_travels_with_an_ordinary_pickle_but_not_with_a_packed_task():
    handle, left_out = Shared(bytes(100_000)), {}
    assert pickle.loads(pickle.dumps(handle)).get() == bytes(100_000)
    packed = pack(lambda: len(handle.get()), left_out)
    assert len(packed) < 2000
    assert unpack(packed, left_out)() == 100_000


@pytest.mark.parametrize(
    ("workers", "size"),
    [(4, Size(4, 4)), (" 4", Size(4, 4)), ("0:8", Size(0, 8)), ("2 : 40", Size(2, 40)), ([2, 3], Size(2, 3))],
)
def test_sizes(workers, size):
    assert parse_size(workers) == size


@pytest.mark.parametrize("workers", [0, -1, 2.5, True, "", "many", "8:2", "1:2:3", (1, None), 10**6, "9" * 5000])
def test_impossible_sizes_are_refused(workers):
    with pytest.raises(ll.InputError, match="MIN:MAX"):
        parse_size(workers)


@pytest.mark.parametrize(
    ("where", "options", "message"),
    [
        ("kubernets", {}, "Did you mean 'kubernetes'"),
        ("threads", {"workers": "2:4"}, "Give one number"),
        ("threads", {"memory": "1GB"}, "Threads take no memory"),
        ("local", {"memroy": "1GB"}, "Did you mean 'memory'"),
        ("local", {"memory": "lots"}, "amount of memory"),
        ("local", {"threads": 0}, "0 threads"),
        ("local", {"workers": 10_000}, "fewer workers"),
        ("tcp://127.0.0.1:1", {"workers": 4}, "sized by whoever started it"),
        ("gateway", {}, "DASK_GATEWAY__ADDRESS"),
        ("kubernetes", {}, "need an image"),
    ],
)
def test_a_cluster_that_cannot_be_had_is_refused_before_anything_starts(where, options, message, monkeypatch):
    monkeypatch.delenv("JUPYTER_IMAGE_SPEC", raising=False)
    pytest.importorskip("dask_gateway")
    unset = dask.config.set({"gateway.address": None, "landloom.image": None})
    with unset, pytest.raises(ll.InputError, match=message), ll.cluster(where, **options):
        pass


def test_a_kubernetes_api_that_does_not_answer(tmp_path):
    config = Kubernetes(tmp_path, free_ports(1)[0]).config
    config.write_text(re.sub(r"certificate-authority:\s+\S+", "insecure-skip-tls-verify: true", config.read_text()))
    script = "import landloom as ll; ll.cluster('kubernetes', image='any').__enter__()"
    env = os.environ | {"KUBECONFIG": str(config)}  # in a new process, since kr8s remembers its first configuration
    done = subprocess.run([sys.executable, "-c", script], env=env, text=True, capture_output=True)
    assert "LandloomError: The Kubernetes API cannot be used" in done.stderr


def test_budgets_follow_the_memory_and_the_threads():
    with dask.config.set({"landloom.memory": "1GiB"}), ll.cluster("threads", workers=4):
        assert limits.task_memory() == 64 * limits.MEGABYTE
        assert limits.cache_memory() + limits.gdal_cache_memory() <= 128 * limits.MEGABYTE
