"""Where a grid lies, in terms that other software knows."""

import math

import pyproj
from odc.geo.geobox import GeoBox


def crs_code(grid: GeoBox) -> str | None:
    """Such as "EPSG:32654", if the grid's CRS has a code. One that is merely similar would misplace the pixels."""
    code = grid.crs and grid.crs.proj.to_authority(min_confidence=90)
    return ":".join(code) if code else None


def degree_box(grid: GeoBox) -> tuple[float, float, float, float]:
    """West, south, east and north. West is the larger where the grid crosses the antimeridian."""
    to_degrees = pyproj.Transformer.from_crs(grid.crs.proj, "EPSG:4326", always_xy=True)  # type: ignore[union-attr]
    west, south, east, north = to_degrees.transform_bounds(*grid.boundingbox.bbox)
    south, north = (max(south, -90), min(north, 90)) if math.isfinite(north - south) else (-90, 90)
    if not east - west < 360 or not math.isfinite(east - west):
        west, east = -180, 180
    west, east = (edge if abs(edge) <= 180 else (edge + 180) % 360 - 180 for edge in (west, east))
    return west, south, east, north
