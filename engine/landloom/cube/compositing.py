"""`composite` and `stack`: scenes as lazy cubes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from landloom.catalog.bands import Finder
from landloom.catalog.grids import choose_grid, to_grid, unit_m
from landloom.catalog.items import Pass, group_passes
from landloom.catalog.profiles import Band
from landloom.catalog.scenes import Scenes
from landloom.catalog.searching import search
from landloom.catalog.sources import MaskChoice, Source, consult_headers, make_source, parse_mask
from landloom.catalog.times import TimeRange
from landloom.cube.merging import check_buffer
from landloom.cube.methods import COUNT, is_coded, make_recipe
from landloom.cube.observations import Observer
from landloom.cube.periods import Periods, split_time
from landloom.cube.reducing import make_reducer
from landloom.cube.scene_plan import ScenePlan, Step
from landloom.cube.units import needing_reflectance
from landloom.errors import InputError, number
from landloom.kernels.recipes import Recipe
from landloom.plan import TILE, Plan, digest
from landloom.read.arrays import as_plan
from landloom.read.locations import is_local
from landloom.read.resampling import check_method

if TYPE_CHECKING:
    import xarray as xr

WIDEST_BUFFER_PX = 256


def composite(
    scenes: Any,
    bands: str | Sequence[str] | None = None,
    *,
    period: str | int = "month",
    method: str | float = "median",
    crs: Any = None,
    resolution: float | None = None,
    like: Any = None,
    resampling: str = "nearest",
    mask: MaskChoice = True,
    cloud_buffer: float = 0,
    skip_unreadable: bool = False,
    tile: int = TILE,
) -> "xr.Dataset":
    """A lazy cube with one cloud-free value for each period and pixel, and `count`, the clear observations behind it.

    Args:
        scenes: The result of `search`, anything that `search` takes, or a cube with a time dimension.
        bands: Bands, indices and expressions, such as `["red", "NDVI", "NDMI=(nir-swir16)/(nir+swir16)"]`.
        period: `day`, a number of days, `month`, `season`, `year`, `all`, or `month-of-year` to pool the years.
        method: `median`, a quantile (`p90` or 0.9), `mean`, `min`, `max`, `std`, `first`, `last`, `mode`, or
            `best:NDVI` for the observation where an index is highest. Classes are never blended: they take the mode.
        crs: The cube's CRS. By default the scenes' own.
        resolution: The pixel size, in the units of the CRS. By default that of the finest band.
        like: A cube or GeoBox whose grid to use.
        resampling: `nearest`, `bilinear`, `average`, `mode`, `min` or `max`.
        mask: False to keep clouds, or the classes of the quality band to hide, by name or number.
        cloud_buffer: Metres to hide around whatever the mask hides.
        skip_unreadable: Leave out scenes that cannot be read, and list them in the store, instead of stopping.
        tile: The side of a task's tile and of a chunk, in pixels.
    """
    from landloom.lazy import lazy_cube

    plan = plan_composite(
        scenes, bands, period=period, method=method, crs=crs, resolution=resolution, like=like, resampling=resampling,
        mask=mask, cloud_buffer=cloud_buffer, skip_unreadable=skip_unreadable, tile=tile,
    )  # fmt: skip
    return lazy_cube(plan)


def stack(scenes: Any, bands: str | Sequence[str], **options: Any) -> "xr.Dataset":
    """A lazy cube with one step for each satellite pass, labelled by its time in UTC.

    Args:
        scenes: The result of `search`, or anything that `search` takes.
        bands: Bands, indices and expressions.
        options: Those of `composite`, but for `period` and `method`. Clouds are masked unless `mask=False`.
    """
    from landloom.lazy import lazy_cube

    if options.keys() & {"period", "method"} or hasattr(scenes, "coords"):
        raise InputError("stack takes scenes, and keeps every pass. For a cube, a period or a method, use composite.")
    plan = plan_composite(scenes, bands, period=None, method="first", **options)
    return lazy_cube(plan)


def plan_composite(
    scenes: Any,
    bands: str | Sequence[str] | None,
    *,
    period: str | int | None = "month",
    method: str | float = "median",
    crs: Any = None,
    resolution: float | None = None,
    like: Any = None,
    resampling: str = "nearest",
    mask: MaskChoice = True,
    cloud_buffer: float = 0,
    skip_unreadable: bool = False,
    tile: int = TILE,
    touch_files: bool = True,
) -> Plan:
    """The plan of `composite` or, with no period, of `stack`. Without `touch_files`, items' grids are believed."""
    tile, cloud_buffer = number(tile, "The tile's side", whole=True), number(cloud_buffer, "The cloud buffer")
    mask = parse_mask(mask)
    if isinstance(scenes, Plan) or hasattr(scenes, "coords"):
        from landloom.cube.array_composite import plan_array_composite

        if crs is not None or resolution is not None or like is not None:
            raise InputError("A cube is composited on its own grid. Move the result with ll.features(cube, like=...).")
        source = as_plan(scenes)
        plan = plan_array_composite(source, bands, period, method, mask, _buffer_px(cloud_buffer, source.grid))
        return plan if tile == TILE else replace(plan, tile=tile)

    scenes = scenes if isinstance(scenes, Scenes) and len(scenes) else search(scenes)
    finder = Finder(scenes.permissions)

    @cache
    def rule_of(band: str) -> Band | None:
        return next((found.rule for scene in scenes if (found := finder.find(scene, band))), None)

    recipe, variables = make_recipe([] if bands is None else bands, method, rule_of, scenes.bands)
    if mask is True and all(is_coded(rule_of(band) or Band()) for band in recipe.bands):
        mask = False  # somebody who asks for the quality band alone wants to see the clouds
    sources = [make_source(scene, recipe.bands, mask, finder) for scene in scenes]
    _check_sources(scenes, sources, recipe, list(variables), mask, skip_unreadable)
    check_buffer(cloud_buffer, masked=any(source.quality for source in sources))
    bounded = scenes.area is not None or like is not None
    sources = consult_headers(sources, trusting=not touch_files, bounded=bounded, strict=not skip_unreadable)
    if like is None:
        grid = choose_grid([grid for source in sources for grid in source.grids if grid], scenes.area, crs, resolution)
    else:
        grid = _grid_of(like, crs, resolution)

    passes = group_passes(scenes)
    periods = _periods(passes, period, scenes)
    usable = {scene: source for scene, source in zip(scenes, sources, strict=True) if any(source.assets)}
    by_pass = [[usable[scene] for scene in one.scenes if scene in usable] for one in passes]
    clip = shapely.make_valid(to_grid(scenes.area, grid)) if scenes.clip else None
    shapely.prepare(clip)
    observer = Observer(grid, check_method(resampling), _buffer_px(cloud_buffer, grid), skip_unreadable)
    counted = variables if period is None else variables | {"count": COUNT}
    how = {"period": periods.name} | ({} if period is None else {"method": str(method)})
    steps = [Step.of([by_pass[number] for number in members], grid) for members in periods.members]
    return ScenePlan(
        grid=grid,
        variables={name: replace(variable, dims=(periods.dim,)) for name, variable in counted.items()},
        coords=periods.coords,
        step_dim=periods.dim,
        tile=tile,
        attrs={**how, "scenes": len(scenes), "source": ", ".join(sorted({scene.profile.name for scene in scenes}))},
        settings={
            "bands": [
                name + (f"={v.attrs['formula']}" if "formula" in v.attrs else "") for name, v in variables.items()
            ],
            **how,
            "collections": sorted({scene.collection for scene in scenes}),
            "resampling": observer.resampling,
            "mask": mask,
            "cloud_buffer": cloud_buffer,
            "cloud": scenes.cloud,
            "clip": None if clip is None else digest(shapely.get_coordinates(scenes.area)),
        },
        spans=periods.spans,
        remote=any(not is_local(asset.href) for source in sources for asset in source.assets if asset),
        scene_counts=[len(step.sources) for step in steps],
        periods=steps,
        observer=observer,
        reducer=make_reducer(recipe, variables, list(map(len, periods.members)), grid),
        clip=clip,
        unscaled=any(asset.tagged for source in sources for asset in source.assets if asset),
        itemsize=2 if observer.resampling == "nearest" and resolution is None and all(recipe.floored) else 4,
    )


def _check_sources(
    scenes: Scenes, sources: list[Source], recipe: Recipe, names: list[str], mask: MaskChoice, skip_unreadable: bool
) -> None:
    if not skip_unreadable and (fault := next((source.fault for source in sources if source.fault), None)):
        raise InputError(f"{fault} Leave such scenes out with --skip-unreadable, or keep clouds with --mask none.")
    if any(scene.profile.uncalibrated for scene in scenes):
        for name in needing_reflectance(recipe, names):
            raise InputError(f"{name} needs reflectance, and these scenes hold stored counts. Use a ratio, as NDVI is.")
    pairs = zip(scenes, sources, strict=True)
    if mask is True and any(scene.cloud and any(source.assets) and not source.quality for scene, source in pairs):
        logging.getLogger("landloom").warning(
            "These scenes have cloud, and no quality band that landloom knows, so nothing is masked. Name one in a "
            "profile, or filter scenes with --cloud."
        )


def _periods(passes: list[Pass], period: str | int | None, scenes: Scenes) -> Periods:
    if period is None:
        labels = np.array([one.time for one in passes], "M8[s]").astype("M8[ns]")
        return Periods("pass", "time", labels, [[number] for number in range(len(passes))])
    start = scenes.time.start or datetime.min  # a yearly map that began earlier counts for the first period
    times = [max(one.local, start) if one.scenes[0].lasting else one.local for one in passes]
    if all(scene.profile.timeless for scene in scenes):
        return split_time(times, "all", TimeRange())
    return split_time(times, period, scenes.time)


def _grid_of(like: Any, crs: Any, resolution: float | None) -> GeoBox:
    if crs is not None or resolution is not None:
        raise InputError("like= gives the CRS and the resolution. Leave out crs= and resolution=.")
    grid = like if isinstance(like, GeoBox) else as_plan(like).grid
    if grid.crs is None or not grid.axis_aligned or grid.affine.e > 0:
        raise InputError("The grid of like= has no CRS, or its rows do not run from north to south. Use another.")
    return grid


def _buffer_px(metres: float, grid: GeoBox) -> float:
    pixels = metres and metres / abs(grid.affine.e) / (1 if grid.crs is None else unit_m(grid.crs))
    if not 0 <= pixels <= WIDEST_BUFFER_PX:
        raise InputError(
            f"A cloud buffer of {metres} m is {pixels:.3g} pixels. Give one of 0 to {WIDEST_BUFFER_PX} pixels."
        )
    return pixels
