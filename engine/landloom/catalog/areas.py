"""Areas and footprints in longitude and latitude, on both sides of the antimeridian.

A shape that crosses it is held in one piece, with longitudes that run on past 180.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyproj
import shapely
from shapely.affinity import translate
from shapely.geometry import shape

from landloom.errors import InputError

_ORDER = "Give west,south,east,north in degrees."
_SHORTEST_EDGE_M = 20


def parse_bbox(bbox: str | Sequence[float]) -> shapely.Geometry:
    """A box from its west, south, east and north edges. One with west > east crosses the antimeridian."""
    try:
        parts = re.findall(r"[^\s,;()[\]]+", bbox.replace("−", "-")) if isinstance(bbox, str) else bbox
        west, south, east, north = map(float, parts)
    except (TypeError, ValueError):
        raise InputError(f"The box {bbox!r} is not four numbers. {_ORDER}") from None
    if not (-90 <= south <= 90 and -90 <= north <= 90 and -180 <= west <= 180 and -180 <= east <= 180):
        raise InputError(f"The box {bbox!r} is not within longitudes ±180 and latitudes ±90. {_ORDER}")
    if south >= north or west == east:
        raise InputError(f"The box {bbox!r} has no area: south must be below north, and west not east. {_ORDER}")
    if west > east and east + 360 - west > 180:
        raise InputError(f"The box {bbox!r} would go most of the way round the globe: west and east look swapped.")
    return shapely.box(west, south, east + 360 * (west > east), north)


def read_area(area: Any) -> shapely.Geometry:
    """The polygons of a vector file, GeoDataFrame, GeoJSON mapping or shapely geometry, as one shape."""
    label = str(area) if isinstance(area, str | os.PathLike) else "The area"
    try:
        geometry = shapely.union_all(shapely.make_valid([_unwrap(part) for part in _geometries(area)]))
    except (OSError, RuntimeError, AttributeError, LookupError, TypeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{label} cannot be read as polygons: {error}") from None
    polygons = [part for part in shapely.get_parts(geometry) if part.area > 0]
    if not polygons:
        raise InputError(f"{label} holds no polygon. Give polygons, or a box with --bbox.")
    west, south, east, north = (geometry := shapely.union_all(polygons)).bounds
    if not (-360 <= west <= east <= 360 and -90 <= south <= north <= 90):
        raise InputError(f"{label} has no CRS and is not in degrees. Save it with its CRS.")
    return _unwrap(geometry)


def footprint(item: Mapping[str, Any]) -> shapely.Geometry | None:
    """Where an item says that it has data."""
    if record := item.get("geometry"):
        if record.get("type") == "MultiPolygon":  # splitting at 180° has left some with an empty part
            record = {**record, "coordinates": [part for part in record["coordinates"] if part]}
        geometry = _unwrap(shape(record))
        return geometry if geometry.is_valid else shapely.make_valid(geometry)
    if bbox := item.get("bbox"):
        (west, south), (east, north) = bbox[:2], bbox[len(bbox) // 2 :][:2]  # it may have heights too
        return shapely.box(west, south, east + 360 * (west > east), north)
    return None


def all_turns(geometry: shapely.Geometry) -> shapely.Geometry:
    """A shape and its copies 360° to each side, which meet any footprint that it meets on the globe."""
    turns = shapely.union_all([translate(geometry, turn) for turn in (-360, 0, 360)])
    shapely.prepare(turns)
    return turns


def query_boxes(geometry: shapely.Geometry) -> list[tuple[float, float, float, float]]:
    """Boxes within ±180 that find every item over a shape."""
    west, south, east, north = geometry.bounds
    # Some servers hold footprints that run past ±180, and find them only from the side where they start.
    west, east = (-180.01 if -180 <= west < -170 else west), (180.01 if 170 < east <= 180 else east)
    pieces = [(max(west + turn, -180), south, min(east + turn, 180), north) for turn in (0, -360, 360)]
    return [piece for piece in pieces if piece[0] < piece[2]] if east - west < 360 else [(-180, south, 180, north)]


def middle_longitude(longitudes: Sequence[float]) -> float:
    """The middle of the shortest arc that holds them all."""
    ordered = np.sort(np.mod(longitudes, 360))
    gaps = np.diff(ordered, append=ordered[0] + 360)
    middle = ordered[gaps.argmax()] + gaps.max() / 2 + 180
    return float((middle + 180) % 360 - 180)


def _geometries(area: Any) -> list[shapely.Geometry]:
    if isinstance(area, str | os.PathLike):
        import geopandas

        area = (geopandas.read_parquet if str(area).lower().endswith("parquet") else geopandas.read_file)(area)
    if isinstance(area, list | tuple):
        return [geometry for part in area for geometry in _geometries(part)]
    record = getattr(getattr(area, "geometry", area), "__geo_interface__", area)
    records = [feature.get("geometry", feature) for feature in record.get("features", [record])]
    shapes = [shape(geometry) for geometry in records if geometry]
    return _in_degrees(shapes, pyproj.CRS(area.crs)) if shapes and getattr(area, "crs", None) is not None else shapes


def _in_degrees(shapes: Any, crs: pyproj.CRS) -> list[shapely.Geometry]:
    """Edges that are straight on a map are curved in degrees, so they are first cut into short ones."""
    transform = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    if crs.is_projected:
        west, south, east, north = shapely.total_bounds(shapes)
        shortest = _SHORTEST_EDGE_M / crs.axis_info[0].unit_conversion_factor
        shapes = shapely.segmentize(shapes, max(shortest, (east - west + north - south) / 8192))
        if any(shapely.contains_xy(shapes, *transform(0, pole, direction="INVERSE")).any() for pole in (-90, 90)):
            raise LookupError("it goes round a pole. Give a box with --bbox, such as -180,-90,180,-80.")
    points = np.transpose(transform(*shapely.get_coordinates(shapes).T))
    if not np.isfinite(points).all():
        raise LookupError(f"its coordinates lie outside its CRS, {crs.name}. Save it with the right one.")
    if crs.is_projected and np.ptp(turned := points[:, 0] % 360) < 180 < np.ptp(points[:, 0]):  # across 180°
        points[:, 0] = turned
    return list(shapely.transform(shapes, lambda _: points))


def _unwrap(geometry: shapely.Geometry) -> shapely.Geometry:
    """Rejoin a shape that is split at 180°, or whose edges jump from one side to the other."""
    west, south, east, north = geometry.bounds
    if not east - west > 180:
        return geometry
    distances = np.abs(shapely.get_coordinates(geometry)[:, 0])
    if geometry.geom_type == "Polygon":
        if distances.min() < 150 or distances.min() > 179.9 or north - south > 25:  # really that wide
            return geometry
        return shapely.transform(geometry, lambda points: points + [360, 0] * (points[:, :1] < 0))
    parts = [translate(part, 360 * (part.bounds[2] < 0)) for part in shapely.get_parts(geometry)]
    joined = shapely.union_all(shapely.make_valid(parts))
    return joined if joined.bounds[2] - joined.bounds[0] < east - west else geometry
