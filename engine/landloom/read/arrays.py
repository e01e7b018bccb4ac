"""Anyone's xarray cube as a plan. xarray itself is imported only once such a cube turns up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom.errors import InputError
from landloom.grid import Window
from landloom.plan import Coordinate, Pixels, Plan
from landloom.read import conventions
from landloom.read.conventions import STEP_DIMS, Packing
from landloom.read.series import SeriesPlan, SeriesTask

if TYPE_CHECKING:
    import xarray as xr


@dataclass(eq=False, kw_only=True)
class ArrayPlan(SeriesPlan):
    """A cube whose pixels come from NumPy or from any dask graph, so nothing tells when they change."""

    cube: "xr.Dataset"

    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
        import dask

        place = dict(zip("yx", window.slices, strict=True))
        layers = {name: self.cube.variables[name].isel(place) for name in names}
        in_a_row = list(steps) == list(range(steps[0], steps[-1] + 1))
        taken = slice(steps[0], steps[-1] + 1) if in_a_row else list(steps)
        stepped = {name for name in names if self.stepped(name)}
        blocks = {name: layer.data[taken] if name in stepped else layer.data for name, layer in layers.items()}
        if any(layer.chunks for layer in layers.values()):
            [blocks] = dask.optimize(blocks)  # culls the graph, and keeps what the variables share
        return partial(_compute, blocks, stepped, len(steps))

    def fingerprint(self, step: int, window: Window) -> None:
        return None


def _compute(blocks: dict[str, Any], stepped: set[str], steps: int) -> list[Pixels]:
    import dask

    [values] = dask.compute(blocks, scheduler="synchronous")
    return [{name: block[n] if name in stepped else block for name, block in values.items()} for n in range(steps)]


def as_plan(cube: "xr.Dataset | xr.DataArray | Plan") -> Plan:
    """The plan behind a cube that landloom made and nobody changed, or else one that computes the cube's own arrays."""
    if isinstance(cube, Plan):
        return cube
    import xarray as xr

    from landloom.lazy import plan_of

    if not isinstance(cube, xr.Dataset | xr.DataArray):
        raise InputError(f"A {type(cube).__name__} is not a cube. Give an xarray Dataset or DataArray.")
    if empty := [dim for dim, size in cube.sizes.items() if not size]:
        raise InputError(f"The cube has nothing along {empty[0]!r}. Check what was selected: y runs north to south.")
    named = isinstance(cube, xr.DataArray) and cube.name is not None and cube.name not in cube.coords
    dataset = cube.to_dataset() if named else cube
    if isinstance(dataset, xr.Dataset) and (plan := plan_of(dataset)):
        return plan
    standard = standardise(cube)
    sizes = (layer.data.chunksize[-2:] for layer in standard.values() if layer.chunks and layer.dims[-2:] == ("y", "x"))
    return ArrayPlan(cube=standard, chunk=next(sizes, None), **describe(standard, measured=False))


def standardise(cube: "xr.Dataset | xr.DataArray") -> "xr.Dataset":
    """A cube in landloom's layout, as lazy as it was.

    It has a variable per band, dimensions (time, ..., y, x), pixel centres with y descending and longitudes from
    -180, and its CRS in `spatial_ref`. Declared scales are applied, and floats are NaN where missing. Unscaled
    integers stay integers, with their missing value, if any, in the attribute `nodata`.
    """
    from landloom.read.layout import arrange

    cube = arrange(cube)
    for name in rasters_in(cube):
        layer = cube.variables[name]
        packing = Packing.declared(layer.attrs)
        variable = packing.variable((), layer.dtype, layer.attrs, measured=False)
        if packing != Packing():
            layer = layer.copy(deep=False, data=packing.present(layer.data, variable))
        coded = variable.missing is not None and not np.isnan(variable.missing)
        layer.attrs = {**variable.attrs, **({"nodata": variable.missing} if coded else {})}
        stored = np.dtype(layer.encoding.get("dtype", float))
        if stored.kind in "iu" and layer.dtype.kind == "f" and layer.encoding.get("scale_factor", 1) == 1:
            layer.attrs["source_dtype"] = stored.name  # xarray made floats of what may be class codes
        layer.encoding = {"grid_mapping": "spatial_ref"} if "spatial_ref" in cube.coords else {}
        cube[name] = layer
    cube.attrs = conventions.described(cube.attrs)
    return cube


def rasters_in(cube: "xr.Dataset") -> list[str]:
    return [str(name) for name, layer in cube.items() if layer.dims[-2:] == ("y", "x")]


def describe(cube: "xr.Dataset", *, measured: bool) -> dict[str, Any]:
    """The fields of the plan of an arranged cube. `measured` is as in `Packing.variable`."""
    variables = {}
    for name in rasters_in(cube):
        layer = cube.variables[name]
        dims = tuple(map(str, layer.dims[:-2]))
        variables[name] = Packing.declared(layer.attrs).variable(dims, layer.dtype, layer.attrs, measured=measured)
    used = {dim for variable in variables.values() for dim in variable.dims}
    coords = {dim: Coordinate((dim,), np.arange(cube.sizes[dim])) for dim in used}
    coords |= {str(n): c for n, v in cube.variables.items() if n not in variables and (c := _coordinate(v))}
    grid = _grid(cube)
    if grid.crs is not None:
        del coords["spatial_ref"]  # the plan states it again, with a transform that fits
    step_dim = next((dim for dim in STEP_DIMS if dim in used), None)
    attrs = conventions.described(cube.attrs)
    return {"grid": grid, "variables": variables, "coords": coords, "step_dim": step_dim, "attrs": attrs}


def _coordinate(labels: "xr.Variable") -> Coordinate | None:
    """Labels in a form that a store can hold. stackstac adds sets and dictionaries, which none can."""
    values = labels.values
    if values.dtype == object:
        if not all(isinstance(value, str) for value in values.flat):
            return None
        values = values.astype(str)
    elif (packing := Packing.declared(labels.attrs)).scaled or values.dtype.kind == "f":
        values = packing.unpack(values, np.result_type(values, np.float32))
    attrs = {key: value for key, value in labels.attrs.items() if key not in conventions.STORAGE_KEYS}
    return Coordinate(tuple(map(str, labels.dims)), values, attrs)


def _grid(cube: "xr.Dataset") -> GeoBox:
    """The cube's grid. Where its coordinates make none, a stand-in with no CRS lets it be cut into tiles."""
    grid = None
    if {"y", "x"} <= set(cube.indexes):
        mapping = cube.spatial_ref.attrs if "spatial_ref" in cube.coords else None
        crs, transform = conventions.find_crs(mapping, []), conventions.find_transform(mapping, [])
        grid = conventions.regular_grid(cube.y.values, cube.x.values, crs, transform)
    shape = (cube.sizes.get("y", 1), cube.sizes.get("x", 1))
    return GeoBox(shape, Affine.scale(1, -1), None) if grid is None else grid
