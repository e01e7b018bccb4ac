"""The static STAC 1.1 catalog of an export: an item for each step, with relative links so that the folder can move."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from landloom import __version__
from landloom.grid import grid_record
from landloom.plan import Plan
from landloom.publish.geotiff import Layer
from landloom.report.legends import Class
from landloom.report.places import crs_code, degree_box
from landloom.store.metadata import plain

CATALOG = "catalog.json"
VERSION = "1.1.0"
EXTENSION = "https://stac-extensions.github.io/{}/v2.0.0/schema.json"
COG = "image/tiff; application=geotiff; profile=cloud-optimized"
NOMINAL = np.datetime64("1970-01")  # STAC needs a date, even for a raster that has none

_PERIOD_MONTHS = {"month": 1, "season": 3, "year": 12}


def catalog(
    plan: Plan, layers: Mapping[str, Layer], files: Mapping[tuple[int, str], str], ids: Sequence[str]
) -> dict[str, bytes]:
    """Each document by its name, the catalog last. A layer that does not change is an asset of every item."""
    extensions = ["projection", *(["classification"] if any(layer.classes for layer in layers.values()) else [])]
    common: dict[str, Any] = {
        "type": "Feature",
        "stac_version": VERSION,
        "stac_extensions": [*map(EXTENSION.format, extensions)],
    }
    common |= _outline(plan.grid) | {"links": [_link("root", CATALOG), _link("parent", CATALOG)]}
    projection, documents = _projection(plan.grid), {}
    for step, id in enumerate(ids):
        assets = {name: _asset(layer, files[step * plan.stepped(name), name]) for name, layer in layers.items()}
        documents[f"{id}.json"] = {**common, "id": id, "properties": _dates(plan, step) | projection, "assets": assets}
    documents[CATALOG] = {
        "type": "Catalog",
        "stac_version": VERSION,
        "id": "landloom-export",
        "description": f"Rasters exported by landloom {__version__}.",
        "links": [_link("root", CATALOG), *(_link("item", name, "application/geo+json") for name in documents)],
    }
    return {name: json.dumps(plain(document), indent=1).encode() for name, document in documents.items()}


def _link(relation: str, name: str, kind: str = "application/json") -> dict[str, str]:
    return {"rel": relation, "href": f"./{name}", "type": kind}


def _asset(layer: Layer, file: str) -> dict[str, Any]:
    stored, attrs = layer.stored, layer.source.attrs
    asset = {"href": f"./{file}", "type": COG, "title": str(attrs.get("long_name") or layer.name), "roles": ["data"]}
    return asset | {
        "bands": [{"name": band} for band in layer.bands],
        "data_type": stored.dtype,
        **({} if stored.missing is None else {"nodata": "nan" if math.isnan(stored.missing) else stored.missing}),
        **({"unit": str(attrs["units"])} if attrs.get("units") else {}),
        **({"classification:classes": [_class(entry) for entry in layer.classes]} if layer.classes else {}),
    }


def _class(entry: Class) -> dict[str, Any]:
    """The extension allows few characters in a name, so the real one is the title."""
    name = re.sub(r"[^0-9A-Za-z_-]+", "_", entry.name).strip("_") or f"class_{entry.code}"
    return {"value": entry.code, "name": name, "title": entry.name, "color_hint": entry.color[1:]}


def _dates(plan: Plan, step: int) -> dict[str, Any]:
    """A step's first instant and, for a calendar period, its last."""
    labels = {
        name: c.values[step] if c.dims else c.values[()]
        for name, c in plan.coords.items()
        if c.dims in ((), (plan.step_dim,))
    }
    if isinstance(start := labels.get("time"), np.datetime64) and not np.isnat(start):
        months = _PERIOD_MONTHS.get(str(plan.attrs.get("period"))) if start == start.astype("M8[M]") else None
    elif isinstance(year := labels.get("year"), np.integer):
        start, months = np.datetime64(f"{year:04}-01"), 12
    else:
        month = labels.get("month")
        start = NOMINAL + np.timedelta64(int(month) - 1 if isinstance(month, np.integer) else 0, "M")
        return {"datetime": _instant(start), "description": "The raster states no year, so 1970 stands in for one."}
    dates = {"datetime": _instant(start)}
    if months:
        end = start.astype("M8[M]") + np.timedelta64(months, "M") - np.timedelta64(1, "s")
        dates |= {"start_datetime": _instant(start), "end_datetime": _instant(end)}
    return dates


def _instant(time: np.datetime64) -> str:
    return f"{time.astype('M8[s]')}Z"


def _projection(grid: GeoBox) -> dict[str, Any]:
    code = crs_code(grid)
    named = {"proj:code": code} | ({} if code else {"proj:wkt2": grid_record(grid)["crs"]})
    return {**named, "proj:shape": list(grid.shape), "proj:transform": list(grid.affine)[:6]}


def _outline(grid: GeoBox) -> dict[str, Any]:
    """The grid's box in degrees, cut in two if it crosses the antimeridian."""
    west, south, east, north = degree_box(grid)
    spans = [(west, east)] if west < east else [(west, 180), (-180, east)]
    boxes = [shapely.box(left, south, right, north) for left, right in spans if left < right]
    outline = boxes[0] if len(boxes) == 1 else shapely.MultiPolygon(boxes)
    return {"bbox": [west, south, east, north], "geometry": shapely.geometry.mapping(outline)}
