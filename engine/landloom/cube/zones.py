"""`zonal`: statistics of rasters over polygons, each pixel counting by the share of it that is covered."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import product
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from landloom import limits
from landloom.clusters.running import run
from landloom.cube import shapes
from landloom.cube.areas import cell_areas
from landloom.cube.featuring import FeaturePlan, plan_features
from landloom.cube.peeking import MOST_CLASSES, legend
from landloom.errors import InputError, unknown
from landloom.grid import Window
from landloom.kernels.tallies import (
    OF_HISTOGRAMS,
    STATISTICS,
    Cover,
    Histograms,
    Parts,
    Tally,
    coarsened,
    finish,
    histogram,
    tally,
)
from landloom.lists import split_list
from landloom.plan import Task
from landloom.progress import progress_bar

_COVERED_AT_ONCE = 2**18  # pixels, so that their indices and weights stay in the cache
_ENTRY_BYTES = 256  # that an entry of a histogram may take while they are merged

Tallies = list[tuple[np.ndarray, str, Tally]]
"""For batches of zones: their numbers, a feature, and its tally."""


class _TooManyValuesError(InputError):
    """The histograms of the zones that are still incomplete do not fit in memory."""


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
    stats = [str(stat).lower() for stat in (split_list(stats) if isinstance(stats, str) else np.ravel(stats))]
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
    survey = partial(_survey, plan, placed, [block for block in blocks if _touched(placed, *block)])
    try:
        found = survey(stats)
    except _TooManyValuesError:
        if OF_HISTOGRAMS & set(stats) != {"median"}:
            raise
        # Rounded values show where each median lies, and clipping values to that range leaves it where it is.
        rough = survey(["median"], rounded=True)[1]
        ranges = {name: np.stack([coarsened(h.below), coarsened(h.above, upward=True)]) for name, h in rough.items()}
        found = survey(stats, ranges=ranges)
    return _table(plan, table, polygons, _columns(plan, *found, len(table) * plan.steps, stats))


def _touched(polygons: np.ndarray, window: Window, members: np.ndarray) -> bool:
    """Whether a block is worth reading. A large zone's box is mostly not that zone."""
    box = shapely.box(window.col, window.row, window.col + window.width, window.row + window.height)
    return len(members) >= 16 or bool(shapely.intersects(polygons[members], box).any())


def _survey(
    plan: FeaturePlan,
    polygons: np.ndarray,
    blocks: list[tuple[Window, np.ndarray]],
    stats: list[str],
    *,
    rounded: bool = False,
    ranges: dict[str, np.ndarray] | None = None,
) -> tuple[dict[str, Parts], dict[str, Histograms]]:
    """Each feature's tallies and histograms, from one reading of the blocks. Each step numbers the zones anew."""
    size, names = len(polygons) * plan.steps, list(plan.variables)

    def jobs() -> Iterator[Callable[[], Tallies]]:
        for step, (window, members) in product(range(plan.steps), blocks):
            numbers, task = step * len(polygons) + members, plan.task(step, window, names)
            own = ranges and {name: ends[:, numbers] for name, ends in ranges.items()}
            yield partial(_tally_block, task, plan.grid, window, polygons[members], numbers, stats, rounded, own)

    parts: dict[str, Any] = {name: [] for name in names}
    histograms = {name: Histograms(size, stats, MOST_CLASSES) for name in names if OF_HISTOGRAMS & set(stats)}
    last_block = np.zeros(len(polygons), int)
    for n, (_, members) in enumerate(blocks):
        last_block[members] = n
    last_job = np.add.outer(np.arange(plan.steps) * len(blocks), last_block).ravel()
    held, most, count = 0, limits.task_memory() // _ENTRY_BYTES, len(blocks) * plan.steps
    with closing(run(enumerate(jobs()), remote=plan.remote)) as results, progress_bar("Zones", count) as advance:
        for n, tallies in enumerate(_in_order(results)):
            for numbers, name, found in tallies:
                if histograms:
                    histograms[name].entries.append(entries := found.pop("histogram"))
                    held += entries.shape[1]
                parts[name].append((numbers, found))
            if held > 2 * most or n == count - 1:
                held = sum(one.settle(last_job <= n) for one in histograms.values())
                if held > most:
                    raise _TooManyValuesError(
                        f"The zones hold over {most:,} distinct values at once, too many for their "
                        f"{' and '.join(sorted(OF_HISTOGRAMS & set(stats)))}. Ask for the median alone, for fewer "
                        "features with only=, or for smaller zones. Mode and fractions are meant for classes."
                    )
            advance()
    return parts, histograms


def _in_order(results: Iterator[tuple[int, Tallies]]) -> Iterator[Tallies]:
    """Results in the order of their jobs, so that sums round alike however many workers there are."""
    early, n = {}, 0
    for key, result in results:
        early[key] = result
        while n in early:
            yield early.pop(n)
            n += 1


def _tally_block(
    task: Task,
    grid: GeoBox,
    window: Window,
    polygons: np.ndarray,
    numbers: np.ndarray,
    stats: list[str],
    rounded: bool,
    ranges: dict[str, np.ndarray] | None,
) -> Tallies:
    planes = {name: np.ravel(plane) for name, plane in task().items()}
    areas, tallies = cell_areas(grid, window).ravel(), []
    batch_of = np.cumsum(np.minimum(shapely.area(polygons) + shapely.length(polygons), window.size)) // _COVERED_AT_ONCE
    for _, batch in shapes.groups(batch_of.astype(np.int64)):
        runs = shapes.covered(polygons[batch], window)
        if not len(runs.start):
            continue
        pixels, first = runs.pixels(), np.flatnonzero(np.diff(runs.polygon, prepend=-1))
        shares, present = np.repeat(runs.share, runs.length), batch[runs.polygon[first]]
        cover = Cover((np.cumsum(runs.length) - runs.length)[first], shares, shares * areas.take(pixels))
        zones = numbers[present]
        for name, plane in planes.items():
            found = tally(values := plane.take(pixels), cover, stats)
            if ranges:
                values = np.clip(values, *np.repeat(ranges[name][:, present], cover.sizes, axis=1))
            if OF_HISTOGRAMS & set(stats):
                found["histogram"] = histogram(coarsened(values) if rounded else values, cover, zones)
            tallies.append((zones, name, found))
    return tallies


def _columns(
    plan: FeaturePlan, parts: dict[str, Parts], histograms: dict[str, Histograms], size: int, stats: list[str]
) -> dict[str, np.ndarray]:
    columns = {}
    for name, stat in product(plan.variables, stats):
        if stat not in OF_HISTOGRAMS:
            columns[f"{name}_{stat}"] = finish(parts[name], size, stat)
            continue
        found = histograms[name]
        if stat != "fractions":
            columns[f"{name}_{stat}"] = found.mode if stat == "mode" else (found.below + found.above) / 2
        elif found.fractions is None:
            raise InputError(f"{name!r} is no layer of up to {MOST_CLASSES} class codes, so it has no fractions.")
        else:
            labels = legend(plan.variables[name])
            for code, shares in sorted(found.fractions.items()):
                columns[f"{name}_{labels.get(code, code)}"] = np.where(found.seen, shares, np.nan)
    return columns


def _table(plan: FeaturePlan, zones: pd.DataFrame, polygons: np.ndarray, columns: dict[str, Any]) -> gpd.GeoDataFrame:
    if plan.step_dim is not None:
        columns = {plan.step_dim: np.repeat(plan.coords[plan.step_dim].values, len(zones)), **columns}
    for name in columns.keys() & set(zones):
        raise InputError(f"The zones already have a column {name!r}. Drop or rename it.")
    rows = np.tile(np.arange(len(zones)), plan.steps)
    table = pd.concat([zones.iloc[rows].reset_index(drop=True), pd.DataFrame(columns)], axis=1)
    return gpd.GeoDataFrame(table, geometry=polygons[rows], crs=plan.grid.crs and plan.grid.crs.proj)
