"""Fitting many models at once, and judging them on rows that they never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from landloom.models.base import Model
from landloom.models.examples import Examples
from landloom.models.running import Runner
from landloom.models.threads import in_threads
from landloom.splits import Folds

MOST_PERMUTED_ROWS = 2000


class HeldOut(NamedTuple):
    """Each row's result from the fold that held it out, in the form of `Examples.y`."""

    predicted: np.ndarray
    baseline: np.ndarray  # the training rows' mean, or the whole table's commonest class
    importance: np.ndarray | None  # [fold, feature]


def fit_all(models: Sequence[Model], table: Any, *arguments: Any, **options: Any) -> list[Model]:
    """Fit several models to one table, on all cores. The other arguments are those of `Model.fit`."""
    return in_threads(lambda model: replace(model).fit(table, *arguments, **options), models)


def cross_predict(model: Model, examples: Examples, folds: Folds, importance: bool = False) -> HeldOut:
    """Fit the model, with its scaling and any selection, afresh for each fold."""
    predicted, baseline = np.empty_like(examples.y), np.empty_like(examples.y)

    def run(rows: tuple[np.ndarray, np.ndarray]) -> np.ndarray | None:
        train, test = (examples.take(part) for part in rows)
        fitted = model.fitted_to(train)
        predicted[rows[1]] = predict_matrix(fitted, test.x)
        # Holding out large groups can make each fold's commonest class the wrong one, which would flatter the model.
        classes = examples.schema.task == "classes"
        baseline[rows[1]] = np.bincount(examples.y).argmax() if classes else train.y.mean(axis=0)
        return permuted_errors(fitted, test, 3, np.random.default_rng(model.seed), train.x) if importance else None

    rises = in_threads(run, folds)
    return HeldOut(predicted, baseline, np.array(rises) if importance else None)


def predict_matrix(model: Model, x: np.ndarray) -> np.ndarray:
    """Predictions for `[row, feature]`, in the form of `Examples.y`."""
    return Runner(model, {"prediction": model.layers["prediction"]})(list(x.T))[0]["prediction"].T


def error(model: Model, x: np.ndarray, y: np.ndarray) -> float:
    """The root mean squared error, or for classes the share that are wrong."""
    predicted = predict_matrix(model, x)
    return float(np.mean(predicted != y) if model.schema.task == "classes" else np.sqrt(np.mean((predicted - y) ** 2)))


def permuted_errors(
    model: Model, test: Examples, repeats: int, rng: np.random.Generator, donors: np.ndarray
) -> np.ndarray:
    """How much the error rises when each feature in turn is drawn at random from `donors`.

    A held-out block varies too little within itself for a shuffle of its own rows to tell.
    """
    rows = np.tile(rng.permutation(len(test))[:MOST_PERMUTED_ROWS], repeats)
    x, y = test.x[rows], test.y[rows]
    usual, rises = error(model, x, y), []
    for feature in range(x.shape[1]):
        x[:, feature] = np.resize(rng.permutation(donors[:, feature]), len(rows))
        rises.append(error(model, x, y) - usual)
        x[:, feature] = test.x[rows, feature]
    return np.array(rises)
