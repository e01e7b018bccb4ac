"""Bands of any raster files, on a window of any grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from landloom import limits
from landloom.assets import Asset, Screen
from landloom.errors import ReadError
from landloom.grid import Window
from landloom.kernels.masks import flagged
from landloom.read import blocks
from landloom.read.fetch import failure
from landloom.read.files import Image
from landloom.read.headers import open_images, overviews
from landloom.read.positions import parallel, scales
from landloom.read.resampling import Picks, coincide, nearest, resample, shrinkage, source_window

SHRINKING = 1.49  # source pixels along a pixel's side, above which picking just one would throw most away
_HUGE = 3e38  # a fill beyond this means the lowest or highest float, which programs round in their own ways
_LARGEST_READ_PX = 16 * 2**20


class Plane(NamedTuple):
    """Stored values on a window, and an asset whose `missing` and scale apply to them."""

    values: np.ndarray
    asset: Asset

    def missing(self) -> np.ndarray:
        return self.asset.missing(self.values)

    def floats(self) -> np.ndarray:
        """The stored values as a new float32 array, with NaN where they are missing."""
        with np.errstate(over="ignore"):
            values = self.values.astype(np.float32)
        np.copyto(values, np.nan, where=self.missing())
        return values

    def physical(self) -> np.ndarray:
        values = self.floats()
        if (self.asset.scale, self.asset.offset) != (1, 0):
            values += np.float32(self.asset.shift)
            values *= np.float32(self.asset.scale)
        return values

    def screened(self, screen: Screen) -> "Plane":
        """A quality band as 1 where it hides a pixel, and 0 where it is clear."""
        shares = flagged(self.values, *screen).view(np.uint8)
        shares |= -self.missing().view(np.uint8)
        return Plane(shares, replace(self.asset, nodata=255, valid=None))


class _Part(NamedTuple):
    """A read that fills all or part of a plane."""

    number: int
    window: Window
    region: blocks.Region
    method: str
    picks: Picks | None


def read_values(assets: Sequence[Asset], grid: GeoBox, window: Window, resampling: str = "nearest") -> np.ndarray:
    """Physical values as float32 (asset, row, column), with NaN where they are missing."""
    values = np.full((len(assets), *window.shape), np.nan, np.float32)
    for number, plane in enumerate(read_planes(assets, grid, window, resampling)):
        if isinstance(plane, ReadError):
            raise plane
        if plane is not None:
            values[number] = plane.physical()
    return values


def read_planes(
    assets: Sequence[Asset], grid: GeoBox, window: Window, resampling: str
) -> list[Plane | ReadError | None]:
    """Each asset's stored values on a window: None if its file does not reach there, or the error if it is unreadable.

    All headers are fetched at once, and then all blocks.
    """
    planes: list[Plane | ReadError | None] = [None] * len(assets)
    images = open_images(assets)
    assets = [_with_tags(asset, image) for asset, image in zip(assets, images, strict=True)]
    parts: list[_Part] = []
    for number, (asset, image) in enumerate(zip(assets, images, strict=True)):
        try:
            parts.extend(_parts(number, *_choose(asset, image, grid, resampling), asset.band, grid, window))
        except ReadError as error:
            planes[number] = error
    for batch in _batches(parts):
        pending = blocks.request([part.region for part in batch])[::-1]
        for part in batch:
            try:
                plane = _place(assets[part.number], part, blocks.assemble(part.region, pending.pop()), grid)
                planes[part.number] = _join(planes[part.number], plane, part.window, window)
            except ReadError as error:
                planes[part.number] = error
    return planes


def _with_tags(asset: Asset, image: Image | ReadError) -> Asset:
    if not asset.tagged or isinstance(image, ReadError) or not 1 <= asset.band <= len(image.scaling):
        return asset
    scale, offset = image.scaling[asset.band - 1]
    return replace(asset, scale=scale or 1.0, offset=offset)


def _choose(asset: Asset, image: Image | ReadError, grid: GeoBox, method: str) -> tuple[Image, str]:
    """The resolution of a file to read, and the method that suits the band."""
    if isinstance(image, ReadError):
        raise image
    if not 1 <= asset.band <= image.count:
        raise failure(asset.href, f"it has {image.count} bands, and its item names band {asset.band}")
    if asset.share_of is not None and (not asset.classes or shrinkage(image.grid, grid) > SHRINKING):
        method = "average"
    elif asset.classes:
        method = {"bilinear": "nearest", "average": "mode"}.get(method, method)
    elif shrinkage(image.grid, grid) > SHRINKING and method in ("nearest", "bilinear", "average"):
        method = "average" if method == "nearest" else method
        # Overviews that were built without knowing the fill value have it mixed into their averages.
        if asset.overviews and (asset.nodata is None or image.nodata is not None):
            finer = [level for level in overviews(image) if min(scales(level.grid, grid)) > 0.99]
            image = min([image, *finer], key=lambda level: level.grid.width)
    return image, "nearest" if coincide(image.grid, grid) else method


def _parts(number: int, image: Image, method: str, band: int, grid: GeoBox, window: Window) -> Iterator[_Part]:
    """The reads for a window, which is split while it needs too much of the source at once."""
    if method == "nearest":
        picks = nearest(image.grid, grid, window)
        held = None if picks is None else picks.source
    else:
        picks, held = None, source_window(image.grid, grid, window, method)
    if held is None:
        return
    if held.size <= _LARGEST_READ_PX or window.size == 1:
        yield _Part(number, window, blocks.Region(image, band, held), method, picks)
        return
    row, col, height, width = window
    if height > 1 and (height >= width or parallel(image.grid, grid)):
        halves = Window(row, col, height // 2, width), Window(row + height // 2, col, height - height // 2, width)
    else:
        halves = Window(row, col, height, width // 2), Window(row, col + width // 2, height, width - width // 2)
    for half in halves:
        yield from _parts(number, image, method, band, grid, half)


def _batches(parts: Sequence[_Part]) -> Iterator[list[_Part]]:
    """Reads to fetch together, as many as a quarter of a task's memory holds."""
    batch: list[_Part] = []
    room = 0
    for part in parts:
        size = part.region.window.size * part.region.image.dtype.itemsize
        if size > room:
            yield batch
            batch, room = [], limits.task_memory() // 4
        batch.append(part)
        room -= size
    yield batch


def _place(asset: Asset, part: _Part, pixels: np.ndarray, grid: GeoBox) -> Plane:
    """Source pixels on the grid. They stay in their stored type where they are only picked."""
    image, picks = part.region.image, part.picks
    fills = [fill for fill in dict.fromkeys([asset.nodata, image.nodata]) if _holds(pixels.dtype, fill)]
    if len(fills) > 1:
        with np.errstate(over="ignore"):
            kept, other = map(pixels.dtype.type, fills)
        pixels = np.where(pixels == other, kept, pixels)
    fill = fills[0] if fills else None
    if asset.valid is None and any(abs(fill or 0) > _HUGE for fill in fills):
        asset = replace(asset, valid=(-_HUGE, _HUGE))
    plane = Plane(pixels, asset if asset.nodata == fill else replace(asset, nodata=fill))
    if asset.share_of is not None:  # on the band's own pixels, which are often fewer
        plane = plane.screened(asset.share_of)
    if picks is not None and plane.values.itemsize <= 4 and (plane.asset.nodata is not None or not picks.outside):
        return plane._replace(values=picks.take(plane.values, plane.asset.nodata))
    moved = resample(plane.floats(), image.grid, part.region.window, grid, part.window, part.method)
    return Plane(moved, replace(asset, nodata=None, valid=None))


def _holds(dtype: np.dtype, value: float | None) -> bool:
    if value is None or np.isnan(value):
        return False
    return dtype.kind == "f" or (np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value))


def _join(whole: Plane | ReadError | None, plane: Plane, part: Window, window: Window) -> Plane | ReadError:
    if isinstance(whole, ReadError):
        return whole
    if part == window:
        return plane
    whole = whole or Plane(np.full(window.shape, np.nan, np.float32), replace(plane.asset, nodata=None, valid=None))
    whole.values[part.within(window)] = plane.floats()
    return whole
