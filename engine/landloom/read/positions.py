"""Where the pixels of one grid lie on another. No answer depends on the window that it is asked for."""

from functools import lru_cache
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox
from pyproj import Transformer

from landloom.grid import Window, same_crs
from landloom.kernels import buffers

STEP = 32  # pixels between the points that are projected exactly
TOLERANCE_PX = 0.002  # for those between them; GDAL's default is 0.125
_FAR_PX = 1e9


@lru_cache(maxsize=4096)
def parallel(source: GeoBox, grid: GeoBox) -> bool:
    """Whether rows map to rows and columns to columns."""
    return source.axis_aligned and grid.axis_aligned and same_crs(source, grid)


@lru_cache(maxsize=256)
def unit_grid(crs: CRS) -> GeoBox:
    """A grid whose columns and rows are a CRS's own x and y."""
    return GeoBox((1, 1), Affine.identity(), crs)


def project(source: GeoBox, grid: GeoBox, rows: Any, cols: Any) -> np.ndarray:
    """Exact (row, column) positions on `source` of positions on `grid`. Pixel centres are at halves."""
    places: Any = np.broadcast_arrays(np.asarray(cols, float), np.asarray(rows, float))
    x, y = grid.affine @ places
    if (transformer := _transformer(grid, source)) is not None:
        x, y = transformer.transform(x, y)
    with np.errstate(invalid="ignore"):
        if source.crs is not None and source.crs.geographic:  # a longitude means the same 360° on
            middle, _ = source.affine @ (source.width / 2, source.height / 2)
            x = x - 360 * np.round((x - middle) / 360)
        positions = np.array((~source.affine @ (x, y))[::-1])
    return np.where(np.isfinite(positions), positions, np.nan)


def centres_on(source: GeoBox, grid: GeoBox, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns on `source` of a window's pixel centres, as arrays that broadcast to its shape.

    They all fit a 32-bit integer: those that cannot be projected lie far outside.
    """

    def placed(rows: Any, cols: Any) -> np.ndarray:
        return np.nan_to_num(project(source, grid, rows, cols), nan=-_FAR_PX).clip(-_FAR_PX, _FAR_PX)

    rows, cols = (np.arange(span.start, span.stop) + 0.5 for span in window.slices)
    if parallel(source, grid):
        return placed(rows, 0.5)[0][:, None], placed(0.5, cols)[1][None]
    # The lattice belongs to the whole grid, so that a pixel gets the same answer in any window.
    top, left = window.row // STEP, window.col // STEP
    height, width = -(-window.slices[0].stop // STEP) - top, -(-window.slices[1].stop // STEP) - left
    covered = Window(top * STEP, left * STEP, height * STEP, width * STEP)
    down, across = (np.arange(span.start, span.stop + 1, STEP / 2) + 0.5 for span in covered.slices)
    exact = placed(down[:, None], across)
    positions = _interpolate(exact[:, ::2, ::2])
    errors = np.abs(positions[:, :: STEP // 2, :: STEP // 2] - exact[:, :-1, :-1]).reshape(2, height, 2, width, 2)
    curved = (errors.max(axis=(0, 2, 4)) > TOLERANCE_PX) | (exact[0, :-1:2, :-1:2] == -_FAR_PX)
    if curved.any():  # near a pole, a seam or the edge of the world
        row, col = np.nonzero(curved.repeat(STEP, 0).repeat(STEP, 1))
        positions[:, row, col] = placed(row + covered.row + 0.5, col + covered.col + 0.5)
    return positions[0][window.within(covered)], positions[1][window.within(covered)]


def footprint(source: GeoBox, grid: GeoBox, window: Window, margin: int, points: int = 33) -> Window | None:
    """A window of `source` that is sure to hold all of `window`, and `margin` more pixels around."""
    points = points if not parallel(source, grid) or (grid.crs is not None and grid.crs.geographic) else 2
    down, across = (np.linspace(span.start, span.stop, points) for span in window.slices)
    positions = project(source, grid, down[:, None], across)
    if np.isnan(positions).all():
        return None
    order = 1 if np.isnan(positions).any() else 2  # how far the outline may bulge between the points
    steps = [np.abs(np.diff(positions, order, axis)).reshape(2, -1) for axis in (1, 2)]
    bulge = np.nan_to_num(np.concatenate(steps, 1)).max(1, initial=0)
    low = np.floor(np.nanmin(positions, (1, 2)) - bulge + 1e-6).clip(-_FAR_PX, _FAR_PX).astype(int) - margin
    high = np.ceil(np.nanmax(positions, (1, 2)) + bulge - 1e-6).clip(-_FAR_PX, _FAR_PX).astype(int) + margin
    return Window(*low.tolist(), *np.maximum(high - low, 1).tolist()).overlap(Window.whole(source))


@lru_cache(maxsize=4096)
def scales(source: GeoBox, grid: GeoBox) -> tuple[float, float]:
    """Source pixels along one of the grid's pixels, down and across, where the two meet.

    It is the median over several places, since the middle of a grid may be a pole, where all longitudes meet.
    """
    places = (np.indices((3, 3)).reshape(2, -1).T + 0.5) / 3 * grid.shape.yx
    there = project(source, grid, *places.T).T
    if (shared := ((there >= 0) & (there <= source.shape.yx)).all(1)).any():
        places = places[shared]
    elif not np.isnan(middle := project(grid, source, source.height / 2, source.width / 2)).any():
        places = middle[None]
    steps = np.array([[-1, 0, 1, 0, 0, 0], [0, 0, 0, -1, 0, 1]]) / 8
    positions = project(source, grid, *(places.T[..., None] + steps[:, None])).reshape(2, -1, 2, 3)
    lengths = 8 * np.hypot(*np.diff(positions)).min(-1)  # the shorter side, in case a seam runs through
    down, across = np.median(np.nan_to_num(lengths, nan=1.0), 0).round(6)
    return float(down), float(across)


@lru_cache(maxsize=1024)
def _transformer(start: GeoBox, end: GeoBox) -> Transformer | None:
    return None if same_crs(start, end) else _between(str(start.crs), str(end.crs))


@lru_cache(maxsize=256)
def _between(start: str, end: str) -> Transformer:
    return Transformer.from_crs(start, end, always_xy=True)


def _interpolate(lattice: np.ndarray) -> np.ndarray:
    """Values at every pixel, from those at every `STEP`th, as (2, rows, columns)."""
    share = np.arange(STEP) / STEP
    rows = (lattice[..., :-1, None] + np.diff(lattice)[..., None] * share).reshape(2, lattice.shape[1], -1)
    values = buffers.empty((2, rows.shape[1] - 1, STEP, rows.shape[2]), float)
    np.multiply(np.diff(rows, axis=1)[:, :, None], share[:, None], out=values)
    values += rows[:, :-1, None]
    return values.reshape(2, -1, rows.shape[-1])
