"""A plan at half its resolution: the next level of a pyramid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.cube.subsets import derived_fields
from landloom.grid import Window
from landloom.plan import Pixels, Plan, Task, Variable, derived_fingerprint


@dataclass(eq=False, kw_only=True)
class HalvedPlan(Plan):
    source: Plan
    classes: frozenset[str]

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        side = -(-self.source.tile // 2)  # each part is one tile of the source, so that memory stays that of one
        parts = [part for _, block in window.blocks(side, side) if (part := block.overlap(window))]
        reads = [(part, self.source.task(step, self._doubled(part), names)) for part in parts]
        return partial(_halve_window, window, reads, {name: self.variables[name] for name in names}, self.classes)

    def fingerprint(self, step: int, window: Window) -> str | None:
        return derived_fingerprint(sorted(self.classes), [self.source.fingerprint(step, self._doubled(window))])

    def _doubled(self, window: Window) -> Window:
        doubled = Window(*(2 * number for number in window))
        return doubled.overlap(Window.whole(self.source.grid)) or doubled


def halved(plan: Plan, classes: frozenset[str]) -> HalvedPlan:
    """Each square of four pixels becomes the mean of those that have a value or, for `classes`, the commonest."""
    old = plan.grid
    grid = GeoBox((-(-old.height // 2), -(-old.width // 2)), old.affine @ Affine.scale(2), old.crs)
    coords = {name: c for name, c in plan.coords.items() if not {"y", "x"} & set(c.dims)}
    changed: dict[str, Any] = {"grid": grid, "coords": coords, "settings": {"halved": list(old.shape)}}
    return HalvedPlan(**derived_fields(plan) | changed, source=plan, classes=classes)


def halve(pixels: np.ndarray, variable: Variable, blended: bool) -> np.ndarray:
    # A last odd row or column is repeated, which changes neither a mean nor a mode.
    even = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(0, side % 2) for side in pixels.shape[-2:]], "edge")
    corners = np.stack([even[..., row::2, column::2] for row in (0, 1) for column in (0, 1)])
    valid = (corners == corners) & (corners != (np.nan if variable.missing is None else variable.missing))
    if not blended:
        votes = valid * sum((corners == corner).astype(np.uint8) for corner in corners)
        return np.take_along_axis(corners, votes.argmax(axis=0)[None], 0)[0]
    count = valid.sum(axis=0, dtype=np.uint8)
    mean = np.where(valid, corners, 0).sum(axis=0, dtype=np.result_type(pixels.dtype, np.float32)) / count.clip(1)
    return np.where(count, mean if pixels.dtype.kind == "f" else np.rint(mean), variable.fill).astype(pixels.dtype)


def _halve_window(
    window: Window, reads: list[tuple[Window, Task]], variables: Mapping[str, Variable], classes: frozenset[str]
) -> Pixels:
    result: Pixels = {}
    for part, task in reads:
        pixels = task()
        for name, variable in variables.items():
            small = halve(pixels[name], variable, name not in classes)
            if name not in result:
                result[name] = np.empty((*small.shape[:-2], *window.shape), small.dtype)
            result[name][(..., *part.within(window))] = small
    return result
