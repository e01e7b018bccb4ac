"""Choosing a cube's grid from its scenes and the area asked for."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from affine import Affine
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox

from landloom.catalog.areas import middle_longitude
from landloom.errors import InputError, ReadError, number
from landloom.grid import same_crs
from landloom.read.positions import project, unit_grid

METRES_PER_DEGREE = 111_320
LONGEST_SIDE_PX = 2**24


def choose_grid(grids: Sequence[GeoBox], area: shapely.Geometry | None, crs: Any, resolution: float | None) -> GeoBox:
    """The scenes' own CRS and lattice unless another is asked for, over the area or else over all the scenes."""
    resolution = None if resolution is None else number(resolution, "The resolution")
    if resolution is not None and not 0 < resolution < math.inf:
        raise InputError(f"A resolution of {resolution} is impossible. Give a pixel size in the units of the CRS.")
    if not grids:
        raise ReadError("None of the scenes' files can be read, so the cube has no grid. Check their hrefs.")
    counts = Counter(grids)
    target = parse_crs(crs) if crs is not None else _own_crs(list(counts), area)
    native = [grid for grid in counts if grid.axis_aligned and same_crs(grid, unit_grid(target))]
    own = _finest(list(counts), native, target)
    size = (resolution, resolution) if resolution else own
    west, south, east, north = _bounds(list(counts), area, target)
    if resolution is None or area is None:
        x, y = _anchor(native, counts, size, finest_only=resolution is None)
    else:  # from the corner nearest the origin, which is the same whichever tiles the dates happen to find
        x, y = (
            round(edge / side % 1, 6) % 1 * side
            for edge, side in zip(_anchor(native, counts, own, True), own, strict=True)
        )
    left, right = math.floor((west - x) / size[0] + 1e-6), math.ceil((east - x) / size[0] - 1e-6)
    top, bottom = math.ceil((north - y) / size[1] - 1e-6), math.floor((south - y) / size[1] + 1e-6)
    shape = max(1, top - bottom), max(1, right - left)
    in_metres = target.geographic and size[0] >= 5 and size[0] > max(east - west, north - south)
    in_degrees = target.projected and size[0] < min(1, own[0] / 100)
    if max(shape) > LONGEST_SIDE_PX or in_metres or in_degrees:
        unit = "degrees" if target.geographic else "metres"
        raise InputError(
            f"Pixels of {size[0]:g} {unit} give a grid of {shape[1]:,} × {shape[0]:,}. Check the resolution: it is "
            f"in the units of the CRS, and the scenes' own is {own[0]:g}."
        )
    return GeoBox(shape, Affine(size[0], 0, x + left * size[0], 0, -size[1], y + top * size[1]), target)


def parse_crs(crs: Any) -> CRS:
    try:
        parsed = CRS(int(crs) if str(crs).isdigit() else crs)
    except (RuntimeError, TypeError, ValueError):
        parsed = None
    if parsed is None or not (parsed.geographic or parsed.projected):
        raise InputError(f"The CRS {crs!r} is not that of a map. Give an EPSG code such as EPSG:3035, or WKT.")
    return parsed


def unit_m(crs: Any) -> float:
    """Metres in one unit of a CRS; for degrees, along a meridian."""
    return METRES_PER_DEGREE if crs.geographic else crs.proj.axis_info[0].unit_conversion_factor


def to_grid(area: shapely.Geometry, grid: GeoBox) -> shapely.Geometry:
    """A shape in degrees as one in a grid's columns and rows."""
    detailed = shapely.segmentize(area, max(area.length / 4096, 0.002))
    return shapely.transform(detailed, lambda points: _positions(grid, points))


def _positions(grid: GeoBox, points: np.ndarray) -> np.ndarray:
    if grid.crs is not None and grid.crs.geographic:  # the shape's longitudes already run the same way as the grid's
        return np.transpose(~grid.affine @ tuple(points.T))
    return project(grid, unit_grid(CRS("EPSG:4326")), points[:, 1], points[:, 0])[::-1].T


def _outline(grid: GeoBox, crs: CRS) -> np.ndarray:
    """Points round a grid's edge, as (x, y) rows in another CRS."""
    ramp, ones = np.linspace(0, 1, 32, endpoint=False), np.ones(32)
    rows, cols = np.r_[0 * ones, ramp, ones, 1 - ramp], np.r_[ramp, ones, 1 - ramp, 0 * ones]
    if same_crs(grid, unit_grid(crs)):
        return np.transpose(grid.affine @ (cols * grid.width, rows * grid.height))
    points = project(unit_grid(crs), grid, rows * grid.height, cols * grid.width)[::-1].T
    points = points[~np.isnan(points).any(1)]
    if crs.geographic and len(points):
        points[:, 0] = np.unwrap(points[:, 0], period=360)
        for pole in (-90, 90):
            row, col = project(grid, unit_grid(crs), pole, 0)
            if 0 < row < grid.height and 0 < col < grid.width:
                rim = points[:, 1].max() if pole < 0 else points[:, 1].min()
                points = np.array([[-180, rim], [180, rim], [180, pole], [-180, pole]], float)
    return points


def _together(outlines: list[np.ndarray], middle: float | None = None) -> list[np.ndarray]:
    """Outlines in degrees, each moved by whole turns to lie beside the others."""
    centres = [points[:, 0].mean() for points in outlines]
    if middle is None:
        middle = middle_longitude(centres)
        spill = min(points[:, 0].min() for points in _together(outlines, middle))
        middle += 360 * (spill < -180.5)  # across the antimeridian, longitudes run on past +180
    return [
        points - [360 * round((centre - middle) / 360), 0] for points, centre in zip(outlines, centres, strict=True)
    ]


def _own_crs(grids: list[GeoBox], area: shapely.Geometry | None) -> CRS:
    systems: list[GeoBox] = []
    for grid in sorted({str(grid.crs): grid for grid in grids}.values(), key=lambda grid: str(grid.crs)):
        systems += [] if any(same_crs(grid, other) for other in systems) else [grid]
    codes: list[Any] = [grid.crs for grid in systems]
    if len(codes) == 1:
        return codes[0]
    outlines = _together([_outline(grid, CRS("EPSG:4326")) for grid in grids], area and area.centroid.x)
    shapes = [shapely.make_valid(shapely.Polygon(points)) for points in outlines]
    area = shapely.union_all(shapes) if area is None else area
    west, south, east, north = area.bounds
    longitude, latitude = ((west + east) / 2 + 180) % 360 - 180, (south + north) / 2
    zones = [code.proj.utm_zone for code in codes]
    numbers = {int(zone[:-1]) for zone in zones if zone}
    if all(zones) and len(numbers) <= 2 and max(numbers) - min(numbers) in (0, 1, 59):

        def merit(code: CRS) -> tuple[float, bool]:
            covered = shapely.union_all([shape for shape, g in zip(shapes, grids, strict=True) if g.crs == code])
            home = code.proj.utm_zone == f"{int((longitude + 180) // 6) + 1}{'N' if latitude >= 0 else 'S'}"
            return round(covered.intersection(area).area / area.area, 3), home

        return max(codes, key=merit)
    return CRS(f"+proj=laea +lat_0={latitude:.2f} +lon_0={longitude:.2f} +datum=WGS84 +units=m +no_defs")


def _finest(grids: list[GeoBox], native: list[GeoBox], crs: CRS) -> tuple[float, float]:
    if native:
        return min(abs(grid.affine.a) for grid in native), min(abs(grid.affine.e) for grid in native)
    metres = min(math.hypot(grid.affine.b, grid.affine.e) * unit_m(grid.crs) for grid in grids)
    return (float(f"{metres / unit_m(crs):.6g}"),) * 2


def _anchor(
    native: list[GeoBox], counts: Counter[GeoBox], size: tuple[float, float], finest_only: bool
) -> tuple[float, float]:
    """A corner of the lattice that most of the scenes' pixels lie on."""
    votes: Counter[tuple[float, ...]] = Counter()
    corners: dict[tuple[float, ...], tuple[float, float]] = {}
    for grid in sorted(native, key=lambda grid: (grid.affine.c, -grid.affine.f)):
        if not finest_only or abs(grid.affine.a) < 1.001 * size[0]:
            corner = grid.affine.c, grid.affine.f
            phase = tuple(round(edge / side % 1, 4) % 1 for edge, side in zip(corner, size, strict=True))
            votes[phase] += counts[grid]
            corners.setdefault(phase, corner)
    return corners[max(sorted(votes), key=votes.__getitem__)] if votes else (0.0, 0.0)


def _bounds(grids: list[GeoBox], area: shapely.Geometry | None, crs: CRS) -> tuple[float, ...]:
    if area is not None:
        # Far from its centre a projection folds over, and an area's outline no longer encloses its inside.
        west, south, east, north = area.bounds
        x, y = np.meshgrid(np.linspace(west, east, 65), np.linspace(south, north, 65))
        inside = _positions(unit_grid(crs), np.stack([x, y], -1)[shapely.contains_xy(area, x, y)])
        points = np.concatenate([shapely.get_coordinates(to_grid(area, unit_grid(crs))), inside])
    else:
        outlines = [points if len(points := _outline(grid, crs)) else np.full((1, 2), np.nan) for grid in grids]
        whole = crs.geographic and not np.isnan(np.concatenate(outlines)).any()
        points = np.concatenate(_together(outlines) if whole else outlines)
    if np.isnan(points).any():
        raise InputError(f"The area lies outside what the CRS {str(crs)[:40]} can show. Choose another, or less area.")
    return (*points.min(0).tolist(), *points.max(0).tolist())
