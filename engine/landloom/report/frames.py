"""The frame around a map: its proportions, and degrees or a scale bar. Axes are in the grid's own coordinates."""

import math
from functools import partial
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from odc.geo.geobox import GeoBox

from landloom.errors import InputError
from landloom.report.canvas import BLANK, INK, LINE


def in_degrees(grid: GeoBox) -> bool:
    return grid.crs is not None and grid.crs.geographic


def stretch_of(grid: GeoBox) -> float:
    """How much taller than wide a pixel is on the ground."""
    return abs(grid.affine.e / grid.affine.a) * _aspect(grid)


def map_size(grid: GeoBox, beside: float = 0.0) -> tuple[float, float]:
    """Inches for a map, with room `beside` it for a key."""
    shape = stretch_of(grid) * grid.height / grid.width
    width = min(8.2 - beside, 5.0 / shape)
    return max(width, 2.0) + beside + 0.5, max(width * shape, 1.5) + 0.6


def draw_image(ax: Axes, pixels: np.ndarray, grid: GeoBox, **scale: Any) -> Any:
    (left, top), (right, bottom) = grid.affine @ (0, 0), grid.affine @ (grid.width, grid.height)
    return ax.imshow(pixels, extent=(left, right, bottom, top), origin="upper", aspect=_aspect(grid), **scale)


def draw_points(ax: Axes, table: Any, grid: GeoBox) -> None:
    """A GeoDataFrame's points as dots, and its polygons as outlines."""
    if not hasattr(table, "crs"):
        raise InputError(f"points= is a {type(table).__name__}. Give a GeoDataFrame, as from geopandas.read_file.")
    placed = table.to_crs(grid.crs.proj) if grid.crs is not None and table.crs is not None else table
    shapes = shapely.get_parts(np.asarray(placed.geometry.drop_duplicates()))
    dots = shapely.get_coordinates(shapes[shapely.get_dimensions(shapes) == 0])
    ax.scatter(dots[:, 0], dots[:, 1], s=12 if len(dots) < 500 else 3, c="white", edgecolors=INK, linewidths=0.6)
    halo = [withStroke(linewidth=1.8, foreground=INK)]
    for ring in shapely.get_rings(shapes):
        ax.plot(*shapely.get_coordinates(ring).T, color="white", linewidth=0.8, path_effects=halo)


def frame(ax: Axes, grid: GeoBox, *, ticks: bool = True) -> None:
    (left, top), (right, bottom) = grid.affine @ (0, 0), grid.affine @ (grid.width, grid.height)
    ax.set(xlim=(left, right), ylim=(bottom, top), facecolor=BLANK)
    ax.spines[:].set(visible=True, color=LINE, linewidth=0.6)
    if ticks and in_degrees(grid):
        mark_degrees(ax)
        return
    ax.set(xticks=[], yticks=[])
    if ticks and grid.crs is not None:
        _scale_bar(ax, _metres_across(grid))


def mark_degrees(ax: Axes) -> None:
    for axis, signs in ((ax.xaxis, "WE"), (ax.yaxis, "SN")):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 3, 5, 6, 10]))
        axis.set_major_formatter(partial(_tick, signs))


def _tick(signs: str, value: float, position: int) -> str:
    return degrees(value, signs)


def degrees(value: float, signs: str) -> str:
    """Such as 12.5°W, where `signs` is "WE"."""
    value = round((value + 180) % 360 - 180, 5)
    return f"{abs(value):g}°{signs[int(value > 0)] if value % 180 else ''}"


def _aspect(grid: GeoBox) -> float:
    """A degree of longitude is shorter than one of latitude. Maps of much of the world are left as they are."""
    if not in_degrees(grid) or grid.boundingbox.span_y > 60:
        return 1.0
    return 1 / max(math.cos(math.radians((grid.affine @ (0, grid.height / 2))[1])), 0.2)


def _metres_across(grid: GeoBox) -> float:
    """The map's width at the scale of its centre, which in Web Mercator is far from the CRS's own metres."""
    import pyproj

    crs = grid.crs.proj  # type: ignore[union-attr]
    if (ellipsoid := crs.get_geod()) is None:
        return math.nan
    ends = np.transpose([grid.affine @ (grid.width / 2 + step, grid.height / 2) for step in (0, 1)])
    lon, lat = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(*ends)
    return ellipsoid.line_length(lon, lat) * grid.width


def _scale_bar(ax: Axes, across: float) -> None:
    if not 0 < across < math.inf:
        return
    power = 10 ** math.floor(math.log10(across / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= across / 4)
    text = f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
    style = {
        "color": INK,
        "pad": 0.35,
        "borderpad": 0.5,
        "sep": 2,
        "label_top": True,
        "fontproperties": FontProperties(size=7.5),
    }
    bar = AnchoredSizeBar(ax.transAxes, length / across, text, "lower left", **style)
    bar.patch.set(facecolor=("white", 0.8), edgecolor="none")
    ax.add_artist(bar)
