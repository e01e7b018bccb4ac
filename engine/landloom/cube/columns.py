"""Layers over time as named features: a column for each part of the year, or a row for each date."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from landloom.cube.recipes import Combined, Layer, Recipe, Value
from landloom.cube.timelines import CYCLE, CYCLE_YEAR, DAY, Timeline, window_times
from landloom.errors import InputError
from landloom.plan import Coordinate, Plan

log = logging.getLogger("landloom")


@dataclass(frozen=True)
class Series:
    """A layer under its public name. With a `normal`, it is that layer's departure from it."""

    name: str
    layer: Layer
    line: Timeline | None
    normal: "Series | None" = None

    @property
    def dated(self) -> bool:
        return self.line is not None and not self.line.cyclic

    def at(self, time: int, slot: str) -> Recipe:
        value = Value(self.layer, time)
        if self.normal is None or self.normal.line is None:
            return value
        usual = self.normal.line.times[self.normal.line.slots.index(slot)]
        return Combined("difference", (value, Value(self.normal.layer, usual)))


class Feature(NamedTuple):
    name: str
    recipes: Sequence[Recipe]  # one for each step if `stepped`, or else just one
    stepped: bool
    attrs: Mapping[str, Any]


def series_in(plan: Plan, source: int, line: Timeline | None, fill: str | None, reach: int | None) -> Iterator[Series]:
    """A plan's layers. A variable with further dimensions, such as `class`, gives one for each label."""
    for name, variable in plan.variables.items():
        dims = [dim for dim in variable.dims if dim != plan.step_dim]
        for index in np.ndindex(plan.depth(name)):
            labels = [_label(dim, plan.coords[dim].values[n]) for dim, n in zip(dims, index, strict=True)]
            layer = Layer(source, name, variable, index, [0], [0])
            if line is None or not plan.stepped(name):
                yield Series("_".join([name, *labels]), layer, None)
                continue
            laps = (-CYCLE, 0, CYCLE) if line.cyclic else (0,)  # so that December and January are neighbours
            times, steps = [time + lap for lap in laps for time in line.times], line.steps.tolist() * len(laps)
            method = "nearest" if fill == "linear" and "flag_values" in variable.attrs else fill
            minutes = reach * DAY if reach else max(CYCLE, 3 * line.spacing + DAY)
            layer = replace(layer, times=times, steps=steps, fill=method, reach=minutes)
            yield Series("_".join([name, *labels]), layer, line)


def _label(dim: str, value: Any) -> str:
    return f"m{value:02}" if dim == "month" and isinstance(value, np.integer) else str(value)


def _plain(series: Series) -> Feature:
    return Feature(series.name, [series.at(series.layer.times[0], "")], False, series.layer.variable.attrs)


@dataclass
class Columns:
    """Time as columns. Several years are the steps; a single one is only noted."""

    years: list[int]
    year_start: int

    @classmethod
    def over(cls, every: Sequence[Series], year_start: int) -> "Columns":
        lines = {series.line: series.name for series in reversed(every) if series.line and series.dated}
        for line, name in lines.items():
            line.check_columns(name)
        varying = [line for line in lines if not line.static] or [line for line in lines if line.cadence == "year"]
        held = [set(line.years(year_start).tolist()) for line in varying]
        years = sorted(set.intersection(*held)) if held else []
        if not years and not all(line.static for line in varying):
            spans = " and ".join(f"{lines[v]!r} has {min(h)} to {max(h)}" for v, h in zip(varying, held, strict=True))
            raise InputError(f"The layers share no year: {spans}. Give layers of the same years, or time='normals'.")
        return cls(years, year_start)

    @property
    def coords(self) -> dict[str, Coordinate]:
        if len(self.years) > 1:
            return {"year": Coordinate(("year",), np.array(self.years))}
        return {"year": Coordinate((), np.array(self.years[0]))} if self.years else {}

    def features(self, series: Series) -> Iterator[Feature]:
        line = series.line
        if line is None or line.static:
            yield _plain(series)
            return
        years = self._years(series)
        by_year = [self._recipes(series, line, year) for year in years]
        for slot in by_year[0]:
            name = f"{series.name}_{slot}" if slot else series.name
            yield Feature(name, [recipes[slot] for recipes in by_year], len(years) > 1, series.layer.variable.attrs)

    def window(self, name: str, series: Series, statistic: str, first: int, last: int) -> Feature:
        line = series.line
        if line is None or line.cadence in ("once", "year", "season"):
            raise InputError(f"The window {name!r} needs months or days, and {series.name!r} has neither.")
        slots, recipes = dict(zip(line.times, line.slots, strict=True)), []
        for year in self._years(series):
            times = window_times(line, first, last, year, self.year_start)
            recipes.append(Combined(statistic, tuple(series.at(t, slots[t]) for t in times)) if times else None)
        if not any(recipes):
            raise InputError(f"{series.name!r} never has all the months from {first} to {last}, which {name!r} needs.")
        return Feature(name, recipes, len(recipes) > 1, series.layer.variable.attrs)

    def report_part_years(self, every: Sequence[Series]) -> None:
        """Say which years the cube covers too little of for their features to be whole."""
        lines = {s.line: s for s in reversed(every) if s.line and s.dated and not s.line.static}
        for line, series in lines.items():
            if part := [str(y) for y in self.years if None in self._recipes(series, line, y).values()]:
                log.warning(f"{series.name!r} covers only part of {' and '.join(part)}, so features are missing there.")

    def _years(self, series: Series) -> list[int]:
        return self.years if series.dated else [CYCLE_YEAR]

    def _recipes(self, series: Series, line: Timeline, year: int) -> dict[str, Recipe]:
        """Beyond the cube's ends, filling completes a year that is mostly there, but does not make one up."""
        times = line.slot_times(year, self.year_start)
        inside = {slot for slot, time in times.items() if line.times[0] <= time <= line.times[-1]}
        completed = series.layer.fill and 2 * len(inside) > len(times)
        return {slot: series.at(time, slot) if completed or slot in inside else None for slot, time in times.items()}


@dataclass
class Rows:
    """Time as rows: the steps of the finest series, each with the periods of the others that hold it."""

    lead: Timeline | None
    dates: np.ndarray

    @classmethod
    def over(cls, every: Sequence[Series]) -> "Rows":
        lines = list(dict.fromkeys(series.line for series in every if series.line))
        if not lines:
            return cls(None, np.empty(0, "M8[m]"))
        lead = min(lines, key=lambda line: (line.static, line.cyclic, line.spacing))
        dates = lead.dates
        for line in lines:
            if line is not lead and not line.static and not line.cyclic:
                dates = dates[line.holding(dates) >= 0]
        if not len(dates):
            raise InputError("The layers share no date, so they make no rows. Composite them over the same periods.")
        return cls(lead, dates)

    def features(self, series: Series) -> Iterator[Feature]:
        line = series.line
        if line is None or self.lead is None or (line.static and line is not self.lead):
            yield _plain(series)
            return
        found = np.searchsorted(line.dates, self.dates) if line is self.lead else line.holding(self.dates)
        recipes = [None if n < 0 else series.at(line.times[n], line.slots[n]) for n in found.tolist()]
        yield Feature(series.name, recipes, True, series.layer.variable.attrs)
