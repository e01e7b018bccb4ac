import threading

import dask
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landloom.spreading import counted, spread


@given(st.integers(0, 200), st.integers(1, 40), st.integers(1, 16))
def test_the_slices_cover_everything_once_and_in_order(count, least, threads):
    with dask.config.set(num_workers=threads), counted():
        parts = spread(lambda part: list(range(count))[part], count, least)
    assert [number for part in parts for number in part] == list(range(count))
    assert len(parts) == 1 or (len(parts) <= threads and min(map(len, parts)) >= least)


def test_running_tasks_share_the_threads():
    def threads_used():
        return len(spread(lambda part: threading.get_ident(), 100))

    with dask.config.set(num_workers=4):
        assert threads_used() == 1
        with counted():
            assert threads_used() == 4
            with counted():
                assert threads_used() == 2


def test_an_error_in_a_borrowed_thread_reaches_the_task():
    with dask.config.set(num_workers=2), counted(), pytest.raises(ZeroDivisionError):
        spread(lambda part: 1 / (part.stop - 10), 10)
