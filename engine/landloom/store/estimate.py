"""What a job would read, write and hold, judged from metadata alone."""

import random
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from dask.utils import format_bytes
from odc.geo.geobox import GeoBox

from landloom import limits
from landloom.clusters.running import active_client
from landloom.errors import InputError
from landloom.grid import tile_counts, tile_window
from landloom.plan import Cost, Plan
from landloom.views import some, table_html

if TYPE_CHECKING:
    import xarray as xr

MOST_TASKS = 50_000_000  # the record takes 8 bytes a task; a year of Europe by month at 10 m is under 3 million
SAMPLED_TASKS = 2000
QUICKLY_SAMPLED_TASKS = 8
LIBRARY_BYTES = 350 * limits.MEGABYTE  # a process that has loaded jax, GDAL and zarr


@dataclass(frozen=True, repr=False)
class Estimate:
    """The size of a whole job, whatever part of it a store may hold already."""

    grid: GeoBox
    variables: tuple[str, ...]
    steps: int
    scenes: int | None
    tasks: int
    read_bytes: int
    written_bytes: int  # before compression, and as if no tile were empty
    task_memory_bytes: int
    threads: int
    peak_memory_bytes: int  # of one worker with that many threads

    def __repr__(self) -> str:
        return "\n".join(f"{name:<10} {text}" for name, text in self._facts().items())

    def _repr_html_(self) -> str:
        return table_html("The plan of this job", self._facts())

    def _facts(self) -> dict[str, str]:
        rows = {
            "Grid": _describe(self.grid),
            "Variables": some(self.variables),
            "Scenes": None if self.scenes is None else f"{self.scenes:,}",
            "Tasks": f"{self.tasks:,} (tiles: {self.tasks // max(1, self.steps):,}, steps: {self.steps:,})",
            "Reads": f"about {format_bytes(self.read_bytes)}" if self.read_bytes else None,
            "Writes": f"up to {format_bytes(self.written_bytes)} before compression",
            "Memory": f"about {format_bytes(self.peak_memory_bytes)} a worker at its peak "
            f"(tasks at once: {self.threads}, each up to {format_bytes(self.task_memory_bytes)})",
        }
        return {name: text for name, text in rows.items() if text}


def dry_run(cube: "xr.Dataset | xr.DataArray | Plan") -> Estimate:
    """Estimate what writing `cube` would take, without reading a pixel. A job that `write` would refuse raises.

    Memory is for the smallest worker of the active cluster, or else for this process.
    """
    from landloom.read.arrays import as_plan

    plan = as_plan(cube)
    _refuse_too_many(plan)
    costs = _sampled_costs(plan, SAMPLED_TASKS)
    task_memory = max(cost.memory_bytes for cost in costs)
    threads, memory = _smallest_worker(plan)
    _refuse_too_large(task_memory, memory)
    tasks = _task_count(plan)
    at_once = min(threads, tasks)
    read_bytes = round(fmean(cost.read_bytes for cost in costs) * tasks)
    cached = min(limits.cache_memory(memory), 2 * read_bytes)  # blocks are kept decompressed
    return Estimate(
        grid=plan.grid,
        variables=tuple(plan.variables),
        steps=plan.steps,
        scenes=plan.attrs.get("scenes"),
        tasks=tasks,
        read_bytes=read_bytes,
        written_bytes=sum(_variable_bytes(plan, name) for name in plan.variables),
        task_memory_bytes=task_memory,
        threads=at_once,
        peak_memory_bytes=LIBRARY_BYTES + cached + at_once * task_memory,
    )


def refuse_impossible(plan: Plan) -> None:
    """Raise if a job has more tasks than a store can record, or tasks larger than a worker's memory."""
    _refuse_too_many(plan)
    task_memory = max(cost.memory_bytes for cost in _sampled_costs(plan, QUICKLY_SAMPLED_TASKS))
    _refuse_too_large(task_memory, _smallest_worker(plan)[1])


def _refuse_too_many(plan: Plan) -> None:
    if _task_count(plan) > MOST_TASKS:
        raise InputError(
            f"This job has {_task_count(plan):,} tasks ({_describe(plan.grid)}, steps: {plan.steps:,}), and the limit "
            f"is {MOST_TASKS:,}. Check that the resolution is in the units of the CRS, or split the area or the time "
            "over several stores."
        )


def _refuse_too_large(task_memory: int, memory: int | None) -> None:
    if memory is not None and task_memory > memory:
        raise InputError(
            f"One task of this job needs {format_bytes(task_memory)} of memory, and a worker has "
            f"{format_bytes(memory)}. Ask for fewer variables or smaller tiles, or use workers with more memory."
        )


def _task_count(plan: Plan) -> int:
    rows, cols = tile_counts(plan.grid, plan.tile)
    return plan.steps * rows * cols


def _sampled_costs(plan: Plan, most: int) -> list[Cost]:
    """The costs of all tasks, or of a random but repeatable sample. A regular one could fall in step with the rows."""
    tasks, (rows, cols) = _task_count(plan), tile_counts(plan.grid, plan.tile)
    costs = []
    for number in sorted(random.Random(0).sample(range(tasks), min(most, tasks))):
        step, tile = divmod(number, rows * cols)
        costs.append(plan.cost(step, tile_window(plan.grid, plan.tile, *divmod(tile, cols))))
    return costs or [Cost()]


def _smallest_worker(plan: Plan) -> tuple[int, int | None]:
    """The tasks that a worker runs at once, and its memory if that is known."""
    client = active_client()
    if client is None:
        return limits.concurrent_tasks(plan.remote), limits.process_memory()
    workers = client.scheduler_info()["workers"].values()
    sizes = [(worker["nthreads"], worker["memory_limit"] or None) for worker in workers]
    return min(sizes, key=lambda size: size[1] or np.inf, default=(1, None))


def _variable_bytes(plan: Plan, name: str) -> int:
    planes = int(np.prod(plan.depth(name))) * (plan.steps if plan.stepped(name) else 1)
    return planes * plan.grid.height * plan.grid.width * np.dtype(plan.variables[name].dtype).itemsize


def _describe(grid: GeoBox) -> str:
    pixels = f"{grid.width:,} × {grid.height:,} pixels of {abs(grid.resolution.x):g}"
    if grid.crs is None:
        return f"{pixels}, no CRS"
    unit, projection = grid.crs.proj.axis_info[0].unit_name, grid.crs.proj.coordinate_operation
    unit = {"metre": " m", "degree": "°"}.get(unit, f" {unit}")
    name = projection.method_name if projection else grid.crs.proj.name
    return f"{pixels}{unit}, {f'EPSG:{grid.crs.epsg}' if grid.crs.epsg else name}"
