"""The true areas of pixels, on the ellipsoid."""

import numpy as np
import pyproj
from odc.geo.geobox import GeoBox

from landloom.grid import Window

_KNOT_METRES = 5000  # a projection's scale is computed this far apart, and interpolated between


def cell_areas(grid: GeoBox, window: Window) -> np.ndarray:
    """Square metres of each pixel, float64 [row, column] and read-only. With no CRS, the grid's own units squared."""
    t = grid.affine
    if grid.crs is None or grid.crs.proj.geodetic_crs is None:
        return np.broadcast_to(abs(t.determinant), window.shape)
    crs = grid.crs.proj
    if crs.is_geographic:
        edges = np.radians(np.clip(t.f + t.e * np.arange(window.row, window.row + window.height + 1), -90, 90))
        bands = np.abs(np.diff(_area_from_equator(edges, _ellipsoid(crs)))) * np.radians(abs(t.a))
        return np.broadcast_to(bands[:, None], window.shape)
    metres = crs.axis_info[0].unit_conversion_factor
    # The knots lie on the grid's own lattice, so that no area depends on the window.
    spacing = int(np.clip(_KNOT_METRES / (abs(t.a) * metres), 1, 256))
    (rows, down), (cols, across) = _knots(window.row, window.height, spacing), _knots(window.col, window.width, spacing)
    x, y = np.meshgrid(t.c + t.a * (cols + 0.5), t.f + t.e * (rows + 0.5))
    areas = abs(t.determinant) * _stretch(crs, x, y, min(abs(t.a), 100 / metres))
    return _interpolate(_interpolate(areas.T, across).T, down)


def _ellipsoid(crs: pyproj.CRS) -> pyproj.Geod:
    return crs.get_geod() or pyproj.Geod(ellps="WGS84")


def _area_from_equator(latitudes: np.ndarray, ellipsoid: pyproj.Geod) -> np.ndarray:
    """For each radian of longitude (Snyder 1987, equation 3-12)."""
    sines, e = np.sin(latitudes), np.sqrt(ellipsoid.es)
    if not e:
        return ellipsoid.a**2 * sines
    return ellipsoid.b**2 / 2 * (sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e)


def _stretch(crs: pyproj.CRS, x: np.ndarray, y: np.ndarray, side: float) -> np.ndarray:
    """Square metres on the ground for each square unit of the map. Off the globe, the nominal ones."""
    to_degrees = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    ellipsoid, sides = _ellipsoid(crs), []
    for dx, dy in ((side / 2, 0), (0, side / 2)):
        lon, lat = np.radians([to_degrees.transform(x + way * dx, y + way * dy) for way in (-1, 1)]).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            normal = ellipsoid.a / np.sqrt(1 - ellipsoid.es * np.sin(lat) ** 2)
            ring = normal * np.cos(lat)
            ends = np.stack([ring * np.cos(lon), ring * np.sin(lon), normal * (1 - ellipsoid.es) * np.sin(lat)], -1)
        sides.append((ends[1] - ends[0]) / side)
    stretch = np.linalg.norm(np.cross(*sides), axis=-1)
    return np.where(np.isfinite(stretch), stretch, crs.axis_info[0].unit_conversion_factor ** 2)


def _knots(start: int, size: int, spacing: int) -> tuple[np.ndarray, np.ndarray]:
    """The knots around some pixels, and each pixel's position among them."""
    first, last = start // spacing, (start + size - 1) // spacing + 1
    return np.arange(first, last + 1) * spacing, np.arange(start, start + size) / spacing - first


def _interpolate(knots: np.ndarray, positions: np.ndarray) -> np.ndarray:
    before = positions.astype(int)
    values = np.diff(knots, axis=0)[before]
    values *= (positions - before)[:, None]
    values += knots[before]
    return values
