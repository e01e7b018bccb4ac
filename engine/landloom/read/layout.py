"""Anyone's xarray cube, rearranged into landloom's layout by renaming and indexing alone, so that no pixel is read."""

from typing import Any

import numpy as np
import pyproj
import xarray as xr
from affine import Affine

from landloom.read import conventions
from landloom.read.conventions import MAPPING_NAMES, STEP_DIMS


def arrange(cube: xr.Dataset | xr.DataArray, stem: str = "layer") -> xr.Dataset:
    """The cube with a variable per band, dimensions (step, ..., y, x), north up, and its CRS in `spatial_ref`."""
    if isinstance(cube, xr.DataArray):
        anonymous = cube.name is None or str(cube.name).startswith("stackstac-")
        cube = cube.to_dataset(name=stem if anonymous else cube.name)
    cube = cube.copy()
    axes = {str(dim): cube[dim].attrs for dim in cube.dims}
    y, x = conventions.find_axis("y", axes), conventions.find_axis("x", axes)
    if y is None or x is None:
        return cube
    stated = [*(layer.attrs for layer in cube.values() if x in layer.dims), cube.attrs]
    cube, mapping = _take_mapping(cube)
    codes = [{"epsg": cube[key].item()} for key in ("epsg", "proj:epsg") if key in cube.coords and not cube[key].ndim]
    crs = conventions.find_crs(mapping, [*stated, *codes], degrees=conventions.in_degrees(x, axes[x]))
    transform = conventions.find_transform(mapping, stated)
    renamed = {old: new for old, new in {y: "y", x: "x"}.items() if old != new}
    cube = cube.drop_vars(list(renamed.values()), errors="ignore").rename(renamed)
    cube = _north_up(_centred(_located(cube, transform, crs), stated), crs)
    cube = _name_time(_split_bands(cube, stem))
    if crs is not None:
        cube = cube.assign_coords(spatial_ref=((), np.int32(0), _mapping(crs, transform)))
    return cube.transpose(*[dim for dim in STEP_DIMS if dim in cube.dims][:1], ..., "y", "x")


def _take_mapping(cube: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any] | None]:
    """The cube without its CF grid mapping, and that mapping's attributes."""
    named = [(layer.attrs | layer.encoding).get("grid_mapping") for layer in cube.values()]
    found = [name for name in (*named, *MAPPING_NAMES) if name in cube.variables and cube[name].size == 1]
    return cube.drop_vars(found), dict(cube[found[0]].attrs) if found else None


def _mapping(crs: pyproj.CRS, transform: Affine | None) -> dict[str, Any]:
    stated = {"GeoTransform": " ".join(map(str, transform.to_gdal()))} if transform else {}
    return {**crs.to_cf(), "spatial_ref": crs.to_wkt(), **stated}


def _located(cube: xr.Dataset, transform: Affine | None, crs: pyproj.CRS | None) -> xr.Dataset:
    """The cube with coordinates in the CRS's units. GeoZarr may give a transform in their place."""
    if "x" not in cube.coords and transform and transform.is_rectilinear:
        y, x = np.arange(cube.sizes["y"]) + 0.5, np.arange(cube.sizes["x"]) + 0.5
        return cube.assign_coords(y=transform.f + transform.e * y, x=transform.c + transform.a * x)
    if crs and crs.axis_info[0].unit_name == "metre" and cube.x.attrs.get("units") == "km":
        return cube.assign_coords(y=cube.y.values * 1000.0, x=cube.x.values * 1000.0)
    return cube


def _centred(cube: xr.Dataset, stated: list[dict[str, Any]]) -> xr.Dataset:
    """stackstac labels pixels by their top-left corners unless told otherwise. Its mark is the `epsg` coordinate."""
    if "epsg" not in cube.coords or not {"y", "x"} <= set(cube.coords):
        return cube
    lattice = next((attrs["transform"] for attrs in stated if "transform" in attrs), None)
    y, x = cube.y.values, cube.x.values
    if lattice is None and min(len(y), len(x)) > 1:  # arithmetic dropped the attributes; bounds are snapped to pixels
        lattice = Affine.scale(abs(x[1] - x[0]), -abs(y[1] - y[0]))
    if lattice is not None:
        lattice = Affine(*lattice[:6])
        place = np.array(~lattice @ (x[0], y[0]))
        if np.abs(place - place.round()).max() < 0.01:
            cube = cube.assign_coords(y=y + lattice.e / 2, x=x + lattice.a / 2)
    return cube.drop_vars("epsg")


def _north_up(cube: xr.Dataset, crs: pyproj.CRS | None) -> xr.Dataset:
    if "y" in cube.coords and cube.sizes["y"] > 1 and cube.y.values[0] < cube.y.values[-1]:
        cube = cube.isel(y=slice(None, None, -1))
    if "x" not in cube.coords or not cube.sizes["x"]:
        return cube
    if crs and crs.is_geographic and (wrapped := conventions.wrapped_longitudes(cube.x.values)):
        return cube.isel(x=wrapped[1]).assign_coords(x=wrapped[0])
    return cube.isel(x=slice(None, None, -1)) if cube.x.values[0] > cube.x.values[-1] else cube


def _split_bands(cube: xr.Dataset, stem: str) -> xr.Dataset:
    """A lone array's `band` dimension as variables, or as time where the bands are dates or months."""
    banded = [name for name, layer in cube.items() if {"band", "y", "x"} <= set(layer.dims)]
    if len(banded) != 1:
        return cube
    array, rest = cube[banded[0]], cube.drop_dims("band")
    stem = stem if banded[0] in ("band_data", "__xarray_dataarray_variable__") else str(banded[0])
    labels = np.ravel(array.band if array.band.dtype.kind in "OU" else array.attrs.get("long_name", [])).tolist()
    if len(labels) != array.sizes["band"]:
        labels = [None] * array.sizes["band"]
    pixels = array.variable.copy(deep=False)
    pixels.attrs.pop("long_name", None)
    coords = {name: c.variable for name, c in array.coords.items() if "band" not in c.dims}
    if (axis := conventions.band_axis(labels)) and axis[0] not in cube.dims:
        layers = xr.Dataset({stem: pixels}).rename_dims(band=axis[0]).assign_coords({axis[0]: axis[1]})
        return rest.assign_coords(coords).merge(layers, combine_attrs="override")
    names = conventions.band_names(labels, stem)
    return rest.assign_coords(coords).assign({name: pixels.isel(band=n) for n, name in enumerate(names)})


def _name_time(cube: xr.Dataset) -> xr.Dataset:
    """The cube with its one dimension of dates called `time`, in NumPy's calendar."""
    dated = [d for d, index in cube.indexes.items() if index.dtype.kind == "M" or isinstance(index, xr.CFTimeIndex)]
    if len(dated) == 1 and "time" not in cube.variables and "time" not in cube.dims:
        cube = cube.rename({dated[0]: "time"})
    bounds = cube.variables.get(cube.time.attrs.get("bounds")) if "time" in cube.indexes else None
    if bounds is not None and conventions.end_labelled(cube.time.values, bounds.values):
        cube = cube.assign_coords(time=bounds.values[:, 0])
    if isinstance(cube.indexes.get("time"), xr.CFTimeIndex):  # 30 February joins the last day that exists
        times = cube.time.values
        months = np.array([f"{t.year:04}-{t.month:02}" for t in times], "M8[M]")
        days = np.minimum(months + np.array([t.day - 1 for t in times], "m8[D]"), months + 1 - np.timedelta64(1, "D"))
        clock = np.array([3600 * t.hour + 60 * t.minute + t.second for t in times], "m8[s]")
        return cube.assign_coords(time=days + clock)  # in seconds, since nanoseconds end in 2262
    return cube
