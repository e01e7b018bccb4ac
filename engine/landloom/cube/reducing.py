"""Running the kernel over a window's observations, within a task's memory."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from odc.geo.geobox import GeoBox

from landloom import _importing, limits
from landloom.cube.merging import Observation
from landloom.grid import Window
from landloom.kernels import buffers
from landloom.kernels.recipes import CALL_PX, NETWORK_DEPTHS, Recipe, padded_depth
from landloom.plan import Pixels
from landloom.read.pixels import Plane
from landloom.spreading import spread

SMALL_JOB = 2**27  # output values, below which compiling a second depth costs more than padding to the first
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Reducer:
    recipe: Recipe
    names: tuple[str, ...]  # of its outputs
    usual_depth: int  # every stack is padded to at least this

    def held_bytes(self, depth: int, itemsize: int) -> int:
        """Bytes for each pixel of the observations that are held at once."""
        return max(1, depth) * (len(self.recipe.bands) * itemsize + 1)

    def reduce(
        self, observe: Callable[[Window], Sequence[Observation]], window: Window, parts: Iterable[Window]
    ) -> Pixels:
        results = {name: buffers.empty(window.shape, np.float32) for name in self.names}
        results["count"] = buffers.empty(window.shape, np.uint16)
        for part in parts:
            planes = [result[part.within(window)] for result in results.values()]
            spread(partial(self._reduce_rows, observe(part), planes), part.height, -(-CALL_PX // part.width))
        return results

    def _reduce_rows(self, observations: Sequence[Observation], results: list[np.ndarray], rows: slice) -> None:
        results = [result[rows] for result in results]
        if not observations:
            for result in results:
                result[:] = np.nan if result.dtype.kind == "f" else 0
            return
        bands = list(zip(*(observation.planes for observation in observations), strict=True))
        stored = [[plane and plane.values[rows] for plane in band] for band in bands]
        calibration = np.array([[_calibration(plane) for plane in band] for band in bands]).clip(-_LARGEST, _LARGEST)
        depth = padded_depth(max(len(observations), min(self.usual_depth, NETWORK_DEPTHS[-1])))
        clear = [observation.clear[rows] for observation in observations]
        _kernel()(self.recipe, stored, clear, calibration.astype(np.float32).transpose(0, 2, 1), depth, results)


def make_reducer(recipe: Recipe, names: Iterable[str], depths: Sequence[int], grid: GeoBox) -> Reducer:
    """The reducer of a job whose periods have so many passes each."""
    small = len(depths) * grid.height * grid.width * len(recipe.outputs) <= SMALL_JOB
    return Reducer(recipe, tuple(names), max(depths) if small else 1)


@cache
def _kernel() -> Callable[..., None]:
    """Imported on first use, so that planning never starts jax."""
    with _importing():
        from landloom.kernels.composite import composite

    return composite


@cache
def preload_kernel() -> None:
    """Import jax while the first tiles are fetched and decoded."""
    threading.Thread(target=_kernel).start()


def affordable_parts(window: Window, held_bytes: int) -> Iterable[Window]:
    """A window in bands of rows whose observations fit a task's memory, beside the bytes being fetched."""
    return window.bands(max(1, limits.task_memory() * 3 // 4 // held_bytes))


def _calibration(plane: Plane | None) -> tuple[float, ...]:
    if plane is None:
        return 0, 1, np.nan, 1, 0  # an empty range, so that nothing is valid
    asset = plane.asset
    return (
        asset.shift,
        asset.scale,
        np.nan if asset.nodata is None else asset.nodata,
        *(asset.valid or (-np.inf, np.inf)),
    )
