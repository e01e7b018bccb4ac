"""Composites of cubes that are already arrays: from stackstac, odc-stac, `ll.stack` or a file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from landloom import limits
from landloom.assets import Asset
from landloom.catalog.bands import FALLBACKS, QUALITY, REFLECTANCE
from landloom.catalog.profiles import Band, shipped
from landloom.catalog.sources import MaskChoice, Screen, make_screen
from landloom.catalog.times import TimeRange
from landloom.cube.methods import COUNT, make_recipe
from landloom.cube.observations import Observation, apply_screen
from landloom.cube.periods import split_time
from landloom.cube.reducing import Reducer, affordable_parts
from landloom.errors import InputError
from landloom.grid import Window
from landloom.kernels.formulas import bands_in, evaluate
from landloom.kernels.recipes import Recipe
from landloom.plan import Cost, Pixels, Plan, Task, derived_fingerprint
from landloom.read.pixels import Plane
from landloom.read.series import SeriesTask, series_task


@dataclass(eq=False, kw_only=True)
class ArrayComposite(Plan):
    source: Plan
    members: list[list[int]]
    reducer: Reducer
    layers: list[Asset]  # the source's variable for each band and, last, for any quality band
    screen: Screen | None
    buffer_px: float

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        held = self.reducer.held_bytes(len(self.members[step]), 4)
        parts = affordable_parts(window, held)
        wanted = list(dict.fromkeys(asset.href for asset in self.layers))
        reads = {p: (self._wide(p), series_task(self.source, self.members[step], self._wide(p), wanted)) for p in parts}
        return partial(_composite_tile, self.reducer, self.layers, self.screen, self.buffer_px, reads, window)

    def fingerprint(self, step: int, window: Window) -> str | None:
        upstream = [self.source.fingerprint(number, self._wide(window)) for number in self.members[step] or [0]]
        return derived_fingerprint([self.settings, self.members[step]], upstream)

    def cost(self, step: int, window: Window) -> Cost:
        read = sum(self.source.cost(number, window).read_bytes for number in self.members[step])
        held = self.reducer.held_bytes(len(self.members[step]), 4) * window.size
        return Cost(read, min(held, limits.task_memory()) + 2 * self.pixel_bytes * window.size)

    def _wide(self, window: Window) -> Window:
        return window.padded(int(self.buffer_px)).overlap(Window.whole(self.grid)) or window


def plan_array_composite(
    source: Plan, bands: Any, period: Any, method: Any, mask: MaskChoice, buffer_px: float
) -> ArrayComposite:
    if source.step_dim != "time" or source.coords["time"].values.dtype.kind != "M":
        raise InputError("The cube has no `time` dimension of dates, so there is nothing to composite. Rename it.")
    names = _vocabulary(source)
    quality = next((band for band in QUALITY if band in names and mask is not False), None)
    listed = [name for name in source.variables if source.stepped(name) and not source.depth(name)]
    requests = bands or [name for name in listed if name not in ("count", names.get(quality or ""))]
    recipe, variables = make_recipe(requests, method, partial(_rule, source, names), listed)
    _check_units(recipe, list(variables), {band: source.variables[names[band]].dtype for band in recipe.bands})
    layers = [Asset(names[band], nodata=source.variables[names[band]].missing) for band in recipe.bands]
    screen = None
    if quality is not None:
        profile = shipped()[QUALITY[quality]]
        hide = mask if not isinstance(mask, bool) else profile.mask.hide if profile.mask else ()
        screen = make_screen(profile.bands[quality], hide)
        layers.append(Asset(names[quality], nodata=profile.bands[quality].nodata))
    times = source.coords["time"].values.astype("M8[us]")
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnat(times))]
    periods = split_time(times[order].tolist(), period, TimeRange())
    return ArrayComposite(
        grid=source.grid,
        variables={name: replace(v, dims=(periods.dim,)) for name, v in (variables | {"count": COUNT}).items()},
        coords={name: c for name, c in source.coords.items() if name in ("y", "x")} | periods.coords,
        step_dim=periods.dim,
        tile=source.tile,
        attrs={"period": periods.name, "method": str(method)},
        settings={
            "recipe": recipe,
            "period": periods.name,
            "mask": str(screen),
            "buffer": buffer_px,
            "of": source.settings,
        },
        remote=source.remote,
        source=source,
        members=[order[members].tolist() for members in periods.members],
        reducer=Reducer(recipe, tuple(variables), max(map(len, periods.members))),
        layers=layers,
        screen=screen,
        buffer_px=buffer_px,
    )


def _vocabulary(source: Plan) -> dict[str, str]:
    """The variable behind each name in lower case: its own, and the common one for Sentinel-2's keys."""
    own = {name.lower(): name for name in source.variables if source.stepped(name) and not source.depth(name)}
    keys = shipped()[QUALITY["scl"]].spellings
    sentinel = {"scl", "scl_20m", "b8a", "b8a_20m"} & own.keys()  # other sensors number their bands differently
    names = {keys[key][0]: name for key, name in own.items() if sentinel and key in keys} | own
    return {band: names[other] for band, other in FALLBACKS.items() if other in names} | names


def _rule(source: Plan, names: dict[str, str], band: str) -> Band | None:
    if band not in names:
        return None
    if band in QUALITY:
        return shipped()[QUALITY[band]].bands[band]
    attrs = source.variables[names[band]].attrs
    codes = [int(code) for code in attrs.get("flag_values", ())]
    meanings = str(attrs.get("flag_meanings", "")).split() or list(map(str, codes))
    reflectance = any(name == names[band] for common, name in names.items() if common in REFLECTANCE)
    return Band(
        reflectance=reflectance, units=attrs.get("units"), classes=dict(zip(codes, meanings, strict=False)) or None
    )


def _check_units(recipe: Recipe, names: list[str], dtypes: dict[str, str]) -> None:
    """odc-stac leaves reflectance as stored integers, on which EVI and its like are simply wrong."""
    stored = {
        b for b, floor in zip(recipe.bands, recipe.floored, strict=True) if floor and np.dtype(dtypes[b]).kind in "iu"
    }
    trial = {band: 0.07 * 1.3**number for number, band in enumerate(recipe.bands)}
    way_out = "Convert it first, as in (cube.where(cube > 0) - 1000) / 10000, or composite from ll.search."
    for name, (formula, _) in zip(names, recipe.outputs, strict=True):
        if formula[0] != "band" and stored & set(bands_in(formula)):
            with np.errstate(all="ignore"):
                small, large = (evaluate(formula, {b: v * k for b, v in trial.items()}, np) for k in (1, 1e4))
            if not np.isclose(small, large, rtol=1e-3):
                raise InputError(f"{name} needs reflectance, and this cube holds stored integers. {way_out}")
            logging.getLogger("landloom").warning(f"{name} is computed from integers, taken to have no offset.")


def _composite_tile(
    reducer: Reducer,
    layers: list[Asset],
    screen: Screen | None,
    buffer_px: float,
    reads: dict[Window, tuple[Window, SeriesTask]],
    window: Window,
) -> Pixels:
    def observation(pixels: Pixels, inner: tuple[slice, slice]) -> Observation:
        planes = [Plane(pixels[asset.href], asset) for asset in layers]
        clear = (
            apply_screen(planes.pop(), screen, buffer_px)[1]
            if screen
            else np.broadcast_to(True, planes[0].values.shape)
        )
        return Observation([plane._replace(values=plane.values[inner]) for plane in planes], clear[inner])

    def observe(part: Window) -> list[Observation]:
        wide, read = reads[part]
        return [seen for pixels in read() if (seen := observation(pixels, part.within(wide))).clear.any()]

    return reducer.reduce(observe, window, list(reads))
