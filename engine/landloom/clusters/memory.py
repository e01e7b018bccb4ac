"""How a worker holds on to freed memory during a job, and gives it back afterwards."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from landloom import limits
from landloom.kernels import buffers
from landloom.read import blocks

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _USUAL_THRESHOLD = -1, -3, 128 * 1024  # as in glibc's malloc.h and mallopt(3)


@contextmanager
def reusing_memory(limit: int | None) -> Iterator[None]:
    """Keep freed memory for the next task, within a small share of a worker's `limit`.

    dask tells glibc to return every freed array to the system. Mapping them again took a quarter of a prediction.
    """
    spare, trim = limits.cache_memory(limit), os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    eager = trim.isdigit() and platform.libc_ver()[0] == "glibc"
    if eager:
        _set_thresholds(trim=spare // 8, mmap=min(spare // 16, 16 * limits.MEGABYTE))
    before = buffers.keep_at_most(spare)
    try:
        yield
    finally:
        blocks.release()
        buffers.release()
        buffers.keep_at_most(before)
        if eager:
            _set_thresholds(trim=int(trim), mmap=int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _USUAL_THRESHOLD)))


def _set_thresholds(*, trim: int, mmap: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM_THRESHOLD, trim)
    libc.mallopt(_MMAP_THRESHOLD, mmap)
