"""The water study."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from landloom.read.locations import Location
from landloom.studies.frame import Result, Study
from landloom.studies.water import report
from landloom.studies.water.context import with_context
from landloom.studies.water.demo import make_demo
from landloom.studies.water.mapping import measure, plan_water, with_areas
from landloom.studies.water.methods import RULE, VALLEY, Method, every_method
from landloom.studies.water.scenes import Scene, read_scenes, series_of
from landloom.studies.water.scoring import Comparison, can_learn, compare, training_rows
from landloom.studies.water.trial import try_methods
from landloom.studies.water.truth import labelled_pixels


def water(inputs: Any = (), *, out: Location, target: str | None = None, seed: int = 0, **options: Any) -> Result:
    """Map surface water from Sentinel-1 and, given wet and dry labels, compare the methods.

    Args:
        inputs: Scenes of VV and VH backscatter, in dB or linear power, and any labels: rasters of 1 and 0, polygons
            or points. With no scene, Sentinel-1 RTC is searched for `bbox` or `area`, and `time`.
        out: The folder for the map, the model, the scores and the report.
        target: The labels' column that says wet or dry.
        seed: Fixes which pixels are drawn for training.
        **options: `paper`, `demo` and the others of `Study`.
    """
    study = Study("water", inputs, out, {"target": target, "seed": seed or None}, **options)
    return study.run(partial(_recipe, target=target, seed=seed), make_demo)


def _recipe(study: Study, target: str | None, seed: int) -> Result:
    scenes, label_rasters = read_scenes(study)
    study.estimate(with_context(scenes[0].backscatter))
    table = labelled_pixels(study, scenes, label_rasters, target)
    methods = every_method(scenes[0].backscatter.variables, study.paper)
    comparison = None if table is None else compare(methods, scenes, table, study.paper, seed)
    methods = [m for m in methods if not m.needs_labels or (comparison and m.name in comparison.scores)]
    chosen = _choose(methods, comparison if can_learn(table) else None, study.paper)

    rows = (
        table if table is None else table.iloc[training_rows(table, np.arange(len(table)), np.random.default_rng(seed))]
    )
    trial = try_methods(methods, scenes, table, rows)
    learned = trial.models[chosen.name]
    study.save(learned)
    maps: dict[str, Any] = {}
    areas = []
    for series in series_of(scenes):
        models = [learned if chosen.needs_labels else chosen.calibrate(scene) for scene in series]
        plan = plan_water(series, list(map(chosen.classify, models, series)), chosen.name)
        areas.append(measure(plan).set_axis([scene.name for scene in series]))
        if not maps:
            study.write(with_areas(plan, areas[-1]))
        others = len(series) < len(scenes)
        maps[series[0].name] = study.write(with_areas(plan, areas[-1]), _map_name(series)) if others else plan
    return report.publish(study, scenes, chosen, comparison, trial, maps, pd.concat(areas).rename_axis("scene"))


def _choose(methods: list[Method], comparison: Comparison | None, paper: bool) -> Method:
    """The best in validation. Without labels of both classes, the method that needs none."""
    if comparison is None:
        return next(method for method in methods if method.name == (VALLEY if paper else RULE))
    return max(methods, key=lambda method: comparison.scores[method.name]["iou"])


def _map_name(series: list[Scene]) -> str:
    return "maps/" + re.sub(r"[^\w.-]+", "_", series[0].name) + ".zarr"
