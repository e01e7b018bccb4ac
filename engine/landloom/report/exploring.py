"""An interactive web map of a layer, through folium."""

from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from typing import Any

import matplotlib
import numpy as np
from odc.geo.geobox import GeoBox

from landloom.cube.opening import plan_any
from landloom.errors import InputError
from landloom.plan import Plan
from landloom.report import legends
from landloom.report.canvas import INK, LINE
from landloom.report.maps import Limits, class_key, paint, scale_for
from landloom.report.places import degree_box, pixel_at
from landloom.report.reduced import SIZE, choose_variable, planes_of, reduce
from landloom.report.tables import column_text

EDGE = 85.05  # the latitude at which web maps end
Key = list[tuple[str, str]]  # each label and its colour


def explore(
    raster: Any,
    variable: str | Sequence[str] | None = None,
    *,
    at: Any = None,
    cmap: Any = None,
    limits: Limits = None,
    opacity: float = 1.0,
    map: Any = None,
) -> Any:
    """A folium map of a reduced copy, with its key, to pan and zoom in a notebook. The browser fetches the base map.

    Three variables are shown as red, green and blue. `map` is a `folium.Map` to add to, such as one with another base
    map. The other arguments are those of `ll.plot.map`.
    """
    if not find_spec("folium"):
        raise InputError("An interactive map needs folium. Install it with: pip install 'landloom[notebook]'")
    import folium

    plan = plan_any(raster)
    corners = _corners(plan.grid)
    asked = [variable] if variable is None or isinstance(variable, str) else list(variable)
    if len(asked) not in (1, 3):
        raise InputError(f"variable={variable!r} must name one layer, or three to show as red, green and blue.")
    names = [choose_variable(plan, name) for name in asked]
    planes = [planes_of(plan, name, at)[0] for name in names]
    values, grid = reduce(plan, planes)
    image, key = _coloured(plan, names, values, cmap, limits)
    quantities = "/".join(legends.quantity(name, plan.variables[name].attrs) for name in names)
    title = ", ".join(filter(None, [quantities, planes[0].label(plan)]))
    drawn: Any = folium.Map() if map is None else map
    warped = _in_mercator(image, grid, corners)
    folium.raster_layers.ImageOverlay(warped, corners.tolist(), name=_text(title), opacity=opacity).add_to(drawn)
    drawn.fit_bounds(corners.tolist())
    if map is None:
        folium.LayerControl().add_to(drawn)
    if key:
        drawn.get_root().html.add_child(folium.Element(_key_html(title, key)))
    return drawn


def _coloured(plan: Plan, names: list[str], values: np.ndarray, cmap: Any, limits: Limits) -> tuple[np.ndarray, Key]:
    if len(names) == 3:
        return legends.blend(values, names, limits), []
    if "flag_values" in plan.variables[names[0]].attrs and cmap is None:
        classes = class_key(plan, names[0], values, {}, {})
        return paint(values[0], classes), [(entry.name, entry.color) for entry in classes]
    scale = scale_for(plan, names[0], values, cmap, limits)
    colors, low, high = matplotlib.colormaps.get_cmap(scale["cmap"]), scale["vmin"], scale["vmax"]
    swatches = [matplotlib.colors.to_hex(color) for color in colors(np.linspace(1, 0, 5))]
    key = zip(column_text(np.linspace(high, low, 5).tolist()), swatches, strict=True)
    return colors((values[0] - low) / (high - low), bytes=True), list(key)


def _corners(grid: GeoBox) -> np.ndarray:
    """`[[south, west], [north, east]]`. Past the antimeridian, east goes on beyond 180."""
    west, south, east, north = degree_box(grid)
    if south >= EDGE or north <= -EDGE:
        raise InputError(f"The raster lies beyond {EDGE}° of latitude, where web maps end. Draw it with `ll.plot.map`.")
    return np.array([[max(south, -EDGE), west], [min(north, EDGE), east + 360 * (east < west)]])


def _in_mercator(image: np.ndarray, grid: GeoBox, corners: np.ndarray) -> np.ndarray:
    """An RGBA image on even steps of Web Mercator between two corners, since the browser only stretches it.

    odc-geo's own `explore` wraps a box that reaches 180° into a sliver, so it cannot show the world.
    """
    (bottom, top), (left, right) = np.arcsinh(np.tan(np.radians(corners[:, 0]))), np.radians(corners[:, 1])
    step = max(top - bottom, right - left) / SIZE

    def centres(first: float, last: float) -> np.ndarray:
        return np.linspace(first, last, 2 * max(round(abs(last - first) / step), 1) + 1)[1::2]

    lon, lat = np.meshgrid(np.degrees(centres(left, right)), np.degrees(np.arctan(np.sinh(centres(top, bottom)))))
    row, column = pixel_at(grid, lon, lat)
    inside = (row >= 0) & (row < grid.height) & (column >= 0) & (column < grid.width)
    warped = np.zeros((*inside.shape, 4), np.uint8)
    warped[inside] = image[row[inside].astype(int), column[inside].astype(int)]
    return warped


def _key_html(title: str, key: Key) -> str:
    box = f"position:fixed;left:10px;bottom:10px;z-index:999;padding:6px 10px;background:#fffe;color:{INK}"
    swatch = f"display:inline-block;width:10px;height:10px;border:1px solid {LINE}"
    rows = "".join(f'<div><span style="{swatch};background:{color}"></span> {_text(name)}</div>' for name, color in key)
    columns = f'<div style="columns:{-(-len(key) // 16)}">{rows}</div>'
    return f'<div style="{box};max-height:70%;overflow:auto;font:12px sans-serif"><b>{_text(title)}</b>{columns}</div>'


def _text(name: str) -> str:
    """folium reads its elements as templates and writes names into scripts, so braces are escaped as well."""
    return escape(name).translate({ord(letter): f"&#{ord(letter)};" for letter in "{}`\\"})
