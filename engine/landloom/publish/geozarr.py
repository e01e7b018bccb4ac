"""A plan as GeoZarr: a pyramid of ordinary stores, with the proj, spatial and multiscales conventions at v0.1."""

import copy
import io
import json
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

from odc.geo.geobox import GeoBox

from landloom.cube.opening import plan_raster
from landloom.cube.peeking import is_classes
from landloom.errors import InputError
from landloom.grid import grid_record
from landloom.plan import Plan
from landloom.publish.destination import WAY_OUT, Destination, identity
from landloom.publish.halving import halved
from landloom.report.places import crs_code
from landloom.store import guards, metadata, writing
from landloom.store.folder import RECORD, Folder
from landloom.store.record import Record
from landloom.store.resuming import describe, place_in

CHUNK = 512  # also the longest side of the coarsest level
MARK = "landloom_export"

_CONVENTIONS = {
    "proj": "f17cb550-5864-4468-aeb7-f3180cfb622f",
    "spatial": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4",
    "multiscales": "d35379db-88df-4056-af3a-620245f8e347",
}


def write(plan: Plan, destination: Destination, progress: bool) -> tuple[str, list[str]]:
    folder, mark = destination.folder, {MARK: identity(plan)}
    metadata.check_variables(plan)
    _prepare(folder, plan, mark, destination.overwrite)
    classes = frozenset(name for name in plan.variables if is_classes(plan, name))
    level = plan
    grids: list[GeoBox] = []
    while True:
        url = f"{folder.url}/{len(grids)}"
        with redirect_stdout(io.StringIO()):  # a level's progress bar is wanted, but not its closing line
            writing.write(_placed(level), url, storage_options=folder.options, progress=progress)
        grids.append(level.grid)
        if max(level.grid.shape) <= CHUNK:
            break
        level = halved(plan_raster(url, storage_options=folder.options), classes)
    method = "mode" if classes == set(plan.variables) else None if classes else "average"
    _put_root(folder, {**plan.attrs, **mark, **_pyramid(grids, method)}, len(grids))
    return f"GeoZarr with {len(grids)} level{'s' * (len(grids) != 1)}", [*map(str, range(len(grids))), "zarr.json"]


def _prepare(folder: Folder, plan: Plan, mark: dict[str, str | None], overwrite: bool) -> None:
    """Leave the folder empty, or with this same export to carry on from. It is no pyramid until it is whole."""
    try:
        earlier = json.loads(folder.get("zarr.json") or "{}").get("attributes", {})
    except ValueError:
        earlier = {}
    if overwrite:
        levels = [Folder(f"{folder.url}/{name}", folder.options) for name in folder.entries() if name.isdigit()]
        for store in [folder, *levels]:
            guards.check_destination(store, plan, overwrite=True)
        guards.clear(folder)
        folder.remove(RECORD)
    elif "zarr.json" not in folder.entries():
        guards.check_destination(folder, plan, overwrite=False)
    elif mark[MARK] is None or earlier.get(MARK) != mark[MARK]:
        raise InputError(f"{folder.url} is a Zarr store, and maybe not an export of this raster. {WAY_OUT}")
    elif _holds_other_steps(Record.open(f"{folder.url}/0", folder.options), _placed(plan)):
        raise InputError(f"{folder.url} has dates that this export lacks. {WAY_OUT}")
    _put_root(folder, mark, 0)


def _holds_other_steps(finest: Record | None, plan: Plan) -> bool:
    """A store keeps the steps that a job leaves out, and they would pass for part of this export."""
    return finest is not None and len(place_in(finest, plan, describe(plan, None, None)).record.done) > plan.steps


def _placed(plan: Plan) -> Plan:
    """A plan whose group and arrays state their place, beside the CF grid mapping that every store has."""
    placed, place = copy.copy(plan), _place(plan.grid)
    # An export is handed to others, and the source's settings name its folder on this machine.
    placed.settings = {"export": identity(plan)}
    placed.attrs = {**plan.attrs, **place}
    placed.variables = {name: replace(v, attrs={**v.attrs, **place}) for name, v in plan.variables.items()}
    return placed


def _place(grid: GeoBox, *others: str) -> dict[str, Any]:
    code = crs_code(grid)
    return {
        "zarr_conventions": [_declaration(name) for name in ("proj", "spatial", *others)],
        **({"proj:code": code} if code else {"proj:wkt2": grid_record(grid)["crs"]}),
        "spatial:dimensions": ["y", "x"],
        "spatial:bbox": list(grid.boundingbox.bbox),
        **_lattice(grid),
    }


def _lattice(grid: GeoBox) -> dict[str, Any]:
    return {"spatial:shape": list(grid.shape), "spatial:transform": list(grid.affine)[:6]}


def _declaration(name: str) -> dict[str, str]:
    return {
        "uuid": _CONVENTIONS[name],
        "name": name,
        "schema_url": f"https://raw.githubusercontent.com/zarr-conventions/{name}/refs/tags/v0.1/schema.json",
        "spec_url": f"https://github.com/zarr-conventions/{name}/blob/v0.1/README.md",
    }


def _pyramid(grids: list[GeoBox], method: str | None) -> dict[str, Any]:
    layout = [{"asset": str(number), **_lattice(grid)} for number, grid in enumerate(grids)]
    for number, level in enumerate(layout):
        level["transform"] = {"scale": [2.0 if number else 1.0] * 2, "translation": [0.0, 0.0]}
        level |= {"derived_from": str(number - 1)} if number else {}
    multiscales = {"layout": layout, **({"resampling_method": method} if method else {})}
    return _place(grids[0], "multiscales") | {"multiscales": multiscales}


def _put_root(folder: Folder, attrs: dict[str, Any], levels: int) -> None:
    """The root holds the metadata of every level, so that one request opens the store, even where none can list it."""
    root, members = metadata.group(attrs), {}
    for level in map(str, range(levels)):
        group = json.loads(folder.get(f"{level}/zarr.json") or "")
        members[level] = group | {"consolidated_metadata": group["consolidated_metadata"] | {"metadata": {}}}
        members |= {f"{level}/{name}": array for name, array in group["consolidated_metadata"]["metadata"].items()}
    root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": members}
    folder.put({"zarr.json": metadata.encode(root)})
    folder.remove(RECORD)  # it holds only the scratch folder of `put`
