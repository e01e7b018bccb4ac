"""Rasters as maps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from odc.geo.geobox import GeoBox

from landloom.cube.opening import plan_any
from landloom.cube.peeking import MOST_CLASSES
from landloom.errors import InputError, number, unknown
from landloom.plan import Plan
from landloom.report import legends
from landloom.report.canvas import INK, LINE, SOFT, axes_for, figure, finish, plain
from landloom.report.frames import draw_image, draw_points, frame, in_degrees, map_size, stretch_of
from landloom.report.legends import Class
from landloom.report.reduced import SIZE, Plane, choose_variable, planes_of, reduce, three_planes

MOST_PANELS = 72
MOST_IN_LEGEND = 64
Limits = tuple[float, float] | None


def map(
    raster: Any,
    variable: str | None = None,
    *,
    at: Any = None,
    cmap: Any = None,
    limits: Limits = None,
    label: str | None = None,
    points: Any = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """One layer with its colour bar. A layer that declares classes is drawn by `classes`.

    Args:
        raster: A path or URL that `ll.open` takes, a cube or a DataArray.
        variable: The layer. Default: the prediction, or else the first.
        at: The date, month or year, such as "2023-07", or labels by dimension, such as `{"class": "forest"}`.
            Default: the first.
        cmap: A matplotlib colour map or its name.
        limits: The values at the ends of the colour bar. Default: the 2nd and 98th percentiles.
        label: The colour bar's label. Default: the layer's name and units.
        points: A GeoDataFrame of points or polygons to draw on top.
        title: Default: the layer's name and date.
        ax: Axes to draw in. Default: a new figure.
    """
    plan = plan_any(raster)
    name = choose_variable(plan, variable)
    attrs = plan.variables[name].attrs
    if "flag_values" in attrs and cmap is None:
        return classes(plan, name, at=at, points=points, title=title, ax=ax)
    plane = planes_of(plan, name, at)[0]
    [values], grid = reduce(plan, [plane])
    ax = axes_for(ax, map_size(grid, beside=1.0))
    image = draw_image(ax, values, grid, **scale_for(plan, name, values, cmap, limits))
    _colour_bar(image, values, label or legends.quantity(name, attrs), cax=ax.inset_axes((1.03, 0, 0.035, 1)))
    return _complete(ax, plan, points, _title(plan, plane) if title is None else title)


def rgb(
    raster: Any,
    bands: Sequence[str] | str | None = None,
    *,
    at: Any = None,
    limits: Limits = None,
    points: Any = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Three layers as red, green and blue, such as `bands=["nir", "red", "green"]` for false colour.

    The default is true colour. One layer with several components, such as a model's `latent`, shows its first three.
    `limits` are the values of black and white. By default true colour shares one stretch, and other layers each get
    their own. The other arguments are those of `map`.
    """
    plan = plan_any(raster)
    planes = three_planes(plan, bands, at)
    bands = list(dict.fromkeys(plane.name for plane in planes))
    values, grid = reduce(plan, planes)
    ax = axes_for(ax, map_size(grid))
    draw_image(ax, legends.blend(values, bands, limits), grid)
    kind = "True colour" if legends.is_true_colour(bands) else "/".join(bands)
    about = ", ".join(filter(None, [kind, planes[0].label(plan) if len(bands) > 1 else "first three components"]))
    return _complete(ax, plan, points, about if title is None else title)


def classes(
    raster: Any,
    variable: str | None = None,
    *,
    at: Any = None,
    names: Mapping[int, str] | None = None,
    colors: Mapping[Any, Any] | None = None,
    legend: bool | str = True,
    points: Any = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A class map with its legend. Names and colours are the layer's own, unless given.

    `names` go by class code, and `colors` by code or name. `legend` is True, False or "below". The other arguments
    are those of `map`.
    """
    plan = plan_any(raster)
    declared = [name for name, layer in plan.variables.items() if "flag_values" in layer.attrs]
    name = choose_variable(plan, variable)
    plane = planes_of(plan, declared[0] if variable is None and declared and name not in declared else name, at)[0]
    [values], grid = reduce(plan, [plane], exact=True)
    key = class_key(plan, plane.name, values, names or {}, colors or {})
    ax = axes_for(ax, map_size(grid, beside=0 if legend == "below" else 1.6))
    draw_image(ax, paint(values, key), grid)
    if legend == "below":
        _legend(
            ax,
            key,
            loc="upper left",
            bbox_to_anchor=(0, -0.08 if in_degrees(plan.grid) else 0),
            borderaxespad=0,
            ncols=3,
        )
    elif legend:
        _legend(ax, key, loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0, ncols=-(-len(key) // 18) or 1)
    return _complete(ax, plan, points, _title(plan, plane) if title is None else title)


def months(
    raster: Any,
    variable: str | None = None,
    *,
    at: Any = None,
    columns: int | None = None,
    cmap: Any = None,
    limits: Limits = None,
    label: str | None = None,
    title: str | None = None,
) -> Figure:
    """A small map for each month, or each other step, class or component, on one colour scale.

    `at` may keep one year, as in "2023". The other arguments are those of `map`.
    """
    plan = plan_any(raster)
    planes = planes_of(plan, choose_variable(plan, variable), at)
    if len(planes) > MOST_PANELS:
        raise InputError(
            f"The layer has {len(planes):,} steps, and a grid holds {MOST_PANELS}. Choose a year with at=."
        )
    return sheet(plan, planes, columns=columns, cmap=cmap, limits=limits, label=label, title=title)


def sheet(
    plan: Plan,
    planes: Sequence[Plane],
    *,
    columns: int | None = None,
    cmap: Any = None,
    limits: Limits = None,
    label: str | None = None,
    title: str | None = None,
) -> Figure:
    """`months`, for any planes of one variable."""
    name = planes[0].name
    attrs = plan.variables[name].attrs
    shape = stretch_of(plan.grid) * plan.grid.height / plan.grid.width
    columns = _columns(len(planes), shape) if columns is None else number(columns, "columns", whole=True)
    rows = -(-len(planes) // columns)
    values, grid = reduce(plan, planes, SIZE // columns)
    side = min(7.9 / columns, 4.0, 4.0 / shape)
    size = max(side, 0.8) * columns + 0.9, rows * (side * shape + 0.28) + 0.3  # a panel is as wide as its date
    picture, axes = figure(rows, columns, size, squeeze=False)
    key = class_key(plan, name, values, {}, {}) if "flag_values" in attrs and cmap is None else None
    scale = {} if key else scale_for(plan, name, values, cmap, limits)
    for ax, plane, pixels in zip(axes.flat, planes, values, strict=False):
        image = draw_image(ax, paint(pixels, key) if key else pixels, grid, **scale)
        frame(ax, plan.grid, ticks=False)
        ax.set_title(plain(plane.label(plan)), loc="left", size=9, color=SOFT, pad=3)
    for ax in axes.flat[len(planes) :]:
        ax.set_visible(False)
    if key:
        _legend(picture, key, loc="outside right upper", ncols=-(-len(key) // 18))
    else:
        _colour_bar(image, values, label or legends.quantity(name, attrs), ax=axes, shrink=0.8, aspect=30, pad=0.02)
    if title:
        picture.suptitle(plain(title), x=0.01, ha="left", size=10.5, color=INK)
    return picture


def paint(codes: np.ndarray, key: Sequence[Class]) -> np.ndarray:
    """Class codes as RGBA bytes, clear where missing."""
    ordered = sorted(key)
    palette = np.rint(255 * to_rgba_array([*(entry.color for entry in ordered), "none"])).astype(np.uint8)
    return palette[np.searchsorted([entry.code for entry in ordered], codes)]  # NaN sorts last


def _columns(panels: int, shape: float) -> int:
    """Columns for a grid somewhat wider than tall, whose last row is as full as can be."""
    ideal = math.sqrt(panels * shape * 1.4)
    return min(range(1, min(panels, 12) + 1), key=lambda count: abs(count - ideal) + 0.6 * (-panels % count))


def class_key(
    plan: Plan, name: str, values: np.ndarray, names: Mapping[int, str], colors: Mapping[Any, Any]
) -> list[Class]:
    codes = np.unique(values[np.isfinite(values)])
    attrs = plan.variables[name].attrs
    if (codes % 1).any() or (len(codes) > MOST_CLASSES and "flag_values" not in attrs):
        raise InputError(f"{name!r} holds measurements, not class codes. Draw it with `ll.plot.map` and a cmap=.")
    for code in names:
        if not isinstance(code, int | np.integer):
            raise InputError(f"names= has the key {code!r}. Give names by class code, as in {{1: 'forest'}}.")
    for color in colors.values():
        if not is_color_like(color):
            raise InputError(f"{color!r} is not a colour. Give one such as 'green' or '#16694f'.")
    key = legends.declared_classes(attrs, [*names, *codes.astype(int).tolist()])
    key = [entry._replace(name=str(names.get(entry.code, entry.name))) for entry in key]
    for label in colors.keys() - {part for entry in key for part in entry[:2]}:
        if isinstance(label, str):
            raise unknown("class", label, [entry.name for entry in key])
    return [e._replace(color=to_hex(colors.get(e.code, colors.get(e.name, e.color)))) for e in key]


def _legend(owner: Any, key: Sequence[Class], **place: Any) -> None:
    if 0 < len(key) <= MOST_IN_LEGEND:
        patches = [Patch(facecolor=entry.color, edgecolor=LINE, linewidth=0.4) for entry in key]
        style = {"frameon": False, "fontsize": 8.5, "handlelength": 1, "handleheight": 1, "columnspacing": 1}
        owner.legend(patches, [plain(entry.name) for entry in key], labelcolor=INK, **style, **place)


def scale_for(plan: Plan, name: str, values: np.ndarray, cmap: Any, limits: Limits) -> dict[str, Any]:
    if isinstance(cmap, str) and cmap not in colormaps:
        raise unknown("colour map", cmap, colormaps)
    low, high = legends.stretch(values, limits)
    return {"cmap": cmap or legends.colormap(name, plan.variables[name].attrs), "vmin": low, "vmax": high}


def _colour_bar(image: Any, values: np.ndarray, label: str, **place: Any) -> None:
    low, high = image.get_clim()
    extend = ("neither", "min", "max", "both")[int((values < low).any()) + 2 * int((values > high).any())]
    bar = image.axes.figure.colorbar(image, extend=extend, extendfrac=0.03, **place)
    bar.set_label(plain(label), size=9.5, color=SOFT)
    bar.ax.tick_params(color=LINE, labelcolor=SOFT, labelsize=8.5)
    bar.outline.set_visible(False)


def _title(plan: Plan, plane: Plane) -> str:
    about = str(plan.variables[plane.name].attrs.get("long_name", ""))
    name = about[0].upper() + about[1:] if 0 < len(about) <= 45 else plane.name
    return ", ".join(filter(None, [name, plane.label(plan)]))


def _complete(ax: Axes, plan: Plan, points: Any, title: str) -> Figure:
    grid: GeoBox = plan.grid
    if points is not None:
        draw_points(ax, points, grid)
    frame(ax, grid)
    return finish(ax, title)
