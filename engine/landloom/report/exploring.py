"""An interactive web map of a layer, through odc-geo and folium."""

from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from typing import Any

import numpy as np

from landloom.cube.opening import plan_any
from landloom.errors import InputError
from landloom.report import legends
from landloom.report.canvas import INK
from landloom.report.maps import Limits, class_key, paint, scale_for
from landloom.report.reduced import choose_variable, planes_of, reduce


def explore(
    raster: Any,
    variable: str | Sequence[str] | None = None,
    *,
    at: Any = None,
    cmap: Any = None,
    limits: Limits = None,
    **options: Any,
) -> Any:
    """A folium map of a reduced copy, with its key, to pan and zoom in a notebook. The browser fetches the base map.

    Three variables are shown as red, green and blue. `options` are those of odc-geo's `explore`, such as `tiles`,
    `opacity` or the `map` to add to. The other arguments are those of `ll.plot.map`.
    """
    if not find_spec("folium"):
        raise InputError("An interactive map needs folium. Install it with: pip install 'landloom[notebook]'")
    import folium
    import matplotlib
    from odc.geo.xr import wrap_xr

    plan = plan_any(raster)
    if plan.grid.crs is None:
        raise InputError("The raster has no CRS, so it cannot be put on a web map. Open it with crs=.")
    asked = [variable] if variable is None or isinstance(variable, str) else list(variable)
    if len(asked) not in (1, 3):
        raise InputError(f"variable={variable!r} must name one layer, or three to show as red, green and blue.")
    names = [choose_variable(plan, name) for name in asked]
    values, grid = reduce(plan, [planes_of(plan, name, at)[0] for name in names])
    if len(names) == 3:
        image, key = legends.blend(values, names, limits), []
    elif "flag_values" in plan.variables[names[0]].attrs and cmap is None:
        classes = class_key(plan, names[0], values, {}, {})
        image, key = paint(values[0], classes), [(entry.name, entry.color) for entry in classes]
    else:
        scale = scale_for(plan, names[0], values, cmap, limits)
        colors, low, high = matplotlib.colormaps.get_cmap(scale["cmap"]), scale["vmin"], scale["vmax"]
        image = colors((values[0] - low) / (high - low), bytes=True)
        shares = np.linspace(1, 0, 5)
        key = [(f"{low + share * (high - low):.3g}", matplotlib.colors.to_hex(colors(share))) for share in shares]
    title = "/".join(names)
    drawn = wrap_xr(image, grid, axis=0).odc.explore(**{"name": _text(title), **options})
    if key:
        drawn.get_root().html.add_child(folium.Element(_key_html(title, key)))
    return drawn


def _key_html(title: str, key: Sequence[tuple[str, str]]) -> str:
    box = f"position:fixed;left:10px;bottom:10px;z-index:999;padding:6px 10px;background:#fffe;color:{INK}"
    rows = "".join(f'<br><span style="color:{color}">■</span> {_text(name)}' for name, color in key)
    return f'<div style="{box};max-height:60%;overflow:auto;font:12px sans-serif"><b>{_text(title)}</b>{rows}</div>'


def _text(name: str) -> str:
    """folium reads its elements as templates and writes names into scripts, so braces are escaped as well."""
    return escape(name).translate({ord(letter): f"&#{ord(letter)};" for letter in "{}`\\"})
