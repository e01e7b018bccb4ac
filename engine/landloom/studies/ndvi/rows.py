"""A row for each cell and year. Whatever is learnt from data, such as windows and normals, is of the training years."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landloom.errors import InputError
from landloom.evaluation.windows import STATISTICS, spearman_windows
from landloom.kernels.koppen import LANDSCAPES, landscapes
from landloom.studies.ndvi.layers import LEAST_NDVI, WEATHER, Layers

LONGEST_WINDOW = 6
FEWEST_YEARS = 8

Planes = dict[str, np.ndarray]  # each [year, cell]


@dataclass
class Task:
    """One month's NDVI in every year that can be predicted, and the months that lead up to it."""

    layers: Layers
    month: int
    lead: int
    years: np.ndarray
    target: np.ndarray  # [year, cell]
    weather: dict[str, np.ndarray]  # [year, cell, month]
    earlier: np.ndarray  # [year, cell, month] of NDVI

    @property
    def observed_years(self) -> list[int]:
        return self.years[np.isfinite(self.target).any(axis=1)].tolist()


@dataclass
class Rows:
    """The task as some training years see it."""

    table: pd.DataFrame
    training: list[int]
    inputs: list[str]  # the paper's predictors
    weather: Planes  # over the windows that suit anomalies
    windows: pd.DataFrame
    normals: dict[str, np.ndarray]  # [12, cell] of tmean and prec

    def of(self, years: list[int]) -> pd.DataFrame:
        """The rows of some years that can be scored."""
        return self.table[self.table.year.isin(years) & self.table.ndvi.notna()]


def pose(layers: Layers, month: int, lead: int, first_year: int = 0) -> Task:
    years = np.arange(max(layers.first_year, first_year), layers.first_year + len(layers.monthly["ndvi"]) // 12)
    weather = {n: layers.months(n, years, month - lead, LONGEST_WINDOW) for n in WEATHER if n in layers.monthly}
    whole = np.logical_and.reduce([np.isfinite(series).all(axis=2) for series in weather.values()])
    before = layers.months("ndvi", years, month - max(lead, 1), 12)
    target = layers.months("ndvi", years, month, 1)[..., 0]
    target = np.where(whole & (target >= LEAST_NDVI), target, np.nan)
    kept = (whole & (np.isfinite(target) | np.isfinite(before[..., -1]))).any(axis=1)
    weather = {name: series[kept] for name, series in weather.items()}
    task = Task(layers, month, lead, years[kept], target[kept], weather, before[kept])
    if len(task.observed_years) < FEWEST_YEARS:
        raise InputError(
            f"Only {len(task.observed_years)} years have both NDVI of {LEAST_NDVI} or more and {LONGEST_WINDOW} months "
            f"of weather before it. Give at least {FEWEST_YEARS}, so that some can be held out."
        )
    return task


def divide(years: list[int]) -> tuple[list[int], list[int], list[int]]:
    """The last third of the years are for testing, and the last quarter of the rest for validation."""
    training = len(years) - round(len(years) / 3)
    fitting = training - max(2, round(training / 4))
    return years[:fitting], years[fitting:training], years[training:]


def rows_for(task: Task, training: list[int], normal_years: list[int]) -> Rows:
    """`normal_years` give the landscapes, which know nothing of the NDVI and must be the same in every trial."""
    seen, layers = np.isin(task.years, training), task.layers
    windows = pd.concat({name: _windows(task, name, seen) for name in task.weather}, names=["variable"])
    planes: Planes = {"ndvi": task.target, "climatology": np.broadcast_to(mean(task.target[seen]), task.target.shape)}
    last_year = layers.months("ndvi", task.years - 1, task.month, 1)[..., 0]
    planes["persistence"] = np.where(np.isfinite(last_year), last_year, planes["climatology"])
    departures: Planes = {}
    for name, series in task.weather.items():
        for chosen, into in (("chosen", planes), ("anomaly_chosen", departures)):
            into[name] = STATISTICS[_statistic(name)](series[..., -windows.loc[name][chosen].idxmax() :], axis=2)
    normals = {n: mean(layers.months(n, np.array(normal_years), 12, 12)).T for n in ("tmean", "prec")}
    cells = layers.cells.assign(**_landscapes(layers, normals))
    table = cells.loc[np.tile(cells.index, len(task.years))].rename_axis("cell").reset_index()
    table = table.assign(year=task.years.repeat(len(cells)), **{name: plane.ravel() for name, plane in planes.items()})
    inputs = [*layers.cells, *task.weather]
    return Rows(table.dropna(subset=[*inputs, "climatology"]), training, inputs, departures, windows, normals)


def mean(values: np.ndarray) -> np.ndarray:
    """Over the years that have a value."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=0)


def _statistic(name: str) -> str:
    return "sum" if name == "prec" else "mean"


def _windows(task: Task, name: str, seen: np.ndarray) -> pd.DataFrame:
    """Correlations of the values, as in the paper, and of each cell's departures from its own mean."""
    step = -(-task.target[seen].size // 200_000)  # more rows would not move a correlation
    target, series = task.target[seen, ::step], task.weather[name][seen, ::step]
    values, anomalies = (
        spearman_windows(
            y.ravel(), x.reshape(y.size, -1), statistic=_statistic(name), last_month=task.month - task.lead
        )
        for y, x in ((target, series), (target - mean(target), series - mean(series)))
    )
    return values.join(anomalies.drop(columns="window").add_prefix("anomaly_"))


def _landscapes(layers: Layers, normals: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each cell's landscape, and a number for the networks that rises with the landscape's mean temperature."""
    height = np.asarray(layers.cells.get("elevation_mean", 0))
    codes = landscapes(normals["tmean"], normals["prec"], layers.cells.lat.to_numpy(), height)
    names = np.array(["unknown", *LANDSCAPES])[codes]
    warmth = pd.Series(normals["tmean"].mean(axis=0)).groupby(names).mean().rank(method="first", na_option="top")
    return {"landscape": names, "landscape_number": warmth[names].to_numpy()}
