"""Pictures that are not rasters: a pixel's series, scene footprints, a SOM's lattice and a confusion matrix."""

import calendar
import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from landloom.clusters.running import run
from landloom.cube.opening import plan_any
from landloom.errors import InputError, number
from landloom.grid import Window
from landloom.plan import Plan
from landloom.read.conventions import as_float
from landloom.read.series import series_task
from landloom.report.canvas import ACCENT, BLANK, COLORS, INK, LINE, SOFT, axes_for, finish, plain
from landloom.report.frames import degrees, mark_degrees
from landloom.report.legends import quantity
from landloom.report.places import degree_box, pixel_at
from landloom.report.reduced import choose_variable

STEPS_PER_TASK = 12


def series(
    raster: Any,
    variables: str | Sequence[str] | None = None,
    *,
    lon: float,
    lat: float,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The values through time of the pixel at a longitude and latitude. A gap in a line is a missing value.

    `variables` are by default all layers that change with time, but `count`.
    """
    plan = plan_any(raster)
    timed = [name for name, variable in plan.variables.items() if variable.dims == (plan.step_dim,)]
    asked = [variables] if isinstance(variables, str) else variables or [name for name in timed if name != "count"]
    names = [choose_variable(plan, name) for name in asked or timed]
    if plan.step_dim is None or not names or not set(names) <= set(timed):
        raise InputError(f"A series needs layers with one value for each date. This raster has: {timed or 'none'}.")
    lon, lat = number(lon, "lon"), number(lat, "lat")
    window, steps = _pixel(plan, lon, lat), range(plan.steps)
    jobs = ((n, series_task(plan, steps[n : n + STEPS_PER_TASK], window, names)) for n in steps[::STEPS_PER_TASK])
    with closing(run(jobs, remote=plan.remote)) as results:
        found = [pixels for _, part in sorted(results, key=lambda result: result[0]) for pixels in part]
    ax, when = axes_for(ax, (7.2, 3.2)), plan.coords[plan.step_dim].values
    lines = []
    for name in names:
        values = [as_float(pixels[name], plan.variables[name]).item() for pixels in found]
        lines += ax.plot(when, values, marker="o", markersize=3.5, linewidth=1.4)
    captions = [plain(quantity(name, plan.variables[name].attrs)) for name in names]
    if len(names) == 1:
        ax.set_ylabel(captions[0])
    else:
        ax.legend(lines, captions, frameon=False, fontsize=8.5, loc="upper left", bbox_to_anchor=(1, 1))
    if when.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif plan.step_dim == "month":
        ax.set_xticks(when, [calendar.month_abbr[int(month)] for month in when])
    else:
        ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", color=BLANK)
    return finish(ax, f"{degrees(lat, 'SN')}, {degrees(lon, 'WE')}" if title is None else title)


def footprints(scenes: Any, *, title: str | None = None, ax: Axes | None = None) -> Figure:
    """The outlines of a search's scenes, darker where different ones overlap, with the area that was asked for."""
    if not hasattr(scenes, "summary"):
        raise InputError(f"A {type(scenes).__name__} has no footprints. Give the scenes that `ll.search` found.")
    shapes = list(dict.fromkeys(scene.footprint for scene in scenes if scene.footprint is not None))
    if not shapes:
        raise InputError("There are no scenes with footprints to draw. Widen the search.")
    rings, area = _outlines(shapes), _outlines([] if scenes.area is None else [scenes.area])
    lon = np.concatenate(rings + area)[:, 0]
    if np.ptp(lon % 360) < np.ptp(lon) - 1:  # scenes on both sides of the antimeridian
        rings, area = ([ring + np.array([360, 0]) * (ring[:, 0].mean() < 0) for ring in part] for part in (rings, area))
    ax = axes_for(ax, (6.0, 4.8))
    shade = (ACCENT, float(np.clip(0.6 / len(shapes), 0.008, 0.15)))
    ax.add_collection(PolyCollection(rings, facecolors=[shade], edgecolors=[(ACCENT, 0.6)], linewidths=0.7))
    ax.add_collection(PolyCollection(area, facecolors="none", edgecolors=COLORS[1], linewidths=1.6))
    ax.autoscale()
    ax.set_aspect(1 / max(math.cos(math.radians(np.mean(ax.get_ylim()))), 0.2))
    mark_degrees(ax)
    return finish(ax, scenes.summary()["scenes"] if title is None else title)


def u_matrix(
    som: Any, *, labels: Sequence[Any] | None = None, title: str = "U-matrix", ax: Axes | None = None
) -> Figure:
    """A fitted SOM's lattice, dark where neighbouring units are unlike. `labels` replace the units' numbers.

    A lattice of three or more dimensions is drawn as its layers, side by side.
    """
    if not hasattr(type(som), "u_matrix"):
        raise InputError(f"A {type(som).__name__} has no U-matrix. Give a fitted `ll.models.SOM`.")
    heights = som.u_matrix.ravel()
    y, x = np.column_stack([np.zeros(len(heights)), som.positions])[:, -2:].T
    x = x + np.arange(len(heights)) // math.prod(som.shape[-2:]) * (np.ptp(x) + 1.5)
    sides, radius = (6, 3**-0.5) if som.lattice == "hexagonal" else (4, 2**-0.5)
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    cells = np.stack([x[:, None] + radius * np.cos(angles), y[:, None] + radius * np.sin(angles)], axis=-1)
    ax = axes_for(ax, (5.6, 4.4) if len(som.shape) < 3 else (8.8, 3.0))
    drawn = ax.add_collection(PolyCollection(list(cells), array=heights, cmap="bone_r", edgecolors=LINE, lw=0.5))
    if labels is not None or len(heights) <= 150:
        for unit, label in enumerate(range(len(heights)) if labels is None else labels):
            color = "white" if heights[unit] > (heights.min() + heights.max()) / 2 else INK
            ax.text(x[unit], y[unit], plain(label), ha="center", va="center", size=7, color=color)
    ax.autoscale()
    ax.set(aspect=1, ylim=sorted(ax.get_ylim(), reverse=True))
    ax.set_axis_off()
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.02, 0.05, 0.03, 0.9)))
    bar.set_label("distance to neighbours", size=9.5, color=SOFT)
    bar.ax.tick_params(color=LINE, labelcolor=SOFT, labelsize=8.5)
    bar.outline.set_visible(False)
    return finish(ax, title)


def confusion(result: Any, *, title: str = "Confusion matrix", ax: Axes | None = None) -> Figure:
    """Counts of observed against predicted classes, shaded by their share of each observed class.

    `result` is what `ll.evaluate` or `ll.evaluation.score` returned, or a DataFrame with observed classes down.
    """
    table = result if hasattr(result, "columns") else getattr(getattr(result, "scores", result), "confusion", None)
    if table is None:
        raise InputError("There is no confusion matrix to draw. Give the evaluation of a model that predicts classes.")
    counts = table.to_numpy(float)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    side = min(2.4 + 0.42 * len(counts), 8.6)
    ax = axes_for(ax, (side + 0.3, side))
    ax.imshow(shares, cmap="BuGn", vmin=0, vmax=1)
    if len(counts) <= 24:
        for (row, column), count in np.ndenumerate(counts):
            text, color = (
                f"{count:,.0f}" if count % 1 == 0 else f"{count:.2f}",
                (INK, "white")[int(shares[row, column] > 0.6)],
            )
            ax.text(column, row, text if count else "", ha="center", va="center", size=7.5, color=color)
    across = [plain(name) for name in table.columns]
    tilt = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, across)) > 4 else {}
    ax.set_xticks(range(len(across)), across, **tilt)
    ax.set_yticks(range(len(counts)), [plain(name) for name in table.index])
    ax.set(xlabel="predicted", ylabel="observed")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return finish(ax, title)


def _pixel(plan: Plan, lon: float, lat: float) -> Window:
    grid = plan.grid
    row, column = pixel_at(grid, lon, lat)
    if not (0 <= row < grid.height and 0 <= column < grid.width):
        box = ", ".join(f"{edge:.4f}" for edge in degree_box(grid))
        raise InputError(f"lon={lon}, lat={lat} lies outside the raster, whose west, south, east and north are {box}.")
    return Window(int(row), int(column), 1, 1)


def _outlines(shapes: Sequence[Any]) -> list[np.ndarray]:
    parts = shapely.get_parts(np.array(shapes, object))
    return [shapely.get_coordinates(ring) for ring in shapely.get_exterior_ring(parts) if ring is not None]
