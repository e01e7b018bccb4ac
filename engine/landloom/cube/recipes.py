"""How each feature comes from the planes of the rasters, and the task that follows those recipes in one window."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from landloom.grid import Window
from landloom.plan import Pixels, Plan, Variable
from landloom.read.conventions import as_float
from landloom.read.series import SeriesTask, series_task

STATISTICS = ("sum", "mean", "min", "max")

Picks = tuple[np.ndarray, np.ndarray]
"""The rows and columns, within a window, of the only pixels that are wanted."""


@dataclass(frozen=True, eq=False)
class Layer:
    """One plane for each of some times. A layer that never changes has the one time 0."""

    source: int
    name: str
    variable: Variable = field(repr=False)
    index: tuple[int, ...]  # along the variable's other dimensions
    times: Sequence[int]
    steps: Sequence[int]
    fill: str | None = None
    reach: int = 0


class Value(NamedTuple):
    """A layer at a time, with its gaps filled if it has a `fill`."""

    layer: Layer
    time: int


class Combined(NamedTuple):
    """One of `STATISTICS` of some recipes, or the "difference" of two."""

    operation: str
    parts: tuple["Recipe", ...]


Recipe = Value | Combined | None  # None is missing everywhere
Observation = tuple[int, int]  # a time and its step


class Span(NamedTuple):
    """What a task needs of one layer. The margins run outward, and are read only as far as gaps reach."""

    times: list[int]
    core: dict[int, int]
    before: list[Observation]
    after: list[Observation]


def spans_of(recipes: Iterable[Recipe]) -> dict[Layer, Span]:
    wanted = defaultdict(set)
    for value in _values(recipes):
        wanted[value.layer].add(value.time)
    return {layer: _span(layer, sorted(times)) for layer, times in wanted.items()}


def _values(recipes: Iterable[Recipe]) -> Iterator[Value]:
    for recipe in recipes:
        if isinstance(recipe, Combined):
            yield from _values(recipe.parts)
        elif recipe is not None:
            yield recipe


def _span(layer: Layer, times: list[int]) -> Span:
    def between(first: int, last: int) -> list[Observation]:
        inside = range(bisect_left(layer.times, first), bisect_right(layer.times, last))
        return [(layer.times[n], layer.steps[n]) for n in inside]

    first, last = times[0], times[-1]
    if layer.fill is None:
        return Span(times, dict(found for time in times for found in between(time, time)), [], [])
    after = [] if layer.fill == "previous" else between(last + 1, last + layer.reach)
    return Span(times, dict(between(first, last)), between(first - layer.reach, first - 1)[::-1], after)


def steps_of(spans: Mapping[Layer, Span], *, margins: bool) -> dict[tuple[int, str], set[int]]:
    """The steps to read, by source and variable."""
    steps: dict[tuple[int, str], set[int]] = defaultdict(set)
    for layer, span in spans.items():
        steps[layer.source, layer.name] |= set(span.core.values())
        steps[layer.source, layer.name] |= {step for _, step in span.before + span.after if margins}
    return steps


class Batch(NamedTuple):
    """Some variables of one source at some steps."""

    source: int
    steps: list[int]
    names: list[str]
    task: SeriesTask


def batches_of(sources: Sequence[Plan], spans: Mapping[Layer, Span], window: Window, most: int) -> list[Batch]:
    """The reads behind some spans. Each step of a source that computes its variables together is in one batch.

    `most` limits the planes of a batch.
    """
    core, every = steps_of(spans, margins=False), steps_of(spans, margins=True)

    def unit(source: int, name: str, step: int) -> tuple[int, str | None, int]:
        return source, name if sources[source].separable else None, step

    needed = {unit(source, name, step) for (source, name), steps in core.items() for step in steps}
    names_at = defaultdict(list)
    for (source, name), steps in every.items():
        for step in steps:
            names_at[source, step, unit(source, name, step) in needed].append(name)
    steps_with = defaultdict(list)
    for (source, step, certain), names in sorted(names_at.items()):  # a step of a margin is a batch of its own
        steps_with[source, tuple(names), None if certain else step].append(step)
    return [
        batch
        for (source, names, _), steps in steps_with.items()
        for batch in _batches(sources[source], source, steps, list(names), window, most)
    ]


def _batches(plan: Plan, source: int, steps: list[int], names: list[str], window: Window, most: int) -> Iterator[Batch]:
    # From a disk, variables come one at a time, so that each reuses the memory of the last. From a server, at once.
    width = len(names) if not plan.separable else max(1, most // len(steps)) if plan.remote else 1
    for some_names in _split(names, width):
        for some_steps in _split(steps, max(1, most // len(some_names))):
            yield Batch(source, some_steps, some_names, series_task(plan, some_steps, window, some_names))


def _split(items: list, size: int) -> list[list]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class _Planes:
    """The planes of the sources, each batch read when it is first needed."""

    def __init__(self, batches: Sequence[Batch], picks: Picks | None) -> None:
        self.picks = picks
        self.waiting = {(b.source, name, step): b for b in batches for name in b.names for step in b.steps}
        self.held: dict[tuple[int, str], dict[int, np.ndarray]] = defaultdict(dict)

    def get(self, layer: Layer, step: int) -> np.ndarray:
        if step not in self.held[layer.source, layer.name]:
            self._read(self.waiting[layer.source, layer.name, step])
        return as_float(self.held[layer.source, layer.name][step][layer.index], layer.variable)

    def _read(self, batch: Batch) -> None:
        for step, pixels in zip(batch.steps, batch.task(), strict=True):
            for name in batch.names:
                self.held[batch.source, name][step] = pixels[name][(..., *self.picks)] if self.picks else pixels[name]


def follow(
    recipes: Mapping[str, Recipe],
    spans: Mapping[Layer, Span],
    batches: Sequence[Batch],
    window: Window,
    picks: Picks | None,
) -> Pixels:
    """The features of a window or, with `picks`, of those pixels alone."""
    planes = _Planes(batches, picks)
    blank = np.broadcast_to(np.float32("nan"), picks[0].shape if picks else window.shape)
    last_use = {(layer.source, layer.name): layer for layer in spans}
    values: dict[Value, np.ndarray] = {}
    for layer, span in spans.items():
        found = (
            _filled(layer, span, planes, blank)
            if layer.fill
            else {t: planes.get(layer, s) for t, s in span.core.items()}
        )
        values |= {Value(layer, time): found.get(time, blank) for time in span.times}
        if last_use[layer.source, layer.name] is layer:
            planes.held.pop((layer.source, layer.name), None)
    return {name: _made(recipe, values, blank) for name, recipe in recipes.items()}


def _made(recipe: Recipe, values: Mapping[Value, np.ndarray], blank: np.ndarray) -> np.ndarray:
    if isinstance(recipe, Combined):
        return _combine(recipe.operation, [_made(part, values, blank) for part in recipe.parts])
    return blank if recipe is None else values[recipe]


def _filled(layer: Layer, span: Span, planes: _Planes, blank: np.ndarray) -> dict[int, np.ndarray]:
    times = sorted({*span.times, *span.core})
    series = [planes.get(layer, span.core[time]) if time in span.core else blank for time in times]
    before = _nearest_seen(layer, span.before, planes, np.isnan(series[0]))
    after = _nearest_seen(layer, span.after, planes, np.isnan(series[-1]))
    nothing_seen = not any(plane.flat[0] == plane.flat[0] or any(plane.strides) for plane in series)
    if not any(np.isnan(plane).any() for plane in series) or (nothing_seen and np.isnan([before[0], after[0]]).all()):
        return dict(zip(times, series, strict=True))
    from landloom.kernels.gaps import fill_gaps

    return dict(zip(times, fill_gaps(series, times, before, after, str(layer.fill), layer.reach), strict=True))


def _nearest_seen(
    layer: Layer, margin: list[Observation], planes: _Planes, waiting: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The value and time of the first observation in a margin, for the pixels that wait for one."""
    if not margin:
        return np.broadcast_to(np.float32("nan"), waiting.shape), np.broadcast_to(np.int32(0), waiting.shape)
    values, times = np.full(waiting.shape, np.nan, np.float32), np.zeros(waiting.shape, np.int32)
    for time, step in margin:
        if not waiting.any():
            break
        np.copyto(values, planes.get(layer, step), where=waiting)
        np.copyto(times, time, where=waiting)
        waiting = waiting & np.isnan(values)
    return values, times


def _combine(operation: str, planes: list[np.ndarray]) -> np.ndarray:
    """A sum is missing where any part is, since it would be too small. The other statistics skip missing parts."""
    if operation != "mean":
        pairwise = {"sum": np.add, "difference": np.subtract, "min": np.fmin, "max": np.fmax}
        return reduce(pairwise[operation], planes)
    total, count = np.zeros(planes[0].shape, np.float32), np.zeros(planes[0].shape, np.uint16)
    for plane in planes:
        valid = ~np.isnan(plane)
        total += plane if valid.all() else np.where(valid, plane, 0)
        count += valid
    with np.errstate(invalid="ignore"):
        return total / count
