"""Moving pixels from one grid to another, with no seams between windows and no missing values in averages."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.errors import unknown
from landloom.grid import Window, subgrid
from landloom.kernels import buffers
from landloom.read.positions import centres_on, footprint, parallel, scales

METHODS = ("nearest", "bilinear", "average", "mode", "min", "max")

_TIE_PX = 1e-7  # a centre on the edge between two pixels takes the later one, as in GDAL


def check_method(method: object) -> str:
    """A method's name, from that or from rasterio's `Resampling`."""
    if (name := str(getattr(method, "name", method)).strip().lower()) not in METHODS:
        raise unknown("resampling", method, METHODS)
    return name


def shrinkage(source: GeoBox, grid: GeoBox) -> float:
    """Source pixels along the side of one of the grid's."""
    return math.sqrt(math.prod(scales(source, grid)))


def source_window(source: GeoBox, grid: GeoBox, window: Window, method: str) -> Window | None:
    """The part of `source` that `resample` needs for a window, or None if they do not meet."""
    reach = math.ceil(max(1, *scales(source, grid))) + 1 if method == "bilinear" else 1
    return footprint(source, grid, window, 0 if method == "nearest" and parallel(source, grid) else reach)


def resample(pixels: np.ndarray, source: GeoBox, held: Window, grid: GeoBox, window: Window, method: str) -> np.ndarray:
    """Floats of shape (..., height, width) that hold the window `held` of `source`, on a window of `grid`."""
    planes = np.asarray(pixels, np.float32).reshape(-1, *held.shape)
    if method == "nearest" or coincide(source, grid):
        picks = nearest(source, grid, window)
        moved = np.full((len(planes), *window.shape), np.nan, np.float32)
        if picks is not None:
            for plane, result in zip(planes, moved, strict=True):
                result[:] = picks.take(plane[picks.source.within(held)], np.nan)
    elif method == "bilinear" and max(scales(source, grid)) <= 1.05:
        moved = _bilinear(planes, source, held, grid, window)
    elif method == "average" and (cells := _whole_cells(source, grid, window)):
        moved = _cell_means(planes, held, cells, window)
    else:
        moved = _warp(planes, source, held, grid, window, method)
    return moved.astype(np.float32, copy=False).reshape(*pixels.shape[:-2], *window.shape)


@lru_cache(maxsize=4096)
def coincide(source: GeoBox, grid: GeoBox) -> bool:
    """Whether the two grids have the same pixels, so that every method is a copy."""
    shift = ~source.affine @ grid.affine
    whole = Affine.translation(round(shift.c), round(shift.f))
    return parallel(source, grid) and shift.almost_equals(whole, 1e-4) and scales(source, grid) == (1, 1)


@dataclass(frozen=True)
class Picks:
    """The nearest source pixel of each pixel of a window. It serves every band and date on the same grid."""

    source: Window
    shape: tuple[int, int]
    outside: tuple[np.ndarray, ...]  # masks that broadcast to the shape; none if the source covers it
    flat: np.ndarray | None = None  # indices into the source window, where rows do not map to rows
    rows: np.ndarray | None = None  # and where they do, indices along each axis; None to take them as they are
    cols: np.ndarray | None = None
    doubled: bool = False

    def take(self, pixels: np.ndarray, fill: float | None) -> np.ndarray:
        """The window's pixels from those of `source`. They may be the same array."""
        if self.flat is not None:
            moved = buffers.empty(self.shape, pixels.dtype)
            pixels.ravel().take(self.flat, out=moved, mode="wrap")  # the quickest mode; all indices are in range
        elif self.doubled and pixels.dtype.kind == "u" and pixels.itemsize <= 4:
            # 20 m bands on a 10 m grid: multiplying by 0x10001 writes a 16-bit value twice, far faster than a gather.
            wide = buffers.empty((len(pixels), 2, pixels.shape[1]), f"u{2 * pixels.itemsize}")
            np.multiply(pixels, wide.dtype.type(256**pixels.itemsize + 1), out=wide[:, 0])
            wide[:, 1] = wide[:, 0]
            moved = wide.view(pixels.dtype).reshape(self.shape)
        else:
            moved = pixels if self.cols is None else pixels.take(self.cols, 1, mode="wrap")
            moved = moved if self.rows is None else moved.take(self.rows, 0, mode="wrap")
        for outside in self.outside:
            np.copyto(moved, np.array(fill).astype(moved.dtype), where=outside)
        return moved


@lru_cache(maxsize=8)
def nearest(source: GeoBox, grid: GeoBox, window: Window) -> Picks | None:
    """How to fill a window from its nearest pixels of `source`, or None if they do not meet."""
    positions = zip(centres_on(source, grid, window), source.shape, strict=True)
    (rows, top, bottom, above), (cols, left, right, beside) = (_indices(*axis) for axis in positions)
    outside = tuple(mask for mask in (above, beside) if mask is not None)
    if len(outside) == 2 and not parallel(source, grid):
        outside = (outside[0] | outside[1],)
    if any(mask.all() for mask in outside):
        return None
    held = Window(top, left, bottom + 1 - top, right + 1 - left)
    if not parallel(source, grid):
        flat = np.multiply(rows, held.width, out=buffers.empty(window.shape, np.intp), dtype=np.intp)
        return Picks(held, window.shape, outside, flat=np.add(flat, cols, out=flat))
    axes = rows.ravel(), cols.ravel()
    doubled = all(len(axis) % 2 == 0 and np.array_equal(axis, np.arange(len(axis)) // 2) for axis in axes)
    kept = [None if not outside and np.array_equal(axis, np.arange(len(axis))) else axis for axis in axes]
    return Picks(held, window.shape, outside, rows=kept[0], cols=kept[1], doubled=doubled)


def _indices(positions: np.ndarray, size: int) -> tuple[np.ndarray, int, int, np.ndarray | None]:
    """Pixels along one axis, counted from the first that is used; that one, the last, and where there is none."""
    indices = buffers.empty(positions.shape, np.int32)
    np.add(positions, 1 + _TIE_PX, out=indices, casting="unsafe")  # the source is then positive, where casts round down
    low, high, outside = int(indices.min()), int(indices.max()), None
    if low < 1 or high > size:
        outside = (indices < 1) | (indices > size)
        low, high = (min(max(end, 1), size) for end in (low, high))
        if 1 in outside.shape and not outside.all():  # longitudes may wrap, and so jump past the source
            low, high = int(indices[~outside].min()), int(indices[~outside].max())
        indices.clip(low, high, out=indices)
    indices -= low
    return indices, low - 1, high - 1, outside


def _whole_cells(source: GeoBox, grid: GeoBox, window: Window) -> Window | None:
    """The source pixels of a window, if each of its own is a whole number of them and none lies round the globe."""
    cells = ~source.affine @ subgrid(grid, window).affine
    across, _, col, _, down, row = whole = [round(number) for number in cells[:6]]
    exact = np.allclose(cells[:6], whole, 0, [1e-9, 1e-9, 1e-4] * 2) and min(across, down) > 0
    found = Window(row, col, window.height * down, window.width * across)
    wraps = source.crs is not None and source.crs.geographic and not 0 <= col <= source.width - found.width
    return (
        found
        if exact and parallel(source, grid) and not wraps and found.size <= 4 * source.height * source.width
        else None
    )


def _cell_means(planes: np.ndarray, held: Window, cells: Window, window: Window) -> np.ndarray:
    padded = np.full((len(planes), *cells.shape), np.nan, np.float32)
    if shared := cells.overlap(held):
        padded[(..., *shared.within(cells))] = planes[(..., *shared.within(held))]
    valid = padded == padded
    np.copyto(padded, 0, where=~valid)

    def total(values: np.ndarray, dtype: type) -> np.ndarray:
        rows = values.reshape(len(planes), window.height, -1, cells.width).sum(2, dtype)
        return rows.reshape(len(planes), *window.shape, -1).sum(3)

    with np.errstate(invalid="ignore"):
        return total(padded, np.float64) / total(valid, np.int32)


def _bilinear(planes: np.ndarray, source: GeoBox, held: Window, grid: GeoBox, window: Window) -> np.ndarray:
    """As in GDAL, the valid neighbours share the weight, and a pixel is missing where its nearest is."""
    corner, own, weights = _neighbours(source, held, grid, window)
    moved = np.empty((len(planes), *window.shape), np.float32)
    for plane, result in zip(planes, moved, strict=True):
        padded = np.pad(plane, 2, constant_values=np.nan).ravel()
        total, weight = np.zeros((2, *window.shape), np.float32)
        for (down, across), share in zip(itertools.product((0, 1), repeat=2), weights, strict=True):
            values = padded[down * (held.width + 4) + across :].take(corner, mode="wrap")
            valid = values == values
            total += np.where(valid, values, 0) * share
            weight += valid * share
        result[:] = np.nan
        np.divide(total, weight, out=result, where=np.isfinite(padded).take(own, mode="wrap"))
    return moved


@lru_cache(maxsize=2)
def _neighbours(source: GeoBox, held: Window, grid: GeoBox, window: Window) -> tuple[np.ndarray, np.ndarray, list]:
    """Into `held` padded by two: the first of each pixel's four neighbours, its nearest, and the four weights."""
    first, own, shares = [], [], []
    for position, start, size in zip(centres_on(source, grid, window), held[:2], held.shape, strict=True):
        position = position.clip(start - 1, start + size + 1)
        before = np.floor(position - 0.5)
        first.append(before.astype(np.intp) - start + 2)
        own.append(np.floor(position + _TIE_PX).astype(np.intp) - start + 2)
        shares.append((position - 0.5 - before).astype(np.float32))
    weights = [down * across for down in (1 - shares[0], shares[0]) for across in (1 - shares[1], shares[1])]
    return first[0] * (held.width + 4) + first[1], own[0] * (held.width + 4) + own[1], weights


def _warp(planes: np.ndarray, source: GeoBox, held: Window, grid: GeoBox, window: Window, method: str) -> np.ndarray:
    from landloom.read.gdal import warp

    start, end, scale = subgrid(source, held), subgrid(grid, window), scales(source, grid)
    moved = warp(planes, start, end, method, scale)
    if parallel(source, grid) and grid.crs is not None and grid.crs.geographic:
        for turn in (-360, 360):  # GDAL does not look round the globe between two grids of longitudes
            turned = GeoBox(start.shape, Affine.translation(turn, 0) @ start.affine, start.crs)
            if turned.boundingbox.left < end.boundingbox.right and turned.boundingbox.right > end.boundingbox.left:
                moved = np.where(np.isnan(moved), warp(planes, turned, end, method, scale), moved)
    return moved
