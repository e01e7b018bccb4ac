"""GeoTIFF headers and blocks, through tifffile and imagecodecs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.assets import Access
from landloom.kernels import buffers
from landloom.read.fetch import RemoteFile
from landloom.read.files import Image, reduced_grid, shared_grid
from landloom.read.locations import is_local

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _GEO_KEYS, _METADATA, _NODATA = 33550, 33922, 34264, 34735, 42112, 42113
_MODEL, _RASTER_TYPE, _GEOGRAPHIC, _PROJECTED, _USER_DEFINED = 1024, 1025, 2048, 3072, 32767
_OVERRIDES = {2050, 2056, 3074, 3075}  # a datum, ellipsoid or projection of the file's own
_DEFLATE, _DIFFERENCING = (8, 32946), 2

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters of its complaints is raised


@dataclass(eq=False, kw_only=True)
class TiffImage(Image):
    offsets: np.ndarray  # (plane, row, column)
    sizes: np.ndarray
    predictor: int
    general: Callable[..., Any] | None  # tifffile's decoder, for all but plain deflate

    def span(self, plane: int, row: int, col: int) -> tuple[int, int] | None:
        start, size = int(self.offsets[plane, row, col]), int(self.sizes[plane, row, col])
        return (start, start + size) if size else None

    def decode(self, content: Any, plane: int, row: int, col: int) -> np.ndarray:
        shape = (*self.block, self.count if self.interleaved else 1)
        if content is None:  # a sparse file leaves out its empty blocks
            return np.full(shape, self.nodata or 0, self.dtype)
        if self.general is not None:
            index = int(np.ravel_multi_index((plane, row, col), self.sizes.shape))
            return self.general(bytes(content), index)[0][0].astype(self.dtype, copy=False)
        pixels = buffers.empty(shape, self.dtype)
        decoded = len(imagecodecs.deflate_decode(content, out=pixels.data.cast("B")))
        if decoded < min(shape[0], self.grid.height - row * shape[0]) * pixels[0].nbytes:
            raise ValueError("a block is too short")
        if self.predictor == _DIFFERENCING:
            rows = pixels.view(f"u{self.dtype.itemsize}")
            imagecodecs.delta_decode(rows, axis=1, out=rows)
        return pixels

    def overviews(self) -> list[Image]:
        with _parse(self.href, self.access) as tiff:
            pages = [page.aspage() for page in tiff.pages[1:]]
            reduced = [page for page in pages if page.is_reduced and not page.is_mask]
            grids = [reduced_grid(self.grid, (page.imagelength, page.imagewidth)) for page in reduced]
            return [_image(self.href, self.access, *pair, self.nodata) for pair in zip(reduced, grids, strict=True)]


def open_image(href: str, access: Access, head: bytes | None) -> Image | None:
    """None for a file with a mask or alpha band in place of a nodata value, which is left to GDAL."""
    with _parse(href, access, head) as tiff:
        page = tiff.pages.first
        nodata = page.tags.valueof(_NODATA)
        if not nodata and (any(page.extrasamples) or any(other.aspage().is_mask for other in tiff.pages[1:])):
            return None
        image = _image(href, access, page, _grid(page) or _gdal_grid(href, access), float(nodata) if nodata else None)
        image.scaling = _scaling(page.tags.valueof(_METADATA, ""), image.count)
        return image


def _scaling(metadata: str, count: int) -> list[tuple[float, float]]:
    if 'role="scale"' not in metadata and 'role="offset"' not in metadata:
        return []
    from xml.etree.ElementTree import fromstring

    tags = {(item.get("role"), item.get("sample")): item.text for item in fromstring(metadata)}
    return [(float(tags.get(("scale", str(n))) or 1), float(tags.get(("offset", str(n))) or 0)) for n in range(count)]


@contextmanager
def _parse(href: str, access: Access, head: bytes | None = None) -> Iterator[tifffile.TiffFile]:
    remote: Any = None if is_local(href) else RemoteFile(href, access, head)
    size = None if remote is None else 2**62  # asking would cost a request
    try:
        with tifffile.TiffFile(
            href if remote is None else remote, size=size, is_lsm=False, is_ndpi=False, is_scanimage=False
        ) as tiff:
            yield tiff
    finally:
        if remote is not None and remote.error:
            raise remote.error


def _image(href: str, access: Access, page: Any, grid: GeoBox, nodata: float | None) -> TiffImage:
    dtype = np.dtype(page.dtype).newbyteorder("=")
    block = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    lattice = (-1, -(-grid.height // block[0]), -(-grid.width // block[1]))
    whole_bytes = page.bitspersample == 8 * dtype.itemsize and page.parent.byteorder == "<"
    plain = page.compression in _DEFLATE and page.predictor <= _DIFFERENCING and whole_bytes
    tables = {"jpegtables": page.jpegtables}
    decoder = None if plain else page.decode
    return TiffImage(
        href=href,
        access=access,
        grid=grid,
        dtype=np.dtype(np.uint8) if dtype.kind == "b" else dtype,
        count=page.samplesperpixel,
        nodata=nodata,
        block=block,
        interleaved=page.planarconfig == 1,
        offsets=np.reshape(page.dataoffsets, lattice),
        sizes=np.reshape(page.databytecounts, lattice),
        predictor=page.predictor,
        general=decoder and (lambda content, index: decoder(content, index, **tables)),
    )


def _grid(page: Any) -> GeoBox | None:
    """The grid of a file that names an EPSG code and one transform, as nearly all do."""
    tag = page.tags.valueof
    directory = tag(_GEO_KEYS, ())
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    code = keys.get({1: _PROJECTED, 2: _GEOGRAPHIC}.get(keys.get(_MODEL, 0)))
    if code in (None, 0, _USER_DEFINED) or keys.keys() & _OVERRIDES:
        return None
    if (matrix := tag(_TRANSFORM)) is not None:
        transform = Affine(*(np.ravel(matrix)[i] for i in (0, 1, 3, 4, 5, 7)))
    elif (scale := tag(_PIXEL_SCALE)) is not None and len(tie := tag(_TIE_POINTS, ())) == 6 and scale[1] > 0:
        transform = Affine(scale[0], 0, tie[3], 0, -scale[1], tie[4]) @ Affine.translation(-tie[0], -tie[1])
    else:
        return None
    if keys.get(_RASTER_TYPE) == 2:  # the tie point is a pixel's centre
        transform @= Affine.translation(-0.5, -0.5)
    return shared_grid((page.imagelength, page.imagewidth), tuple(transform)[:6], f"EPSG:{code}")


def _gdal_grid(href: str, access: Access) -> GeoBox:
    from landloom.read import gdal

    with gdal.open_dataset(href, access) as dataset:
        return gdal.grid_of(dataset, href)
