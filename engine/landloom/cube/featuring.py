"""`features`: rasters on any grids and dates become named layers on one grid, ready for a model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom import limits
from landloom.cube.choices import check_choices
from landloom.cube.columns import Feature
from landloom.cube.gathering import gather, named_plans
from landloom.cube.parts import remade, source_layers
from landloom.cube.recipes import Layer, Picks, Recipe, Span, batches_of, follow, spans_of, steps_of
from landloom.errors import InputError, unknown
from landloom.grid import Window
from landloom.plan import Cost, Pixels, Plan, Task, Variable, derived_fingerprint

if TYPE_CHECKING:
    import xarray as xr


def features(
    *rasters: Any,
    like: Any = None,
    resampling: str | Mapping[str, str | Sequence[str]] | None = None,
    fill: str | None = None,
    time: str | None = None,
    **settings: Any,
) -> "xr.Dataset":
    """A lazy cube with one float32 variable for each feature. `sample` and `predict` both go through this.

    Args:
        rasters: Paths, URLs or cubes, or a list of them. `{"prec": raster}` gives a raster's layer that name.
            A cube that is features already keeps its own settings, which do not pass to the other rasters.
        like: The raster whose grid the features lie on. It is needed where the rasters' grids differ.
        resampling: How layers get onto that grid, for all or by layer: nearest, bilinear, mean, mode, min, max or
            fractions (the share of each class). A list gives a feature for each, such as `dem_min`. By default the
            nearest pixel; for larger cells, the mean of measurements and the mode of classes.
        fill: Fill gaps along time: linear, nearest or previous.
        time: "columns" (the default) gives features such as `NDVI_m03`, and a `year` dimension if there are several.
            "rows" keeps the time dimension. "normals" averages each month over the years.
        **settings: Any of the following.
        reach: Days over which an observation may fill a gap. Default: a year.
        year_start: The month in which a year starts. Such a year is named after the one in which it ends.
        windows: Statistics over months, as `{"rain": ("prec", "sum", "Oct", "Mar")}`: sum, mean, min or max.
        normals: Layers whose mean over the years is added, as `prec_normal_m01`.
        anomalies: Layers whose departure from that mean is added, as `prec_anomaly_m01`.
        baseline: The first and last year of the normals. Default: all.
        neighbourhood: Odd sizes in pixels, for all layers or by layer, of square means to add, as `vv_mean3`.
        classes: The codes that get a fraction, by layer. Default: those of its legend, or else all that occur.
        rename: New names for layers, by their old ones.
        include: Any of `count`, `easting`, `northing`, `lon` and `lat`, which are features only on request.
        only: The features to keep, in this order.
    """
    from landloom.lazy import lazy_cube

    return lazy_cube(plan_features(*rasters, like=like, resampling=resampling, fill=fill, time=time, **settings))


@dataclass(eq=False, kw_only=True)
class FeaturePlan(Plan):
    """Features without the step dimension may be asked for at any step."""

    sources: list[Plan]
    features: dict[str, Feature]

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        recipes = self._recipes(step, names)
        spans = spans_of(recipes.values())
        # Planes that become the result cost nothing extra. Any others must fit the budget, in bands if need be.
        planes = self._planes(spans)
        extra = planes - len(names)
        bands = list(window.bands(limits.task_memory() // (4 * extra))) if extra > 0 else [window]
        tasks = [partial(follow, recipes, spans, batches_of(self.sources, spans, b, planes), b, None) for b in bands]
        return tasks[0] if len(bands) == 1 else partial(_in_bands, list(zip(bands, tasks, strict=True)), window)

    def pick_task(self, step: int, window: Window, names: Sequence[str], picks: Picks) -> Task:
        """The task for some pixels of a window, whose result has one value of each feature for each."""
        recipes = self._recipes(step, names)
        spans = spans_of(recipes.values())
        most = max(1, limits.task_memory() // (16 * window.size))
        return partial(follow, recipes, spans, batches_of(self.sources, spans, window, most), window, picks)

    def fingerprint(self, step: int, window: Window) -> str | None:
        spans = spans_of(self._recipes(step, list(self.variables)).values())
        times = [
            (span.times, list(span.core), [time for time, _ in span.before + span.after]) for span in spans.values()
        ]
        upstream = [self.sources[source].fingerprint(at, window) for source, at in _reads(spans, margins=True)]
        return derived_fingerprint([self.settings, times], upstream)

    def cost(self, step: int, window: Window) -> Cost:
        spans = spans_of(self._recipes(step, list(self.variables)).values())
        costs = [self.sources[source].cost(at, window) for source, at in _reads(spans, margins=False)]
        working = max((cost.memory_bytes for cost in costs), default=0)
        return Cost(sum(cost.read_bytes for cost in costs), self.pixel_bytes * window.size + working)

    def _recipes(self, step: int, names: Sequence[str]) -> dict[str, Recipe]:
        return {name: self.features[name].recipes[step if self.features[name].stepped else 0] for name in names}

    def _planes(self, spans: Mapping[Layer, Span]) -> int:
        needed = steps_of(spans, margins=True).items()
        return sum(len(steps) * int(np.prod(self.sources[source].depth(name))) for (source, name), steps in needed)


def _reads(spans: Mapping[Layer, Span], *, margins: bool) -> list[tuple[int, int]]:
    return sorted({(source, step) for (source, _), steps in steps_of(spans, margins=margins).items() for step in steps})


def _in_bands(tasks: Sequence[tuple[Window, Task]], window: Window) -> Pixels:
    whole: Pixels = {}
    for band, task in tasks:
        for name, values in task().items():
            if name not in whole:
                whole[name] = np.empty(window.shape, np.float32)
            whole[name][band.within(window)] = values
    return whole


def plan_features(*rasters: Any, like: Any = None, fill: str | None = None, **settings: Any) -> FeaturePlan:
    """The plan behind `features`. Its `attrs["features"]` are the settings that make the same features again."""
    choices = check_choices({"fill": fill, **settings})
    plans = remade(named_plans(rasters, choices), choices, plan_features)
    found = gather(plans, like, choices)
    chosen = _choose(found.features, found.choices.get("only"))
    dims = [name for name, coordinate in found.coords.items() if coordinate.dims]
    step_dim = dims[0] if any(feature.stepped for feature in chosen.values()) else None
    unchanged = not {"fill", "windows", "normals", "anomalies"} & found.applied
    return FeaturePlan(
        grid=found.grid,
        variables={n: Variable((dims[0],) if f.stepped else (), attrs=f.attrs) for n, f in chosen.items()},
        coords={name: c for name, c in found.coords.items() if step_dim or not c.dims},
        step_dim=step_dim,
        tile=found.tile,
        attrs={"features": found.choices, "source_layers": source_layers(plans, found.choices)},
        settings={"features": found.choices},
        remote=any(source.remote for source in found.sources),
        separable=unchanged and all(source.separable for source in found.sources),
        sources=found.sources,
        features=chosen,
    )


def _choose(every: Sequence[Feature], only: Sequence[str] | None) -> dict[str, Feature]:
    repeated = [name for name, count in Counter(feature.name for feature in every).items() if count > 1]
    if repeated:
        raise InputError(
            f"Two layers give the feature {repeated[0]!r}. Leave one out, rename one, or name the rasters in Python: "
            "ll.features({'before': first, 'after': second})."
        )
    if clash := {feature.name for feature in every} & {"x", "y", "year", "time", "month", "geometry"}:
        raise InputError(
            f"A feature cannot be called {clash.pop()!r}, as a coordinate is. Give it another with rename=."
        )
    named = {feature.name: feature for feature in every}
    for name in only or ():
        if name not in named:
            raise unknown("feature", name, named)
    return {name: named[name] for name in only or named}
