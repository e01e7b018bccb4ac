"""Views of a plan: some of its variables, steps and pixels, or the same under other names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from landloom.catalog.times import parse_range
from landloom.errors import InputError, unknown
from landloom.grid import Window, subgrid
from landloom.plan import Cost, Pixels, Plan, derived_fingerprint
from landloom.read.series import SeriesPlan, SeriesTask, series_task


@dataclass(eq=False, kw_only=True)
class SubsetPlan(SeriesPlan):
    whole: Plan
    kept_steps: list[int]
    kept: Window

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        return series_task(self.whole, [self.kept_steps[step] for step in steps], self._moved(window), names)

    def fingerprint(self, step: int, window: Window) -> str | None:
        moved = self._moved(window)
        return derived_fingerprint(moved, [self.whole.fingerprint(self.kept_steps[step], moved)])

    def cost(self, step: int, window: Window) -> Cost:
        return self.whole.cost(self.kept_steps[step], self._moved(window))

    def _moved(self, window: Window) -> Window:
        return Window(window.row + self.kept.row, window.col + self.kept.col, *window.shape)


@dataclass(eq=False, kw_only=True)
class RenamedPlan(SeriesPlan):
    source: Plan
    old_names: dict[str, str]

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        old_names = {name: self.old_names[name] for name in names}
        return partial(_rename, series_task(self.source, steps, window, list(old_names.values())), old_names)

    def fingerprint(self, step: int, window: Window) -> str | None:
        return derived_fingerprint(self.old_names, [self.source.fingerprint(step, window)])

    def cost(self, step: int, window: Window) -> Cost:
        return self.source.cost(step, window)


def _rename(task: SeriesTask, old_names: dict[str, str]) -> list[Pixels]:
    return [{new: pixels[old] for new, old in old_names.items()} for pixels in task()]


def renamed(plan: Plan, names: Mapping[str, str]) -> Plan:
    """A plan with some variables under new names, which are given by the old ones."""
    if not names:
        return plan
    old_names = {names.get(old, old): old for old in plan.variables}
    if len(old_names) < len(plan.variables):
        raise InputError(f"rename={dict(names)} gives two layers one name. Give each its own.")
    variables = {new: plan.variables[old] for new, old in old_names.items()}
    return RenamedPlan(**derived_fields(plan, variables=variables), source=plan, old_names=old_names)


def derived_fields(plan: Plan, **changed: Any) -> dict[str, Any]:
    """The fields of a plan that is made from this one."""
    return {field.name: getattr(plan, field.name) for field in fields(Plan) if field.name != "spans"} | changed


def keep_variables(plan: Plan, names: Sequence[str]) -> None:
    """Leave a plan with only these variables, and the coordinates that they use."""
    for name in names:
        if name not in plan.variables:
            raise unknown("variable", name, plan.variables)
    plan.variables = {name: plan.variables[name] for name in names}
    used = {"y", "x", *(dim for variable in plan.variables.values() for dim in variable.dims)}
    plan.coords = {name: c for name, c in plan.coords.items() if set(c.dims) <= used}
    plan.step_dim = plan.step_dim if plan.step_dim in used else None


def subset(plan: Plan, bbox: Sequence[float] | None, time: str | None) -> Plan:
    """The pixels that touch a box in degrees, at the steps within a range of dates."""
    kept = Window.whole(plan.grid) if bbox is None else _box_window(plan, bbox)
    steps = list(range(plan.steps)) if time is None else _steps_within(plan, time)
    index: dict[str | None, slice | list[int]] = {"y": kept.slices[0], "x": kept.slices[1], plan.step_dim: steps}
    coords = {}
    for name, coordinate in plan.coords.items():
        values = coordinate.values
        for axis, dim in enumerate(coordinate.dims):
            values = values[(*[slice(None)] * axis, index.get(dim, slice(None)))]
        coords[name] = coordinate._replace(values=values)
    derived = derived_fields(plan, grid=subgrid(plan.grid, kept), coords=coords)
    return SubsetPlan(**derived, whole=plan, kept_steps=steps, kept=kept)


def _box_window(plan: Plan, bbox: Sequence[float]) -> Window:
    import pyproj

    grid = plan.grid
    if grid.crs is None:
        raise InputError("The raster has no CRS, so bbox= cannot be placed on it. Give crs= as well.")
    try:
        edges = np.array(bbox.split(",") if isinstance(bbox, str) else bbox, float).reshape(4).tolist()
    except (TypeError, ValueError):
        edges = [0.0] * 4
    if not edges[1] < edges[3] or 0 < edges[0] - edges[2] < 180:
        raise InputError(f"bbox={bbox!r} is not a box. Give west, south, east and north in degrees.")
    to_grid = pyproj.Transformer.from_crs("EPSG:4326", grid.crs.proj, always_xy=True)
    left, bottom, right, top = to_grid.transform_bounds(*edges)
    if grid.crs.geographic:  # the box and the grid may count longitudes from different meridians
        right += 360 * (left > right)
        turns = [n for n in (-360, 0, 360) if left + n < grid.boundingbox.right and right + n > grid.boundingbox.left]
        if len(turns) > 1 and right - left < 360:
            left = math.inf
        elif turns and 0 not in turns:
            left, right = left + turns[0], right + turns[0]
    if left > right:
        raise InputError(f"bbox={bbox!r} crosses the edge of the raster at 180°. Open each side on its own.")
    (west, north), (east, south) = (np.round(~grid.affine @ corner, 6) for corner in ((left, top), (right, bottom)))
    kept = None
    if np.isfinite([west, north, east, south]).all():
        row, col = math.floor(north), math.floor(west)
        kept = Window(row, col, math.ceil(south) - row, math.ceil(east) - col).overlap(Window.whole(grid))
    if kept is None:
        raise InputError(f"bbox={bbox!r} lies outside the raster. Give west, south, east and north in degrees.")
    return kept


def _steps_within(plan: Plan, time: str) -> list[int]:
    """The end of the range is inclusive at the precision typed."""
    if plan.step_dim not in ("time", "year"):
        raise InputError(f"The raster has no dates, so time={time!r} selects nothing. Leave it out.")
    labels = plan.coords[plan.step_dim].values
    dates = labels if plan.step_dim == "time" else labels.astype(str).astype("M8[Y]")
    wanted, moments = parse_range(time), dates.astype("M8[us]")
    inside = (moments >= np.datetime64(wanted.start or datetime.min)) & (
        moments <= np.datetime64(wanted.end or datetime.max)
    )
    if not inside.any():
        start, end = (np.datetime_as_string(date, "D") for date in (dates.min(), dates.max()))
        raise InputError(f"Nothing lies within time={time!r}. The raster runs from {start} to {end}.")
    return np.flatnonzero(inside).tolist()
