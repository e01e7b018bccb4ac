"""Scores with bootstrap intervals.

Every score is a function of sums over rows. Sums are kept for each group, so a thousand resamplings of the groups are
one matrix product.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from landloom.errors import InputError, unknown
from landloom.models.schema import TASKS

MOST_GROUPS = 2000  # more are pooled at random before resampling, which leaves the spread as it is
NAMES = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "iou": "IoU", "f1": "F1"}


@dataclass(frozen=True, repr=False)
class Scores(Mapping[str, float]):
    """Scores by name, such as `scores["r2"]`.

    Values have rmse, mae, bias (predicted less observed) and r2 (1 − SSE/SST). Classes have accuracy, kappa, precision,
    recall, f1 and iou; the last four are the positive class's if there is one, else means over the classes that occur.
    Fractions have both sets: the first over all fractions, and the second for the largest.
    """

    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    rows: int
    confusion: pd.DataFrame | None = None  # observed classes down, predicted across
    by_class: pd.DataFrame | None = None

    def __getitem__(self, name: str) -> float:
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def __repr__(self) -> str:
        return ", ".join(f"{NAMES.get(name, name)} {self.text(name)}" for name in self)

    def text(self, name: str) -> str:
        """Such as `0.562 (0.213 to 0.704)`."""
        digits = ".4g" if name in ("rmse", "mae", "bias") else ".3f"
        low, high = self.intervals.get(name, (np.nan, np.nan))
        return f"{self[name]:{digits}}" + ("" if np.isnan(low) else f" ({low:{digits}} to {high:{digits}})")

    def to_dict(self) -> dict[str, Any]:
        """As JSON values, with None for a score that is undefined."""
        found: dict[str, Any] = {
            "rows": self.rows,
            "metrics": {name: _number(value) for name, value in self.items()},
            "intervals": {name: [_number(end) for end in ends] for name, ends in self.intervals.items()},
        }
        if self.confusion is not None and self.by_class is not None:
            found["classes"] = self.confusion.index.tolist()
            found |= {"confusion": self.confusion.to_numpy().tolist(), "by_class": records(self.by_class)}
        return found


def score(
    observed: Any,
    predicted: Any,
    *,
    task: str | None = None,
    groups: Any = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    draws: int = 1000,
    level: float = 0.95,
    seed: int = 0,
) -> Scores:
    """Compare predictions with observations. Rows where either is missing are left out.

    observed, predicted: Values or labels for each row, or `[row, class]` of fractions.
    task: "values", "classes" or "fractions". By default floating-point numbers are values, and all else classes.
    groups: Each row's block, year or scene. Rows of one group are resampled together, since their errors are alike.
    classes: The order of the labels, or the names of the fractions.
    positive: The class, such as water, that precision, recall, F1 and IoU are about.
    draws, level, seed: Of the bootstrap. With 0 draws there are no intervals.
    """
    check_level(level)
    pairs = _Pairs(observed, predicted, task, classes, positive)
    rng = np.random.default_rng(seed)
    units = np.arange(pairs.rows) if groups is None else pd.factorize(pairs.kept(groups), use_na_sentinel=False)[0]
    if (count := units.max() + 1) > MOST_GROUPS:
        units, count = (rng.permutation(count) % MOST_GROUPS)[units], MOST_GROUPS
    sums = pairs.sums(units)
    total = sums.sum(axis=0)[None]
    metrics = {name: float(value[0]) for name, value in pairs.metrics(total).items()}
    intervals = {}
    if draws and count > 1:
        times = rng.multinomial(count, np.full(count, 1 / count), draws).astype(float)
        for name, values in pairs.metrics_of(sparse.csr_array(times) @ sums).items():
            known = values[np.isfinite(values)]
            low, high = np.quantile(known, [(1 - level) / 2, (1 + level) / 2]) if known.size else (np.nan, np.nan)
            intervals[name] = float(low), float(high)
    return Scores(metrics, intervals, pairs.rows, *pairs.class_tables(total))


def score_groups(
    observed: Any, predicted: Any, groups: Any, *, task: str | None = None, positive: Any = None
) -> pd.DataFrame:
    """A row of scores for each group. The arguments are those of `score`."""
    pairs = _Pairs(observed, predicted, task, None, positive)
    units, names = pd.factorize(pairs.kept(groups), sort=True, use_na_sentinel=False)
    return pd.DataFrame(
        {"rows": np.bincount(units)} | pairs.metrics_of(pairs.sums(units)), pd.Index(names, name="group")
    )


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The level {level:g} must be a share between 0 and 1, such as 0.95.")


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table's rows, with its index, as JSON values."""
    return json.loads(table.reset_index().to_json(orient="records", date_format="iso", double_precision=15))


class _Pairs:
    """Observations and predictions, as sums. Those of values come first, then the cells of the confusion matrix."""

    def __init__(self, observed: Any, predicted: Any, task: str | None, classes: Any, positive: Any) -> None:
        if classes is None and isinstance(observed, pd.DataFrame):
            classes = list(observed.columns)
        observed, predicted = np.asarray(observed), np.asarray(predicted)
        if observed.shape != predicted.shape or observed.ndim not in (1, 2):
            raise InputError(
                f"Observations of shape {observed.shape} do not pair with predictions of {predicted.shape}."
            )
        floats = "f" in (observed.dtype.kind, predicted.dtype.kind)
        task = task or ("fractions" if observed.ndim == 2 else "values" if floats else "classes")
        if task not in TASKS:
            raise unknown("task", task, TASKS)
        gaps = pd.isna(observed) | pd.isna(predicted)
        self.present = ~(gaps.any(axis=1) if gaps.ndim == 2 else gaps)
        observed, predicted, self.rows = self.kept(observed), self.kept(predicted), int(self.present.sum())
        if not self.rows:
            raise InputError("No row has both an observation and a prediction, so there is nothing to score.")
        self.terms, self.classes = np.empty((self.rows, 0)), []
        if task != "classes":
            self.terms = _value_terms(_finite(observed), _finite(predicted))
        if task == "fractions":
            self.classes = list(range(observed.shape[1]) if classes is None else classes)
            self.cells = observed.argmax(axis=1) * len(self.classes) + predicted.argmax(axis=1)
        elif task == "classes":
            seen = dict.fromkeys([*pd.unique(observed).tolist(), *pd.unique(predicted).tolist()])
            seen |= {} if positive is None or len(seen) > 1 else {positive: None}
            given = [] if classes is None else list(classes)
            self.classes = given + sorted((c for c in seen if c not in given), key=lambda c: (isinstance(c, str), c))
            find = pd.Index(self.classes, dtype=object).get_indexer
            sides = [find(labels.astype(object))[index] for index, labels in map(pd.factorize, (observed, predicted))]
            self.cells = sides[0] * len(self.classes) + sides[1]
        if positive is not None and positive not in self.classes:
            raise unknown("positive class", positive, self.classes)
        self.positive = None if positive is None else self.classes.index(positive)

    def kept(self, values: Any) -> np.ndarray:
        if len(values) != len(self.present):
            raise InputError(f"There are {len(values):,} groups for {len(self.present):,} rows. Give one for each.")
        return np.asarray(values)[self.present]

    def sums(self, units: np.ndarray) -> Any:
        """Sparse `[unit, sum]`."""
        rows, ones = np.arange(self.rows), np.ones(self.rows)
        parts = [sparse.csr_array(sparse.csr_array((ones, (units, rows))) @ self.terms)]
        if self.classes:
            parts.append(sparse.csr_array((ones, (units, self.cells)), (units.max() + 1, len(self.classes) ** 2)))
        return sparse.hstack(parts, format="csr")

    def metrics_of(self, sums: Any) -> dict[str, np.ndarray]:
        """`metrics` of sparse sums, a few rows at a time."""
        batch = max(1, 2**20 // sums.shape[1])
        parts = [self.metrics(sums[start : start + batch].toarray()) for start in range(0, sums.shape[0], batch)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def metrics(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        found = _value_metrics(sums[:, : self.terms.shape[1]]) if self.terms.shape[1] else {}
        if self.classes:
            matrix = self._matrix(sums)
            rows, observed, predicted = matrix.sum(axis=(1, 2)), matrix.sum(axis=2), matrix.sum(axis=1)
            accuracy, chance = np.einsum("gkk->g", matrix) / rows, (observed * predicted).sum(axis=1) / rows**2
            found |= {"accuracy": accuracy, "kappa": _ratio(accuracy - chance, 1 - chance)}
            occurring = (observed + predicted > 0).sum(axis=1)
            for name, values in _class_metrics(matrix).items():
                found[name] = (
                    np.nansum(values, axis=1) / occurring if self.positive is None else values[:, self.positive]
                )
        return found

    def class_tables(self, total: np.ndarray) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
        if not self.classes:
            return None, None
        matrix, names = self._matrix(total), pd.Index(self.classes)
        counts = matrix[0].astype(int)
        by_class = {"rows": counts.sum(axis=1)} | {name: values[0] for name, values in _class_metrics(matrix).items()}
        confusion = pd.DataFrame(counts, names.rename("observed"), names.rename("predicted"))
        return confusion, pd.DataFrame(by_class, names.rename("class"))

    def _matrix(self, sums: np.ndarray) -> np.ndarray:
        return sums[:, self.terms.shape[1] :].reshape(len(sums), len(self.classes), len(self.classes))


def _finite(side: np.ndarray) -> np.ndarray:
    """`[row, output]` of floats."""
    values = np.asarray(pd.to_numeric(side.ravel(), errors="coerce"), float)
    if (wrong := side.ravel()[~np.isfinite(values)]).size:
        raise InputError(f"'{wrong[0]}' cannot be scored as a value. Correct it, or set the task to classes.")
    return values.reshape(len(side), -1)


def _value_terms(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors, centred = predicted - observed, observed - observed.mean(axis=0)
    means = [term.mean(axis=1) for term in (errors**2, np.abs(errors), errors, centred**2)]
    return np.column_stack([np.ones(len(errors)), *means, centred])


def _value_metrics(sums: np.ndarray) -> dict[str, np.ndarray]:
    means = sums / sums[:, :1]
    squared, absolute, bias, spread = means[:, 1:5].T
    variance = spread - (means[:, 5:] ** 2).mean(axis=1)
    variance[variance <= 1e-12 * spread] = 0  # all that rounding leaves of a constant
    return {"rmse": np.sqrt(squared), "mae": absolute, "bias": bias, "r2": 1 - _ratio(squared, variance)}


def _class_metrics(matrix: np.ndarray) -> dict[str, np.ndarray]:
    right, observed, predicted = np.einsum("gkk->gk", matrix), matrix.sum(axis=2), matrix.sum(axis=1)
    return {
        "precision": _ratio(right, predicted),
        "recall": _ratio(right, observed),
        "f1": _ratio(2 * right, observed + predicted),
        "iou": _ratio(right, observed + predicted - right),
    }


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def _number(value: float) -> float | None:
    return value if np.isfinite(value) else None
