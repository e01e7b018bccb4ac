"""Plans as lazy xarray cubes, and the way back from an unchanged cube to its plan."""

import copy
import uuid
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from landloom import _importing
from landloom.grid import tile_window
from landloom.plan import Pixels, Plan
from landloom.spreading import counted

with _importing():
    import dask
    import dask.array as da
    import xarray as xr

# Keyed by dask name, which every operation changes. Attributes would survive `cube * 2`, and the plan would then
# write the wrong pixels.
_PLANS: WeakValueDictionary[str, Plan] = WeakValueDictionary()


def lazy_cube(plan: Plan) -> xr.Dataset:
    """The cube that a plan describes. No pixel is read, and the graph stays symbolic however many tiles there are."""
    token = uuid.uuid4().hex
    _PLANS[token] = plan
    shared = dask.delayed(plan, name=f"plan-{token}", traverse=False)
    coords = {name: xr.Variable(c.dims, c.values, dict(c.attrs)) for name, c in plan.all_coords().items()}
    together = None if plan.separable else _tiles(plan, shared, None, f"tiles-{token}")
    layers = {}
    for name, variable in plan.variables.items():
        tiles = _tiles(plan, shared, name, f"tiles-{name}-{token}") if together is None else together
        encoding: dict[str, Any] = {"grid_mapping": "spatial_ref"} if "spatial_ref" in coords else {}
        attrs = dict(variable.attrs)
        if variable.missing is not None and not np.isnan(variable.missing):
            attrs["nodata"] = variable.missing
        pixels = _layer(plan, tiles, name, f"{name}-{token}")
        layers[name] = xr.Variable((*variable.dims, "y", "x"), pixels, attrs, encoding)
    return xr.Dataset(layers, coords, dict(plan.attrs))


def plan_of(cube: xr.Dataset) -> Plan | None:
    """The plan of a cube whose pixels and coordinates are still a plan's, with the variables and attributes it has."""
    names = {str(name): getattr(layer.data, "name", "") if layer.chunks else "" for name, layer in cube.items()}
    token = next(iter(names.values()), "").rpartition("-")[2]
    plan = _PLANS.get(token)
    if plan is None or any(name not in plan.variables or key != f"{name}-{token}" for name, key in names.items()):
        return None
    if any(cube[name].dims != (*plan.variables[name].dims, "y", "x") for name in names):
        return None
    coords = {name: c for name, c in plan.all_coords().items() if set(c.dims) <= set(cube.dims)}
    if set(coords) != set(cube.coords) or not all(_same(cube[name], *c) for name, c in coords.items()):
        return None
    chosen = copy.copy(plan)
    chosen.variables = {name: replace(plan.variables[name], attrs=dict(cube[name].attrs)) for name in names}
    chosen.coords = {name: c._replace(attrs=cube[name].attrs) for name, c in plan.coords.items() if name in coords}
    chosen.step_dim = plan.step_dim if plan.step_dim in cube.dims else None
    chosen.attrs = dict(cube.attrs)
    return chosen


def _same(coordinate: xr.DataArray, dims: tuple[str, ...], values: np.ndarray, attrs: Any) -> bool:
    same_crs = all(coordinate.attrs.get(key) == attrs.get(key) for key in ("crs_wkt", "spatial_ref"))
    return same_crs and coordinate.variable.equals(xr.Variable(dims, values))


def _tiles(plan: Plan, shared: Any, name: str | None, key: str) -> da.Array:
    """A dask array whose blocks are tasks' results: those of one variable, or with None of all."""
    shape = (plan.steps, plan.grid.height, plan.grid.width)
    chunks = da.core.normalize_chunks((1, plan.tile, plan.tile), shape)
    return da.map_blocks(_run, shared, name, chunks=chunks, meta=np.empty((0, 0, 0), object), name=key)


def _layer(plan: Plan, tiles: da.Array, name: str, key: str) -> da.Array:
    stepped, depth, dtype = plan.stepped(name), plan.depth(name), plan.variables[name].dtype
    extra = {f"d{axis}": size for axis, size in enumerate(depth)}
    axes = (*(["step"] if stepped else []), *extra, "y", "x")
    source = tiles if stepped else tiles.blocks[:1]
    return da.blockwise(
        _pick, axes, source, ("step", "y", "x"), name, None, stepped, None,
        new_axes=extra, meta=np.empty((0,) * len(axes), dtype), name=key,
    )  # fmt: skip


def _run(plan: Plan, name: str | None, block_id: tuple[int, int, int]) -> Pixels:
    step, row, col = block_id
    names = plan.names_at(step) if name is None else [name]
    with counted():
        return plan.task(step, tile_window(plan.grid, plan.tile, row, col), names)()


def _pick(result: Any, name: str, stepped: bool) -> np.ndarray:
    # dask hands over a list along a dimension that the output lacks.
    return result[name][None] if stepped else result[0][name]
