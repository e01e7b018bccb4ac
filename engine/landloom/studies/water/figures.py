"""The water study's pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

import landloom as ll
from landloom.cube.opening import plan_any
from landloom.report.canvas import ACCENT, BLANK, COLORS, INK, LINE, figure, finish, plain
from landloom.report.frames import draw_image, frame, stretch_of
from landloom.report.reduced import Plane, reduce
from landloom.studies.water.context import LEVELS, main_band
from landloom.studies.water.mapping import LEGEND
from landloom.studies.water.methods import VALLEY
from landloom.studies.water.scenes import Scene
from landloom.studies.water.trial import SHOWN_PX, Trial

GREYS = {"vh": (-30, -10), "vv": (-24, -4)}  # dB of black and white
MOST_SCENES = 12
_SHADES = str(LEGEND["flag_colors"]).split()


def scene_and_map(scene: Scene, cube: Any, step: int) -> Any:
    band, grid = main_band(scene.backscatter.variables), scene.backscatter.grid
    picture, (left, right) = figure(1, 2, (8.8, 1.1 + 3.6 * _shape(grid)))
    ll.plot.map(scene.backscatter, band, limits=GREYS[band], title=f"{band.upper()} backscatter", label="dB", ax=left)
    at = str(plan_any(cube).coords["time"].values[step]) if plan_any(cube).step_dim else None
    ll.plot.classes(cube, "water", at=at, legend="below", title="Water", ax=right)
    return picture


def side_by_side(trial: Trial) -> Any:
    band = main_band(trial.scene.backscatter.variables)
    [values], grid = reduce(trial.scene.backscatter, [Plane(band)], SHOWN_PX)
    picture, axes = _panels(len(trial.maps) + 1, _shape(grid))
    draw_image(axes[0], values, grid, cmap="gray", vmin=GREYS[band][0], vmax=GREYS[band][1])
    _caption(axes[0], trial.scene.backscatter.grid, f"{band.upper()} backscatter")
    for ax, (name, water) in zip(axes[1:], trial.maps.items(), strict=True):
        _draw_water(ax, water, grid, trial.scene.backscatter.grid, name)
    return picture


def gallery(maps: Mapping[str, Any]) -> Any:
    """The first step of each map."""
    plans = {name: plan_any(cube) for name, cube in list(maps.items())[:MOST_SCENES]}
    picture, axes = _panels(len(plans), max(_shape(plan.grid) for plan in plans.values()))
    for ax, (name, plan) in zip(axes, plans.items(), strict=True):
        [water], grid = reduce(plan, [Plane("water", (0,) if plan.step_dim else ())], SHOWN_PX)
        _draw_water(ax, water, grid, plan.grid, name)
    return picture


def histogram(trial: Trial) -> Any:
    band = main_band(trial.scene.backscatter.variables)
    values = reduce(trial.scene.backscatter, [Plane(band)], SHOWN_PX)[0]
    values, levels = values[np.isfinite(values)], LEVELS[band]
    picture, ax = figure(size=(7.2, 2.7))
    ax.hist(values, 128, range=(GREYS[band][0] - 10, GREYS[band][1] + 7), color=LINE)
    ax.axvspan(levels.strict, levels.lenient, color=ACCENT, alpha=0.18, lw=0, label="range of the context threshold")
    if VALLEY in trial.models:
        valley = trial.models[VALLEY].summary["level"]
        ax.axvline(valley, color=COLORS[1], label=f"valley emphasis, {valley:.1f} dB".replace("-", "−"))
    ax.set(xlabel=f"{band.upper()} backscatter (dB)", ylabel="Pixels")
    picture.legend(frameon=False, fontsize=8.5, loc="outside lower center", ncols=2)
    return finish(ax, trial.scene.name)


def through_time(cube: Any, scenes: Sequence[Scene], areas: Any) -> Any:
    _, (left, right) = figure(1, 2, (8.8, 1.1 + 3.4 * _shape(scenes[0].backscatter.grid)))
    ll.plot.map(
        cube, "frequency", cmap="Blues", limits=(0, 1), label="share of dates", title="Water frequency", ax=left
    )
    dates = np.array([scene.date for scene in scenes])
    right.plot(dates, areas.water_km2.to_numpy(), "-", color=LINE)
    whole = (areas.observed_km2 > 0.95 * areas.observed_km2.max()).to_numpy()
    right.scatter(dates, areas.water_km2, edgecolors=_SHADES[1], c=np.where(whole, _SHADES[1], "white"), zorder=3)
    right.set(ylabel="km²", ylim=(0, None), xticks=dates[:: -(-len(dates) // 4)])
    return finish(right, "Water area")


def _shape(grid: Any) -> float:
    return float(np.clip(stretch_of(grid) * grid.height / grid.width, 0.4, 1.4))


def _panels(count: int, shape: float) -> tuple[Any, list[Any]]:
    columns = min(count, 3 if count in (5, 6, 9) else 4)
    rows, side = -(-count // columns), 8.8 / max(columns, 3)
    picture, axes = figure(rows, columns, (side * columns, 0.35 + rows * (side * shape + 0.25)), squeeze=False)
    for ax in axes.flat[count:]:
        ax.set_visible(False)
    patches = [Patch(facecolor=color, edgecolor=LINE) for color in (*_SHADES, BLANK)]
    picture.legend(
        patches, ["dry", "water", "no data"], loc="outside lower center", ncols=3, frameon=False, fontsize=8.5
    )
    return picture, list(axes.flat[:count])


def _draw_water(ax: Any, water: np.ndarray, reduced: Any, grid: Any, title: str) -> None:
    draw_image(ax, water, reduced, cmap=ListedColormap(_SHADES), vmin=0, vmax=1, interpolation_stage="rgba")
    _caption(ax, grid, title)


def _caption(ax: Any, grid: Any, title: str) -> None:
    frame(ax, grid, ticks=False)
    ax.set_title(plain(title if len(title) < 34 else f"…{title[-31:]}"), loc="left", size=8.5, color=INK, pad=3)
