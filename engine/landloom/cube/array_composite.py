"""Composites of cubes that are already arrays: from stackstac, odc-stac, `ll.stack` or a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import shapely
from odc.geo.crs import CRS

from landloom import limits
from landloom.assets import Asset, Screen
from landloom.catalog.bands import FALLBACKS, QUALITY, REFLECTANCE
from landloom.catalog.items import Scene, group_passes
from landloom.catalog.profiles import NO_PROFILE, Band, shipped
from landloom.catalog.sources import MaskChoice, make_screen
from landloom.catalog.times import TimeRange
from landloom.cube.merging import Merge, Observation, Screened, apply_screen, check_buffer
from landloom.cube.methods import COUNT, is_coded, make_recipe
from landloom.cube.periods import split_time
from landloom.cube.reducing import Reducer, affordable_parts, make_reducer
from landloom.cube.units import check_units
from landloom.errors import InputError
from landloom.grid import Window
from landloom.plan import Cost, Pixels, Plan, Task, derived_fingerprint
from landloom.read.pixels import Plane
from landloom.read.positions import project, unit_grid
from landloom.read.series import SeriesTask, series_task


@dataclass(eq=False, kw_only=True)
class ArrayComposite(Plan):
    source: Plan
    members: list[list[int]]  # the source's steps in each period, pass by pass
    sizes: list[list[int]]  # and how many each pass has
    reducer: Reducer
    layers: list[Asset]  # the source's variable for each band and, last, for any quality band
    screen: Screen | None
    buffer_px: float

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        held = self.reducer.held_bytes(len(self.members[step]), 4)
        parts = affordable_parts(window, held)
        wanted = list(dict.fromkeys(asset.href for asset in self.layers))
        reads = {p: (self._wide(p), series_task(self.source, self.members[step], self._wide(p), wanted)) for p in parts}
        return partial(
            _composite_tile, self.reducer, self.layers, self.screen, self.buffer_px, self.sizes[step], reads, window
        )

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
    requests = (
        bands if bands is not None else [name for name in listed if name not in ("count", names.get(quality or ""))]
    )
    recipe, variables = make_recipe(requests, method, partial(_rule, source, names), listed)
    if mask is True and all(is_coded(_rule(source, names, band) or Band()) for band in recipe.bands):
        quality = None
    layers = [Asset(names[band], nodata=source.variables[names[band]].missing) for band in recipe.bands]
    screen = None
    if quality is not None:
        profile = shipped()[QUALITY[quality]]
        hide = mask if not isinstance(mask, bool) else profile.mask.hide if profile.mask else ()
        screen = make_screen(profile.bands[quality], hide)
        layers.append(Asset(names[quality], nodata=profile.bands[quality].nodata))
    elif not isinstance(mask, bool) and mask:
        raise InputError(
            f"The cube has no {' or '.join(QUALITY)} band to hide {mask} with. Load one, or mask it first."
        )
    check_buffer(buffer_px, masked=screen is not None)
    passes, times = _passes(source, names)
    periods = split_time(times, period, TimeRange())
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
        members=[[step for number in members for step in passes[number]] for members in periods.members],
        sizes=[[len(passes[number]) for number in members] for members in periods.members],
        spans=periods.spans,
        reducer=make_reducer(recipe, variables, list(map(len, periods.members)), source.grid),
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


def _passes(source: Plan, names: dict[str, str]) -> tuple[list[list[int]], list[datetime]]:
    """The steps of each pass, the best first, and its time. Imagery is dated by the sun, as scenes are."""
    times = source.coords["time"].values.astype("M8[us]")
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnat(times))].tolist()
    if source.attrs.get("period") != "pass" and not names.keys() & {*REFLECTANCE, *QUALITY, "vv", "vh", "hh", "hv"}:
        return [[step] for step in order], times[order].tolist()
    stated = {n: np.broadcast_to(c.values, times.shape) for n, c in source.coords.items() if c.dims in ((), ("time",))}
    centre = (
        project(unit_grid(CRS(4326)), source.grid, *np.divide(source.grid.shape.yx, 2)) if source.grid.crs else None
    )
    place = None if centre is None else shapely.Point(centre[::-1]).__geo_interface__
    profile = replace(
        NO_PROFILE, pass_minutes=0 if source.attrs.get("period") else 30 if "platform" in stated else 0.75
    )
    scenes = {}
    for step in order:
        properties = {name: values[step].item() for name, values in stated.items()} | {"datetime": times[step].item()}
        properties = {name: value for name, value in properties.items() if not name.endswith("_datetime")}
        item = {"id": properties.get("id", step), "geometry": place, "properties": properties}
        scenes[Scene.parse(item, profile)] = step
    passes = group_passes(scenes)
    return [[scenes[scene] for scene in one.scenes] for one in passes], [one.local for one in passes]


def _composite_tile(
    reducer: Reducer,
    layers: list[Asset],
    screen: Screen | None,
    buffer_px: float,
    sizes: list[int],
    reads: dict[Window, tuple[Window, SeriesTask]],
    window: Window,
) -> Pixels:
    def observe(part: Window) -> list[Observation]:
        wide, read = reads[part]
        steps, inner, everywhere = iter(read()), part.within(wide), np.ones(part.shape, bool)
        merges = [Merge(everywhere, size > 1) for size in sizes]
        for merge, size in zip(merges, sizes, strict=True):
            for pixels in islice(steps, size):
                planes = [Plane(pixels[asset.href], asset) for asset in layers]
                seen = (
                    Screened(everywhere, everywhere)
                    if screen is None
                    else apply_screen(planes.pop().screened(screen), buffer_px, merge.shared).cut(inner)
                )
                merge.add([plane._replace(values=plane.values[inner]) for plane in planes], seen)
        observations = [observation for merge in merges for observation in merge.observations()]
        check_units(reducer.recipe, reducer.names, observations)
        return observations

    return reducer.reduce(observe, window, list(reads))
