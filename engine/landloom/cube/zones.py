"""`zonal`: statistics of rasters over polygons, each pixel counting by the share of it that is covered."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from landloom.clusters.running import run
from landloom.cube import shapes
from landloom.cube.areas import cell_areas
from landloom.cube.featuring import FeaturePlan, plan_features
from landloom.cube.peeking import MOST_CLASSES, legend
from landloom.errors import InputError, unknown
from landloom.grid import Window
from landloom.kernels.tallies import STATISTICS, Cover, Tally, finish, tally
from landloom.plan import Task
from landloom.progress import progress_bar

_COVERED_AT_ONCE = 2**18  # pixels, so that their indices and weights stay in the cache

Tallies = list[tuple[np.ndarray, dict[str, Tally]]]
"""For batches of zones: their numbers, and each feature's tally."""


def zonal(
    layers: Any, zones: Any, stats: str | Sequence[str] = "mean", *, crs: Any = None, **settings: Any
) -> gpd.GeoDataFrame:
    """The zones, with a column such as `NDVI_m03_mean` for each feature and statistic, and a row for each year.

    A pixel counts by the share of it that a zone covers, and missing pixels are skipped.

    Args:
        layers: A raster, a cube or a list of them, as for `features`.
        zones: Polygons in any CRS: a vector file, a GeoDataFrame, or a table with a column of WKT. They may overlap.
        stats: Any of mean, std, median, mode and fractions (of each class), which weigh pixels by their true area;
            min and max; sum; count (of valid pixels); and area (of valid pixels, in m²).
        crs: The CRS of zones that state none. Default: the raster's.
        **settings: Those of `features`. With `time="rows"` there is a row for each zone and date.
    """
    stats = [stat.lower() for stat in ([stats] if isinstance(stats, str) else stats)]
    for stat in stats or [""]:
        if stat not in STATISTICS:
            raise unknown("statistic", stat, STATISTICS)
    plan = plan_features(layers, **settings)
    table, polygons = shapes.read_shapes(zones, crs, plan.grid)
    if (shapely.get_dimensions(polygons[~shapely.is_empty(polygons)]) % 3 < 2).any():
        raise InputError("Zones must be polygons. Buffer points and lines first, or read points with ll.sample.")
    blocks = list(
        shapes.by_block(placed := shapes.polygons_in_pixels(polygons, plan.grid), plan.grid, (plan.tile,) * 2)
    )
    if not blocks:
        raise InputError("No zone touches the raster. Check the zones' CRS, and give it with crs= if they state none.")
    if outside := int(shapely.is_missing(placed).sum()):
        logging.getLogger("landloom").warning(f"{outside} of {len(table)} zones lie outside the raster.")
    found: dict[tuple[int, int], Tallies] = {}
    with (
        closing(run(_jobs(plan, placed, blocks, stats), remote=plan.remote)) as results,
        progress_bar("Zones", len(blocks) * plan.steps) as advance,
    ):
        for key, tallies in results:
            found[key] = tallies
            advance()
    columns = _columns(plan, [found[key] for key in sorted(found)], len(table), stats)
    return _table(plan, table, polygons, columns)


def _jobs(
    plan: FeaturePlan, polygons: np.ndarray, blocks: list[tuple[Window, np.ndarray]], stats: list[str]
) -> Iterator[tuple[tuple[int, int], Callable[[], Tallies]]]:
    for n, (window, members) in enumerate(blocks):
        near = polygons[members]
        if len(near) < 16 and not shapely.intersects(near, _box(window)).any():  # a large zone's box is mostly not it
            continue
        for step in range(plan.steps):
            task = plan.task(step, window, list(plan.variables))
            yield (step, n), partial(_tally_block, task, plan.grid, window, near, step * len(polygons) + members, stats)


def _box(window: Window) -> shapely.Polygon:
    return shapely.box(window.col, window.row, window.col + window.width, window.row + window.height)


def _tally_block(
    task: Task, grid: GeoBox, window: Window, polygons: np.ndarray, numbers: np.ndarray, stats: list[str]
) -> Tallies:
    planes = {name: np.ravel(plane) for name, plane in task().items()}
    areas, tallies = cell_areas(grid, window).ravel(), []
    batch_of = np.cumsum(np.minimum(shapely.area(polygons) + shapely.length(polygons), window.size)) // _COVERED_AT_ONCE
    for _, batch in shapes.groups(batch_of.astype(np.int64)):
        runs = shapes.covered(polygons[batch], window)
        if len(runs.start):
            pixels, first = runs.pixels(), np.flatnonzero(np.diff(runs.polygon, prepend=-1))
            shares = np.repeat(runs.share, runs.length)
            cover = Cover((np.cumsum(runs.length) - runs.length)[first], shares, shares * areas.take(pixels))
            found = {name: tally(plane.take(pixels), cover, stats) for name, plane in planes.items()}
            tallies.append((numbers[batch[runs.polygon[first]]], found))
    return tallies


def _columns(plan: FeaturePlan, blocks: list[Tallies], zones: int, stats: list[str]) -> dict[str, np.ndarray]:
    parts = defaultdict(list)
    for numbers, tallies in (batch for block in blocks for batch in block):
        for name, found in tallies.items():
            parts[name].append((numbers, found))
    columns = {}
    for name, variable in plan.variables.items():
        for stat in stats:
            values = finish(parts[name], zones * plan.steps, stat, MOST_CLASSES)
            if isinstance(values, np.ndarray):
                columns[f"{name}_{stat}"] = values
            elif values is None:
                raise InputError(f"{name!r} is no layer of up to {MOST_CLASSES} class codes, so it has no fractions.")
            else:
                columns |= {f"{name}_{legend(variable).get(code, code)}": shares for code, shares in values.items()}
    return columns


def _table(plan: FeaturePlan, zones: pd.DataFrame, polygons: np.ndarray, columns: dict[str, Any]) -> gpd.GeoDataFrame:
    if plan.step_dim is not None:
        columns = {plan.step_dim: np.repeat(plan.coords[plan.step_dim].values, len(zones)), **columns}
    for name in columns.keys() & set(zones):
        raise InputError(f"The zones already have a column {name!r}. Drop or rename it.")
    rows = np.tile(np.arange(len(zones)), plan.steps)
    table = pd.concat([zones.iloc[rows].reset_index(drop=True), pd.DataFrame(columns)], axis=1)
    return gpd.GeoDataFrame(table, geometry=polygons[rows], crs=plan.grid.crs and plan.grid.crs.proj)
