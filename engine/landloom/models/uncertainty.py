"""Prediction intervals and the area of applicability, both set by how a model fared in cross-validation.

Intervals are conformal (Vovk 2015): held-out errors, divided by their usual size at that prediction, give the quantile.
Applicability follows Meyer and Pebesma (2021): a pixel is inside if it is no further from the training rows than
held-out rows were, in standardised features weighted by their importance.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.errors import InputError
from landloom.kernels.lattices import squared_distances
from landloom.models.base import Arrays, Model
from landloom.models.scaling import fit_scaling
from landloom.models.schema import Layer

if TYPE_CHECKING:
    from landloom.models.examples import Examples
    from landloom.splits import Folds, Split

MOST_ROWS = 2048  # that a model keeps to measure pixels against
MOST_SCORES = 10_000
ROWS_IN_BIN = 40


def calibrate(model: Model, examples: "Examples", split: "Split") -> Arrays:
    """The arrays that a fitted model needs for intervals and applicability."""
    from landloom.models.crossing import cross_predict

    folds = split(examples.table)
    model.summary["uncertainty"] = folds.about
    arrays, importance = {}, np.ones(len(model.features))
    if model.schema.task is not None:
        held = cross_predict(model, examples, folds, importance=True)
        rises = np.maximum(np.average(np.array(held.importance), axis=0, weights=np.bincount(folds.fold)), 0)
        importance = rises if rises.any() else importance
        if examples.schema.task == "values":
            arrays = _error_scores(examples.y, held.predicted)
    arrays |= _reference_rows(examples.x, importance, folds, np.random.default_rng(model.seed))
    return {f"uncertainty.{name}": np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def extra_layers(model: Model, interval: float | None, applicability: bool) -> dict[str, Layer]:
    if interval is not None and model.schema.task != "values":
        raise InputError("Prediction intervals are for a model of values. For classes, see the layer `confidence`.")
    if (interval is not None or applicability) and "uncertainty.rows" not in model.weights:
        raise InputError(
            "Intervals and applicability need a model that was cross-validated while it was trained. "
            "Train it again with `--uncertainty`, or `fit(..., uncertainty=True)`."
        )
    layers: dict[str, Layer] = {}
    if interval is not None:
        layers |= {
            end: Layer(f"{end} end of the {100 * interval:g}% prediction interval") for end in ("lower", "upper")
        }
    if applicability:
        layers["applicable"] = Layer(
            "area of applicability", classes=(0, 1), names=("outside", "inside"), colors=("#d55e00", "#a6cee3")
        )
        layers["dissimilarity"] = Layer("distance to the nearest training row, over the mean distance between them")
    return layers


def interval_weights(model: Model, level: float) -> Arrays:
    """The multiple of the usual error that covers a share `level` of new rows."""
    if not 0 < level < 1:
        raise InputError(f"The interval {level:g} must be a share between 0 and 1, such as 0.9.")
    scores = model.weights["uncertainty.scores"]
    rank = math.ceil((len(scores) + 1) * level - 1e-9)
    if rank > len(scores):
        most = math.floor(1e4 * len(scores) / (len(scores) + 1)) / 1e4
        raise InputError(
            f"{len(scores):,} held-out rows support intervals up to {most:g}, not {level:g}. Ask for less."
        )
    return {"uncertainty.multiple": scores[rank - 1 : rank]}


def uncertain(weights: Arrays, pixels: Any, found: Arrays, names: tuple[str, ...]) -> Arrays:
    """Those layers of `extra_layers` that are among `names`, for `[feature, pixel]` and the model's own layers."""
    layers: Arrays = {}
    if "lower" in names or "upper" in names:
        value = found["prediction"]
        reach = weights["uncertainty.multiple"] * _usual_error(weights["uncertainty.knots"], value)
        layers |= {"lower": (value - reach).clip(weights["target.floor"]), "upper": value + reach}
    if "applicable" in names or "dissimilarity" in names:
        weighted = (pixels - weights["uncertainty.centre"][:, None]) * weights["uncertainty.factor"][:, None]
        index = (_nearest_in_numpy if isinstance(pixels, np.ndarray) else _nearest)(
            weights["uncertainty.rows"], weighted
        )
        layers |= {"dissimilarity": index, "applicable": (index <= weights["uncertainty.limit"]).astype(np.int32)}
    return layers


def _nearest(rows: Any, pixels: Any) -> Any:
    from landloom.kernels.distances import nearest

    return nearest(rows, pixels)[1]


def _nearest_in_numpy(rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The same for a model that jax does not run, in strips of one shape."""
    strips = np.pad(pixels, ((0, 0), (0, -pixels.shape[1] % 128))).reshape(len(pixels), -1, 128)
    return np.concatenate([_compiled_nearest()(rows, strip) for strip in strips.swapaxes(0, 1)])[: pixels.shape[1]]


@cache
def _compiled_nearest() -> Callable[..., Any]:
    from landloom.kernels.runtime import jit

    return jit(_nearest)


def _usual_error(knots: Any, value: Any) -> Any:
    """Linear between `[(prediction, error), knot]`, and level beyond them."""
    (at, size), total = knots, knots[1, 0]
    for k in range(len(at) - 1):
        total = total + (size[k + 1] - size[k]) * ((value - at[k]) / (at[k + 1] - at[k])).clip(0, 1)
    return total


def _error_scores(observed: np.ndarray, predicted: np.ndarray) -> Arrays:
    errors = np.abs(observed - predicted)
    bins = np.array_split(np.argsort(predicted), np.clip(len(errors) // ROWS_IN_BIN, 1, 8))
    at, first = np.unique(np.array([predicted[rows].mean() for rows in bins], np.float32), return_index=True)
    # A share of the overall error keeps a bin that happened to be exact from promising exactness.
    sizes = 0.9 * np.array([errors[rows].mean() for rows in bins])[first] + 0.1 * errors.mean() + 1e-30
    knots = np.stack([at, sizes])
    scores = np.sort(errors / _usual_error(knots, predicted))
    return {
        "knots": knots,
        "scores": scores[np.linspace(0, len(scores) - 1, min(len(scores), MOST_SCORES)).astype(int)],
    }


def _reference_rows(x: np.ndarray, importance: np.ndarray, folds: "Folds", rng: np.random.Generator) -> Arrays:
    centre, scale = fit_scaling(x, "standard").values()
    kept = np.sort(rng.permutation(len(x))[:MOST_ROWS])
    rows = (x[kept] - centre) * (importance / scale)
    apart = np.sqrt(squared_distances(rows, rows))
    mean = apart.sum() / (len(rows) * (len(rows) - 1)) or 1.0
    nearest = [apart[np.isin(kept, test)][:, np.isin(kept, train)].min(axis=1, initial=np.inf) for train, test in folds]
    held = np.concatenate(nearest) / mean
    low, high = np.quantile(held[np.isfinite(held)], [0.25, 0.75])
    limit = held[held <= high + 1.5 * (high - low)].max()  # the upper whisker of a box plot
    # Distances in float32 come from a difference of squares, which leaves about this much for a row from itself.
    return {"centre": centre, "factor": importance / scale / mean, "rows": rows / mean, "limit": [max(limit, 2e-3)]}
