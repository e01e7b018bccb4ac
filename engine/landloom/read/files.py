"""What the reader needs to know of a raster file, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.assets import Access


@dataclass(eq=False, kw_only=True)
class Image(ABC):
    """A file at one resolution, as a lattice of blocks that are decoded separately."""

    href: str
    access: Access
    grid: GeoBox
    dtype: np.dtype
    count: int  # bands
    nodata: float | None
    block: tuple[int, int]
    scaling: Sequence[tuple[float, float]] = ()  # each band's tagged scale and offset, if it has any
    interleaved: bool = False  # one block holds all the bands

    @abstractmethod
    def span(self, plane: int, row: int, col: int) -> tuple[int, int] | None:
        """The bytes to fetch for a block, or None if `decode` needs none. Planes count from 0."""

    @abstractmethod
    def decode(self, content: Any, plane: int, row: int, col: int) -> np.ndarray:
        """A block's pixels, as (row, column, band)."""

    @abstractmethod
    def overviews(self) -> list["Image"]:
        """The file's reduced copies."""


@lru_cache(maxsize=4096)
def shared_grid(shape: tuple[int, int], transform: tuple[float, ...], crs: str) -> GeoBox:
    """One object for all the files on a grid, which makes comparing them cheap."""
    return GeoBox(shape, Affine(*transform), crs)


def reduced_grid(grid: GeoBox, shape: tuple[int, int]) -> GeoBox:
    transform = grid.affine @ Affine.scale(grid.width / shape[1], grid.height / shape[0])
    return shared_grid(shape, tuple(transform)[:6], str(grid.crs))
