"""Layers moved onto another grid, each by its own resampling."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom import limits
from landloom.cube import peeking
from landloom.cube.subsets import derived_fields
from landloom.errors import InputError
from landloom.grid import Window, same_crs, same_grid
from landloom.kernels.neighbourhoods import CELL_METHODS, reduce_cells, to_decibels, to_power
from landloom.plan import TILE, Cost, Pixels, Plan, Variable, derived_fingerprint
from landloom.read.conventions import as_float
from landloom.read.series import SeriesPlan, SeriesTask, series_task

METHODS = ("nearest", "bilinear", "mean", "mode", "min", "max", "fractions")
SHRINKING = 1.5  # source pixels along a side of a cell, from which the default is no longer the nearest one


class Rule(NamedTuple):
    """How one aligned layer comes from one of the source's."""

    layer: str
    variable: Variable
    method: str
    code: int | None = None  # the class whose fraction this is
    decibels: bool = False


@dataclass(eq=False, kw_only=True)
class AlignedPlan(SeriesPlan):
    source: Plan
    rules: dict[str, Rule]

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        rules = {name: self.rules[name] for name in names}
        layers = list(dict.fromkeys(rule.layer for rule in rules.values()))
        planes = len(steps) * sum(int(np.prod(self.source.depth(layer))) for layer in layers)
        most = min(4 * TILE * TILE, limits.task_memory() // (16 * planes))
        methods = {rule.method for rule in rules.values()}
        parts = [
            (part, held, series_task(self.source, steps, held, layers))
            for part, held in self._parts(window, methods, most)
        ]
        shapes = {name: (len(steps), *self.depth(name), *window.shape) for name in names}
        return partial(_align, parts, rules, shapes, self.source.grid, self.grid, window)

    def fingerprint(self, step: int, window: Window) -> str | None:
        held = self._held(window, {rule.method for rule in self.rules.values()})
        rules = [(name, rule.layer, *rule[2:]) for name, rule in self.rules.items()]
        upstream = [] if held is None else [self.source.fingerprint(step, held)]
        return derived_fingerprint([rules, list(self.source.grid.affine), held], upstream)

    def cost(self, step: int, window: Window) -> Cost:
        held = self._held(window, {"nearest"})
        return Cost(self.source.cost(step, held).read_bytes if held else 0, self.pixel_bytes * window.size)

    def _held(self, window: Window, methods: set[str]) -> Window | None:
        """The source pixels that a window needs."""
        from landloom.read.resampling import source_window

        if self.grid is self.source.grid:
            return window
        if methods <= set(CELL_METHODS) and (cells := _cells(self.source.grid, self.grid, window)):
            return cells.overlap(Window.whole(self.source.grid))
        needed = [held for method in methods if (held := source_window(self.source.grid, self.grid, window, method))]
        return around(needed) if needed else None

    def _parts(self, window: Window, methods: set[str], most: int) -> Iterator[tuple[Window, Window]]:
        """The window, halved until each part needs at most `most` source pixels, with those pixels."""
        held = self._held(window, methods)
        if held is not None and (held.size <= max(most, 64) or window.size == 1):
            yield window, held
        elif held is not None:
            row, col, height, width = window
            if height >= width:
                halves = Window(row, col, height // 2, width), Window(row + height // 2, col, -(-height // 2), width)
            else:
                halves = Window(row, col, height, width // 2), Window(row, col + width // 2, height, -(-width // 2))
            for half in halves:
                yield from self._parts(half, methods, most)


def _align(
    parts: list[tuple[Window, Window, SeriesTask]],
    rules: dict[str, Rule],
    shapes: dict[str, tuple[int, ...]],
    source: GeoBox,
    grid: GeoBox,
    window: Window,
) -> list[Pixels]:
    aligned = {name: np.full(shape, np.nan, np.float32) for name, shape in shapes.items()}
    for part, held, task in parts:
        steps = task()
        for name, rule in rules.items():
            planes = [as_float(pixels[rule.layer], rule.variable) for pixels in steps]
            values = np.stack(planes) if len(planes) > 1 else planes[0][None]
            if rule.code is not None:
                values = (values == rule.code) + values * 0  # which keeps NaN
            if grid is not source:
                values = _resample(to_power(values) if rule.decibels else values, source, held, grid, part, rule.method)
                values = to_decibels(values) if rule.decibels else values
            aligned[name][(..., *part.within(window))] = values
    return [dict(zip(aligned, step, strict=True)) for step in zip(*aligned.values(), strict=True)]


def _resample(
    values: np.ndarray, source: GeoBox, held: Window, grid: GeoBox, window: Window, method: str
) -> np.ndarray:
    from landloom.read.resampling import resample

    if method not in CELL_METHODS or (cells := _cells(source, grid, window)) is None:
        return resample(values, source, held, grid, window, method)
    if (inside := cells.overlap(held)) is None:
        return np.full((*values.shape[:-2], *window.shape), np.nan, np.float32)
    values = values[(..., *inside.within(held))]
    if inside != cells:  # cells at the edge reach beyond the source
        whole = np.full((*values.shape[:-2], *cells.shape), np.nan, np.float32)
        whole[(..., *inside.within(cells))] = values
        values = whole
    return reduce_cells(values, window.shape, method)


def _cells(source: GeoBox, grid: GeoBox, window: Window) -> Window | None:
    """The source pixels of a window, if each cell of the grid is a whole block of them, which needs no warping."""
    t = ~source.affine @ grid.affine
    across, down, col, row = round(t.a), round(t.e), round(t.c), round(t.f)
    if not same_crs(source, grid) or min(across, down) < 1:
        return None
    blocks = GeoBox(grid.shape, source.affine @ Affine(across, 0, col, 0, down, row), grid.crs)
    spanned = max(grid.boundingbox.right, source.boundingbox.right) - min(
        grid.boundingbox.left, source.boundingbox.left
    )
    if not same_grid(blocks, grid) or (grid.crs is not None and grid.crs.geographic and spanned > 360.001):
        return None
    return Window(row + window.row * down, col + window.col * across, window.height * down, window.width * across)


def align(
    plan: Plan, grid: GeoBox, asked: Mapping[str, str | list[str]], classes: dict[str, list[int]]
) -> tuple[Plan, dict[str, str]]:
    """A plan on `grid`, and the methods that had to be judged from pixels. `classes` gains those that were found.

    A layer with a list of methods becomes one layer for each, and one with "fractions" one for each class.
    """
    moved = not same_grid(plan.grid, grid)
    if not moved and not any(isinstance(how, list) or how == "fractions" for how in asked.values()):
        return plan, {}
    if moved and (plan.grid.crs is None) != (grid.crs is None):
        names = ", ".join(plan.variables) if plan.grid.crs is None else "like="
        raise InputError(
            f"The raster of {names} has no CRS, so it cannot be aligned. Give one with ll.open(..., crs=)."
        )
    rules, variables, judged = {}, {}, {}
    for layer, variable in plan.variables.items():
        how = asked.get(layer) or (_default_method(plan, layer, grid) if moved else "nearest")
        in_doubt = how == "mode" or (how == "mean" and peeking.is_integer(variable))
        if layer not in asked and in_doubt and "flag_values" not in variable.attrs:
            judged[layer] = str(how)
        for method in [how] if isinstance(how, str) else how:
            if method == "fractions":
                codes = classes.get(layer) or classes.setdefault(layer, peeking.find_classes(plan, layer))
                for code in codes:
                    name = f"{layer}_{peeking.legend(variable).get(code, code)}"
                    rules[name], variables[name] = Rule(layer, variable, "average", code), Variable(variable.dims)
                continue
            name, blends = layer if isinstance(how, str) else f"{layer}_{method}", method in ("mean", "bilinear")
            if blends and "flag_values" in variable.attrs:
                raise InputError(f"{layer!r} holds classes, whose {method} means nothing. Use mode or fractions.")
            decibels = blends and moved and peeking.is_decibels(plan, layer)
            rules[name] = Rule(layer, variable, "average" if method == "mean" else method, None, decibels)
            attrs = {key: value for key, value in variable.attrs.items() if key != "source_dtype" or not blends}
            variables[name] = Variable(variable.dims, attrs=attrs)
    coords = {name: c for name, c in plan.coords.items() if not {"y", "x"} & set(c.dims)}
    derived = derived_fields(
        plan, grid=grid if moved else plan.grid, variables=variables, coords=coords, separable=False
    )
    return AlignedPlan(**derived, source=plan, rules=rules), judged


def _default_method(plan: Plan, layer: str, grid: GeoBox) -> str:
    from landloom.read.resampling import shrinkage

    if shrinkage(plan.grid, grid) < SHRINKING:
        return "nearest"
    return "mode" if peeking.is_classes(plan, layer) else "mean"


def around(windows: Sequence[Window]) -> Window:
    """The smallest window that holds all of these."""
    row, col = min(w.row for w in windows), min(w.col for w in windows)
    return Window(row, col, max(w.row + w.height for w in windows) - row, max(w.col + w.width for w in windows) - col)
