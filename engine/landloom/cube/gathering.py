"""From the arguments of `features` to sources on one grid and the recipe of every feature."""

import copy
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.cube import targets
from landloom.cube.aligning import align
from landloom.cube.choices import Choices, by_layer
from landloom.cube.columns import Columns, Feature, Rows, Series, series_in
from landloom.cube.derived import PLACES, plan_places, with_neighbourhoods
from landloom.cube.normals import plan_normals
from landloom.cube.opening import plan_any
from landloom.cube.parts import made_with, with_parts
from landloom.cube.subsets import keep_variables, renamed
from landloom.cube.timelines import Timeline, natural_year_start, timeline_of
from landloom.errors import InputError, unknown
from landloom.grid import same_grid
from landloom.plan import TILE, Coordinate, Plan

log = logging.getLogger("landloom")


@dataclass
class Gathered:
    grid: GeoBox
    tile: int
    choices: Choices  # with what had to be found out added, so that they give the same features anywhere
    settled: set[str]  # the choices that a cube among the rasters was already made with
    sources: list[Plan] = field(default_factory=list)
    features: list[Feature] = field(default_factory=list)
    coords: dict[str, Coordinate] = field(default_factory=dict)

    @property
    def applied(self) -> set[str]:
        return self.choices.keys() - self.settled

    def check_names(self, key: str, asked: Iterable[str], present: Iterable[str]) -> None:
        for name in set(asked) - set(present) if key not in self.settled else ():
            raise unknown(f"layer in {key}=", name, present)


def gather(plans: Sequence[Plan], like: Any, choices: Choices) -> Gathered:
    if like is not None:
        choices["like"] = targets.record_like(like, plans)
    choices = with_parts(plans, choices)
    earlier = [made for plan in plans if (made := made_with(plan)) is not None]
    settled = {key for made in earlier for key, value in made.items() if choices.get(key) == value}
    if "like" in settled:
        grid = next(plan.grid for plan in plans if (made_with(plan) or {}).get("like") == choices["like"])
    else:
        grid = targets.grid_like(choices["like"], plans) if "like" in choices else targets.common_grid(plans)
    if "like" not in choices and any("like" in made for made in earlier):  # for further layers of the first rasters
        choices["like"] = targets.record_like(grid, plans)
    tile = next((plan.tile for plan in plans if same_grid(plan.grid, grid)), TILE)
    found = Gathered(grid, tile, copy.deepcopy(choices), settled)
    _lay_out(found, _series(found, plans), plans)
    return found


def _pending(plan: Plan, choices: Choices) -> Choices:
    """The choices that are still to be applied to a plan."""
    made = made_with(plan) or {}
    return {key: value for key, value in choices.items() if made.get(key) != value}


def _flattened(rasters: Iterable[Any]) -> Iterator[tuple[str | None, Any]]:
    for raster in rasters:
        if isinstance(raster, list | tuple):
            yield from _flattened(raster)
        else:
            yield from raster.items() if isinstance(raster, dict) else [(None, raster)]


def named_plans(rasters: Sequence[Any], choices: Choices) -> list[Plan]:
    """The rasters' plans, with their layers under their final names. Names given in a dict join `rename`."""
    opened = [(label, copy.copy(plan_any(raster))) for label, raster in _flattened(rasters)]
    if not opened:
        raise InputError("No raster was given. Name at least one Zarr store, NetCDF file, GeoTIFF or cube.")
    every = [name for _, plan in opened for name in plan.variables]
    included = {*choices.get("include", ()), *(name for part in choices.get("parts", ()) for name in part["layers"])}
    plans = []
    for label, plan in opened:
        counted = made_with(plan) is not None or "count" in included or len(plan.variables) == 1
        numeric = [name for name, v in plan.variables.items() if v.dtype.startswith(("float", "int", "uint", "bool"))]
        keep_variables(plan, [name for name in numeric if name != "count" or counted])
        if not plan.variables:
            raise InputError("A cube holds no raster. Its arrays need dimensions such as y and x, or lat and lon.")
        targets.check_placed(plan)
        names = by_layer(_pending(plan, choices).get("rename"), plan.variables)
        if label is not None:
            names = {name: f"{label}_{name}" if len(plan.variables) > 1 else label for name in plan.variables}
            if telling := {old: new for old, new in names.items() if every.count(old) == 1 and old != new}:
                choices["rename"] = choices.get("rename", {}) | telling
        plans.append(renamed(plan, names))
    return plans


def _series(found: Gathered, plans: Sequence[Plan]) -> list[Series]:
    """Every layer on the common grid, with its neighbourhood means, normals and anomalies."""
    aligned = [_aligned(found, plan) for plan in plans]
    for key, among in (("resampling", plans), ("neighbourhood", aligned)):
        if isinstance(asked := found.choices.get(key), Mapping):
            found.check_names(key, asked, [name for plan in among for name in plan.variables])
    series: list[Series] = []
    for plan in aligned:
        pending = _pending(plan, found.choices)
        sizes = pending.get("neighbourhood")
        measured = [n for n, v in plan.variables.items() if isinstance(sizes, Mapping) or "flag_values" not in v.attrs]
        series += _over_time(found, with_neighbourhoods(plan, by_layer(sizes, measured)), pending)
    names = [one.name for one in series]
    for key in ("normals", "anomalies"):
        found.check_names(key, found.choices.get(key, ()), [one.name for one in series if one.dated])
    found.check_names("include", found.choices.get("include", ()), ["count", *PLACES])
    if places := [name for name in found.choices.get("include", ()) if name in PLACES and name not in names]:
        series += _add_source(found, plan_places(found.grid, places), None, {})
    return series


def _aligned(found: Gathered, plan: Plan) -> Plan:
    choices, classes = found.choices, dict(found.choices.get("classes", {}))
    asked = by_layer(choices.get("resampling"), plan.variables)
    if "resampling" not in _pending(plan, choices):  # its layers are multiplied already, but may have to move again
        asked = {name: how for name, how in asked.items() if isinstance(how, str) and how != "fractions"}
    if not isinstance(choices.get("resampling"), Mapping):  # one method for all never averages classes
        asked = {
            n: how
            for n, how in asked.items()
            if "flag_values" not in plan.variables[n].attrs or how not in ("mean", "bilinear")
        }
    aligned, judged = align(plan, found.grid, asked, classes)
    if classes:
        choices["classes"] = classes
    if judged and isinstance(choices.get("resampling", {}), Mapping):
        choices["resampling"] = choices.get("resampling", {}) | judged
    for name in [name for name, method in judged.items() if method == "mode"]:
        log.warning(f"{name!r} looks like classes, so each cell takes its most common one. resampling= changes that.")
    return aligned


def _add_source(found: Gathered, plan: Plan, line: Timeline | None, pending: Choices) -> list[Series]:
    found.sources.append(plan)
    return list(series_in(plan, len(found.sources) - 1, line, pending.get("fill"), pending.get("reach")))


def _over_time(found: Gathered, plan: Plan, pending: Choices) -> list[Series]:
    made = made_with(plan)
    if made is not None and "fill" in pending and made.get("time") != "rows":
        log.warning("The cube is features already, so its gaps are not filled. Give fill= where they are made.")
        pending = {key: value for key, value in pending.items() if key != "fill"}
    line = timeline_of(plan)
    series = _add_source(found, plan, line, pending)
    dated = {one.name for one in series if one.dated}
    normals, anomalies = (dated & set(pending.get(key, ())) for key in ("normals", "anomalies"))
    pooling = pending.get("time") == "normals"
    if line is None or line.cyclic or not (pooling or normals or anomalies):
        return series
    if anomalies:  # a model must meet departures from the same years that it learnt from
        found.choices.setdefault("baseline", [int(line.years(1).min()), int(line.years(1).max())])
    cycle, groups = line.pooled(found.choices.get("baseline"))
    usual = {
        one.name: one for one in _add_source(found, plan_normals(plan, groups, shared=bool(anomalies)), cycle, pending)
    }
    if pooling:
        return [usual.get(one.name, one) for one in series]
    return [
        *series,
        *(replace(one, name=f"{name}_normal") for name, one in usual.items() if name in normals),
        *(replace(one, name=f"{one.name}_anomaly", normal=usual[one.name]) for one in series if one.name in anomalies),
    ]


def _lay_out(found: Gathered, series: Sequence[Series], plans: Sequence[Plan]) -> None:
    choices = found.choices
    windows = choices.get("windows", {})
    if choices.get("time") == "rows":
        if windows:
            raise InputError("Windows give one value a year, so they do not go with time='rows'. Leave one out.")
        rows = Rows.over(series)
        found.features = [feature for one in series for feature in rows.features(one)]
        found.coords = _row_coords(rows, series, found.sources)
        return
    lines = [one.line for one in series if one.line and one.dated and not one.line.static]
    if (start := choices.get("year_start") or natural_year_start(lines)) != 1:
        choices["year_start"] = start
    columns = Columns.over(series, start)
    found.features = [feature for one in series for feature in columns.features(one)]
    named = {one.name: one for one in series}
    found.check_names("windows", [layer for layer, *_ in windows.values()], named)
    made = {feature.name for feature in found.features} if "windows" in found.settled else set()
    for name, (layer, *how) in windows.items():
        if layer in named and name not in made:
            found.features.append(columns.window(name, named[layer], *how))
    if "only" not in choices:
        columns.report_part_years(series)
    noted = [plan for plan in plans if "year" in plan.coords and not plan.coords["year"].dims]
    found.coords = columns.coords or next(({"year": plan.coords["year"]} for plan in noted), {})
    for plan in noted:
        if made_with(plan) is not None and np.any(found.coords["year"].values != (year := plan.coords["year"].values)):
            log.warning(f"{next(iter(plan.variables))!r} is of {year}, and is joined with layers of other years.")


def _row_coords(rows: Rows, series: Sequence[Series], sources: Sequence[Plan]) -> dict[str, Coordinate]:
    """The leading source's own labels, which are finer than a timeline's minutes."""
    if rows.lead is None:
        return {}
    source = sources[next(one.layer.source for one in series if one.line is rows.lead)]
    dim = str(source.step_dim)
    steps = rows.lead.steps[np.isin(rows.lead.dates, rows.dates)]
    return {dim: Coordinate((dim,), source.coords[dim].values[steps])}
