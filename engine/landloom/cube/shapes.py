"""Tables of points or polygons, placed on a grid."""

import logging
import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import antimeridian
import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely
from odc.geo.geobox import GeoBox

from landloom.errors import InputError
from landloom.grid import Window
from landloom.kernels.coverage import Runs, counted_from, cover
from landloom.read.tables import read_table
from landloom.splits import DEGREES, PLANAR, is_axis

_PLANAR = (f"{PLANAR[0]}|east", f"{PLANAR[1]}|north")  # among features, those two may well be aspects
_LONGEST_EDGE_M = 10_000  # longer edges are divided, since a straight line bends on its way to another CRS
_NEAR_DEGREES = 10

log = logging.getLogger("landloom")


def read_shapes(shapes: Any, crs: Any, grid: GeoBox) -> tuple[pd.DataFrame, np.ndarray]:
    """A table's own columns, and its geometries in the grid's CRS. A row that has none gets None."""
    table = read_table(shapes) if isinstance(shapes, str | os.PathLike) else shapes
    table = table.to_frame("geometry") if isinstance(table, gpd.GeoSeries) else table
    if not isinstance(table, pd.DataFrame) or not len(table):
        raise InputError("There are no labels or zones. Give a table or a vector file with at least one row.")
    for name in table.columns[table.columns.duplicated()]:
        raise InputError(f"The table has two columns called {name!r}. Give each its own name.")
    table = table.reset_index(drop=True)
    try:
        given = None if crs is None else pyproj.CRS(int(crs) if str(crs).isdigit() else crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f"{crs!r} is not a CRS. Give one such as EPSG:32639.") from None
    table, geometries, stated = _geometries(table, given)
    if stated and stated.is_geographic and np.mean((np.abs(shapely.bounds(geometries)) > 540).any(1)) >= 0.5:
        stated = None  # metres, under the names of degrees or in a format such as GeoJSON that implies them
    if given and stated and isinstance(table, gpd.GeoDataFrame) and not given.equals(stated, ignore_axis_order=True):
        log.warning(f"The file states its own CRS, {stated.name}, so {given.name} is not used.")
        given = None
    source = given or stated or _evident_crs(geometries, grid)
    if source is not None and grid.crs is None:
        raise InputError("The raster has no CRS, so nothing can be placed on it. Give one with ll.open(..., crs=).")
    return pd.DataFrame(table), geometries if source is None else _reprojected(geometries, source, grid)


def _geometries(table: pd.DataFrame, given: pyproj.CRS | None) -> tuple[pd.DataFrame, np.ndarray, pyproj.CRS | None]:
    """The table without its geometries, those, and their CRS if it shows."""
    if isinstance(table, gpd.GeoDataFrame) and table.active_geometry_name in table:
        return gpd.GeoDataFrame(table.drop(columns=table.geometry.name)), table.geometry.to_numpy(), table.crs
    degrees, planar = _pair(table, DEGREES), _pair(table, _PLANAR)
    if written := next(iter(_columns(table, "geometry|wkt|geom|thegeom|geo")), None):
        if not (degrees or planar) or not table[written].astype(str).str.contains("POINT|Point").all():
            return table.drop(columns=written), _parsed(table[written]), None
        table = table.drop(columns=written)
    pair = (planar or degrees) if given and not given.is_geographic else (degrees or planar)
    if pair is None:
        raise InputError(
            f"The table has no coordinates among its columns ({', '.join(map(str, table.columns[:30]))}). "
            "Name them lon and lat, or x and y."
        )
    x, y = (_numbers(table[name]) for name in pair)
    points = only(shapely.points(x, y), np.isfinite(x + y))
    return table, points, pyproj.CRS("EPSG:4326") if pair == degrees else None


def _columns(table: pd.DataFrame, pattern: str) -> list[Any]:
    return [name for name in table if re.fullmatch(pattern, re.sub(r"[\W_]", "", str(name).lower()))]


def _pair(table: pd.DataFrame, patterns: tuple[str, str]) -> tuple[Any, Any] | None:
    """Where several columns would do, as when R has added an X of row numbers: those in one case, and side by side."""
    xs, ys = ([name for name in table if is_axis(name, pattern)] for pattern in patterns)
    place = {name: n for n, name in enumerate(table)}
    pairs = sorted(
        product(xs, ys), key=lambda p: (p[0][0].isupper() != p[1][0].isupper(), abs(place[p[0]] - place[p[1]]))
    )
    if len(pairs) > 1:
        log.warning(
            f"Several columns look like coordinates ({', '.join(xs + ys)}). {' and '.join(pairs[0])} are preferred."
        )
    return next(iter(pairs), None)


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column, errors="coerce")
    if (stray := numbers.isna() & column.notna()).any():
        raise InputError(
            f"{column[stray.idxmax()]!r} in column {column.name!r} (data row {stray.idxmax() + 1}) is not a "
            "coordinate. Give decimal degrees or metres."
        )
    return numbers.to_numpy(float, na_value=np.nan)


def _parsed(column: pd.Series) -> np.ndarray:
    """Geometries as they are, or from WKT, WKB or GeoJSON."""
    cells = column.astype(object).where(column.notna(), None).to_numpy()
    first = next((cell for cell in cells if cell is not None), None)
    try:
        if isinstance(first, str):
            return shapely.from_geojson(cells) if first.startswith("{") else shapely.from_wkt(cells)
        return shapely.from_wkb(cells) if isinstance(first, bytes) else gpd.GeoSeries(cells).to_numpy()
    except (shapely.errors.ShapelyError, TypeError) as error:
        raise InputError(f"Column {column.name!r} does not hold geometries ({error}). Give them as WKT.") from None


def _evident_crs(geometries: np.ndarray, grid: GeoBox) -> pyproj.CRS | None:
    """Coordinates with no CRS are in the grid's, unless they miss it and are small enough to be degrees."""
    bounds = shapely.bounds(geometries)
    if grid.crs is None or grid.crs.geographic or (np.abs(bounds) > 360).any():
        return None
    if _touching(bounds, grid).any():
        if grid.boundingbox.span_x > 100_000 and not (np.abs(bounds[:, 1::2]) > 90).any():
            raise InputError(
                f"The coordinates could be degrees, or lie at the very origin of {grid.crs.proj.name}. Say which with "
                "crs= (--crs), such as EPSG:4326."
            )
        return None
    log.warning("The coordinates are taken as longitude and latitude, since they miss the raster in its own CRS.")
    return pyproj.CRS("EPSG:4326")


def _touching(bounds: np.ndarray, grid: GeoBox) -> np.ndarray:
    left, bottom, right, top = grid.boundingbox.bbox
    return (bounds[:, 2] >= left) & (bounds[:, 0] <= right) & (bounds[:, 3] >= bottom) & (bounds[:, 1] <= top)


def _reprojected(geometries: np.ndarray, crs: pyproj.CRS, grid: GeoBox) -> np.ndarray:
    target = grid.crs.proj if grid.crs else crs
    if crs.equals(target, ignore_axis_order=True):
        return geometries
    transformer = pyproj.Transformer.from_crs(crs, target, always_xy=True)
    moved = _bent(geometries, transformer, crs)
    if target.is_geographic and not crs.is_geographic:
        wide = np.flatnonzero(_width(moved) > 180)  # a polygon across 180° must not stretch round the globe
        joined = shapely.transform(moved[wide], lambda x, y: (x % 360, y), interleaved=False)
        moved[wide] = np.where(_width(joined) < 180, joined, moved[wide])
        for latitude, side in ((90, "force_north_pole"), (-90, "force_south_pole")):
            pole = transformer.transform(0, latitude, direction="INVERSE")
            for n in wide[shapely.contains_xy(geometries[wide], *pole)]:  # a mere line, until it is closed there
                closed = antimeridian.fix_shape(moved[n], fix_winding=False, **{side: True})
                moved[n] = shapely.geometry.shape(closed)
    elif crs.is_geographic and not target.is_geographic:  # a map holds only so much of the globe
        large = np.flatnonzero(_width(geometries) > _NEAR_DEGREES)
        if len(torn := large[~shapely.is_valid(moved[large])]):
            near = shapely.intersection(shapely.make_valid(geometries[torn]), _around(grid, transformer))
            moved[torn] = _bent(near, transformer, crs)
    return moved


def _bent(geometries: np.ndarray, transformer: pyproj.Transformer, crs: pyproj.CRS) -> np.ndarray:
    longest = _LONGEST_EDGE_M / (111_000 if crs.is_geographic else 1)
    long = (length := shapely.length(geometries)) > longest
    geometries = geometries.copy()
    geometries[long] = shapely.segmentize(geometries[long], np.maximum(longest, length[long] / 10_000))
    return shapely.transform(geometries, transformer.transform, interleaved=False)


def _around(grid: GeoBox, to_grid: pyproj.Transformer) -> shapely.Geometry:
    """The longitudes and latitudes near a projected grid."""
    box = np.array(to_grid.transform_bounds(*grid.boundingbox.bbox, direction="INVERSE"))
    west, south, east, north = np.where(np.isfinite(box), box, (-180, -90, 180, 90)) + _NEAR_DEGREES * np.array(
        [-1, -1, 1, 1]
    )
    east += 360 * (box[0] > box[2])
    return shapely.union_all([shapely.box(west + turn, south, east + turn, north) for turn in (-360, 0, 360)])


def _width(geometries: np.ndarray) -> np.ndarray:
    bounds = np.nan_to_num(shapely.bounds(geometries), posinf=0, neginf=0)
    return bounds[:, 2] - bounds[:, 0]


def only(geometries: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The geometries, with None in the place of those not kept."""
    return np.where(kept, geometries, np.array(None))


def to_pixels(xy: np.ndarray, grid: GeoBox, turn: float = 0) -> np.ndarray:
    """Coordinates [point, (x, y)] as columns and rows."""
    t = grid.affine
    return (xy - (t.c - turn, t.f)) / (t.a, t.e)


def turns(x: np.ndarray, grid: GeoBox) -> np.ndarray:
    """What to add to longitudes to bring them onto a grid that counts them from another meridian."""
    if grid.crs is None or not grid.crs.geographic:
        return np.zeros_like(x)
    return -360 * np.floor(np.where(np.abs(x) <= 540, x - grid.boundingbox.left, 0) / 360)


def polygons_in_pixels(polygons: np.ndarray, grid: GeoBox) -> np.ndarray:
    """Valid polygons in columns and rows, with None for those that miss the grid."""
    bounds, placed = shapely.bounds(polygons), np.full(len(polygons), None)
    # On a grid of longitudes a polygon may lie a turn away, or show at both edges.
    for turn in (0, -360, 360) if grid.crs is not None and grid.crs.geographic else (0,):
        inside = _touching(bounds + np.array([turn, 0, turn, 0]), grid) & np.isfinite(bounds).all(1)
        moved = shapely.transform(only(polygons, inside), partial(to_pixels, grid=grid, turn=turn))
        broken = inside & ~shapely.is_valid(moved)
        moved[broken] = shapely.make_valid(moved[broken], method="structure", keep_collapsed=False)
        twice = inside & ~shapely.is_missing(placed)
        moved[twice] = shapely.union(moved[twice], placed[twice])
        placed[inside] = moved[inside]
    return placed


def by_block(polygons: np.ndarray, grid: GeoBox, block: tuple[int, int]) -> Iterator[tuple[Window, np.ndarray]]:
    """For each block of pixels that polygons' boxes touch: the part of it that they span, and which they are."""
    present = np.flatnonzero(~shapely.is_missing(polygons) & ~shapely.is_empty(polygons))
    bounds, size = shapely.bounds(polygons[present]), np.array([grid.width, grid.height])
    low = np.clip(np.floor(bounds[:, :2]), 0, size - 1).astype(np.int64)
    high = np.clip(np.ceil(bounds[:, 2:]), low + 1, size).astype(np.int64)
    first, counts = low // block[::-1], (high - 1) // block[::-1] - low // block[::-1] + 1
    owner = np.repeat(np.arange(len(present)), counts.prod(1))
    down, across = np.divmod(counted_from(np.zeros(len(present), np.int64), counts.prod(1)), counts[owner, 0])
    for (row, col), members in groups(first[owner, 1] + down, first[owner, 0] + across):
        (left, top), (right, bottom) = low[owner[members]].min(0).tolist(), high[owner[members]].max(0).tolist()
        spanned = Window(top, left, bottom - top, right - left)
        yield spanned.overlap(Window(row * block[0], col * block[1], *block)) or spanned, present[owner[members]]


def groups(*keys: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each distinct combination of some keys, which are whole and not negative, in order, and where it occurs."""
    if len(keys[0]):
        joint = np.ravel_multi_index(keys, [int(key.max()) + 1 for key in keys])
        order = np.argsort(joint.astype(np.min_scalar_type(joint.max())), kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(joint[order])) + 1):
            yield tuple(int(key[members[0]]) for key in keys), members


def covered(polygons: np.ndarray, window: Window) -> Runs:
    """The pixels of a window under each of some polygons, which are in the grid's columns and rows."""
    corner = np.array([window.col, window.row])
    box, bounds = (*corner, *(corner + window.shape[::-1])), shapely.bounds(polygons)
    crossing = (bounds[:, :2] < box[:2]).any(1) | (bounds[:, 2:] > box[2:]).any(1)
    polygons = polygons.copy()
    polygons[crossing] = shapely.intersection(polygons[crossing], shapely.box(*box))
    owner = np.arange(len(polygons))
    while (shapely.get_type_id(polygons) > shapely.GeometryType.POLYGON).any():
        polygons, whole = shapely.get_parts(polygons, return_index=True)
        owner = owner[whole]
    rings, part = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    return cover(points - corner, ring, owner[part], np.diff(part, prepend=-1) == 0, window.shape)
