"""The study's inputs on the NDVI's grid, from files or from the public archives."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_zeros

import landloom as ll
from landloom.catalog.times import TimeRange, parse_range
from landloom.cube.climate import in_usual_units
from landloom.errors import InputError
from landloom.read.resampling import shrinkage
from landloom.studies.frame import Study
from landloom.studies.roles import ROLES, Roles, cropped, inside, outline

WEATHER = ("prec", "tmin", "tmean", "tmax")
MODIS, DEM, COVER = (f"planetary-computer/{name}" for name in ("modis-13Q1-061", "cop-dem-glo-30", "esa-worldcover"))
LEAST_NDVI = 0.1  # below this is water, snow or bare ground
DEGREES = 0.05  # the paper's cells
MOST_CELLS = 100_000  # every month of every cell is held in memory, so a finer grid is coarsened


@dataclass
class Layers:
    grid: GeoBox
    cells: pd.DataFrame  # what does not change, by the cell's position in the flattened grid
    monthly: dict[str, np.ndarray]  # NDVI and the weather as [month, cell], from January of `first_year`
    first_year: int
    sources: str

    def months(self, name: str, years: np.ndarray, last_month: int, count: int) -> np.ndarray:
        """`[year, cell, month]`: the months that end with `last_month`, which is 0 or less in the year before."""
        steps = 12 * (years[:, None] - self.first_year) + last_month - count + np.arange(count)
        values = self.monthly[name]
        held = (steps >= 0) & (steps < len(values))
        return np.where(held[..., None], values[np.where(held, steps, 0)], np.nan).swapaxes(1, 2)


def read_layers(study: Study) -> Layers:
    roles, time = Roles(study, ("ndvi", *WEATHER, "elevation", "cover")), _with_year_before(study)
    if not study.has_area:
        roles.require(*["ndvi"] * (not study.inputs.catalogs), "tmean", "prec")
    ndvi = _monthly_maximum(study, roles, time)
    grid = cropped(study, ndvi)
    if (factor := math.ceil(math.sqrt(grid.height * grid.width / MOST_CELLS))) > 1:
        study.say(f"The NDVI has over {MOST_CELLS:,} cells, so each {factor} × {factor} are averaged into one.")
        grid = grid.zoom_out(factor)
    study.estimate(ndvi.to_dataset())
    first, last = ndvi.time.dt.year.values[[0, -1]]
    years = range(first - 1, last + 2)
    series = {"ndvi": ndvi} | roles.weather(WEATHER, time)
    monthly = {name: _on_grid(name, layer, grid, years) for name, layer in series.items()}
    if "tmean" not in monthly:
        monthly["tmean"] = (monthly["tmin"] + monthly["tmax"]) / 2
    cells = _cells(study, roles, grid)
    held = np.logical_and.reduce([np.isfinite(values).any(axis=0) for values in monthly.values()])
    held &= (monthly["ndvi"] >= LEAST_NDVI).any(axis=0)
    cells = cells[held & inside(outline(study), cells.lon, cells.lat)].dropna()
    if cells.empty:
        raise InputError(f"No cell has every layer ({roles.listed}). Check that they cover the same place and years.")
    monthly = {name: monthly[name][:, cells.index] for name in ("ndvi", *WEATHER) if name in monthly}
    if (largest := np.nanmax(np.abs(monthly["ndvi"]))) > 1.5:
        raise InputError(
            f"The NDVI reaches ±{largest:g}, and must lie within ±1. Declare the file's scale and its nodata value."
        )
    return Layers(grid, cells, monthly, years[0], roles.listed)


def _with_year_before(study: Study) -> str | None:
    """The years to read: those asked for, and the one that leads up to the first."""
    if "time" not in study.search_options:
        return None
    asked = parse_range(study.search_options["time"])
    return str(TimeRange(asked.start and datetime(asked.start.year - 1, 1, 1), asked.end))


def _monthly_maximum(study: Study, roles: Roles, time: str | None) -> xr.DataArray:
    if "ndvi" not in roles:
        source = next(iter(study.inputs.catalogs), MODIS)
        if source == MODIS and time is None:
            raise InputError("MODIS needs the years to read. Give at least eight, as in --time 2001/2020.")
        roles.used["ndvi"] = source
        cells = {"crs": "EPSG:4326", "resolution": DEGREES, "resampling": "average"}
        return ll.composite(study.search(source, time=time), ["ndvi"], method="max", **cells).ndvi
    series = roles.series("ndvi", time)
    if "time" not in series.dims:
        raise InputError(f"{roles.used['ndvi']} has no dates. Give the NDVI of at least eight years.")
    return ll.composite(series.to_dataset(), method="max")[series.name]


def _on_grid(name: str, layer: xr.DataArray, grid: GeoBox, years: range) -> np.ndarray:
    """`[month, cell]` over whole years."""
    if "time" not in layer.dims or not layer.indexes["time"].to_period("M").is_unique:
        raise InputError(f"The study needs {ROLES[name][0]} for each month of each year, not normals or days.")
    finer = shrinkage(layer.odc.geobox, grid) > 1
    months = [f"{name}_m{month:02}" for month in range(1, 13)]
    cube = ll.features({name: layer}, like=grid, resampling="mean" if finer else "bilinear", year_start=1, only=months)
    if "year" not in cube.dims:
        raise InputError(f"There is only one year of {ROLES[name][0]}. Give at least eight.")
    values = cube.reindex(year=years).to_dataarray("month").values.swapaxes(0, 1).reshape(len(years), 12, -1)
    if name != "ndvi":
        values = in_usual_units(name, values.swapaxes(0, 1), layer.attrs.get("units")).swapaxes(0, 1)
    return values.reshape(12 * len(years), -1)


def _cells(study: Study, roles: Roles, grid: GeoBox) -> pd.DataFrame:
    """Position, the lowest, mean and highest ground, and the commonest land cover."""
    methods = {"elevation": ["min", "mean", "max"], "cover": ["mode"]}
    layers = dict(
        ll.features({"cell": xr_zeros(grid, "float32", always_yx=True)}, include=["lat", "lon"], only=["lat", "lon"])
    )
    for role, archive in {"elevation": DEM, "cover": COVER}.items():
        if role in roles:
            layers |= dict(ll.features({role: roles.one(role).layer}, like=grid, resampling=methods[role]))
        elif study.has_area:
            scenes = ll.search(archive, bbox=grid.geographic_extent.boundingbox.bbox)
            roles.used[role], band = archive, role.replace("cover", "landcover")
            for method in methods[role]:
                options = {"period": "all", "like": grid, "resampling": method.replace("mean", "average")}
                layers[f"{role}_{method}"] = ll.features(ll.composite(scenes, [band], **options))[band]
        else:
            study.say(f"No {ROLES[role][0]} was given, so the networks go without it.")
    return pd.DataFrame({name: layer.values.ravel() for name, layer in layers.items()})
