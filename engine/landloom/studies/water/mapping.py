"""The water map: `water` for each date, and over several dates its frequency and area."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from landloom.clusters.running import run
from landloom.cube.areas import cell_areas
from landloom.cube.peeking import tiles
from landloom.grid import Window
from landloom.plan import Coordinate, Cost, Pixels, Plan, Task, Variable, derived_fingerprint
from landloom.studies.water.scenes import Scene

LEGEND = {"flag_values": [0, 1], "flag_meanings": "dry water", "flag_colors": "#e6d7ae #1f6fb2"}


@dataclass(eq=False, kw_only=True)
class WaterPlan(Plan):
    predictions: Sequence[Plan]  # one for each date

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        steps = range(self.steps) if "frequency" in names else [step]
        return partial(_water, {n: self.predictions[n].task(0, window, ["prediction"]) for n in steps}, step)

    def fingerprint(self, step: int, window: Window) -> str | None:
        plans = [self.predictions[step]] if step else self.predictions  # the first step also makes the frequency
        return derived_fingerprint("water", [plan.fingerprint(0, window) for plan in plans])

    def cost(self, step: int, window: Window) -> Cost:
        return self.predictions[step].cost(0, window)


def plan_water(scenes: Sequence[Scene], predictions: Sequence[Plan], method: str) -> Plan:
    """The map of scenes that share a grid, from the plan of each one's `prediction`."""
    dims = ("time",) if len(scenes) > 1 else ()
    variables = {"water": Variable(dims, attrs={"long_name": "surface water", **LEGEND})}
    coords = {}
    if dims:
        variables["frequency"] = Variable(attrs={"long_name": "share of the observed dates with water"})
        coords["time"] = Coordinate(dims, np.array([scene.date for scene in scenes], "M8[ns]"))
    return WaterPlan(
        grid=predictions[0].grid, variables=variables, coords=coords, step_dim=next(iter(dims), None),
        attrs={"method": method}, settings={"water": method, "dates": [str(scene.date) for scene in scenes]},
        remote=predictions[0].remote, predictions=predictions,
    )  # fmt: skip


def measure(plan: Plan) -> pd.DataFrame:
    """The square kilometres of water, and of ground observed, at each step."""
    places = ((step, tile) for step in range(plan.steps) for tile in tiles(plan))
    jobs = ((step, partial(_areas, plan.task(step, tile, ["water"]), plan.grid, tile)) for step, tile in places)
    totals = np.zeros((plan.steps, 2))
    with closing(run(jobs, remote=plan.remote)) as results:
        for step, areas in results:
            totals[step] += areas
    table = pd.DataFrame(totals.round() / 1e6, columns=["water_km2", "observed_km2"])
    return table.assign(share=table.water_km2 / table.observed_km2)


def with_areas(plan: Plan, areas: pd.DataFrame) -> Plan:
    """The plan with the area of each date as a coordinate."""
    if plan.step_dim:
        for name in ("water", "observed"):
            plan.coords[f"{name}_area"] = Coordinate(("time",), areas[f"{name}_km2"].to_numpy(), {"units": "km2"})
    return plan


def _water(tasks: dict[int, Task], step: int) -> Pixels:
    wet = seen = np.zeros((), np.float32)
    found = {}
    for number, task in tasks.items():
        codes = task()["prediction"]
        if number == step:
            found["water"] = np.where(codes > 1, np.float32("nan"), codes)
        if len(tasks) > 1:
            wet, seen = wet + (codes == 1), seen + (codes <= 1)
    with np.errstate(invalid="ignore"):
        return found | {"frequency": wet / seen} if len(tasks) > 1 else found


def _areas(task: Task, grid: GeoBox, window: Window) -> Iterable[float]:
    water, areas = task()["water"], cell_areas(grid, window)
    return areas.sum(where=water == 1), areas.sum(where=np.isfinite(water))
