"""Large arrays whose memory is used again.

The allocator hands freed megabytes straight back to the system, which then has to map and zero them for the next
tile. That was a fifth of a composite's time.
"""

import math
import threading
import weakref
from typing import Any

import numpy as np

ALIGNMENT = 64  # jax on a CPU uses a NumPy array in place if it starts at a multiple of this, and copies it if not

_LEAST_KEPT = 2**17
_most_spare = 512 * 2**20
_spare: list[np.ndarray] = []  # the oldest first
_lock = threading.RLock()  # the collector may return a buffer while this thread is taking one


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty`, aligned for jax. Its memory is kept for the next call once the array and all its views are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    kept = size >= _LEAST_KEPT
    memory = _take(size) if kept else None
    if memory is None:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        memory = memory[-memory.ctypes.data % ALIGNMENT :][:size]
    array = np.frombuffer(memory.data, dtype)  # through a memoryview, so that views refer to this array
    if kept:
        weakref.finalize(array, _give, memory).atexit = False
    return array.reshape(shape)


def keep_at_most(size: int) -> int:
    """Set how many spare bytes may be kept, and return the limit that held before."""
    global _most_spare
    before, _most_spare = _most_spare, size
    return before


def release() -> None:
    with _lock:
        _spare.clear()


def _take(size: int) -> np.ndarray | None:
    with _lock:
        for number in reversed(range(len(_spare))):  # the latest is the likeliest to be in the CPU's cache
            if number < len(_spare) and _spare[number].size == size:
                return _spare.pop(number)
    return None


def _give(memory: np.ndarray) -> None:
    with _lock:
        _spare.append(memory)
        while sum(map(len, _spare)) > _most_spare:
            _spare.pop(0)
