"""Pixel grids, which are odc-geo GeoBoxes, and rectangular windows on them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

ROUNDING_PX = 0.01  # grids whose corners lie closer than this are one grid


class Window(NamedTuple):
    """A rectangle of pixels, from its top-left pixel."""

    row: int
    col: int
    height: int
    width: int

    @classmethod
    def whole(cls, grid: GeoBox) -> Self:
        return cls(0, 0, grid.height, grid.width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.col, self.col + self.width)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        return Window(self.row - outer.row, self.col - outer.col, self.height, self.width).slices

    def padded(self, margin: int) -> "Window":
        return Window(self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin)

    def overlap(self, other: "Window") -> "Window | None":
        row, col = max(self.row, other.row), max(self.col, other.col)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.col + self.width, other.col + other.width) - col
        return Window(row, col, height, width) if height > 0 and width > 0 else None

    def blocks(self, height: int, width: int) -> Iterator[tuple[tuple[int, int], "Window"]]:
        """The index and whole extent of each block of a regular lattice that this window touches, row by row."""
        for i in range(self.row // height, (self.row + self.height - 1) // height + 1):
            for j in range(self.col // width, (self.col + self.width - 1) // width + 1):
                yield (i, j), Window(i * height, j * width, height, width)

    def bands(self, most_pixels: int) -> Iterator["Window"]:
        """This window as the fewest equal bands of whole rows that hold at most `most_pixels` each."""
        count = -(-self.height // max(1, most_pixels // self.width))
        rows = -(-self.height // count)
        for top in range(0, self.height, rows):
            yield Window(self.row + top, self.col, min(rows, self.height - top), self.width)


def subgrid(grid: GeoBox, window: Window) -> GeoBox:
    """The grid of a window, which may reach outside `grid`."""
    return GeoBox(window.shape, grid.affine @ Affine.translation(window.col, window.row), grid.crs)


def tile_counts(grid: GeoBox, tile: int) -> tuple[int, int]:
    """Rows and columns of square tiles that cover the grid."""
    return -(-grid.height // tile), -(-grid.width // tile)


def tile_window(grid: GeoBox, tile: int, row: int, col: int) -> Window:
    """The pixels of one tile, which is smaller at the bottom and right edges."""
    return Window(row * tile, col * tile, min(tile, grid.height - row * tile), min(tile, grid.width - col * tile))


def same_crs(a: GeoBox, b: GeoBox) -> bool:
    """Whether coordinates mean the same on both grids, however their CRSs are spelled."""
    if a.crs is None or b.crs is None:
        return a.crs is None and b.crs is None
    return a.crs == b.crs or a.crs.proj.equals(b.crs.proj, ignore_axis_order=True)


@lru_cache(maxsize=4096)
def same_grid(a: GeoBox, b: GeoBox) -> bool:
    """Whether two grids are equal within rounding."""
    corners = np.array([[0, a.width, 0, a.width], [0, 0, a.height, a.height]], float)
    moved = np.array((~b.affine @ a.affine) @ tuple(corners))
    return a.shape == b.shape and bool(np.abs(moved - corners).max() < ROUNDING_PX) and same_crs(a, b)


def centres(grid: GeoBox) -> dict[str, np.ndarray]:
    """The `y` and `x` coordinates of pixel centres on a grid that is not rotated."""
    t = grid.affine
    return {"y": t.f + t.e * (np.arange(grid.height) + 0.5), "x": t.c + t.a * (np.arange(grid.width) + 0.5)}


def grid_record(grid: GeoBox) -> dict[str, Any]:
    """A grid as JSON."""
    crs = None if grid.crs is None else grid.crs.to_wkt()
    return {"crs": crs, "transform": list(grid.affine)[:6], "shape": [grid.height, grid.width]}


def grid_from_record(record: dict[str, Any]) -> GeoBox:
    return GeoBox(tuple(record["shape"]), Affine(*record["transform"]), record["crs"])
