"""The Zarr 3 documents of a store, with the attributes that xarray, rioxarray and odc-geo look for.

They are written out here, not by zarr-python, so that the stored format is the same whichever version of that is
installed and no job waits for its import.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from landloom.errors import InputError, redact
from landloom.plan import Coordinate, Plan, Variable
from landloom.store.chunks import codecs, compress, stored_dtype
from landloom.store.folder import RECORD

Document = dict[str, Any]

_NAN_FILL = "AAAAAAAA+H8="  # xarray's spelling of a `_FillValue` of NaN: a float64 in base 64
_TIME_UNITS = {"seconds": "s", "microseconds": "us", "nanoseconds": "ns"}


def store_objects(plan: Plan, coords: Mapping[str, Coordinate], shard: int | None, notes: Document) -> dict[str, bytes]:
    """Everything in a store but its pixels and its record. The root comes last, so it opens only once all is there."""
    sizes = {dim: size for c in coords.values() for dim, size in zip(c.dims, c.values.shape, strict=True)}
    data = set(getattr(getattr(plan, "cube", None), "data_vars", ()))
    labels = [name for name in coords if name not in sizes and name not in data]
    documents, objects = {}, {}
    for name, coordinate in coords.items():
        documents[name], content = _coordinate(coordinate)
        objects["/".join([name, "c", *"0" * len(coordinate.dims)])] = content
    for name, variable in plan.variables.items():
        documents[name] = _raster(variable, sizes, plan.tile, shard)
        linked = [label for label in labels if set(coords[label].dims) <= {*variable.dims, "y", "x"}]
        documents[name]["attributes"] |= {"coordinates": " ".join(linked)} if linked else {}
        documents[name]["attributes"] |= {"grid_mapping": "spatial_ref"} if "spatial_ref" in coords else {}
    root = group({**plan.attrs, **{topic: json.dumps(found, sort_keys=True) for topic, found in notes.items()}})
    root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": documents}
    return objects | {f"{name}/zarr.json": encode(doc) for name, doc in documents.items()} | {"zarr.json": encode(root)}


def check_variables(plan: Plan) -> None:
    """Refuse names and types that a store cannot hold."""
    names = [*plan.variables, *plan.coords]
    for name in names:
        if not name or "/" in name or name.startswith((".", "__")) or name in (RECORD, "zarr.json"):
            raise InputError(f"{name!r} cannot name an array in a Zarr store. Rename it, with no slash or leading dot.")
    for name, variable in plan.variables.items():
        if np.dtype(variable.dtype).kind not in "biufMm":
            raise InputError(f"{name!r} holds {variable.dtype} values, and a raster must hold numbers. Convert it.")


def group(attrs: Mapping[str, Any]) -> Document:
    return {"zarr_format": 3, "node_type": "group", "attributes": plain(attrs)}


def array(
    dims: Sequence[str], shape: Sequence[int], chunks: Sequence[int], dtype: np.dtype, fill: Any, attrs: Mapping = {}
) -> Document:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": "string" if dtype.kind == "O" else dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [max(1, size) for size in chunks]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": "NaN" if fill != fill else np.array(fill, dtype).item(),
        "codecs": [{"name": "vlen-utf8", "configuration": {}}] if dtype.kind == "O" else codecs(dtype),
        "dimension_names": list(dims),
        "attributes": plain(attrs),
    }


def encode(document: Document) -> bytes:
    return json.dumps(document, indent=1).encode()


def plain(value: Any) -> Any:
    """A value as JSON. Foreign cubes carry all kinds of attributes, signed URLs among them."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.astype(str).tolist() if value.dtype.kind in "Mm" else value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    return redact(str(value))


def _raster(variable: Variable, sizes: Mapping[str, int], tile: int, shard: int | None) -> Document:
    dims, dtype = (*variable.dims, "y", "x"), stored_dtype(variable.dtype)
    attrs = {key: value for key, value in variable.attrs.items() if key not in ("nodata", "_FillValue")}
    fill = variable.fill
    if np.dtype(variable.dtype).kind in "Mm":
        fill = np.iinfo(np.int64).min
        attrs |= _time_attrs(np.dtype(variable.dtype), "nanoseconds")
    elif dtype.kind == "f":
        attrs["_FillValue"], fill = _NAN_FILL, np.nan
    elif variable.missing is not None:
        attrs["_FillValue"] = int(variable.missing)
    chunks = [*(1 for _ in variable.dims), min(tile, sizes["y"]), min(tile, sizes["x"])]
    if shard is None:
        return array(dims, [sizes[dim] for dim in dims], chunks, dtype, fill, attrs)
    shards = [*chunks[:-2], *(size * (shard // tile) for size in chunks[-2:])]
    index = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
    layout = {"chunk_shape": chunks, "codecs": codecs(dtype), "index_codecs": index, "index_location": "end"}
    document = array(dims, [sizes[dim] for dim in dims], shards, dtype, fill, attrs)
    return document | {"codecs": [{"name": "sharding_indexed", "configuration": layout}]}


def _coordinate(coordinate: Coordinate) -> tuple[Document, bytes]:
    values, attrs = np.asarray(coordinate.values), dict(coordinate.attrs)
    fill: float | str
    if values.dtype.kind in "Mm":
        casts = {unit: values.astype(f"{values.dtype.kind}8[{code}]") for unit, code in _TIME_UNITS.items()}
        unit = next(
            (unit for unit, cast in casts.items() if np.array_equal(cast, values, equal_nan=True)), "nanoseconds"
        )
        attrs |= _time_attrs(values.dtype, unit)
        values = casts[unit].view(np.int64)
    if values.dtype.kind in "biuf":
        values = values.astype(stored_dtype(values.dtype))
        content, fill = compress(values), np.nan if values.dtype.kind == "f" else 0
    else:
        from numcodecs import VLenUTF8

        values = np.array([redact(str(value)) for value in values.flat], object).reshape(values.shape)
        content, fill = VLenUTF8().encode(values.ravel()), ""
    return array(coordinate.dims, values.shape, values.shape, values.dtype, fill, attrs), content


def _time_attrs(dtype: np.dtype, unit: str) -> dict[str, str]:
    if dtype.kind == "m":
        return {"units": unit, "dtype": "timedelta64[ns]"}
    return {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
