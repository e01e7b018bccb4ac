"""`info`: what a store, raster, model, export or table is, how it was made and how complete it is."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.cube.opening import plan_raster
from landloom.errors import InputError, redact
from landloom.models import saving
from landloom.models.base import Model
from landloom.models.kinds import to_json
from landloom.plan import Plan
from landloom.read.arrays import as_plan
from landloom.read.locations import absolute, filesystem, is_web
from landloom.report import wording
from landloom.report.legends import declared_classes
from landloom.report.places import crs_code, degree_box
from landloom.report.reduced import labels
from landloom.store.metadata import plain
from landloom.store.record import Record
from landloom.views import table_html

Options = Mapping[str, Any] | None


class Info(dict[str, Any]):
    """Facts as JSON values. Printed, or shown in a notebook, they are laid out for reading."""

    def __repr__(self) -> str:
        facts = wording.facts(self)
        width = max(map(len, facts)) + 2
        lines = (f"  {name:<{width}}" + text.replace("\n", "\n  " + " " * width) for name, text in facts.items())
        return "\n".join([wording.headline(self), *lines])

    def _repr_html_(self) -> str:
        return table_html(wording.headline(self), wording.facts(self))


def info(source: Any, *, storage_options: Options = None) -> Info:
    """Describe something from its metadata alone. The result is a dictionary that prints as a summary.

    Args:
        source: The path or URL of a store (finished or not), a raster file, a saved model, an export or a table.
            Or a cube, or a fitted model.
        storage_options: fsspec's options for a URL.
    """
    if isinstance(source, str | os.PathLike):
        return Info(plain({"path": redact(os.fspath(source)), **_saved(absolute(source).rstrip("/"), storage_options)}))
    return Info(plain(_model(source) if isinstance(source, Model) else {"kind": "cube", **_raster(as_plan(source))}))


def _saved(url: str, options: Options) -> dict[str, Any]:
    from landloom.read.tables import is_table

    files, path = filesystem(url, options)
    web = is_web(url)  # where a folder does not exist in itself
    if not (web or files.exists(path)):
        raise InputError(f"There is nothing at {url}. Check the path.")
    if url.endswith(".json"):
        return _catalog(url, options)
    if is_table(url):
        return _table(url, options)
    if not url.partition("?")[0].lower().endswith((".tif", ".tiff", ".nc", ".jp2")):
        if files.exists(f"{path}/{saving.RECORD}"):
            return _model(saving.load(url, options)) | {"format": saving.VERSION}
        if (record := Record.open(url, options)) is not None:
            return _store(url, record, options)
        if files.exists(f"{path}/catalog.json"):
            return _catalog(f"{url}/catalog.json", options)
        if levels := _levels(files, path):
            return _saved(f"{url}/{levels[0]}", options) | {"kind": "geozarr", "levels": levels}
        if (
            not web
            and files.isdir(path)
            and not any(files.exists(f"{path}/{mark}") for mark in ("zarr.json", ".zgroup"))
        ):
            raise InputError(f"{url} is not a store, a model or an export. Give one of those, or a file in it.")
    return {"kind": "raster", **_raster(plan_raster(url, storage_options=options))}


def _levels(files: Any, path: str) -> list[str]:
    try:
        layout = json.loads(files.cat_file(f"{path}/zarr.json"))["attributes"]["multiscales"]["layout"]
        return [level["asset"] for level in layout if level["asset"].strip("./")]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _store(url: str, record: Record, options: Options) -> dict[str, Any]:
    about = record.about
    found = {"kind": "store", "format": about["format"], "landloom": about["version"], "complete": record.complete}
    found |= {"share": record.share, "tiles": record.done.size, "finished_tiles": np.count_nonzero(record.done)}
    if record.folder.get("zarr.json") is not None:  # a job may stop before it has written even this
        found |= _raster(plan_raster(url, unfinished=True, storage_options=options))
    return found | {"settings": about["settings"], "notes": about["notes"]}


def _raster(plan: Plan) -> dict[str, Any]:
    grid, variables = plan.grid, {}
    for name, variable in plan.variables.items():
        variables[name] = {
            "dims": [*variable.dims, "y", "x"],
            "dtype": variable.attrs.get("source_dtype", variable.dtype),
        }
        variables[name] |= {key: variable.attrs[key] for key in ("long_name", "units") if key in variable.attrs}
        if classes := declared_classes(variable.attrs):
            variables[name]["classes"] = [entry._asdict() for entry in classes]
    crs = None if grid.crs is None else grid.crs.proj
    return {
        "crs": crs and (crs_code(grid) or crs.to_wkt()),
        "crs_name": crs and crs.name,
        "shape": list(grid.shape),
        "resolution": [abs(grid.affine.a), abs(grid.affine.e)],
        "units": crs and crs.axis_info[0].unit_name,
        "bounds": list(grid.boundingbox.bbox),
        "bbox": _box(grid),
        "dimensions": {
            dim: labels(plan, dim) for dim, c in plan.coords.items() if c.dims == (dim,) and dim not in ("y", "x")
        },
        "variables": variables,
        "attributes": plan.attrs,
    }


def _box(grid: GeoBox) -> tuple[float, ...] | None:
    try:
        return degree_box(grid)
    except InputError:  # no CRS, a site's own, or another planet's
        return None


def _model(model: Model) -> dict[str, Any]:
    described = json.loads(to_json({**model.description, "summary": model.summary}))
    layers = {name: layer.about for name, layer in model.layers.items()}
    uncertainty = any(name.startswith("uncertainty.") for name in model.weights)
    return described | {"kind": "model", "model": model.kind, "layers": layers, "uncertainty": uncertainty}


def _catalog(url: str, options: Options) -> dict[str, Any]:
    from landloom.catalog.searching import search

    scenes = search(url, storage_options=options)
    return {"kind": "catalog", "items": len(scenes), "bands": scenes.bands, "summary": scenes.summary()}


def _table(url: str, options: Options) -> dict[str, Any]:
    from landloom.read.tables import read_table

    table = read_table(url, options)
    made = table.attrs.get("landloom", {})
    found = {"kind": "table", "rows": len(table), "columns": list(map(str, table.columns))}
    return found | {key: made[key] for key in ("features", "settings") if key in made}
