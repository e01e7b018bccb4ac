"""Normals: the mean over the years of each part of the year."""

import threading
import uuid
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby

import numpy as np
from cachetools import LRUCache

from landloom import limits
from landloom.grid import Window
from landloom.plan import Coordinate, Cost, Pixels, Plan, Variable, derived_fingerprint
from landloom.read.conventions import as_float
from landloom.read.series import SeriesPlan, SeriesTask, series_task

_lock = threading.Lock()


@dataclass(eq=False, kw_only=True)
class NormalsPlan(SeriesPlan):
    """Each step is the mean of the valid values at a group of the source's steps."""

    source: Plan
    groups: list[list[int]]
    shared: bool  # several steps of the features need them
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        places = {member: place for place, step in enumerate(steps) for member in self.groups[step]}
        # A dozen steps at a time bounds the memory, and is how climate archives are chunked.
        batches = [list(batch) for _, batch in groupby(sorted(places), key=lambda member: member // 12)]
        reads = [([places[m] for m in batch], series_task(self.source, batch, window, names)) for batch in batches]
        shapes = {name: (len(steps), *self.depth(name), *window.shape) for name in names}
        task = partial(_normals, reads, {name: self.source.variables[name] for name in names}, shapes)
        return partial(_remembered, (self.token, tuple(steps), window, tuple(names)), task) if self.shared else task

    def fingerprint(self, step: int, window: Window) -> str | None:
        return derived_fingerprint("normal", [self.source.fingerprint(member, window) for member in self.groups[step]])

    def cost(self, step: int, window: Window) -> Cost:
        costs = [self.source.cost(member, window) for member in self.groups[step]]
        return Cost(sum(cost.read_bytes for cost in costs), 4 * self.pixel_bytes * window.size)


def plan_normals(plan: Plan, groups: list[list[int]], *, shared: bool) -> Plan:
    dim = str(plan.step_dim)
    variables = {name: Variable(v.dims, attrs=v.attrs) for name, v in plan.variables.items() if plan.stepped(name)}
    coords = plan.coords | {dim: Coordinate((dim,), np.arange(len(groups)))}
    return NormalsPlan(
        grid=plan.grid, variables=variables, coords=coords, step_dim=dim, remote=plan.remote,
        source=plan, groups=groups, shared=shared,
    )  # fmt: skip


def _normals(
    reads: list[tuple[list[int], SeriesTask]], variables: dict[str, Variable], shapes: dict[str, tuple[int, ...]]
) -> list[Pixels]:
    sums = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    counts = {name: np.zeros(shape, np.uint16) for name, shape in shapes.items()}
    for places, task in reads:
        for place, pixels in zip(places, task(), strict=True):
            for name, variable in variables.items():
                values = as_float(pixels[name], variable)
                valid = np.isfinite(values)
                sums[name][place] += values if valid.all() else np.where(valid, values, 0)
                counts[name][place] += valid
    with np.errstate(invalid="ignore"):
        for name in sums:
            sums[name] /= counts[name]
    return [dict(zip(sums, step, strict=True)) for step in zip(*sums.values(), strict=True)]


@cache
def _kept() -> LRUCache[Hashable, list[Pixels]]:
    return LRUCache(limits.cache_memory(), lambda steps: sum(v.nbytes for pixels in steps for v in pixels.values()))


def _remembered(key: Hashable, task: SeriesTask) -> list[Pixels]:
    """Each year's anomalies need the same normals, which take all the years to read."""
    with _lock:
        normals = _kept().get(key)
    if normals is None:
        normals = task()
        with _lock, suppress(ValueError):  # raised for what is larger than the whole cache
            _kept()[key] = normals
    return normals
