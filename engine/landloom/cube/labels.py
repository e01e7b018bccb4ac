"""Which pixels are labelled: under points, inside polygons, or by a raster."""

import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from landloom.clusters.running import run
from landloom.cube import peeking, shapes
from landloom.cube.featuring import FeaturePlan, plan_features
from landloom.errors import InputError
from landloom.grid import Window, same_grid
from landloom.plan import Plan, Task

MOST_PIXELS = 1_000_000  # taken from polygons or a raster, unless more are asked for
FIELD = 128  # pixels across, up to which a patch of one class is taken for one field
STRATUM = "_stratum"
FILLS = (-9999, -32768, np.finfo(np.float32).min)  # never labels, though files often fail to say so

log = logging.getLogger("landloom")


@dataclass(frozen=True)
class Quota:
    """A seeded choice of pixels that does not depend on the order in which they are met."""

    seed: int
    most: int
    per_stratum: int | None

    def thin(self, pixels: pd.DataFrame) -> pd.DataFrame:
        if len(pixels) <= min(self.most, self.per_stratum or self.most):
            return pixels
        keys = pixels[["label_id", "_row", "_col"]].assign(seed=self.seed)
        pixels = pixels.iloc[np.argsort(pd.util.hash_pandas_object(keys, index=False).to_numpy(), kind="stable")]
        if self.per_stratum:
            pixels = pixels.groupby(STRATUM, dropna=False).head(self.per_stratum)
        return pixels.head(self.most)

    def collect(
        self, jobs: Iterable[Callable[[], tuple[pd.DataFrame, Any]]], remote: bool
    ) -> tuple[pd.DataFrame, list]:
        """The thinned pixels of all jobs, in a fixed order, and what else each job returned."""
        parts: list[pd.DataFrame] = []
        extras, held = [], 0
        with closing(run(enumerate(jobs), remote=remote)) as results:
            for _, (pixels, extra) in results:
                parts, held = [*parts, pixels], held + len(pixels)
                extras.append(extra)
                if held > 2 * self.most:
                    parts, held = [self.thin(pd.concat(parts))], self.most
        if not parts:
            return _pixels(*np.empty((3, 0), int)), extras
        return self.thin(pd.concat(parts)).sort_values(["label_id", "_row", "_col"], ignore_index=True), extras

    def report(self, labelled: int) -> None:
        if self.most == MOST_PIXELS < labelled and not self.per_stratum:
            log.warning(f"{MOST_PIXELS:,} of the {labelled:,} labelled pixels are taken at random. n= changes that.")


def _pixels(label: np.ndarray, row: np.ndarray, col: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"label_id": label, "_row": row, "_col": col})


def under_shapes(geometries: np.ndarray, strata: np.ndarray, plan: Plan, quota: Quota) -> tuple[pd.DataFrame, int]:
    """The pixel of each point and those whose centres lie in each polygon, and how many shapes have any.

    The columns are `label_id`, `_row` and `_col`, and for points `_x` and `_y`.
    """
    grid, kinds = plan.grid, np.where(shapely.is_empty(geometries), -1, shapely.get_dimensions(geometries))
    if (kinds == 1).any():
        raise InputError(f"Label {np.argmax(kinds == 1) + 1} is a line. Buffer lines into polygons first.")
    xy, owner = shapely.get_coordinates(shapes.only(geometries, kinds == 0), return_index=True)
    xy[:, 0] += shapes.turns(xy[:, 0], grid)
    pixels = _at_points(shapes.to_pixels(xy, grid), owner, grid)
    pixels["_x"], pixels["_y"] = xy[pixels.index].T
    placed = pixels.label_id.nunique()
    if (kinds == 2).any():
        inside, count = _under_polygons(shapes.only(geometries, kinds == 2), strata, plan, quota)
        pixels, placed = pd.concat([pixels, inside]) if len(pixels) else inside, placed + count
    pixels[STRATUM] = strata[pixels.label_id]
    if quota.most != MOST_PIXELS or quota.per_stratum:  # the default limit spares points
        pixels = quota.thin(pixels)
    return pixels.sort_values(["label_id", "_row", "_col"], ignore_index=True), placed


def _under_polygons(polygons: np.ndarray, strata: np.ndarray, plan: Plan, quota: Quota) -> tuple[pd.DataFrame, int]:
    """A polygon that holds no pixel's centre takes the pixel that it lies in."""
    polygons = shapes.polygons_in_pixels(polygons, plan.grid)
    blocks = shapes.by_block(polygons, plan.grid, (plan.tile, plan.tile))
    jobs = (partial(_in_polygons, polygons[ids], ids, strata[ids], window, quota) for window, ids in blocks)
    inside, counts = quota.collect(jobs, remote=False)
    quota.report(sum(count for _, count in counts))
    filled = np.isin(np.arange(len(polygons)), np.concatenate([[], *(ids for ids, _ in counts)]))
    xy, owner = shapely.get_coordinates(shapely.point_on_surface(shapes.only(polygons, ~filled)), return_index=True)
    small = _at_points(xy, owner, plan.grid)
    return pd.concat([inside, small]), int(filled.sum()) + len(small)


def _at_points(positions: np.ndarray, owner: np.ndarray, grid: GeoBox) -> pd.DataFrame:
    cells = np.floor(positions + 1e-9)  # a point on an edge belongs to the later pixel, as in GDAL
    inside = np.flatnonzero(((cells >= 0) & (cells < (grid.width, grid.height))).all(1))
    col, row = cells[inside].astype(np.int64).T
    return _pixels(owner[inside], row, col).set_index(inside)


def _in_polygons(
    polygons: np.ndarray, ids: np.ndarray, strata: np.ndarray, window: Window, quota: Quota
) -> tuple[pd.DataFrame, tuple[np.ndarray, int]]:
    """The chosen pixels, and besides them the polygons that hold any and how many they hold."""
    runs = shapes.covered(polygons, window)
    row, col = np.divmod(runs.pixels(), window.width)
    row, col, owner = row + window.row, col + window.col, np.repeat(runs.polygon, runs.length)
    inside = np.repeat(runs.share == 1, runs.length)
    edge = np.flatnonzero(~inside)
    # Nudged, a centre on the border between two polygons lies in just one.
    inside[edge] = shapely.contains_xy(polygons[owner[edge]], col[edge] + 0.5 + 1e-7, row[edge] + 0.5 + 3e-8)
    pixels = _pixels(ids[owner[inside]], row[inside], col[inside]).assign(**{STRATUM: strata[owner[inside]]})
    return quota.thin(pixels), (np.unique(pixels.label_id), len(pixels))


def in_raster(
    source: Plan, plan: FeaturePlan, quota: Quota, unlabelled: float | None
) -> tuple[pd.DataFrame, dict[str, dict[str, str]]]:
    """The labelled pixels with a column for each of the raster's layers, and the colours of its classes."""
    classes = all(peeking.is_classes(source, name, suspected=True) for name in source.variables)
    if quota.per_stratum and not classes:
        raise InputError("per_class needs a raster of classes, and this one holds values. Use n= instead.")
    timing = {key: value for key, value in plan.attrs["features"].items() if key in ("time", "year_start")}
    moved: dict[str, Any] = (
        {} if same_grid(source.grid, plan.grid) else {"like": plan.grid, "resampling": "mode" if classes else None}
    )
    labels = plan_features(source, **moved, **timing)
    names, whole = list(labels.variables), Window.whole(plan.grid)

    def job(step: int, tile: Window) -> Callable[[], tuple[pd.DataFrame, int]]:
        held = tile.padded(FIELD * classes).overlap(whole) or tile
        when = {labels.step_dim: labels.coords[labels.step_dim].values[step]} if labels.step_dim else {}
        return partial(_labelled, labels.task(step, held, names), held, tile, whole, classes, unlabelled, when, quota)

    tiles = [tile for tile in peeking.tiles(plan) if _reaches(source.grid, plan.grid, tile)]
    pixels, counts = quota.collect((job(step, tile) for step in range(labels.steps) for tile in tiles), labels.remote)
    quota.report(sum(counts))
    pixels["label_id"] = np.unique(pixels.label_id, return_inverse=True)[1]
    if labels.step_dim in pixels:
        pixels = pixels.sort_values([labels.step_dim, "label_id", "_row", "_col"], ignore_index=True)
    colours = {}
    for name in names if classes and len(pixels) else ():
        pixels[name], colours[name] = _named_classes(pixels[name], labels)
    return pixels, {name: found for name, found in colours.items() if found}


def _reaches(source: GeoBox, grid: GeoBox, tile: Window) -> bool:
    if source.crs is None or same_grid(source, grid):
        return True
    from landloom.read.resampling import source_window

    return source_window(source, grid, tile, "mode") is not None


def _named_classes(codes: pd.Series, labels: Plan) -> tuple[pd.Categorical, dict[str, str]]:
    variable = labels.variables[str(codes.name)]
    present, legend = np.unique(codes.dropna()).astype(int).tolist(), peeking.legend(variable)
    if present and not legend and (present[0] < 0 or (present[0] == 0 and len(present) > 2)):
        log.warning(f"{codes.name!r} has the class {present[0]}. If that means no label, say unlabelled={present[0]}.")
    names = [legend.get(code, str(code)) for code in present] if "flag_meanings" in variable.attrs else present
    shades = variable.attrs.get("flag_colors", "")
    shades = dict(zip(legend.values(), shades.split() if isinstance(shades, str) else shades, strict=False))
    return pd.Categorical.from_codes(pd.Index(present).get_indexer(codes), names), shades


def _labelled(
    task: Task,
    held: Window,
    tile: Window,
    whole: Window,
    classes: bool,
    unlabelled: float | None,
    when: dict,
    quota: Quota,
) -> tuple[pd.DataFrame, int]:
    voids = np.array(FILLS if unlabelled is None else [unlabelled], np.float32)
    planes = {name: np.where(np.isin(plane, voids), np.float32("nan"), plane) for name, plane in task().items()}
    row, col = np.nonzero(np.logical_or.reduce([~np.isnan(plane[tile.within(held)]) for plane in planes.values()]))
    row, col = row + tile.row, col + tile.col
    values = {name: plane[row - held.row, col - held.col] for name, plane in planes.items()}
    ids = _fields(list(planes.values()), held, row, col, whole) if classes and len(row) else row * whole.width + col
    pixels = _pixels(ids, row, col).assign(**values, **when, **{STRATUM: next(iter(values.values()))})
    return quota.thin(pixels), len(pixels)


def _fields(planes: list[np.ndarray], held: Window, row: np.ndarray, col: np.ndarray, whole: Window) -> np.ndarray:
    """A number for each pixel's field: its connected patch of one class, where that is at most `FIELD` across.

    A larger patch is a landscape, which would swallow a whole fold, so it is cut into squares. Either way the number
    comes from a place on the grid, and so is the same in every tile.
    """
    from scipy import ndimage

    # On a lattice twice as fine, the points between pixels link those of one class.
    codes = np.nan_to_num(planes, nan=np.inf, posinf=np.inf)
    links = np.zeros((2 * held.height - 1, 2 * held.width - 1), bool)
    links[::2, ::2] = np.isfinite(codes).any(0)
    links[::2, 1::2] = (codes[..., 1:] == codes[..., :-1]).all(0) & links[::2, 2::2]
    links[1::2, ::2] = (codes[:, 1:] == codes[:, :-1]).all(0) & links[2::2, ::2]
    patches, count = ndimage.label(links)
    every = patches[::2, ::2].ravel()
    rows, cols = np.divmod(np.arange(held.size), held.width)
    low, high = np.full((3, count + 1), np.iinfo(np.int64).max), np.zeros((2, count + 1), np.int64)
    for extreme, into, places in zip(
        [np.minimum] * 3 + [np.maximum] * 2,
        [*low, *high],
        [rows, cols, (rows + held.row) * whole.width + cols + held.col, rows, cols],
        strict=True,
    ):
        extreme.at(into, every, places)
    patch = every[(row - held.row) * held.width + col - held.col]
    square = (row // (FIELD // 2) * whole.width + col // (FIELD // 2)) + whole.size
    return np.where((high - low[:2]).max(0)[patch] < FIELD, low[2][patch], square)
