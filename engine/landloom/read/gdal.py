"""The formats and coordinate systems that only GDAL reads. Its bytes still come through landloom's own fetching."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT

from landloom import limits
from landloom.assets import Access
from landloom.errors import InputError
from landloom.read.fetch import RemoteFile, failure
from landloom.read.files import Image, reduced_grid, shared_grid
from landloom.read.locations import is_local

_LEAST_BLOCK = 1024  # the file is opened again for each block

# Files with no place are refused in `grid_of`, with a clearer message.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


@contextmanager
def open_dataset(href: str, access: Access = Access(), **options: Any) -> Iterator[Any]:  # noqa: B008
    """A rasterio dataset for a path or any fsspec URL."""
    name, opened = urlsplit(href).path.rpartition("/")[2], []
    head = None if is_local(href) else RemoteFile(href, access).head

    def opener(path: str, mode: str = "rb") -> RemoteFile:
        if path != name:
            raise FileNotFoundError(path)
        opened.append(RemoteFile(href, access, head))
        return opened[-1]

    settings = {} if head is None else {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": False}
    try:
        with (
            rasterio.Env(GDAL_NUM_THREADS=1, GDAL_CACHEMAX=limits.gdal_cache_memory(), **settings),
            rasterio.open(href, **options)
            if head is None
            else rasterio.open(name, opener=opener, **options) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        raise failure(href, next((file.error for file in opened if file.error), error.__cause__ or error)) from None
    if lost := next((file.error for file in opened if file.error), None):
        raise lost


def grid_of(dataset: Any, href: str) -> GeoBox:
    if dataset.crs is None or dataset.transform.is_identity:
        has = "has only ground control points" if dataset.gcps[0] else "has no CRS and transform"
        raise InputError(f"{href} {has}, so its pixels cannot be placed. Use a terrain-corrected, projected product.")
    return shared_grid(dataset.shape, tuple(dataset.transform)[:6], dataset.crs.to_wkt())


@dataclass(eq=False, kw_only=True)
class GdalImage(Image):
    overview: int | None = None
    factors: tuple[int, ...] = ()
    masked: bool = False  # by a mask or alpha band, which makes the pixels floats with NaN

    def span(self, plane: int, row: int, col: int) -> None:
        return None

    def decode(self, content: Any, plane: int, row: int, col: int) -> np.ndarray:
        height, width = self.block
        window = (row * height, (row + 1) * height), (col * width, (col + 1) * width)
        with open_dataset(self.href, self.access, overview_level=self.overview) as dataset:
            pixels = dataset.read(plane + 1, window=window, masked=self.masked, out_dtype=self.dtype)
            return (pixels.filled(np.nan) if self.masked else pixels)[..., None]

    def overviews(self) -> list[Image]:
        return [self._overview(number) for number in range(len(self.factors))]

    def _overview(self, number: int) -> Image:
        with open_dataset(self.href, self.access, overview_level=number) as dataset:
            return replace(self, grid=reduced_grid(self.grid, dataset.shape), overview=number, factors=())


def open_image(href: str, access: Access) -> Image:
    with open_dataset(href, access) as dataset:
        height, width = (size * -(-_LEAST_BLOCK // size) for size in dataset.block_shapes[0])
        masked = any(flag.name == "per_dataset" for flag in dataset.mask_flag_enums[0])
        return GdalImage(
            href=href,
            access=access,
            grid=grid_of(dataset, href),
            dtype=np.dtype("float32" if masked else dataset.dtypes[0]),
            count=dataset.count,
            nodata=dataset.nodata,
            block=(height, width),
            factors=tuple(dataset.overviews(1)),
            masked=masked,
            scaling=list(zip(dataset.scales, dataset.offsets, strict=True)),
        )


def warp(planes: np.ndarray, start: GeoBox, end: GeoBox, method: str, scales: tuple[float, float]) -> np.ndarray:
    """Float planes with NaN on another grid. GDAL would guess the scale and cut corners differently in each window."""
    moved = np.full((len(planes), *end.shape), np.nan, np.float32)
    source = {"height": start.height, "width": start.width, "transform": start.affine, "crs": _gdal_crs(start)}
    target = {"height": end.height, "width": end.width, "transform": end.affine, "crs": _gdal_crs(end)}
    exact = {"tolerance": 1e-6, "YSCALE": 1 / scales[0], "XSCALE": 1 / scales[1], "src_crs": source["crs"]}
    if start.crs is not None and start.crs.geographic and end.crs is not None and end.crs.projected:
        west, _, east, _ = start.boundingbox
        if max(-west, east) > 179 and east - west < 359:  # a pixel across 180° must not stretch round the globe
            exact["src_crs"] = _parse_crs(f"+proj=longlat +datum=WGS84 +lon_wrap={(west + east) / 2}")
    with rasterio.Env(GDAL_CACHEMAX=limits.gdal_cache_memory()):
        for plane, result in zip(planes, moved, strict=True):  # together, they would share their missing pixels
            with rasterio.MemoryFile() as file:
                with file.open(driver="GTiff", count=1, dtype="float32", nodata=np.nan, **source) as dataset:
                    dataset.write(plane, 1)
                with file.open() as held, WarpedVRT(held, resampling=Resampling[method], **target, **exact) as warped:
                    warped.read(1, out=result)
    return moved


def _gdal_crs(grid: GeoBox) -> Any:
    return _parse_crs(str(grid.crs or "EPSG:3857"))  # any one will do for two grids that have none


_parse_crs = lru_cache(maxsize=256)(rasterio.CRS.from_user_input)
