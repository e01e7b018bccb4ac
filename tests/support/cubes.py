"""Small synthetic cubes and files for the tests of the cube tools."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from affine import Affine

from landloom.plan import Plan, digest
from landloom.read.arrays import as_plan

UTM = "EPSG:32631"
WEST, NORTH = 500_000, 5_600_000


def cube(start=None, freq="MS", *, pixel=10, west=WEST, north=NORTH, crs=UTM, **layers):
    """A Dataset of [y, x] or [time, y, x] arrays."""
    height, width = next(iter(layers.values())).shape[-2:]
    coords = {"y": north - pixel * (np.arange(height) + 0.5), "x": west + pixel * (np.arange(width) + 0.5)}
    if start is not None:
        steps = max(len(values) for values in layers.values() if values.ndim == 3)
        coords["time"] = pd.date_range(start, periods=steps, freq=freq)
    variables = {name: (("time", "y", "x")[-values.ndim :], values) for name, values in layers.items()}
    return xr.Dataset(variables, coords, {"crs": crs})


def noise(*shape, gaps=0.0, seed=0):
    generator = np.random.default_rng(seed)
    values = generator.random(shape, np.float32)
    values[generator.random(shape) < gaps] = np.nan
    return values


def tif(path, values, *, pixel=10, west=WEST, north=NORTH, crs=UTM, names=(), scale=1, transform=None, **profile):
    values = values.reshape(-1, *values.shape[-2:])
    count, height, width = values.shape
    transform = transform or Affine(pixel, 0, west, 0, -pixel, north)
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **profile) as file:
        file.write(values)
        file.scales = [scale] * count
        if names:
            file.descriptions = names
    return path


def tiled(dataset, tile):
    """The plan of a cube, with this tile size."""
    plan = as_plan(dataset)
    plan.tile = tile
    return plan


@dataclass(eq=False, kw_only=True)
class Watched(Plan):
    """A plan that, like a composite, computes its variables together. `runs` lists the tasks that ran."""

    inner: Plan
    runs: list = field(default_factory=list)

    def task(self, step, window, names):
        return partial(self.run, step, window, tuple(names))

    def run(self, step, window, names):
        self.runs.append((step, window, names))
        return self.inner.task(step, window, names)()

    def fingerprint(self, step, window):
        return digest(self.inner.task(step, window, list(self.variables))())


def watched(dataset, tile=1024):
    inner = as_plan(dataset)
    fields = {name: getattr(inner, name) for name in ("grid", "variables", "coords", "step_dim", "attrs")}
    return Watched(inner=inner, tile=tile, **fields)
