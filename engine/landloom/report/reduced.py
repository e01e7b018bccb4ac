"""Small copies of rasters for pictures. Each task reads one tile and returns only the pixels that will be shown."""

import calendar
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.clusters.running import run
from landloom.cube.peeking import is_classes, tiles
from landloom.errors import InputError, unknown
from landloom.grid import Window
from landloom.plan import Plan, Task, Variable
from landloom.progress import progress_bar
from landloom.read.conventions import STEP_DIMS, as_float
from landloom.read.images import ImagePlan
from landloom.views import some

SIZE = 1400  # pixels along a copy's longer side, at most
_PERIOD_UNITS = {"month": "M", "season": "M", "year": "Y"}


class Plane(NamedTuple):
    """One image of a plan: a variable at one place along each dimension before y and x."""

    name: str
    place: tuple[int, ...] = ()

    def step(self, plan: Plan) -> int:
        return self.place[0] if plan.stepped(self.name) else 0

    def pick(self, plan: Plan) -> tuple[int, ...]:
        """Where it lies in a task's result."""
        return self.place[plan.stepped(self.name) :]

    def label(self, plan: Plan) -> str:
        """Such as "2023-07" or "class forest"."""
        dims = plan.variables[self.name].dims
        single = [(dim, 0) for dim in STEP_DIMS if dim in plan.coords and not plan.coords[dim].dims]
        texts = ((dim, labels(plan, dim)[n]) for dim, n in [*single, *zip(dims, self.place, strict=True)])
        return ", ".join(text if dim in STEP_DIMS else f"{dim} {text}" for dim, text in texts)


def labels(plan: Plan, dim: str) -> list[str]:
    """The labels along a dimension, as people write them."""
    values = np.atleast_1d(plan.coords[dim].values)
    if values.dtype.kind == "M":
        units = (_PERIOD_UNITS.get(str(plan.attrs.get("period")), "D"), "D", "s")
        written = (np.datetime_as_string(values, unit).tolist() for unit in units)  # type: ignore[call-overload]
        return next((texts for texts in written if len(set(texts)) == len(texts)), values.astype(str).tolist())
    if dim == "month" and set(values.tolist()) <= set(range(1, 13)):
        return [calendar.month_name[int(month)] for month in values]
    return [str(value) for value in values.tolist()]


def choose_variable(plan: Plan, name: str | None) -> str:
    """The variable that a user means, in any letter case. By default the prediction, or else the first."""
    if not plan.variables:
        raise InputError("The cube holds no map. Give one whose layers have the dimensions y and x.")
    if not isinstance(name, str | None):
        raise InputError(f"{name!r} is not a layer's name. Give one of: {some(list(plan.variables), 20)}.")
    if name is None:
        return min(plan.variables, key=lambda known: {"prediction": 0, "count": 2}.get(known, 1))
    spelled = {known.casefold(): known for known in plan.variables}
    if name not in plan.variables and name.casefold() not in spelled:
        raise unknown("variable", name, plan.variables)
    return name if name in plan.variables else spelled[name.casefold()]


def planes_of(plan: Plan, name: str, at: Any = None) -> list[Plane]:
    """A variable's planes. `at` keeps those at one label of the first dimension, or at labels given by dimension."""
    dims = plan.variables[name].dims
    if at is not None and not dims:
        raise InputError(f"{name!r} is a single image, so at={at!r} selects nothing. Leave it out.")
    chosen = {} if at is None else at if isinstance(at, Mapping) else {dims[0]: at}
    for dim in chosen.keys() - dims:
        raise unknown("dimension", dim, dims)
    places = (_find(plan, dim, chosen[dim]) if dim in chosen else range(len(plan.coords[dim].values)) for dim in dims)
    return [Plane(name, index) for index in product(*places)]


def three_planes(plan: Plan, bands: Sequence[str] | str | None, at: Any) -> list[Plane]:
    """The planes to show as red, green and blue: those of three layers, or the first three components of one."""
    deep = [name for name in plan.variables if plan.depth(name)]
    if bands is None:
        bands = deep[0] if deep and "red" not in map(str.lower, plan.variables) else ("red", "green", "blue")
    if isinstance(bands, str):
        name = choose_variable(plan, bands)
        planes = planes_of(plan, name, at)[:3] if name in deep and plan.depth(name)[-1] >= 3 else []
    else:
        planes = [planes_of(plan, choose_variable(plan, band), at)[0] for band in bands]
    if len(planes) != 3:
        raise InputError(f"bands={bands!r} must name three layers, or one with three components or more.")
    return planes


def _find(plan: Plan, dim: str, label: Any) -> list[int]:
    """The places with a label. A date matches at the precision typed, so "2023" is all that year's steps."""
    values, written = plan.coords[dim].values, labels(plan, dim)
    wanted = str(label).replace(" 00:00:00", "").casefold()
    found = [n for n, value in enumerate(values) if wanted in (str(value).casefold(), written[n].casefold())]
    if not found and values.dtype.kind == "M" and len(wanted) in (4, 7, 10):
        found = [n for n, value in enumerate(values) if str(value).startswith(wanted)]
    if not found:
        raise unknown(dim, label, written)
    return found


def reduce(plan: Plan, planes: Sequence[Plane], size: int = SIZE, exact: bool = False) -> tuple[np.ndarray, GeoBox]:
    """Every nth pixel of some planes, as float32 `[plane, row, column]` with NaN where missing, and their grid.

    Only the measurements of an image file are blended, since its overviews spare reading the whole; with `exact`,
    not even those.
    """
    stride = -(-max(plan.grid.shape) // size)
    first = [min(stride, side) // 2 for side in plan.grid.shape]
    shape = [len(range(start, side, stride)) for start, side in zip(first, plan.grid.shape, strict=True)]
    grid = GeoBox(tuple(shape), plan.grid.affine @ Affine.scale(stride), plan.grid.crs)  # type: ignore[arg-type]
    names, classes = {plane.name for plane in planes}, partial(is_classes, plan)
    if isinstance(plan, ImagePlan) and plan.placement and stride > 1 and not (exact or any(map(classes, names))):
        plan, first, stride = replace(plan, grid=grid, placement=grid, tile=512), [0, 0], 1
    by_step: dict[int, list[int]] = {}
    for number, plane in enumerate(planes):
        by_step.setdefault(plane.step(plan), []).append(number)
    windows = [(tile, *kept) for tile in tiles(plan) if (kept := _kept(tile, first, stride))]

    def jobs() -> Iterator[Any]:
        for (step, numbers), (tile, inside, place) in product(by_step.items(), windows):
            chosen = [planes[number] for number in numbers]
            picks = [(plane.name, plan.variables[plane.name], (*plane.pick(plan), *inside)) for plane in chosen]
            task = plan.task(step, tile, list({plane.name: None for plane in chosen}))
            yield (numbers, *place), partial(_thin, task, picks)

    values = np.full((len(planes), *shape), np.nan, np.float32)
    total = len(by_step) * len(windows)
    with progress_bar("Reading", total, shown=total > 64) as advance, closing(run(jobs(), remote=plan.remote)) as done:
        for place, pixels in done:
            values[place] = pixels
            advance()
    return values, grid


def _kept(tile: Window, first: Sequence[int], stride: int) -> tuple[tuple[slice, ...], tuple[slice, ...]] | None:
    """Where the kept pixels of a tile lie in it and in the copy, if it has any."""
    inside, place = [], []
    for span, start in zip(tile.slices, first, strict=True):
        low, high = -((start - span.start) // stride), -((start - span.stop) // stride)
        if low == high:
            return None
        inside.append(slice(start + low * stride - span.start, None, stride))
        place.append(slice(low, high))
    return tuple(inside), tuple(place)


def _thin(task: Task, picks: Sequence[tuple[str, Variable, tuple[Any, ...]]]) -> np.ndarray:
    pixels = task()
    return np.stack([as_float(pixels[name][index], variable) for name, variable, index in picks])
