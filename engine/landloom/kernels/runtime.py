"""jax, set up for many tasks at once. Import this before the first computation, and compile with `jit`."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# Dask's threads are the only parallelism. XLA would otherwise start a pool of all cores in every worker, and with
# asynchronous dispatch a pool of one would make the threads queue for it.
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_cpu_enable_async_dispatch", False)

PRECISION = jax.lax.Precision.HIGHEST  # for matrix products: by default GPUs round float32 to ten bits
ALIGNMENT = 64  # jax on a CPU uses a NumPy array in place if it starts at a multiple of this, and copies it if not


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with the widest vectors that the CPU has. The result cannot be called from another jitted function."""
    return jax.jit(function, compiler_options={"xla_cpu_prefer_vector_width": 512}, **options)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty`, at an address where jax can use it without a copy."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
