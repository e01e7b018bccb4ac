"""The NDVI study."""

import calendar
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

from landloom.catalog.times import parse_range
from landloom.errors import InputError
from landloom.read.locations import Location
from landloom.studies.frame import Result, Study
from landloom.studies.ndvi import report
from landloom.studies.ndvi.comparison import CLIMATOLOGY, Comparison, compare
from landloom.studies.ndvi.demo import make_demo
from landloom.studies.ndvi.layers import read_layers
from landloom.studies.ndvi.networks import SEPARATE
from landloom.studies.ndvi.rows import pose

FEATURES = "features.zarr"
LONGEST_LEAD = 6


def ndvi(
    inputs: Any = (), *, out: Location, month: int | str | None = None, lead: int | None = None, **options: Any
) -> Result:
    """Predict one month's NDVI from the weather before it, beside climatology and persistence.

    Args:
        inputs: Dated NDVI, monthly precipitation and temperature, and if there are any, elevation and land cover.
            Their names tell which is which. With `bbox` or `area`, and `time`, the archives supply what is missing.
        out: The folder for the map, the model, the scores and the report.
        month: The month to predict, as a number or a name. Default: March, as in the paper.
        lead: End the inputs this many months before that one. The default, 0, uses the month's own weather.
        **options: `paper`, `demo` and the others of `Study`.
    """
    if lead not in (None, *range(LONGEST_LEAD + 1)):
        raise InputError(f"A lead of {lead!r} months is out of range. Give a whole number from 0 to {LONGEST_LEAD}.")
    number = _month_number(3 if month is None else month)
    study = Study("ndvi", inputs, out, {"month": month and number, "lead": lead or None}, **options)
    return study.run(partial(_recipe, month=number, lead=int(lead or 0)), make_demo)


def _recipe(study: Study, month: int, lead: int) -> Result:
    layers, start = read_layers(study), parse_range(study.search_options.get("time")).start
    task = pose(layers, month, lead, start.year if start else 0)
    study.say(f"Fitting the models to {len(layers.cells):,} cells in {len(task.observed_years)} years.")
    found = compare(task, study.paper)
    model = found.final.models(found.best)[found.chosen]
    study.save(model)
    table = found.final.rows.table
    study.write(_as_cube(table, table[model.features], layers.grid), FEATURES)
    return report.publish(study, task, found, study.write(_map(found, layers.grid)))


def _map(found: Comparison, grid: GeoBox) -> xr.Dataset:
    table = found.final.rows.table
    codes, names = pd.factorize(table.landscape, sort=True)
    columns = {
        "prediction": found.predictions[found.chosen],
        "observed": table.ndvi,
        "by_landscape": found.predictions[SEPARATE],
        "climatology": table[CLIMATOLOGY],
        "landscape": codes + 1,
    }
    cube = _as_cube(table, pd.DataFrame(columns), grid)
    cube.prediction.attrs["long_name"] = f"NDVI predicted by the {found.chosen}"
    legend = {"flag_values": list(range(1, len(names) + 1)), "flag_meanings": " ".join(names), "nodata": 0}
    return cube.assign(
        climatology=cube.climatology.max("year"),
        landscape=cube.landscape.fillna(0).max("year").astype("uint16").assign_attrs(legend),
    )


def _as_cube(table: pd.DataFrame, columns: pd.DataFrame, grid: GeoBox) -> xr.Dataset:
    """Columns that go with the table's rows, as layers of (year, y, x)."""
    steps, years = pd.factorize(table.year, sort=True)
    values = np.full((columns.shape[1], len(years), grid.height * grid.width), np.nan, np.float32)
    values[:, steps, table.cell] = columns.to_numpy().T
    layers = {
        name: (("year", "y", "x"), layer.reshape(-1, *grid.shape)) for name, layer in zip(columns, values, strict=True)
    }
    return xr.Dataset(layers, {"year": years.to_numpy(), **xr_coords(grid, always_yx=True)})


def _month_number(month: int | str) -> int:
    typed = str(month).strip().lower()
    for number, name in enumerate(calendar.month_name[1:], start=1):
        if typed.lstrip("0") == str(number) or (len(typed) >= 3 and name.lower().startswith(typed)):
            return number
    raise InputError(f"{month!r} is not a month. Give a number from 1 to 12, or a name such as March.")
