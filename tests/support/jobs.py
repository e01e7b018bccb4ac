"""Small jobs and a small plan that worker processes can import."""

import os
import resource
import signal
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom import limits
from landloom.grid import Window
from landloom.kernels import buffers
from landloom.plan import Coordinate, Cost, Plan, Variable, digest


def square(number):
    return number * number


def fail(error):
    raise error


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def touch_slowly(folder, name, seconds):
    Path(folder, f"{name}.began").touch()
    time.sleep(seconds)
    Path(folder, f"{name}.ended").touch()
    return name


def fail_once_begun(folder, error):
    while not list(Path(folder).glob("*.began")):
        time.sleep(0.01)
    raise error


class Weights:
    """Leaves a line in a file for each process that unpickles it."""

    def __init__(self, log):
        self.log, self.values = log, np.arange(100_000)

    def __setstate__(self, state):
        self.__dict__ = state
        with open(self.log, "a") as log:
            print(os.getpid(), file=log)


def weigh(shared, index, seconds=0.0):
    time.sleep(seconds)
    return os.getpid(), int(shared.get().values[index])


def surroundings():
    from rasterio.env import get_gdal_config
    from threadpoolctl import threadpool_info

    return {
        "environment": dict(os.environ),
        "library_threads": {pool["num_threads"] for pool in threadpool_info()},
        "gdal_cache": get_gdal_config("GDAL_CACHEMAX"),
        "threads": limits.threads(),
        "memory": limits.process_memory(),
        "task_memory": limits.task_memory(),
        "cache_memory": limits.cache_memory(),
    }


def memory_while_reading(hrefs):
    """This process's resident bytes after reading each file."""
    from landloom.assets import Asset
    from landloom.read.pixels import read_values

    grid, sizes = ramp(1024, 1024).grid, []
    for href in hrefs:
        assert read_values([Asset(href)], grid, Window.whole(grid))[0, 0, 0] == 7
        sizes.append(psutil.Process().memory_info().rss)
    return sizes


def multiply_with_jax(size):
    """A product large enough for XLA to spread over its pool, and the number of threads in that pool."""
    from landloom.kernels.runtime import jit

    total = float(jit(lambda matrix: (matrix @ matrix).mean())(np.ones((size, size), "float32")))
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return total, sum("XLAEigen" in name for name in names)


@dataclass(eq=False, kw_only=True)
class Ramp(Plan):
    """A cube whose values say where they lie. Each task leaves a line in `log`, if there is one."""

    log: Path | None = None
    seconds: float = 0.0
    task_cost: Cost | None = None

    def task(self, step, window, names):
        return partial(_ramp_tile, step, window, self.log, self.seconds)

    def fingerprint(self, step, window):
        return digest(step, window)

    def cost(self, step, window):
        return self.task_cost or Cost(2 * window.size, 4 * window.size)

    def expected(self):
        rows, cols = np.indices(self.grid.shape)
        return np.stack([_ramp(step, rows, cols) for step in range(self.steps)])


def ramp(height, width, steps=1, tile=16, **options):
    days = np.datetime64("2023-01-01", "ns") + np.arange(steps) * np.timedelta64(1, "D")
    return Ramp(
        grid=GeoBox((height, width), Affine(10, 0, 399960, 0, -10, 4300020), "EPSG:32654"),
        variables={"ramp": Variable(("time",))},
        coords={"time": Coordinate(("time",), days)},
        step_dim="time",
        tile=tile,
        **options,
    )


def _ramp(step, rows, cols):
    return (step * 1_000_000 + rows * 1000 + cols).astype("float32")


def _ramp_tile(step, window, log, seconds):
    if log:
        with open(log, "a") as lines:
            print(os.getpid(), step, window.row, window.col, file=lines)
    time.sleep(seconds)
    return {"ramp": _ramp(step, *np.mgrid[window.slices])}


def page_faults_of_temporaries():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(100):
        [np.ones(2**20, np.uint8) for _ in range(8)]
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def use_a_buffer():
    buffers.empty((2**20,), np.uint8)
    assert spare_buffers()


def spare_buffers():
    return len(buffers._spare)
