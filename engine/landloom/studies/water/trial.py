"""Every method on one scene, side by side, for the eye and the clock."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyproj
from threadpoolctl import threadpool_limits

from landloom.cube.subsets import SubsetPlan, derived_fields
from landloom.grid import Window, subgrid
from landloom.models.ard import MLPARD
from landloom.models.base import Model
from landloom.report.reduced import Plane, reduce
from landloom.studies.water.methods import TARGET, Method
from landloom.studies.water.scenes import Scene

SIDE_PX = 2048  # of the part of a larger scene that is shown
SHOWN_PX = 600


@dataclass(frozen=True)
class Trial:
    scene: Scene
    models: dict[str, Model]
    maps: dict[str, np.ndarray]  # reduced copies, of 1, 0 and NaN
    seconds: pd.DataFrame  # to fit, and to map

    @property
    def relevance(self) -> dict[str, pd.Series]:
        return {name: model.relevance for name, model in self.models.items() if isinstance(model, MLPARD)}


def try_methods(
    methods: Sequence[Method], scenes: Sequence[Scene], table: pd.DataFrame | None, training: pd.DataFrame | None
) -> Trial:
    """Fit each method for good, and map the labelled scene that is nearest to half water, or else the first."""
    number = 0 if table is None else int((table.groupby("scene")[TARGET].mean() - 0.5).abs().idxmin())
    scene = scenes[number]
    part = _part(scene, None if table is None else table[table.scene == number])
    models, maps, seconds = {}, {}, {}
    for method in methods:
        start = time.perf_counter()
        with threadpool_limits(1, "blas"):  # matrices this thin are slower on several threads
            models[method.name] = method.learn(training) if method.needs_labels else method.calibrate(scene)
        fitted = time.perf_counter()
        [maps[method.name]], _ = reduce(method.classify(models[method.name], part), [Plane("prediction")], SHOWN_PX)
        seconds[method.name] = {"fit_seconds": fitted - start, "map_seconds": time.perf_counter() - fitted}
    return Trial(part, models, maps, pd.DataFrame(seconds).T)


def _part(scene: Scene, labels: pd.DataFrame | None) -> Scene:
    """The square around the labels, or else the middle."""
    plan, grid = scene.backscatter, scene.backscatter.grid
    col, row = grid.width / 2, grid.height / 2
    if labels is not None and grid.crs is not None:
        to_grid = pyproj.Transformer.from_crs(4326, grid.crs.proj, always_xy=True)
        col, row = ~grid.affine @ to_grid.transform(*labels[["lon", "lat"]].iloc[len(labels) // 2])
    sides = [min(SIDE_PX, side) for side in grid.shape]
    corner = np.clip(np.array([row, col]) - SIDE_PX / 2, 0, np.subtract(tuple(grid.shape), sides)).astype(int)
    window = Window(*corner.tolist(), *sides)
    fields: dict[str, Any] = dict(derived_fields(plan), grid=subgrid(grid, window))
    return replace(scene, backscatter=SubsetPlan(**fields, whole=plan, kept_steps=[0], kept=window))
