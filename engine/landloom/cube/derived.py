"""Layers that features can be made from besides the rasters' own: neighbourhood means and coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyproj
from odc.geo.geobox import GeoBox

from landloom.cube.peeking import is_decibels
from landloom.cube.subsets import derived_fields
from landloom.errors import InputError
from landloom.grid import Window, centres
from landloom.kernels.neighbourhoods import box_mean, to_decibels, to_power
from landloom.plan import Cost, Pixels, Plan, Task, Variable, derived_fingerprint, digest
from landloom.read.conventions import as_float
from landloom.read.series import SeriesPlan, SeriesTask, series_task

PLACES = ("easting", "northing", "lon", "lat")


class Box(NamedTuple):
    """A layer's mean over squares of `size` pixels. Size 1 is the layer itself."""

    layer: str
    variable: Variable
    size: int = 1
    decibels: bool = False


@dataclass(eq=False, kw_only=True)
class NeighbourhoodPlan(SeriesPlan):
    """A plan's layers and their neighbourhood means, which share one read."""

    source: Plan
    boxes: dict[str, Box]

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        boxes = {name: self.boxes[name] for name in names}
        held = self._held(window, boxes)
        task = series_task(self.source, steps, held, list(dict.fromkeys(box.layer for box in boxes.values())))
        return partial(_box_means, task, boxes, held, window)

    def fingerprint(self, step: int, window: Window) -> str | None:
        boxes = [(box.layer, box.size, box.decibels) for box in self.boxes.values()]
        return derived_fingerprint(boxes, [self.source.fingerprint(step, self._held(window, self.boxes))])

    def cost(self, step: int, window: Window) -> Cost:
        return self.source.cost(step, self._held(window, self.boxes))

    def _held(self, window: Window, boxes: Mapping[str, Box]) -> Window:
        return window.padded(max(box.size for box in boxes.values()) // 2).overlap(Window.whole(self.grid)) or window


def with_neighbourhoods(plan: Plan, sizes: Mapping[str, Sequence[int]]) -> Plan:
    """The plan with `NAME_mean3` and so on after each layer that has sizes."""
    if not sizes:
        return plan
    boxes = {}
    for layer, variable in plan.variables.items():
        boxes[layer] = Box(layer, variable)
        if layer in sizes and "flag_values" in variable.attrs:
            raise InputError(f"{layer!r} holds classes, whose mean means nothing. Resample it to fractions first.")
        decibels = layer in sizes and is_decibels(plan, layer)
        boxes |= {f"{layer}_mean{size}": Box(layer, variable, size, decibels) for size in sizes.get(layer, ())}
    variables = {name: Variable(box.variable.dims, attrs=box.variable.attrs) for name, box in boxes.items()}
    return NeighbourhoodPlan(**derived_fields(plan, variables=variables), source=plan, boxes=boxes)


def _box_means(task: SeriesTask, boxes: dict[str, Box], held: Window, window: Window) -> list[Pixels]:
    steps = task()
    for n, pixels in enumerate(steps):
        steps[n] = {name: _box_mean(pixels[box.layer], box, held, window) for name, box in boxes.items()}
    return steps


def _box_mean(pixels: np.ndarray, box: Box, held: Window, window: Window) -> np.ndarray:
    wanted = window.padded(box.size // 2)
    inside = wanted.overlap(held) or window
    values = as_float(pixels[(..., *inside.within(held))], box.variable)
    if box.size == 1:
        return values
    if inside != wanted:
        padded = np.full((*values.shape[:-2], *wanted.shape), np.nan, np.float32)
        padded[(..., *inside.within(wanted))] = values
        values = padded
    return to_decibels(box_mean(to_power(values), box.size)) if box.decibels else box_mean(values, box.size)


@dataclass(eq=False, kw_only=True)
class PlacePlan(Plan):
    """The coordinates of pixel centres: `easting` and `northing` in the grid's CRS, `lon` and `lat` in degrees."""

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        return partial(_places, self.grid, window, list(names))

    def fingerprint(self, step: int, window: Window) -> str:
        return digest("places")


def plan_places(grid: GeoBox, names: Sequence[str]) -> Plan:
    if grid.crs is None and {"lon", "lat"} & set(names):
        raise InputError("The rasters have no CRS, so no longitude or latitude. Give one with ll.open(..., crs=).")
    return PlacePlan(grid=grid, variables={name: Variable() for name in names})


def _places(grid: GeoBox, window: Window, names: list[str]) -> Pixels:
    axes = centres(grid)
    x, y = np.meshgrid(axes["x"][window.slices[1]], axes["y"][window.slices[0]])
    places = {"easting": x, "northing": y}
    if grid.crs is not None and {"lon", "lat"} & set(names):
        degrees = pyproj.Transformer.from_crs(grid.crs.proj, "EPSG:4326", always_xy=True).transform(x, y)
        places["lon"], places["lat"] = np.where(np.isfinite(degrees), degrees, np.nan)
    return {name: places[name].astype(np.float32) for name in names}
