"""Running the kernel over a window's observations, within a task's memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from landloom import limits
from landloom.cube.merging import Observation
from landloom.grid import Window
from landloom.kernels import buffers
from landloom.kernels.recipes import NETWORK_DEPTHS, Recipe, padded_depth
from landloom.plan import Pixels
from landloom.read.pixels import Plane

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Reducer:
    recipe: Recipe
    names: tuple[str, ...]  # of its outputs
    usual_depth: int = 1  # a small job pads every stack to this, since compiling would cost more than the padding

    def held_bytes(self, depth: int, itemsize: int) -> int:
        """Bytes for each pixel of the observations that are held at once."""
        return max(1, depth) * (len(self.recipe.bands) * itemsize + 2)

    def reduce(
        self, observe: Callable[[Window], Sequence[Observation]], window: Window, parts: Iterable[Window]
    ) -> Pixels:
        results = {name: buffers.empty(window.shape, np.float32) for name in self.names}
        results["count"] = buffers.empty(window.shape, np.uint16)
        for part in parts:
            self._reduce_part(observe(part), [result[part.within(window)] for result in results.values()])
        return results

    def _reduce_part(self, observations: Sequence[Observation], results: list[np.ndarray]) -> None:
        if not observations:
            for result in results:
                result[:] = np.nan if result.dtype.kind == "f" else 0
            return
        from landloom.kernels.composite import composite  # only now, so that planning never starts jax

        bands = list(zip(*(observation.planes for observation in observations), strict=True))
        stored = [[plane and plane.values for plane in band] for band in bands]
        calibration = np.array([[_calibration(plane) for plane in band] for band in bands]).clip(-_LARGEST, _LARGEST)
        depth = padded_depth(max(len(observations), min(self.usual_depth, NETWORK_DEPTHS[-1])))
        clear = [observation.clear for observation in observations]
        composite(self.recipe, stored, clear, calibration.astype(np.float32).transpose(0, 2, 1), depth, results)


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
