"""How many threads and how much memory this process may use. No result depends on any of it."""

import os
from functools import cache
from pathlib import Path

import dask.config
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

MEGABYTE = 2**20


def threads() -> int:
    """Tasks that run at once here: dask's `num_workers` setting, or else the usable cores."""
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def process_memory() -> int:
    """Bytes that this process may hold: dask's `landloom.memory` setting, or else the machine's or container's."""
    return parse_bytes(dask.config.get("landloom.memory", None) or _machine_memory())


def task_memory() -> int:
    """Bytes of pixels that one task may hold. A task that needs more works through its tile in parts."""
    chosen = dask.config.get("landloom.task_memory", None)
    return parse_bytes(chosen) if chosen else min(1024 * MEGABYTE, process_memory() // (4 * threads()))


def cache_memory() -> int:
    """Bytes of decoded blocks that this process keeps for neighbouring tiles."""
    return min(384 * MEGABYTE, process_memory() // 10)


@cache
def _machine_memory() -> int:
    groups = [Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")]
    stated = [path.read_text().strip() for path in groups if os.access(path, os.R_OK)]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in stated if limit.isdigit())])
