"""Climatology plus a shrunken regression of anomalies: what a cell usually has, and how this year differs.

There are many rows but few years, and the weather's effect is learnt from the years. So the predictors are few, and
the penalty is chosen by leaving out whole years.
"""

import numpy as np
import pandas as pd

import landloom as ll
from landloom.models.base import Model
from landloom.studies.ndvi.rows import Planes, Rows, Task, mean

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)


def fit_ridge(task: Task, rows: Rows) -> tuple[Model, float]:
    """The model and its penalty. Its predictors are added to the table."""
    seen = np.isin(task.years, rows.training)
    errors = np.zeros(len(PENALTIES))
    for year in np.flatnonzero(seen):
        others = seen & (np.arange(len(seen)) != year)
        x, y = np.stack(list(anomalies(task, rows, others).values()), axis=-1), task.target - mean(task.target[others])
        errors += np.nansum((x[year] @ _slopes(x[others], y[others]) - y[year, :, None]) ** 2, axis=0)
    planes = anomalies(task, rows, seen)
    x, y = np.stack(list(planes.values()), axis=-1), task.target - mean(task.target[seen])
    slopes = _slopes(x[seen], y[seen])[:, errors.argmin()]
    for name, plane in planes.items():
        rows.table[name] = plane.ravel()[rows.table.index]
    terms = {"climatology": 1.0, **dict(zip(planes, slopes, strict=True))}
    return linear(rows.of(rows.training), terms), PENALTIES[errors.argmin()]


def anomalies(task: Task, rows: Rows, seen: np.ndarray) -> Planes:
    """Departures from each cell's mean over the `seen` years. A gap counts as a usual value."""
    earlier = np.nan_to_num(task.earlier - mean(task.earlier[seen]))
    planes = {"latest_anomaly": earlier[..., -1], "previous_anomaly": earlier[..., -2], "year_anomaly": earlier.mean(2)}
    planes |= {f"{name}_anomaly": np.nan_to_num(plane - mean(plane[seen])) for name, plane in rows.weather.items()}
    # Warmth matters more in some cells than in others, such as those that are just coming out of winter.
    usual = mean(task.target[seen])
    traits = {
        "level": usual,
        "spread": np.sqrt(mean((task.target[seen] - usual) ** 2)),
        "greening": usual - mean(task.earlier[seen, :, -1]),
    }
    for name, trait in traits.items():
        planes[f"tmean_by_{name}"] = planes["tmean_anomaly"] * np.nan_to_num(trait - mean(trait))
    return planes


def linear(table: pd.DataFrame, slopes: dict[str, float]) -> Model:
    """The linear model that has these slopes: least squares recovers them from their own sums."""
    sums = table[list(slopes)].astype(float) @ pd.Series(slopes)
    return ll.models.Linear(nonnegative=False).fit(table.assign(ndvi=sums), "ndvi", list(slopes), task="values")


def _slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`[predictor, penalty]`. The penalty acts on standardised predictors."""
    known = np.isfinite(y)
    x, y = x[known].astype(float), y[known]
    gram, pull = x.T @ x / len(x), x.T @ y / len(x)
    variances = np.diag(np.maximum(np.diag(gram), 1e-12))
    return np.column_stack([np.linalg.solve(gram + penalty * variances, pull) for penalty in PENALTIES])
