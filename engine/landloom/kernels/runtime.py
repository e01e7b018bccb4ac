"""jax, set up for many tasks at once. Import this before the first computation, and compile with `jit`."""

import hashlib
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

# Dask's threads are the only parallelism. XLA would otherwise start a pool of all cores in every worker, and with
# asynchronous dispatch a pool of one would make the threads queue for it.
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_cpu_enable_async_dispatch", False)

PRECISION = jax.lax.Precision.HIGHEST  # for matrix products: by default GPUs round float32 to ten bits


def keep_compilations(folder: Path) -> None:
    """Reuse compiled kernels in later processes, unless jax's cache is set up already or the folder cannot be used."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        # One home directory may serve machines with different instruction sets, as on a hub.
        features = np.show_config(mode="dicts")["SIMD Extensions"]
        folder /= hashlib.sha256(f"{platform.machine()}{features}".encode()).hexdigest()[:12]
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


keep_compilations(Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "landloom", "kernels"))


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with the widest vectors that the CPU has. The result cannot be called from another jitted function."""
    return jax.jit(function, compiler_options={"xla_cpu_prefer_vector_width": 512}, **options)
