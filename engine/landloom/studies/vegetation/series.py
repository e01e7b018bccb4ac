"""Monthly medians of the sixteen indices, from scenes, from rasters, or from a table of dated points."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

import landloom as ll
from landloom.catalog.indices import parse_output
from landloom.cube.applying import calculate
from landloom.cube.featuring import plan_features
from landloom.cube.opening import plan_any
from landloom.cube.subsets import keep_variables, renamed
from landloom.errors import InputError
from landloom.grid import same_grid
from landloom.models.examples import numbers
from landloom.plan import Plan
from landloom.studies.frame import Study
from landloom.studies.labels import first_values

ARCHIVE = "earth-search/sentinel-2-c1-l2a"
INDICES = "ARVI EVI GARI GCI GLI GNDVI GRVI MRENDVI MRESR MSAVI NDVI OSAVI RENDVI SAVI SIPI VARI".split()  # noqa: SIM905
BANDS = {"b2": "blue", "b3": "green", "b4": "red", "b5": "rededge1", "b7": "rededge3", "b8": "nir"}
LOWEST_REFLECTANCE = 1e-4  # as in a composite
FEWEST_MONTHS = 3


def monthly_layers(study: Study, rasters: Sequence[Plan]) -> Plan:
    """Features such as `NDVI_m03`, with years pooled and gaps filled."""
    if study.inputs.catalogs or not rasters:
        source: Any = study.scenes(ARCHIVE)
        wanted = possible_indices([*source.bands, *["nir"] * ("nir08" in source.bands)])
    elif all(plan.step_dim == "month" for plan in rasters):
        return _checked(plan_features(list(rasters), fill="linear"))
    else:
        source = _one_stack(rasters)
        held = [name for name in source.variables if name.upper() in INDICES]
        wanted = held or possible_indices(source.variables)
    cube = study.write(ll.composite(source, wanted, period="month-of-year"), "composite.zarr")
    return _checked(plan_features(plan_any(cube), fill="linear"))


def possible_indices(bands: Iterable[str]) -> list[str]:
    known, indices = [band.lower() for band in bands], []
    for index in INDICES:
        try:
            parse_output(index, known.__contains__, known)
        except InputError:
            continue
        indices.append(index)
    if not indices:
        raise InputError(
            f"No vegetation index can be made from {', '.join(known[:20])}. It takes Sentinel-2's bands 2, 3, 4, "
            f"5, 7 and 8, under names such as B02 or {', '.join(BANDS.values())}."
        )
    return indices


def band_names(names: Iterable[str]) -> dict[str, str]:
    """The common name of each of the six bands among some names."""
    keys = {name: re.sub(r"^b0|^band_?0?", "b", name.strip().lower()) for name in names}
    return {name: BANDS.get(key, key) for name, key in keys.items() if key in (*BANDS, *BANDS.values())}


def _one_stack(rasters: Sequence[Plan]) -> Plan:
    """The bands or indices of rasters that have the same dates, on the finest grid."""
    plans = []
    for plan in rasters:
        bands = band_names(plan.variables)
        for name in list(bands)[:1]:
            samples = (first_values(plan, name, step) for step in range(plan.steps))
            _check_reflectance(next((values for values in samples if values.size), np.empty(0)))
        if kept := [name for name in plan.variables if name in bands or name.upper() in (*INDICES, "SCL", "QA_PIXEL")]:
            keep_variables(plan, kept)
            plans.append(renamed(plan, bands))
    if not plans:
        possible_indices(name for plan in rasters for name in plan.variables)
    finest = min(plans, key=lambda plan: abs(plan.grid.affine.a)).grid
    like = None if all(same_grid(plan.grid, finest) for plan in plans) else finest
    return plans[0] if len(plans) == 1 else plan_features(plans, time="rows", like=like)


def _check_reflectance(values: np.ndarray) -> None:
    """On stored integers, EVI and its like would be wrong with nothing to show it."""
    if values.size and np.median(values) > 2:
        raise InputError(
            f"The bands hold values such as {np.median(values):g}, and indices need reflectance from 0 to 1. "
            "Divide by 10,000, after taking off the 1,000 that products since 2022 add."
        )


def _checked(layers: Plan) -> Plan:
    check_months(layers.variables)
    return layers


def check_months(features: Iterable[str]) -> None:
    if (months := len({name[-2:] for name in features if re.search(r"_m\d\d$", name)})) < FEWEST_MONTHS:
        raise InputError(
            f"The imagery covers {months} of the 12 months. The study needs {FEWEST_MONTHS}, and best all."
        )


def monthly_table(series: pd.DataFrame, point: pd.Series, dates: pd.Series) -> pd.DataFrame:
    """A row of features for each point, from a row of bands or indices for each of its dates."""
    bands = band_names(series.columns)
    if bands:
        values = numbers(series, list(bands))
        _check_reflectance(values[np.isfinite(values)])
        reflectance = dict(zip(bands.values(), np.maximum(values, LOWEST_REFLECTANCE).T, strict=True))
        indices = pd.DataFrame(calculate({name: name for name in possible_indices(reflectance)}, reflectance))
    else:
        held = [name for name in series if name.upper() in INDICES] or possible_indices(series.columns)
        indices = pd.DataFrame(numbers(series, held), columns=held)
    medians = indices.groupby([point.to_numpy(), dates.dt.month.to_numpy()]).median().unstack()
    filled = pd.concat({name: _around_the_year(medians[name]) for name in indices}, axis=1)
    return filled.set_axis([f"{name}_m{int(month):02}" for name, month in filled.columns], axis=1)


def _around_the_year(months: pd.DataFrame) -> pd.DataFrame:
    """Gaps filled along straight lines, with December beside January."""
    values, when = months.to_numpy(copy=True), months.columns.to_numpy(float)
    for row in values:
        if 0 < (known := np.isfinite(row)).sum() < len(row):
            row[:] = np.interp(when, when[known], row[known], period=12)
    return pd.DataFrame(values, months.index, months.columns)
