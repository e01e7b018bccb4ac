"""Where a grid lies, in terms that other software knows."""

import math
from typing import Any

import numpy as np
import pyproj
from odc.geo.geobox import GeoBox

from landloom.errors import InputError


def crs_code(grid: GeoBox) -> str | None:
    """Such as "EPSG:32654", if the grid's CRS has a code. One that is merely similar would misplace the pixels."""
    code = grid.crs and grid.crs.proj.to_authority(min_confidence=90)
    return ":".join(code) if code else None


def from_degrees(grid: GeoBox) -> pyproj.Transformer:
    """From longitude and latitude to the grid's CRS."""
    if grid.crs is None:
        raise InputError("The raster has no CRS, so it has no longitudes and latitudes. Open it with crs=.")
    try:
        return pyproj.Transformer.from_crs("EPSG:4326", grid.crs.proj, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"The raster's CRS, {grid.crs.proj.name!r}, has no place on Earth. Give it one that has, or export it as "
            "GeoZarr or a single .tif, which need none."
        ) from None


def pixel_at(grid: GeoBox, lon: Any, lat: Any) -> tuple[Any, Any]:
    """The fractional rows and columns of places in degrees, on whichever turn of the globe the grid lies."""
    x, y = from_degrees(grid).transform(lon, lat)
    with np.errstate(invalid="ignore"):  # a place that the CRS cannot hold is infinite
        if grid.crs is not None and grid.crs.geographic:
            x = (x - grid.affine.c) % 360 + grid.affine.c
        column, row = ~grid.affine @ (x, y)
    return row, column


def degree_box(grid: GeoBox) -> tuple[float, float, float, float]:
    """West, south, east and north. West is the larger where the grid crosses the antimeridian."""
    west, south, east, north = from_degrees(grid).transform_bounds(*grid.boundingbox.bbox, direction="INVERSE")
    south, north = (max(south, -90), min(north, 90)) if math.isfinite(north - south) else (-90, 90)
    if not east - west < 360 or not math.isfinite(east - west):
        west, east = -180, 180
    west, east = (edge if abs(edge) <= 180 else (edge + 180) % 360 - 180 for edge in (west, east))
    return west, south, east, north
