"""How many threads and how much memory this process may use. No result depends on any of it."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import dask.config
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

MEGABYTE = 2**20


def threads() -> int:
    """Tasks that compute at once here: a worker's threads, dask's `num_workers` setting, or else the usable cores."""
    worker = current_worker()
    return worker.state.nthreads if worker else int(dask.config.get("num_workers", None) or CPU_COUNT)


def concurrent_tasks(remote: bool) -> int:
    """Tasks that run at once on this process's own threads. Those that read over a network spend time waiting."""
    return 2 * threads() + 2 if remote else threads()


def process_memory() -> int:
    """Bytes that this process may hold: a worker's limit, dask's `landloom.memory` setting, or all there is."""
    worker = current_worker()
    limit = worker.memory_manager.memory_limit if worker else None
    return parse_bytes(limit or dask.config.get("landloom.memory", None) or _machine_memory())


def task_memory() -> int:
    """Bytes of pixels that one task may hold. A task that needs more works through its tile in parts."""
    chosen = dask.config.get("landloom.task_memory", None)
    return parse_bytes(chosen) if chosen else min(1024 * MEGABYTE, process_memory() // (4 * threads()))


def cache_memory(memory: int | None = None) -> int:
    """Bytes of decoded blocks that this process, or one with `memory` bytes, keeps for neighbouring tiles."""
    return min(384 * MEGABYTE, (memory or process_memory()) // 10)


def gdal_cache_memory(memory: int | None = None) -> int:
    """Bytes for GDAL's own block cache, which would otherwise take a twentieth of the machine in every worker."""
    return cache_memory(memory) // 4


def current_worker() -> Any:
    """The dask worker whose task is running in this thread, if any."""
    distributed = sys.modules.get("distributed")
    try:
        return distributed.get_worker() if distributed else None
    except (ValueError, AttributeError):  # not in a task, or distributed is half imported
        return None


@cache
def _machine_memory() -> int:
    groups = [Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")]
    stated = [path.read_text().strip() for path in groups if os.access(path, os.R_OK)]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in stated if limit.isdigit())])
