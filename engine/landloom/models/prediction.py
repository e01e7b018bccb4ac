"""`predict`: a model's map of any rasters, one task for each tile."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from landloom import limits
from landloom.clusters.sharing import Shared
from landloom.errors import InputError
from landloom.grid import Window
from landloom.models.base import Model
from landloom.models.kinds import to_json
from landloom.models.running import Runner, check_features, choose_layers, predict_rows
from landloom.models.saving import load
from landloom.models.schema import Layer
from landloom.plan import Coordinate, Cost, Plan, Task, Variable, derived_fingerprint, digest
from landloom.read.locations import Location

MOST_TILE_BYTES = 256 * limits.MEGABYTE  # of results. A model with very many outputs gets smaller tiles.


def predict(
    model: Model | Location,
    *rasters: Any,
    extra: Sequence[str] = (),
    interval: float | None = None,
    applicability: bool = False,
    **settings: Any,
) -> Any:
    """A fitted model's map, as a lazy cube. For a data frame in place of rasters, a data frame of the same layers.

    A pixel that lacks any feature is missing in every layer.

    Args:
        model: A fitted model, or the folder that holds one.
        rasters: Cubes, lazy or not, and raster files. They become features as the model's training rasters did, and
            features are matched by name.
        extra: Optional layers among `model.layers`, such as "probability".
        interval: Add `lower` and `upper`, which hold the true value with this probability, such as 0.9.
        applicability: Add `applicable`, which is 0 where a pixel is unlike the training rows, and `dissimilarity`.
            This and `interval` need a model fitted with `uncertainty=True`.
        settings: Arguments of `ll.features` that replace the model's own, such as `like` for another grid.
    """
    model = _fitted(model)
    pandas = sys.modules.get("pandas")
    if pandas and len(rasters) == 1 and isinstance(rasters[0], pandas.DataFrame):
        if settings:
            raise InputError(f"{next(iter(settings))!r} is no setting for a table's predictions. Leave it out.")
        return _predict_table(model, rasters[0], choose_layers(model, extra, interval, applicability), interval)
    from landloom.lazy import lazy_cube

    plan = plan_prediction(model, *rasters, extra=extra, interval=interval, applicability=applicability, **settings)
    return lazy_cube(plan)


def plan_prediction(
    model: Model | Location,
    *rasters: Any,
    extra: Sequence[str] = (),
    interval: float | None = None,
    applicability: bool = False,
    **settings: Any,
) -> "PredictionPlan":
    """The plan behind `predict`."""
    from landloom.cube.featuring import plan_features

    model = _fitted(model)
    layers = choose_layers(model, extra, interval, applicability)
    runner = Runner(model, layers, interval)
    # Only the model's own features are needed, however many were sampled.
    source = plan_features(*rasters, **model.schema.feature_settings | {"only": None} | settings)
    check_features(model, source.variables, "rasters")
    spelled = {name.casefold(): name for name in source.variables}
    features = [name if name in source.variables else spelled[name.casefold()] for name in model.features]
    step_dim = source.step_dim if any(source.stepped(name) for name in features) else None
    steps = () if step_dim is None else (step_dim,)
    coords = {name: c for name, c in source.coords.items() if c.dims in ((), steps)}
    coords |= {layer.dim: Coordinate((layer.dim,), np.array(layer.labels)) for layer in layers.values() if layer.dim}
    variables = {name: _variable(layer, steps) for name, layer in layers.items()}
    # Weights are left to the fingerprints: a model trained again replaces its own map, and another model is refused.
    about = {"kind": model.kind, "target": model.schema.target, "features": model.features, "interval": interval}
    plan = PredictionPlan(
        grid=source.grid,
        variables=variables,
        coords=coords,
        step_dim=step_dim,
        tile=source.tile,
        attrs={"model": model.kind},
        settings={"predict": about | {"layers": list(layers), "classes": model.classes}, "of": source.settings},
        spans=source.spans if step_dim else (),
        remote=source.remote,
        source=source,
        features=features,
        runner=Shared(runner),
        identity=digest(json.loads(to_json(model.description)), runner.model.weights),
    )
    while plan.tile**2 * plan.pixel_bytes > MOST_TILE_BYTES:
        plan.tile //= 2
    return plan


@dataclass(eq=False, kw_only=True)
class PredictionPlan(Plan):
    source: Plan
    features: list[str]
    runner: Shared[Runner]
    identity: str

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        parts = [(part, self.source.task(step, part, self.features)) for part in self._parts(window)]
        return partial(_predict_window, self.runner, self.features, window, parts)

    def fingerprint(self, step: int, window: Window) -> str | None:
        return derived_fingerprint(self.identity, [self.source.fingerprint(step, window)])

    def cost(self, step: int, window: Window) -> Cost:
        part = self.source.cost(step, self._parts(window)[0]).memory_bytes
        return Cost(self.source.cost(step, window).read_bytes, part + self.pixel_bytes * window.size)

    def summary(self, tally: Mapping[str, int]) -> str:
        lost, pixels = tally.get("lost", 0), tally.get("pixels", 0)
        if not lost:
            return "Every pixel had all its features." if pixels else ""
        share = "All" if lost == pixels else f"{min(max(lost / pixels, 0.001), 0.999):.1%} of"
        return f"{share} {pixels:,} pixels lacked a feature and are missing."

    def _parts(self, window: Window) -> list[Window]:
        return list(window.bands(limits.task_memory() // (4 * len(self.features) + self.pixel_bytes)))


def _predict_window(
    shared: Shared[Runner], features: list[str], window: Window, parts: list[tuple[Window, Task]]
) -> dict[str, Any]:
    runner = shared.get()
    results, losses = zip(*(_predict_part(runner, features, task) for _, task in parts), strict=True)
    pixels: dict[str, Any] = {"tally": {"pixels": window.size, "lost": sum(losses)}}
    for name, layer in runner.layers.items():
        flat = results[0][name] if len(results) == 1 else np.concatenate([r.pop(name) for r in results], axis=-1)
        pixels[name] = (layer.codes.take(flat) if layer.classes else flat).reshape(*flat.shape[:-1], *window.shape)
    return pixels


def _predict_part(runner: Runner, features: list[str], task: Task) -> tuple[dict[str, np.ndarray], int]:
    pixels = task()
    return runner([pixels[name].reshape(-1) for name in features])


def _variable(layer: Layer, steps: tuple[str, ...]) -> Variable:
    if layer.classes:
        return Variable(steps, layer.codes.dtype.name, int(layer.codes[-1]), {"long_name": layer.about} | layer.flags)
    return Variable((*steps, layer.dim) if layer.dim else steps, attrs={"long_name": layer.about})


def _fitted(model: Model | Location) -> Model:
    """A copy that stays as it is, even if the user fits the model again before the map is computed."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not isinstance(model, Model):
        raise InputError(f"A {type(model).__name__} is not a landloom model. Give a fitted model first, then rasters.")
    return model.with_weights({})


def _predict_table(model: Model, table: Any, layers: dict[str, Layer], interval: float | None) -> Any:
    import pandas as pd

    columns: dict[str, np.ndarray] = {}
    for name, values in predict_rows(model, table, layers, interval).items():
        labels = layers[name].labels
        columns |= {f"{name}_{label}": values[:, k] for k, label in enumerate(labels)} if labels else {name: values}
    return pd.DataFrame(columns, table.index)
