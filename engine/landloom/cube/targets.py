"""The grid that features lie on, and how a model carries it to other rasters."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.cube.opening import plan_any
from landloom.errors import InputError
from landloom.grid import ROUNDING_PX, Window, centres, grid_from_record, grid_record, same_grid, subgrid
from landloom.plan import Plan, digest


def common_grid(plans: Sequence[Plan]) -> GeoBox:
    first = plans[0]
    for plan in plans[1:]:
        if not same_grid(first.grid, plan.grid):
            raise InputError(
                f"The layers are on different grids: {_describe(first)}, but {_describe(plan)}. Name the raster whose "
                "grid they should share with like= (--like on the command line)."
            )
    return first.grid


def check_placed(plan: Plan) -> None:
    """Refuse a cube whose grid is only a stand-in, on which every position would be wrong."""
    for axis, expected in centres(plan.grid).items():
        if plan.grid.crs is None and axis in plan.coords:
            found = plan.coords[axis].values
            if found.dtype.kind not in "iuf" or np.abs(found - expected).max() > abs(plan.grid.affine.a) / 2:
                raise InputError(
                    f"The {axis} coordinates of {next(iter(plan.variables))!r} are not evenly spaced, or too few to "
                    "give a pixel size. Interpolate the cube onto a regular grid first."
                )


def record_like(like: Any, plans: Sequence[Plan]) -> dict[str, Any]:
    """`like=` as JSON: its grid, a layer that lies on it if there is one, and the grids that it was chosen for."""
    if isinstance(like, dict) and "transform" in like:
        return dict(like)
    if not isinstance(like, GeoBox):
        check_placed(model := plan_any(like))
        like = model.grid
    layer = next((next(iter(plan.variables)) for plan in plans if same_grid(plan.grid, like)), None)
    return {**grid_record(like), "layer": layer, "inputs": _inputs(plans)}


def grid_like(record: Mapping[str, Any], plans: Sequence[Plan]) -> GeoBox:
    """The recorded grid or, for rasters of another area, its counterpart there."""
    grid = grid_from_record(dict(record))
    on_it = (plan.grid for plan in plans if same_grid(plan.grid, grid))
    successors = (plan.grid for plan in plans if record["layer"] in plan.variables)
    for found in (*on_it, *successors):
        return found
    return grid if record["inputs"] == _inputs(plans) else _moved(grid, plans)


def _inputs(plans: Sequence[Plan]) -> str:
    return digest(sorted({(*plan.grid.shape, *(f"{n:.9g}" for n in plan.grid.affine)) for plan in plans}))


def _moved(grid: GeoBox, plans: Sequence[Plan]) -> GeoBox:
    """The same lattice of cells over the smallest of the rasters."""
    if grid.crs is None or any(plan.grid.crs is None for plan in plans):
        return common_grid(plans)
    zones = [plan.grid.crs for plan in plans if plan.grid.crs and plan.grid.crs.proj.utm_zone]
    if grid.crs.proj.utm_zone and zones and grid.crs not in zones:
        grid = GeoBox(grid.shape, grid.affine, zones[0])
    smallest = min((plan.grid for plan in plans), key=lambda other: other.geographic_extent.area)
    box = smallest.footprint(str(grid.crs)).boundingbox
    (left, top), (right, bottom) = ~grid.affine @ (box.left, box.top), ~grid.affine @ (box.right, box.bottom)
    row, col = math.floor(top + ROUNDING_PX), math.floor(left + ROUNDING_PX)
    return subgrid(grid, Window(row, col, math.ceil(bottom - ROUNDING_PX) - row, math.ceil(right - ROUNDING_PX) - col))


def _describe(plan: Plan) -> str:
    grid, t = plan.grid, plan.grid.affine
    crs = "no CRS" if grid.crs is None else grid.crs.proj.name
    pixels = f"{grid.height} × {grid.width} pixels of {t.a:g} from ({t.c:.10g}, {t.f:.10g})"
    return f"{next(iter(plan.variables))!r} has {pixels} in {crs}"
