"""`sample`: a table of labels and the features at their pixels."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from landloom.clusters.running import run
from landloom.cube import dating, shapes
from landloom.cube.featuring import FeaturePlan, plan_features
from landloom.cube.labels import MOST_PIXELS, Quota, in_raster, under_shapes
from landloom.cube.opening import plan_any, stem_of
from landloom.errors import InputError, number, unknown
from landloom.grid import Window, centres
from landloom.progress import progress_bar
from landloom.read.tables import is_table

UNLABELLED_PIXELS = 10_000
_DRAWS = 12  # rounds of random pixels, each larger, before settling for fewer than were asked for

log = logging.getLogger("landloom")


def sample(
    layers: Any,
    labels: Any = None,
    *,
    crs: Any = None,
    n: int | None = None,
    per_class: int | None = None,
    by: str | None = None,
    seed: int = 0,
    date: str | int | bool | None = None,
    unlabelled: float | None = None,
    **settings: Any,
) -> gpd.GeoDataFrame:
    """A row for each labelled pixel, with the labels' columns, the features, `label_id` and a point.

    Only the chunks that hold labels are read. Labels outside the rasters, or where every feature is missing, are
    left out and counted in `attrs["landloom"]`, beside the features' names and settings.

    Args:
        layers: A raster, a cube or a list of them, as for `features`.
        labels: Points or polygons in any CRS, as a table, a vector file or a (Geo)DataFrame; or a raster. With none,
            the rows are random pixels that have every feature.
        crs: The CRS of the labels' coordinates. Default: degrees for `lon` and `lat`, the raster's for `x` and `y`.
        n: The most pixels to take, at random. Default: 10,000 with no labels, and a million from polygons or a raster.
        per_class: The most pixels to take of each class of a label raster, or of each value of the column `by`.
        by: The column whose values `per_class` counts. Default: each polygon on its own.
        seed: The seed of those choices.
        date: The column of dates or years that matches labels with the features' years or dates; or one year for all
            labels; or False to pair every label with every year. Default: a column called date, time or year, or
            the year in a label raster's name.
        unlabelled: The value that means no label, in a label raster that does not declare it. Default: -9999, -32768
            and float32's lowest value.
        **settings: Those of `features`, such as `fill` and `like`.
    """
    for name, count in {"n": n, "per_class": per_class}.items():
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise InputError(f"{name}={count!r} is not a number of pixels. Give a whole number from 1.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed {seed!r} must be a whole number, 0 or more.")
    unlabelled = None if unlabelled is None else number(unlabelled, "unlabelled")
    plan = plan_features(layers, **settings)
    about: dict[str, Any] = {"features": list(plan.variables), "settings": plan.attrs["features"]}
    if labels is None:
        if per_class:
            raise InputError("per_class needs classes to count. Give a raster of them as the labels.")
        return _table(plan, *_random_pixels(plan, n or UNLABELLED_PIXELS, seed), about)
    quota = Quota(seed, n or MOST_PIXELS, per_class)
    named = isinstance(labels, str | os.PathLike)
    if is_table(labels) if named else isinstance(labels, pd.DataFrame | pd.Series):
        pixels = _shape_pixels(plan, labels, crs, by, quota, about)
    else:
        pixels, about["colors"] = in_raster(plan_any(labels), plan, quota, unlabelled)
        if not len(pixels):
            raise InputError("The label raster has no labelled pixel on the layers. Check that they overlap.")
        about |= {"labels": int(pixels.label_id.nunique()), "outside": 0}
        if date is None and named and "year" not in pixels and (date := dating.year_in_name(stem_of(labels), plan)):
            log.warning(f"The labels are taken to be of {date}, as their file's name says. date= changes that.")
    pixels = _dated(plan, pixels, date, about)
    values = pick(plan, *(pixels[key].to_numpy() for key in ("_step", "_row", "_col")))
    return _table(plan, *_without_voids(pixels, values, about), about)


def _shape_pixels(
    plan: FeaturePlan, labels: Any, crs: Any, by: str | None, quota: Quota, about: dict[str, Any]
) -> pd.DataFrame:
    table, geometries = shapes.read_shapes(labels, crs, plan.grid)
    if by is not None and by not in table:
        raise unknown("column", by, table.columns)
    # Coordinates that were asked for as features take the place of the labels' own.
    table = table.drop(
        columns=[name for name in plan.attrs["features"].get("include", ()) if name != "count"], errors="ignore"
    )
    for name in plan.variables.keys() & set(table):
        raise InputError(f"The labels have a column {name!r}, which is also a feature. Drop or rename one of them.")
    strata = np.arange(len(table)) if by is None else pd.factorize(table[by])[0]
    pixels, placed = under_shapes(geometries, strata, plan, quota)
    unplaced = int((shapely.is_missing(geometries) | shapely.is_empty(geometries)).sum())
    about |= {"labels": len(table), "outside": len(table) - placed - unplaced, "no_coordinates": unplaced}
    if not placed:
        box = ", ".join(f"{edge:.7g}" for edge in plan.grid.boundingbox.bbox)
        raise InputError(
            f"None of the {len(table)} labels lies on the raster, which spans {box}. Check that x and y are not "
            "swapped, and give their CRS with crs= (--crs)."
        )
    own = table.take(pixels.label_id).reset_index(drop=True)
    return pd.concat([own, pixels.drop(columns=own.columns, errors="ignore").reset_index(drop=True)], axis=1)


def _dated(plan: FeaturePlan, pixels: pd.DataFrame, date: Any, about: dict[str, Any]) -> pd.DataFrame:
    """The pixels once for each step that they go with, as `_step`."""
    timed = plan.step_dim == "month" or dating.feature_years(plan) is not None
    if isinstance(date, int | np.integer) and not isinstance(date, bool):
        rows, steps = dating.matching_steps(pd.Series(date, pixels.index, name="date"), plan)
    elif timed and (column := dating.date_column(pixels, date)) is not None:
        rows, steps = dating.matching_steps(dating.dates_in(pixels, column, plan), plan)
    else:
        rows, steps = dating.every_step(len(pixels), plan)
        if date is None and plan.step_dim in ("year", "time") and plan.steps > 1:
            each = "years" if plan.step_dim == "year" else "dates"
            log.warning(f"The labels have no dates, so each goes with all {plan.steps} {each}. date= changes that.")
    same = len(rows) == len(pixels) and np.array_equal(rows, np.arange(len(pixels)))
    dated = (pixels if same else pixels.take(rows)).assign(_step=steps)
    about["other_dates"] = 0 if same else int(pixels.label_id.nunique() - dated.label_id.nunique())
    return dated


def _without_voids(pixels: pd.DataFrame, values: np.ndarray, about: dict[str, Any]) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows that have any feature. Says what was lost on the way."""
    missing = np.isnan(values)
    void = missing.all(0)
    about |= {"on_gaps": int(void.sum()), "incomplete": int((missing.any(0) & ~void).sum())}
    if void.all():
        raise InputError("Every feature is missing at every label. Check the rasters, or fill their gaps with fill=.")
    losses = {
        "outside": "labels lie outside the raster",
        "no_coordinates": "labels have no coordinates",
        "other_dates": "labels have no date within the features' time",
        "on_gaps": "rows have no feature at all",
    }
    if lost := [f"{about[key]:,} {reason}" for key, reason in losses.items() if about.get(key)]:
        log.warning(f"Left out: {'; '.join(lost)}.")
    if about["incomplete"]:
        way = "" if "fill" in about["settings"] else " Gaps in time can be filled with fill='linear'."
        log.warning(f"{about['incomplete']:,} of {len(void) - about['on_gaps']:,} rows lack some feature.{way}")
    return (pixels[~void], values[:, ~void]) if void.any() else (pixels, values)


def _random_pixels(plan: FeaturePlan, n: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Pixels with every feature. How many have them is unknown, so more are drawn until there are enough."""
    shape, generator = (plan.steps, plan.grid.height, plan.grid.width), np.random.default_rng(seed)
    size, tried = int(np.prod(shape)), np.empty(0, np.int64)
    kept, values = tried, np.empty((len(plan.variables), 0), np.float32)
    most = max(2 * n, 2**26 // len(plan.variables))
    for _ in range(_DRAWS):
        count = min(int(2 * (n - len(kept)) * (len(tried) + 1) / (len(kept) + 1)) + 100, most)
        drawn = generator.choice(size, min(size, count + len(tried)), replace=False)
        drawn = drawn[~np.isin(drawn, tried)][:count]
        found = pick(plan, *np.unravel_index(drawn, shape))
        whole = np.flatnonzero(~np.isnan(found).any(0))[: n - len(kept)]
        kept, values, tried = (
            np.append(kept, drawn[whole]),
            np.hstack([values, found[:, whole]]),
            np.append(tried, drawn),
        )
        if len(kept) == n or len(tried) == size:
            break
    if not len(kept):
        raise InputError(
            "No pixel was found that has every feature. Fill gaps with fill='linear', or use fewer layers."
        )
    if len(kept) < n:
        log.warning(f"Only {len(kept):,} pixels were found that have every feature.")
    step, row, col = np.unravel_index(kept, shape)
    ids = np.unique(kept % (size // plan.steps), return_inverse=True)[1]
    return pd.DataFrame({"label_id": ids, "_step": step, "_row": row, "_col": col}), values


def pick(plan: FeaturePlan, steps: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The features at some pixels, as float32 [feature, pixel]."""
    names = list(plan.variables)
    values, reads = np.empty((len(names), len(rows)), np.float32), list(_reads(plan, steps, rows, cols))

    def jobs() -> Iterator[tuple[int, Any]]:
        for key, members in enumerate(reads):
            row, col = rows[members], cols[members]
            top, left = int(row.min()), int(col.min())
            window = Window(top, left, int(row.max()) + 1 - top, int(col.max()) + 1 - left)
            yield key, plan.pick_task(int(steps[members[0]]), window, names, (row - top, col - left))

    with closing(run(jobs(), remote=plan.remote)) as results, progress_bar("Sampling", len(reads)) as advance:
        for key, found in results:
            values[:, reads[key]] = [found[name] for name in names]
            advance()
    return values


def _reads(plan: FeaturePlan, steps: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> Iterator[np.ndarray]:
    """The pixels to read together: those of a tile, or of each of its chunks where some hold none."""
    chunks = [getattr(source, "chunk", None) or (plan.tile, plan.tile) for source in plan.sources]
    height, width = np.max(chunks, axis=0)
    down, across = rows // height, cols // width
    for _, members in shapes.groups(steps, down // max(1, plan.tile // height), across // max(1, plan.tile // width)):
        parts = [members[part] for _, part in shapes.groups(down[members], across[members])]
        spanned = (np.ptp(down[members]) + 1) * (np.ptp(across[members]) + 1)
        yield from [members] if len(parts) == spanned else parts


def _table(plan: FeaturePlan, pixels: pd.DataFrame, values: np.ndarray, about: dict[str, Any]) -> gpd.GeoDataFrame:
    pixels = pixels.reset_index(drop=True)
    axes = centres(plan.grid)
    x, y = axes["x"][pixels._col], axes["y"][pixels._row]
    if "_x" in pixels:  # points stay where they were
        x, y = np.where(pixels._x.isna(), x, pixels._x), np.where(pixels._y.isna(), y, pixels._y)
    if plan.step_dim is not None:
        dim, when = plan.step_dim, plan.coords[plan.step_dim].values[pixels._step]
        if dim in pixels and not pixels[dim].eq(when).all():
            pixels = pixels.rename(columns={dim: f"label_{dim}"})
        pixels[dim] = when
    own = pixels.drop(columns=["_step", "_row", "_col", "_x", "_y", "_stratum"], errors="ignore")
    for name in plan.variables.keys() & set(own):
        raise InputError(f"The labels and the features both have {name!r}. Rename one of them.")
    # In a file that keeps no attrs, the features are known by following these.
    own = own[sorted(own, key=lambda name: (name == plan.step_dim, name == "label_id"))]
    features = pd.DataFrame(values.T, columns=list(plan.variables), copy=False)
    crs = plan.grid.crs and plan.grid.crs.proj
    table = gpd.GeoDataFrame(pd.concat([own, features], axis=1), geometry=gpd.points_from_xy(x, y), crs=crs)
    table.attrs = {"landloom": about | {"classes": [str(name) for name in own.select_dtypes("category")]}}
    return table
