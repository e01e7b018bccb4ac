"""Areas of classes, corrected for a map's errors, with confidence intervals (Olofsson et al. 2014).

Counting a map's pixels is biased by its errors. A reference sample, drawn at random within each mapped class or over
the whole map, measures those errors.
"""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from landloom.clusters.running import run
from landloom.errors import InputError, unknown
from landloom.evaluation.metrics import check_level
from landloom.grid import Window
from landloom.models.examples import as_table, read_classes
from landloom.models.schema import MOST_CLASSES
from landloom.plan import Plan, Task, Variable
from landloom.read.conventions import as_float
from landloom.splits import column


@dataclass(frozen=True, repr=False)
class AreaEstimate:
    """Each `_margin` is half the width of a confidence interval."""

    by_class: pd.DataFrame  # samples, mapped_area, area, users_accuracy and producers_accuracy, with their margins
    proportions: pd.DataFrame  # of the whole area: mapped classes down, reference classes across
    accuracy: float
    accuracy_margin: float
    level: float

    def __repr__(self) -> str:
        overall = (
            f"Overall accuracy {self.accuracy:.3f} ± {self.accuracy_margin:.3f}, at {100 * self.level:g}% confidence"
        )
        return f"{self.by_class.to_string(float_format='{:,.3f}'.format, na_rep='-')}\n{overall}"


def olofsson(
    mapped: Any, observed: Any, areas: Mapping[Any, float], *, cell_areas: Any = None, level: float = 0.95
) -> AreaEstimate:
    """The stratified estimates, in the units of `areas`.

    mapped, observed: The map's class and the reference class at each sampled pixel.
    areas: The area that the map gives each class.
    cell_areas: The area of each sampled pixel, if pixels of unequal size were drawn with equal chance.
    level: The confidence of the intervals.
    """
    check_level(level)
    mapped, observed = pd.Series(list(mapped), dtype=object), pd.Series(list(observed), dtype=object)
    sizes = np.ones(len(mapped)) if cell_areas is None else np.asarray(cell_areas, float)
    if not len(mapped) == len(observed) == len(sizes) or observed.isna().any():
        raise InputError("Every sampled pixel needs a mapped class and a reference class. Remove those without.")
    if strange := [label for label in mapped.unique() if label not in areas]:
        raise unknown("mapped class", strange[0], areas.keys())
    classes = pd.Index(dict.fromkeys([*areas.keys(), *observed.unique()]), name="class")
    area = np.array([areas.get(label, 0) for label in classes], float)
    shares, variances = np.zeros((2, len(classes), len(classes)))  # of each reference class within each mapped one
    for index in np.flatnonzero(area):
        inside = (mapped == classes[index]).to_numpy()
        if (count := inside.sum()) < 2:
            raise InputError(
                f"The mapped class {classes[index]!r} has {count} reference samples, and needs at least 2. "
                "Draw some in every class, as `sample` does with `per_class`."
            )
        hits = np.eye(len(classes))[classes.get_indexer(observed[inside])]
        weights = (sizes[inside] / sizes[inside].mean())[:, None]
        shares[index] = (weights * hits).mean(axis=0)
        variances[index] = ((weights * (hits - shares[index])) ** 2).sum(axis=0) / (count * (count - 1))
    samples = mapped.value_counts().reindex(classes, fill_value=0).to_numpy()
    return _estimate(classes, samples, area, shares, variances, level)


def _estimate(
    classes: pd.Index, samples: np.ndarray, area: np.ndarray, shares: np.ndarray, variances: np.ndarray, level: float
) -> AreaEstimate:
    z = NormalDist().inv_cdf((1 + level) / 2)
    cells, spreads = area[:, None] * shares, area[:, None] ** 2 * variances
    total, right, own = cells.sum(axis=0), np.diag(cells), np.diag(spreads)
    found, claimed = np.where(total > 0, total, np.nan), np.where(area > 0, area, np.nan)
    producers = right / found
    missed = np.sqrt((1 - producers) ** 2 * own + producers**2 * (spreads.sum(axis=0) - own)) / found
    by_class = {
        "samples": samples,
        "mapped_area": area,
        "area": total,
        "area_margin": z * np.sqrt(spreads.sum(axis=0)),
        "users_accuracy": right / claimed,
        "users_margin": z * np.sqrt(own) / claimed,
        "producers_accuracy": producers,
        "producers_margin": z * missed,
    }
    proportions = pd.DataFrame(cells / area.sum(), classes.rename("mapped"), classes.rename("observed"))
    accuracy, margin = right.sum() / area.sum(), z * np.sqrt(own.sum()) / area.sum()
    return AreaEstimate(pd.DataFrame(by_class, classes), proportions, float(accuracy), float(margin), level)


def estimate_areas(
    raster: Any, reference: Any, observed: str, *, layer: str | None = None, level: float = 0.95
) -> AreaEstimate:
    """The area of each class in km², from a map and a random sample of reference points, using true cell areas.

    raster: A map of classes, as a cube or a location. It is read tile by tile, on the active cluster.
    reference: Points in any CRS, as a GeoDataFrame or a file. They must be a random sample of the map's pixels, within
        each class or overall, and must not have trained the model.
    observed: The column with each point's true class, as a name or as the map's code.
    layer: The map's variable. By default `prediction`, or the only one.
    level: The confidence of the intervals.
    """
    from landloom.cube.opening import plan_any

    plan, table = plan_any(raster), as_table(reference)
    name = _choose_layer(plan, layer)
    indices, labels = read_classes(table[column(table, observed)])
    areas, codes, sizes = _survey(plan, name, *_pixels(table, plan.grid))
    usable = np.isfinite(codes) & np.isfinite(indices)
    if not usable.all():
        lost = f"{np.count_nonzero(~usable):,} of {len(usable):,} reference points"
        logging.getLogger("landloom").warning("%s have no class or lie off the map, and are left out.", lost)
    legend = _legend(plan.variables[name], areas)
    known = {_key(spelling): label for code, label in legend.items() for spelling in (code, label)}
    truths = [known.get(_key(label), label) for label in labels]
    if not any(_key(label) in known for label in labels):
        raise unknown("reference class", labels[0] if labels else "", legend.values())
    return olofsson(
        [legend[int(code)] for code in codes[usable]],
        [truths[int(index)] for index in indices[usable]],
        {legend[code]: areas[code] / 1e6 for code in sorted(areas)},
        cell_areas=sizes[usable],
        level=level,
    )


def _key(label: Any) -> str:
    return "_".join(str(label).casefold().split())


def _choose_layer(plan: Plan, layer: str | None) -> str:
    name = layer or (next(iter(plan.variables)) if len(plan.variables) == 1 else "prediction")
    if name not in plan.variables:
        raise unknown("layer", name, plan.variables)
    if plan.depth(name) or (plan.stepped(name) and plan.steps > 1):
        dims = " and ".join(plan.variables[name].dims)
        raise InputError(f"{name!r} holds several maps, along {dims}. Choose one with `.sel`.")
    return name


def _legend(variable: Variable, codes: Any) -> dict[int, Any]:
    names = variable.attrs.get("class_names") or str(variable.attrs.get("flag_meanings", "")).split()
    named = zip(np.ravel(variable.attrs.get("flag_values", [])).tolist(), names, strict=False)
    return {code: code for code in codes} | {code: name for code, name in named if name != str(code)}


def _pixels(table: Any, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each point."""
    if getattr(table, "crs", None) is None or grid.crs is None or (table.geom_type.dropna() != "Point").any():
        raise InputError("Area estimates need reference points, not polygons, and a CRS on both them and the map.")
    points = table.geometry.to_crs(grid.crs.to_wkt())
    x, y, t = points.x.to_numpy(), points.y.to_numpy(), grid.affine
    east = (x - t.c) % 360 if grid.crs.geographic else x - t.c
    return np.floor((y - t.f) / t.e), np.floor(east / t.a)


def _survey(plan: Plan, name: str, rows: np.ndarray, cols: np.ndarray) -> tuple[Counter[int], np.ndarray, np.ndarray]:
    """Each class's area in m², and the class and the area of the given pixels."""
    whole, (codes, sizes) = Window.whole(plan.grid), np.full((2, len(rows)), np.nan)

    def job(tile: Window) -> Any:
        window = tile.overlap(whole) or tile
        down, across = rows - window.row, cols - window.col
        inside = np.flatnonzero((down >= 0) & (down < window.height) & (across >= 0) & (across < window.width))
        picks = down[inside].astype(int), across[inside].astype(int)
        return inside, partial(
            _survey_tile, plan.task(0, window, [name]), name, plan.variables[name], plan.grid, window, picks
        )

    areas: Counter[int] = Counter()
    with closing(run((job(tile) for _, tile in whole.blocks(plan.tile, plan.tile)), remote=plan.remote)) as results:
        for inside, (found, *picked) in results:
            codes[inside], sizes[inside] = picked
            areas.update(found)
    return areas, codes, sizes


def _survey_tile(task: Task, name: str, variable: Variable, grid: GeoBox, window: Window, picks: Any) -> Any:
    from landloom.cube.areas import cell_areas

    pixels, cells = as_float(task()[name], variable), np.broadcast_to(cell_areas(grid, window), window.shape)
    mapped = np.isfinite(pixels)
    index, codes = pd.factorize(pixels[mapped])
    if len(codes) > MOST_CLASSES or (codes % 1).any():
        raise InputError(
            f"{name!r} holds measurements, but area estimates need a map of classes. Choose another layer."
        )
    areas = dict(zip(codes.astype(int).tolist(), np.bincount(index, cells[mapped]).tolist(), strict=True))
    return areas, pixels[picks], cells[picks]
